"""Makes the README's picture from the demo: `.venv/bin/python -m scripts.screenshot`. Needs rsvg-convert."""

import asyncio
import re
import subprocess
from pathlib import Path

from harness.session.session import Session
from plimsoll.demo.stage import BANNER, FLAGS, staged
from tui.app import PlimsollApp
from tui.options import Options

PICTURE = Path(__file__).parent.parent / "docs" / "screenshot.png"
SIZE = (146, 52)


async def draw() -> str:
    finished = asyncio.Event()
    with staged(pace=0) as stage:

        async def direct(session: Session) -> None:
            await stage.direct(session)
            finished.set()

        launch = {"connections": stage.connections, "clock": stage.clock}
        options = Options("", FLAGS, stage.root, banner=BANNER, director=direct, launch=launch)
        app = PlimsollApp(options, "dark")
        async with app.run_test(size=SIZE) as pilot:
            await finished.wait()
            await pilot.pause(0.5)
            return app.export_screenshot(title="plimsoll demo")


# rsvg-convert cannot load the web font that the export names, and collapses spaces unless it is told not to.
svg = re.sub(r"(?s)@font-face \{.*?\}", "", asyncio.run(draw())).replace("Fira Code", "DejaVu Sans Mono")
svg = svg.replace("&#160;", " ").replace("<text ", '<text xml:space="preserve" ')
subprocess.run(["rsvg-convert", "--width", "1500", "--output", PICTURE], input=svg.encode(), check=True)
