"""One board's run: its session, and the result so far."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hil.bench.guard import Needs
from hil.bench.leftovers import guards_a_run
from hil.bench.session import Session, connect
from hil.board import Board
from hil.errors import BenchError, FirmwareError, HilError, UsageError
from hil.prints.learner import PrintsLearner
from hil.prints.listening import Listening
from hil.prints.series import curves
from hil.prints.transcript import Transcript
from hil.protocol.replies import Identity
from hil.results.kinds import BoardKind
from hil.results.model import BoardResult
from hil.results.progress import Log
from hil.runner.assignment import Assignment
from hil.runner.blame import Suspects, blame
from hil.runner.messages import Changes
from hil.runner.outcomes import case_for
from hil.virtual.serve import ServedChip


@dataclass(frozen=True)
class Listener:
    log: Log  # prints a line that stays
    progress: Log  # prints a line that the next one replaces
    result: Callable[[Changes], None]


def _runs_at_full_speed(session: Session) -> bool:
    chip = session.claimed
    on_host = session.identity.kind == BoardKind.VIRTUAL and session.is_sound_virtual
    return on_host and isinstance(chip, ServedChip) and not chip.status().paced


class Run(contextlib.ExitStack):
    """The state of one board's run. Closing it frees the board."""

    def __init__(self, assignment: Assignment, listener: Listener) -> None:
        super().__init__()
        self.assignment = assignment
        self.listener = listener
        self.result = assignment.blank_result()
        self.session: Session | None = None
        self.identity: Identity | None = None  # set once the build is confirmed
        self.fatal: HilError | None = None  # an error after which no test can be trusted
        self.transcript: Transcript | None = None  # only for firmware that only prints
        self.has_run_users_test = False
        self._board: Board | None = None

    @property
    def started(self) -> bool:
        return self._board is not None

    def board(self) -> Board:
        """Returns the board. The first call locks it, flashes it and confirms the build."""
        if self._board is None:
            if self.fatal:  # a second try would wait for the lock that the first one holds
                raise self.fatal
            try:
                session = self._provision()
            except HilError as error:
                self.stop_for(blamed := self.blame(error) or error)
                raise blamed from None
            own = self.assignment
            session.client.workers = own.request.workers
            self._board = Board(session, own.job, own.data, self.listener.progress, own.learner)
        return self._board

    def _provision(self) -> Session:
        assignment, request = self.assignment, self.assignment.request
        target = dataclasses.replace(request.boards, board=assignment.name).target()
        self.session = session = self.enter_context(
            connect(target, self.listener.log, log_path=assignment.log, wait_s=request.boards.wait)
        )
        self.record(log=assignment.log.name)
        learner, job, data = assignment.learner, assignment.job, assignment.data
        if isinstance(learner, PrintsLearner):
            build, baud = assignment.build, learner.table.baud
            session.provision_printing(
                build, force=request.force, baud=baud, recognises=learner.recognises
            )
            self.record(clock=assignment.kind.clock, mac=session.mac)
            return session
        needs = Needs(job, data, request.command == "smoke", learner.needs_psram)
        with session.installing(
            assignment.build, force=request.force, needs=needs if learner.trains else None
        ) as identity:
            self.identity = identity
            self.record(kind=identity.kind, clock=identity.clock, mac=identity.mac)
            if _runs_at_full_speed(session):
                session.client.exchange.hang_s = assignment.budgets.effort.hang_s
            learner.confirm(session.client, identity, job, data)
        return session

    def printed(self) -> Transcript:
        """Returns the output of firmware that only prints. The first call records the whole run."""
        learner = self.assignment.learner
        if not isinstance(learner, PrintsLearner):
            raise UsageError("the `printed` fixture needs a [prints] table in hil.toml. Add one.")
        if self.transcript is None:
            self.board()
            assert self.session is not None
            self.transcript = learner.transcript(self.assignment.budgets)
            try:
                Listening(self.session, learner.table, self.transcript).run(self.listener.progress)
            finally:
                self.record(**curves(self.transcript))
        return self.transcript

    def record(self, **fields: Any) -> None:
        """Set fields of the BoardResult. Those that many tests add to are appended."""
        if unknown := fields.keys() - BoardResult.model_fields.keys():
            raise TypeError(f"a board's result has no {', '.join(unknown)}")
        if self.session:
            fields["retries"] = self.session.retries
        changes = Changes(fields)
        self.result = changes.applied_to(self.result)
        self.listener.result(changes)

    def drop_limit(self, name: str) -> None:
        """Removes a default limit that turns out not to apply."""
        budgets = self.assignment.budgets
        limits = {other: limit for other, limit in budgets.limits.items() if other != name}
        budgets = dataclasses.replace(budgets, limits=limits)
        self.assignment = dataclasses.replace(self.assignment, budgets=budgets)

    def blame(self, error: Exception, *, in_users_test: bool = False) -> FirmwareError | None:
        """Returns the firmware's failure, if that is what an error of another kind comes to."""
        if isinstance(error, FirmwareError) or not (self.session and self.session.has_installed):
            return None
        choice = self.assignment.request.settings
        suspects = Suspects(
            hardware=in_users_test or not self.session.is_sound_virtual,
            job=self.session.speaks_protocol and self._holds_users_job(self.session),
            settings=in_users_test or bool(choice.given.keys() - {"seed"}),
            code=choice.chosen.project is not None,
        )
        return blame(error, suspects)

    def _holds_users_job(self, session: Session) -> bool:
        with contextlib.suppress(HilError):
            return self.has_run_users_test and guards_a_run(session.client)
        return False

    def stop_for(self, error: HilError) -> None:
        self.fatal = self.fatal or error
        if crash := getattr(error, "crash", None):
            self.record(crash=crash)

    def recover(self) -> bool:
        """Tries to recover from a bench fault, and returns whether to run every test again. A run
        in which a test has failed is never repeated."""
        trouble = self.fatal
        if not isinstance(trouble, BenchError) or self.result.verdict == "failed":
            return False
        if self.session is None or self._board is None:
            return False  # the board never came up, and every remedy has been tried
        if not self.session.speaks_protocol:
            # The firmware cannot report its reset reason, so a retry could hide a crash.
            return False
        try:
            self.session.recover(trouble)
        except HilError as error:
            if error is not trouble:
                self.fatal = None
                self.stop_for(error)
                self.record(cases=[case_for("recovery", error)])
            return False
        kept = {name: getattr(self.result, name) for name in ("kind", "clock", "mac", "log")}
        self.result, self.fatal = self.assignment.blank_result(), None
        self.listener.result(Changes(vars(self.result), afresh=True))
        self.record(**kept)
        self._board.forget_run()
        return True

    def finish(self) -> None:
        """Call this when the tests have run to their end, and were not interrupted."""
        if self.session is None:
            return
        link = self.session.connection.link
        if link.baud.failed:
            note = f"the serial line did not hold {min(link.baud.failed)} baud"
            self.record(warnings=[f"{note}, so the run used a lower rate and took longer."])
        if damaged := link.damaged_frames:
            note = f"noisy-line: {damaged} frames arrived damaged, and were asked for again."
            self.record(warnings=[f"{note} Check the cable."])
        self.record()
        self.session.record(self.fatal)
