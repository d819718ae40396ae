"""Measures how much a busy computer holds a virtual board up."""

import contextlib
from collections.abc import Iterable
from pathlib import Path


def cpu_times_s(pids: Iterable[int]) -> tuple[float, float]:
    """Returns how long the threads of these processes have run, and how long they have queued for a
    core. Only Linux tells, so both are 0 elsewhere."""
    ran_ns = queued_ns = 0
    for pid in pids:
        with contextlib.suppress(OSError):  # the app ends at each restart
            for thread in Path(f"/proc/{pid}/task").iterdir():
                ran, queued, _ = (thread / "schedstat").read_text().split()
                ran_ns, queued_ns = ran_ns + int(ran), queued_ns + int(queued)
    return ran_ns / 1e9, queued_ns / 1e9
