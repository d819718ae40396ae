"""hil export"""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError
from hil.project.choices import BoardChoice
from hil.project.learners import learner_on

if TYPE_CHECKING:
    from hil.learners.text.commands.export import HuggingFaceFolder
    from hil.protocol.client import Client
    from hil.protocol.export import Export


@click.command("export")
@options.board_options
@click.option(
    "--format", "form", type=click.Choice(["safetensors", "hf"]), default="safetensors",
    help="One file (safetensors), or a folder that Hugging Face's transformers loads.",
)  # fmt: skip
@click.option("--model", type=options.PATH, help="Convert this export, with no board.")
@click.option(
    "--out", type=options.PATH,
    help="The weights (model.safetensors), with NAME.loss.csv and NAME.loss.png beside them; or "
    "the folder (model-hf).",
)  # fmt: skip
@click.option(
    "--before-restart", is_flag=True,
    help="Export what an endless job had learned when it was last ordered to restart.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Replace files that hold something else.")
@json_option
def command(
    boards: BoardChoice,
    form: str,
    model: Path | None,
    out: Path | None,
    before_restart: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Save the board's weights, loss history and taught examples, or all of an endless job."""
    folder = None
    if form == "hf":
        from hil.learners.text.commands.export import HuggingFaceFolder

        folder = HuggingFaceFolder(out or Path("model-hf"), force)
    if before_restart and folder:
        raise UsageError(f"--before-restart is for an endless job, which has no --format {form}.")
    if model is None:
        out = folder.place_for_export() if folder else out or Path("model.safetensors")
        _from_board(boards, out, folder, before_restart, force, as_json)
        return
    options.refuse_board_with_model(boards)
    if folder is None:
        raise UsageError(f"{model} is exported already. To convert it, add --format hf.")
    folder.convert_and_report(model, as_json=as_json)


def _from_board(
    boards: BoardChoice,
    out: Path,
    folder: "HuggingFaceFolder | None",
    before_restart: bool,
    force: bool,
    as_json: bool,
) -> None:
    """With a `folder`, the export is then converted into it."""
    from hil.cli.live import bar
    from hil.procedures import relay
    from hil.procedures.endless import require_endless
    from hil.procedures.longrun.stored import load_run, snapshot
    from hil.protocol.example_file import TaughtExamples, path_beside
    from hil.protocol.teaching import Teacher
    from hil.report.curve import write_csv, write_plot
    from hil.report.publish import make_folder

    out = out / "model.safetensors" if out.is_dir() else out
    name = out.name.removesuffix(".safetensors")
    csv, plot = out.with_name(f"{name}.loss.csv"), out.with_name(f"{name}.loss.png")
    examples_path = path_beside(out)
    for path in (out, csv, plot, examples_path):
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a plain file. Give --out another name.")
    make_folder(out.parent)
    warnings: list[str] = []

    def warn(message: str) -> None:
        warnings.append(message)
        log(message)

    with relay.attached(boards.target(seek_run=True), log, boards.wait) as session:
        kind = session.identity.kind
        if before_restart:
            require_endless(session.client)
        if session.client.status().job == "endless" and not folder:
            from hil.cli import endless

            endless.export(
                session, out, before_restart=before_restart, force=force, as_json=as_json
            )
            return
        client = session.client
        stored = load_run(client, learner_on(session.identity), warn)
        if folder:
            folder.refuse_unless_it_holds(session.identity.learner)
        export = learner_on(session.identity).export(client, stored)
        if export.doubt and export.doubt not in warnings:
            warn(export.doubt)
        teacher = Teacher(client) if session.identity.outputs else None
        taught = teacher.wait() if teacher else None
        if not force:
            _refuse_to_replace(client, export, out, [csv, plot])
        with bar() as move:
            taken = snapshot(
                client, stored, export, lambda n, of: move(n, of, "reading the weights")
            )
        examples = None
        if teacher and taught:
            examples = TaughtExamples.on_board(teacher, taken.sha256)
            teacher.require_revision(taught.revision)
            examples.replace(examples_path, force=force)
        has_examples = bool(examples and len(examples.rows))
        taken.save(out, kind)
        if folder:
            folder.convert(out)
        history = client.history()
        write_csv(history, csv)
        write_plot(history, plot, title=f"{session.name} ({kind} board)")
        status = client.status()
        over = status.job == "finished" or status.error == "not-finite"
        if over and taken.step == status.step and not export.doubt:
            client.mark_exported(taught.revision if taught else 0)
    written = folder.path if folder else out
    if as_json:
        form = folder.form if folder else "safetensors"
        paths = {"path": str(written), "csv": str(csv), "plot": str(plot)}
        paths |= {"examples_path": str(examples_path)} if has_examples else {}
        print_json(
            {**taken.facts(kind), "kind": kind, "format": form, **paths, "warnings": warnings}
        )
    else:
        loss = f"{taken.heldout_loss:#.4g}" if math.isfinite(taken.heldout_loss) else "unknown"
        say(f"step {taken.step:,} of {stored.steps:,}, held-out loss {loss}")
        say(f"wrote {written}, {csv} and {plot}")
        if has_examples:
            say(f"wrote the taught examples to {examples_path}")
        if status.error == "not-finite" and export.resume_options({}, out):
            say(f"To go on at a lower rate: `hil train --init {out}`, with the run's data.")


def _refuse_to_replace(client: "Client", export: "Export", out: Path, beside: list[Path]) -> None:
    if out.exists() and export.may_replace(out, client.hash().sha256):
        return
    for path in (out, *beside):
        if path.exists():
            raise UsageError(
                f"{path} holds something else. Give --out another name, or add --force."
            )
