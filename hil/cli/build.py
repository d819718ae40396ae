"""hil build"""

import shutil
from pathlib import Path

import rich_click as click

from hil.build.app import DEFAULT_APP, App, find_app
from hil.build.generated import write_generated
from hil.build.user import UserFirmware
from hil.cli import options
from hil.cli.job_options import model_options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError
from hil.project.choices import BuildChoice, JobChoice
from hil.project.file import find_project
from hil.results.kinds import BoardKind

_KINDS = [kind.value for kind in BoardKind.buildable()]


@click.command("build")
@click.option(
    "--kind", "--bench", "kind", type=click.Choice(_KINDS), default="esp32s3",
    help="The kind of board to build for (esp32s3).",
)  # fmt: skip
@click.option(
    "--app", "--learner", "name", metavar="NAME",
    help=f"Which of firmware/core/learners to build ({DEFAULT_APP}, outside a project).",
)  # fmt: skip
@click.option("--project", type=options.PATH, help="A folder with a hil.toml (the current one).")
@click.option("--psram-mb", type=click.Choice(["0", "2", "4", "8"]), help="Of the module.")
@click.option("--flash-mb", type=click.Choice(["2", "4", "8", "16"]), help="Of the module.")
@model_options
@options.source_options
@click.option("--out", type=options.PATH, help="Copy the build here, for `hil run --build`.")
@json_option
def command(
    kind: str,
    name: str | None,
    project: Path | None,
    settings: JobChoice | None,
    builds: BuildChoice,
    out: Path | None,
    as_json: bool,
    **sizes: str | None,
) -> None:
    """Build the firmware and check its images. No board is touched.

    For a PyTorch model, this also shows its memory plan, and writes its C in generated/.
    """
    given = {key: int(size) for key, size in sizes.items() if size is not None}
    app, model_facts = _choose(name, project, builds.source, given), {}
    if settings:
        data = settings.load_data(log)
        app, generated = data.firmware, write_generated(builds.source, data.firmware, log)
        model_facts = {"generated": str(generated), "params": data.params, "memory": data.memory}
    build = builds.make(kind, log, app)
    if out is not None:
        try:
            shutil.copytree(build.folder, out, dirs_exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write {out}: {error}. Give --out another folder.") from error
    folder = out or build.folder
    if as_json:
        facts = {"kind": build.kind, "build_id": build.build_id, "app_bytes": build.app_bytes}
        print_json(facts | {"folder": str(folder)} | model_facts)
    else:
        log(f"built {build.build_id[:12]} for the {build.kind} board: {build.app_bytes:,} bytes")
        say(str(folder))


def _choose(
    name: str | None, folder: Path | None, firmware: Path, sizes: dict[str, int]
) -> App | UserFirmware:
    if name and folder:
        raise UsageError("--app names a built-in app, and --project yours. Give one.")
    if not name and (project := find_project(folder)):
        if sizes:
            raise UsageError(f"set psram_mb and flash_mb in {project.path}, not as options.")
        return project.firmware
    app = find_app(firmware, name or DEFAULT_APP)
    return App(app.name, app.module.model_copy(update=sizes))
