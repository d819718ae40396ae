"""Whether this machine can build the firmware for a kind of board."""

from hil.bench.doctor.finding import Finding
from hil.errors import HilError

_CHECK = "build tools"


def check_build_tools(kind: str) -> Finding:
    return {"esp32s3": _for_silicon, "virtual": _for_host, "xtensa": _for_qemu}[kind]()


def _for_silicon() -> Finding:
    from hil.build.espressif import INSTALL_ADVICE, find_tool

    if tool := find_tool():
        return Finding(_CHECK, "ok", f"{tool.name} will build the firmware")
    # Only a warning: a bench that is handed builds with --build needs neither.
    return Finding(_CHECK, "warning", f"there is no idf.py or PlatformIO. {INSTALL_ADVICE}")


def _for_host() -> Finding:
    from hil.build.host import find_compiler

    try:
        return Finding(_CHECK, "ok", f"{find_compiler()[0]} will build the firmware")
    except HilError as error:
        return Finding(_CHECK, "problem", str(error))


def _for_qemu() -> Finding:
    from hil.build.xtensa import missing_tools

    if missing := missing_tools():
        fix = "docs/virtual-boards.md says how to install them."
        return Finding(_CHECK, "problem", f"missing: {', '.join(missing)}. {fix}")
    return Finding(_CHECK, "ok", "the Xtensa compiler, linker and QEMU are there")
