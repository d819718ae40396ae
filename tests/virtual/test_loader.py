"""Unmodified esptool against the virtual chip."""

import random
import struct

import pytest

from hil.build.load import load_build
from hil.virtual.loader import SYNC_FRAME


def test_esptool_identifies_an_n16r8(power, esptool):
    said = esptool(power(mac="02:AB:00:00:C0:DB"), "flash-id")
    for fact in ("ESP32-S3", "v0.2", "PSRAM 8MB", "02:ab:00:00:c0:db", "flash size: 16MB"):
        assert fact in said


def test_what_esptool_writes_is_what_boots(power, esptool, connect, each_build):
    build, chip = load_build(each_build), power()
    esptool(chip, "write-flash", *[part for f in build.files for part in (f.offset, f.path)])
    terminal = connect(chip)
    chip.power_cycle()
    kind, reset, _, build_id, mac, *_ = terminal.ask("id")
    assert (kind, reset) == (build.kind, "poweron")
    assert (build_id, mac) == (int(build.build_id[:6], 16), int(chip.mac[-2:], 16))


@pytest.mark.parametrize("stub", [[], ["--no-stub"]], ids=["stub", "rom"])
@pytest.mark.parametrize("packing", ["--compress", "--no-compress"])
def test_write_and_read_back(power, esptool, flash, tmp_path, stub, packing):
    content = random.Random(1).randbytes(20_000) + b"\xc0\xdb\xdc\xdd" * 5000
    (tmp_path / "in").write_bytes(content)
    flash.write_bytes(bytes(0x40000))
    chip = power()
    esptool(chip, *stub, "write-flash", packing, 0x20000, tmp_path / "in")
    esptool(chip, *stub, "read-flash", 0x20000, len(content), tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content
    assert flash.read_bytes()[0x1FFFF:0x2A001] == b"\0" + content.ljust(0xA000, b"\xff") + b"\0"


def test_verify_and_erase(power, esptool, flash, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(0x3000))
    flash.write_bytes(bytes(0x30000))
    chip = power()
    esptool(chip, "verify-flash", 0x20000, tmp_path / "zeros")
    esptool(chip, "erase-region", 0x21000, 0x1000)
    assert flash.read_bytes()[0x20FFF:0x22001] == b"\0" + b"\xff" * 0x1000 + b"\0"
    esptool(chip, "verify-flash", 0x20000, tmp_path / "zeros", succeeds=False)
    esptool(chip, "erase-flash")
    assert flash.read_bytes() == b"\xff" * (16 << 20)


@pytest.mark.parametrize(
    ("after", "reset"), [("hard-reset", "poweron"), ("watchdog-reset", "watchdog")]
)
def test_a_session_that_wrote_nothing_ends_in_a_boot(
    power, esptool, connect, eventually, host_build, after, reset
):
    chip = power(host_build)
    esptool(chip, "--after", after, "read-mac")
    eventually(lambda: chip.status().boots == 2)
    assert connect(chip).ask("id")[1] == reset


def test_no_reset_stays_in_the_loader(power, esptool, host_build):
    chip = power(host_build)
    esptool(chip, "--after", "no-reset", "read-mac")
    assert chip.status().boots == 1
    esptool(chip, "--before", "no-reset", "read-mac")


@pytest.mark.parametrize(
    ("command", "body", "checksum", "code"),
    [
        (0x77, b"", 0, 0x05),
        (0x0A, b"\1", 0, 0x05),
        (0xD0, b"", 0, 0x05),
        (0x13, struct.pack("<4I", 0xFFF000, 0x2000, 0, 0), 0, 0x06),
        (0x03, bytes(20), 1, 0x07),
        (0x11, bytes(20), 0xEF, 0x0B),
    ],
    ids=["unknown", "short", "stub-only", "past-the-end", "checksum", "not-deflate"],
)
def test_a_bad_request_is_refused(power, connect, command, body, checksum, code):
    terminal = connect(power())
    terminal.port.write(SYNC_FRAME[:20])
    terminal.port.flush()
    terminal.port.write(SYNC_FRAME[20:])
    terminal.port.write(
        b"\xc0" + struct.pack("<xBHI", command, len(body), checksum) + body + b"\xc0"
    )
    assert terminal.until(f"\4\0\0\0\0\0\1{chr(code)}\0\0").count("\x07\x07\x12\x20") == 8
