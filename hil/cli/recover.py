"""hil recover"""

from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.job_options import model_options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError
from hil.project.choices import BoardChoice, BuildChoice, JobChoice

if TYPE_CHECKING:
    from hil.bench.flash_job import FlashJob
    from hil.build.user import UserFirmware


@click.command("recover")
@click.argument("file", type=options.PATH, required=False)
@options.board_options
@options.build_options
@click.option("--project", type=options.PATH, help="The project that stored the job (this folder).")
@model_options
@options.force_option
@json_option
def command(
    file: Path | None,
    boards: BoardChoice,
    builds: BuildChoice,
    project: Path | None,
    settings: JobChoice | None,
    force: bool,
    as_json: bool,
) -> None:
    """Bring a board's job back, by flashing the firmware that it needs.

    With FILE, put back the copy of a job that was saved before --force destroyed it.
    """
    from hil.bench.guard import stranded
    from hil.bench.job_copy import read_copy
    from hil.bench.session import connect
    from hil.files.tensor_file import read_tensor_file

    copy = read_copy(file) if file else None
    if file and not copy:
        read_tensor_file(file)  # raises with the reason, if it is missing or truncated
        raise UsageError(
            f"{file} is an export, and `hil recover` takes only a .job.safetensors copy. Restore "
            "an endless job from it with `hil deploy LEARNER --init FILE`, or go on from a run's "
            "weights with `hil train --init FILE`."
        )
    if force and not copy:
        raise UsageError("without a FILE, `hil recover` keeps the board's job. Leave out --force.")
    target = boards.target(seek_run=not copy)
    with connect(target, log, wait_s=boards.wait) as session, session.recording():
        if copy or not (session.answers() and session.client.status().readable):
            job = copy.job if copy else session.read_job()
            if job is None:
                raise UsageError("the board holds no job to recover.", cause="no-job")
            if not (job.readable or builds.build):
                raise stranded(job)
            app = _firmware_of(job, project, settings, given=builds.build is not None)
            session.provision(
                builds.make(target.kind, log, app),
                force=force,
                keep_run=not copy,
                restore=copy,
                host_build=None if builds.build else lambda: builds.make("virtual", log, app),
            )
        learner, status = session.identity.learner, session.client.status()
    if as_json:
        facts = {"job": status.job, "saved_step": status.saved_step}
        print_json({"board": session.name, "learner": learner, **facts})
        return
    say(
        f"{session.name} holds its {status.job} job of {learner}, saved at step "
        f"{status.saved_step:,}. `hil status` shows it."
    )
    if status.job == "unfinished":
        say("If it is paused, the `hil train` command that started it goes on with it.")


def _firmware_of(
    job: "FlashJob", folder: Path | None, model: JobChoice | None, *, given: bool
) -> "str | UserFirmware":
    from hil.project.file import find_project

    if job.learner or given:
        return job.learner or ""
    if model:
        return model.app
    if project := find_project(folder):
        return project.firmware
    raise UsageError(
        "this job is not one that a built-in learner can read. Run the command in the folder of "
        "the project that stored it, or give that firmware with --build."
    )
