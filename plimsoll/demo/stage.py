"""Sets the demo up in a scratch home, so that it reads none of the user's settings and leaves nothing behind."""

import asyncio
import contextlib
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from agent.messages import Json
from harness.project import Checkout
from harness.requests.connections import Connection, Connections
from harness.session.interface import SessionHandle
from harness.settings.load import load_settings
from plimsoll.demo import repository, script
from plimsoll.demo.model import ScriptedProvider, scripted_model

BANNER = "DEMO: a scripted model with simulated prices, driving the real tools"
COFFEE_S = 600
PAUSE_S = 3
FLAGS: Json = {
    "model": "demo/scripted",
    "window": 32_000,  # small, so that it fills within a minute
    "cache": {"refresh": False, "lifetime": "5m"},
    "permissions": {"allow": [f"bash({script.CHECK})"]},
    "endpoints": {"demo": {"base_url": "http://demo.invalid", "tiers": {"fast": "scripted-fast"}}},
}


class Demo:
    def __init__(self, root: Path, pace: float) -> None:
        self.root, self._pace, self._skipped = root, pace, 0.0
        self.connections = Connections(load_settings(Checkout.at(root), FLAGS))
        for name, price, lines in (("scripted", 2.0, script.main_agent()), ("scripted-fast", 0.1, script.subagent())):
            self.connections.add(Connection(ScriptedProvider(lines, self.clock, pace), scripted_model(name, price)))

    def clock(self) -> float:
        return time.time() + self._skipped

    async def direct(self, session: SessionHandle) -> None:
        for message in (script.FIRST_MESSAGE, script.SECOND_MESSAGE):
            await asyncio.sleep(PAUSE_S * self._pace)
            ended = await session.run(message)
            if not ended or ended.outcome != "done":
                return
        await asyncio.sleep(PAUSE_S * self._pace)
        self._skipped += COFFEE_S
        session.notice("Ten minutes pass on the demo's clock, and the cache goes cold.")
        await asyncio.sleep(PAUSE_S * self._pace)
        await session.run(script.THIRD_MESSAGE)


@contextlib.contextmanager
def staged(pace: float) -> Iterator[Demo]:
    with tempfile.TemporaryDirectory(prefix="plimsoll-demo-") as name:
        home = Path(name).resolve()
        repository.create(home / "cargo")
        tools = home / "cargo" / ".venv" / "bin"  # the script says `python`, which the user may not have
        tools.mkdir(parents=True)
        python = shlex.quote(os.path.realpath(sys.executable))  # the sandbox hides one that is under /tmp
        (tools / "python").write_text(f'#!/bin/sh\n[ -x {python} ] && exec {python} "$@"\nexec python3 "$@"\n')
        (tools / "python").chmod(0o700)
        for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
            os.environ.pop(variable, None)
        os.environ.update(HOME=str(home), PATH=f"{tools}{os.pathsep}{os.environ.get('PATH', os.defpath)}")
        yield Demo(home / "cargo", pace)
