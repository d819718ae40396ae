"""The `hil` command: finds each subcommand's module, and turns errors into exit codes."""

import importlib
import json
import signal
import sys
from typing import Any

import rich_click as click
from click.exceptions import Exit

from hil.errors import BenchError, HilError, unforeseen
from hil.text import printable

COMMANDS = (
    "run", "smoke", "train", "status", "sample", "export", "explain", "profile", "fit",
    "build", "boards", "doctor", "virtual", "baseline", "report",
)  # fmt: skip


class _Commands(click.RichGroup):
    """Imports a command only when it is used, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"hil.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that boards are freed
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, Exit):
            raise
        except HilError as error:
            failure = error
        except KeyboardInterrupt:
            failure = BenchError("interrupted", cause="interrupted")
        except Exception as error:  # noqa: BLE001
            failure = unforeseen(error)
        print(f"hil: {printable(str(failure))}", file=sys.stderr)
        if as_json:
            facts = {"error": str(failure), "cause": failure.cause, "exit_code": failure.exit_code}
            print(json.dumps(facts))
        sys.exit(failure.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="esp-train-hil")
def main() -> None:
    """Train a transformer on an ESP32-S3, and prove a build fit before a long run.

    Exit codes: 0 passed, 1 the firmware failed, 2 bad usage or input, 3 bench trouble.
    """
