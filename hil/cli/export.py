"""hil export"""

from pathlib import Path

import rich_click as click

from hil.choices import BoardChoice
from hil.cli import options
from hil.cli.output import json_option, print_json, say, tell
from hil.errors import UsageError


@click.command("export")
@options.board_options
@click.option(
    "--out", type=options.PATH, default="model.safetensors",
    help="The weights (model.safetensors). NAME.loss.csv and NAME.loss.png go beside them.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Replace a file that holds other weights.")
@json_option
def command(boards: BoardChoice, out: Path, force: bool, as_json: bool) -> None:
    """Save the board's weights as safetensors, and its loss history as CSV and as a plot."""
    from hil.bench.session import connect
    from hil.cli.live import bar
    from hil.longrun.stored import load_run, snapshot
    from hil.report.curve import write_csv, write_plot
    from hil.report.publish import make_folder
    from hil.weights import save_weights

    out = out / "model.safetensors" if out.is_dir() else out
    csv, plot = out.with_suffix(".loss.csv"), out.with_suffix(".loss.png")
    make_folder(out.parent)
    with connect(boards.target(seek_run=True), tell, wait_s=boards.wait) as session:
        kind, client = session.attach().kind, session.client
        stored = load_run(client, tell)
        if out.exists() and not force:
            _refuse_to_replace(out, client.hash().sha256)
        with bar() as move:
            taken = snapshot(client, stored, lambda n, of: move(n, of, "reading the weights"))
        facts: dict[str, str | int | float] = {
            "step": taken.step, "heldout_loss": taken.heldout_loss, "board_kind": kind,
            "eval_windows": stored.eval_windows, "weights_sha256": taken.sha256,
            "corpus_sha256": stored.sha256,
        }  # fmt: skip
        save_weights(out, taken.raw, stored.job, client.symbols(stored.vocab), facts)
        history = client.history()
        write_csv(history, csv)
        write_plot(history, plot, title=f"{session.name} ({kind} board)")
        status = client.status()
        if taken.step == status.step and (status.job == "finished" or status.error == "not-finite"):
            client.mark_exported()
    if as_json:
        print_json(facts | {"kind": kind, "path": str(out), "csv": str(csv), "plot": str(plot)})
    else:
        say(f"step {taken.step:,} of {stored.steps:,}, held-out loss {taken.heldout_loss:.3f}")
        say(f"wrote {out}, {csv} and {plot}")


def _refuse_to_replace(out: Path, sha256: str) -> None:
    from hil.weights import load_weights

    try:
        same = load_weights(out).facts.get("weights_sha256") == sha256
    except UsageError:
        same = False
    if not same:
        raise UsageError(f"{out} holds something else. Give --out another name, or add --force.")
