"""Chooses the build to flash: the one that was given, or a new one for the board's kind."""

from dataclasses import replace
from pathlib import Path

from hil.build.app import DEFAULT_APP, TEXT, App, find_app
from hil.build.load import load_build
from hil.build.model import Build
from hil.build.user import UserFirmware
from hil.errors import UsageError
from hil.files.paths import firmware_dir
from hil.results.kinds import BoardKind
from hil.results.progress import Log


def choose_build(
    kind: str,
    log: Log,
    *,
    given: Path | None,
    firmware: Path | None,
    c_kernels: bool = False,
    app: str | App | UserFirmware = DEFAULT_APP,
) -> Build:
    kind = BoardKind.named(kind).build
    if given is None:
        source = firmware_dir(firmware)
        if isinstance(app, UserFirmware):
            build = load_build(_compile_user(kind, source, log, app, c_kernels))
            return replace(build, psram_is_optional=app.psram_is_optional)
        app = find_app(source, app) if isinstance(app, str) else app
        return load_build(compile_firmware(kind, source, log, app, c_kernels=c_kernels))
    if firmware is not None or c_kernels:
        raise UsageError("--build is already compiled: leave out --firmware and --c-kernels.")
    build = load_build(given)
    # A named or enrolled port may lead to a served virtual chip, so any kind of build is allowed.
    if not kind.runs_real_images and build.kind is not kind:
        raise UsageError(
            f"{given} is a build for the {build.kind} board, not the {kind} one. "
            "Leave out --build, or choose that board."
        )
    return replace(build, psram_is_optional=isinstance(app, UserFirmware) and app.psram_is_optional)


def _compile_user(kind: str, firmware: Path, log: Log, user: UserFirmware, c_kernels: bool) -> Path:
    from hil.build.host import host_toolchain
    from hil.build.user_program import build_user_program
    from hil.build.user_silicon import build_user_silicon
    from hil.build.xtensa import xtensa_toolchain

    if kind == BoardKind.VIRTUAL:
        return build_user_program(firmware, user, host_toolchain(), log)
    if kind == BoardKind.XTENSA:
        toolchain = xtensa_toolchain(firmware, c_kernels=c_kernels)
        return build_user_program(firmware, user, toolchain, log)
    return build_user_silicon(firmware, user, log)


def compile_firmware(
    kind: str, firmware: Path, log: Log, app: App = TEXT, *, c_kernels: bool = False
) -> Path:
    if kind == BoardKind.VIRTUAL:
        from hil.build.host import build_host

        return build_host(firmware, log, app)
    if kind == BoardKind.XTENSA:
        from hil.build.xtensa import build_xtensa

        return build_xtensa(firmware, log, app, c_kernels=c_kernels)
    from hil.build.silicon import build_silicon

    return build_silicon(firmware, log, app, c_kernels=c_kernels)
