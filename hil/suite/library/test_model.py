"""The model's memory and state, as the host sees them."""

import base64
import hashlib
import math
import random

from hil.checks.continuity import check_fields
from hil.checks.marks import check_flash_plan
from hil.procedures.job_fixture import require
from hil.procedures.raw_requests import ask, ask_all, expect_answers
from hil.protocol.replies import Plan
from hil.protocol.settings import MAX_STEPS
from hil.protocol.state import read_state, write_state
from hil.protocol.tensors import list_tensors
from hil.suite.library.small_job import SmallJob
from hil.suite.virtual import OnVirtual

_HEAPS = ("internal", "psram")
_PIECE_BYTES = 512
_RESERVE_BYTES = 65 << 10  # of internal RAM, which a layout leaves to the rest of the app
_GUARD_WORDS_AT = (16, 20, 24, 28, -16, -12, -8, -1)  # in a block of firmware/core/hil/arena.c
_LARGEST_FLOAT, _INFINITY = b"\xff\xff\x7f\x7f", b"\x00\x00\x80\xff"


def _write(array: int, offset: int, content: bytes) -> str:
    return f"write array={array} offset={offset} data={base64.b64encode(content).decode()}"


def test_a_model_takes_the_memory_that_it_plans(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    virtual = on_virtual("failing allocations")
    client = virtual.client
    virtual.restart(weak_flash=True, flash_clock=True)
    small_job.configure(client)
    client.release()
    empty, plan = vars(client.memory()), client.request("plan", **small_job.keys)
    free = {f"{heap}_free": empty[f"{heap}_free"] for heap in _HEAPS}
    require(check_fields("with no model", empty, state_bytes=empty["static_bytes"]))

    virtual.impose()
    reply, held = client.request("configure", **small_job.keys), vars(client.memory())
    allocations = [call for call in virtual.chip.calls() if call.kind == "a"]
    for index, heap in enumerate(_HEAPS):
        taken = sum(call.length for call in allocations if call.offset == index)
        require(check_fields("in `plan`", plan.keys, **{f"{heap}_bytes": taken}))
    fits = sum(call.length for call in allocations) + _RESERVE_BYTES < empty["internal_largest"]
    if fits and small_job.is_endless:
        require(check_fields("for a model that fits in internal RAM", plan.keys, psram_bytes=0))
    state_bytes = empty["static_bytes"] + sum(empty[key] - held[key] for key in free)
    require(check_fields("with a model", held, state_bytes=state_bytes, intact=True))
    expected = {"state_bytes": state_bytes, "params": plan.integer("params"), "us": 0}
    require(check_fields("in `configure`", reply.keys, **expected))

    for at in _GUARD_WORDS_AT:
        virtual.impose(stray_write_at=at)
        assert not client.memory().intact, f"a stray write to the model's byte {at} went unnoticed"
        assert client.memory().intact, "the stray write was undone, and is still reported"
    client.memory()  # which writes once more
    client.request("write", offset=0, data=bytes(4))
    expect_answers(client, "after a stray write", {"corrupt": [small_job.store_command]})

    # The board cannot tell which allocation failed, so it names the heap with the least to spare.
    short = min(
        (heap for heap in _HEAPS if plan.integer(f"{heap}_bytes")),
        key=lambda heap: empty[f"{heap}_largest"] - plan.integer(f"{heap}_bytes"),
    )
    command = " ".join(
        ["configure", *(f"{key}={value!s}" for key, value in small_job.keys.items())]
    )
    for number in range(len(allocations)):
        virtual.impose(failing_allocation=number, stray_write_at=0)
        when = f"when allocation {number + 1} of `configure` fails"
        require(check_fields(
            when, ask(client, command).keys, code="no-memory", heap=short,
            needed=plan.integer(f"{short}_bytes"), free=empty[f"{short}_largest"],
        ))  # fmt: skip
        require(check_fields(when, vars(client.memory()), **free))
        require(check_fields(when, vars(client.status()), state="idle", steps=0))


def test_the_host_reads_what_it_wrote(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    client, draws = on_virtual("reading and writing the state").client, random.Random(1)
    step = MAX_STEPS - 1
    small_job.configure(client, step=step)
    state = [bytearray(draws.randbytes(len(array))) for array in read_state(client)]
    write_state(client, tuple(map(bytes, state)))
    for array, content in enumerate(state):
        offsets = [draws.randrange(0, len(content), 4) for _ in range(8) if content]
        for at in offsets:
            piece = draws.randbytes(min(draws.choice((4, 12, _PIECE_BYTES)), len(content) - at))
            expect_answers(client, "with a model", {"ok": [_write(array, at, piece)]})
            content[at : at + len(piece)] = piece
        offsets += [0, len(content)]
        replies = ask_all(client, [f"weights array={array} offset={at}" for at in offsets])
        for at, reply in zip(offsets, replies, strict=True):
            require(check_fields(
                f"in `weights array={array} offset={at}`", reply.keys, step=step,
                data=base64.b64encode(content[at : at + _PIECE_BYTES]).decode(),
                total=None if at else len(content),
            ))  # fmt: skip
        last = len(content) // 4 * 4
        past = [_write(array, max(0, last - 4), bytes(12)), f"weights array={array} offset=2"]
        past += [f"weights array={array} offset={last + more}" for more in (4, 2**16)]
        expect_answers(client, "at the end of an array", {"bad-argument": past})
    assert read_state(client) == tuple(state), "the state does not read back as it was written"
    digest = hashlib.sha256(state[0]).hexdigest()
    require(check_fields("in `hash`", ask(client, "hash").keys, sha256=digest, step=step))
    found = vars(client.status())
    require(check_fields("with a new model", found, state="ready", step=step, steps=MAX_STEPS))
    found = {**ask(client, "steps first=1").keys, **ask(client, f"tensor index={2**16}").keys}
    require(check_fields("with no step done", found, first=MAX_STEPS, data="", name=None))

    for length in (1, 2**16 - 8192, 2**16 - 8191, 2**31 - 1) if small_job.is_endless else ():
        plan = client.request("plan", **small_job.keys, bytes=length)
        require(check_flash_plan(plan.into(Plan), length, list(map(len, state))))
        require(check_fields("in `plan`", plan.keys, weights_bytes=len(state[0])))


def test_its_tensors_fill_its_arrays(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    client = on_virtual("reading and writing the state").client
    params = small_job.configure(client, seeded=0).integer("params")
    state, tensors, ends = read_state(client), list_tensors(client), [0] * 4
    assert not any(map(any, state)), "with `seeded=0`, the model does not start as zeros"
    replies = ask_all(client, [f"tensor index={index}" for index in range(len(tensors))])
    for tensor, reply in zip(tensors, replies, strict=True):
        *leading, columns = tensor.shape
        require(check_fields(
            f"in the tensor {tensor.name}", reply.keys, offset=ends[tensor.array],
            rows=math.prod(leading), columns=columns, dtype="float32",
        ))  # fmt: skip
        ends[tensor.array] += tensor.size_bytes
        params -= math.prod(tensor.shape) * (tensor.array == 0)
    assert any("shape" in reply.keys for reply in replies), "no tensor has its declared shape"
    assert ends == list(map(len, state)), f"its tensors end at {ends}, and not with its arrays"
    assert params == 0, f"`configure` counts {params:+,} parameters more than its tensors have"


def test_no_infinite_value_is_stored(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    client = on_virtual("reading and writing the state").client
    small_job.configure(client)
    state = read_state(client)
    ends = [
        (t.array, t.offset + t.size_bytes) for t in list_tensors(client) if small_job.is_endless
    ]
    ends += [(array, end) for array in range(4) for end in (4, 1024, 1028, len(state[array]))]
    for array, end in (place for place in ends if 0 < place[1] <= len(state[place[0]])):
        expect_answers(client, f"with an infinity before byte {end} of array {array}", {
            "ok": [_write(array, end - 4, _INFINITY)], "not-finite": [small_job.store_command],
        })  # fmt: skip
        ask(client, _write(array, end - 4, state[array][end - 4 : end]))
    large = [_write(0, 0, _LARGEST_FLOAT), small_job.store_command]
    expect_answers(client, "with the largest finite weight", {"ok": large})
