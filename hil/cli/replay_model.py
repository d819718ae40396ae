"""hil replay, in a project whose learner trains in steps"""

import dataclasses
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError, failure_facts
from hil.files.clips import Clip, split_clips
from hil.files.usercode import blamed
from hil.project.choices import BoardChoice, BuildChoice, JobChoice

if TYPE_CHECKING:
    from hil.procedures.clip_replay import Heard


@click.command("replay")
@click.argument("paths", type=options.PATH, nargs=-1, metavar="[PATH]...")
@click.option(
    "--teach", "lessons", type=options.PATH, multiple=True, metavar="PATH",
    help="First teach these recordings, through the same sensor, and give a lesson.",
)  # fmt: skip
@options.board_options
@options.job_options
@options.build_options
@options.force_option
@json_option
def command(
    paths: tuple[Path, ...],
    lessons: tuple[Path, ...],
    boards: BoardChoice,
    settings: JobChoice,
    builds: BuildChoice,
    force: bool,
    as_json: bool,
) -> None:
    """Play recordings to the firmware in place of its sensor, and show what it recognizes.

    A board that is named keeps its model and what it is taught. Otherwise, or with --init, the
    model is deployed first. With no recordings, it teaches and plays the project's own.
    """
    from hil.bench.session import connect
    from hil.bench.virtual_target import VirtualTarget
    from hil.cli.live import bar
    from hil.procedures import teaching
    from hil.procedures.clip_replay import ClipPlayer
    from hil.protocol.samples import resume_sensor
    from hil.protocol.teaching import Lesson

    learner, job, given = settings.trainer(), settings.job(), settings.given
    named = bool(boards.bench or boards.port or boards.board or os.environ.get("HIL_BENCH"))
    to_teach, to_hear = _choose_clips(settings, lessons, paths, named=named)
    # A board that is not named is scratch, so what an earlier replay taught it is not guarded.
    target = boards.target(seek_run=True) if named else VirtualTarget("replay-model", "virtual")
    force = force or not named
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        if force or "init" in given or not teaching.holds_a_job(session):
            asked = teaching.Deployment(learner, job, settings.load_data(), force=force)
            build = builds.make(target.kind, log, settings.app)
            teaching.deploy(session, asked, build, log, lambda n, of: move(n, of, "deploying"))
        teacher = teaching.open_model(session, learner, given.keys() - {"lr", "steps"}, job, log)
        player, failure, missed, heard = ClipPlayer(session.client), None, list[str](), []
        try:
            if to_teach:
                teaching.require_finished(session.client, teacher)
                lesson = Lesson(given.get("steps"), given.get("lr"))
                ended, missed = player.teach(
                    to_teach, lesson, lambda n, of: move(n, of, "teaching")
                )
                failure = ended.failure()
            for clip in to_hear:
                heard.append(player.hear(clip))
                move(len(heard), len(to_hear), "listening")
        finally:
            resume_sensor(session.client)
        facts, lines = teaching.facts_of(teacher), teaching.describe(teacher)
    warnings = [f"{name} was not taught, since the board stored nothing of it" for name in missed]
    right = sum(each.recognized == each.label for each in heard)
    accuracy = 100 * right / len(heard) if heard else None
    if as_json:
        own = {
            "board": target.name,
            "kind": target.kind,
            "accuracy": accuracy,
            "warnings": warnings,
        }
        clips = {"clips": [dataclasses.asdict(each) for each in heard]}
        print_json(own | facts | clips | (failure_facts(failure) if failure else {}))
    else:
        for line in (*map(_describe, heard), *warnings, *lines):
            say(line)
        if heard:
            say(
                f"{target.name} ({target.kind} board): {right} of {len(heard)} as they are labelled"
            )
    if failure:
        log(f"hil: {failure}")
        sys.exit(failure.exit_code)


def _choose_clips(
    settings: JobChoice, lessons: tuple[Path, ...], paths: tuple[Path, ...], *, named: bool
) -> tuple[list[Clip], list[Clip]]:
    """Returns the clips to teach, and those to recognize."""
    learner, project = settings.trainer(), settings.chosen.project
    if learner.clips is None or project is None:
        raise UsageError(
            f"{learner.name} is not a sensor learner. Give its Learner a `clips` method, or use a "
            "project whose Python has a StreamLearner."
        )
    if missing := [path for path in (*lessons, *paths) if not path.exists()]:
        raise UsageError(f"there is no {missing[0]}. Check the path.")

    def read(*paths: Path | None) -> list[Clip]:
        with blamed(project.python):
            return [clip for path in paths for clip in learner.clips(path, settings.job())]

    if lessons or paths:
        split_clips(to_teach := read(*lessons))  # This refuses a clip that has no label.
        return to_teach, read(*paths)
    own = read(None)
    if named:  # A board that is kept must not learn the project's own sounds unasked.
        return [], [clip for clip in own if clip.heldout]
    return [clip for clip in own if not clip.heldout], [clip for clip in own if clip.heldout]


def _describe(heard: "Heard") -> str:
    def name(number: int | None) -> str:
        return "unknown" if number is None else f"class {number}"

    if len(heard.sounds) > 1:
        return f"{heard.name}: {', '.join(f'{name(n)} at {s:.1f} s' for s, n in heard.sounds)}"
    wrong = f", but it is class {heard.label}" * (heard.label not in (None, heard.recognized))
    return f"{heard.name}: {name(heard.recognized)}{wrong}"
