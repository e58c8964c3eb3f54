"""`plimsoll trust`."""

import argparse
import sys
from pathlib import Path

from agent.text import visible
from harness.errors import UserError
from harness.project import Checkout
from harness.settings import trust


def main(arguments: list[str]) -> int:
    description = "Show this repository's settings, hooks and MCP servers, and trust them as they are now."
    parser = argparse.ArgumentParser(prog="plimsoll trust", description=description)
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options = parser.parse_args(arguments)
    project = Checkout.at(Path.cwd()).project
    config = trust.project_config(project)
    if trust.is_trusted(project, config):
        print("It is already trusted." if config else "This repository has no configuration to trust.")
        return 0
    question = trust.trust_question(project, config)
    print(f"{visible(question.body)}\n\n{question.reason}")
    if not options.yes and not sys.stdin.isatty():
        raise UserError("There is no terminal to ask on. Add --yes to trust it.")
    if not options.yes and input(f"{question.title} [y/N] ").strip().lower() not in ("y", "yes"):
        return 1
    trust.trust(project, config)
    print("Trusted, until it changes.")
    return 0
