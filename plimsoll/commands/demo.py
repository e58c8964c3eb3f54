"""`plimsoll demo`."""

import argparse

from plimsoll.demo.stage import BANNER, FLAGS, staged
from plimsoll.screen import require_terminal
from tui.options import Options
from tui.start import run_tui


def main(arguments: list[str]) -> int:
    description = "Watch a scripted model drive the real tools in a scratch repository. Needs no key and no network."
    parser = argparse.ArgumentParser(prog="plimsoll demo", description=description)
    parser.add_argument("--fast", action="store_true", help="leave out the pauses")
    options = parser.parse_args(arguments)
    require_terminal()
    with staged(pace=0 if options.fast else 1) as stage:
        launch = {"connections": stage.connections, "clock": stage.clock}
        return run_tui(Options("", FLAGS, stage.root, banner=BANNER, director=stage.direct, launch=launch))
