"""Reproduces every published figure, with the peers that are on the PATH. It takes about an hour.

python -m bench [PART ...]
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

SHAPES = Path(__file__).parent / "yardstick" / "shapes"
MODULES = ("large", "undo", "sandbox", "routes", "importing", "tui", "board", "pauses", "waiting")
WINDOWS = ("64k", "100k", "400k")


def run(module: str, *arguments: object) -> None:
    print(f"\n$ python -m {module}", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True)


def agents() -> list[str]:
    return [name for name in ("plimsoll", "pi", "claude") if shutil.which(name)]


def start() -> None:
    run("bench.yardstick", "start", *agents(), "--runs", 9)
    for command in ([sys.executable, "-c", "import anthropic"], ["plimsoll", "--help"], ["plimsoll", "--version"]):
        times = []
        for _ in range(9):
            started = time.monotonic()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            times.append(time.monotonic() - started)
        print(f"{command[-1]}: {median(times) * 1000:.0f} ms")


def replay() -> None:
    for shape in sorted(SHAPES.iterdir(), reverse=True):
        run("bench.yardstick", "replay", *agents(), "--shape", shape)
    run("bench.yardstick", "replay", "plimsoll", "--model", "claude-haiku-4-5")


def windows() -> None:
    for window in WINDOWS:
        run("bench.yardstick", "replay", "plimsoll", f"--flag=--window={window}")


def long() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shape = SHAPES / "autonomous.json"
        run("bench.yardstick", "replay", "plimsoll", "--shape", shape, "--repeat", 18, "--keep", folder)
        run("bench.large", "--saved", folder)


def commands() -> None:
    run("bench.commands")
    run("bench.commands", "--overhead")


PARTS: dict[str, Callable[[], None]] = {
    **{part.__name__: part for part in (start, replay, windows, long, commands)},
    **{name: functools.partial(run, f"bench.{name}") for name in MODULES},
}

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
chosen = parser.parse_args().parts or list(PARTS)
if unknown := set(chosen) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in chosen:
    PARTS[name]()
