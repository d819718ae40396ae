"""A project's learner: its Python, if it has any, with the settings of its hil.toml."""

import dataclasses
import difflib
import keyword
from collections.abc import Callable, Iterator
from typing import Any

from hil.errors import UsageError
from hil.files.samples import Format
from hil.files.tomlfile import suggest
from hil.files.usercode import blamed, import_file
from hil.learner import BaseLearner, Learner, StreamLearner
from hil.learner.base import NoSettings
from hil.learner.file_options import FileOptions
from hil.learner.trainer import Inputs
from hil.prints.learner import PrintsLearner
from hil.project.file import NO_FIRMWARE, Project
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, Examples
from hil.protocol.error_codes import RefusedError
from hil.protocol.replies import Identity
from hil.protocol.settings import MAX_STEPS, Settings, SettingSpec, setting, specs_of
from hil.pytorch.learner import ModelLearner
from hil.pytorch.settings import TrainingSettings
from hil.results.progress import Log

_SIMILAR = 0.8  # the share of their letters that two names have in common
_STREAM_HOOKS = ("example", "live_settings", "replay", "calibrate")
_LIBRARY_SETTINGS = (
    SettingSpec(
        "steps", "steps", int, 1000, "The length of the run, and of its schedule.", 1, MAX_STEPS
    ),
    SettingSpec("seed", "seed", int, 1, "The seed of the weights and the batches.", 0, 2**32 - 1),
)


def project_learner(project: Project) -> BaseLearner:
    if project.file.prints:
        return PrintsLearner(project.file.name, project.file.prints)
    own = _own_class(project)
    # Beside a `reference`, a member called `model` is the project's own helper.
    has_model = issubclass(own, Learner) and callable(own.model) and not own.reference
    if not (has_model or project.file.firmware.names_firmware):
        raise UsageError(f"{project.path}: {NO_FIRMWARE}.")
    bases = (_InProject, ModelLearner, own) if has_model else (_InProject, own)
    members = {"__doc__": own.__doc__, "own_firmware": project.firmware}
    with blamed(project.python):
        learner: _InProject = type(own.__name__, bases, members)()
        base = TrainingSettings if has_model else Settings
        learner.Settings = _settings_class(own.Settings, base, project, trains=own.trains)
    if own.trains and any(spec.name == "init" for spec in specs_of(learner.Settings)):
        learner.Inputs = Inputs  # The option --init is then the project's own setting.
    learner.name, learner.project = project.file.name, project
    learner.data_format = _data_format(project)
    for name in _STREAM_HOOKS if isinstance(learner, StreamLearner) else ():
        if hook := getattr(learner, name):
            setattr(learner, name, blamed(project.python)(hook))
    return learner


def _data_format(project: Project) -> Format:
    """The keys of [data_format] are the options with which `hil replay` reads a file."""
    known = {spec.name: spec for spec in specs_of(FileOptions)}
    given: dict[str, Any] = {}
    for name, value in project.file.data_format.items():
        key = f"data_format.{name[:80]}"
        if name not in known:
            raise UsageError(f"{project.path}: unknown key {key}. {suggest(name, list(known))}")
        spec = known[name]
        values = tuple(value) if spec.repeats and isinstance(value, list) else (value,)
        if problem := next(filter(None, map(spec.problem_with, values)), None):
            raise UsageError(f"{project.path}: {key} is {value}: {problem}.")
        given[name] = values if spec.repeats else value
    return FileOptions(**given).format()


