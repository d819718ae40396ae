"""hil predict"""

from typing import TYPE_CHECKING, Any

import rich_click as click

from hil.cli import options
from hil.cli.job_options import job_options_of
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError
from hil.project.choices import BoardChoice, JobChoice
from hil.protocol.dataset import Examples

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
    from hil.procedures.teaching import open_model

    learner, data = settings.trainer(), load_examples(settings)
    target = boards.target(seek_run=True)
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        teacher = open_model(session, learner, settings.given, settings.job(), log)
        rows = teacher.signature.rows(data.heldout)
        outputs = teacher.predict_all(rows["x"], lambda n, of: move(n, of, "predicting"))
    accuracy = teacher.signature.accuracy(rows, outputs)
    if as_json:
        listed = learner.outputs_from_board(outputs, data).reshape(len(rows), -1).tolist()
        print_json(
            {"board": target.name, "kind": target.kind, "accuracy": accuracy, "outputs": listed}
        )
        return
    for number, (label, each) in enumerate(zip(rows["y"][:_SHOWN_EXAMPLES], outputs, strict=False)):
        say(f"example {number}: label {_shown(np.ravel(label))}, outputs {_shown(each)}")
    if len(rows) > _SHOWN_EXAMPLES:
        say(f"and {len(rows) - _SHOWN_EXAMPLES:,} more, which --json gives")
    if accuracy is None:
        score = f"mean squared error {np.mean((outputs.ravel() - rows['y'].ravel()) ** 2):#.4g}"
    else:
        score = f"accuracy {accuracy:.1f}%"
    say(f"{target.name} ({target.kind} board): {score} on {len(rows):,} examples")


def load_examples(settings: JobChoice) -> Examples:
    """A model's memory plan is not shown, since the model is on the board already."""
    data = settings.load_data() if settings.chosen.has_model else settings.load_data(log)
    if not isinstance(data, Examples):
        raise UsageError("`load` gave no examples. Give --data a file that it reads.")
    return data


def _shown(values: "NDArray[Any]") -> str:
    return " ".join(f"{x:.3g}" for x in values[:_SHOWN_VALUES]) + " ..." * (
        len(values) > _SHOWN_VALUES
    )
