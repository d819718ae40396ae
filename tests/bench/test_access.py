import errno
import grp
import os
import socket
import subprocess

import pytest
import serial

from hil.bench import access
from hil.bench.netserial import open_url
from hil.errors import UnavailableError


def explained(port, opener=lambda port: serial.Serial(port, exclusive=True)):
    with pytest.raises(serial.SerialException) as failure:
        opener(port)
    return access.explain_open_error(port, failure.value)


def test_a_missing_port(tmp_path):
    error = explained(str(tmp_path / "ttyACM0"))
    assert (error.cause, isinstance(error, UnavailableError)) == ("missing", False)
    assert "cable" in str(error)


def test_a_busy_port_names_who_has_it():
    board, device = os.openpty()
    port = os.ttyname(device)
    with (
        serial.Serial(port, exclusive=True) as held,
        subprocess.Popen(["sleep", "600"], stdin=held.fileno()) as monitor,
    ):
        error, by_lsof = explained(port), access._users_by_lsof(port)
        monitor.kill()
    os.close(board)
    os.close(device)
    assert (error.cause, isinstance(error, UnavailableError)) == ("busy", True)
    assert f"sleep (pid {monitor.pid}) has it open" in str(error)
    assert not by_lsof or by_lsof[monitor.pid] == "sleep"


def test_a_forbidden_port_says_who_may_open_it(tmp_path):
    port = tmp_path / "ttyACM0"
    port.touch(0o600)
    error = access.explain_open_error(str(port), serial.SerialException(errno.EACCES, "no"))
    assert (error.cause, isinstance(error, UnavailableError)) == ("permission", True)
    assert "Only its owner" in str(error)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file to another group")
def test_a_forbidden_port_names_the_group_to_join(tmp_path):
    group = next(g for g in grp.getgrall() if g.gr_gid not in (0, *os.getgroups()))
    port = tmp_path / "ttyACM0"
    port.touch()
    port.chmod(0o660)
    os.chown(port, 0, group.gr_gid)
    assert f"usermod -aG {group.gr_name} " in access.permission_fix(str(port))


def test_a_server_that_is_down():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"rfc2217://127.0.0.1:{deaf.getsockname()[1]}"
        error = explained(url, lambda url: open_url(url).open())
    assert str(error).startswith(f"cannot reach {url}: ")
