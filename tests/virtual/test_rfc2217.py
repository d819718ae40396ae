"""The transport that has reset lines, and that other users can reach."""

import shutil
import socket

import pytest
from esptool.cmds import attach_flash, run_stub, write_flash
from esptool.reset import ClassicReset, HardReset, USBJTAGSerialReset
from esptool.targets import ESP32S3ROM

from hil.bench.ports import open_port
from hil.build.load import load_build
from hil.errors import BenchError
from hil.virtual.flash import preload
from hil.virtual.loader import SYNC_FRAME


@pytest.mark.parametrize(
    ("transport", "enter", "reason"),
    [("bridge", ClassicReset, "poweron"), ("usb-jtag", USBJTAGSerialReset, "usb")],
)
def test_esptools_line_sequences(probe, host_build, transport, enter, reason):
    terminal = probe(host_build, transport=transport)
    assert terminal.chip.usb_jtag == (transport == "usb-jtag")
    terminal.port.write(SYNC_FRAME)
    terminal.port.rts = False
    terminal.port.dtr = False
    terminal.ask("nothing")
    assert terminal.chip.status().boots == 1  # neither opening, nor SYNC, nor that order resets it
    enter(terminal.port)()
    terminal.until("waiting for download")
    HardReset(terminal.port)()
    terminal.until("ready\n")
    assert terminal.ask("id")[1] == reason


@pytest.mark.parametrize("transport", ["bridge", "usb-jtag"])
def test_releasing_dtr_first_resets_the_chip(probe, host_build, transport):
    terminal = probe(host_build, transport=transport)
    terminal.port.dtr = False
    terminal.port.rts = False
    terminal.until("ESP-ROM")


def test_a_bridges_sequence_does_not_reach_usb_jtags_loader(probe, host_build):
    terminal = probe(host_build, transport="usb-jtag")
    terminal.port.rts = False
    terminal.port.dtr = False
    ClassicReset(terminal.port)()
    assert "DOWNLOAD" not in terminal.until("ready\n")


def test_esptool_flashes_it(power, connect, host_build):
    chip = power(transport="bridge")
    with open_port(chip, 5) as port:
        esp = ESP32S3ROM(port)
        esp.connect()
        esp = run_stub(esp)
        attach_flash(esp)
        write_flash(esp, [(f.offset, f.path.read_bytes()) for f in load_build(host_build).files])
        assert chip.status().boots == 0
        esp.hard_reset()
    assert connect(chip).ask("id")[0] == "virtual"


def test_what_came_from_the_network_never_runs(
    power, connect, cleanup, flash, host_build, monkeypatch, tmp_path
):
    foreign = shutil.copytree(host_build, tmp_path / "foreign")
    with monkeypatch.context() as another_user:
        another_user.setenv("HIL_CACHE_DIR", str(tmp_path / "cache"))
        assert connect(power(foreign)).ask("id")  # on a pty, only the owner can have written it
        for transport in ("bridge", "pty"):
            cleanup.close()
            chip = power(transport=transport)
            connect(chip).until("its app was not built here")
            assert chip.status().boots == 0
    cleanup.close()
    preload(flash, host_build)
    assert connect(power()).ask("id")


def test_one_host_at_a_time_and_junk_does_no_harm(power, connect, host_build):
    chip = power(host_build, transport="bridge")
    address = "127.0.0.1", int(chip.locate().rpartition(":")[2])
    with socket.create_connection(address, 30) as junk:
        junk.sendall(b"\xff\xfa\x2c\x01\xff\xf0")  # a baud rate with no number
        while junk.recv(4096):
            pass
    terminal = connect(chip)
    with socket.create_connection(address, 30) as second:
        assert second.recv(1) == b""
    assert terminal.ask("id")[0] == "virtual"


def test_a_tcp_port_in_use_is_named(power):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        with pytest.raises(BenchError, match=f"cannot listen on TCP port {number}"):
            power(transport="bridge", tcp_port=number)
