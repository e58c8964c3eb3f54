import json

import pytest

from plimsoll.commands import doctor
from tests.fake import Call
from tests.support import MODELS


@pytest.fixture
def check(fake, repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    fake.on_aside = lambda seen: Call("echo", text="ping") if "ping" in seen.text else "ok"

    def run(model=MODELS["chat"]):
        code = doctor.main(["--json", "--model", model])
        return code, {finding["check"]: finding for finding in json.loads(capsys.readouterr().out)["findings"]}

    return run


@pytest.mark.parametrize("dialect", MODELS)
def test_a_sound_endpoint_passes(check, fake, dialect):
    code, found = check(MODELS[dialect])
    assert code == 0 and not fake.refused
    assert {found[name]["status"] for name in ("key", "window", "tool calls", "caching", "truncation")} == {"ok"}


def test_calls_that_come_back_as_text(check, fake):
    fake.on_aside = '<tool_call>{"name": "echo", "arguments": {"text": "ping"}}</tool_call>'
    code, found = check()
    assert code == 1
    assert all(
        words in found["tool calls"]["detail"]
        for words in ("as text", "--enable-auto-tool-choice", "--tool-call-parser")
    )


def test_silent_truncation(check, fake):
    fake.fail("truncate", times=None)
    code, found = check()
    assert code == 1 and "OLLAMA_CONTEXT_LENGTH" in found["truncation"]["detail"]


def test_a_cache_that_does_not_work(check, fake):
    fake.fail("evict", times=None)
    assert check()[1]["caching"]["status"] == "warning"


def test_a_bad_key(check, fake):
    fake.fail(401)
    code, found = check()
    assert code == 1 and found["key"]["status"] == "failed"
