"""The virtual ESP32-S3: held in reset, in its loader, or running the app that is in its flash."""

import asyncio
import dataclasses
import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from hil.virtual import boot
from hil.virtual.app import App, Exit, board_settings
from hil.virtual.conditions import Call, Conditions
from hil.virtual.flash import Flash
from hil.virtual.line import Noise, Pacer, garble
from hil.virtual.loader import SYNC_FRAME, Leave, Loader
from hil.virtual.oled import WatchedDisplay
from hil.virtual.payloads import Admission
from hil.virtual.port import Port
from hil.virtual.pty_port import PtyPort
from hil.virtual.reset_lines import BridgeLines, UsbJtagLines
from hil.virtual.settings import ChipSettings, ChipStatus, Cut
from hil.virtual.world import World

_BAUD, _MAX_BAUD = 115200, 921600
_BOOT_LOOP_S = 0.2
_CRASH_REBOOT_S = 0.05  # keeps an app that crashes at once from taking a whole core
_HOST_OPEN_S = 0.05  # pyserial discards what arrives while it opens a socket
_REPLUG_S = 0.2
_SLEEP_S = 0.01  # the real length of a deep sleep, however long it is on the world's clock
_ATTACHED_S = 3.0  # a host counts as attached for this long after its last byte
_HOST_POLL_S, _HOST_POLLS = 0.005, 100
_HIGH_WATER_BYTES, _PACED_HIGH_WATER_BYTES = 1 << 16, 256
_RESETS: dict[int, str] = {Exit.REBOOT: "software", Exit.BROWNOUT: "brownout", Exit.CUT: "poweron"}
_FIRE_ONCE = ("panic", "hang")
_LEAVE_RESETS = {
    Leave.BY_RESET_LINE: "poweron",
    Leave.BY_WATCHDOG: "watchdog",
    Leave.BY_COMMAND: "software",
}


