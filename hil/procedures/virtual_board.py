"""What a test can do to a virtual board, and not to a real one: damage its flash, crash it, watch
its display and change its surroundings."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from hil.bench.startup import BOOT_S
from hil.board import Board
from hil.crash.boots import STAGED_RESET
from hil.errors import FirmwareError
from hil.protocol.timeouts import Stopwatch
from hil.virtual.conditions import Conditions
from hil.virtual.serve import ServedChip
from hil.virtual.settings import ChipStatus

_T = TypeVar("_T")

# These are from docs/reference/checkpoints.md.
RECORD_BYTES = 256
MANIFESTS = (0, RECORD_BYTES)
BLOCK_BYTES = 1 << 16

_TIMEOUT_S = 60
_STUCK_S = 30
_REFRESH_S = 3.001
_POLL_S = 0.02


class VirtualBoard:
    def __init__(self, board: Board, chip: ServedChip, flash: Path, store_offset: int) -> None:
        self.board, self.chip, self.flash = board, chip, flash
        self.client, self.session = board.client, board.session
        self.conditions = Conditions()
        self._store_offset = store_offset
        self._has_restarted = False

    def impose(self, **changes: Any) -> None:
        """Changes some fields of the `Conditions`."""
        self.conditions = replace(self.conditions, **changes)
        self.chip.impose(self.conditions)

    def restart(self, reason: str = "software", **changes: Any) -> None:
        """Restarts the firmware, whatever it is doing. The reason `poweron` is a power cut."""
        if not self._has_restarted:
            self.board.note_memory()
        self._has_restarted = True
        self.impose(**changes)
        self.client.exchange.check()
        link = self.session.connection.link
        link.log.put(b"\n" + STAGED_RESET + b"\n")
        link.clear()
        self.chip.reset(reason)
        self.board.forget_model()
        if not self.session.ping(BOOT_S):
            raise FirmwareError("the board does not answer after a restart.", cause="hang")

    def restore(self) -> None:
        """Ends all conditions, and discards whatever job the test has stored."""
        was = self.conditions
        boot_was_special = was.modes or was.fault or was.display or was.store_bytes is not None
        self.impose(**vars(Conditions()))
        if self.client.status().job != "none":
            self.client.discard()
        if boot_was_special:
            self.restart()

    def run_for(self, seconds: float) -> ChipStatus:
        """Lets a `stepped` world's clock run, and returns when the firmware is idle at the end.
        Work that it has begun by then, such as a checkpoint, may take a little longer."""
        status, stopwatch = self.chip.run_for(seconds), Stopwatch()
        while not status.is_held:
            self.client.exchange.check()
            before_s, status = status.world_s, self.chip.run_for(None)
            if status.world_s != before_s:
                stopwatch = Stopwatch()
            elif stopwatch.read_s() > _STUCK_S:
                raise FirmwareError("hang: the firmware never waits for anything.", cause="hang")
        self.client.exchange.check()
        return status

    def pause(self, seconds: float = 1) -> None:
        """Lets a little time pass between two polls: these seconds, if the world is stepped."""
        if self.conditions.stepped:
            self.run_for(seconds)
        else:
            self.client.exchange.wait(lambda: False, _POLL_S)

    def wait_for(self, happened: Callable[[], _T | None], problem: str) -> _T:
        stopwatch = Stopwatch()
        while not (result := happened()):
            if stopwatch.read_s() > _TIMEOUT_S:
                raise AssertionError(problem)
            self.pause()
        return result

    def look(self) -> list[str]:
        """Lets a `stepped` world run until the display is due, and returns its new picture."""
        before = self.chip.status().pictures
        assert self.run_for(_REFRESH_S).pictures > before, "the display is not refreshed in 3 s"
        return self.chip.look().rows

    # ---- The data partition ----

    def read(self, offset: int, length: int) -> bytes:
        with self.flash.open("rb") as file:
            file.seek(self._store_offset + offset)
            return file.read(length)

    def write(self, offset: int, content: bytes) -> None:
        with self.flash.open("r+b") as file:
            file.seek(self._store_offset + offset)
            file.write(content)

    def flip_bit(self, offset: int) -> None:
        self.write(offset, bytes([self.read(offset, 1)[0] ^ 1]))

    def read_word(self, offset: int) -> int:
        return int.from_bytes(self.read(offset, 4), "little")

    def rewrite_record(self, record: int, at: int, word: int) -> None:
        """Changes a word of a record, and corrects the record's checksum."""
        self.write(record + at, struct.pack("<I", word))
        crc = zlib.crc32(self.read(record, RECORD_BYTES - 4))
        self.write(record + RECORD_BYTES - 4, struct.pack("<I", crc))

    def slots(self) -> list[int]:
        """Returns the offsets of the stored job's checkpoints, the newest first."""
        first, second, more = (self.read_word(at) for at in (96, 100, 204))
        slots = (first + index * (second - first) for index in range(2 + more))
        used = (slot for slot in slots if self.read(slot, 4) == b"HILC")
        return sorted(used, key=lambda slot: -self.read_word(slot + 8))

    def with_each_flash_failure(
        self, action: Callable[[], _T], *, calls: int = 1, silently: bool = False, dense: int = 1000
    ) -> Iterator[tuple[str, _T]]:
        """Repeats `action` while the flash fails from its first call, then from its second, and so
        on, until the action ends before the failure. Past `dense` calls it skips more and more.
        Yields where it failed, and the result. The board must have started with `weak_flash`."""
        sound, struck = 0, True
        while struck:
            self.impose(
                sound_flash_calls=sound, failing_flash_calls=calls, flash_fails_silently=silently
            )
            result = action()
            struck = self.chip.status().flash_failures > 0
            self.impose(failing_flash_calls=0)
            how = "silently " * silently + ("once" if calls == 1 else "for good")
            yield (
                (f"the flash failed {how} at call {sound + 1}" if struck else "all worked"),
                result,
            )
            sound += 1 + sound // dense

    def failing_at(
        self, failures: Iterable[tuple[int, bool]], prepare: Callable[[], object] = lambda: None
    ) -> Iterator[str]:
        """Takes the numbers of calls of the flash, each with whether it is to fail silently. For
        each, calls `prepare`, makes that call fail from now, and yields words for the failure."""
        for number, silently in failures:
            prepare()
            self.impose(
                sound_flash_calls=number, failing_flash_calls=1, flash_fails_silently=silently
            )
            yield f"the flash failed {'silently ' * silently}at call {number + 1}"
            self.impose(failing_flash_calls=0)
