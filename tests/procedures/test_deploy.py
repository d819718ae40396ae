"""A board that has learned for a month keeps that through upkeep, or gets it back from a file."""

import json
import lzma
import re
import time
from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from hil.bench.session import connect
from hil.bench.virtual_target import VirtualTarget
from hil.errors import UsageError
from hil.files.paths import state_dir
from hil.files.tensor_file import read_tensor_file
from hil.learners.vibration.learner import learner as vibration
from hil.procedures.endless import Live
from hil.procedures.endless_export import read_export
from hil.project.choices import BuildChoice

GOLDEN = Path(__file__).parents[1] / "golden/4f1fe29"
VIRTUAL = ("--bench", "virtual")
CALIBRATION = ("--dry-mv", 2600, "--wet-mv", 1300)
STORE_OFFSET = 0x110000


def unpack(name):
    return lzma.decompress((GOLDEN / f"{name}.xz").read_bytes())


@pytest.fixture
def ask(hil):
    """Runs a command on the virtual board. Its JSON has `stderr` added."""

    def run(*args, exit_code=0):
        done = hil(*args, *VIRTUAL, "--json", input="")
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout) | {"stderr": done.stderr}

    return run


@pytest.fixture
def month_of_soil():
    """The job of a board that release 4f1fe29 deployed, with --dry-at 35. It needs water."""
    (state_dir() / "virtual.flash").write_bytes(b"\xff" * STORE_OFFSET + unpack("soil.bin"))


def days(status):
    return status["measurements"]["days_learned"]


def test_thresholds_and_the_radio_change_in_place(month_of_soil, ask, tmp_path):
    (tmp_path / "k").write_text(f"dev_eui {'7' * 16}\njoin_eui {'0' * 16}\napp_key {'5' * 32}")
    radio = ("--region", "EU868", "--sf", 9, "--keys", "k")
    changed = ask("deploy", "soil", *CALIBRATION, "--dry-at", 2, *radio)
    assert "changed --dry-at from 35 to 2" in changed["stderr"]
    assert (days(changed) >= 30, changed["phase"]) == (True, "forecasting")

    calibration = ("--dry-mv", 2500, "--wet-mv", 1300)
    error = ask("deploy", "soil", "--keep-job", *calibration, "--dry-at", 9, exit_code=2)
    assert "--dry-mv from 2600 to 2500" in error["error"]
    status = ask("status")
    assert (status["region"], status["sf"], status["settings"]["dry_at"]) == ("EU868", 9, 2)
    assert days(status) >= 30


def test_force_destroys_nothing_until_the_new_job_can_run_and_saves_a_copy(month_of_soil, ask):
    force = ("deploy", "soil", *CALIBRATION, "--force")
    kept = ask("deploy", "soil", "--keep-job", "--fault", "no-sensor", exit_code=3)
    assert (kept["sensor"], days(kept) >= 30) == (False, True)
    for fault, cause in [("no-modem", "modem"), ("no-sensor", "sensor")]:
        assert ask(*force, "--fault", fault, exit_code=3)["cause"] == cause
    replaced = ask(*force)
    assert (days(replaced), "never ask for water" in replaced["stderr"]) == (0, True)

    command = re.search(r"`hil (deploy soil --init .*)` puts it back", replaced["stderr"])[1]
    restored = ask(*command.split(), "--dry-at", 20)
    assert (days(restored) >= 30, restored["settings"]["dry_at"]) == (True, 20)


def test_restart_asks_first_and_can_be_undone(month_of_soil, ask):
    ask("deploy", "soil", "--keep-job")
    assert "--force" in ask("order", "restart", exit_code=3)["error"]
    copy = ask("order", "restart", "--force")["saved_copy"]
    kept = ask("export", "--before-restart")["path"]
    assert (read_tensor_file(Path(copy)).tensors["series"] < 200).sum() >= 30 * 12
    assert ask("deploy", "soil", "--init", kept, exit_code=3)["cause"] == "guarded"
    assert days(ask("deploy", "soil", "--init", kept, "--force")) >= 30


def test_an_export_of_soil_from_4f1fe29_is_restored(ask, tmp_path):
    (tmp_path / "old.safetensors").write_bytes(export := unpack("soil.safetensors"))
    restored = ask("deploy", "soil", "--init", "old.safetensors")
    days_since = time.time() / 86400 - safetensors.numpy.load(export)["series"][0] / 12
    assert days(restored) >= min(30, 749 - days_since)  # the series holds the last 750 days
    assert (restored["settings"]["dry_at"], restored["settings"]["dry_mv"]) == (35, 2600)


def test_an_export_of_vibration_from_4f1fe29_goes_on_watching(ask, tmp_path):
    (tmp_path / "old.safetensors").write_bytes(unpack("vibration.safetensors"))
    restored = ask("deploy", "vibration", "--init", "old.safetensors", "--no-radio")
    assert (restored["phase"], restored["settings"]["margin"]) == ("watching", 1.25)
    assert restored["measurements"]["learned_s"] == pytest.approx(400, rel=0.1)
    assert 0 < max(restored["scores"]) < 1


def test_a_file_that_does_not_fit_is_refused_with_the_reason(tmp_path):
    (path := tmp_path / "job.safetensors").write_bytes(unpack("vibration.safetensors"))
    sound = read_tensor_file(path)
    mean, others = sound.tensors["mean_db"], sound.tensors.copy()
    del others["mean_db"]
    with connect(VirtualTarget("virtual", "virtual"), print) as session:
        session.provision(BuildChoice().make("virtual", print, app="vibration"))
        session.client.request("configure", **read_export(path).settings)
        for tensors, metadata, reason in [
            ({"mean_db": mean + 1}, sound.metadata, "weights_sha256 is wrong"),
            ({"mean_db": mean * np.nan}, sound.metadata, "not finite"),
            ({"mean_db": mean[1:]}, sound.metadata, "mean_db has 4,712 bytes"),
            ({"mean_db": mean.T.copy()}, None, r"has the shape \[62, 20\]"),
            ({"mean_db": mean, "extra": mean}, sound.metadata, "firmware has no tensor extra"),
            ({}, sound.metadata, "it has no tensor mean_db"),
            ({"mean_db": mean}, sound.metadata | {"version": "2"}, "a later release"),
            ({"mean_db": mean}, sound.metadata | {"facts": "["}, "damaged metadata"),
        ]:
            safetensors.numpy.save_file(others | tensors, path, metadata)
            with pytest.raises(UsageError, match=reason):
                read_export(path).state_for(session.client, vibration, print)


@pytest.mark.parametrize(
    ("counted", "airtime_s"), [({"awake_airtime_ms": 742}, 0.371), ({}, 0.002)]
)
def test_a_restored_jobs_age_does_not_dilute_its_airtime(counted, airtime_s):
    """It has run for two of its thousand days. An earlier release's board gives only the total."""
    required = {f.name: 0 for f in fields(Live) if f.default is f.default_factory is MISSING}
    given = {"time_s": 1000 * 86_400, "asleep_ms": 2 * 86_400_000, "airtime_ms": 2000}
    assert Live(**required | given | counted).day.airtime_s == pytest.approx(airtime_s)
