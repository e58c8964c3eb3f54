"""The promises of docs/architecture.md that import-linter has no contract for."""

import subprocess
import sys
from pathlib import Path

import grimp

from tests.support import SONNET

PACKAGES = ("agent", "tools", "harness", "tui", "plimsoll")
CLOSES_SESSIONS = f"""
import asyncio, gc, sys, weakref
from pathlib import Path
from plimsoll import collector
collector.tune()
collector.SETTLE_S = 0
from harness.assembly.launch import Launch, open_session
from tests.support import Person

async def main():
    histories, closed = [], asyncio.Event()
    for _ in range(3):
        launch = Launch(Path(sys.argv[1]), {{"model": "{SONNET}"}}, on_close=closed.set)
        handle = await open_session(launch, Person())
        histories.append(weakref.ref(handle._history))
        await handle.run("hello")
        await handle.close()
        await handle.disconnect()
        del handle
        await closed.wait()
        collector.session_closed()
        await asyncio.sleep(0.05)
    print(gc.get_freeze_count() > 0, sum(history() is not None for history in histories))

asyncio.run(main())
"""
ROOT = Path(__file__).parent.parent


def test_the_tui_imports_at_most_eight_modules_of_the_harness():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imported = {
        name for module in graph.find_descendants("tui") for name in graph.find_modules_directly_imported_by(module)
    }
    assert len(used := sorted(name for name in imported if name.startswith("harness"))) <= 8, used


def test_closed_sessions_are_freed_though_imports_are_frozen(fake, repo):
    done = subprocess.run([sys.executable, "-c", CLOSES_SESSIONS, repo], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "0"], done.stderr
