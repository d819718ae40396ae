"""What can be shown of the ESP32-S3 port without Espressif's toolchain."""

import ctypes
import itertools
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PORT = "firmware/ports/esp32s3/components/hil/src/esp32s3"
SOURCE = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t)


@pytest.fixture(scope="module")
def line_merger_read(root, tmp_path_factory):
    library = tmp_path_factory.mktemp("port") / "line_buffer.so"
    source = root / PORT / "line_buffer.c"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    function = ctypes.CDLL(str(library)).hil_line_merger_read
    function.restype = ctypes.c_size_t
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t]
    return function


class Connectors:
    """Two receive rings, and the port's merger behind them."""

    def __init__(self, function):
        self.function = function
        self.rings = [bytearray(), bytearray()]
        self.merger = (ctypes.c_size_t * 1024)()
        self.sources = (SOURCE * 2)(*map(self._source, self.rings))

    @staticmethod
    def _source(ring):
        def take(destination, capacity):
            taken = bytes(ring[:capacity])
            del ring[:capacity]
            ctypes.memmove(destination, taken, len(taken))
            return len(taken)

        return SOURCE(take)

    def read(self, capacity=128):
        out = ctypes.create_string_buffer(capacity + 1)
        count = self.function(self.merger, self.sources, out, capacity)
        assert out.raw[capacity] == 0
        return out.raw[:count]


@pytest.fixture
def connectors(line_merger_read):
    return Connectors(line_merger_read)


def test_a_half_typed_line_neither_breaks_nor_delays_the_other_connector(connectors):
    connectors.rings[0] += b"sta"
    connectors.rings[1] += b"\n@>1 hello*00000000\n"
    assert connectors.read() == b"\n@>1 hello*00000000\n"
    connectors.rings[0] += b"tus\r"
    assert connectors.read() == b"status\r"


def test_a_flood_on_one_connector_leaves_room_for_the_other(connectors):
    connectors.rings[0] += b"noise\n" * 1000
    connectors.read()
    connectors.rings[1] += b"stop\n"
    assert b"\nstop\n" in connectors.read()


@pytest.mark.parametrize("seed", range(5))
def test_every_line_that_fits_arrives_whole_and_in_order(connectors, seed):
    draw = random.Random(seed)
    lengths = [1, 2, 40, 700, 1022, 1023, 1024, 1025, 2048, 3000]
    sent = [
        [bytes(draw.choices(letters, k=draw.choice(lengths))) for _ in range(60)]
        for letters in (b"abc", b"xyz")
    ]
    wires = [bytearray(b"\n".join(lines) + b"\n") for lines in sent]
    received = b""
    while any(wires):
        which, count = draw.randrange(2), draw.randrange(400)
        connectors.rings[which] += wires[which][:count]
        del wires[which][:count]
        received += connectors.read(draw.randrange(300))
    while (more := connectors.read()) or any(connectors.rings):
        received += more
    for lines, letters in zip(sent, (b"abc", b"xyz"), strict=True):
        arrived = [line for line in received.splitlines() if line[0] in letters]
        assert arrived == [line for line in lines if len(line) < 1024]


# The least of ESP-IDF that the components call on. The port and the assembly need the real one.
IDF = """
cmake_minimum_required(VERSION 3.22)
project(app C)
macro(idf_component_register)
    cmake_parse_arguments(ARG "" "" "SRCS;INCLUDE_DIRS;REQUIRES;PRIV_REQUIRES;LDFRAGMENTS" ${ARGN})
    get_filename_component(COMPONENT_LIB "${CMAKE_CURRENT_LIST_DIR}" NAME)
    file(WRITE "${CMAKE_BINARY_DIR}/${COMPONENT_LIB}.sources" "${ARG_SRCS}")
    list(FILTER ARG_SRCS EXCLUDE REGEX "/src/esp32s3/|[.]S$")
    add_library(${COMPONENT_LIB} OBJECT ${ARG_SRCS})
    target_include_directories(${COMPONENT_LIB} PRIVATE ${ARG_INCLUDE_DIRS})
endmacro()
set(CONFIG_TRAINER_APP text)
set(CONFIG_TRAINER_C_KERNELS y)
add_subdirectory("${COMPONENTS}/hil" hil)
add_subdirectory("${COMPONENTS}/trainer_core" trainer_core)
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_no_component_has_two_files_of_one_name(root, tmp_path):
    """PlatformIO names the object of a source outside its project by the base name alone."""
    (tmp_path / "CMakeLists.txt").write_text(IDF)
    components = root / "firmware/ports/esp32s3/components"
    subprocess.run(["cmake", "-B", "made", f"-DCOMPONENTS={components}"], cwd=tmp_path, check=True)
    for component in ("hil", "trainer_core"):
        sources = (tmp_path / f"made/{component}.sources").read_text().split(";")
        assert len({Path(source).name for source in sources}) == len(sources) > 10
    subprocess.run(["cmake", "--build", "made", "-t", "trainer_core"], cwd=tmp_path, check=True)


@pytest.fixture
def compile_with(root, tmp_path):
    """Compiles C beside the port's headers, with an sdkconfig.h that has these options."""

    def run(source, **options):
        lines = (f"#define CONFIG_{name} {value}\n" for name, value in options.items())
        (tmp_path / "sdkconfig.h").write_text("".join(lines))
        command = ["cc", "-shared", "-fPIC", f"-I{tmp_path}", f"-I{root / PORT}", "-xc", "-"]
        command += ["-o", tmp_path / "compiled.so"]
        return subprocess.run(command, input=source, text=True, capture_output=True).stderr

    return run


