"""What the commands' parsers share."""

from jsonargparse import ArgumentParser

from vcm_lightning.cli.main import COMMANDS


def parser_for(command: str) -> ArgumentParser:
    return ArgumentParser(
        prog=f"vcm {command}", description=f"{COMMANDS[command][1]}.", exit_on_error=False
    )


def add_choice_arguments(parser: ArgumentParser) -> None:
    """How `recommend` and `export` are told what is accurate enough."""
    parser.add_argument("study", type=str, help="A study's folder.")
    parser.add_argument(
        "--max_drop",
        type=float | None,
        help="The most percentage points to lose against pristine. By default, the study's.",
    )
    parser.add_argument(
        "--metric",
        type=str | None,
        help="The metric to protect. By default, macro F1, mIoU or mAP50.",
    )
    parser.add_argument("--data", type=str | None, help="The study's data, if it has moved.")
