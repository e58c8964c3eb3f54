"""Opt-in: set PLIMSOLL_LLAMA_URL to a llama.cpp server that you started on loopback. See CONTRIBUTING.md."""

import json
import os
import urllib.request

import pytest

from harness.settings.load import user_settings_path
from tests.support import plimsoll

URL = os.environ.get("PLIMSOLL_LLAMA_URL", "")
pytestmark = [pytest.mark.skipif(not URL, reason="PLIMSOLL_LLAMA_URL is not set"), pytest.mark.timeout(900)]


@pytest.mark.parametrize(("protocol", "path"), [("chat", "/v1"), ("responses", "/v1"), ("messages", "")])
def test_a_small_model_fixes_the_bug(repo, protocol, path):
    with urllib.request.urlopen(f"{URL}/v1/models") as response:
        model = json.load(response)["data"][0]["id"]
    user_settings_path().parent.mkdir(parents=True)
    user_settings_path().write_text(f'[endpoints.llama]\nbase_url = "{URL}{path}"\nprotocol = "{protocol}"\n')
    (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    arguments = ["--model", f"llama/{model}", "--max-steps", "8", "--output-format", "stream-json"]
    run = plimsoll("-p", "Fix the bug in calc.py.", *arguments, cwd=repo)
    events = [json.loads(line) for line in run.stdout.splitlines()]
    print(*(event["message"] for event in events if event["type"] == "item"), sep="\n")
    namespace = {}
    exec((repo / "calc.py").read_text(), namespace)
    assert namespace["add"](2, 3) == 5 and run.returncode == 0
    pin = next(event for event in events if event["type"] == "pin")
    assert pin["window"] == 8192 and len(pin["tools"]) == 5
    first, second, *_ = (event["usage"] for event in events if event["type"] == "charge")
    assert second["read"] >= first.get("uncached", 0) + first["read"] - 8 and not second.get("estimated")
