"""Opt-in: set PLIMSOLL_LLAMA_URL to a llama.cpp server that you started on loopback. See CONTRIBUTING.md."""

import json
import os
import re
import urllib.request

import pytest

from harness.settings.load import user_settings_path
from tests.support import plimsoll

URL = os.environ.get("PLIMSOLL_LLAMA_URL", "")
pytestmark = [pytest.mark.skipif(not URL, reason="PLIMSOLL_LLAMA_URL is not set"), pytest.mark.timeout(1800)]


@pytest.fixture(params=["chat", "responses", "messages"])
def model(request):
    with urllib.request.urlopen(f"{URL}/v1/models") as response:
        ref = "llama/" + json.load(response)["data"][0]["id"]
    endpoint = f'[endpoints.llama]\nbase_url = "{URL}/v1"\nprotocol = "{request.param}"\n'
    user_settings_path().parent.mkdir(parents=True)
    user_settings_path().write_text(f'{endpoint}[models."{ref}"]\nsurroundings = false\n')
    return ref


def test_the_full_check_passes(repo, model):
    run = plimsoll("doctor", "--full", "--model", model, cwd=repo)
    print(run.stdout, run.stderr)
    assert run.returncode == 0 and re.search(r"^ok +cache reads", run.stdout, re.MULTILINE)


def test_a_small_model_fixes_the_bug(repo, model):
    (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    arguments = ["--model", model, "--max-steps", "8", "--output-format", "stream-json"]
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
