import os
import random
import shutil
import socket
import subprocess
import termios
import threading
import time
import tty

import pytest
import serial
import serial.rfc2217
from hypothesis import given
from hypothesis import strategies as st

from hil.bench import telnet
from hil.bench.netserial import open_url

EVERY_KIND_OF_BYTE = bytes(range(256)) + b"\xff\xff\xff\r\x00\r\n\xff\xfa\x2c\xff\xf0"
SER2NET = shutil.which("ser2net") or shutil.which("/usr/sbin/ser2net")


class EchoingPort:
    """pyserial's own RFC 2217 server, over a port that echoes and notes its lines."""

    cts = dsr = ri = cd = xonxoff = rtscts = False
    baudrate, bytesize, parity, stopbits = 9600, 8, "N", 1

    def __init__(self):
        self.changes = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rfc2217://127.0.0.1:{self.listener.getsockname()[1]}"
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def __setattr__(self, name, value):
        if name in ("dtr", "rts", "baudrate"):
            self.changes.append((name, value))
        super().__setattr__(name, value)

    def write(self, data):
        self.connection.sendall(data)

    def serve(self):
        self.connection, _ = self.listener.accept()
        with self.listener, self.connection:
            manager = serial.rfc2217.PortManager(self, self)
            while chunk := self.connection.recv(4096):
                data = b"".join(manager.filter(chunk))
                self.write(b"".join(manager.escape(data)))
                if data.endswith(b"bye"):
                    return


@pytest.fixture
def server():
    return EchoingPort()


def opened(url, timeout=20):
    port = open_url(url)
    assert not port.is_open
    port.timeout = timeout
    port.open()
    return port


def test_every_byte_crosses_unchanged(server):
    with opened(server.url + "?ign_set_control") as port:
        port.write(EVERY_KIND_OF_BYTE)
        assert port.read(len(EVERY_KIND_OF_BYTE)) == EVERY_KIND_OF_BYTE
        port.timeout = 0.01
        assert (port.read(1), port.in_waiting) == (b"", 0)


def test_lines_and_baud_arrive_in_order_and_timeouts_send_nothing(server):
    with opened(server.url) as port:
        port.timeout = port.write_timeout = 3
        port.rts = False
        port.dtr = False
        port.baudrate = 0xFF00
    server.thread.join(20)
    assert server.changes == [
        ("baudrate", 9600), ("dtr", True), ("rts", True),
        ("rts", False), ("dtr", False), ("baudrate", 0xFF00),
    ]  # fmt: skip


def test_opening_with_lines_released_never_passes_through_reset(server):
    port = open_url(server.url)
    port.dtr = port.rts = False
    port.open()
    port.close()
    server.thread.join(20)
    assert server.changes[1:] == [("rts", False), ("dtr", False)]


def test_a_hang_up_is_an_error_after_the_last_byte(server):
    with opened(server.url, timeout=None) as port:
        port.write(b"bye")
        assert port.read(100) == b"bye"
        with pytest.raises(serial.SerialException, match="lost rfc2217"):
            port.read(1)


def test_a_blocked_read_can_be_cancelled(server):
    with opened(server.url, timeout=None) as port:
        threading.Timer(0.05, port.cancel_read).start()
        assert port.read(1) == b""


def test_a_server_that_is_not_rfc_2217_is_refused(monkeypatch):
    monkeypatch.setattr("hil.bench.netserial._CONNECT_S", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = open_url(f"rfc2217://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(serial.SerialException, match="does not speak RFC 2217"):
            port.open()
    assert not port.is_open


@given(st.lists(st.binary(max_size=20), max_size=6), st.integers(1, 9))
def test_commands_are_removed_wherever_the_stream_is_cut(pieces, size):
    between = telnet.com_port(101, b"\x00\xff\xf0\xff") + b"\xff\xfb\x01\xff\xf1"
    stream = b"".join(telnet.escape(piece) + between for piece in pieces)
    client = telnet.Client()
    fed = [client.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    assert b"".join(data for data, _ in fed) == b"".join(pieces)
    assert b"".join(answer for _, answer in fed) == b"\xff\xfe\x01" * len(pieces)


@pytest.fixture
def pty():
    board, device = os.openpty()
    tty.setraw(device)
    yield board, device
    os.close(board)
    os.close(device)


@pytest.fixture
def ser2net():
    """Serve a port as a labgrid exporter does, but on loopback."""
    if not SER2NET:
        pytest.skip("ser2net is not installed")
    started = []

    def serve(device):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            number = probe.getsockname()[1]
        config = [
            f"connection: &con01#  accepter: telnet(rfc2217,mode=server),tcp,127.0.0.1,{number}",
            f"  connector: serialdev(nouucplock=true),{device},115200n81,local",
            "  options:",
            "    max-connections: 10",
        ]
        arguments = [word for line in config for word in ("-Y", line)]
        started.append(
            subprocess.Popen([SER2NET, "-d", "-n", *arguments], stdout=subprocess.DEVNULL)
        )
        return f"rfc2217://127.0.0.1:{number}"

    yield serve
    for process in started:
        process.kill()
        process.wait()


def opened_once_listening(url):
    deadline = time.monotonic() + 30
    while True:
        try:
            return opened(url)
        except serial.SerialException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def test_ser2net_carries_binary_data_and_the_baud_rate(ser2net, pty):
    board, device = pty
    url = ser2net(os.ttyname(device))
    payload = EVERY_KIND_OF_BYTE + random.Random(1).randbytes(20000)
    for baud, speed in ((115200, termios.B115200), (57600, termios.B57600)):
        with opened_once_listening(url) as port:
            port.baudrate = baud
            port.rts = port.dtr = False
            port.write(payload)
            arrived = b""
            while len(arrived) < len(payload):
                arrived += os.read(board, 65536)
            assert arrived == payload
            assert termios.tcgetattr(device)[4] == speed
            os.write(board, payload)
            assert port.read(len(payload)) == payload


def test_a_board_is_flashed_and_tested_through_ser2net(ser2net, chip, hil, virtual_build):
    url = ser2net(chip().locate())
    options = ("--port", url, "--build", virtual_build, "--width", "32")
    done = hil("run", *options, "--", "-k", "test_identity")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "flashed " in done.stderr
    assert "retrying" not in done.stderr
