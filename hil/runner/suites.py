"""Which of our own test files a command runs, and in what order."""

from pathlib import Path

from hil.files.paths import PACKAGE
from hil.learner import BaseLearner, StreamLearner

GENERIC = {"run": PACKAGE / "suite", "smoke": PACKAGE / "smoke"}

# The checks that locate a bug come before those that only see its effects. Memory comes last, so
# that its low-water marks cover everything. Other files and users' tests run in between.
_FIRST = (
    "test_identity", "test_psram", "test_lockstep", "test_selftests", "test_learning",
    "test_confusion", "test_classes", "test_timing", "test_smoke", "test_prints",
)  # fmt: skip
_LAST = (
    "test_determinism", "test_seeds", "test_leaks", "test_lifecycle", "test_large_job",
    "test_limits", "test_protocol", "test_replay", "test_live", "test_field", "test_checkpoints",
    "test_resume", "test_sleep", "test_changes", "test_radio", "test_radio_rules",
    "test_line", "test_arguments", "test_psram_test", "test_model", "test_scores",
    "test_job_search", "test_store", "test_training", "test_damage", "test_display", "test_memory",
    "test_suite",
)  # fmt: skip


def suite_files(learner: BaseLearner, command: str, *, built_in: bool = False) -> list[Path]:
    """A project's run leaves out the checks of the library, which cannot depend on its learner."""
    own = learner.suite if command == "run" else learner.smoke
    folders = [GENERIC[command]] * learner.trains
    folders += [PACKAGE / "suite/stream"] * isinstance(learner, StreamLearner)
    folders += [PACKAGE / "suite/library"] * (built_in and command == "run")
    folders += [own] if own else []
    files = {path.name: path for folder in folders for path in sorted(folder.glob("test_*.py"))}
    return list(files.values())


def rank(stem: str) -> int:
    order = (*_FIRST, "", *_LAST)
    return order.index(stem if stem in order else "")
