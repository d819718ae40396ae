import contextlib
import http.server
import runpy
import threading
from types import SimpleNamespace

import pytest

from hil.virtual.flash import preload
from hil.virtual.serve import serve_chip


class Relay(http.server.BaseHTTPRequestHandler):
    """What labgrid's `rest` power switch talks to."""

    def do_PUT(self):
        self.server.switched.append(self.rfile.read(1))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def running_lab(root, tmp_path_factory, virtual_build):
    """Two places with a virtual chip each: `left` has a power switch, and `right` uses ser2net."""
    pytest.importorskip("labgrid", reason="the labgrid extra is not installed")
    tools = SimpleNamespace(**runpy.run_path(str(root / "benchmarks/loopback_lab.py")))
    folder, chips = tmp_path_factory.mktemp("lab"), {}
    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Relay))
        relay.switched = []
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        stack.callback(relay.shutdown)
        for name, transport in (
            ("left", "bridge"),
            ("right", "pty" if tools.SER2NET else "bridge"),
        ):
            preload(folder / name, virtual_build)
            chips[name] = stack.enter_context(serve_chip(folder / name, transport=transport))
        places = {name: tools.serial_resource(chip.locate()) for name, chip in chips.items()}
        url = f"http://127.0.0.1:{relay.server_port}/relay"
        places["left"]["NetworkPowerPort"] = {"model": "rest", "host": url, "index": 0}
        address = stack.enter_context(tools.serve_lab(folder, places))
        yield SimpleNamespace(address=address, chips=chips, relay=relay)


@pytest.fixture
def lab(running_lab, bench_file):
    """bench.toml names both places, and left.toml one. No test may leave anything held."""
    from hil.bench.remote.coordinator import connect

    entry = f'[boards.lab]\ncoordinator = "{running_lab.address}"\n'
    bench_file(entry + 'tags = { board = "esp32s3" }')
    bench_file(entry + 'tags = { name = "left" }', "left.toml")
    with connect(running_lab.address, "desk/pat") as person:
        yield SimpleNamespace(**vars(running_lab), person=person)
        places, reservations = person.places(), person.reservations()
        for place in places:
            person.release(place.name, place.owner or "nobody/")
            person.set_tags(place.name, {"hil_trouble": "", "mac": "", "reset": ""})
        for reservation in reservations:
            person.cancel(reservation.token)
    held = [each.owner for each in (*places, *reservations) if each.owner not in (None, "desk/pat")]
    assert held == []
