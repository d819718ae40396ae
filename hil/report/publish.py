"""Writing a run's files. This is on the way out of every run, a cancelled one too."""

from pathlib import Path

from hil.errors import UsageError
from hil.paths import write_atomically
from hil.report.github import tell_github
from hil.report.junit import junit_xml
from hil.report.markdown import summary_markdown
from hil.report.model import Results
from hil.report.page import report_html
from hil.report.store import RESULTS_NAME, results_json


def publish(results: Results, out: Path) -> None:
    """The files that matter most come first, in case the run is killed on its way out."""
    make_folder(out)
    write_atomically(out / RESULTS_NAME, results_json(results))
    write_atomically(out / "junit.xml", junit_xml(results))
    summary = summary_markdown(results)
    write_atomically(out / "summary.md", summary)
    tell_github(results, summary)
    write_atomically(out / "report.html", report_html(results, out))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot create {folder}: {error.strerror}. Give --out a folder that you can write."
        ) from error
