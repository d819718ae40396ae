"""hil baseline: accept a deliberate change, or tighten the provisional budgets."""

from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli.output import json_option, print_json, say
from hil.errors import UsageError

if TYPE_CHECKING:
    from hil.results.model import Results


@click.command("baseline")
@click.argument("paths", metavar="[RESULTS]...", type=Path, nargs=-1)
@click.option(
    "--project",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder for hil-baseline.toml. Default: the run's project, or the current folder.",
)
@click.option(
    "--tighten", is_flag=True, help="Set the provisional budgets from a passing run on silicon."
)
@click.option(
    "--budgets",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file that --tighten rewrites. Default: fixtures/budgets.toml, made if need be.",
)
@json_option
def command(
    paths: tuple[Path, ...],
    project: Path | None,
    tighten: bool,
    budgets: Path | None,
    as_json: bool,
) -> None:
    """Accept a run's measurements as the baseline, or tighten the budgets for silicon.

    Each RESULTS is a results.json, or its folder; by default, results/. It may come from any
    machine. The accepted values go to hil-baseline.toml, for you to commit.
    """
    from hil.report.store import load_results

    if budgets and not tighten:
        raise UsageError("--budgets names the file that --tighten rewrites. Add --tighten.")
    if tighten and len(paths) > 1:
        raise UsageError("--tighten takes the results of one run.")
    runs = [load_results(path) for path in paths or [Path("results")]]
    if tighten:
        _tighten(runs[0], budgets, as_json)
    else:
        runs.sort(key=lambda results: results.started)  # of two runs of one job, the later counts
        _accept(runs, project, as_json)


def _accept(runs: list["Results"], project: Path | None, as_json: bool) -> None:
    from hil.history.accepting import accept_in_file, accept_in_history, acceptable_boards
    from hil.history.baseline_file import FILE_NAME
    from hil.report import figures

    for results in runs:  # if one is refused, nothing is written
        acceptable_boards(results)
    folder = project or _project_folder(runs)
    changed = sum(accept_in_file(results, folder) for results in runs)
    accepted = [each for results in runs for each in accept_in_history(results)]
    if as_json:
        fields = {"name", "value", "baseline"}
        rows = [
            {"board": each.board, "in_force": each.in_force}
            | each.measurement.model_dump(include=fields)
            for each in accepted
        ]
        print_json({"accepted": rows, "path": str(folder / FILE_NAME), "changed": changed})
        return
    for each in accepted:
        row = figures.row(each.measurement)
        when = "is now the baseline" if each.in_force else "will pass, and be the baseline on main"
        say(f"{each.board}: {each.measurement.name} at {row.value} ({row.change}) {when}")
    if changed:
        say(f"Wrote {folder / FILE_NAME}. Review it, and commit it with your change.")
    else:
        say(f"These results change nothing in {folder / FILE_NAME}.")


def _project_folder(runs: list["Results"]) -> Path:
    """Returns the folder in which `hil run` will look for the baselines of these runs."""
    from hil.project.file import FILE_NAME, load_project

    boards = [board for results in runs for board in results.boards]
    names = {board.learner for board in boards if board.series is not None}
    if not names:  # the built-in learners have no project
        return Path()
    here = Path.cwd()
    # Results may come from anywhere, so the folder that they name counts only below this one.
    built_in = [Path(board.firmware).resolve() for board in boards]
    below = [folder.relative_to(here) for folder in built_in if folder.is_relative_to(here)]
    for folder in (Path(), *below):
        path = folder / FILE_NAME
        if path.is_file() and {load_project(path).file.name} == names:
            return folder
    raise UsageError(
        f"these results are of the project {' and '.join(sorted(names))}, whose {FILE_NAME} is not "
        "in this folder. Run `hil baseline` in that project's folder, or give --project."
    )


def _tighten(results: "Results", budgets: Path | None, as_json: bool) -> None:
    from hil.job import Job
    from hil.project.learners import learner_named
    from hil.report import figures
    from hil.report.tighten import tighten

    name = results.boards[0].learner if results.boards else ""
    budgets = budgets or Path("fixtures", learner_named(name).budgets)
    changes = tighten(results, budgets, Job().sizes())
    if as_json:
        fields = {"name", "value", "minimum", "maximum"}
        rows = [each.after.model_dump(include=fields) for each in changes]
        print_json({"budgets": str(budgets), "tightened": rows})
        return
    for each in changes:
        before, after = figures.row(each.before), figures.row(each.after)
        say(f"{each.after.name}: {after.limit} (was {before.limit}; measured {after.value})")
    say(f"Wrote {budgets}. Review it, and commit it." if changes else "No limit is provisional.")
