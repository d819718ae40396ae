"""Users' sources on the virtual boards."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest

from hil.build.user import FirmwareTable, UserFirmware
from hil.errors import FirmwareError, UsageError

PRINTS = r"""
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "esp_heap_caps.h"
#include "esp_log.h"
#include "freertos/task.h"
#include "model.h"

int board[9], machine;

void app_main(void) {
    while (getchar() != '\n') vTaskDelay(1);
    volatile float x = SCALE * WEIGHT;
    size_t before = heap_caps_get_free_size(MALLOC_CAP_DEFAULT);
    char *volatile block = realloc(strcpy(malloc(8), "kept"), 10000);
    free(strdup("the host's own"));
    size_t taken = before - heap_caps_get_free_size(MALLOC_CAP_DEFAULT);
    printf("%.4f %s %zu %d\n", tanhf(x), block, taken / 1000, malloc(400000) != NULL);
    ESP_LOGI("app", "done");
}
"""
BARE = r"""
#include <math.h>
#include <stdlib.h>
#include "hil/hil.h"

int main(void) {
    uint8_t byte;
    while (!hil_port()->serial_read(&byte, 1, 100)) continue;
    volatile float *x = malloc(sizeof *x);
    *x = 0.5f;
    char line[] = {'=', '0' + (int)(10 * tanhf(*x)), '0' + (int)logf(expf(15 * *x)), '\n'};
    hil_port()->serial_write(line, sizeof line);
}
"""
CPP = r"""
#include <cstdio>
#include <vector>
#include "esp_system.h"
#include "hil/command.h"
#include "hil/hil.h"

std::vector<float> weights(1 << 18);
struct settings { uint32_t width; float lr; };
const hil_setting table[] = {HIL_UINT_SETTING(settings, width, 1, 9, 2),
                             HIL_REAL_SETTING(settings, lr, 0, 1, 0.5f), HIL_SETTINGS_END};

extern "C" void app_main() {
    while (std::getchar() != '\n') continue;
    static hil_t hil;
    hil_config config = {};
    std::printf("%u MB, %s\n", esp_get_free_heap_size() >> 20, hil_init(&hil, &config));
}
"""
SKETCH = r"""#include "model.h"
struct Point { float x; };
size_t before_setup = Serial.println();
const char *brace = "{ void no() {";  // void neither() {
#ifndef HIL_VIRTUAL
void radio(WiFiClient &client) {}
#endif

void setup()
{
    Serial.begin(115200);
    while (!Serial || !Serial.available()) delay(1);
    Serial.println(Serial.read(), HEX);
    show(Point{WEIGHT});
    for (double x : {-2.5, 5e9, 0.0 / 0.0, 1.999}) Serial.print(x), Serial.write(' ');
    Serial.print(-1, HEX), Serial.print('/'), Serial.print(byte(5), BIN), Serial.println(-7L);
    unsigned long start = millis();
    delay(25);
    Serial.printf("%d %ld %d\n", millis() - start >= 25, random(3, 4), *later<int>());
}

