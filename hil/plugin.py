"""The pytest plugin: `pytest -p hil.plugin --bench virtual`. With no board named, it opens none."""

import sys
from collections.abc import Generator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from hil.errors import HilError, UsageError
from hil.files.escaping import GuardedStream, inert
from hil.files.paths import PACKAGE
from hil.project.choices import BoardChoice, BuildChoice, JobChoice, option_specs, scan_learner
from hil.project.learners import DEFAULT, built_in, choose
from hil.protocol.settings import SettingSpec

if TYPE_CHECKING:
    from hil.runner.run import Run

_OWN_RUN = pytest.StashKey["Run"]()
_VALUED: dict[str, Any] = {
    "bench": str, "board": str, "fault": str, "wait": float, "build": Path, "firmware": Path,
    "budgets": Path, "out": Path, "test-timeout": float,
}  # fmt: skip
_FLAGS = ("paced", "force", "c-kernels")
_ALWAYS = ("corpus", "seed", "steps", "batch", "lr", "width", "context", "compact")


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("hil", "esp-train-hil: these, and --port, are as for `hil run`")
    for name, kind in _VALUED.items():
        group.addoption(f"--{name}", dest=_dest(name), type=kind, metavar=name.upper())
    for name in _FLAGS:
        group.addoption(f"--{name}", dest=_dest(name), action="store_true")
    for spec in option_specs(built_in(DEFAULT)):
        if spec.name in _ALWAYS:
            _add_setting(parser, spec)
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        _add_learner_options(parser, sys.argv)  # a conftest loaded this, too late for the next hook


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield
    _add_learner_options(parser, args)


def _add_learner_options(parser: pytest.Parser, args: Sequence[str]) -> None:
    """Adds the learner's options. This runs last, so that a user's own option keeps its name."""
    groups = (*parser._groups, parser._anonymous)
    taken = {name for group in groups for option in group.options for name in option.names()}
    for name, kind in {"project": Path, "learner": str}.items():
        if f"--{name}" not in taken:
            parser.getgroup("hil").addoption(f"--{name}", dest=_dest(name), type=kind)
    ours = [word for word in args if word.partition("=")[0] not in taken]
    try:
        learner = choose(*scan_learner(ours)).learner
    except HilError:
        return  # it is raised again if a board is named
    for spec in option_specs(learner):
        if spec.flag not in taken:
            _add_setting(parser, spec)


def _add_setting(parser: pytest.Parser, spec: SettingSpec) -> None:
    how: dict[str, Any] = {"action": "store_true"} if spec.kind is bool else {"type": spec.parse}
    dest, text = _dest(f"job_{spec.name}"), spec.help.replace("%", "%%")
    parser.getgroup("hil").addoption(spec.flag, dest=dest, default=None, help=text, **how)


def _dest(option: str) -> str:
    return f"hil_{option.replace('-', '_')}"


def pytest_configure(config: pytest.Config) -> None:
    from hil.runner import fixtures
    from hil.runner.hooks import RunHooks
    from hil.runner.time_limit import MARKER

    config.pluginmanager.register(fixtures)
    config.addinivalue_line("filterwarnings", "ignore:record_xml_attribute is an experimental")
    config.addinivalue_line("markers", f"{MARKER}(seconds): how long a test may keep the board")
    hooks = next((p for p in config.pluginmanager.get_plugins() if isinstance(p, RunHooks)), None)
    if hooks is None and (config.getoption("hil_bench") or config.getoption("port", None)):
        hooks = RunHooks(_own_run(config))
        config.pluginmanager.register(hooks)
    if hooks:
        config.pluginmanager.register(hooks.accounting)
        config.stash[fixtures.RUN] = hooks.run


def _own_run(config: pytest.Config) -> "Run":
    """Creates the run when pytest was started by hand, and not by `hil run`."""
    from hil.runner.assignment import RunRequest, assign
    from hil.runner.run import Listener, Run

    def chosen(choice: Any) -> Any:
        names = {f.name: "port" if f.name == "port" else f"hil_{f.name}" for f in fields(choice)}
        values = {name: config.getoption(option, None) for name, option in names.items()}
        return choice(**{name: value for name, value in values.items() if value is not None})

    def job_choice() -> JobChoice:
        choice = JobChoice({}, *(config.getoption(_dest(n), None) for n in ("project", "learner")))
        names = [spec.name for spec in option_specs(choice.chosen.learner)]
        values = {name: config.getoption(_dest(f"job_{name}"), None) for name in names}
        return choice.changed(**{name: v for name, v in values.items() if v is not None})

    try:
        if sys.flags.optimize:
            raise UsageError("-O and PYTHONOPTIMIZE strip the checks' assertions. Leave them out.")
        request = RunRequest(
            "run", chosen(BoardChoice), job_choice(), chosen(BuildChoice),
            out=config.getoption("hil_out") or Path("results"),
            budgets=config.getoption("hil_budgets"), force=config.getoption("hil_force"),
            test_timeout_s=config.getoption("hil_test_timeout"),
        )  # fmt: skip
        (assignment,) = assign(request, [request.boards.target()], _log)
    except HilError as error:
        pytest.exit(inert(str(error)), returncode=error.exit_code)
    _expand_generic_suite(config, assignment.suite)
    run = Run(assignment, Listener(log=_ignore, progress=_ignore, result=_ignore))
    config.add_cleanup(run.close)
    config.stash[_OWN_RUN] = run
    return run


def _expand_generic_suite(config: pytest.Config, files: list[Path]) -> None:
    """Makes `pytest hil/suite` run all of the learner's tests."""
    config.args = [
        str(each)
        for arg in config.args
        for each in (files if Path(arg).resolve() == PACKAGE / "suite" else [arg])
    ]


def _log(line: str) -> None:
    print(inert(line), file=sys.stderr)


def _ignore(_: object) -> None:
    """Drops a message, since pytest shows its own progress."""


def pytest_sessionstart(session: pytest.Session) -> None:
    """Escapes pytest's own output too, because a failure's report quotes the board."""
    if _OWN_RUN in session.config.stash and session.config.pluginmanager.has_plugin("terminal"):
        writer: Any = session.config.get_terminal_writer()
        writer._file = GuardedStream(writer._file)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """Give a run by hand the exit codes of `hil run`."""
    run = session.config.stash.get(_OWN_RUN, None)
    if run is None or not (run.started or run.result.cases):
        return
    if session.exitstatus == pytest.ExitCode.INTERRUPTED:
        return
    run.finish()
    session.exitstatus = {"passed": 0, "failed": 1, "error": 3}[run.result.verdict]


def pytest_terminal_summary(
    config: pytest.Config, terminalreporter: pytest.TerminalReporter
) -> None:
    if run := config.stash.get(_OWN_RUN, None):
        from hil.checks.budgets import failure_message
        from hil.report.wording import notes

        for measurement in run.result.measurements:
            if measurement.value is None:
                terminalreporter.write_line(failure_message(measurement), red=True)
        for label, note in notes(run.result):
            terminalreporter.write_line(inert(f"{label}: {note}"), yellow=True)
