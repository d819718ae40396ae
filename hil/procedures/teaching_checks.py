"""Checks prediction and teaching, with the learner's own model and examples."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.board import Board
from hil.errors import UsageError
from hil.procedures.job_fixture import answer, require
from hil.protocol.error_codes import RefusedError
from hil.protocol.signature import Rows
from hil.protocol.teaching import Lesson, Teacher

_PREDICTIONS = 4
_EXAMPLES = 8
_LESSON_STEPS, _LONG_LESSON_STEPS = 20, 200
_ANY_DROP = 1e9
_KEPT_IN_WEIGHTS = (
    "A lesson saves only the weights, so declare all that `predict` reads with hil_weights()"
)


def check_predictions(board: Board) -> bool:
    """Returns False if the learner has no reference to compare the outputs with."""
    steps, signature = min(2, board.job.steps), Teacher(board.client).signature
    rows = signature.rows(_spread(board.data.heldout, _PREDICTIONS))
    board.train(steps)
    unbroken = board.weights_sha256()
    board.start()
    board.train(steps - 1)
    board.predict(rows["x"][:1])
    board.train(1)
    if board.weights_sha256() != unbroken:
        require(["predicting between two steps changes the training: `predict` writes its state"])
    expected, outputs = board.learner.expected_outputs(board, rows), board.predict(rows["x"])
    if not np.array_equal(outputs, board.predict(rows["x"][::-1])[::-1]):
        require(["a prediction depends on the ones before it: look for state that `predict` keeps"])
    if expected is None:
        return False
    if expected.size != outputs.size:
        raise UsageError(
            f"`reference_outputs` gives {expected.size} values for {len(rows)} inputs, and the "
            f"board {outputs.size}. Return one row of outputs for each input."
        )
    errors = np.abs(outputs.ravel() - expected.ravel()) / max(np.abs(expected).max(), 1e-6)
    if not errors[worst := np.argmax(errors)] <= board.learner.output_tolerance(board.job):
        values = f"{outputs.flat[worst]:.6g}, and the reference {expected.flat[worst]:.6g}"
        require([f"`predict` is wrong: for output {worst % outputs[0].size} it gives {values}"])
    return True


def _spread(examples: NDArray[Any], count: int) -> NDArray[Any]:
    return examples[np.arange(count) * len(examples) // count]


def _some_examples(board: Board, teacher: Teacher) -> Rows:
    return teacher.signature.rows(_spread(board.data.train, _EXAMPLES))


def _stored(teacher: Teacher) -> list[bytes]:
    return [row.tobytes() for row in teacher.read(teacher.stored())]


def _loss(teacher: Teacher, rows: Rows) -> float:
    """Returns a loss that suits the kind of label. It need not be the learner's own."""
    outputs, y = teacher.predict_all(rows["x"]).astype(np.float64), rows["y"].ravel()
    if teacher.signature.label == "class":
        logits = outputs.reshape(len(y), -1)
        return float(np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(y)), y]))
    if teacher.signature.label == "binary":
        return float(np.mean(np.logaddexp(0, outputs.ravel()) - outputs.ravel() * y))
    return float(np.mean((outputs.ravel() - y) ** 2))


def check_lesson(board: Board, teacher: Teacher, *, must_learn: bool) -> None:
    """Teaches a few examples, resets the board, and goes back to the deployed model."""
    rows, deployed = _some_examples(board, teacher), board.weights_sha256()
    _check_refusals(board, teacher, rows[0].tobytes())
    before = _loss(teacher, rows)
    first_loss = board.teach(rows, steps=1).train_loss
    # With a small batch, a short lesson can be all noise. A long one must then show a clear fall.
    for steps, share in ((_LESSON_STEPS, 1), (_LONG_LESSON_STEPS, 0.9)):
        teacher.start_lesson(Lesson(steps=steps))
        lesson = teacher.wait()
        if failure := lesson.failure():
            raise failure
        # Running statistics can lag behind a short lesson, so a fall in either loss will do.
        after = _loss(teacher, rows)
        if not must_learn or after < share * before or lesson.train_loss < 0.9 * first_loss:
            break
    else:
        require([
            f"a lesson did not learn its examples: their loss went from {before:.4g} to "
            f"{after:.4g}. `step` must draw its batch with hil_next_example(), and `signature` "
            "must name the right kind of label."
        ])  # fmt: skip
    taught, outputs = board.weights_sha256(), teacher.predict_all(rows["x"][:2])
    board.reboot()
    if board.weights_sha256() != taught:
        require(["after a reset, the board does not hold the weights that it was taught"])
    if not np.array_equal(teacher.predict_all(rows["x"][:2]), outputs):
        require([f"after a reset, the same weights give other outputs. {_KEPT_IN_WEIGHTS}."])
    teacher.forget("all")
    if (board.weights_sha256(), teacher.stored()) != (deployed, []):
        require(["forgetting everything does not lead back to the deployed model"])