class _InProject(BaseLearner):
    project: Project

    def dataset(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        return self._load_in_project(super().dataset, inputs, settings, log)

    def examples_for_board(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        load = super().examples_for_board  # type: ignore[misc]
        return self._load_in_project(load, inputs, settings, log)

    def _load_in_project(
        self, load: Callable[..., Dataset], inputs: Any, settings: Any, log: Log
    ) -> Dataset:
        if hasattr(inputs, "data"):
            path = inputs.data or self.project.data
            if path and not path.exists():
                raise UsageError(f"there is no {path}. Correct --data, or `data` in hil.toml.")
            inputs = dataclasses.replace(inputs, data=path)
        with blamed(self.project.python):
            return load(inputs, settings, log)

    def confirm(self, client: Client, identity: Identity, settings: Any, data: Any) -> None:
        if _follows_a_stream(client) != isinstance(self, StreamLearner):
            base = "Learner" if isinstance(self, StreamLearner) else "StreamLearner"
            raise UsageError(
                f"{self.project.path} does not match the firmware, which calls "
                f"{'hil_init' if base == 'Learner' else 'hil_stream_init'}(). Set `python` to a "
                f"file that defines a subclass of hil.learner.{base}."
            )
        super().confirm(client, identity, settings, data)
        problems = [
            *_setting_problems(settings, client.settings()),
            *_data_problems(identity, data),
        ]
        if problems:
            lines = "".join(f"\n- {problem}" for problem in problems)
            raise UsageError(f"{self.project.path} does not match the firmware:{lines}")


def _follows_a_stream(client: Client) -> bool:
    try:
        client.request("phase")
    except RefusedError as error:
        return error.cause != "unknown-command"
    return True


def _setting_problems(settings: Settings, firmware: list[SettingSpec]) -> Iterator[str]:
    known = {spec.name: spec for spec in (*firmware, *_LIBRARY_SETTINGS)}
    for name, value in settings.settings().items():
        if name not in known:
            names = suggest(name, list(known)) or f"It has {', '.join(known)}."
            yield f"it has no setting {name}. {names}"
            continue
        spec = known[name]
        sent = int(value) if spec.kind is int and value in (0, 1) else value
        if isinstance(sent, float):  # the firmware's limits are float32, and printed as such
            sent = int(sent) if spec.kind is int and sent.is_integer() else float(f"{sent:.6g}")
        if sent != spec.default and (problem := spec.problem_with(sent)):
            yield f"{name} is {value}: {problem}."


def _data_problems(identity: Identity, data: Dataset) -> Iterator[str]:
    ours, theirs = data.example_bytes if isinstance(data, Examples) else 0, identity.example_bytes
    if theirs and not ours:
        yield f"it learns from examples of {theirs} bytes. Give them with `data`, or with `load`."
    elif ours != theirs:
        yield f"an example has {ours} bytes here, and the learner's example_bytes is {theirs}."


def _own_class(project: Project) -> type[BaseLearner]:
    if project.python is None:
        return Learner
    module = import_file(project.python)
    found = [
        each
        for each in vars(module).values()
        if isinstance(each, type)
        and issubclass(each, BaseLearner)
        and each not in (BaseLearner, Learner, StreamLearner)
    ]
    last = {each for each in found if not any(each in other.__mro__[1:] for other in found)}
    if len(last) != 1:
        raise UsageError(
            f"{project.python} defines {len(last)} subclasses of hil.learner.Learner or "
            "StreamLearner. Define one."
        )
    _refuse_misspellings(own := last.pop(), project)
    if issubclass(own, Learner) and (own.update or own.heldout_loss) and not own.reference:
        raise UsageError(
            f"{project.python}: {own.__name__}.{'update' if own.update else 'heldout_loss'} would "
            "be ignored, since there is no `reference`. Give that name to the method that returns "
            "a step's loss and gradients."
        )
    return own


def _refuse_misspellings(own: type[BaseLearner], project: Project) -> None:
    """A misspelled member would be ignored, and so would the check that it was written for. A
    similar name beside the member itself is a helper, as is one that starts with an underscore."""
    base = StreamLearner if issubclass(own, StreamLearner) else Learner
    known = ("Settings", *vars(base)) if base is StreamLearner else Learner.PUBLIC_MEMBERS
    defined = {name for each in own.__mro__ if each not in base.__mro__ for name in vars(each)}
    absent = {name.lower(): name for name in known if name not in defined and name[0] != "_"}
    for name in sorted(name for name in defined if name[0] != "_" and not hasattr(base, name)):
        word = name.lower()
        close = difflib.get_close_matches(word, absent, n=1, cutoff=_SIMILAR)
        if close := close or [member for member in absent if sorted(member) == sorted(word)]:
            raise UsageError(
                f"{project.python}: {own.__name__}.{name} is not a member of {base.__name__}, so "
                f"it would be ignored. Did you mean {absent[close[0]]}? If it is a helper of your "
                f"own, call it _{name}."
            )


def _settings_class(
    own: type[Any], base: type[Settings], project: Project, *, trains: bool
) -> type[Settings]:
    """Returns Settings with the fields of `base`, the project's own, and one for each other key of
    [settings]."""
    if not dataclasses.is_dataclass(own) or not own.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        raise UsageError(f"{project.python}: decorate Settings with @dataclass(frozen=True).")
    library_specs = [spec for spec in _LIBRARY_SETTINGS if trains or spec.name != "steps"]
    table = {spec.name: spec for spec in (*library_specs, *specs_of(base), *specs_of(own))}
    for spec in specs_of(base):  # A project may change only the default of one of these.
        table[spec.name] = dataclasses.replace(spec, default=table[spec.name].default)
    problems = []
    for name, value in project.file.settings.items():
        # A value written as `1` may still be a float. The firmware says which once it has booted.
        kind = float if type(value) is int else type(value)
        spec = table.get(name) or SettingSpec(name, _attribute(name), kind, value, "From hil.toml.")
        if problem := spec.problem_with(value):
            problems.append(f"settings.{name} is {value}: {problem}.")
        table[name] = dataclasses.replace(spec, default=value)
    if problems:
        raise UsageError(f"{project.path}: {' '.join(problems)}")
    fields = [(spec.attribute, spec.kind, _field(spec)) for spec in table.values()]
    bases = (base,) if own is NoSettings else (own,) if issubclass(own, base) else (own, base)
    return dataclasses.make_dataclass("Settings", fields, bases=bases, frozen=True)


def _attribute(name: str) -> str:
    word = name.replace(".", "_")
    taken = keyword.iskeyword(word) or hasattr(Settings, word)
    return f"_{word}" if word[0].isdigit() else word + "_" * taken


def _field(spec: SettingSpec) -> Any:
    shown = "" if spec.default is None or spec.kind is bool else f" ({spec.default})"
    text = f"{spec.help.removesuffix('.')}{shown}.".strip()
    limits: dict[str, Any] = {
        "min": spec.min,
        "max": spec.max,
        "choices": spec.choices,
        "only": spec.only,
    }
    return setting(spec.default, text, name=spec.name, **limits)
