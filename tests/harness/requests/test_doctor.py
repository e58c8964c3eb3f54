import json
import os
import re

import pytest

from plimsoll.commands import doctor
from tests.fake import KEY, Call, Say
from tests.support import COMMAND, MODELS, plimsoll
from tests.tui.terminal import Terminal


@pytest.fixture
def check(fake, repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    fake.on_aside = lambda seen: Call("echo", text="ping") if "ping" in seen.text else "ok"

    def run(model=MODELS["chat"], *flags):
        code = doctor.main(["--json", "--model", model, *flags])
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
    assert code == 0 and "which Plimsoll reads" in found["tool calls"]["detail"]
    fake.on_aside = fake.on_aside.replace("}}", "")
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


def obedient(seen):
    """Makes the calls that it is asked for."""
    last = seen.blocks[-1 - (seen.blocks[-1].kind == "effort")]
    paths = re.findall(r"\w+\.(?:txt|png)", last.text) if "Call read" in last.text else []
    return Say("" if paths else "ok", [Call("read", path=path) for path in paths], thinking="Hm.")


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_the_full_check_sends_every_kind_of_request_at_about_its_quote(check, fake, repo, dialect):
    (repo / "AGENTS.md").write_text("Private rules.")
    fake.respond = obedient
    run = plimsoll("doctor", "--full", "--model", MODELS[dialect], cwd=repo)
    statuses = [
        line.split()[0]
        for line in run.stdout.splitlines()
        if re.match(r"(ok|skipped|warning|failed) +(?!sandbox| )", line)
    ]
    assert run.returncode == 0 and statuses == ["ok"] * 18 and not fake.refused, run.stdout + run.stderr
    quoted, paid = (float(re.search(rf"{words} \$([\d.]+)\d", run.stdout)[1]) for words in ("for about", "check cost"))
    assert paid == pytest.approx(fake.bill, abs=0.01) and quoted / 3 < fake.bill < quoted
    assert f"up to {len(fake.requests)} requests" in run.stdout
    assert {seen.purpose for seen in fake.requests} == {"step", "aside", "checkpoint", "search"}
    assert {block.kind for block in fake.steps[-2].blocks} >= {"thinking", "image", "call", "result", "effort"}
    assert any(seen.prewarm for seen in fake.requests) and not any("Private" in seen.text for seen in fake.requests)


def test_the_full_check_needs_no_help_from_the_model(check, fake):
    code, found = check(MODELS["chat"], "--full")
    assert code == 0 and not fake.refused and "written for it" in found["parallel calls"]["detail"]
    assert [len(step.results) for step in fake.steps[2:5]] == [2, 2, 3] and found["cache reads"]["status"] == "ok"
    skipped = {name for name, finding in found.items() if finding["status"] == "skipped"}
    assert skipped == {"image", "thinking", "refresh", "effort", "web search"}


def test_the_full_check_names_what_is_refused_and_what_misses(check, fake):
    fake.respond = obedient
    fake.refuses = {'"is_error"': f"No failed calls here, {KEY}", "eager_input": "eager_input_streaming: unknown"}
    fake.fail("evict", purpose="step", after=2)
    code, found = check(MODELS["messages"], "--full")
    assert code == 1 and [name for name, each in found.items() if each["status"] == "failed"] == ["error result"]
    assert "eager streaming" in found["first step"]["detail"] and "Cache miss" in found["parallel calls"]["detail"]
    assert found["cache reads"]["status"] == "warning" and KEY not in str(found)


def test_it_tries_again_what_was_refused_before(check, fake):
    fake.refuses = {'"diagnostics"': "diagnostics: Extra inputs are not permitted"}
    assert "cache diagnostics" in check(MODELS["messages"])[1]["requests"]["detail"]
    fake.refuses.clear()
    assert "requests" not in check(MODELS["messages"])[1] and "diagnostics" in fake.requests[-1].body


@pytest.mark.parametrize(("keys", "code"), [("\n", 0), ("n\n", 1), ("\x04", 1), ("\x03", 130)])
def test_on_a_terminal_the_full_check_spends_only_once_agreed(check, fake, repo, keys, code):
    command = [*COMMAND, "doctor", "--full", "--model", MODELS["responses"]]
    with Terminal(command, dict(os.environ), repo) as terminal:
        terminal.shows("Go on? [Y/n]")
        terminal.type(keys)
        assert terminal.wait() == code
    assert bool(fake.requests) == (code == 0)
