"""`hil init`. tests/test_install.py runs its projects, from the wheel."""

import importlib
import json
import resource

import pytest

from hil.errors import UsageError
from hil.project.file import find_project
from hil.project.scaffold import TEMPLATES, default_template, start_project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_project_is_named_for_its_folder_and_has_no_blank_left(tmp_path, template):
    folder = tmp_path / "new" / 'Zoë\'s "Model" #2'
    start_project(folder, template, print)
    assert find_project(folder).file.name == "zo_s_model_2"
    assert "*.keys\n" in (folder / ".gitignore").read_text()
    assert (folder / "components/hil").exists() == (template in ("learner", "stream"))
    assert not [path for path, data in contents(folder).items() if b"@NAME@" in data]


def test_no_file_is_ever_changed(tmp_path):
    for name in ("README.md", ".gitignore"):
        (tmp_path / name).write_text("mine")
    before, said = contents(tmp_path), []
    assert "README.md" not in start_project(tmp_path, "prints", said.append)
    assert before.items() < (after := contents(tmp_path)).items()
    assert f"Kept your {tmp_path}/README.md." in said
    with pytest.raises(UsageError, match="already a project"):
        start_project(tmp_path, "learner", print)
    assert contents(tmp_path) == after


@pytest.mark.parametrize("template", [each for each in TEMPLATES if each != "torch"])
@pytest.mark.parametrize(
    ("files", "table"),
    [
        (["CMakeLists.txt", "main/app.c"], {"sources": ("main",), "idf": "."}),
        (["platformio.ini", "src/main.cpp"], {"sources": ("src",), "platformio": "."}),
        (["Learn.ino"], {"sources": ("*.ino",), "build": "build"}),
    ],
)
def test_firmware_that_is_there_is_described_and_gets_no_code(tmp_path, template, files, table):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = ["hil.toml", ".github/workflows/hil.yml", *["learner.py"] * (template == "stream")]
    assert start_project(tmp_path, template, print) == expected
    file = find_project(tmp_path).file
    assert (file.firmware.model_dump(exclude_defaults=True), file.measurements) == (table, {})


def test_a_sketch_gets_patterns_and_a_workflow_without_the_xtensa_board(tmp_path):
    assert default_template(tmp_path) == "learner"
    (tmp_path / "Learn.ino").write_text("void setup() {}")
    start_project(tmp_path, default_template(tmp_path), print)
    assert find_project(tmp_path).file.prints
    workflow = (tmp_path / ".github/workflows/hil.yml").read_text()
    assert ("bench: virtual" in workflow, "bench: xtensa" in workflow) == (True, False)
    (tmp_path / "Learn.ino").write_text("#include <esp_train_hil.h>")
    assert default_template(tmp_path) == "learner"


@pytest.mark.parametrize("room_bytes", [0, 300, 3000, 6000])
def test_it_can_be_repeated_after_a_full_disk(tmp_path, room_bytes):
    whole, cut = tmp_path / "whole/model", tmp_path / "cut/model"
    written = start_project(whole, "learner", lambda _: None)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, usual[1]))
    try:
        with pytest.raises(UsageError, match="cannot write"):
            start_project(cut, "learner", lambda _: None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert start_project(cut, "learner", lambda _: None) == written
    assert {path.relative_to(cut): data for path, data in contents(cut).items()} == {
        path.relative_to(whole): data for path, data in contents(whole).items()
    }


def test_a_folder_that_is_a_file_is_bad_usage(hil, tmp_path):
    (tmp_path / "notes").touch()
    done = hil("init", "notes")
    assert (done.returncode, "cannot write notes" in done.stderr) == (2, True)


def test_the_workflow_names_the_commit_that_was_installed(tmp_path, monkeypatch):
    record = tmp_path / "site/esp_train_hil-1.dist-info"
    record.mkdir(parents=True)
    origin = {"url": "https://github.com/ada/bench.git", "vcs_info": {"commit_id": "ab" * 20}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(record.parent)
    importlib.invalidate_caches()
    start_project(tmp_path / "new", "prints", pytest.fail)
    workflow = (tmp_path / "new/.github/workflows/hil.yml").read_text()
    assert f"uses: ada/bench/.github/actions/run@{'ab' * 20}\n" in workflow
