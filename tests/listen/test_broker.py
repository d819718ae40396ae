"""`hil listen` between a real Mosquitto broker and a webhook, both on loopback."""

import base64
import getpass
import json
import os
import queue
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from hil.listen.board import Notice, as_text
from hil.listen.config import Config
from hil.listen.notifier import Notifier, targets
from hil.listen.store import open_store
from hil.radio import decode
from hil.radio.messages import setting_key

USER, PASSWORD, TOKEN = "mill@ttn", "NNSXS.secret-key", "secret-token"
CLEARED = bytes.fromhex("8340")


class Mosquitto:
    def __init__(self, program, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        subprocess.check_call(["mosquitto_passwd", "-c", "-b", folder / "users", USER, PASSWORD])
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {folder}/users\n"
            f"user {getpass.getuser()}\npersistence true\npersistence_location {folder}/\n"
        )
        self.command = [program, "-c", folder / "mosquitto.conf"]
        self.received = queue.SimpleQueue()
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.PIPE, text=True)
        assert any(line.endswith("running\n") for line in self.process.stderr)
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(USER, PASSWORD)
        self.client.on_message = lambda _client, _data, message: self.received.put(message)
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe([("+/+/+/+/down/push", 1), ("+/+/+/+/command/down", 1)])
        self.client.loop_start()

    def stop(self):
        self.client.disconnect()
        self.client.loop_stop()
        self.process.terminate()
        self.process.communicate()

    def publish(self, topic, body):
        self.client.publish(topic, body, qos=1).wait_for_publish(30)


@pytest.fixture
def broker(tmp_path):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("no mosquitto: run ci/install-packages")
    broker = Mosquitto(program, tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def webhook():
    """Keeps the messages that it takes. It answers with an error while `is_down` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_refused = server.is_down and TOKEN in self.path
            (server.refused if is_refused else server.taken).append(body["message"])
            self.send_response(500 if is_refused else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.refused, server.is_down = [], [], False
        server.url = f"json://127.0.0.1:{server.server_port}/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def configure(broker, webhook, tmp_path, monkeypatch):
    def write(network, password=PASSWORD):
        (tmp_path / "listen.toml").write_text(
            f'network = "{network}"\nhost = "127.0.0.1"\nport = {broker.port}\ntls = false\n'
            f'application = "{USER}"\nnotify = ["{webhook.url}"]\n'
        )
        monkeypatch.setenv("HIL_LISTEN_PASSWORD", password)

    return write


@pytest.fixture(scope="module")
def recorded():
    return []


@pytest.fixture
def bearing_uplinks(broker, recorded, spawn, eventually):
    """What a virtual board sends until its bearing has failed. The board runs only once."""

    def sent_until_alarm():
        logs = Path(os.environ["HIL_STATE_DIR"]).glob("*.uplinks")
        sent = [bytes.fromhex(word) for log in logs for word in log.read_text().split()[1::2]]
        return sent if sent and decode(sent[-1])["type"] == "vibration-alarm" else None

    if not recorded:
        options = ("--rate", 104, "--learn-s", 600, "--fault", "bearing", "--follow")
        board = spawn("deploy", "vibration", "--bench", "virtual", *options)
        recorded += eventually(sent_until_alarm, timeout_s=400)
        board.terminate()
    return recorded


@pytest.mark.parametrize("network", ["things-stack", "chirpstack"])
def test_a_bearing_fault_reaches_a_person_once(
    network, bearing_uplinks, configure, broker, webhook, uplink, spawn, hil, eventually
):
    logged = []

    def wait_for(words):
        for line in listener.stderr:
            logged.append(line)
            if words in line:
                return
        raise AssertionError("".join(logged))

    def stop():
        listener.terminate()
        logged.extend(listener.communicate())
        assert listener.returncode == 0

    configure(network)
    listener = spawn("listen")
    wait_for("listening to")
    *heartbeats, alarm = (uplink(network, each, time.time()) for each in bearing_uplinks)
    for each in heartbeats:
        broker.publish(*each)
    broker.publish(alarm[0], alarm[1][:-9])
    wait_for("skipped a message")

    # The alarm comes before the listener is back, and while the webhook is down.
    webhook.is_down = True
    broker.stop()
    broker.start()
    broker.publish(*alarm)
    wait_for("took no notice")
    stop()
    broker.publish(*alarm)
    listener = spawn("listen")
    eventually(lambda: len(webhook.refused) >= 2)
    webhook.is_down = False
    eventually(lambda: webhook.taken)
    (board,) = json.loads(hil("listen", "--table", "--json").stdout)["boards"]
    assert (board["name"], board["conditions"]) == ("pump-3", ["abnormal"])

    stop()
    listener = spawn("listen")
    broker.publish(*uplink(network, bearing_uplinks[-1], time.time()))
    broker.publish(*uplink(network, CLEARED, time.time()))
    eventually(lambda: len(webhook.taken) >= 2)
    stop()
    fault, end = webhook.taken
    assert fault.startswith("pump-3 is running abnormally")
    assert end.startswith("pump-3 is running normally again")

    assert hil("listen", "--order", "pump-3", "margin=2").returncode == 0
    data = base64.b64encode(b"\x10" + setting_key("margin").to_bytes(2) + b"\x40\0\0\0").decode()
    sent = broker.received.get(timeout=30)
    assert (sent.topic, json.loads(sent.payload)) == {
        "things-stack": (
            "v3/mill@ttn/devices/pump-3/down/push",
            {"downlinks": [{"f_port": 1, "frm_payload": data, "priority": "NORMAL"}]},
        ),
        "chirpstack": (
            f"application/mill@ttn/device/{board['device']}/command/down",
            {"devEui": board["device"], "confirmed": False, "fPort": 1, "data": data},
        ),
    }[network]
    (state,) = Path(os.environ["HIL_STATE_DIR"]).glob("*.sqlite")
    assert "secret" not in "".join(logged) + state.read_text("latin-1")


def test_a_wrong_password_ends_it_and_is_not_shown(configure, hil):
    configure("things-stack", password="wrong-secret")
    done = hil("listen")
    assert (done.returncode, "refused the login" in done.stderr) == (2, True)
    assert "secret" not in done.stdout + done.stderr


def targets_of(*urls):
    return targets(Config(network="chirpstack", host="localhost", application="mill", notify=urls))


def test_a_name_stays_text_in_each_format(webhook):
    name = as_text("<b>[a](b)</b> {name} @everyone\r\nBcc: \x1b[2J")
    for target in targets_of(*(f"{webhook.url}?format={f}" for f in ("text", "html", "markdown"))):
        assert target.send(Notice("alarm", name))
    text, html, markdown = webhook.taken
    assert text == "<b>[a](b)</b> {name} @\N{ZERO WIDTH SPACE}everyone Bcc: \\x1b[2J"
    assert html.startswith("&lt;b&gt;[a](b)&lt;/b&gt;")
    assert markdown.startswith(r"\<b\>\[a\]\(b\)")


def test_a_url_that_fails_holds_up_no_other_and_its_correction_gets_what_waits(webhook):
    webhook.is_down = True
    good, corrected = (webhook.url.replace(TOKEN, path) for path in ("good", "corrected"))
    with open_store(":memory:") as store:
        for text in "ab":
            store.queue(Notice("alarm", text))
        for urls, taken in [((webhook.url, good), "ab"), ((corrected, good), "abab")]:
            notifier = Notifier(targets_of(*urls), store, lambda _: None)
            while notifier.send_next(lambda: 0):
                pass
            assert (webhook.refused, webhook.taken) == (["a"], [*taken])
        assert store.notice_after(0) is None
