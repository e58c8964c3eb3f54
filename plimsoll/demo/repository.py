"""The scratch project: a cargo planner with one real bug."""

import random
from pathlib import Path

LOADING = '''\
"""How much more cargo a ship may take."""

from ships import SHIPS

FRESH_WATER_ALLOWANCE = 0.025  # a hull floats deeper in fresh water


def capacity(ship, water="salt"):
    tonnes = SHIPS[ship]["deadweight"]
    if water == "fresh":
        tonnes *= 1 + FRESH_WATER_ALLOWANCE
    return round(tonnes)


def can_load(ship, aboard, extra, water="salt"):
    return aboard + extra <= capacity(ship, water)
'''

CHECK = """\
import sys

from loading import capacity
from ships import SHIPS

failed = 0
for name in SHIPS:
    for leg in range(1, 21):
        print(f"{name} leg {leg:02}: salt water, {capacity(name)} t ... ok")
    if name == "Heron 30" and capacity(name, "fresh") >= capacity(name):
        failed += 1
        print(f"FAILED {name}: takes {capacity(name, 'fresh')} t in fresh water, {capacity(name)} t in salt")
print(f"{len(SHIPS) * 20 + 1 - failed} passed, {failed} failed")
sys.exit(failed)
"""

VOYAGE = """\
from loading import can_load


def plan(ship, calls):
    aboard = 0
    for port, tonnes in calls:
        if not can_load(ship, aboard, tonnes, port["water"]):
            return f"overloaded at {port['name']}"
        aboard += tonnes
    return "fit to sail"
"""


def create(root: Path) -> None:
    dice = random.Random(1876)
    birds = ("Tern", "Gannet", "Heron", "Petrel", "Fulmar", "Skua")
    ships = "".join(
        f'    "{bird} {number}": {{\n        "deadweight": {dice.randrange(4_000, 90_000)},\n'
        f'        "draught": {dice.randrange(60, 150) / 10},\n        "holds": {dice.randrange(2, 9)},\n    }},\n'
        for bird in birds
        for number in range(1, 41)
    )
    ports = "".join(
        f'def port_{number}():\n    """Berth {number} of the northern route."""\n'
        f'    return {{"name": "Berth {number}", "water": "{dice.choice(("salt", "fresh"))}", '
        f'"depth": {dice.randrange(8, 20)}}}\n\n\n'
        for number in range(1, 441)
    )
    files = {
        "AGENTS.md": "Run `python check.py` after any change.\n",
        "loading.py": LOADING,
        "check.py": CHECK,
        "voyage.py": VOYAGE,
        "ships.py": f"SHIPS = {{\n{ships}}}\n",
        "ports.py": ports.rstrip() + "\n",
    }
    root.mkdir()
    for name, text in files.items():
        (root / name).write_text(text)
