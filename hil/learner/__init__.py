"""What the harness needs to know of a learner. A project subclasses `Learner` if its firmware
trains in steps (docs/projects.md), or `StreamLearner` if it follows a sensor."""

from hil.files.clips import Clip, read_clips, split_clips
from hil.learner.base import BaseLearner
from hil.learner.file_options import RecordingOptions, RecordOptions
from hil.learner.stream import (
    Battery,
    Findings,
    ReplayRequest,
    StreamLearner,
)
from hil.learner.trainer import Learner
from hil.protocol.dataset import Examples
from hil.protocol.settings import Settings, setting

__all__ = [
    "BaseLearner", "Battery", "Clip", "Examples", "Findings", "Learner", "RecordOptions",
    "RecordingOptions", "ReplayRequest", "Settings", "StreamLearner", "read_clips", "setting",
    "split_clips",
]  # fmt: skip
