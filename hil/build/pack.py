"""Wrapping a host or Xtensa program in valid ESP32-S3 images, in idf.py's layout."""

import hashlib
import json
import struct
import zlib
from functools import reduce
from operator import xor
from pathlib import Path

from hil.build import layouts
from hil.build.app import TEXT, Module

PAYLOAD_FILE = "payload"
APP_OFFSET, STORE_OFFSET = 0x10000, 0x110000  # as in ports/esp32s3/partitions.csv

_DROM, _IROM, _BOOTLOADER_IRAM = 0x3C000020, 0x42000000, 0x403C8700
_DIO, _80M, _CHIP_ID = 2, 0xF, 9


def project_name(kind: str) -> str:
    return f"esp-train-hil-{kind}"


def write_layout(folder: Path, kind: str, elf: Path, module: Module = TEXT.module) -> None:
    """Add the images and their descriptions to a folder that holds the ELF and the payload."""
    build_id = hashlib.sha256(elf.read_bytes()).digest()
    app = _app(kind, build_id, (folder / PAYLOAD_FILE).read_bytes(), module)
    images = {
        0: ("bootloader/bootloader.bin", _bootloader(module)),
        0x8000: ("partition_table/partition-table.bin", _partition_table(module)),
        APP_OFFSET: (f"{project_name(kind)}.bin", app),
    }
    settings = {"flash_mode": "dio", "flash_size": f"{module.flash_mb}MB", "flash_freq": "80m"}
    names = {offset: name for offset, (name, _) in images.items()}
    sdkconfig = {"IDF_TARGET": "esp32s3", "IDF_TARGET_ARCH_XTENSA": True}
    files = dict(images.values())
    files[layouts.FLASHER_ARGS] = layouts.flasher_args(names, list(images), settings)
    files[layouts.SDKCONFIG] = json.dumps(sdkconfig, indent=4).encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _app(kind: str, build_id: bytes, payload: bytes, module: Module) -> bytes:
    """Returns an image of two segments: ESP-IDF's app descriptor, then the length and the program.

    The descriptor's reserved last byte tells the virtual chip how many MB of PSRAM to leave out."""
    fields = (b"1", project_name(kind).encode(), b"none", build_id, 8 - module.psram_mb)
    descriptor = struct.pack("<I12x32s32s32x32s32s79xB", 0xABCD5432, *fields)
    if kind == "xtensa":  # Counting instructions makes its code several times as large as a chip's.
        payload = zlib.compress(payload, 1)
    program = struct.pack("<I", len(payload)) + payload
    return _image(_IROM, {_DROM: descriptor, _IROM: program}, module)


def _bootloader(module: Module) -> bytes:
    segments = {_BOOTLOADER_IRAM: b"The virtual chip does this one's work."}
    return _image(_BOOTLOADER_IRAM, segments, module)


def _image(entry: int, segments: dict[int, bytes], module: Module) -> bytes:
    size_and_speed = (module.flash_mb.bit_length() - 1) << 4 | _80M
    image = struct.pack("<BBBBI", 0xE9, len(segments), _DIO, size_and_speed, entry)
    image += struct.pack("<B3xHBHH4xB", 0xEE, _CHIP_ID, 0, 0, 99, True)
    checksum = 0xEF
    for address, content in segments.items():
        padded = content + bytes(-len(content) % 4)
        image += struct.pack("<II", address, len(padded)) + padded
        checksum = reduce(xor, padded, checksum)
    image += bytes(-(len(image) + 1) % 16) + bytes([checksum])
    return image + hashlib.sha256(image).digest()


def _partition_table(module: Module) -> bytes:
    partitions = (  # label, type, subtype, offset, size
        ("factory", 0, 0, APP_OFFSET, STORE_OFFSET - APP_OFFSET),
        ("store", 0x40, 0, STORE_OFFSET, store_bytes(module)),
    )
    entries = b"".join(
        struct.pack("<2sBBII16s4x", b"\xaa\x50", *numbers, label.encode())
        for label, *numbers in partitions
    )
    digest = hashlib.md5(entries, usedforsecurity=False).digest()
    return (entries + b"\xeb\xeb".ljust(16, b"\xff") + digest).ljust(0xC00, b"\xff")


def store_bytes(module: Module) -> int:
    """Returns the size of the partition that holds a job."""
    return (module.flash_mb << 20) - STORE_OFFSET