@pytest.fixture
def pin_errors(root, compile_with):
    """The compiler's errors when these options differ from the defaults in Kconfig."""
    kconfig = (root / PORT / "../../Kconfig").read_text()
    defaults = dict(re.findall(r"config (\w+)\n +int .*\n.*\n +range .*\n +default (\d+)", kconfig))
    del defaults["TRAINER_BATTERY_PERCENT"]
    defaults |= {"TRAINER_OLED": 1, "TRAINER_BUSES": 1, "TRAINER_BATTERY_PIN": "6"}

    def errors(**options):
        printed = compile_with('#include "pins.c"', **defaults | options)
        return "\n".join(line for line in printed.splitlines() if "error:" in line)

    errors.pins = {name: int(pin) for name, pin in defaults.items() if isinstance(pin, str)}
    return errors


def test_no_two_parts_may_share_a_pin(pin_errors):
    assert len(pin_errors.pins) == 12
    assert pin_errors() == pin_errors(TRAINER_BATTERY_PIN=0) == ""
    for first, second in itertools.pairwise(pin_errors.pins):
        errors = pin_errors(**{first: pin_errors.pins[second]})
        assert set(re.findall(r"CONFIG_(\w+) has the same GPIO", errors)) == {first, second}
    assert pin_errors(TRAINER_OLED_SDA=17, TRAINER_OLED_SCL=18, TRAINER_BUSES=0) == ""


def test_strapping_pins_and_pins_that_are_taken_are_refused(pin_errors):
    for option, pin in zip(
        pin_errors.pins, [0, 3, 45, 46, 19, 20, 22, 26, 32, 37, 43, 44], strict=True
    ):
        assert f"CONFIG_{option} must be one of GPIO" in pin_errors(**{option: pin})
    assert pin_errors(TRAINER_OLED_SDA=47, TRAINER_OLED_SCL=48, TRAINER_MODEM_TX=38) == ""


@pytest.mark.parametrize("tick_hz", [100, 128, 333, 1000])
def test_a_timeout_is_never_shorter_than_asked_at_any_tick_rate(compile_with, tmp_path, tick_hz):
    source = '#include "ticks.h"\nint timeout_ms(int ms) { return hil_timeout_at_least(ms); }'
    assert compile_with(source, FREERTOS_HZ=tick_hz) == ""
    timeout_ms = ctypes.CDLL(str(tmp_path / "compiled.so")).timeout_ms
    for ms in range(1, 300):
        ticks = timeout_ms(ms) * tick_hz // 1000  # as pdMS_TO_TICKS()
        shortest_ms = (ticks - 1) * 1000 / tick_hz  # the first tick may come at once
        assert ms <= shortest_ms <= ms + 1000 / tick_hz


def test_the_port_guards_each_use_of_esp_idf_that_is_known_to_fail(root):
    """These files compile only with ESP-IDF, so this reads their source."""
    sources = [path.read_text() for path in (root / PORT).glob("*.c")]
    with_uart = [source for source in sources if "uart_driver_install(" in source]
    with_i2c = [source for source in sources if "i2c_master_transmit(" in source]
    assert len(with_uart) == len(with_i2c) == 2
    for source in with_uart:
        after_install = source.partition("uart_driver_install(")[2]
        assert "hil_board_set_uart_tx_threshold(" in after_install
    for source in with_i2c:
        assert re.search(r"#define \w*TIMEOUT_MS hil_timeout_at_least\(", source)
