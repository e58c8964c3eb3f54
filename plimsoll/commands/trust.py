"""`plimsoll trust`."""

import argparse
import sys
from pathlib import Path

from agent.text import visible
from harness.errors import UserError
from harness.project import Checkout
from harness.settings.configuration import Configuration


def main(arguments: list[str]) -> int:
    description = "Show the settings, hooks and MCP servers that would hold here, and trust them as they are now."
    parser = argparse.ArgumentParser(prog="plimsoll trust", description=description)
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options = parser.parse_args(arguments)
    configuration = Configuration(Checkout.at(Path.cwd()))
    if not (bundles := configuration.untrusted):
        print("It is already trusted." if configuration.bundles else "This repository has no configuration to trust.")
        return 0
    question = configuration.question(bundles)
    print(f"{visible(question.body)}\n\n{question.reason}")
    if not options.yes and not sys.stdin.isatty():
        raise UserError("There is no terminal to ask on. Add --yes to trust it.")
    if not options.yes and input(f"{question.title} [y/N] ").strip().lower() not in ("y", "yes"):
        return 1
    for bundle in bundles:
        bundle.trust()
    print("Trusted. If these files change, you will have to trust them again.")
    return 0
