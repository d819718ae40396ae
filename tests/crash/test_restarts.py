"""Logs with no crash text, in which only a restart or the log's end shows trouble. All are
synthetic, and their causes are model-labelled."""

import random

import pytest

from hil.crash.boots import STAGED_RESET
from hil.crash.explain import ALARM, explain, explain_chunks

ROM = "ESP-ROM:esp32s3-20210327\nrst:{},boot:0x8 (SPI_FAST_FLASH_BOOT)\nentry 0x403c8924\n"
POWER_ON, SOFTWARE = ROM.format("0x1 (POWERON)"), ROM.format("0xc (RTC_SW_CPU_RST)")
USB, WAKE = ROM.format("0x15 (USB_UART_CHIP_RESET)"), ROM.format("0x5 (DSLEEP)")
APP = "I (290) main_task: Calling app_main()\nI (300) demo: up\nI (1300) demo: tick 1\n"
MORE = "I (2300) demo: tick 2\nI (3300) demo: tick 3\n"
SKETCH = "demo 1.0\nradio is up\nreading 1\n"
HEALTHY = POWER_ON + APP
ANNOUNCED = "I (4000) ota: update written, rebooting\n"
PORT_GONE = "device reports readiness to read but returned no data\n"
GREETING = "@!1 boot boot=5e1f09c2 reset=software*00000000\n"
REPLY = "@<7 ok boot=5e1f09c2{}*00000000\n"
HOSTED = GREETING + REPLY.format(" state=ready job=none")
TRAINING = REPLY.format(" until=9") + "@!2 step boot=5e1f09c2 step=1*00000000\n"

CLEAN = [
    HEALTHY + HEALTHY + MORE,
    HEALTHY + (USB + APP) * 3,
    HEALTHY + ANNOUNCED + SOFTWARE + APP,
    (SOFTWARE + APP + "Restarting in 0 seconds...\nRestarting now.\n") * 3 + SOFTWARE + APP,
    "--- Terminal on /dev/ttyDEMO0 | 115200 8-N-1\n" + MORE + HEALTHY,
    (HEALTHY + "Hash of data verified.\n") * 3 + HEALTHY,
    POWER_ON + HOSTED + (SOFTWARE + HOSTED + TRAINING + POWER_ON + HOSTED) * 3,
    POWER_ON + HOSTED + REPLY.format(" job=detached") + TRAINING,
    POWER_ON + HOSTED + TRAINING + "@!3 done boot=5e1f09c2 state=ready*00000000\n",
    POWER_ON + HOSTED + "@<\x197 ok boot=5e1f09c2 step=0 loss=nan heldout=nan*00000000\n" + HOSTED,
    "10:11:12 | [D] | [sensor:1] | level: 21\n",
    HEALTHY + PORT_GONE + WAKE + APP,
    "Waiting for the device to reconnect..\n" + USB + APP,
    HEALTHY + "\ufffd" * 20 + "\n" + MORE,
    HEALTHY + "\ufffd\ufffd\n",
    HEALTHY + "I (2000) demo: 温度 21 °C ▂▄▆█\n温度正常\n",
    HEALTHY + "I (2000) demo: reset reason: power on\n",
]
# By words of the summary.
NO_VERDICT = {
    "keeps restarting": [
        HEALTHY + (SOFTWARE + APP) * 2,
        (SOFTWARE + SKETCH) * 2,
        HEALTHY + (ANNOUNCED + SOFTWARE + APP) * 2,
    ],
    "keeps being reset": [HEALTHY * 3, (POWER_ON + SKETCH) * 3, (POWER_ON + GREETING) * 3],
    "was reset from outside": [HEALTHY * 2, MORE + HEALTHY + MORE],
    "does not say why": [
        HEALTHY + SOFTWARE + APP + MORE,
        "Rebooting...\n" + SOFTWARE + APP,
        HEALTHY + "ESP-ROM:esp32s3-20210327\n",
        APP * 2,
        POWER_ON + HOSTED + TRAINING + SOFTWARE + HOSTED,
    ],
    "after a warning": [
        HEALTHY + "W (2000) demo: heap is low\n" + ANNOUNCED + SOFTWARE + APP,
        POWER_ON + SKETCH + "Warning: heap is low\nrestarting\n" + SOFTWARE + SKETCH,
        HEALTHY + "W (2000) demo: heap is low, restarting\n" + SOFTWARE + APP + MORE,
        HEALTHY + "W (2000) demo: battery is low\n" + HEALTHY + MORE * 2,
    ],
    "lost the board": [
        HEALTHY + PORT_GONE + MORE,
        HEALTHY + PORT_GONE + USB + APP,
        HEALTHY + "Disconnected (ClearCommError failed (PermissionError(13)))\n",
        POWER_ON + SKETCH + "serial.serialutil.SerialException: write failed\n",
        HEALTHY + "I (1400) phy: versError:   \u00d7 Broken pipe\n",
    ],
    "ends in garbage": [
        HEALTHY + "x\u2e2e\u2e2e'\u2e2e \u2e2e\u2e2ef\u2e2e\u2e2e\n",
        HEALTHY + "I (1400) demo: ti" + "\ufffdx" * 20,
        POWER_ON + SKETCH + "\u2400\u2404\u00ff\n" * 3,
    ],
    "middle of training": [POWER_ON + HOSTED + TRAINING],
    "ended badly": [
        HEALTHY + "I (2000) demo: Reset reason: Task Watchdog\n" + MORE,
        POWER_ON + "[C][safe_mode:1]: There have been 4 suspected unsuccessful boot attempts\n",
    ],
    "an error, but no crash": [
        HEALTHY + "W (2000) demo: mount failed\n",
        HEALTHY + "I (2000) demo: connect failed\n" * 3 + MORE,
    ],
}


