"""The driver, with stand-ins for idf.py and PlatformIO: neither toolchain is needed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from hil.build import pack
from hil.build.espressif import find_tool
from hil.build.load import load_build
from hil.build.silicon import build_silicon
from hil.errors import BenchError, FirmwareError, UsageError

STAND_IN = """#!{python}
import json, os, pathlib, shutil, subprocess, sys, time
busy = pathlib.Path("busy")
busy.mkdir()
old = pathlib.Path("sdkconfig")
call = dict(
    argv=sys.argv, cwd=os.getcwd(), path=os.environ["PATH"], incremental=old.exists(),
    defaults=pathlib.Path("sdkconfig.defaults").read_text(),
    files={{str(p): p.stat().st_mtime_ns for p in pathlib.Path("../..").rglob("*.[chS]")}},
)
old.touch()
exec(os.environ.get("STAND_IN_DOES", ""))
with open({calls!r}, "a") as calls:
    print(json.dumps(call), file=calls)
output = "build" if sys.argv[1:] == ["build"] else os.environ["PLATFORMIO_BUILD_DIR"] + "/n16r8"
shutil.copytree({made!r}, output, dirs_exist_ok=True)
busy.rmdir()
"""


class Tools:
    def __init__(self, folder):
        self.folder = folder
        self.made = folder / "made"
        self.made.mkdir(parents=True)
        elf = self.made / f"{pack.project_name('virtual')}.elf"
        elf.write_bytes(b"\x7fELF")
        (self.made / pack.PAYLOAD_FILE).write_bytes(b"payload")
        pack.write_layout(self.made, "virtual", elf)

    def install(self, name):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        calls = str(self.folder / "calls")
        path.write_text(STAND_IN.format(python=sys.executable, calls=calls, made=str(self.made)))
        path.chmod(0o755)
        return path

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "tools"))
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    monkeypatch.delenv("IDF_PATH", raising=False)
    monkeypatch.setitem(sys.modules, "platformio", None)
    return Tools(tmp_path / "tools")


@pytest.fixture
def firmware(tmp_path, root):
    copy = tmp_path / "my firmware"
    leftovers = shutil.ignore_patterns("build", ".pio", "sdkconfig", "sdkconfig.n16r8")
    return shutil.copytree(root / "firmware", copy, ignore=leftovers)


def build(firmware, **options):
    return build_silicon(firmware, print, **options)


@pytest.mark.parametrize(
    ("installed", "verb"),
    [
        (["idf.py", "pio"], "build"),
        (["pio"], "run"),
        (["platformio"], "run"),
        ([".platformio/penv/bin/pio"], "run"),
    ],
)
def test_builds_with_whichever_tool_is_there(tools, firmware, installed, verb):
    first, *_ = map(tools.install, installed)
    before = sorted(firmware.rglob("*"))
    assert load_build(build(firmware)) == load_build(tools.made)
    assert tools.calls[0]["argv"] == [str(first), verb]
    assert sorted(firmware.rglob("*")) == before


def test_idf_py_runs_under_its_own_python(tools, firmware, monkeypatch):
    script = tools.install("esp idf/tools/idf.py")
    script.chmod(0o644)
    python = tools.folder / "idf env/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("IDF_PATH", str(script.parent.parent))
    monkeypatch.setenv("IDF_PYTHON_ENV_PATH", str(python.parent.parent))
    build(firmware)
    assert tools.calls[0]["path"].startswith(f"{python.parent}:")


def test_no_tool_is_bench_trouble_that_says_what_to_install(tools, firmware):
    assert find_tool() is None
    with pytest.raises(BenchError, match=r"PlatformIO.*export\.sh.*--build"):
        build(firmware)


def test_a_tool_that_cannot_start_is_bench_trouble(tools, firmware):
    tools.install("pio").write_text("#!/no/such/python\n")
    with pytest.raises(BenchError, match="cannot build with PlatformIO"):
        build(firmware)


def test_half_a_firmware_folder_is_refused(tools, firmware):
    shutil.rmtree(firmware / "ports/esp32s3")
    with pytest.raises(UsageError, match="whole copy"):
        build(firmware)


def test_an_edit_touches_only_that_file(tools, firmware):
    tools.install("pio")
    build(firmware)
    with (firmware / "core/port.h").open("a") as header:
        header.write("\n")
    build(firmware)
    first, second = tools.calls
    assert second["incremental"]
    assert dict(second["files"].items() - first["files"].items()).keys() == {"../../core/port.h"}


@pytest.mark.parametrize("changed", ["ports/esp32s3/sdkconfig.defaults", "core/new.c"])
def test_new_settings_or_files_start_afresh(tools, firmware, changed):
    tools.install("pio")
    build(firmware)
    (firmware / changed).write_text("")
    build(firmware)
    assert not tools.calls[1]["incremental"]


def test_a_build_made_by_hand_is_not_copied(tools, firmware, capsys):
    tools.install("idf.py")
    for name in ("sdkconfig", "build/old.c", ".pio/old.c", "b2/CMakeCache.txt", "b2/old.c"):
        (firmware / "ports/esp32s3" / name).parent.mkdir(exist_ok=True)
        (firmware / "ports/esp32s3" / name).touch()
    build(firmware)
    assert not tools.calls[0]["incremental"]
    assert not [name for name in tools.calls[0]["files"] if name.endswith("old.c")]
    assert "Not using" in capsys.readouterr().out


def test_c_kernels_set_an_option_that_the_project_has(tools, firmware):
    tools.install("idf.py")
    build(firmware)
    build(firmware, c_kernels=True)
    usual, plain = (call["defaults"] for call in tools.calls)
    assert plain.removeprefix(usual).split() == ["CONFIG_TRAINER_C_KERNELS=y"]
    kconfig = firmware / "ports/esp32s3/main/Kconfig.projbuild"
    assert "config TRAINER_C_KERNELS\n" in kconfig.read_text()


def test_the_tool_never_sees_a_space_and_nobody_elses_folder(
    tools, firmware, tmp_path, monkeypatch
):
    tools.install("pio")
    monkeypatch.setenv("HIL_CACHE_DIR", str(tmp_path / "Ada Lovelace"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    build(firmware)
    assert " " not in tools.calls[0]["cwd"]
    (tmp_path / f"esp-train-hil-{os.getuid()}").chmod(0o777)
    with pytest.raises(BenchError, match="not a folder of your own"):
        build(firmware)


def test_builds_take_turns(tools, firmware, monkeypatch):
    tools.install("pio")
    monkeypatch.setenv("STAND_IN_DOES", "time.sleep(0.3)")
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(build, [firmware] * 3))) == 1


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("{}/core/a.S:7: Error: unknown opcode", FirmwareError),
        ("\x1b[1m{}/core/a.c:7:1:\x1b[m \x1b[31merror: \x1b[mexpected ';'", FirmwareError),
        ("ld: a.c:(.text+0x1): undefined reference to `f'", FirmwareError),
        ("HTTPClientError: no connection", BenchError),
    ],
)
def test_a_failure_shows_its_cause_and_never_the_last_good_build(
    tools, firmware, monkeypatch, said, error
):
    tools.install("idf.py")
    build(firmware)
    does = f"print({said!r}.format(os.path.abspath('../..')), *range(99), sep='\\n'); sys.exit(2)"
    monkeypatch.setenv("STAND_IN_DOES", does)
    with pytest.raises(error, match=r"(?s)build\.log.*\n  98\n.*--c-kernels") as failure:
        build(firmware)
    assert (said[-10:] in str(failure.value)) == (error is FirmwareError)
    assert (f"{firmware}/core/a." in str(failure.value)) == ("{}" in said)


def test_an_interrupt_ends_the_compilers_too(tools, firmware, tmp_path, monkeypatch):
    tools.install("pio")
    pid_file = tmp_path / "compiler.pid"
    monkeypatch.setenv(
        "STAND_IN_DOES",
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(120)'])\n"
        f"pathlib.Path('pid').write_text(str(child.pid)); os.rename('pid', {str(pid_file)!r})\n"
        "child.wait()",
    )
    script = (
        "import pathlib, signal, sys; from hil.build.silicon import build_silicon\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "build_silicon(pathlib.Path(sys.argv[1]), print)"
    )
    with subprocess.Popen([sys.executable, "-c", script, firmware]) as builder:
        while not pid_file.exists():
            assert builder.poll() is None
            time.sleep(0.05)
        compiler = psutil.Process(int(pid_file.read_text()))
        builder.send_signal(signal.SIGINT)
    _, alive = psutil.wait_procs([compiler], timeout=3)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
