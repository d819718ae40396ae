"""Whose fault it is when the app never answers after a reset."""

import dataclasses

import pytest

from hil.bench import connection, session
from hil.bench.local import PortTarget
from hil.bench.startup import usb_went_dead
from hil.bench.virtual_target import VirtualTarget
from hil.build.load import load_build
from hil.errors import BenchError, FirmwareError

ROM = b"rst:0xc (RTC_SW_CPU_RST),boot:0x8 (SPI_FAST_FLASH_BOOT)\r\nentry 0x403c8924\r\n"
HANDOVER = ROM + b"\x1b[0;32mI (190) boot: Disabling RNG early entropy source...\x1b[0m\r\n"


@pytest.mark.parametrize(
    ("log", "usb_jtag", "dead"),
    [
        (HANDOVER, True, True),
        (HANDOVER + b"I (201) octal_p", True, True),
        (ROM, True, True),
        (HANDOVER.replace(b"RTC_SW_CPU_RST", b"USB_UART_CHIP_RESET"), False, True),
        (HANDOVER, False, False),
        (HANDOVER * 2, True, False),
        (HANDOVER + b"I (201) octal_psram: vendor id : 0x0d (AP)\r\n", True, False),
        (HANDOVER + b"Hello from a sketch\r\n", True, False),
        (HANDOVER + b"I (9) main_task: Calling app_main()\nI (10) boot: mine\n", True, False),
        (b"", True, False),
    ],
)
def test_only_native_usb_that_stops_at_the_handover_is_dead(log, usb_jtag, dead):
    assert usb_went_dead(log, usb_jtag=usb_jtag) == dead


@pytest.fixture
def desk(chip, monkeypatch):
    for module in (connection, session):
        monkeypatch.setattr(module, "BOOT_S", 3.0)
    return lambda **settings: PortTarget("desk", chip(**settings).locate())


def test_a_dead_usb_port_is_bench_trouble(desk, virtual_build):
    with (
        session.connect(desk(fault="dead-usb"), print) as board,
        pytest.raises(BenchError, match=r"USB port fell silent.*RESET") as failure,
    ):
        board.provision(load_build(virtual_build))
    assert failure.value.cause == "silent"


def test_a_power_cycle_brings_a_dead_usb_port_back(desk, chip, virtual_build, monkeypatch):
    served, build = chip(fault="dead-usb"), load_build(virtual_build)
    monkeypatch.setattr(PortTarget, "power_cycle", lambda _: served.power_cycle())
    with session.connect(PortTarget("desk", served.locate()), print) as board:
        assert board.provision(build).build == build.build_id
        assert "cycled its power" in board.retries[-1]


@pytest.fixture
def stuck(monkeypatch, tmp_path):
    """A session on a board that says `log` at each reset, and never answers."""
    monkeypatch.setattr(connection, "BOOT_S", 0)

    def boot(log, build=None):
        board.build = build
        board.log.forget()
        board.log.put(log)
        board._confirm()

    with session.connect(PortTarget("desk", str(tmp_path / "port"), True), print) as board:
        yield boot


def test_a_second_boot_that_stops_there_is_the_firmwares_hang(stuck):
    with pytest.raises(BenchError, match="fell silent"):
        stuck(HANDOVER)
    with pytest.raises(FirmwareError, match="hang"):
        stuck(HANDOVER)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (ROM * 2, "only its ROM's lines"),
        (HANDOVER * 2, "did not reach the app's main function"),
        (HANDOVER + b"I (900) main_task: Calling app_main()\n", "the app started"),
    ],
)
def test_a_hang_says_only_how_far_the_log_shows_that_the_boot_got(stuck, log, words):
    with pytest.raises(FirmwareError, match=words):
        stuck(log)


@pytest.mark.parametrize(
    ("version", "last_line", "named"),
    [
        ((5, 5, 3), b"I (201) octal_psram: vendor id\n", True),
        ((5, 5, 5), b"I (201) octal_psram: vendor id\n", False),
        ((5, 5, 3), b"I (900) main_task: Calling app_main()\n", False),
    ],
)
def test_an_early_hang_names_esp_idfs_own_fault(stuck, virtual_build, version, last_line, named):
    build = dataclasses.replace(load_build(virtual_build), idf_version=version)
    with pytest.raises(FirmwareError, match="hang") as failure:
        stuck(HANDOVER + last_line, build)
    assert ("fixed that in v5.5.5" in str(failure.value)) == named


def test_a_virtual_board_that_does_not_restart_is_the_firmwares_fault(virtual_build, monkeypatch):
    with session.connect(VirtualTarget("virtual", "virtual"), print) as board:
        board.provision(load_build(virtual_build))
        ask = board.client.request
        monkeypatch.setattr(board.client, "request", lambda _: ask("hello"))  # `reboot` is ignored
        monkeypatch.setattr(connection, "BOOT_S", 0.5)
        with pytest.raises(FirmwareError, match="the app started, and did not answer"):
            board.reboot()
