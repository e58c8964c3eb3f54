import subprocess
import sys

import pytest

from tests.fake import Call
from tests.support import MODELS

# Prints the SDK's modules that were loaded once it had rehearsed, and those that a turn with failures then added.
PROGRAM = """
import asyncio, sys
from pathlib import Path
from agent.providers import sdk
from harness.assembly.launch import Launch, open_session
from plimsoll.printing import Printer

async def main(model, vendor=sys.argv[1].partition("/")[0]):
    session = await open_session(Launch(Path.cwd(), {"model": model, "retries": {"first_wait_s": 0}}), Printer("text"))
    session.preload()
    while not sdk._rehearse_soon.cache_info().currsize:
        await asyncio.sleep(0.01)
    await sdk.result_of(sdk._rehearse_soon(sys.modules[vendor]))
    loaded = {name for name in sys.modules if name.startswith(vendor)}
    ended = await session.run("go")
    added = {name for name in sys.modules if name.startswith(vendor)} - loaded
    print(ended.message or ended.outcome, len(loaded) < 1000, sorted(added))
    await session.close()

asyncio.run(main(sys.argv[1]))
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are lazy from Python 3.15")
@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_little_of_the_sdk_loads_and_none_of_it_in_a_step(fake, repo, protocol):
    fake.fail(429)
    fake.fail(529)
    fake.script(Call("read", path="."), "done")
    done = subprocess.run([sys.executable, "-c", PROGRAM, MODELS[protocol]], cwd=repo, capture_output=True, text=True)
    assert done.stdout == "done True []\n", done.stderr
