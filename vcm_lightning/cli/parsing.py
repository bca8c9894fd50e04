"""What the commands' parsers share."""

from jsonargparse import ArgumentParser

from vcm_lightning.cli.main import COMMANDS


def parser_for(command: str) -> ArgumentParser:
    return ArgumentParser(
        prog=f"vcm {command}", description=f"{COMMANDS[command][1]}.", exit_on_error=False
    )
