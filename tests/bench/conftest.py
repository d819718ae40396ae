import contextlib
import json

import pytest

from hil.virtual.serve import serve_chip


class UsbBus:
    """A made-up USB listing, which subprocesses see too."""

    def __init__(self, path):
        self.path = path
        self.ports = []
        self._publish()

    def plug(self, device, *, vid=0x303A, pid=0x1001, serial=None, location=None):
        port = {"device": str(device), "vid": vid, "pid": pid}
        self.ports.append({**port, "serial": serial, "location": location})
        self._publish()

    def plug_bridge(self, device, *, location, serial="0001"):
        self.plug(device, vid=0x10C4, pid=0xEA60, serial=serial, location=location)

    def unplug(self, device):
        self.ports = [port for port in self.ports if port["device"] != str(device)]
        self._publish()

    def _publish(self):
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(self.ports))
        draft.replace(self.path)


@pytest.fixture(autouse=True)
def usb_bus(tmp_path_factory, monkeypatch):
    """No test here sees a port of this machine."""
    path = tmp_path_factory.mktemp("usb") / "ports.json"
    monkeypatch.setenv("HIL_USB_LISTING", str(path))
    return UsbBus(path)


@pytest.fixture
def bench_file(tmp_path, monkeypatch):
    """Write bench.toml in the folder where commands run."""
    monkeypatch.chdir(tmp_path)

    def write(boards, name="bench.toml"):
        (tmp_path / name).write_text(f"version = 1\n{boards}\n")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def virtual_build(root):
    from hil.build.host import build_host

    return build_host(root / "firmware", print)


@pytest.fixture
def chip(tmp_path):
    """Power a virtual chip until the test ends: blank, or holding `build`."""
    with contextlib.ExitStack() as powered:

        def serve(name="chip", *, build=None, **settings):
            flash = tmp_path / f"{name}.flash"
            if build:
                from hil.virtual.flash import preload

                preload(flash, build)
            return powered.enter_context(serve_chip(flash, **settings))

        yield serve