def fenced(text):
    return f"it did this\n```\n{text}\n```\nand then nothing more\n"


def stamped(text):
    return "".join(f"10:11:12.123 -> {line}\r\n" for line in text.split("\n"))


@pytest.mark.parametrize("form", [str, fenced, stamped])
def test_restarts_that_the_log_accounts_for_are_clean(form):
    for text in CLEAN:
        assert explain(form(text).encode()).cause == "clean", text


@pytest.mark.parametrize("form", [str, fenced, stamped])
@pytest.mark.parametrize("words", NO_VERDICT)
def test_mixed_evidence_is_no_verdict(words, form):
    for text in NO_VERDICT[words]:
        log = form(text).encode()
        crash = explain(log)
        assert (crash.cause, words in crash.summary) == ("unknown", True), (text, crash.summary)
        assert explain_chunks(log.splitlines(keepends=True)).summary == crash.summary, text


def test_none_of_it_troubles_a_live_board():
    for text in (text for texts in NO_VERDICT.values() for text in texts):
        assert not ALARM.search(text.encode()), text
        assert explain(text.encode(), live=True).cause == "clean", text


def test_the_end_of_a_long_log_counts():
    chunks = [HEALTHY.encode(), *[MORE.encode() * 1000] * 3]
    assert explain_chunks(chunks).cause == "clean"
    assert "garbage" in explain_chunks([*chunks, random.Random(1).randbytes(300)]).summary
    assert explain_chunks([*chunks, (ANNOUNCED + SOFTWARE + APP).encode()]).cause == "clean"


def test_a_split_frame_is_judged_whole():
    for job, cause in (("none", "clean"), ("failed", "unknown")):
        frame = REPLY.format(f" state=failed error=flash joI (9) wifi: up\nb={job}")
        assert explain((POWER_ON + HOSTED + frame).encode()).cause == cause


def test_a_chip_that_never_gets_started():
    nonsense = "load:0x0a0b0c0d,len:-1070000000\n"
    assert explain((SOFTWARE + "ESP-ROM:esp32s3-20210327\n").encode()).cause == "boot-loop"
    assert explain(nonsense.encode()).cause == "boot-loop"
    assert explain(f"mode:QIO, clock div:1\n{nonsense}".encode()).cause == "flash-mode"


def test_after_a_reset_that_a_test_staged_only_a_crash_report_counts():
    staged = HOSTED.encode() + STAGED_RESET + b"\n"
    crashed = (SOFTWARE + HOSTED.replace("software", "panic")).encode()
    assert explain(HOSTED.encode() + crashed).cause == "panic"
    assert explain(staged + crashed).cause == "clean"
    report = b"abort() was called at PC 0x42001234 on core 0\n"
    assert explain(staged + crashed + report).cause == "abort"
