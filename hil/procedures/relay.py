"""Lets other commands reach a board while `--follow` holds it.

The follower listens on a Unix socket that only this account can open, and passes each request on
to the board. The board is neither reset nor unlocked.
"""

import contextlib
import hashlib
import json
import socket
import socketserver
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hil.bench.session import Session, connect
from hil.bench.target import Target
from hil.errors import BenchError, HilError
from hil.files.paths import state_dir
from hil.protocol.client import Client
from hil.protocol.error_codes import RefusedError, error_from_reply
from hil.protocol.exchange import Exchange, Keys
from hil.protocol.replies import Identity, Line, Reply
from hil.results.progress import Log

_REQUEST_WAIT_S = 2.0  # for a command that has connected to send its request


def _link_to_socket(target: Target) -> Path:
    """Returns the link to the socket. It is needed as a socket's path is limited to about 100
    bytes."""
    where = {k: v for k, v in vars(target).items() if k not in ("fault", "paced", "seek_run")}
    return state_dir() / f"{hashlib.sha256(repr(where).encode()).hexdigest()[:16]}.followed"


@contextlib.contextmanager
def serving(target: Target, client: Client) -> Iterator[Callable[[float], None]]:
    """Yields a function that serves other commands' requests for so many seconds."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = _REQUEST_WAIT_S

        def handle(self) -> None:
            with contextlib.suppress(OSError, ValueError):  # the other command was interrupted
                verb, keys, silence_s, total_s = json.loads(self.rfile.readline())
                answer: dict[str, object]
                try:
                    answer = {"ok": client.exchange.ask(verb, keys, silence_s, total_s).keys}
                except RefusedError as error:
                    answer = {"refused": error.reply.keys}
                except HilError as error:
                    answer = {"error": str(error), "cause": error.cause}
                self.wfile.write(json.dumps(answer).encode() + b"\n")

    link = _link_to_socket(target)
    with (
        tempfile.TemporaryDirectory(prefix="hil-") as folder,
        socketserver.UnixStreamServer(f"{folder}/socket", Handler) as server,
    ):

        def serve(seconds: float) -> None:
            deadline = time.monotonic() + seconds
            while (left_s := deadline - time.monotonic()) > 0:
                server.timeout = left_s
                server.handle_request()

        link.unlink(missing_ok=True)  # a follower that was killed leaves its link behind
        link.symlink_to(f"{folder}/socket")
        try:
            yield serve
        finally:
            link.unlink(missing_ok=True)


class _RelayedExchange(Exchange):
    def __init__(self, address: str) -> None:
        self._address, self.shrink_hint = address, ""
        self.cpu_times = self.hang_s = None  # The follower times the board.

    def adopt(self, line: Line) -> None:
        """Does nothing, because the line is the follower's."""

    def ask_each(
        self, verb: str, requests: Iterable[Keys], silence_s: float, total_s: float
    ) -> Iterator[Reply]:
        return (self.ask(verb, keys, silence_s, total_s) for keys in requests)

    def check(self) -> None:
        """Does nothing, because the follower watches the port and reports a crash itself."""

    def wait(self, happened: Callable[[], bool], timeout_s: float) -> bool:
        time.sleep(timeout_s)
        return happened()

    def ask(self, verb: str, keys: Keys, silence_s: float, total_s: float) -> Reply:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(total_s + silence_s)
                connection.connect(self._address)
                connection.sendall(json.dumps([verb, keys, silence_s, total_s]).encode() + b"\n")
                with connection.makefile("rb") as lines:
                    answer = json.loads(lines.readline())
        except (OSError, ValueError):
            raise BenchError(
                "the command that was following the board has stopped. Try again.", cause="locked"
            ) from None
        if "refused" in answer:
            raise error_from_reply(Reply(verb, answer["refused"]), self.shrink_hint)
        if "error" in answer:
            raise BenchError(answer["error"], cause=answer["cause"])
        return Reply(verb, answer["ok"])


class _RelayedClient(Client):
    def __init__(self, address: str) -> None:
        self._start(_RelayedExchange(address))


@dataclass(frozen=True)
class FollowedBoard:
    """A board with an endless job, as it is reached through the command that follows it."""

    name: str
    identity: Identity
    client: Client


def find_followed(target: Target) -> FollowedBoard | None:
    with contextlib.suppress(OSError, BenchError):
        client = _RelayedClient(str(_link_to_socket(target).readlink()))
        return FollowedBoard(target.name, client.hello(), client)
    return None


@contextlib.contextmanager
def attached(target: Target, log: Log, wait_s: float) -> Iterator[Session | FollowedBoard]:
    """Reaches the board through its follower if it has one, and otherwise locks it."""
    if followed := find_followed(target):
        yield followed
        return
    with connect(target, log, wait_s=wait_s) as session:
        session.attach()
        yield session
