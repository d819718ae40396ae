"""Writes summary.md. Untrusted text is always set as code, which GitHub does not link or render."""

import re
from collections.abc import Iterator

from hil.report import figures, wording
from hil.report.findings import findings
from hil.report.untrusted import LINE_CHARS, MESSAGE_CHARS, block, line
from hil.results.model import REGRESSION, BoardResult, Measurement, Results

MAX_SUMMARY_BYTES = 900_000  # GitHub drops a step's summary of more than 1 MiB
_MAX_FINDINGS = 10  # the limit for a comment on a pull request
_MAX_CLASSES = 20  # A larger confusion matrix is only in report.html.
_ICONS = {"passed": "✅", "failed": "❌", "error": "⚠️"}
_STATUS = {"ok": "ok", "failed": "❌ failed", "missing": "❌ missing", "regressed": "❌ regressed"}


def summary_markdown(results: Results) -> str:
    kept, size = [], 0
    for paragraph in _paragraphs(results):
        size += len(paragraph.encode()) + 2
        if size > MAX_SUMMARY_BYTES:
            kept.append("The rest is too long for a summary: see report.html.")
            break
        kept.append(paragraph)
    return "\n\n".join(kept) + "\n"


def changes_markdown(results: Results) -> str:
    """Returns the verdict, what failed, and each changed figure beside the main branch's."""
    paragraphs = [
        f"### {_ICONS[results.verdict]} {wording.verdict(results)}",
        f"{wording.headline(results)} {_code(wording.origin(results))}",
        *(f"- {_code(finding.title)}" for finding in findings(results)[:_MAX_FINDINGS]),
    ]
    for board in results.boards:
        rows = [row for each in board.measurements if (row := _change(each, board))]
        if all(each.baseline is None for each in board.measurements):
            paragraphs.append(f"{_code(board.name)} has no baseline yet.")
        elif rows:
            header = f"| {_code(board.name)} | main | now | change | |\n|---|--:|--:|--:|---|"
            paragraphs.append("\n".join([header, *rows[: wording.MAX_LISTED]]))
        else:
            paragraphs.append(f"No figure has changed on {_code(board.name)}.")
        paragraphs += [
            f"**Warning:** {_code(warning, MESSAGE_CHARS)}"
            for warning in board.warnings[:_MAX_FINDINGS]
        ]
    if any(map(wording.has_regressed, results.boards)):
        paragraphs.append(
            "If this is deliberate, download the job's results, run `hil baseline` on them, and "
            "commit `hil-baseline.toml`."
        )
    return "\n\n".join(paragraphs) + "\n"


def _change(measurement: Measurement, board: BoardResult) -> str:
    """Returns a table's row, or nothing if the figure is as on main, or is the host's own time."""
    on_main = measurement.trend[-1].value if measurement.trend else measurement.baseline
    host_time = measurement.nature == "timed" and board.clock == "host-cpu"
    unchanged = measurement.value == on_main and not measurement.regressed
    not_followed = on_main is None and measurement.nature == "untracked"
    if not_followed or host_time or unchanged:
        return ""
    row = figures.row(measurement.model_copy(update={"baseline": on_main}))
    before = "none" if on_main is None else figures.quantity(on_main, measurement.unit)
    cells = (_code(measurement.name), before, row.value, row.change, _STATUS[row.status])
    return f"| {' | '.join(cells)} |"


def _paragraphs(results: Results) -> Iterator[str]:
    yield f"## {_ICONS[results.verdict]} {wording.verdict(results)}"
    yield wording.headline(results)
    facts = (
        f"hil {results.command}", wording.learners(results), wording.origin(results),
        results.commit_subject,
    )  # fmt: skip
    yield " · ".join([*(_code(fact) for fact in facts if fact), f"{results.duration_s:.0f} s"])
    if results.coverage:
        yield wording.coverage(results.coverage)
    for warning in results.warnings[: wording.MAX_LISTED]:
        yield f"**Warning:** {_code(warning, MESSAGE_CHARS)}"
    if len(results.boards) > 1:
        yield _board_table(results)
    for finding in findings(results):
        heading = f"**{finding.outcome.capitalize()}** {_code(finding.title)}"
        heading += f" on {_code(finding.names)}"
        if len(finding.boards) > 1 or finding.output or finding.title.endswith(f"({REGRESSION})"):
            yield from (heading, _fenced(f"{finding.message}\n{finding.output}".strip()))
        else:
            yield f"{heading}\\\n{_code(finding.message, MESSAGE_CHARS)}"
    for board in sorted(results.boards, key=lambda board: board.verdict == "passed"):
        yield from _board(board)


def _board_table(results: Results) -> str:
    rows = [
        f"| {_code(board.name)} | {wording.kind_label(board)} | {_ICONS[board.verdict]} "
        f"{wording.verdict(board).lower()} | {wording.tally(board)} |"
        for board in results.boards
    ]
    return "\n".join(["| board | kind | verdict | checks |", "|---|---|---|---|", *rows])


def _board(board: BoardResult) -> Iterator[str]:
    yield f"### {_ICONS[board.verdict]} {_code(board.name)}: {wording.kind_label(board)}"
    if crash := wording.crash_of(board):
        yield "**Crash**"
        yield _fenced(wording.crash_text(crash))
    if notes := wording.notes(board):
        yield "\n".join(f"- {label}: {_code(note, MESSAGE_CHARS)}" for label, note in notes)
    if board.measurements:
        yield _measurements(board)
        yield f"On this board, {wording.clock_label(board)}."
    if any(each.provisional for each in board.measurements):
        yield f"† marks {wording.PROVISIONAL}."
    if 0 < len(board.confusion) <= _MAX_CLASSES:
        yield _confusion(board.confusion)
    if board.lockstep:
        yield f"Lock-step check: {_code(board.lockstep, MESSAGE_CHARS)}"
    if board.history:
        yield f"History: {_code(board.history, MESSAGE_CHARS)}"


def _confusion(matrix: tuple[tuple[int, ...], ...]) -> str:
    rows = [["true class, predicted", *range(len(matrix))], ["---", *["--:"] * len(matrix)]]
    rows += [[f"**{actual}**", *counts] for actual, counts in enumerate(matrix)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _measurements(board: BoardResult) -> str:
    rows = [
        "| measurement | value | limit | headroom | change | |",
        "|---|--:|--:|--:|--:|---|",
    ]
    for each in board.measurements:
        row = figures.row(each)
        limit = figures.typeset(row.limit) + " †" * each.provisional
        cells = (_code(each.name), row.value, limit, row.headroom, row.change, _STATUS[row.status])
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def _code(text: str, limit: int = LINE_CHARS) -> str:
    shown = line(text, limit)
    if not shown or "|" in shown:
        # A bar ends a table's cell even inside backticks, and parsers differ on how to escape it.
        spelled = re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", shown)
        return f"<code>{spelled}</code>"
    ticks = "`" * (_longest_ticks(shown) + 1)
    return f"`{shown}`" if len(ticks) == 1 else f"{ticks} {shown} {ticks}"


def _fenced(text: str) -> str:
    shown = block(text)
    fence = "`" * max(3, _longest_ticks(shown) + 1)
    return f"{fence}text\n{shown}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
