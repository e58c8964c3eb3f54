import base64
import io
import json
import sys
from pathlib import Path

import PIL.Image

from harness.paths import config_dir
from harness.project import Checkout
from harness.settings.configuration import Configuration
from tests.fake import Call

MOCK = {"command": sys.executable, "args": [str(Path(__file__).with_name("mock_server.py"))]}


def trust_all(folder):
    for bundle in Configuration(Checkout.at(folder)).untrusted:
        bundle.trust()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def configure(path=None, **servers):
    put(path or config_dir() / "mcp.json", json.dumps({"mcpServers": servers}))


def mcp(tool, **arguments):
    return Call("mcp", tool=tool, arguments=arguments)


def png():
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (8, 8), "red").save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


async def results(session, fake, *replies):
    """Run one turn, and return the results that the model was sent in it."""
    before = len(fake.steps[-1].results) if fake.steps else 0
    fake.script(*replies, "done")
    assert (await session.run("go")).outcome == "done"
    assert not fake.refused
    return fake.steps[-1].results[before:]
