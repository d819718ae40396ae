"""The buffer that carries a live job's samples from its sensor to its learner."""

from hil.procedures.raw_requests import ask
from hil.procedures.replay import Replay
from hil.protocol.settings import Settings
from hil.suite.stream.field import YEAR_2065_S, Field

_WRITE_BYTES_PER_MS = 110


def expect_sample_buffer(field: Field, settings: Settings, fifo_frames: int) -> None:
    """It holds a full FIFO, or what comes while a checkpoint is written. A job is neither tried nor
    stored without it. The board must have started with `weak_flash`."""
    virtual, client, keys = field.virtual, field.client, settings.settings()
    plan = Replay(client, keys).plan
    write_ms = client.plan(settings).checkpoint_bytes // _WRITE_BYTES_PER_MS
    due = 2 * plan.channels * max(fifo_frames, int(write_ms * plan.rate_hz / 1000))
    virtual.impose(failing_allocation=None)
    client.request("preflight", **keys)
    last = sum(call.kind == "a" for call in virtual.chip.calls()) - 1
    preflight = " ".join(["preflight", *(f"{key}={value}" for key, value in keys.items())])
    for command, allocation in ((preflight, last), (f"deploy time_s={YEAR_2065_S}", 0)):
        virtual.impose(failing_allocation=allocation)
        reply = ask(client, command).keys
        assert (reply.get("code"), reply.get("needed")) == ("no-memory", str(due)), (
            f"with no room for {due:,} bytes of samples, `{command}` is answered {reply}"
        )
    virtual.impose(failing_allocation=None)
    assert client.status().job == "none", "it stores a job that has no room for its samples"
