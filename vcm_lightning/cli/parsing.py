"""What the commands' parsers share."""

from argparse import Action

from jsonargparse import ArgumentParser, DefaultHelpFormatter

from vcm_lightning.cli.main import COMMANDS


class PlainHelp(DefaultHelpFormatter):
    """Without Python's types. Each option's own text gives its default."""

    def _get_help_string(self, action: Action) -> str:
        return action.help or ""


def parser_for(command: str) -> ArgumentParser:
    return ArgumentParser(
        prog=f"vcm {command}",
        description=f"{COMMANDS[command][1]}.",
        exit_on_error=False,
        formatter_class=PlainHelp,
    )
