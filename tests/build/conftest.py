"""Builds a user's sources for a virtual board, and runs them."""

import pytest
import serial

from hil.build.choose import choose_build
from hil.build.user import FirmwareTable, UserFirmware
from hil.virtual.flash import preload
from hil.virtual.serve import serve_chip


@pytest.fixture
def project(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def build(project):
    def make(files, kind="virtual", folder=project, **table):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        user = UserFirmware(folder, FirmwareTable(**{"sources": ("main",), **table}))
        return choose_build(kind, print, given=None, firmware=None, app=user)

    return make


@pytest.fixture
def output(tmp_path):
    def run(build, until=b"Returned from app_main()", send=b"\r"):
        preload(tmp_path / "chip.flash", build.folder)
        with (
            serve_chip(tmp_path / "chip.flash") as chip,
            serial.Serial(chip.locate(), timeout=20) as port,
        ):
            port.write(send)
            said = port.read_until(until)
        assert said.endswith(until), said
        return said.decode()

    return run