def _check_refusals(board: Board, teacher: Teacher, good: bytes) -> None:
    for wrong, bad, codes in (
        ("the wrong size", good[:-4], ["wrong-size"]),
        ("a label that is out of range", good[:-4] + b"\xff" * 4, ["bad-label", "not-finite"]),
    ):
        try:
            teacher.add(bad)
        except RefusedError as error:
            if error.cause in codes and not teacher.stored():
                continue
        require([f"an example with {wrong} is not refused as {codes[0]}"])
    if answer(board.client, "lesson") != "no-examples":
        require(["a lesson without any example is not refused"])


def check_full_store(board: Board, teacher: Teacher) -> None:
    """Fills the store with one class, and then adds the others."""
    signature, capacity = teacher.signature, teacher.progress().capacity
    rows = signature.rows(board.data.train)
    classes, first = np.unique(signature.classes_of(rows), return_index=True)
    order = [0] * capacity + [index % len(classes) for index in range(1, 2 * _EXAMPLES)]
    expected: dict[int, int] = {}
    for index in order:
        receipt = teacher.add(rows[first[index]].tobytes())
        expected[receipt.number] = int(classes[index])
        counts, dropped = collections.Counter(expected.values()), None
        if len(expected) > capacity:
            dropped = next(n for n, of in expected.items() if counts[of] == max(counts.values()))
            del expected[dropped]
        if receipt.dropped_number != (dropped or 0):
            require([
                f"a store of {capacity} dropped example {receipt.dropped_number} for example "
                f"{receipt.number}, and not {dropped}, the oldest of its largest class"
            ])  # fmt: skip
    board.reboot()
    if {each.number: each.class_number for each in teacher.stored()} != expected:
        require(["after a reset, a full store does not hold the examples that it acknowledged"])
    teacher.start_lesson(Lesson(steps=1))
    if failure := teacher.wait().failure():
        raise failure


def check_power_cuts(board: Board, teacher: Teacher, cuts: int) -> None:
    """Cuts adding, a lesson and forgetting, each at up to `cuts` of its writes to flash. The
    firmware's `cut` command leaves the flash as a power cut would, on any kind of board."""
    example, deployed = _some_examples(board, teacher)[0].tobytes(), board.weights_sha256()

    def learn() -> None:
        teacher.start_lesson(Lesson(steps=1, max_drop=_ANY_DROP))
        teacher.wait()

    teacher.add(example)
    actions: dict[str, Callable[[], object]] = {
        "adding an example": lambda: teacher.add(example),
        "a lesson": learn,
    }
    for name, action in actions.items():
        writes = _writes_of(board, action)
        for write in np.unique(np.linspace(writes, 1, cuts).round().astype(int)):
            examples, weights = _stored(teacher), board.weights_sha256()
            _cut(board, int(write), action)
            when = f"after a power cut at write {write} of {writes} of {name}"
            if _stored(teacher)[: len(examples)] != examples:
                require([f"{when}, an example that was acknowledged is lost"])
            if board.weights_sha256() != weights:
                require([f"{when}, the board does not boot with the weights from before it"])
    _cut(board, 2, lambda: teacher.forget("all"))
    if board.weights_sha256() != deployed:
        require(
            ["after a power cut in forgetting, the board does not boot with the deployed model"]
        )


def _writes_of(board: Board, action: Callable[[], object]) -> int:
    before = board.client.request("cut").integer("writes")
    action()
    return board.client.request("cut").integer("writes") - before


def _cut(board: Board, write: int, action: Callable[[], object]) -> None:
    board.client.request("cut", **{"in": write})
    with contextlib.suppress(RefusedError):
        action()
    board.reboot()
