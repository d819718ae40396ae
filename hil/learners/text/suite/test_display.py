"""The display shows what `status` and `history` say, dot for dot."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hil.checks.picture import Picture, check_any
from hil.learners.text.job_spec import TextJobSpec
from hil.learners.text.reference.sampling import drawn_tokens
from hil.learners.text.suite import job_specs
from hil.procedures.job_fixture import JobFixture, StoreOptions, require
from hil.procedures.store_format import Checkpoint, history
from hil.procedures.virtual_board import VirtualBoard
from hil.protocol.client import Client
from hil.protocol.settings import MAX_STEPS
from hil.protocol.state import read_array
from hil.suite.display import expect_sound_driver
from hil.suite.virtual import OnVirtual

_TRIAL = StoreOptions("trial", 10**9, eval_windows=1)
_SYMBOLS = "\x1f !,8j~\x7f\x80\u0121\U00010041"  # on both sides of each end of the font
_CAPTION_TOKENS, _TEMPERATURE, _DOUBT = 21, 0.8, 1e-4
_DAY_S = 86_400
# These are from docs/reference/checkpoints.md.
_MISSED_AT, _LEARNED_AT = 776, 780

Points = Sequence[tuple[int, float]]


def _spec(steps: int, lr: float = 0.01) -> TextJobSpec:
    spec = job_specs.small(seed=1, steps=steps)
    corpus = replace(spec.corpus, symbols=_SYMBOLS)
    return replace(spec, job=replace(spec.job, lr=lr), corpus=corpus, workers=1)


def _curve(points: Points, origin: int = 0) -> list[float]:
    """Takes the history at up to 128 evenly spaced steps."""
    span = points[-1][0] - origin if points else 0
    count = min(span, 128)
    return [
        next(loss for step, loss in points if (step - origin) * count >= n * span)
        for n in range(1, count + 1)
    ]


def _captions(client: Client, spec: TextJobSpec) -> list[str]:
    """Returns the line that the reference samples, and any other that rounding could give."""
    weights, lines = spec.model.unpack(read_array(client, 0)), [b""]
    for position in range(_CAPTION_TOKENS):
        lines = [
            line + bytes([token])
            for line in lines
            for token in drawn_tokens(
                spec.model.next_logits(weights, line or spec.corpus.tokens[:1]),
                _TEMPERATURE, spec.job.seed, position, _DOUBT,
            )
        ]  # fmt: skip
    return ["".join(_SYMBOLS[token] for token in line) for line in lines]


def _expect_picture(
    virtual: VirtualBoard, state: str, curve: Sequence[float] = (), captions: Sequence[str] = ("",)
) -> None:
    rows, now = virtual.look(), virtual.client.status()
    when = f"{state} at step {now.step:,}, with a loss of {now.loss} and {now.left_s:,} s left"
    pictures = (
        Picture.of_run(state, now.step, now.steps, now.loss, now.left_s, curve, caption)
        for caption in captions
    )
    require(check_any(pictures, rows, when))


def _history(client: Client) -> Points:
    return [(point.step, point.train_loss) for point in client.history()]


def _boot_at(
    virtual: VirtualBoard, step: int, loss: float, heldout: float, points: Points, origin: int
) -> None:
    """Makes the newest checkpoint that of a run whose steps take 10 ms, and restarts the board."""
    slot, steps, losses = virtual.slots()[0], [n for n, _ in points], [y for _, y in points]
    replace(
        Checkpoint.read(virtual, slot, _spec(step).array_bytes), step=step, loss=loss,
        heldout=heldout, history=history(steps, losses, origin=origin), us=1, step_us=10_000,
    ).write(virtual, slot)  # fmt: skip
    virtual.restart()


def test_the_display_follows_a_run(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, client = on_virtual("the display"), job_fixture.client
    expect_sound_driver(virtual, Picture.of_run("idle", 0, 0, 0, 0, (), ""))
    with job_fixture.stored(spec := _spec(140), _TRIAL):
        _expect_picture(virtual, "idle")
        for steps in (1, 1, 98, 39):
            client.train(steps)
            client.wait()
            _expect_picture(virtual, "idle", _curve(_history(client)))
        client.train()
        client.wait()
        _expect_picture(virtual, "done", _curve(_history(client)), _captions(client, spec))
    with job_fixture.stored(job_specs.diverging(), _TRIAL):
        client.train()
        client.wait()
        _expect_picture(virtual, "failed", _curve(_history(client)))
    # The first of these is the longest fraction that fits.
    for step in (999_999, 10**6, MAX_STEPS // 128 * 127 - 1, MAX_STEPS // 128 * 127):
        client.configure(replace(job_specs.diverging().job, steps=MAX_STEPS), step=step)
        _expect_picture(virtual, "idle")


def test_the_display_samples_during_training(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """The weights stand still. The checkpoints make time pass, and the display is unplugged after
    its second picture, so that this stays."""
    virtual, client = on_virtual("the display"), job_fixture.client
    with job_fixture.stored(spec := _spec(30, lr=1e-30), StoreOptions("trial", 1)):
        virtual.restart(display=True, stepped=True)
        client.load()
        virtual.run_for(2.9)
        virtual.impose(sound_display_writes=18)
        client.train()
        client.wait()
        rows = virtual.chip.look().rows
        lines = [line[:n] for line in _captions(client, spec) for n in range(1, len(line) + 1)]
        for part, cases in (
            ("first line", [(step, "") for step in range(spec.steps)]),
            ("caption", [(0, line) for line in lines]),
        ):
            pictures = (Picture.of_run("training", n, 30, 0, 0, (), line) for n, line in cases)
            require(check_any(pictures, rows, "in training", part))


def test_the_display_shows_a_long_run(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    """Each loss and each time is at an end of a range that the display writes in one way."""
    virtual = on_virtual("the display")
    virtual.impose(display=True, stepped=True)
    job_fixture.configure(spec := _spec(MAX_STEPS))
    job_fixture.client.evaluate(1)
    job_fixture.client.store(**vars(_TRIAL))
    job_fixture.client.checkpoint()
    began = job_fixture.client.job().first_heldout
    origin, count = 70_000, 256
    for loss, left_s in (
        (0, 1), (-1e-3, 59), (0.0625, 60), (9.9989, 3599), (9.999, 3600), (10.5, _DAY_S - 1),
        (9998.4, _DAY_S), (1234.49, 100 * _DAY_S - 1), (9999, 100 * _DAY_S), (math.inf, 65),
        (1.2344, 3 * _DAY_S + 7200),
    ):  # fmt: skip
        step = MAX_STEPS - 100 * left_s + 50
        points = [
            (origin + (step - origin) * n**2 // count**2, math.log(n) + math.sin(n - 1) / 9)
            for n in range(1, count + 1)
        ]
        _boot_at(virtual, step, loss, math.nan, points, origin)
        _expect_picture(virtual, "idle", _curve(points, origin))
        count = max(1, count // 2)

    for state, rise in (("done", 1.019), ("worse", 1.021)):
        _boot_at(virtual, MAX_STEPS, 1, began * rise, (), MAX_STEPS)
        _expect_picture(virtual, state)
    job_fixture.client.load()
    captions = _captions(job_fixture.client, spec)
    _expect_picture(virtual, "worse", (), captions)
    for state, mark in (("done", _LEARNED_AT), ("missed", _MISSED_AT)):
        virtual.write(mark, bytes(4))
        _expect_picture(virtual, state, (), captions)
    job_fixture.client.configure(_spec(9).job, step=9)
    _expect_picture(virtual, "done")  # of this model, whatever became of the stored job
