"""hil predict"""

from typing import TYPE_CHECKING, Any

import rich_click as click

from hil.cli import options
from hil.cli.job_options import job_options_of
from hil.cli.output import json_option, log, print_json, say
from hil.project.choices import BoardChoice, JobChoice

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SHOWN_EXAMPLES, _SHOWN_VALUES = 20, 10


@click.command("predict")
@options.board_options
@job_options_of(None, without=("init",))
@json_option
def command(boards: BoardChoice, settings: JobChoice, as_json: bool) -> None:
    """Run the board's model on the held-out examples of --data."""
    import numpy as np

    from hil.bench.session import connect
    from hil.cli.live import bar
    from hil.procedures.teaching import counted, open_model

    learner, data = settings.trainer(), settings.load_examples(log)
    if not len(data.heldout):
        log("`load` gave no held-out examples, so these are its training examples")
    target = boards.target(seek_run=True)
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        teacher = open_model(session, learner, settings.given, settings.job(), log)
        rows = teacher.checked(data.heldout if len(data.heldout) else data.train)
        outputs = teacher.predict_all(rows["x"], lambda n, of: move(n, of, "predicting"))
        listed: NDArray[Any] = outputs
        if teacher.model and teacher.signature.label == "class":
            # The board gives each label's classes in turn, and PyTorch each class's labels.
            listed = outputs.reshape(len(rows), teacher.signature.labels, -1).swapaxes(1, 2)
        listed = listed.reshape(len(rows), -1)
    accuracy = teacher.signature.accuracy(rows, outputs)
    if as_json:
        where = {"board": target.name, "kind": target.kind}
        print_json(where | {"accuracy": accuracy, "outputs": listed.tolist()})
        return
    for number, (label, each) in enumerate(zip(rows["y"][:_SHOWN_EXAMPLES], listed, strict=False)):
        say(f"example {number}: label {_shown(np.ravel(label))}, outputs {_shown(each)}")
    if len(rows) > _SHOWN_EXAMPLES:
        say(f"and {len(rows) - _SHOWN_EXAMPLES:,} more, which --json gives")
    if accuracy is None:
        score = f"mean squared error {np.mean((outputs.ravel() - rows['y'].ravel()) ** 2):#.4g}"
    else:
        score = f"accuracy {accuracy:.1f}%"
    say(f"{target.name} ({target.kind} board): {score} on {counted(len(rows), 'example')}")


def _shown(values: "NDArray[Any]") -> str:
    return " ".join(f"{x:.3g}" for x in values[:_SHOWN_VALUES]) + " ..." * (
        len(values) > _SHOWN_VALUES
    )
