"""A session with one board: it installs a build, confirms it, and recovers from bench trouble."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hil.bench import guard
from hil.bench.connection import PING_S, Connection
from hil.bench.flash_job import FlashJob
from hil.bench.flashing import FlashOptions
from hil.bench.guard import Needs
from hil.bench.installation import Installation, job_in
from hil.bench.job_copy import JobCopy
from hil.bench.leftovers import discard_test_job
from hil.bench.ports import PORT_ERRORS, pulse_reset
from hil.bench.startup import BOOT_S, hang, reached_app_main
from hil.bench.target import DEFAULT_WAIT_S, ClaimedBoard, Target
from hil.build.idf_versions import boot_caveat
from hil.build.model import Build
from hil.crash.boots import elf_sha
from hil.errors import BenchError, FirmwareError, HilError, UnavailableError
from hil.files.paths import state_dir
from hil.protocol.client import Client
from hil.protocol.error_codes import RefusedError
from hil.protocol.exchange import SilenceError
from hil.protocol.link import PortLostError
from hil.protocol.log import SerialLog, rotated
from hil.protocol.replies import Identity
from hil.protocol.trouble import unexpected_reboot
from hil.results.progress import Log
from hil.virtual.load import cpu_times_s
from hil.virtual.serve import ServedChip

_MAX_RECOVERIES = 3


@contextlib.contextmanager
def connect(
    target: Target, log: Log, *, log_path: Path | None = None, wait_s: float = DEFAULT_WAIT_S
) -> Iterator["Session"]:
    """Locks the board. Nothing is opened or reset until the session is asked to."""
    with target.claim(wait_s, log) as claimed:
        path = log_path or rotated(state_dir() / "logs" / f"{target.name}.log")
        with contextlib.closing(Session(target, claimed, SerialLog(path), log)) as session:
            yield session


class Session:
    def __init__(
        self, target: Target, claimed: ClaimedBoard, serial_log: SerialLog, log: Log
    ) -> None:
        self.name = target.name
        self.log = serial_log
        self.connection = Connection(claimed, serial_log, target.kind)
        if isinstance(claimed, ServedChip):
            self.client.exchange.cpu_times = lambda: cpu_times_s(claimed.status().pids)
        self.build: Build | None = None
        self.mac = ""  # as the loader read it
        self.speaks_protocol = True
        self.has_installed = False  # whether the build has been put on the board
        self._installation: Installation | None = None
        self._retries: list[str] = []
        self.claimed = claimed
        self._log_progress = log
        self._identity: Identity | None = None
        self._flash_log: SerialLog | None = None
        self._verified = self._flashed_before = self._needs_psram = False
        self._recoveries = 0
        self._reopening = ("reopened the port", self._reopen)
        self._remedies: list[tuple[str, Callable[[BenchError], None]]] = [
            self._reopening,
            ("reset the chip", self._reset),
            ("flashed it again", lambda _: self._flash(FlashOptions(rewrite=True))),
            ("cycled its power", self._power_cycle),
        ]

    @property
    def client(self) -> Client:
        return self.connection.client

    @property
    def saved_copy(self) -> Path | None:
        """The copy of the job that the latest installation replaces."""
        return self._installation.saved_copy if self._installation else None

    @property
    def identity(self) -> Identity:
        assert self._identity is not None, "the board has not answered yet"
        return self._identity

    @property
    def retries(self) -> tuple[str, ...]:
        count = self.connection.replugs
        replugs = [f"replug: the port vanished at {count} reset(s); found it again by identity"]
        return (*self._retries, *(replugs if count else ()))

    @property
    def is_sound_virtual(self) -> bool:
        """Whether this is a virtual board that is still running, and has no fault injected."""
        with contextlib.suppress(BenchError):
            return isinstance(self.claimed, ServedChip) and not self.claimed.status().fault
        return False

    def close(self) -> None:
        self.connection.close()
        self.log.close()
        if self._flash_log:
            self._flash_log.close()

    def ping(
        self, wait_s: float = PING_S, only_prints: Callable[[bytes], bool] | None = None
    ) -> Identity | None:
        """Asks the firmware who it is, with no reset. Returns None if nothing answers."""
        self.connection.ensure_open()
        self.connection.link.clear()
        self._identity = self.connection.ping(wait_s, only_prints)
        return self._identity

    def attach(self, *, allow_stranded: bool = False) -> Identity:
        """Talks to the firmware that is running, and wakes it if it sleeps. The board is reset only
        if it has no app running, or if its port has no other way to wake it."""
        identity, connection = self.ping(BOOT_S), self.connection
        if identity is None and (connection.app_is_down or connection.wakes_only_by_reset):
            connection.refuse_if_shared()
            job = None
            with contextlib.suppress(BenchError):
                job = self.read_job()
                identity = self.ping(BOOT_S)
            if identity is None and job and job.guarded:
                raise guard.stranded(job)
        if identity is None:
            connection.refuse_if_shared()
            raise BenchError(
                "this project's firmware does not answer. If the board holds a job, `hil recover` "
                "brings it back. Otherwise `hil train` or `hil deploy` flashes the firmware. "
                f"`hil explain {self.log.path}` explains the board's log.",
                cause="silent",
            )
        discard_test_job(self.client)
        if not allow_stranded and (stranded := self.stranded()):
            raise stranded
        return identity

    def stranded(self) -> BenchError | None:
        """Returns the error for a job that is worth keeping, if the firmware cannot read it."""
        if self.client.status().job != "unknown":
            return None
        try:
            job = self.read_job()
        except BenchError:
            return UnavailableError(f"the board holds {guard.UNREAD}.", cause="stranded")
        self.ping(BOOT_S)
        return guard.stranded(job) if job and job.guarded else None

    def read_job(self) -> FlashJob | None:
        """Reads from the flash which job the board holds. This resets the board."""
        with self.connection.stopped(self._loader_log()) as flash:
            return job_in(flash)

    def provision(self, build: Build, **options: Any) -> Identity:
        """Installs `build`, with the options of `installing`."""
        with self.installing(build, **options):
            pass
        return self.identity

    @contextlib.contextmanager
    def installing(
        self,
        build: Build,
        *,
        force: bool = False,
        keep_run: bool | Callable[[FlashJob], bool] = False,
        keep_own: bool = False,
        needs: Needs | None = None,
        restore: JobCopy | None = None,
        host_build: Callable[[], Build] | None = None,
    ) -> Iterator[Identity]:
        """Flashes `build`, boots it afresh and confirms it. The caller should `record` the outcome.

        A job on the board is a reason to refuse, before anything is written, unless:

        - `keep_run` is true, or true of that job, and the build can go on with the job. `keep_own`
          is the same for any endless job, unless `force` is given.
        - `force` is given. A copy is saved first, and the job is destroyed last: after the build
          has booted, what the command `needs` has been found to fit, and the block has ended.

        If anything fails until then, the block included, the job's old firmware is put back.
        `restore` is written once the block has ended. `host_build` makes the same source for a
        virtual board, on which a build for silicon can be tried before it is flashed.
        """

        def keep(job: FlashJob) -> bool:
            if keep_own and not force and job.state == "endless":
                return True
            return keep_run(job) if callable(keep_run) else keep_run

        installation = Installation(
            self.name, build, self._log_progress, force, keep, keep_run is True, restore, host_build
        )
        self.speaks_protocol, self._needs_psram = True, bool(needs and needs.psram)
        self.connection.link.psram_is_optional = build.psram_is_optional

        def ask_firmware() -> None:
            if self.answers():
                is_endless = self.client.status().job == "endless"
                keeping = bool(keep_run) or (keep_own and is_endless and not force)
                self._refuse_without_a_reset(installation, keeping, needs)

        with self._installed(installation, ask_firmware):
            discard_test_job(self.client)
            destroys = self._judge_job(installation, needs)
            yield self.identity
        if not destroys or installation.moves_store:
            self._erase_unseen_job(installation)
        if restore and installation.store:
            self._log_progress("writing the saved job")
            with self.connection.stopped(self._loader_log()) as flash:
                restore.write_to(flash, installation.store.offset)
            self._confirm()
            if self.client.status().job == "unknown":
                raise guard.stranded(restore.job)
        elif destroys:
            self._log_progress("destroying the stored run, as --force asks")
            guard.destroy_run(self.client)
            self.reboot()

    def provision_printing(
        self, build: Build, *, force: bool, baud: int, recognises: Callable[[bytes], bool]
    ) -> None:
        """Flashes and boots firmware that only prints, and so knows nothing of a stored job."""
        installation = Installation(self.name, build, self._log_progress, force)
        self.speaks_protocol = False

        def only_prints(log: bytes) -> bool:
            booted = elf_sha(log)
            return bool(booted and build.build_id.startswith(booted)) or recognises(log)

        def ask_firmware() -> None:
            try:
                if self.answers(only_prints):
                    self._refuse_without_a_reset(installation, keeping=False, needs=None)
            finally:
                self.connection.baud = baud

        with self._installed(installation, ask_firmware):
            pass
        self._erase_unseen_job(installation)

    def answers(self, only_prints: Callable[[bytes], bool] | None = None) -> bool:
        """Returns whether working firmware of our protocol version answers."""
        try:
            if answered := self.ping(only_prints=only_prints) is not None:
                discard_test_job(self.client)
            return answered
        except FirmwareError:
            return False
        except UnavailableError as error:
            if error.cause == "wrong-board" and self.is_sound_virtual:  # its firmware is wrong
                return False
            raise

    @contextlib.contextmanager
    def _installed(
        self, installation: Installation, ask_firmware: Callable[[], None]
    ) -> Iterator[None]:
        """Flashes and confirms the build, and undoes that if the block raises."""
        self._installation, self.build = installation, installation.build
        self.client.exchange.elf = installation.build.elf
        try:
            try:
                ask_firmware()
                if self._can_only_reboot(installation):
                    installation.checked = self._verified = self.has_installed = True
                    self.reboot()
                else:
                    self._flash(FlashOptions())
                    self._confirm()
            except BenchError as trouble:
                self._try_remedies(trouble)
            yield
        except HilError:
            self._put_firmware_back(installation)
            raise
        except KeyboardInterrupt:
            if installation.overwritten and installation.job:
                self._log_recovery_hint(installation.job)
            raise
        installation.overwritten = []

    def _refuse_without_a_reset(
        self, installation: Installation, keeping: bool, needs: Needs | None
    ) -> None:
        """Refuses what the running firmware's answers are enough to refuse, so that its job is not
        disturbed. If the board is to be reset after all, the job first writes a checkpoint."""
        status = self.client.status()
        if not status.guarded or status.job == "unknown":  # only the flash shows whose job that is
            return
        if keeping and status.readable:
            if not installation.has_learner(learner := self.identity.learner):
                raise guard.cannot_keep(f"it is not a build of {learner}")
        elif not installation.force:
            guard.refuse_if_guarded(status)
        elif needs:
            with contextlib.suppress(RefusedError):  # another learner cannot plan this job
                guard.refuse_if_too_large(self.client, self.identity, needs)
        if status.job == "endless" or (status.job == "unfinished" and status.working):
            with contextlib.suppress(FirmwareError):  # a job that has failed cannot
                self.client.at_step_end("checkpoint", {})

    def _can_only_reboot(self, installation: Installation) -> bool:
        """A port with no reset lines cannot reach the ROM loader. That does not matter if the build
        is running already, and there is nothing to save or to write."""
        running = self._identity and self._identity.build == installation.build.build_id
        if not (running and self.speaks_protocol) or self.connection.can_reset:
            return False
        status = self.client.status()
        reads_flash = status.guarded and (installation.force or not status.readable)
        return not (reads_flash or installation.restore or installation.writes_store)

    def _judge_job(self, installation: Installation, needs: Needs | None) -> bool:
        """Asks the new firmware about the job. Returns whether the job is to be destroyed."""
        status, job = self.client.status(), installation.job
        if installation.keeps_job:
            if not status.readable:
                raise guard.cannot_keep(guard.CANNOT_READ)
        elif job and not job.guarded:
            if status.job == "unknown":  # the new firmware would guard it for ever
                guard.destroy_run(self.client)
        elif status.guarded and installation.force:
            if needs:
                guard.refuse_if_too_large(self.client, self.identity, needs)
            return True
        return False

    def _erase_unseen_job(self, installation: Installation) -> None:
        if not installation.saved_copy:
            return
        self._log_progress("destroying the stored run, as --force asks")
        with self.connection.stopped(self._loader_log()) as flash:
            self.log.move_to(self._loader_log())
            installation.erase_job(flash)
        self._confirm()

    def _put_firmware_back(self, installation: Installation) -> None:
        if not (installation.overwritten and installation.job):
            return
        self._log_progress("putting the board's earlier firmware back")
        self._verified, self._identity, self.build = False, None, None
        try:
            with self.connection.stopped(self._loader_log()) as flash:
                flash.write(installation.overwritten)
        except BenchError:
            self._log_recovery_hint(installation.job)

    def _log_recovery_hint(self, job: FlashJob) -> None:
        self._log_progress(
            f"The board may be half flashed. Its job is safe: {guard.recovery_hint(job)}."
        )

    def reboot(self) -> None:
        """Restarts the firmware by its own command, which needs no reset line."""
        self.client.exchange.check()
        if not self.speaks_protocol:
            self._restart()
            self._confirm()
            return
        self.connection.link.clear()
        boot = self.identity.boot
        # The reply may be lost in the restart. The handshake shows whether there was one.
        with contextlib.suppress(PortLostError, SilenceError):
            boot = self.client.request("reboot").text("boot")
        self._confirm(not_boot=boot)

    def recover(self, trouble: BenchError) -> None:
        """Brings the board back, freshly booted, after trouble in mid-run. Raises if it cannot."""
        self._recoveries += 1
        if self._recoveries > _MAX_RECOVERIES:
            raise trouble
        if trouble.cause == "unplug" and self._reopening not in self._remedies:
            # Reopening comes first, because a reset would erase the reason why the port vanished.
            self._remedies.insert(0, self._reopening)
        self._try_remedies(trouble)
        try:
            self.reboot()
            discard_test_job(self.client)
        except BenchError as again:
            self.recover(again)

    def record(self, outcome: HilError | None) -> None:
        """Counts the run for or against quarantine. A busy or guarded board counts for neither."""
        if not isinstance(outcome, UnavailableError):
            self.claimed.record(str(outcome) if isinstance(outcome, BenchError) else None)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        try:
            yield
        except HilError as error:
            self.record(error)
            raise
        self.record(None)

    def _try_remedies(self, trouble: BenchError) -> None:
        """Tries remedies until the build is confirmed, the gentlest first, each once a session."""
        first, absent = trouble, False
        while self._remedies and _worth_retrying(trouble):
            self.connection.refuse_if_shared()
            what, remedy = self._remedies.pop(0)
            stuck_in_loader = trouble.cause == "download-mode" and remedy == self._reopen
            if stuck_in_loader or (absent and remedy != self._power_cycle):
                continue
            note = f"{trouble.cause or 'trouble'}: {what}, after: {trouble}"
            self._log_progress(f"recovering from: {trouble}")
            try:
                remedy(trouble)
                self._confirm()
            except _NoSwitchError:
                break
            except BenchError as error:
                self._retries.append(note)
                trouble, absent = error, not self._present()
            else:
                self._retries.append(note)
                self._log_progress(what)
                return
        if absent and first.cause == "unplug":
            raise PortLostError(f"the port vanished, and did not return. {trouble}", cause="unplug")
        # A dead port silences the loader too, and the advice to press BOOT would then mislead.
        raise first if (first.cause, trouble.cause) == ("silent", "loader") else trouble

    def _present(self) -> bool:
        try:
            self.claimed.locate()
        except BenchError:
            return False
        return True

    def _reopen(self, _: BenchError) -> None:
        self.connection.open()
        if not self._verified:
            self._flash(FlashOptions(enter=False))
            return
        if not self.speaks_protocol:  # what it printed meanwhile is lost
            self._restart()
            return
        before = self._identity
        after = self.ping(BOOT_S)
        if after is None:
            raise BenchError("the board is silent on the reopened port.", cause="silent")
        if before and after.boot != before.boot:  # a crash may be why the port went away
            reason = unexpected_reboot(after.reset)
            if reason.cause != "reset":
                raise reason

    def _reset(self, trouble: BenchError) -> None:
        self._restart(stuck_in_loader=trouble.cause == "download-mode")

    def _restart(self, *, stuck_in_loader: bool = False) -> None:
        if self._verified and not stuck_in_loader:
            with self.connection.resetting() as port, contextlib.suppress(*PORT_ERRORS):
                if pulse_reset(port):
                    return
        self._flash(FlashOptions(watchdog_reset=stuck_in_loader))

    def _power_cycle(self, _: BenchError) -> None:
        self.connection.close()
        if not self.claimed.power_cycle():
            raise _NoSwitchError
        self.connection.usb_seemed_dead = False
        self._flash(FlashOptions())

    def _loader_log(self) -> SerialLog:
        if self._flash_log is None:
            self._flash_log = SerialLog(self.log.path.with_suffix(".flash.log"))
        return self._flash_log

    def _flash(self, options: FlashOptions) -> None:
        installation = self._installation
        assert installation is not None
        self._verified, self._identity = False, None
        with self.connection.stopped(self._loader_log(), options) as flash:
            if not self._flashed_before:  # the serial log is to hold only the build under test
                self.log.move_to(self._loader_log())
            self.mac, self._flashed_before = flash.mac, True
            written_bytes = installation.write(flash, rewrite=options.rewrite)
        self._verified = self.has_installed = True
        if written_bytes:
            self._log_progress(f"flashed {written_bytes:,} bytes")
        else:
            self._log_progress("the board already holds this build")

    def _handshake(self, not_boot: str | None) -> Identity:
        try:
            return self.connection.handshake(not_boot=not_boot)
        except BenchError as trouble:
            # A virtual board has no cable or supply to blame, unless a fault was injected.
            if trouble.cause == "silent" and self.is_sound_virtual:
                raise hang(self.log.recent()) from None
            raise
        except FirmwareError as failure:
            caveat = self.build and boot_caveat(self.build.idf_version)
            if caveat and not reached_app_main(self.log.recent()):
                failure.args = (f"{failure}\n{caveat}",)
            raise

    def _confirm(self, not_boot: str | None = None) -> None:
        if self.speaks_protocol:
            self._identity = self._handshake(not_boot)
            booted = self._identity.build
        else:
            booted = self.connection.await_boot()
        compared = None if self.speaks_protocol else len(booted)
        if self.build and booted != self.build.build_id[:compared]:
            raise BenchError(
                f"flashed build {self.build.build_id[:12]}, but build {booted[:12]} "
                "booted. Erase the firmware with `esptool erase-region 0 0x110000`, which spares "
                "a stored run, and try again.",
                cause="stale-flash",
            )
        if self._needs_psram and not self.identity.psram_bytes:
            raise FirmwareError(
                "psram: the firmware booted without PSRAM. Use an N16R8 module, and a build with "
                "CONFIG_SPIRAM_MODE_OCT.",
                cause="psram",
            )


class _NoSwitchError(Exception):
    """The board has no power switch."""


def _worth_retrying(trouble: BenchError) -> bool:
    """Retrying does not help a weak supply, and a brownout loop can end in a lasting hang."""
    return not isinstance(trouble, UnavailableError) and trouble.cause != "brownout"