void loop() { Serial.println(F("done")); delay(1000); }
template <typename T> static T *later() { static T kept = 6; return &kept; }
"""
STRINGS = r"""
SET_LOOP_TASK_STACK_SIZE(20 * 1024);
void say(const String &text) { Serial.print(text + '|'); }
void setup() {
    while (!Serial.available()) delay(1);
    say(String(Serial.parseInt()));
    say(String(Serial.parseFloat()));
    say(Serial.readStringUntil('\r'));
    String line = F("  Loss: ");
    line += 2.5f, line += 7L, line.concat(" \r\n"), line.trim(), line.replace("s", "ss");
    say("<" + line + ">" + line.indexOf(':') + line.indexOf("x") + line.substring(8).toFloat());
    say(String(-1, HEX) + String(byte(5), BIN) + String(2.5, 0) + String(-1e10) + byte(65));
    line[99] = 'x', line.remove(2), line.toUpperCase();
    say(String(line == "LO") + line.startsWith("L") + line.endsWith("SLOW") + line.substring(9));
    char text[16];
    say(dtostrf(3.14159, 6, 2, text)), say(itoa(map(5, 0, 10, 0, -100), text, 10));
    Serial.printf("%3ld %%ld %" PRId64 "|", int32_t(-7), int64_t(1) << 40);
    Serial.printf("%u KiB|done", (uxTaskGetStackHighWaterMark(NULL) + 4096) / 8192 * 8);
}
void loop() {}
"""


def test_firmware_that_only_prints_runs_unchanged(build, output):
    files = {"main/main.c": PRINTS, "inc/model.h": "#define WEIGHT 0.25f\n"}
    made = build(files, include=("inc",), define=("SCALE=2",), psram_mb=0)
    assert re.search(r"0\.4621 kept 10 0\r\nI \(\d+\) app: done\r\n", output(made))


def test_variables_and_a_microphone_shrink_the_largest_block_as_on_the_chip(build, output):
    """Linked with ESP-IDF, 56 KiB of variables leave a main region of 261 KiB, of which tasks and
    drivers take 44 to 52 before a microphone starts."""
    source = r"""
        #include <stdio.h>
        #include "devices/devices.h"
        #include "hil/hil.h"
        volatile char variables[56 << 10];
        static unsigned largest(void) {
            return hil_port()->heap_stats(HIL_INTERNAL).largest_block_bytes >> 10;
        }
        void app_main(void) {
            while (getchar() != '\n') continue;
            printf("kib %u\n", largest());
            hil_port_buses()->i2s_start(8000);
            printf("kib %u\n", largest());
        }"""
    said = output(build({"main/main.c": source}))
    before, after = (int(line.split()[1]) for line in said.splitlines() if line.startswith("kib"))
    assert 208 <= before <= 217
    assert before - after >= 20


def test_a_builds_id_follows_its_headers_but_not_its_folder(build, project, tmp_path):
    files = {"main/main.c": '#include "n.txt"\nint main() { return n; }', "main/n.txt": "int n=1;"}
    first = build(files)
    assert build({}, folder=shutil.copytree(project, tmp_path / "moved")) == first
    assert build({"main/n.txt": "int n=2;"}).build_id != first.build_id


def test_a_folder_of_sources_includes_its_subfolders_but_not_what_tools_made(project):
    wanted = ["src/main.c", "src/model/deep/layer.cpp"]
    made = ["src/build/CMakeCache.txt", "src/build/id.c", "src/.pio/a.c", "src/hil/contents.sha256"]
    for name in (*wanted, *made, "src/hil/src/hil.c", "src/managed_components/dsp/fft.c"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    assert UserFirmware(project, FirmwareTable(sources=("src",))).sources() == wanted


@pytest.mark.parametrize("kind", ["virtual", pytest.param("xtensa", marks=pytest.mark.xtensa)])
def test_exit_is_reported_as_an_exit(build, output, kind):
    source = BARE.replace("volatile float *x =", "exit(-64);\n volatile float *x =")
    said = output(build({"main/main.c": source}, kind), until=b"Rebooting...")
    assert "exit(-64) was called" in said
    assert "Guru Meditation" not in said


@pytest.mark.xtensa
def test_libm_and_malloc_work_on_xtensa(build, output):
    assert "=47\n" in output(build({"main/main.c": BARE}, "xtensa"))


@pytest.mark.xtensa
def test_printf_on_xtensa_agrees_with_python(build, output):
    draw = np.random.default_rng(0)
    spread = draw.choice([-1, 1], 30) * 10 ** draw.uniform(-9, 12, 30)
    floats = np.float32([0, -0.0, 0.5, 2.5, 0.125, 999999.5, 9.9999e-5, 1e-42, 3e38, *spread])
    reals = "%f|%.0f|%+012.2f|%-14.3e|%g|%#.3G|%.12g"
    others = "%5d|%-4u|%#x|%03X|%.3s|%c|%*d|%%"
    source = f"""#include <stdio.h>
    #include <math.h>
    #include "hil/hil.h"
    volatile float values[] = {{{", ".join(f"{float(x).hex()}f" for x in floats)}}};
    int main(void) {{
        while (!hil_port()->serial_read(&(uint8_t){{0}}, 1, 100)) continue;
        for (int i = 0; i < {len(floats)}; i++) printf("{reals}\\n"{", values[i]" * 7});
        printf("{others}\\n", -42, 7u, 255, 10, "abcdef", 'z', -3, 1);
        char cut[4];
        int length = snprintf(cut, sizeof cut, "%ld", 123456L);
        printf("%s %d %lld %hhd %f %f %g\\n", cut, length, INT64_MIN, 255, NAN, -INFINITY, 5e-324);
    }}"""
    lines = [reals % ((float(x),) * 7) for x in floats]
    lines.append(others % (-42, 7, 255, 10, "abcdef", "z", -3, 1))
    lines.append(f"123 6 {-(2**63)} -1 nan -inf 4.94066e-324")
    said = output(build({"main/main.c": source}, "xtensa")).split("\r\n")
    assert [line for line in said if "|" in line or "nan" in line] == lines


def test_printf_on_virtual_gives_long_the_chips_32_bits(build, output):
    source = r"""#include <inttypes.h>
    #include <stdio.h>
    volatile int32_t small = -7;
    volatile int64_t large = -5000000000;
    void app_main(void) {
        char first[40], second[40];
        while (getchar() != '\n') continue;
        sprintf(first, "%4ld|%%ld", small);
        snprintf(second, sizeof second, "%" PRId64, large);
        fprintf(stderr, "%li|", small);
        printf("%s|%s|%ld|%lld|%.1lf|done\n", first, second, small, large, 0.5);
    }"""
    wanted = "-7|  -7|%ld|-5000000000|-7|-5000000000|0.5|done"
    assert wanted in output(build({"main/main.c": source}), until=b"done")


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_library_serves_cpp(build, output):
    assert "7 MB, the platform lacks" in output(build({"main/main.cpp": CPP}))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_sketch_runs_unchanged(build, output):
    files = {
        "main/main.ino": "\ufeff" + SKETCH.replace("\n", "\r\n"),
        "main/a_tab.ino": "void IRAM_ATTR show(const Point &p) { Serial.println(p.x, 3); }",
        "main/model.h": "#define WEIGHT 0.25f",
    }
    wanted = "D\r\n0.250\r\n-2.50 ovf nan 2.00 FFFFFFFF/101-7\r\n1 3 6\ndone"
    assert output(build(files), until=b"done").endswith(wanted)
    with pytest.raises(FirmwareError, match=r"(?s)a_tab\.ino:2:.*pinMode.*Of Arduino it has only"):
        build({"main/a_tab.ino": "void show(Point) {\n pinMode(2, 1); }"})
    with pytest.raises(FirmwareError, match=r"(?s)Wire\.h.*Of Arduino it has only"):
        build({"main/a_tab.ino": "#include <Wire.h>"})


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_sketch_has_strings_and_the_formats_of_the_chip(build, output):
    made = build({"main/main.ino": STRINGS})
    said = output(made, until=b"done", send=b"n=-12, 0.25 rest\r").rpartition("\n")[2]
    assert said.split("|") == [
        "-12", "0.25", " rest", "<Lossss: 2.507>6-12.51", "ffffffff1013-10000000000.0065", "110",
        "  3.14", "-50", " -7 %ld 1099511627776", "16 KiB", "done",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("void app_main(void) {\n oops;\n}", FirmwareError, r"main/main\.c:2:.*oops"),
        ('#include "driver/gpio.h"\nint main() {}', FirmwareError, r"(?s)gpio\.h.*HIL_VIRTUAL"),
        ("void f(void); int main() { f(); }", FirmwareError, r"(?s)not link.*firmware\.sources"),
        (
            '#include "learners/soil/soil.h"\nint main() {}',
            FirmwareError,
            r"soil\.h.*(No such|not f)",
        ),
        ('#include "ports/user/idf.h"\nint main() {}', FirmwareError, r"idf\.h.*(No such|not f)"),
        ("float w[100000]; int main() {}", FirmwareError, "take 390 KiB.*PSRAM"),
        ("void setup(void) {}", UsageError, r"main/main\.c\) has app_main"),
    ],
)
def test_what_cannot_be_built_is_explained(build, source, error, words):
    with pytest.raises(error, match=words):
        build({"main/main.c": source})


def test_the_xtensa_boards_libm_agrees_with_numpy(root, tmp_path):
    source = root / "firmware/ports/user/qemu/libm.c"
    flags = ["-shared", "-fPIC", "-fno-builtin", "-Wall", "-Wextra", "-Werror", "-Wl,-Bsymbolic"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "m.so", "-lm"], check=True)
    library, draw = ctypes.CDLL(str(tmp_path / "m.so")), np.random.default_rng(0)
    edges = [0, -0.0, 0.5, -0.5, 1, -1, 2, -3, 1e-40, 88.7, 89, -104, np.inf, -np.inf, np.nan]
    spread = draw.choice([-1, 1], 2000) * 10 ** draw.uniform(-6, 3, 2000)
    x = np.float32([*np.repeat(edges, len(edges)), *spread])
    y = np.float32([*edges * len(edges), *draw.uniform(-2, 2, 2000)])
    same = ("exp", "expm1", "log", "log1p", "log2", "log10", "tanh", "sin", "cos", "floor", "ceil")
    references = {name: getattr(np, name) for name in (*same, "trunc", "hypot", "fmax", "fmin")}
    for name, reference in (references | {"atan": np.arctan, "pow": np.power}).items():
        function, operands = getattr(library, f"{name}f"), (x, y)[: reference.nin]
        function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float] * reference.nin
        with np.errstate(all="ignore"):
            wanted = np.float32(reference(*map(np.float64, operands)))
        got = np.float32([function(*each) for each in zip(*operands, strict=True)])
        judged = np.isfinite(x) & np.isfinite(y) if reference.nin == 2 else slice(None)
        relative = 1e-5 if name == "pow" else 5e-7
        absolute = 1e-7 if name in ("sin", "cos") else 1e-44
        np.testing.assert_allclose(got[judged], wanted[judged], relative, absolute, err_msg=name)
    library.atan2f.restype, library.atan2f.argtypes = ctypes.c_float, [ctypes.c_float] * 2
    for a, b in zip(spread[:200], y[-200:], strict=True):
        assert library.atan2f(a, b) == pytest.approx(np.arctan2(a, b), rel=1e-6)
