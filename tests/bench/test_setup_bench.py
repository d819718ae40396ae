import os
import re
import subprocess
import sys

import pytest

from hil.bench import shared_files, usb

RULES = "70-esp-train-hil.rules"


def set_up(root, destination, *users):
    environment = {"PATH": os.environ["PATH"], "DESTDIR": str(destination)}
    return subprocess.run(
        [root / "ci/setup-bench", *users], env=environment, capture_output=True, umask=0o077
    )


@pytest.mark.skipif(sys.platform != "linux", reason="udev is Linux's")
def test_it_makes_the_folder_that_hil_prefers_and_can_run_again(root, tmp_path, monkeypatch):
    folder = tmp_path / shared_files.SYSTEM_FOLDER.relative_to("/")
    assert set_up(root, tmp_path).returncode == 0
    (folder / "kept.trouble").touch()
    assert set_up(root, tmp_path).returncode == 0
    assert folder.stat().st_mode & 0o7777 == 0o1777
    assert (folder / "kept.trouble").exists()
    assert (tmp_path / "etc/udev/rules.d" / RULES).read_text() == (root / "ci" / RULES).read_text()

    monkeypatch.delenv("HIL_LOCK_DIR")
    monkeypatch.setattr(shared_files, "SYSTEM_FOLDER", folder)
    assert shared_files.machine_folder() == folder


def test_an_unknown_user_changes_nothing(root, tmp_path):
    assert set_up(root, tmp_path, "no-such-user").returncode == 2
    assert list(tmp_path.iterdir()) == []


def test_the_rule_covers_exactly_the_adapters_that_hil_enrols(root):
    pairs = re.findall(
        r'idVendor}=="(\w+)".*idProduct}=="(.+?)"', (root / "ci" / RULES).read_text()
    )
    covered = {(int(vid, 16), int(pid, 16)) for vid, pids in pairs for pid in pids.split("|")}
    assert covered == set(usb.ADAPTERS)
