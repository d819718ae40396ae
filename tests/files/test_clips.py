import numpy as np
import pytest
import soundfile

from hil.errors import UsageError
from hil.files.clips import read_clips, split_clips


def folder_of(folder, *names):
    for name in names:
        soundfile.write(folder / name, np.full(800, 0.25), 8000)
    return read_clips(folder, 8000, ["yes", "no"])


def test_names_give_the_classes_and_every_fifth_take_is_held_out(tmp_path):
    train, heldout = split_clips(folder_of(tmp_path, "No_ann_0.WAV", "no_ann_5.wav", "yes.wav"))
    assert ([clip.label for clip in train], [clip.label for clip in heldout]) == ([1, 0], [1])
    assert list(train[0].samples) == [0.25] * 800


def test_a_single_take_serves_as_both(tmp_path):
    assert [*map(len, split_clips(folder_of(tmp_path, "no_ann_0.wav", "yes_ann_0.wav")))] == [2, 2]


def test_an_empty_folder_and_an_unknown_label_are_named(tmp_path):
    with pytest.raises(UsageError, match="holds no WAV files"):
        folder_of(tmp_path)
    with pytest.raises(UsageError, match=r"maybe_ann_0\.wav does not start with one of"):
        split_clips(folder_of(tmp_path, "maybe_ann_0.wav"))
