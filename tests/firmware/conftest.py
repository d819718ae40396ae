"""The firmware on an in-memory port, under ASan and UBSan, driven in lock-step."""

import base64
import contextlib
import hashlib
import mmap
import os
import random
import re
import struct
import subprocess
import zlib
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from filelock import FileLock

from hil.protocol.client import Client
from hil.protocol.replies import Reply
from hil.protocol.timeouts import Stopwatch
from hil.virtual.modem import WioE5

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SMALL = {"width": 8, "context": 8, "batch": 2, "steps": 40}
FOR_EVER_MS = 10**9

Frame = namedtuple("Frame", "marker number word keys clock_us")


class PowerOffError(Exception):
    """Its argument says when: "write", "erase" or "reboot"."""


def parse(line):
    """Every line that the firmware writes, in any test, must be one sound frame."""
    clock_us, text = line.split(" ", 1)
    body, crc = text.split("*")
    assert len(text) < 1024
    assert crc == f"{zlib.crc32(body.encode('ascii')):08x}"
    head, word, *pairs = body.split(" ")
    keys = dict(pair.split("=", 1) for pair in pairs)
    assert head[0] == "@"
    assert len(keys) == len(pairs)
    assert "boot" in keys
    return Frame(head[1], int(head[2:]), word, keys, int(clock_us))


class Fields(dict):
    """A reply's keys, with numbers as numbers."""

    def __getattr__(self, key):
        if key == "data":
            return base64.b64decode(self[key], validate=True)
        for kind in () if key in ("sha256", "lr_bits", "boot") else (int, float):
            try:
                return kind(self[key])
            except ValueError:
                pass
        return self[key]

    def pick(self, keys):
        return tuple(getattr(self, key) for key in keys.split())


