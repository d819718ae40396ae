"""hil profile"""

import contextlib
import dataclasses
import importlib.util
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.output import console, json_option, log, print_json, say
from hil.errors import FirmwareError, UsageError
from hil.project.choices import BoardChoice, BuildChoice, JobChoice
from hil.project.learners import Chosen

if TYPE_CHECKING:
    from hil.bench.target import Target
    from hil.board import Board
    from hil.procedures.profile import Profiler


@click.command("profile")
@options.board_options
@options.job_options
@options.build_options
@click.option(
    "--mid-run", type=click.IntRange(0), metavar="STEPS",
    help="Also count the step after this many (half of --steps); 0 for only the first.",
)  # fmt: skip
@options.force_option
@json_option
def command(
    boards: BoardChoice,
    settings: JobChoice,
    builds: BuildChoice,
    mid_run: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Count a step's cycles on the xtensa board, and project a whole run. With a real board's
    --port or --bench, set its measured cycles beside the projection."""
    from hil.bench.virtual_target import VirtualTarget
    from hil.checks.profile import compare
    from hil.report import profile as report

    chosen = settings.chosen
    profiler = _profiler_of(chosen)(
        chosen.learner, settings.given, settings.job(), settings.load_data(log), mid_run, log
    )
    ceilings = None if builds.c_kernels else profiler.ceilings()
    silicon = _real_board(boards)
    source = dataclasses.replace(builds, build=None)
    bench = _Bench(settings, profiler, boards.wait)

    measured, measured_facts = None, {}
    if silicon:
        with bench.board(silicon, builds, force=force) as board:
            _refuse_unless_it_measures(board)
            log(f"timing it on {board.name}")
            measured, measured_facts = profiler.time(board), _facts(board)
    # With a real board, --force and --build are meant for that one.
    emulator = VirtualTarget("profile-xtensa" if silicon else "xtensa", "xtensa")
    quick = VirtualTarget("profile-virtual", "virtual")
    with bench.board(emulator, source if silicon else builds, force=force) as board:
        profile, facts = profiler.count(board, lambda: bench.board(quick, source)), _facts(board)

    problems = ceilings.problems(profile.first.figures()) if ceilings else []
    layers = compare(profile.first.counts, measured) if measured else None
    if as_json:
        verdict = {"budgeted": ceilings is not None, "over": problems}
        beside = {"measured": layers and measured_facts | report.comparison_fields(layers)}
        learner = {"learner": chosen.learner.name}
        print_json(learner | facts | report.fields(profile) | beside | verdict)
    else:
        mac = f", {profile.first.mac:,} MAC a step" * bool(profile.first.mac)
        params = profile.facts["params"]
        say(f"{chosen.learner.name}, counted under QEMU: {params:,} parameters{mac}")
        if profile.first.counts.total.ticks:
            console().print(report.layer_table(profile))
        for line in report.summary(profile):
            say(line)
        if layers:
            say(f"\nMeasured on {measured_facts['board']} ({measured_facts['kernels']} kernels)")
            console().print(report.comparison_table(layers))
        if not problems:
            say("Within the budgets." if ceilings else "This job has no instruction budgets.")
    for problem in problems:
        log(f"hil: {problem}")
    if problems:
        sys.exit(FirmwareError.exit_code)


def _profiler_of(chosen: Chosen) -> "type[Profiler]":
    from hil.procedures.profile import Profiler, StreamProfiler

    learner = chosen.learner
    if not learner.speaks_protocol:
        raise UsageError(
            f"{learner.name} only prints, so it cannot be asked for one step. `hil run --bench "
            "xtensa` gives its step times, in instructions."
        )
    own = f"hil.learners.{learner.name}.profile"
    if not chosen.project and importlib.util.find_spec(own):
        profiler: type[Profiler] = importlib.import_module(own).Profiler
        return profiler
    return Profiler if learner.trains else StreamProfiler


@dataclasses.dataclass(frozen=True)
class _Bench:
    settings: JobChoice
    profiler: "Profiler"
    wait_s: float

    @contextlib.contextmanager
    def board(
        self, target: "Target", builds: BuildChoice, *, force: bool = False
    ) -> Iterator["Board"]:
        from hil.bench.guard import Needs
        from hil.bench.session import connect
        from hil.board import Board

        learner, job, data = self.profiler.learner, self.profiler.job, self.profiler.data
        needs = Needs(job, data, False, learner.needs_psram) if learner.trains else None
        build = builds.make(target.kind, log, self.settings.app)
        with connect(target, log, wait_s=self.wait_s) as session:
            identity = session.provision(build, force=force, needs=needs)
            learner.confirm(session.client, identity, job, data)
            if identity.kernels == "fallback":
                raise FirmwareError(
                    "the fast kernels disagreed with the plain ones at boot, so there is nothing "
                    "tuned to count. `hil run` on that board names the kernel.",
                    cause="kernels",
                )
            yield Board(session, job, data, lambda _: None, learner)


def _refuse_unless_it_measures(board: "Board") -> None:
    if board.identity.clock != "measured":
        raise UsageError(
            f"{board.name} is not known to be silicon (its kind is {board.identity.kind}), so it "
            "has no cycles to measure. Leave out --bench and --port for the projection alone."
        )


def _facts(board: "Board") -> dict[str, object]:
    identity = board.identity
    return {
        "board": board.name, "kind": identity.kind, "build_id": identity.build,
        "kernels": identity.kernels,
    }  # fmt: skip


def _real_board(boards: BoardChoice) -> "Target | None":
    """Only one that is named outright, since the projection needs none."""
    named = boards.port or boards.bench
    target = (boards if named else dataclasses.replace(boards, bench="xtensa")).target()
    if target.kind.counts_instructions:
        return None
    if not target.kind.runs_real_images:
        raise UsageError(
            "only the xtensa board counts instructions, and only a real one has cycles to measure: "
            "leave out --bench. `hil run` times the steps of any board."
        )
    return target
