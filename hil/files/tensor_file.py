"""Reading a safetensors file. Every reader of one comes here, so that all have the same limits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
from numpy.typing import NDArray

from hil.errors import UsageError

MAX_FILE_BYTES = 64 << 20  # four times the largest flash, and eight times the largest PSRAM


@dataclass(frozen=True)
class TensorFile:
    metadata: dict[str, str]
    tensors: dict[str, NDArray[Any]]


def is_safetensors(head: bytes) -> bool:
    """Returns whether these first bytes are a JSON header's length, and then its start."""
    return head[4:10] == b'\0\0\0\0{"'


def read_tensor_file(path: Path) -> TensorFile:
    """Raises UsageError for anything but a safetensors file of a size that a board could use."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise _unreadable(path, "it is not a plain file. Give a file from `hil export`")
        if size > MAX_FILE_BYTES:
            raise UsageError(
                f"{path} has {size:,} bytes, and no model past {MAX_FILE_BYTES >> 20} MiB fits a "
                "board. Give a file from `hil export`."
            )
        with path.open("rb") as file:
            head = file.read(10)
        with safetensors.safe_open(path, framework="numpy") as opened:
            names = opened.keys()
            return TensorFile(opened.metadata() or {}, {n: opened.get_tensor(n) for n in names})
    except OSError as error:
        raise _unreadable(path, f"{error.strerror or error}. Check the path") from error
    except (TypeError, AttributeError) as error:
        reason = "it has a type of number that NumPy lacks, such as bfloat16. Save it as float32"
        raise _unreadable(path, reason) from error
    except safetensors.SafetensorError as error:
        if is_safetensors(head) or not head:
            reason = f"it is cut short or damaged, at {size:,} bytes. Copy or export it again"
        elif head.startswith(b"PK"):
            reason = (
                "it is not a safetensors file, but a zip as from torch.save(). Load it into your "
                "module, and save that with safetensors.torch.save_model(module, FILE)"
            )
        else:
            reason = (
                "it is not a safetensors file. Give one from `hil export`: a llama2.c checkpoint "
                "can generate text, but cannot be trained or converted"
            )
        raise _unreadable(path, reason) from error


def _unreadable(path: Path, reason: str) -> UsageError:
    return UsageError(f"cannot read {path}: {reason}.")
