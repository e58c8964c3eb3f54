"""`plimsoll demo`."""

import argparse
import sys

from harness.errors import UserError
from plimsoll.demo.stage import BANNER, FLAGS, staged
from tui.options import Options


def main(arguments: list[str]) -> int:
    description = "Watch a scripted model drive the real tools in a scratch repository. Needs no key and no network."
    parser = argparse.ArgumentParser(prog="plimsoll demo", description=description)
    parser.add_argument("--fast", action="store_true", help="leave out the pauses")
    options = parser.parse_args(arguments)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("The demo needs a terminal.")
    from tui.start import run_tui

    with staged(pace=0 if options.fast else 1) as stage:
        launch = {"connections": stage.connections, "clock": stage.clock}
        return run_tui(Options("", FLAGS, stage.root, banner=BANNER, director=stage.direct, launch=launch))
