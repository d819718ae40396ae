"""Whatever a board prints stays text, in every report."""

import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from hil.report.github import annotations
from hil.report.markdown import MAX_SUMMARY_BYTES, summary_markdown
from hil.report.store import load_results
from hil.report.terminal import print_results

PIECES = [
    *("\x1b[2J", "\x1b]0;x\x07", "\x00", "\x9b", "\r", "\n", "\r\n", "\u2028", "\u200b", "\u202e"),
    *("::error::x", "::", ":", "##[error]", "#", "[", "%0A", ",", " ", "\t", "x" * 70, "[red]"),
    *("<img src=x>", "</pre>", "]]>", "&amp;", '"', "'", "`", "```", "|", "\\", "[a](b)", "**a**"),
]
TEXTS = st.one_of(
    st.binary(max_size=60).map(lambda data: data.decode(errors="surrogateescape")),
    st.binary(max_size=60).map(lambda data: data.decode("latin-1")),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join),
).filter(str.strip)
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


class Outline(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


def rendered(markdown):
    return Outline(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def terminal(results, width=80):
    console = Console(file=io.StringIO(), width=width, force_terminal=False)
    print_results(results, console)
    return console.file.getvalue()


def runner_obeys(line):
    return line.replace("\u200b", "").lstrip().startswith("::") or "##[" in line


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(text=TEXTS)
@example(text="".join(PIECES))
@example(text="".join(PIECES).replace("|", ""))
@example(text="".join(map(chr, range(256))) + "\ud800\uffff")
def test_any_bytes_stay_text(make, publish_to, text):
    results = make.saying(text)
    plain, out = publish_to(make.saying("x"), "plain"), publish_to(results)

    assert len(ElementTree.parse(out / "junit.xml").findall("*/testcase")) == 6
    assert load_results(out).verdict == "failed"
    summary, page = (out / "summary.md").read_text(), (out / "report.html").read_text()
    assert rendered(summary).tags == rendered((plain / "summary.md").read_text()).tags
    assert Outline(page).tags == Outline((plain / "report.html").read_text()).tags

    shown, commands = terminal(results), list(annotations(results))
    assert not any(map(runner_obeys, shown.splitlines()))
    for command in commands:
        assert re.fullmatch(r"::(error|warning) title=[^:,\n]*::[^\n]*", command)
        assert "##[" not in command
    assert not CONTROLS.search(summary + page + shown + "".join(commands))


def test_wrapping_cannot_bring_a_command_to_the_start_of_a_line(make):
    for filler in range(70, 82):
        board = make.board(warnings=("x" * filler + "::error::a ::error::b",))
        assert not any(map(runner_obeys, terminal(make.results(board)).splitlines()))


@pytest.mark.parametrize("text", ["a|b \\| <i>", "`a` ``b`` <i>&amp;", "[red]*a*[/] @b #1 $x$"])
def test_escaping_does_not_change_what_is_read(make, publish_to, text):
    results = make.saying(text)
    out = publish_to(results)
    assert f"warning: {text}" in rendered((out / "summary.md").read_text()).text
    assert f"warning {text}" in Outline((out / "report.html").read_text()).text
    assert f"warning: {text}" in terminal(results)


def test_long_text_is_bounded_and_keeps_both_ends(make, publish_to):
    results = make.saying("first " + "\x00" * 50_000 + " last")
    out = publish_to(results)
    texts = [(out / name).read_text() for name in ("junit.xml", "summary.md", "report.html")]
    for text in (*texts, terminal(results), "".join(annotations(results))):
        assert len(text) < 250_000
        assert "first" in text
        assert "last" in text


def test_a_summary_stays_within_what_github_takes(make):
    board = make.board(warnings=["|" * 1000] * 50)
    summary = summary_markdown(make.results(*[board] * 8))
    assert len(summary.encode()) < MAX_SUMMARY_BYTES + 100 < 2**20
    assert summary.endswith("see report.html.\n")