class Chip:
    def __init__(self, settings: ChipSettings, draw: Callable[[bytes], None]) -> None:
        self._loop, self._settings, self._draw = asyncio.get_running_loop(), settings, draw
        self._on_pty = settings.transport == "pty"
        self._flash = Flash(Path(settings.flash))
        self._admission = Admission(Path(settings.cache), Path(settings.flash), not self._on_pty)
        self.world = World(Path(settings.flash), settings.fault)
        self._app: App | None = None
        self._loader: Loader | None = None
        self._next: asyncio.TimerHandle | None = None
        self._recent = b""  # the end of the input, in which a SYNC may have begun
        self._fault = settings.fault
        self._cuts: deque[Cut] = deque()
        self._conditions, self.display = Conditions(), WatchedDisplay()
        self._flash_calls = self._allocations = self._flash_failures = self._highest_baud = 0
        self.calls: list[Call] = []  # since `impose`
        self._boots = self._cuts_fallen = 0
        self._lowest_free_bytes: dict[str, int] = {}
        self._gone = self._throttled = self._flashed = self._usb_dead = False
        self._usb_may_die = settings.fault == "dead-usb"
        self._host_spoke = self._loop.time()
        self._asleep_since: float | None = None
        self.is_held = asyncio.Event()  # a stepped world has run for as long as it was told to
        self._run_us: int | None = None
        self._until_us = 0
        self._noise_in = Noise(f"in {settings.seed}", stray_logs=False)
        self._noise_out = Noise(f"out {settings.seed}", stray_logs=True)
        self._inward = Pacer(self._received, _BAUD if settings.paced else None)
        self._outward = Pacer(self._transmit, _BAUD if settings.paced else None)
        # A higher rate is offered where it makes a difference. HIL_VIRTUAL_BAUD offers it on any
        # pty, and is the highest rate that the line can hold.
        holds = os.environ.get("HIL_VIRTUAL_BAUD", "")
        self._offers_baud = bool(holds) or settings.paced or settings.fault == "noisy-line"
        self._line_holds_baud = int(holds) if holds.isdecimal() else _MAX_BAUD
        self._baud, self._app_raised_baud = _BAUD, False
        self._port = self._open_port()
        if settings.transport != "socket":
            self._boot("poweron")

    def _open_port(self) -> Port:
        if self._on_pty:
            return PtyPort(self._inward.send, self._throttle)
        from hil.virtual.tcp_port import Rfc2217Port, TcpPort

        if self._settings.transport == "socket":
            return TcpPort(
                self._settings.tcp_port,
                self._inward.send,
                self._throttle,
                self._boot_for_first_host,
            )
        lines = BridgeLines(self) if self._settings.transport == "bridge" else UsbJtagLines(self)

        def move_lines(dtr: bool, rts: bool) -> None:
            if not self._usb_dead:
                lines.change(dtr, rts)

        return Rfc2217Port(self._settings.tcp_port, self._inward.send, self._throttle, move_lines)

    def _boot_for_first_host(self) -> None:
        """Waits for a host before booting, as QEMU does, so that no line of the boot is lost."""
        if not self._boots and self._next is None:
            self._next = self._loop.call_later(_HOST_OPEN_S, self.start, "poweron")

    def status(self) -> ChipStatus:
        return ChipStatus(
            port=self._port.name,
            mac=self._settings.mac,
            transport=self._settings.transport,
            fault=self._settings.fault,
            paced=self._settings.paced,
            asleep=self._asleep_since is not None,
            boots=self._boots,
            cuts=self._cuts_fallen,
            world_s=self.world.now_s,
            world_ms=self.world.now_us / 1000,
            board_ms=self.world.board_s * 1000,
            is_held=self.is_held.is_set(),
            board_s=int(self.world.board_s),
            utc_s=self.world.utc_s,
            probe_on_s=self.world.probe_on_us / 1e6,
            baud=self._baud,
            highest_baud=self._highest_baud,
            pictures=self.display.pictures,
            flash_failures=self._flash_failures,
            lowest_free_bytes=self._lowest_free_bytes,
            pids=[os.getpid(), self._app.pid] if self._app else [],
        )

    def impose(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self.display.impose(conditions.sound_display_writes)
        self.world.modem.follow(conditions.modem_script)
        self._flash_calls = self._allocations = self._flash_failures = self._highest_baud = 0
        self.calls = []
        self.world.impose(conditions.fault or self._settings.fault, conditions.outage_from_s)

    # ---- Power and resets ----

    def power_cycle(self, cuts: Iterable[Cut] = ()) -> None:
        self._cuts, self._usb_dead = deque(cuts), False
        self._inward.clear()
        self._outward.clear()
        self.start("poweron")

    def hold_in_reset(self) -> None:
        if self._next:
            self._next.cancel()
        if self._app:
            self._app.stop()
        self._app = self._loader = self._next = self._asleep_since = None
        self._set_baud(_BAUD)

    def start(self, reset: str, *, download: bool = False) -> None:
        self.hold_in_reset()
        if self._gone:
            return
        if download:
            self._print(boot.rom_banner(reset, download=True))
            self._enter_loader()
        elif self._fault == "replug":
            self._once_host_has_read(lambda: self._replug(reset))
        else:
            self._boot(reset)

    def _replug(self, reset: str) -> None:
        def come_back() -> None:
            self._port.plug_in()
            self._boot(reset)

        if self._port.name:
            self._port.unplug()
        self.hold_in_reset()
        self._next = self._loop.call_later(_REPLUG_S, come_back)

    def _once_host_has_read(self, action: Callable[[], None], polls: int = _HOST_POLLS) -> None:
        """Delays `action` until the host has read the last reply, as a real chip's slow reset
        does."""

        def poll() -> None:
            if polls and (self._outward.backlog_bytes or not self._port.all_read()):
                self._once_host_has_read(action, polls - 1)
            else:
                action()

        self._next = self._loop.call_later(_HOST_POLL_S, poll)

    def _enter_loader(self) -> None:
        self._fault = self._settings.fault  # a fault that has fired is armed again for the next run
        self._flashed, self._app_raised_baud = True, False
        self._lowest_free_bytes = {}
        send, mac = self._outward.send, self._settings.mac
        self._loader = Loader(self._flash, mac, send, sync_resets=self._on_pty)

    def _boot(self, reset: str) -> None:
        if self._usb_may_die and self._flashed:
            self._print([*boot.rom_banner("usb"), boot.HANDOVER])
            self._usb_may_die, self._usb_dead = False, True
        self._print(boot.rom_banner(reset))
        try:
            self._run(boot.find_app(self._flash), reset)
        except boot.BootError as error:
            self._boot_again(error)

    def _boot_again(self, error: boot.BootError) -> None:
        self._print(error.lines)
        self._next = self._loop.call_later(_BOOT_LOOP_S, self._boot, error.reset)

    def _run(self, image: boot.AppImage, reset: str) -> None:
        if not self._admission.admits(image.payload):
            raise boot.boot_error(
                "this flash was open to the network, and its app was not built here"
            )
        if self._fault == "stale-flash":
            image = dataclasses.replace(image, build_id=hashlib.sha256(image.build_id).digest())
        if reset == "poweron":
            self._lowest_free_bytes = {}
        self.world.pass_time(self._conditions.boot_delay_ms)
        self.world.boot(reset)
        fault = self._fault or self._conditions.fault
        board = board_settings(
            self._settings, image, reset, fault, self._due_cut(), self._conditions
        )
        try:
            self._app = App(self._settings, image, board, self._flash.fd, self)
        except OSError as error:
            raise boot.boot_error(f"this machine cannot start the app: {error}") from error
        self._boots += 1
        self._throttled = False
        self._print(boot.startup_log(image, psram=self._fault != "no-psram"))

    def _due_cut(self) -> Cut | None:
        return self._cuts[0] if self._cuts and self._cuts[0].from_s <= self.world.now_s else None

    def _on_power_cut(self) -> None:
        self.world.pass_time(1000 * self._cuts.popleft().off_s)
        self._cuts_fallen += 1

    # ---- A stepped world. Its other half is firmware/ports/virtual/stepped.c. ----

    def run_for(self, seconds: float) -> None:
        """Lets the clock run for this long, from when the firmware is next idle."""
        self._run_us = round(seconds * 1e6)
        self.is_held.clear()
        if self._app:
            self._app.send(b"\n")
        elif self._asleep_since is not None:
            self._sleep_until_held()

    def app_idled(self) -> int:
        """Returns the time until which the world's clock may run."""
        if self._run_us is not None:
            self._until_us, self._run_us = self.world.now_us + self._run_us, None
        if self.world.now_us >= self._until_us:
            self.is_held.set()
        return self._until_us

    def _sleep_until_held(self) -> None:
        allowed_ms = max(0, self.app_idled() - self.world.now_us) / 1000
        if allowed_ms >= self.world.sleep_ms:
            self._wake(self.world.sleep_ms)
        else:
            self.world.pass_time(allowed_ms)
            self.world.sleep_ms -= allowed_ms
            self.is_held.set()

    # ---- Deep sleep, in which the UART is off. Only the timer, BOOT or a reset ends it. ----

    def host_is_attached(self) -> bool:
        """Returns whether a host keeps the chip awake. On the chip's own USB port any computer
        does. On other ports a host that has just sent something does, because the minute for which
        the app waits passes quickly on the world's clock."""
        if self._conditions.stepped or self._conditions.host_is_away:
            return not self._conditions.host_is_away
        own_usb = self._settings.transport == "usb-jtag"
        return own_usb or self._loop.time() - self._host_spoke < _ATTACHED_S

    def press_boot(self) -> None:
        self._host_spoke = self._loop.time()
        if (since := self._asleep_since) is not None:
            self._wake(0 if self._conditions.stepped else 1000 * (self._host_spoke - since))

    def _sleep(self) -> None:
        cut, sleep_ms = self._due_cut(), self.world.sleep_ms
        if cut and cut.during == "sleep":
            self.world.pass_time(sleep_ms * cut.after / 1000)
            self._on_power_cut()
            self.start("poweron")
        elif self._conditions.stepped:
            self._asleep_since = self._loop.time()
            self._sleep_until_held()
        else:
            self._asleep_since = self._loop.time()
            wait_s = sleep_ms / 1000 if self._settings.long_sleeps else _SLEEP_S
            self._next = self._loop.call_later(wait_s, self._wake, sleep_ms)

    def _wake(self, after_ms: float) -> None:
        self.world.pass_time(after_ms)
        self.start("deep-sleep")

    # ---- The serial line ----

    def _set_baud(self, baud: int) -> None:
        self._baud, self._highest_baud = baud, max(baud, self._highest_baud)
        if self._settings.paced:
            self._inward.baud = self._outward.baud = baud

    def _across_line(self, content: bytes) -> bytes:
        """Garbles the bytes if the two ends differ in rate, or the line cannot hold it."""
        if not (self._app_raised_baud and isinstance(self._port, PtyPort)):
            return content
        legible = self._baud <= self._line_holds_baud and self._port.host_is_at(self._baud)
        return content if legible else garble(content)

    def _print(self, lines: list[str]) -> None:
        self._say("".join(f"{line}\r\n" for line in lines).encode())

    def _say(self, content: bytes) -> None:
        if not self._usb_dead:
            self._outward.send(self._across_line(content))

    def _transmit(self, content: bytes) -> None:
        self._port.send(content)
        self._throttle()

    def _throttle(self) -> None:
        full = (
            self._port.outlet.backlog_bytes > _HIGH_WATER_BYTES
            or self._outward.backlog_bytes > _PACED_HIGH_WATER_BYTES
        )
        if self._app and full != self._throttled:
            self._throttled = full
            self._app.listen(not full)

    def _received(self, received: bytes) -> None:
        if self._usb_dead:
            return
        if self._on_pty and not self._loader:
            received = self._watch_for_sync(received)
        if self._asleep_since is None:
            self._host_spoke = self._loop.time()
        if self._loader:
            self._serve_loader(self._loader, received)
        elif self._app:
            noisy, received = self._fault == "noisy-line", self._across_line(received)
            self._app.send(self._noise_in.spoil(received) if noisy else received)

    def _watch_for_sync(self, received: bytes) -> bytes:
        """Enters the loader at esptool's first SYNC frame, since a pty has no reset lines."""
        _, sync, after = (recent := self._recent + received).partition(SYNC_FRAME)
        self._recent = b"" if sync else recent[-len(SYNC_FRAME) :]
        if not sync:
            return received
        self.hold_in_reset()
        self._outward.clear()
        self._port.outlet.clear()
        self._enter_loader()
        return sync + after

    def _serve_loader(self, loader: Loader, received: bytes) -> None:
        loader.receive(received)
        self._set_baud(loader.baud)
        if loader.leave and (self._on_pty or loader.leave is not Leave.BY_RESET_LINE):
            reset = _LEAVE_RESETS[loader.leave]
            self.hold_in_reset()
            self._once_host_has_read(lambda: self.start(reset))

    # ---- What the app does ----

    def app_printed(self, output: bytes) -> None:
        noisy = self._fault == "noisy-line"
        self._say(self._noise_out.spoil(output) if noisy else output)
        self._throttle()

    def app_set_baud(self, baud: int) -> int:
        """Sets the rate unless it is 0, and returns the highest that the app may set."""
        if baud:
            self._app_raised_baud = True
            self._set_baud(baud)
        offers = self._offers_baud or self._conditions.offers_baud
        return _MAX_BAUD if offers and self._on_pty else 0

    def app_addressed_display(self) -> bool:
        return self.display.acknowledges(self.world.now_us / 1e6)

    def app_drew(self, transaction: bytes) -> None:
        self._draw(transaction)
        if self._conditions.display:
            self.display.write(transaction)

    def app_called(self, call: Call) -> int:
        self.calls.append(call)
        is_flash = call.kind in "rwem"
        number = self._flash_calls if is_flash else self._allocations
        outcome = self._conditions.outcome(call, number)
        self._allocations += call.kind == "a"
        self._flash_calls += is_flash
        self._flash_failures += is_flash and outcome != 0
        return outcome

    def app_measured(self, free_bytes: dict[str, int]) -> None:
        for name, value in free_bytes.items():
            self._lowest_free_bytes[name] = min(value, self._lowest_free_bytes.get(name, value))

    def app_struck(self) -> None:
        if self._fault in _FIRE_ONCE:
            self._fault = None

    def app_ended(self, status: int) -> None:
        self.hold_in_reset()
        if status == Exit.CUT and self._cuts:
            self._on_power_cut()
        if status == Exit.SLEEP:
            self._sleep()
        elif status == Exit.UNPLUG:
            self._gone = True
            self._once_host_has_read(self._port.unplug)
        elif status == Exit.OFF:
            self._boot_again(boot.boot_error("this app was built for another version of the chip"))
        elif status in _RESETS:
            self.start(_RESETS[status])
        else:
            if status != Exit.PANIC:
                self._print([_UNREPORTED_CRASH.format(status), "Rebooting..."])
            self._next = self._loop.call_later(_CRASH_REBOOT_S, self.start, "panic")


_UNREPORTED_CRASH = (
    "Guru Meditation Error: Core  0 panic'ed (Unknown). The app's process ended with status {}."
)
