"""`plimsoll board`."""

import argparse

from plimsoll.cli import add_setting_flags, setting_flags
from plimsoll.screen import open_tui


def main(arguments: list[str]) -> int:
    description = "Show this machine's sessions. The options are for the tasks that you start from there."
    add_setting_flags(parser := argparse.ArgumentParser(prog="plimsoll board", description=description))
    return open_tui(flags=setting_flags(parser.parse_args(arguments)), board=True)
