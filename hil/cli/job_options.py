"""The options of a job, which depend on its learner, and so are added as a command is called."""

import copy
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rich_click as click

from hil.errors import UsageError
from hil.project.choices import JobChoice, option_specs, scan_learner
from hil.project.file import find_project
from hil.project.learners import DEFAULT, built_in_names, choose, choose_stream
from hil.protocol.settings import SettingSpec, specs_of

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)  # the file's reader gives a better error

_PREFIX = "job_"
_LEARNER = (
    click.option("--learner", metavar="NAME", help=f"A built-in learner ({DEFAULT})."),
    click.option(
        "--project", type=PATH, help="A folder with a hil.toml (this one, if it has one)."
    ),
)


@dataclass(frozen=True)
class _Wanted:
    learner: str | None  # None means whichever the command line names
    without: tuple[str, ...]
    only_for_a_model: bool = False


def job_options_of(learner: str | None, *, without: tuple[str, ...] = ()) -> Callable[..., Command]:
    """Adds a learner's options, which reach the command as `settings`, a JobChoice."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            choice = JobChoice({}, values.pop("project", None), values.pop("learner", learner))
            choice = _with_given(choice, values)
            return command(**values, settings=choice)

        vars(gathered)["wanted"] = _Wanted(learner, without)
        decorated: Command = gathered
        for option in () if learner else _LEARNER:
            decorated = option(decorated)
        return decorated

    return decorate


def model_options(command: Command) -> Command:
    """For a command that only builds. It adds the options of a project that has a `model`, since
    they change its firmware. They reach the command as `settings`, which is otherwise None."""

    @functools.wraps(command)
    def gathered(**values: Any) -> Any:
        if not any(name.startswith(_PREFIX) for name in values):
            return command(**values, settings=None)
        choice = _with_given(JobChoice({}, values["project"]), values)
        return command(**values, settings=choice)

    vars(gathered)["wanted"] = _Wanted(None, (), only_for_a_model=True)
    return gathered


def _with_given(choice: JobChoice, values: dict[str, Any]) -> JobChoice:
    """Moves the job's options from `values` into the choice."""
    for index, spec in enumerate(option_specs(choice.chosen.learner)):
        if (value := values.pop(f"{_PREFIX}{index}", None)) is not None:
            choice = choice.changed(**{spec.name: value})
    choice.job()  # raises if a setting is invalid
    return choice


def with_job_options(command: click.Command, args: Sequence[str]) -> click.Command:
    """Adds the job's options. One that clashes with the command's own can be set only in
    hil.toml."""
    if command.name in ("deploy", "replay") and _names_a_trainer(args):
        command = importlib.import_module(f"hil.cli.{command.name}_model").command
    if stream_command := getattr(command.callback, "stream_command", None):
        return _with_stream_options(command, stream_command, args)
    wanted: _Wanted | None = getattr(command.callback, "wanted", None)
    if wanted is None:
        return command
    if wanted.only_for_a_model and not _names_a_model(args):
        return command
    chosen = choose(None, wanted.learner) if wanted.learner else choose(*scan_learner(args))
    taken = {flag for param in command.params for flag in param.opts} | {"--help"}
    command = copy.copy(command)
    command.params = command.params + [
        _option(spec, index)
        for index, spec in enumerate(option_specs(chosen.learner))
        if spec.flag not in taken and spec.name not in wanted.without
    ]
    return command


def _names_a_model(args: Sequence[str]) -> bool:
    folder, built_in = scan_learner(args)
    if built_in or any(word.partition("=")[0] in ("--app", "--build") for word in args):
        return False
    project = find_project(folder)
    return bool(project and project.python and choose(folder, None).has_model)


def _names_a_trainer(args: Sequence[str]) -> bool:
    """Returns whether the command is about a project whose learner trains in steps."""
    if args[1:] and args[1] in built_in_names():
        return False
    try:
        chosen = choose(scan_learner(args)[0], None)
    except UsageError:
        return False  # The command reports this itself, unless it is only to show its help.
    return chosen.project is not None and chosen.learner.trains


def stream_options(stream_command: str) -> Callable[[Command], Command]:
    """For `hil COMMAND [LEARNER]`, which works on a built-in stream learner, on the project in
    the current folder, or on --project. The learner and the settings that were given reach the
    command as `settings`, a JobChoice. Its `stream_learner()` and `chosen.app` are the learner and
    its firmware."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            choice = JobChoice({}, values.pop("project"), values.pop("learner", None))
            given = {
                spec.name: value
                for index, spec in enumerate(_stream_specs(choice.stream_learner(), stream_command))
                if (value := values.pop(f"{_PREFIX}{index}", None)) not in (None, ())
            }
            return command(**values, settings=choice.changed(**given))

        vars(gathered)["stream_command"] = stream_command
        return _LEARNER[1](gathered)

    return decorate


def _stream_specs(learner: Any, command: str) -> list[SettingSpec]:
    """Returns the settings that the command offers. `hil replay` also has options for reading
    files, and where one is named as a setting, the two share their value."""
    inputs = specs_of(learner.ReplayInputs) if command == "replay" else ()
    settings = [spec for spec in specs_of(learner.Settings) if spec.only in (None, command)]
    return [*{spec.name: spec for spec in (*settings, *inputs)}.values()]


def _with_stream_options(command: click.Command, name: str, args: Sequence[str]) -> click.Command:
    named = args[1] if args[1:] and args[1] in built_in_names() else None
    try:
        learner = choose_stream(scan_learner(args)[0], named).learner
    except UsageError:
        if {"-h", "--help"}.isdisjoint(args):
            raise
        return command
    taken = {flag for param in command.params for flag in param.opts} | {"--help"}
    command = copy.copy(command)
    about = inspect.cleandoc(learner.__doc__ or "your project.")
    command.help = f"{inspect.cleandoc(command.help or '')}\n\n{learner.name}: {about}"
    command.params = [
        *([click.Argument(["learner"], metavar=named)] if named else []),
        *(
            _option(spec, index)
            for index, spec in enumerate(_stream_specs(learner, name))
            if spec.flag not in taken
        ),
        *command.params,
    ]
    return command


def _option(spec: SettingSpec, index: int) -> click.Option:
    name = f"{_PREFIX}{index}"
    if spec.kind is bool:
        flags = f"{spec.flag}/--no-{spec.flag[2:]}"
        return click.Option([flags, name], default=None, help=spec.help)
    if spec.kind is Path:
        return click.Option([spec.flag, name], type=PATH, help=spec.help, multiple=spec.repeats)
    metavar = "|".join(spec.choices) or {int: "INTEGER", float: "NUMBER"}.get(spec.kind, "NAME")

    def number(text: str) -> Any:
        try:
            return spec.parse(text)
        except ValueError:
            raise click.BadParameter(f"{text!r}: {spec.problem_with(None)}.") from None

    return click.Option(
        [spec.flag, name], type=number, metavar=metavar, help=spec.help, multiple=spec.repeats
    )
