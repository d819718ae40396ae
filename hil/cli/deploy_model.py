"""hil deploy, in a project whose learner trains in steps"""

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError
from hil.project.choices import BoardChoice, BuildChoice, JobChoice


@click.command("deploy")
@options.board_options
@options.job_options
@click.option(
    "--rehearse", type=click.IntRange(0), metavar="N",
    help="How many examples of the project's data to keep on the board, so that lessons do not "
    "forget them (with --init, up to 2 MiB of them).",
)  # fmt: skip
@click.option("--keep-job", is_flag=True, help="Only update the firmware, and keep the model.")
@options.build_options
@options.force_option
@json_option
def command(
    boards: BoardChoice,
    settings: JobChoice,
    rehearse: int | None,
    keep_job: bool,
    builds: BuildChoice,
    force: bool,
    as_json: bool,
) -> None:
    """Put the model of --init on a board, where it predicts and can be taught with no host.

    Without --init the model is untrained.
    """
    from hil.bench.session import connect
    from hil.cli.live import bar
    from hil.procedures import teaching

    if keep_job and (force or rehearse is not None or "init" in settings.given):
        raise UsageError(
            "--keep-job keeps the board's model. Leave out --init, --rehearse and --force."
        )
    learner, job, data = settings.trainer(), settings.job(), settings.load_data(log)
    target = boards.target(seek_run=keep_job)
    build = builds.make(target.kind, log, settings.app)
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        if not keep_job:
            asked = teaching.Deployment(learner, job, data, rehearse, force)
            teaching.deploy(session, asked, build, log, lambda n, of: move(n, of, "deploying"))
        elif teaching.holds_a_job(session):
            with session.recording():
                session.provision(build, keep_run=True)
        teacher = teaching.open_model(session, learner, (), job, log)
        kept = session.client.job().dataset_bytes // teacher.signature.example_bytes
        facts, lines = teaching.facts_of(teacher), teaching.describe(teacher)
        sha256 = session.client.hash().sha256
    if as_json:
        where = {"board": target.name, "kind": target.kind, "learner": learner.name}
        print_json(where | facts | {"rehearsal_examples": kept, "weights_sha256": sha256})
        return
    say(f"{target.name} ({target.kind} board): {learner.name} is ready to predict and to be taught")
    say(f"it keeps {kept:,} examples of the project's data, so that lessons do not forget them")
    say("\n".join(lines))
