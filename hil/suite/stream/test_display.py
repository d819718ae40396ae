"""The display shows what `live` says."""

import struct
from dataclasses import replace

from hil.checks.picture import Picture, check_curve, shows_duration, shows_number
from hil.procedures.job_fixture import require
from hil.suite.stream.field import NEW_JOB, RADIO, InField

_NOTES = ("no sensor", "no modem", "joining", "unsent", "no signal", "radio ok")
_CAPTION_ROWS = 12


def test_the_display_follows_a_replay_and_a_live_job(in_field: InField) -> None:
    field = in_field("the display", of_library=True, display=True, fast_uptime=True)
    virtual, client, example = field.virtual, field.client, field.example
    assert Picture.read(virtual.look()).title == ["idle"], "with no job, the display is not idle"
    played = example.start(client).play_all([example.signal])
    picture, score = Picture.read(rows := virtual.look()), client.status().loss
    assert "#" not in "".join(rows[-_CAPTION_ROWS:]), "the display has a caption, or its line"
    shown = f"the display shows {' '.join(picture.title + picture.figures)!r}"
    assert [picture.title[0], picture.figures[-1]] == [played.phase, "replay"], (
        f"after a replay that ended in the phase {played.phase}, {shown}"
    )
    assert shows_number(picture.figures[1], score), f"{shown}, and the score is {score}"
    require(check_curve(picture, played.scores[-128:]))
    for step, score in enumerate((-1, 9.998, 1234.6, 9999), len(played.scores) + 1):
        client.request("scores", data=struct.pack("<If", step, score))
        figure = Picture.read(virtual.look()).figures[1]
        assert shows_number(figure, score), f"the display shows a score of {score} as {figure}"

    for age_s, radio in ((0, None), (3600, RADIO), (86_400, RADIO), (10**8, RADIO)):
        virtual.impose(outage_from_s=0 if age_s == 3600 else None)
        field.deploy(radio, state=replace(NEW_JOB, age_s=age_s))
        earliest_s = field.live().time_s - field.start_s + age_s
        picture = Picture.read(virtual.look())
        latest_s = field.live().time_s - field.start_s + age_s
        figures = " ".join(picture.figures)
        shown = f"the display shows {' '.join(picture.title)!r} and {figures!r}"
        assert not picture.title[1:] or shows_duration(picture.title[-1], earliest_s, latest_s), (
            f"at an age of {earliest_s:,} to {latest_s:,} s, {shown}"
        )
        notes = [note for note in _NOTES if figures.endswith(note)]
        allowed = (
            [[]] if not radio else [["joining"]] if age_s == 3600 else [[n] for n in _NOTES[2:]]
        )
        assert notes in allowed, f"with the radio {radio}, {shown}"

    for fault, note, shows in (
        ("no-modem", "no modem", lambda live: live.outcome == "silent"),
        ("no-sensor", "no sensor", lambda live: not live.sensor),
    ):
        virtual.restart(fault=fault)
        client.request("order", what="restart")  # which is followed by a heartbeat
        field.run_until(shows, f"it does not notice the fault {fault}")
        figures = " ".join(Picture.read(virtual.look()).figures)
        assert figures.endswith(note), f"under the fault {fault}, the display shows {figures!r}"
