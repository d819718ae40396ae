"""A checked build, ready to flash."""

from dataclasses import dataclass
from pathlib import Path

from hil.build.idf_versions import Version
from hil.results.kinds import BoardKind


@dataclass(frozen=True)
class FlashFile:
    offset: int
    path: Path


@dataclass(frozen=True)
class Build:
    folder: Path  # in idf.py's layout, which pytest-embedded's IdfApp reads
    kind: BoardKind  # the kind of board that it was built for
    build_id: str  # the ELF SHA-256 in the app's descriptor, as 64 hex digits
    files: tuple[FlashFile, ...]
    elf: Path | None
    app_bytes: int
    app_partition_bytes: int
    flash_bytes: int  # the size that the bootloader's header declares
    debug_options: tuple[str, ...] = ()  # sdkconfig options that make its times meaningless
    idf_version: Version | None = None
    psram_is_optional: bool = False  # True for a model that uses any PSRAM only for its data

    @property
    def partition_percent(self) -> float:
        return round(100 * self.app_bytes / self.app_partition_bytes, 2)
