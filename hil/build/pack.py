"""Wrapping a host or Xtensa program in valid ESP32-S3 images, in idf.py's layout."""

import hashlib
import json
import struct
from functools import reduce
from operator import xor
from pathlib import Path

PAYLOAD_FILE = "payload"

_DROM, _IROM, _BOOTLOADER_IRAM = 0x3C000020, 0x42000000, 0x403C8700
_SETTINGS = {"flash_mode": "dio", "flash_size": "16MB", "flash_freq": "80m"}
_DIO, _16MB_80M, _CHIP_ID = 2, 0x4F, 9
# label, type, subtype, offset, size
_PARTITIONS = (("factory", 0, 0, 0x10000, 0x100000), ("store", 0x40, 0, 0x110000, 0xEF0000))


def project_name(kind: str) -> str:
    return f"esp-train-hil-{kind}"


def write_layout(folder: Path, kind: str, elf: Path) -> None:
    """Add the images and their descriptions to a folder that holds the ELF and the payload."""
    app = _app(
        kind, hashlib.sha256(elf.read_bytes()).digest(), (folder / PAYLOAD_FILE).read_bytes()
    )
    images = {
        "bootloader": (0, "bootloader/bootloader.bin", _bootloader()),
        "partition-table": (0x8000, "partition_table/partition-table.bin", _partition_table()),
        "app": (0x10000, f"{project_name(kind)}.bin", app),
    }
    flasher_args = {
        "write_flash_args": [
            word
            for key, value in _SETTINGS.items()
            for word in (f"--{key.replace('_', '-')}", value)
        ],
        "flash_settings": _SETTINGS,
        "flash_files": {hex(offset): name for offset, name, _ in images.values()},
        **{
            role: {"offset": hex(offset), "file": name, "encrypted": "false"}
            for role, (offset, name, _) in images.items()
        },
        "extra_esptool_args": {
            "after": "hard-reset",
            "before": "default-reset",
            "stub": True,
            "chip": "esp32s3",
        },
    }
    sdkconfig = {"IDF_TARGET": "esp32s3", "IDF_TARGET_ARCH_XTENSA": True}
    files = {name: content for _, name, content in images.values()}
    files["flasher_args.json"] = json.dumps(flasher_args, indent=4).encode()
    files["config/sdkconfig.json"] = json.dumps(sdkconfig, indent=4).encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _app(kind: str, build_id: bytes, payload: bytes) -> bytes:
    """Two segments: ESP-IDF's app descriptor, then the program behind its length."""
    name = project_name(kind).encode()
    descriptor = struct.pack("<I12x32s32s32x32s32s80x", 0xABCD5432, b"1", name, b"none", build_id)
    return _image(_IROM, {_DROM: descriptor, _IROM: struct.pack("<I", len(payload)) + payload})


def _bootloader() -> bytes:
    return _image(_BOOTLOADER_IRAM, {_BOOTLOADER_IRAM: b"The virtual chip does this one's work."})


def _image(entry: int, segments: dict[int, bytes]) -> bytes:
    image = struct.pack("<BBBBI", 0xE9, len(segments), _DIO, _16MB_80M, entry)
    image += struct.pack("<B3xHBHH4xB", 0xEE, _CHIP_ID, 0, 0, 99, True)
    checksum = 0xEF
    for address, content in segments.items():
        padded = content + bytes(-len(content) % 4)
        image += struct.pack("<II", address, len(padded)) + padded
        checksum = reduce(xor, padded, checksum)
    image += bytes(-(len(image) + 1) % 16) + bytes([checksum])
    return image + hashlib.sha256(image).digest()


def _partition_table() -> bytes:
    entries = b"".join(
        struct.pack("<2sBBII16s4x", b"\xaa\x50", *numbers, label.encode())
        for label, *numbers in _PARTITIONS
    )
    digest = hashlib.md5(entries, usedforsecurity=False).digest()
    return (entries + b"\xeb\xeb".ljust(16, b"\xff") + digest).ljust(0xC00, b"\xff")