class Rig:
    """See firmware/tests/rig/rig.c for the orders that it takes."""

    def __init__(self, program, flash_path, flash_bytes):
        flash_path.write_bytes(b"\xff" * flash_bytes)
        with flash_path.open("r+b") as file:
            self.flash = mmap.mmap(file.fileno(), 0)
        self.process = subprocess.Popen(
            [program, flash_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.frames, self.i2c, self.last_id = [], [], 0
        self.air, self.world_ms, self.console = [], 0, b""
        self.modem = WioE5(on_air=self.air.append)
        assert self.process.stdout.readline() == "#off new\n"
        self.set(internal_bytes=300_000, psram_bytes=8 << 20, layer_us=100)
        self.boot()

    def close(self):
        self.process.communicate()
        self.flash.close()
        assert self.process.returncode == 0

    def order(self, text):
        self.process.stdin.write(text + "\n")

    def set(self, **fields):
        for name, value in fields.items():
            self.order(f"set {name} {value}")

    def _resume(self, order):
        self.order(order)
        self.process.stdin.flush()
        first = len(self.frames)
        while (line := self.process.stdout.readline().rstrip("\n")) != "#on":
            assert line, "the firmware crashed"
            if line.startswith("#off "):
                raise PowerOffError(line[5:])
            if line.startswith("#i2c "):
                self.i2c.append(bytes.fromhex(line[5:]))
            elif line.startswith("#"):
                self.hear(*line[1:].split(" "))
            else:
                self.frames.append(parse(line))
        return self.frames[first:]

    def hear(self, what, *words):
        if what == "modem":
            said, next_ms = self.modem.exchange(int(words[0]), bytes.fromhex(words[1]))
            self.order(f"{next_ms} {said.hex()}")
            self.process.stdin.flush()
        elif what == "text":
            self.console += bytes.fromhex(words[0])
        elif what == "world":
            self.world_ms = int(words[0])
        else:
            self.erases = list(map(int, words))

    def boot(self, reason="poweron"):
        """Cut the power, and start again. Returns when the firmware first listens."""
        self.frames = []
        if reason == "poweron":
            self.modem.power_cycle()
        return self._resume(f"boot {reason}")

    def run(self, ms=FOR_EVER_MS):
        return self._resume(f"run {ms}")

    def wait(self, ms):
        return self._resume(f"wait {ms}")

    def live(self, seconds):
        return self._resume(f"live {round(1000 * seconds)}")

    def send(self, data):
        self.order(f"send {data.hex()}")

    @staticmethod
    def frame(number, text):
        body = f"@>{number} {text}".encode()
        return b"%s*%08x\n" % (body, zlib.crc32(body))

    def post(self, verb, **keys):
        """Send a request, and return its bytes."""
        self.last_id += 1
        words = [
            f"{key}={base64.b64encode(value).decode() if isinstance(value, bytes) else value}"
            for key, value in keys.items()
        ]
        frame = self.frame(self.last_id, " ".join([verb, *words]))
        self.send(frame)
        return frame

    def ask(self, verb, **keys):
        """The reply, with `code` None when it is ok. The board goes no further than it must."""
        self.post(verb, **keys)
        for turn in range(1000):
            for frame in self.run(turn):
                if (frame.marker, frame.number) == ("<", self.last_id):
                    assert (frame.word == "err") == ("code" in frame.keys)
                    return Fields(frame.keys) if frame.word == "err" else Ok(frame.keys)
        raise AssertionError(f"no reply to {verb}")

    def ok(self, verb, **keys):
        reply = self.ask(verb, **keys)
        assert reply.code is None, reply
        return reply

    def request(self, verb, **keys):
        """As the harness's client answers."""
        return Reply(verb, dict(self.ok(verb, **keys)))

    rx_bytes = 0  # so a replay feeds it one piece at a time
    read_pieces, write_pieces = Client.read_pieces, Client.write_pieces

    exchange = SimpleNamespace(stopwatch=Stopwatch)

    def hang_limit_s(self):
        return None

    def expect_clock_to_run(self, time_s):
        """A rig's clock runs only when a test says."""

    def request_each(self, verb, requests):
        return (self.request(verb, **keys) for keys in requests)

    def metrics(self):
        return {key: float(value) for key, value in self.ok("metrics").items() if key != "boot"}

    def status(self):
        return self.ok("status")

    def events(self, name):
        return [Fields(f.keys) for f in self.frames if (f.marker, f.word) == ("!", name)]

    @staticmethod
    def blob(tokens=2000, vocab=7):
        """Synthetic: each token is one or two past the last."""
        steps, token, text = random.Random(tokens), 0, bytearray()
        for _ in range(tokens):
            text.append(token := (token + 1 + (steps.random() < 0.2)) % vocab)
        return struct.pack(f"<{vocab}I", *range(0x61, 0x61 + vocab)) + text

    def upload(self, tokens=2000, vocab=7, blob=None):
        blob = blob or self.blob(tokens, vocab)
        digest = hashlib.sha256(blob).hexdigest()
        if not self.ok("corpus", tokens=tokens, vocab=vocab, sha256=digest).have:
            for offset in range(0, len(blob), 512):
                self.ok("chunk", offset=offset, data=blob[offset : offset + 512])
        return self.ask("commit")

    def configure(self, **settings):
        assert self.upload().code is None
        return self.ok("configure", **SMALL | settings)

    def store(self, mode="detached", checkpoint_every=10, eval_every=0, **settings):
        self.configure(**settings)
        self.ok("store", mode=mode, checkpoint_every=checkpoint_every, eval_every=eval_every)

    def train(self, **keys):
        self.ok("train", **keys)
        return self.finish()

    def finish(self):
        self.run()
        return self.status()

    def digest(self):
        return self.ok("hash").sha256

    def history(self):
        """The points, as bytes: NaN would not compare."""
        data = b""
        while page := self.ok("history", first=len(data) // 12).data:
            data += page
        return data


class Ok(Fields):
    code = None


@pytest.fixture(scope="session")
def sanitized(root, tmp_path_factory):
    """Builds a program from the core and files of firmware/tests/rig, once for all workers."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    core, tests = root / "firmware/core", root / "firmware/tests/rig"

    def build(main, compiler, flags=(), own_flags=lambda source: ()):
        folder, program = shared / main, shared / main / main
        common = [compiler, "-O1", "-g1", *SANITIZE]
        with FileLock(shared / f"{main}.lock"):
            if program.exists():
                return program
            folder.mkdir(exist_ok=True)
            # The layers of generated models are left to tests/model.
            sources = [path for path in core.rglob("*.c") if path.parent != core / "nn/model"]
            sources += [tests / "memory_port.c", tests / f"{main}.c"]
            sources += [tests / "tally.c", tests / "regression.c", tests / "classifier.c"]
            sources += root.glob("firmware/ports/virtual/parts/*.c")

            def compile_one(number, source):
                options = ["-std=gnu11", "-ffp-contract=off", *WARNINGS, *own_flags(source)]
                subprocess.run(
                    [*common, *options, "-I", core, "-c", source, "-o", folder / f"{number}.o"],
                    check=True,
                )

            with ThreadPoolExecutor(os.cpu_count()) as pool:  # The other workers wait for this.
                list(pool.map(compile_one, range(len(sources)), sources))
            subprocess.run([*common, *flags, *folder.glob("*.o"), "-o", program], check=True)
        return program

    return build


@pytest.fixture(scope="session")
def rig_program(sanitized):
    """benchmarks/field brings its own."""
    return os.environ.get("HIL_RIG") or sanitized("rig", os.environ.get("CC", "cc"))


@pytest.fixture
def rigs(rig_program, tmp_path):
    """Makes booted boards with blank flash."""
    made = []

    def make(flash_bytes=1 << 19):
        made.append(Rig(rig_program, tmp_path / f"flash-{len(made)}", flash_bytes))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def rig(rigs):
    return rigs()


@pytest.fixture
def tally(rig):
    """A board with the stream learner of firmware/tests/rig/tally.c."""
    rig.order("app tally")
    rig.boot()
    return rig


@pytest.fixture
def after_each_cut(rig, power_off):
    """Cuts `action` in each of its writes and erases, in several ways, and boots after each."""

    def cut(action, tears=8):
        image = rig.flash[:]
        for operation in range(1, 100):
            for tear in range(tears):
                rig.flash[:] = image
                rig.boot()
                rig.set(
                    cut_in=operation, tear_seed=random.Random(99 * operation + tear).getrandbits(32)
                )
                with contextlib.suppress(power_off):
                    action()
                    rig.set(cut_in=0)
                    assert operation > 1, "nothing was written"
                    return
                rig.boot()
                yield rig.status()

    return cut


@pytest.fixture
def deploy(rigs):
    """Makes a board that runs an endless job, whose sensor gives a ramp."""

    def make(
        region=None,
        *,
        app="tally",
        flash_bytes=1 << 19,
        sf=10,
        checkpoint_s=60,
        utc_s=None,
        **settings,
    ):
        rig = rigs(flash_bytes)
        rig.order(f"app {app}")
        rig.set(ramp=int(app == "tally"), psram_bytes=0)
        rig.boot()
        rig.ok("configure", **settings)
        if region:
            keys = {"keys": 1, "dev_eui": "01" * 8, "join_eui": "00" * 8, "app_key": "5e" * 16}
            assert rig.ok("radio", region=region, sf=sf, **keys).outcome == "done"
        interval = {"checkpoint_s": checkpoint_s} if checkpoint_s else {}
        zone = {"utc_s": utc_s} if utc_s else {}
        rig.live(0)
        rig.modem.epoch_s = (utc_s or 0) - rig.world_ms // 1000
        rig.ok("deploy", time_s=1_800_000_000, radio=int(bool(region)), **interval, **zone)
        return rig

    return make


@pytest.fixture
def power_off():
    return PowerOffError


@pytest.fixture(scope="session")
def font(root):
    """Each character's rows, from the sheet in the source."""
    rows = re.findall(r'"([.# ]{71})"', (root / "firmware/core/hil/display/font.c").read_text())
    return {
        chr(32 + index): [row.split()[index % 12] for row in rows[index // 12 * 9 :][:9]]
        for index in range(96)
    }


@pytest.fixture
def read_line(font):
    """The text whose glyphs, and nothing else, make up nine rows of the screen."""

    def read(rows, top):
        text, x = "", 0
        while x < 128:
            cell = [row[x : x + 5] for row in rows[top : top + 9]]
            found = next((char for char in font if char != " " and font[char] == cell), None)
            assert found or all(row[0] == "." for row in cell), f"stray pixels at x={x}"
            text, x = text + (found or " "), x + (6 if found else 1)
        return " ".join(text.split())

    return read
