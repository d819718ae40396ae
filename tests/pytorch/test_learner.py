"""All that happens to a model's project before a board is touched."""

import pickle
import re
import sys

import pytest
import safetensors.torch
import torch
from torch import nn

from hil.build.generated import write_generated
from hil.errors import UsageError
from hil.files.paths import firmware_dir

pytestmark = pytest.mark.quick

IDS = "nn.Sequential(nn.Embedding(9, 3), nn.Flatten(), nn.Linear(12, 3))"
WIDE = "nn.Sequential(nn.Linear(4, 300), nn.Linear(300, 300), nn.Linear(300, 3))"


@pytest.mark.parametrize(
    ("project", "words"),
    [
        ({"data": "(x, y + 1)"}, "training example 2 has the label 3, which is out of range"),
        ({"data": "(x, y - 1)"}, "example 0 has the label -1"),
        ({"data": "(x, y / 2)"}, "example 1 has the label 0.5"),
        ({"data": "(x, np.eye(3)[y])"}, "cross_entropy needs (examples). Give class numbers"),
        ({"data": "(x, y[1:])"}, "20 inputs in x and 19 targets"),
        ({"data": "(x, y.astype(str))"}, "not numbers"),
        ({"data": "(x[:, :3], y)"}, "failed on a batch of the shape (3, 3)"),
        ({"data": "(x.astype(int), y)"}, "Check that load() returns what the model takes"),
        ({"data": "(np.where(x > 0.5, np.nan, x), y)"}, "example 10 is not finite"),
        ({"data": "x"}, "Examples(train=(x, y), heldout=(x, y))"),
        ({"model": IDS, "data": "((x * 9).astype(int), y)"}, "example 19 has the id 9"),
        ({"loss": "mse"}, "the model's output is (examples, 3), so mse needs (examples, 3)"),
        ({"loss": "binary_cross_entropy", "data": "(x, x[:, :3] * 2)"}, "targets from 0 to 1"),
        ({"loss": "mse", "label_smoothing": 0.1}, "mse has none"),
        ({"toml": '[settings]\noptimizer = "lion"'}, "give one of adam, adamw, sgd"),
        ({"model": "nn.Linear(4, 1 / 0)"}, "learner.py, line 7: ZeroDivisionError"),
        ({"model": "[nn.Linear(4, 3)]"}, "returned a list"),
        ({"model": "nn.Sequential(nn.RNN(4, 3))"}, "learner.py, line 7: nn.RNN"),
        ({"model": WIDE, "toml": "[firmware]\npsram_mb = 0"}, "does not fit"),
        ({"model": WIDE, "toml": "[firmware]\nflash_mb = 2"}, "KiB of flash"),
    ],
)
def test_a_mistake_is_named(simple, project, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        simple(**project).load_data()


def test_integers_that_are_no_ids_go_to_the_board_as_floats(simple):
    model = "type('Scaled', (nn.Sequential,), {'forward': lambda m, x: m[0](x / 9)})"
    data = simple(f"{model}(nn.Linear(4, 3))", "((9 - 99 * x).astype('i1'), y)").load_data()
    assert (data.train["x"].dtype, data.train["x"].min()) == ("f4", -90)


def test_a_pair_may_be_plain_lists(simple):
    assert simple(data="[x.tolist(), y.tolist()]").load_data().blob == simple().load_data().blob


def test_a_missing_pytorch_is_named(simple, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UsageError, match=re.escape("pip install 'esp-train-hil[torch]'")):
        simple().load_data()


def test_a_learner_with_neither_a_model_nor_firmware_is_refused(project_in, tmp_path):
    with pytest.raises(UsageError, match=r"give it sources .* has a `model` method"):
        project_in(tmp_path, "class Mine(Learner): pass").job()


def test_own_settings_change_the_model_and_never_reach_the_board(simple):
    model = "nn.Sequential(nn.Linear(4, 3), nn.Dropout(settings.rate))"
    choice = simple(model, toml='[settings]\nrate = 0.1\noptimizer = "adamw"')
    sent = choice.job().settings()
    assert ("rate" in sent, sent["weight_decay"]) == (False, 0.01)
    assert choice.changed(rate=0.2).job().matches(type(choice.job()).stored(sent))
    first, other, reseeded = (
        choice.changed(**given).load_data() for given in ({}, {"rate": 0.2}, {"seed": 2, "lr": 1})
    )
    assert first.layout.fingerprint != other.layout.fingerprint
    assert (first.firmware, first.init.raw) == (reseeded.firmware, other.init.raw)
    assert first.init.raw != reseeded.init.raw
    assert pickle.loads(pickle.dumps(first)).blob == first.blob


def test_the_board_starts_from_the_seeded_module_or_from_a_state_dict(simple, tmp_path):
    torch.manual_seed(7)
    module, path = nn.Linear(4, 3), tmp_path / "weights.safetensors"
    raw = b"".join(each.detach().numpy().tobytes() for each in module.parameters())
    assert simple(seed=7).load_data().init.raw == raw
    safetensors.torch.save_model(module, path)
    assert simple(init=path).load_data().init.raw == raw
    safetensors.torch.save_file({"weight": torch.zeros(4, 3), "gain": torch.ones(1)}, path)
    with pytest.raises(UsageError) as error:
        simple(init=path).load_data()
    assert str(error.value).splitlines()[1:] == [
        "- the model has no gain",
        "- weight has the shape [4, 3], and the model's [3, 4]",
        "- bias is missing",
    ]
    torch.save(module.state_dict(), path)
    with pytest.raises(UsageError, match=re.escape("as from torch.save()")):
        simple(init=path).load_data()


def test_the_plan_says_what_lies_where(simple):
    lines = []
    data = simple(WIDE).load_data(lines.append)
    assert re.match(r"  1 +.*\b360,\d+\*", lines[4])
    assert lines[-1].endswith("but not one without PSRAM.")
    assert (data.memory["fits_without_psram"], data.params) == (False, 92_703)


def test_the_written_firmware_follows_the_model_but_replaces_no_edit(simple, tmp_path):
    model, toml = "nn.Linear(4, settings.size)", "[settings]\nsize = 3\n[firmware]\nflash_mb = 8"
    choice = simple(model, toml=toml)
    folder = write_generated(firmware_dir(), choice.app, print)
    assert (folder / "components/hil/src/nn/model/model.h").exists()
    assert "0x110000, 0x6f0000" in (folder / "partitions.csv").read_text()
    assert {"CONFIG_SPIRAM_MODE_OCT=y", "CONFIG_ESPTOOLPY_FLASHSIZE_8MB=y"} <= {
        *(folder / "sdkconfig.defaults").read_text().splitlines()
    }
    write_generated(firmware_dir(), choice.changed(size=5).app, print)
    source = folder / "main/model.c"
    assert ".classes = 5" in source.read_text()
    source.write_text("/* mine */")
    with pytest.raises(UsageError, match="is not as `hil build` wrote it"):
        write_generated(firmware_dir(), choice.app, print)
    assert source.read_text() == "/* mine */"
