"""The display shows what `status` says."""

import time
from dataclasses import replace

from hil.checks.picture import Picture, check_curve, shows_duration, shows_number
from hil.learners.text.suite import job_specs
from hil.procedures.job_fixture import JobFixture, StoreOptions, require
from hil.procedures.virtual_board import VirtualBoard
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import UPTIME_SPEEDUP

_REFRESH_S = 3


def expect_picture(virtual: VirtualBoard, state: str) -> Picture:
    """Compares the display with a board that is not training."""
    picture, status = Picture.read(virtual.look()), virtual.client.status()
    shown = f"the display shows {' '.join(picture.title + picture.figures)!r}"
    assert picture.title in ([state, f"{status.step}/{status.steps}"], [state, str(status.step)]), (
        f"{shown}, not {state} at step {status.step} of {status.steps}"
    )
    _, loss, *left = picture.figures
    assert shows_number(loss, status.loss) if status.step else loss == "-", (
        f"{shown}, and the loss is {status.loss}"
    )
    assert not left or shows_duration(left[0], status.left_s, status.left_s), (
        f"{shown}, and {status.left_s:,} s are left"
    )
    assert picture.bar_dots == 128 * status.step // status.steps, (
        f"at step {status.step} of {status.steps}, the progress bar has {picture.bar_dots} dots"
    )
    return picture


def test_the_display_follows_a_run(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, client = on_virtual("the display"), job_fixture.client
    virtual.restart(display=True, fast_uptime=True)
    began, spec = time.monotonic(), job_specs.small(seed=1, steps=400)
    job_fixture.configure(spec)
    client.evaluate(8)
    client.store(**vars(StoreOptions("trial", eval_windows=8)))
    expect_picture(virtual, "idle")
    client.train()
    client.wait()
    picture = expect_picture(virtual, "done")
    history = client.history()  # The curve takes it at 128 evenly spaced steps.
    losses = [next(p for p in history if p.step * 128 >= n * spec.steps) for n in range(1, 129)]
    require(check_curve(picture, [point.train_loss for point in losses]))
    assert len(picture.caption) > 10 and set(picture.caption) <= set(spec.corpus.symbols), (  # noqa: PT018
        f"the display's sample of a model of digits is {picture.caption!r}"
    )

    # These leave seconds, minutes, hours and days.
    for steps, every in ((10**5, 10**9), (10**7, 10**9), (10**9, 10**9), (10**9, 1)):
        with job_fixture.stored(job_specs.small(1, steps), StoreOptions("trial", every)) as job:
            job.train(2)
            expect_picture(virtual, "idle")
    job_fixture.configure(replace(spec, job=replace(spec.job, steps=2, lr=30)))
    client.evaluate(8)
    client.store(**vars(StoreOptions("trial", eval_windows=8)))
    client.train()
    client.wait()
    expect_picture(virtual, "worse")
    with job_fixture.stored(job_specs.diverging(), StoreOptions("trial")):
        client.train()
        client.wait()
        expect_picture(virtual, "failed")

    job_fixture.configure(job_specs.small(seed=1, steps=10**9))
    client.train()
    picture = Picture.read(virtual.look())
    job_fixture.board.stop()
    assert picture.title[0] == "training", f"during training the display shows {picture.title}"
    assert set(picture.caption) <= set(spec.corpus.symbols), f"it samples {picture.caption!r}"
    pictures, seconds = virtual.chip.status().pictures, time.monotonic() - began
    assert pictures <= 2 + 1.1 * seconds * UPTIME_SPEEDUP / _REFRESH_S, (
        f"the display got {pictures} pictures in {seconds * UPTIME_SPEEDUP:.0f} s. Training waits "
        f"for each, so there may be one in {_REFRESH_S} s."
    )
