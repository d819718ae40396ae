"""Each argument is taken at both ends of its range, and refused past them. A stray key ends each
request, so nothing runs, and the board names that key only if it finds nothing else wrong."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal, localcontext

import numpy as np

from hil.procedures.raw_requests import ask, ask_all
from hil.protocol.client import Client
from hil.protocol.settings import MAX_STEPS
from hil.suite.virtual import OnVirtual

_ANY, _HASH = 2**32 - 1, f"sha256={'0' * 64}"
_FLAG = (0, 1)
_SETTINGS = {"seed": (0, _ANY), "steps": (1, MAX_STEPS), "workers": (1, 2)}

# A command with the keys that it needs, and the range of each whole number that it takes.
_RANGES: Mapping[str, Mapping[str, tuple[int, int]]] = {
    "setting index=0": {"index": (0, _ANY), "word": (0, _ANY)},
    "plan": {"bytes": (1, 2**31 - 1), "examples": (0, _ANY), "heldout": (0, _ANY), **_SETTINGS},
    "configure": {"step": (0, 1000), **_SETTINGS},
    "steps first=1": {"first": (1, _ANY)},
    "history first=0": {"first": (0, _ANY)},
    "counters first=0": {"first": (0, _ANY)},
    "tensor index=0": {"index": (0, _ANY)},
    "write offset=0 data=AAAAAA==": {"array": (0, 3)},
    "weights offset=0": {},
    "load": {"salvage": _FLAG},
    "discard confirm=1": {"confirm": (1, 1)},
    "psram_test": {"rounds": (1, 256)},
    "train": {"steps": (0, _ANY), "probe": _FLAG, "count": _FLAG},
    "eval": {"windows": (1, _ANY), "count": _FLAG},
    f"dataset bytes=1 examples=1 heldout=1 {_HASH}": {
        "bytes": (1, 2**31 - 1), "examples": (0, _ANY), "heldout": (0, _ANY),
    },
    "chunk offset=0 data=AA==": {"offset": (0, _ANY)},
    "store mode=trial": {
        "checkpoint_every": (0, _ANY), "eval_every": (0, _ANY), "eval_windows": (1, _ANY),
    },
    **{verb: {} for verb in ("hello", "status", "memory", "reboot", "release", "stop", "metrics",
                             "hash", "job", "commit", "rewind", "exported", "checkpoint")},
}  # fmt: skip
_NOT_WHOLE = ("", "+1", "-0", "1.0", "1e0", "1x", "/", ":", "9" * 11)
_NOT_REAL = ("", ".", "e1", "1e", "1e+", "1e1x", "1e1.0", "1e--1", "+1", "1..0", "1:", "/1", "nan")

# A request, the key that is in question, and whether the board must take that key.
_Case = tuple[str, str, bool]


def _expect(client: Client, cases: list[_Case]) -> None:
    replies = ask_all(client, [f"{command} stray=1" for command, _, _ in cases])
    for (command, key, is_taken), reply in zip(cases, replies, strict=True):
        code, named = reply.keys.get("code", "ok"), reply.keys.get("key")
        if code != "unknown-command":
            assert code == "bad-argument" and (named != key) == is_taken, (  # noqa: PT018
                f"`{command:.150} stray=1` is answered {code} for the key {named}, but its {key} "
                f"is {'sound' if is_taken else 'wrong or missing'}"
            )


def _whole_numbers(commands: Iterable[str]) -> Iterator[_Case]:
    for command in commands:
        ranges = _RANGES[command]
        verb, *pairs = command.split()
        without = {
            key: " ".join([verb, *(pair for pair in pairs if not pair.startswith(f"{key}="))])
            for key in (*ranges, *(pair.partition("=")[0] for pair in pairs))
        }
        yield command, "stray", False
        yield from ((rest, key, rest == command) for key, rest in without.items())
        for key, (least, most) in ranges.items():
            for value in (least - 1, least, most, most + 1, least + 2**16, least + 2**32):
                yield f"{without[key]} {key}={value}", key, least <= value <= most
    yield from ((f"discard confirm={text}", "confirm", False) for text in _NOT_WHOLE)
    yield "discard confirm=0001", "confirm", True


def _spellings(number: Decimal) -> Iterator[str]:
    yield f"{number:f}"
    yield f"{number:E}"
    for power in (-25, -12, -1, 19, 102):
        yield f"{number.scaleb(-power):f}e{power:+04}".removeprefix("0")


def _reals(verb: str, key: str, least: np.float32, most: np.float32) -> Iterator[_Case]:
    """A number must round to the nearest float32, so the range ends halfway to the next one."""
    with localcontext(prec=22):
        for limit, outwards in ((least, -1), (most, 1)):
            gap = np.nextafter(limit, np.float32(0)) - limit if outwards < 0 else _gap_above(limit)
            for share in ("0.49999", "0.50001") if limit else ():
                number = Decimal(float(limit)) + Decimal(float(gap)) * Decimal(share)
                for text in _spellings(number):
                    yield f"{verb} {key}={text}", key, share < "0.5"
    for text in ("0", "0.0e99", "1e-46", "1e-81", "1e-99999999999"):
        yield f"{verb} {key}={text}", key, bool(least == 0)
    for text in (*_NOT_REAL, "-1e-30", "1e39", "1e81", "1e99999999999", f"1e{2**32}"):
        yield f"{verb} {key}={text}", key, False


def _gap_above(number: np.float32) -> float:
    return 2.0 ** (int(np.frexp(number)[1]) - 24)


def test_each_whole_number_has_its_range(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("refusing bad requests")
    has_own_plan = virtual.board.identity.learner == "text"
    commands = [command for command in _RANGES if not (command == "plan" and has_own_plan)]
    _expect(virtual.client, list(_whole_numbers(commands)))


def test_each_setting_and_real_number_has_its_range(on_virtual: OnVirtual) -> None:
    client = on_virtual("the limits of each setting").client
    cases = list(_reals("generate", "temperature", np.float32(0), np.float32(100)))
    *rows, past = ask_all(client, [f"setting index={index}" for index in (*range(24), 2**16)])
    assert "name" not in past.keys, "`setting` names a setting past the last"
    for index, row in enumerate(reply.keys for reply in rows if "name" in reply.keys):
        name = row["name"]
        if row["type"] == "real":
            cases += _reals("configure", name, np.float32(row["min"]), np.float32(row["max"]))
        elif row["type"] == "word":
            *_, last = client.settings()[index].choices
            cases += [(f"configure {name}={t}", name, t == last) for t in (last[:-1], last + "s")]
            past = ask(client, f"setting index={index} word={2**16}")
            assert "word" not in past.keys, f"`setting` gives {name} a word past its last"
        elif name != "heads":  # which must also divide the width
            cases += [(f"configure {name}={row[end]}", name, True) for end in ("min", "max")]
    _expect(client, cases)


def test_bytes_are_taken_only_in_strict_hex_and_base64(on_virtual: OnVirtual) -> None:
    client = on_virtual("refusing bad requests").client
    cases: list[_Case] = []
    for command, key, digits in (
        ("dataset bytes=1 examples=1 heldout=1", "sha256", 64),
        (f"radio region=US915 keys=1 join_eui={'0' * 16} app_key={'0' * 32}", "dev_eui", 16),
    ):
        texts = [pair.ljust(digits, "0") for c in "/09:`afgA" for pair in (c + "0", "0" + c)]
        for text in (*texts, "0" * (digits - 1), "0" * (digits + 1)):
            is_hex = len(text) == digits and set(text) <= set("09af")
            cases.append((f"{command} {key}={text}", key, is_hex))
    for verb in ("chunk", "prompt", "write"):
        for length in (512, 513, 514, 516):
            text = base64.b64encode(bytes(length)).decode()
            cases.append((f"{verb} offset=0 data={text}", "data", length == 512))
        for text in ("AA", "AAAAA", "AAAAA===", "AAAAAA=", "AAAAAA===", "AAAAAAA==", "AAAA="):
            cases.append((f"{verb} offset=0 data={text}", "data", False))
    client.request("discard", confirm=True)  # which frees any model, so `write` has no end
    _expect(client, cases)
