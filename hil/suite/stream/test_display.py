"""The display shows what `live` and `status` say, dot for dot."""

import struct

from hil.checks.picture import Picture, check_any
from hil.procedures.endless import read_live
from hil.procedures.job_fixture import require
from hil.procedures.signals import split
from hil.suite.display import expect_sound_driver
from hil.suite.stream.field import Field, InField
from hil.suite.stream.journal import read_journal
from hil.suite.stream.staging import boot_with

_DAY_S = 86_400
_SILENT = 4  # the modem's outcome, as the journal has it
_LONG_RUN_STEPS, _CURVE_SCORES = 10**8, 128


def test_the_display_follows_a_replay(in_field: InField) -> None:
    field = in_field("the display", of_library=True, stepped=True)
    virtual, client, example = field.virtual, field.client, field.example
    expect_sound_driver(virtual, Picture("idle"))

    def expect(score: float | None, curve: list[float]) -> None:
        picture = Picture.of_stream(replay.phase()[0], 0, score, "replay", curve[-_CURVE_SCORES:])
        when = f"in a replay with {len(curve)} scores, which average {score}"
        require(picture.differences(virtual.look(), when))

    replay = example.start(client)
    expect(None, [])
    scores = (0, -1e-3, 0.0625, 1.2344, 9.9989, 9.999, 10.5, 1234.49, 9998.4, 9999)
    for step, score in enumerate(scores, _LONG_RUN_STEPS):
        client.request("scores", data=struct.pack("<If", step, score))
        expect(score, [])
    curve: list[float] = []
    # A learner's first scores are all alike, so the signal is longer than the example.
    for piece in split(field.repeated_signal(3), [int(1.4**n) for n in range(12, 60)]):
        if len(curve) <= _CURVE_SCORES and (new := replay.play_all([piece]).scores):
            curve += new
            expect(client.status().loss, curve)
    oldest = [step.loss for step in client.steps(1)]
    assert oldest == curve[-128:][:64], "`steps` does not give the oldest of the last 128 scores"


def _picture(field: Field, note: str) -> Picture:
    live, status = read_live(field.client), field.client.status()
    age_s = max(0, live.time_s - live.deployed_s)
    return Picture.of_stream(live.phase, age_s, status.loss if status.step else None, note, ())


def test_the_display_follows_a_live_job(in_field: InField) -> None:
    """Each age is at an end of a range that the display writes in one way."""
    field = in_field("the display", of_library=True, stepped=True)
    virtual = field.virtual
    field.deploy()
    joined = read_journal(virtual)._replace(
        region=1, sf=7, transmissions=1, quiet_until_s=2**32 - 1
    )
    for age_s, note, journal in (
        (-9, "", joined._replace(region=0)),
        (59, "radio ok", joined),
        (60, "joining", joined._replace(transmissions=0)),
        (3599, "joining", joined._replace(must_join=1, waiting=1)),
        (3600, "no modem", joined._replace(outcome=_SILENT, must_join=1)),
        (_DAY_S - 1, "unsent", joined._replace(waiting=1, unanswered=1)),
        (_DAY_S, "no signal", joined._replace(unanswered=1)),
        (100 * _DAY_S - 1, "radio ok", joined._replace(skew_s=-(10**6))),
        (100 * _DAY_S, "radio ok", joined._replace(skew_s=10**6)),
        (10**9, "no sensor", joined),
    ):
        virtual.impose(display=True, fault="no-sensor" if note == "no sensor" else None)
        at_s = virtual.chip.status().board_s + 2
        deployed_s = at_s + 3 + journal.skew_s - age_s
        boot_with(virtual, journal._replace(deployed_s=deployed_s), at_s, "deep-sleep")
        virtual.run_for(2.98)  # The second picture comes between these two moments.
        pictures = [_picture(field, note)]
        virtual.run_for(0.03)
        pictures.append(_picture(field, note))
        rows, when = virtual.chip.look().rows, f"at an age of {age_s:,} s, with the note {note!r}"
        parts = ("first line", "progress bar", "second line", "caption")
        require(check_any(pictures, rows, when, *parts))
    field.client.request("preflight")  # which stops the job, so that its sensor is not missed
    note = "unsent" if field.expect("after `preflight`", phase="failed").waiting else "radio ok"
    rows = virtual.look()
    require(check_any([_picture(field, note)], rows, "with a job that has stopped", *parts))
