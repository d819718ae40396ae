"""Imitates the ROM and the bootloader: checks the flash, finds the app, and prints their lines."""

import contextlib
import functools
import hashlib
import struct
import zlib
from dataclasses import dataclass

from hil.results.kinds import BoardKind
from hil.virtual.flash import FLASH_BYTES, Flash
from hil.virtual.loader import xor_of

_RESET_CODES = {
    "poweron": "0x1 (POWERON)",
    "deep-sleep": "0x5 (DSLEEP)",
    "software": "0xc (RTC_SW_CPU_RST)",
    "panic": "0xc (RTC_SW_CPU_RST)",
    "brownout": "0x3 (RTC_SW_SYS_RST)",
    "watchdog": "0x10 (RTCWDT_RTC_RST)",
    "usb": "0x15 (USB_UART_CHIP_RESET)",
    "no-bootloader": "0x7 (TG0WDT_SYS_RST)",
    "no-app": "0x3 (RTC_SW_SYS_RST)",
}
_TABLE_OFFSET, _TABLE_BYTES = 0x8000, 0xC00
_APP, _STORE = (0, 0), (0x40, 0)  # a partition's type and subtype
_CHIP_ID = 9
_PSRAM_MB = 8
HANDOVER = "I (51) boot: Disabling RNG early entropy source..."  # the bootloader's last words
_NO_APP = "E (31) boot: No bootable app partitions in the partition table"


@dataclass(frozen=True)
class AppImage:
    kind: BoardKind
    build_id: bytes
    payload: bytes
    offset: int
    store_offset: int
    store_bytes: int
    psram_bytes: int  # the PSRAM that it was built to use


class BootError(Exception):
    """The flash does not boot. This holds the lines to print, and the reset that follows them."""

    def __init__(self, *lines: str, reset: str = "no-app") -> None:
        self.lines, self.reset = list(lines), reset


class _BadImageError(Exception):
    pass


def rom_banner(reset: str, *, download: bool = False) -> list[str]:
    mode = "0x0 (DOWNLOAD(USB/UART0))" if download else "0x8 (SPI_FAST_FLASH_BOOT)"
    lines = ["ESP-ROM:esp32s3-20210327", "Build:Mar 27 2021"]
    lines.append(f"rst:{_RESET_CODES[reset]},boot:{mode}")
    return [*lines, "waiting for download"] if download else lines


def startup_log(app: AppImage, *, psram: bool) -> list[str]:
    found = [f"I (60) esp_psram: Found {app.psram_bytes >> 20}MB PSRAM device"]
    missing = [
        "E (60) octal_psram: PSRAM chip is not connected, or wrong PSRAM line mode",
        "E (61) esp_psram: PSRAM enabled but initialization failed. Bailing out.",
        "I (62) cpu_start: Failed to init external RAM; continuing without it.",
    ]
    return [
        f"I (50) boot: Loaded app from partition at offset {app.offset:#x}",
        *((found if psram else missing) if app.psram_bytes else ()),
        f"I (70) app_init: Project name:     esp-train-hil-{app.kind}",
        f"I (71) app_init: ELF file SHA256:  {app.build_id.hex()[:9]}...",
        "I (80) main_task: Calling app_main()",
    ]


def find_app(flash: Flash) -> AppImage:
    try:
        _segments(flash.read(0, _TABLE_OFFSET), 0)
    except _BadImageError:
        line = f"invalid header: {int.from_bytes(flash.read(0, 4), 'little'):#010x}"
        raise BootError(*[line] * 7, reset="no-bootloader") from None
    partitions = _partitions(flash)
    if _APP not in partitions:
        raise BootError(_NO_APP)
    offset, size = partitions[_APP]
    try:
        segments = _segments(flash.read(offset, size), offset)
    except _BadImageError as error:
        unbootable = "E (30) boot: Factory app partition is not bootable"
        raise BootError(f"E (29) esp_image: {error}", unbootable, _NO_APP) from None
    kind = BoardKind.of_project(segments[0][48:80].rstrip(b"\0").decode(errors="replace"))
    if kind.runs_real_images or len(segments) != 2 or len(segments[0]) != 256:
        raise boot_error("this app is built for silicon, which a virtual chip cannot run")
    payload = segments[1][4:][: int.from_bytes(segments[1][:4], "little")]
    with contextlib.suppress(zlib.error):  # Only the xtensa board's program is compressed.
        payload = zlib.decompress(payload)
    store, psram_mb = partitions.get(_STORE, (0, 0)), max(0, _PSRAM_MB - segments[0][255])
    return AppImage(kind, segments[0][144:176], payload, offset, *store, psram_mb << 20)


def boot_error(why: str) -> BootError:
    """Returns the error for a valid image that this chip will not run."""
    return BootError(f"E (30) virtual: {why}", _NO_APP)


def _partitions(flash: Flash) -> dict[tuple[int, int], tuple[int, int]]:
    table = flash.read(_TABLE_OFFSET, _TABLE_BYTES)
    found: dict[tuple[int, int], tuple[int, int]] = {}
    for index, entry in enumerate(struct.iter_unpack("<HBBII4x16s", table)):
        magic, kind, subtype, offset, size, tail = entry
        if magic == 0xFFFF and found:
            break
        if magic == 0xEBEB:
            if tail != hashlib.md5(table[: 32 * index], usedforsecurity=False).digest():
                raise _bad_table("Incorrect MD5 checksum")
        elif magic != 0x50AA:
            raise _bad_table(f"partition {index} invalid magic number {magic:#x}")
        elif offset + size > FLASH_BYTES:
            raise _bad_table(
                f"partition {index} invalid - offset {offset:#x} size {size:#x} "
                f"exceeds flash chip size {FLASH_BYTES:#x}"
            )
        else:
            found.setdefault((kind, subtype), (offset, size))
    return found


def _bad_table(why: str) -> BootError:
    return BootError(f"E (25) flash_parts: {why}", "E (26) boot: Failed to verify partition table")


@functools.lru_cache(maxsize=2)  # A run boots the same two images hundreds of times.
def _segments(image: bytes, offset: int) -> list[bytes]:
    if len(image) < 24 or image[0] != 0xE9 or image[1] == 0:
        raise _BadImageError(f"image at {offset:#x} has invalid magic byte (nothing flashed here?)")
    if (chip_id := int.from_bytes(image[12:14], "little")) != _CHIP_ID:
        raise _BadImageError(f"mismatch chip ID, expected {_CHIP_ID}, found {chip_id}")
    segments, at, checksum = [], 24, 0xEF
    for _ in range(image[1]):
        length = int.from_bytes(image[at + 4 : at + 8], "little")
        if length % 4 or at + 8 + length >= len(image):
            raise _BadImageError(f"invalid segment length {length:#x}")
        segments.append(image[at + 8 : at + 8 + length])
        checksum ^= xor_of(segments[-1])
        at += 8 + length
    end = at + 16 - at % 16
    if image[end - 1 : end] != bytes([checksum]):
        raise _BadImageError(f"Checksum failed. Calculated {checksum:#x}")
    if image[23] and image[end : end + 32] != hashlib.sha256(image[:end]).digest():
        raise _BadImageError("Image hash failed - image is corrupt")
    return segments
