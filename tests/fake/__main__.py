"""Serves a script until Ctrl+C, for trying the product by hand."""

import argparse
import json
import time
from pathlib import Path

from tests.fake import Call, FakeProvider, Say

parser = argparse.ArgumentParser(prog="python -m tests.fake", description=__doc__)
parser.add_argument(
    "script",
    nargs="?",
    type=Path,
    help='a JSON list of replies: "text", or {"text": ..., "thinking": ..., "calls": [["read", {"path": "a.py"}]]}',
)
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--window", type=int)
parser.add_argument("--flavour", default="vllm")
parser.add_argument("--slow", type=float, metavar="SECONDS", help="the wait between events")
options = parser.parse_args()

with FakeProvider(options.window, options.flavour, port=options.port) as fake:
    for reply in json.loads(options.script.read_text()) if options.script else ():
        if isinstance(reply, dict):
            reply = Say(**reply | {"calls": [Call(*call) for call in reply.get("calls", ())]})
        fake.script(reply)
    if options.slow:
        fake.fail("slow", times=None, seconds=options.slow)
    print("export", *(f"{name}={value}" for name, value in fake.env().items()), flush=True)
    try:
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        print(f"\n{len(fake.requests)} requests, ${fake.bill:.4f}", *fake.refused, sep="\nrefused: ")
