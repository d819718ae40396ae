"""The phrases that all reports share for the verdict, the board and what went wrong."""

from collections import Counter

from hil.report.figures import row
from hil.results.crash import Crash, StackFrame
from hil.results.kinds import BoardKind
from hil.results.model import (
    ASSEMBLY,
    LEFT_TO_VIRTUAL,
    REGRESSION,
    TEXT,
    BoardResult,
    Case,
    CodeCoverage,
    Results,
)

VERDICTS = {"passed": "PASSED", "failed": "FAILED", "error": "NO VERDICT"}
NO_BOARDS = "No board gave a result."
PROVISIONAL = "a provisional limit, not yet set from a run on silicon"
MAX_LISTED = 50  # the most failures, frames, retries or warnings listed for a board
_MAX_NAMED = 6  # the most checks or limits named as missing for one reason
_GAPS = {"check": "not run", "limit": "limits", "code": "not exercised"}

_CLOCKS = {
    "measured": "times are measured on the chip",
    "host-cpu": "times are host CPU time, and say nothing about silicon",
    "instructions": "times come from instruction counts, not from silicon",
    "unverified": "times are not known to be silicon's, and are not judged",
    "": "it gave no times",
}


def verdict(judged: Results | BoardResult) -> str:
    return VERDICTS[judged.verdict] + ", in part" * (judged.partial and judged.verdict == "passed")


def kind_label(board: BoardResult) -> str:
    return BoardKind.named(board.kind).label


def learner_of(board: BoardResult) -> str:
    """Returns the learner's name, or "" for the default text model."""
    return "" if board.learner == TEXT else board.learner


def learners(results: Results) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(learner_of, results.boards))))


def clock_label(board: BoardResult) -> str:
    return _CLOCKS.get(board.clock, "times are on an unknown clock")


def tally(board: BoardResult) -> str:
    counts = Counter[str](case.outcome for case in reported_cases(board))
    counts.update(gap.kind for gap in board.not_checked)
    words = {"failed": "failed", "error": "in error", "passed": "passed", "skipped": "skipped"}
    words["check"] = "not run"
    return ", ".join(f"{counts[key]} {word}" for key, word in words.items() if key in counts)


def headline(results: Results) -> str:
    """Returns the sentence that follows the verdict. It holds no untrusted text."""
    return " ".join([_count(results), *caveats(results)])


def caveats(results: Results) -> list[str]:
    boards = results.boards
    found = ["This is a partial run."] * results.partial
    if limits := {g.name for board in boards for g in board.not_checked if g.kind == "limit"}:
        found.append(f"Limits not measured: {len(limits)}.")
    ran = [board for board in boards if board.clock]
    if ran and all(any(gap.name == ASSEMBLY for gap in board.not_checked) for board in ran):
        found.append("No assembly ran.")
    left = [{g.name for g in board.not_checked if g.reason == LEFT_TO_VIRTUAL} for board in ran]
    if left and (everywhere := set.intersection(*left)):
        found.append(f"Checks left to the virtual board: {len(everywhere)}.")
    return found


def _count(results: Results) -> str:
    boards = results.boards
    if not boards:
        return NO_BOARDS
    kinds = ", ".join(dict.fromkeys(map(kind_label, boards)))
    if len(boards) == 1:
        return f"Checks: {tally(boards[0])} ({kinds})."
    counts = Counter[str](board.verdict for board in boards)
    words = {"failed": "failed", "error": "without a verdict", "passed": "passed"}
    parts = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if key in counts)
    return f"{len(boards)} boards: {parts} ({kinds})."


def origin(results: Results) -> str:
    if results.commit is None:
        return "no commit"
    branch = f" on {results.branch}" if results.branch else ""
    return results.commit[:10] + branch + (", with uncommitted changes" if results.dirty else "")


def reported_cases(board: BoardResult) -> tuple[Case, ...]:
    """Returns the board's cases, plus one for the verdict if none of them shows it."""
    if board.verdict == "passed" or any(case.outcome == board.verdict for case in board.cases):
        return board.cases
    if board.verdict == "error":
        message = "no check ran to its end on this board. Read its log, or run `hil doctor`."
        return (*board.cases, Case(name="result", outcome="error", message=message))
    missed = "; ".join(
        f"{each.name} is {row(each).value}, and its limit is {row(each).limit}"
        for each in board.measurements
        if not each.passed
    )
    return (*board.cases, Case(name="budgets", outcome="failed", message=missed))


def problems(board: BoardResult) -> list[Case]:
    """Returns failures, then errors. Cases with the same message are merged."""
    alike: dict[object, list[Case]] = {}
    for case in reported_cases(board):
        if case.outcome in ("failed", "error"):
            alike.setdefault((case.outcome, case.cause, case.message or case), []).append(case)
    found = [
        first.model_copy(update={"name": f"{first.name} and {len(rest)} more"}) if rest else first
        for first, *rest in alike.values()
    ]
    return sorted(found, key=lambda case: case.outcome == "error")


def problem_title(case: Case) -> str:
    return f"{case.name} ({case.cause})" if case.cause else case.name


def crash_of(board: BoardResult) -> Crash | None:
    return board.crash if board.crash and board.crash.cause != "clean" else None


def backtrace(crash: Crash) -> str:
    return "\n".join(map(_frame, crash.backtrace[:MAX_LISTED]))


def crash_text(crash: Crash) -> str:
    fix = f"Fix: {crash.fix}" if crash.fix else ""
    parts = (f"{crash.cause}: {crash.summary}", fix, *crash.evidence[:MAX_LISTED], backtrace(crash))
    return "\n".join(filter(None, parts))


def has_regressed(board: BoardResult) -> bool:
    return any(case.cause == REGRESSION for case in board.cases)


def notes(board: BoardResult, *, unchecked: bool = True) -> list[tuple[str, str]]:
    """Returns labelled notes, which did not decide the verdict but are worth reading."""
    found = [("injected fault", board.fault)] if board.fault else []
    found += [("retried", retry) for retry in board.retries[:MAX_LISTED]]
    found += [("warning", warning) for warning in board.warnings[:MAX_LISTED]]
    return found + _unchecked(board)[:MAX_LISTED] * unchecked


def _unchecked(board: BoardResult) -> list[tuple[str, str]]:
    alike: dict[tuple[str, str], list[str]] = {}
    for case in board.cases:
        if case.outcome == "skipped":
            alike.setdefault(("skipped", case.message.partition("\n")[0]), []).append(case.name)
    for gap in board.not_checked:
        alike.setdefault((_GAPS[gap.kind], gap.reason), []).append(gap.name)
    found = []
    for (label, reason), names in alike.items():
        most = MAX_LISTED if reason == LEFT_TO_VIRTUAL else _MAX_NAMED
        more = f" and {len(names) - most} more" if names[most:] else ""
        found.append((label, f"{', '.join(names[:most])}{more} ({reason})"))
    return found


def _frame(frame: StackFrame) -> str:
    place = f" at {frame.file}" + (f":{frame.line}" if frame.line else "") if frame.file else ""
    return f"0x{frame.address:08x} {frame.function or '?'}{place}"


def coverage(found: CodeCoverage) -> str:
    return (
        f"The run executed {found.lines_percent:g}% of the lines and {found.branches_percent:g}% "
        f"of the branches. coverage.html shows which."
    )
