"""The `hil` command: finds each subcommand's module, and turns errors into exit codes."""

import atexit
import contextlib
import gc
import importlib
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import rich_click as click
from click import Command, HelpFormatter
from click.exceptions import Exit

from hil.cli.output import guarded_output, log, print_json
from hil.cli.withdraw import EarlierVerdict
from hil.errors import BenchError, HilError, UsageError, failure_facts, unforeseen
from hil.files.escaping import printable

# `hil --help` shows these summaries, so that it need not import any command.
COMMANDS = {
    "init": "Start a project of your own.",
    "library": "Copy the C library into a project, or update its copy.",
    "run": "Flash each board, run the tests, and publish the results.",
    "smoke": "Say GO or NO-GO for a long run, and how long it will take.",
    "train": "Start a long run, or pick it up again.",
    "status": "Show a board's job and its progress.",
    "teach": "Add examples to a board's model, and train on.",
    "predict": "Run a board's model on held-out examples.",
    "sample": "Generate text from an export, or from a board's run.",
    "export": "Save what a board has learned.",
    "explain": "Name the cause of a crash in a saved serial log.",
    "profile": "Count a step's cycles, and project its time on the chip.",
    "fit": "Find the largest text model that a board can train.",
    "generate": "Put a finished language model on a board, and run it.",
    "replay": "Play recordings to a sensor learner, and show the result.",
    "deploy": "Leave a board learning from its sensor, or ready to be taught.",
    "order": "Give an order to a deployed board.",
    "listen": "Follow deployed boards by radio, and tell people of alarms.",
    "recover": "Bring a board's job back, or put a saved copy back.",
    "decode": "Read a radio message of a deployed board.",
    "messages": "Write the C header that packs a learner's radio messages.",
    "build": "Build the firmware and check its images, with no board.",
    "boards": "List the boards, enrol them, or end a quarantine.",
    "doctor": "Check this machine and each board, and give the fixes.",
    "virtual": "Serve a virtual board for other tools.",
    "baseline": "Accept a run's regressions, or tighten the budgets.",
    "report": "Merge the results of several jobs into one report.",
}
_OWNERS = {"sample": "text", "fit": "text", "generate": "llama"}  # commands of one learner


class _Commands(click.RichGroup):
    """Imports a command only when it is used, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_help(self, ctx: click.Context) -> str:
        """Uses click's plain formatter, since importing rich would double the time."""
        page = HelpFormatter()
        Command.format_usage(self, ctx, page)
        Command.format_help_text(self, ctx, page)
        Command.format_options(self, ctx, page)
        with page.section("Commands"):
            page.write_dl(list(COMMANDS.items()))
        return page.getvalue().rstrip()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        package = f"hil.learners.{_OWNERS[cmd_name]}.commands" if cmd_name in _OWNERS else "hil.cli"
        command: click.Command = importlib.import_module(f"{package}.{cmd_name}").command
        args = ctx.meta.get("hil.args", ())
        marks = vars(command.callback) if command.callback else {}
        if cmd_name not in args[:1] or marks.keys().isdisjoint({"wanted", "stream_command"}):
            return command  # it is only being listed, or takes no options from a learner
        from hil.cli.job_options import with_job_options

        return with_job_options(command, args)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        atexit.register(gc.freeze)  # Python's last collection takes 0.4 s once PyTorch is loaded.
        with guarded_output():
            try:
                return super().main(*args, **kwargs)
            except OSError:  # click's own help or error could not be shown
                sys.exit(UsageError.exit_code)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["hil.args"] = tuple(args)
        with _failures(ctx.meta["hil.args"]):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that boards are freed
        with _failures(ctx.meta["hil.args"]):
            return super().invoke(ctx)


@contextlib.contextmanager
def _failures(args: Sequence[str]) -> Iterator[None]:
    earlier = EarlierVerdict(args, list(COMMANDS))
    try:
        yield
        return
    except (click.Abort, Exit):
        raise
    except click.ClickException as error:
        message = printable(error.format_message())
        if "deploy" in args:  # A radio key may have been typed where no argument belongs.
            message = re.sub(r"(?i)((0x)?[0-9a-f]{2}[ :,-]*){8,}", "<hidden>", message)
        _record_failure(args, earlier, UsageError(message, cause="usage"))
        if message != error.format_message() and args:
            raise click.UsageError(message) from error
        raise
    except HilError as error:
        failure = error
    except KeyboardInterrupt:
        failure = BenchError("interrupted", cause="interrupted")
    except Exception as error:  # noqa: BLE001
        failure = unforeseen(error)
    _record_failure(args, earlier, failure)
    with contextlib.suppress(OSError):
        log(f"hil: {failure}")
    sys.exit(failure.exit_code)


def _record_failure(args: Sequence[str], earlier: EarlierVerdict, failure: HilError) -> None:
    """Records a failure where scripts look for it, which is in the reports and on stdout."""
    with contextlib.suppress(OSError):
        try:
            earlier.withdraw(failure)
        except HilError as error:
            log(f"hil: {error}")
    if "--json" in args:
        with contextlib.suppress(OSError):
            print_json(failure_facts(failure))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="esp-train-hil")
def main() -> None:
    """Test learning on an ESP32-S3, with your model or a built-in one, before a long run.

    Exit codes: 0 passed, 1 the firmware failed, 2 bad usage or input, 3 bench trouble.
    """
