"""hil init"""

import shlex
from pathlib import Path

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.project.scaffold import TEMPLATES, default_template, start_project


@click.command("init")
@click.argument("folder", type=options.PATH, default=".")
@click.option(
    "--template", type=click.Choice(TEMPLATES),
    help="torch is a PyTorch model, with no C; learner (the default) is a model in C; stream "
    "learns from a sensor; prints is firmware that only prints, and the default beside an Arduino "
    "sketch.",
)  # fmt: skip
@json_option
def command(folder: Path, template: str | None, as_json: bool) -> None:
    """Start a project of your own in FOLDER. No file that is there is changed."""
    template = template or default_template(folder)
    written = start_project(folder, template, log)
    if as_json:
        print_json({"folder": str(folder), "template": template, "written": written})
        return
    move = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
    say(f"Wrote {', '.join(written)}.")
    say(f"Next: {move}hil run --bench virtual")
