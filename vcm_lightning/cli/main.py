"""Dispatches to a command, and turns known errors into one line."""

import os
import re
import sys
from argparse import ArgumentError

from vcm_lightning import __version__
from vcm_lightning.cli.process import adapt_process, import_for_good
from vcm_lightning.errors import VcmError, is_out_of_memory, report
from vcm_lightning.system.stopping import ending_if_stopped

# Each command's module is imported only when it runs: torch alone takes seconds.
COMMANDS = {
    "study": ("study", "Run many fits and tests, and write a report"),
    "report": ("results", "Rebuild a study's report from its stored results"),
    "bdrate": ("results", "Print the BD-rate between two curves"),
    "recommend": ("results", "Say which setting is the cheapest that is accurate enough"),
    "export": ("deploy", "Write a bundle: the sender's settings and the receiver's model"),
    "encode": ("deploy", "The sender: write one bitstream for each image or clip"),
    "decode": ("deploy", "The receiver: predict from bitstreams"),
    "recipe": ("deploy", "Print the sender as a camera's settings, or as another tool's command"),
    "check": ("deploy", "Say whether a bundle keeps its promise on new images or footage"),
    "fit": ("lightning", "Train one model (LightningCLI)"),
    "validate": ("lightning", "Measure it on the validation split"),
    "test": ("lightning", "Measure it on the test split"),
    "predict": ("lightning", "Predict on a folder of images"),
}
_LONGEST_MESSAGE = 400
_PARSER_JARGON = re.compile(
    r".*(Union subtypes|Subtypes:|Errors:|Given value type|NoneType|Namespace\(|given class_path).*"
    r"|^\s*- |Parser key |typing\.Literal|<class '|'>"
)


def main(args: list[str] | None = None) -> int:
    command, *options = (sys.argv[1:] if args is None else args) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(__version__ if command == "--version" else _usage())
        return 0
    try:
        if command not in COMMANDS:
            raise VcmError(f"{command!r} is not a command; choose from {', '.join(COMMANDS)}")
        with ending_if_stopped():
            if args is None:  # The process is ours, not that of a program that calls this function.
                adapt_process()
            module = import_for_good(f"vcm_lightning.cli.{COMMANDS[command][0]}")
            status = getattr(module, command)(options) or 0
            sys.stdout.flush()  # A full disk has to show now, while it can still be reported.
            return status
    except KeyboardInterrupt:
        report("interrupted")
        return 130
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        report(message)
        return 2 if isinstance(error, ArgumentError) else 1


def _explain(error: BaseException) -> str | None:
    """One line for an error that the user can mend, or None for a fault of ours."""
    if isinstance(error, RuntimeError) and str(error).startswith("DataLoader worker (pid"):
        return "a loader's worker process was killed, perhaps for lack of memory"
    cause: BaseException | None = error
    while cause is not None:  # jsonargparse wraps what constructors raise.
        if isinstance(cause, VcmError):
            return str(cause)
        cause = cause.__cause__
    if isinstance(error, ArgumentError):
        lines = (_PARSER_JARGON.sub("", line).strip() for line in str(error).splitlines())
        message = "; ".join(dict.fromkeys(filter(None, lines))).replace(":;", ":")
        hint = "; put each name in quotes" * ('"classes": Expected a str' in message)
        return message[:_LONGEST_MESSAGE] + hint
    if isinstance(error, ModuleNotFoundError):  # As after an install for one end of a bundle.
        return f"this needs {error.name}; install vcm-lightning with its dependencies"
    if is_out_of_memory(error):
        return "out of memory; lower the batch_size, or shrink the images with send_size"
    if isinstance(error, UnicodeDecodeError):
        return f"a config file is not in this system's encoding, {error.encoding}"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return None


def _usage() -> str:
    lines = [f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items()]
    return "\n".join(
        ["usage: vcm COMMAND [OPTIONS]", "", *lines, "", "vcm COMMAND --help lists its options."]
    )
