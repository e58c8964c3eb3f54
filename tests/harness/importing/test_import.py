"""`logs/` was written by Claude Code 2.1.358, Codex 0.177.4 and pi 1.11.0 against the fake; `samples.py` says how."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.log.sessions import session_folders
from harness.project import Checkout
from tests.fake import Call
from tests.harness.importing.peers import FIRST, SECOND, SUMMARY, THIRD, THOUGHT
from tests.support import COMMAND, MODELS, SONNET, Person, plimsoll

LOGS = Path(__file__).with_name("logs")
BILLED = {"claude": "$0.148", "codex": "$0.074", "pi": "$0.016"}  # by the fake, when the logs were written


def sample(name):
    return [json.loads(line) for line in (LOGS / f"{name}.jsonl").read_text().splitlines()]


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def pi_log(path, turns, result):
    """Each turn is a message, a call, `result(turn)` and an answer."""
    messages = []
    for turn in range(turns):
        called = {"type": "toolCall", "id": "same", "name": "mcp.run", "arguments": {"command": f"check {turn}"}}
        messages += [
            {"role": "user", "content": f"Rule {turn}: keep  part {turn} as it is."},
            {"role": "assistant", "model": "m", "content": [called]},
            {"role": "toolResult", "toolCallId": "same", "content": [{"type": "text", "text": result(turn)}]},
            {"role": "assistant", "model": "m", "content": [{"type": "text", "text": f"Checked {turn}."}]},
        ]
    entries = [{"type": "message", "id": at + 1, "parentId": at or None, "message": m} for at, m in enumerate(messages)]
    return save(path, [{"type": "session", "version": 3, "cwd": str(path.parent)}, *entries])


def bulky(turn):
    return "".join(f"line {line} of the output of turn_{turn}_mark\n" for line in range(300))


@pytest.fixture
def take_over(start):
    async def run(path, answer="yes", **flags):
        person = Person()
        person.answers.append(answer)
        await (await start(person=person, **flags)).handle.take_over(path)
        return (person.switched or [None])[0], person.questions[0]

    return run


@pytest.mark.parametrize(("name", "dialect"), [("claude", "responses"), ("codex", "messages"), ("pi", "chat")])
def test_a_real_log_imports_with_no_key_and_goes_on_at_another_vendor(name, dialect, fake, repo):
    no_key = dict.fromkeys(fake.env(), "")
    done = plimsoll("import", LOGS / f"{name}.jsonl", cwd=repo, env=no_key)
    assert done.returncode == 0 and not fake.requests, done.stderr
    assert f"{BILLED[name]} at list prices" in done.stdout
    assert re.search(r"standard: \S+ +\$0\.0", done.stdout)
    assert re.search(r"Cache misses +\$0\.0\d+ of that \(2\d%\): 1 ", done.stdout)
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert len(done.stdout.splitlines()) < 24

    assert plimsoll("-p", "go on", "--continue", "--model", MODELS[dialect], cwd=repo).returncode == 0
    (request,) = fake.requests
    places = [request.text.index(words) for words in (FIRST, SECOND, THIRD, "go on")]
    assert not fake.refused
    assert places == sorted(places)
    assert THOUGHT not in request.text
    assert "<environment_context>" not in request.text
    assert request.text.count(SUMMARY) == (name != "pi")
    results = [text for text, _ in request.results]
    assert 'print("helo")' in results[0]
    assert "side by side" in results[1]
    assert "5000\n5001" in results[-1]


def test_the_list_has_this_repositorys_sessions_alone(home, repo, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    for folder in (repo / "src", repo.with_name("repo-two")):
        dashed = re.sub(r"\W|_", "-", str(folder))
        places = {
            "claude": f".claude/projects/{dashed}/a.jsonl",
            "codex": f"elsewhere/sessions/2027/01/02/rollout-{folder.name}.jsonl",
            "pi": f".pi/agent/sessions/-{str(folder).replace('/', '-')}--/a.jsonl",
        }
        for name, place in places.items():
            save(home / place, json.loads(json.dumps(sample(name)).replace("/home/user/repo", str(folder))))
    (home / ".claude/projects" / dashed / "junk.jsonl").write_bytes(b"\xff\x00")

    listed = plimsoll("import", cwd=repo).stdout
    assert sorted(re.findall(r"\d  (\w[\w ]*?) +Fix the greeting", listed)) == ["Claude Code", "Codex", "pi"]
    assert "repo-two" not in listed


async def test_old_results_go_behind_pointers_that_read_and_search_reach(take_over, fake, repo):
    session, _ = await take_over(pi_log(repo / "pi.jsonl", 600, bulky))

    def follow_a_pointer(request):
        pointer, line = re.search(r"whole in (out:\d+), from line (\d+)", request.results[-20][0]).groups()
        return [Call("read", path=pointer, offset=int(line), limit=3), Call("search", query="turn_3_mark")]

    fake.script(follow_a_pointer)
    await session.run("go on")
    first, second = fake.requests
    assert not fake.refused
    assert first.tokens < 80_000
    assert all(f"Rule {turn}: keep  part {turn} as it is." in first.text for turn in range(600))
    assert "without the steps that answered them" in first.text
    assert first.results[-1][0] == bulky(599)
    assert "turn_580_mark" not in first.text
    assert "line 0 of the output of turn_580_mark" in second.results[-2][0]
    assert "of the output of turn_3_mark" in second.results[-1][0]


@pytest.mark.parametrize("window", [6_000, 40_000])
async def test_it_fits_a_window_that_is_chosen_afterwards_with_no_model_call(take_over, start, fake, repo, window):
    imported, _ = await take_over(pi_log(repo / "pi.jsonl", 300, bulky))
    await imported.close()
    fake.window = window
    session = await start(resume="", model=SONNET, window=window)

    assert (await session.run("go on")).outcome == "done"
    (request,) = fake.requests
    assert request.purpose == "step"
    assert not fake.refused
    assert all(words in request.text for words in ("Rule 0: keep", "Rule 299: keep", "began in pi", "go on"))


async def test_a_miss_is_priced_and_put_down_to_the_pause_before_it(take_over, repo):
    lines = sample("pi")
    for line in lines[next(at for at, line in enumerate(lines) if SECOND in json.dumps(line)) :]:
        line["timestamp"] = line["timestamp"].replace("2027", "2028")
    _, question = await take_over(save(repo / "log.jsonl", lines))
    # 1,970 tokens were written again at $2.50 a million, and could have been read at $0.10.
    assert "$0.0047 of that (29%): 1 after a pause" in question.body


async def test_the_first_and_the_latest_paste_keep_their_ends_however_dense_the_text(take_over, repo):
    pastes = [{"role": "user", "content": f"start {at} {'漢字' * 60_000} end {at}"} for at in range(3)]
    entries = [{"type": "message", "message": paste} for paste in pastes]
    session, question = await take_over(save(repo / "log.jsonl", [{"type": "session", "cwd": str(repo)}, *entries]))
    ends = [(item.message.text[:7], item.message.text[-5:]) for item in session.history.branch.said]
    assert ends == [("start 0", "end 0"), ("start 2", "end 2")]
    assert "0 of your 3 messages" in question.body


async def test_commands_about_the_history_work_before_a_model_is_pinned(take_over, home):
    for line in (
        "/cost",
        "/cache",
        "/checkpoint",
        "/compact",
        "/btw why?",
        "/new carry",
        "/rewind",
        "/status",
        "/fork",
    ):
        session, _ = await take_over(LOGS / "codex.jsonl")
        await session.run(line)
    assert [file.read_text() for file in home.glob("**/tracebacks.txt")] == []


async def test_what_the_user_went_back_on_is_left_out(take_over, repo):
    claude = sample("claude")
    fixed = next(line for line in claude if "The greeting is fixed." in json.dumps(line.get("message")))
    claude += [
        {"type": "user", "uuid": "a", "parentUuid": fixed["uuid"], "message": {"content": "Instead \ud83d"}},
        {
            "type": "attachment",
            "uuid": "b",
            "parentUuid": "a",
            "attachment": {"type": "queued_command", "prompt": "Also"},
        },
    ]
    codex = [*sample("codex"), {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 2}}]
    pi = sample("pi")
    first, fixed = (next(line["id"] for line in pi if words in json.dumps(line)) for words in ("Never", "is fixed"))
    pi.append(
        {"type": "context_edit", "id": "a", "parentId": fixed, "targetId": first, "replacement": {"content": "New"}}
    )

    for records, said in ((claude, [FIRST, "Instead ?", "Also"]), (codex, [FIRST]), (pi, ["New"])):
        session, question = await take_over(save(repo / "log.jsonl", records))
        assert [item.message.text for item in session.history.branch.said] == said
        assert session.history.branch.items[-1].message.text in ("The greeting is fixed.", "Also")
        assert any(dollars in question.body for dollars in BILLED.values())  # it was paid for all the same


async def test_words_between_two_reminders_are_the_users(take_over, repo):
    reminder = "<system-reminder>A file was opened.</system-reminder>"
    texts = [f"{reminder}\nNever push.\n{reminder}", reminder * 2]
    lines = [{"type": "user", "uuid": text, "parentUuid": "", "message": {"content": text}} for text in texts]
    session, _ = await take_over(save(repo / "log.jsonl", lines))
    assert [item.message.text for item in session.history.branch.said] == texts[:1]


async def test_a_codex_fork_brings_the_start_that_it_shares_or_says_that_it_is_missing(take_over, home, repo):
    lines = sample("codex")
    second, third = (next(line for line in lines if words in json.dumps(line)) for words in (SECOND, THIRD))
    base = {"thread_id": "original", "end_ordinal_exclusive": second["ordinal"]}
    fork = save(
        repo / "fork.jsonl", [{"type": "session_meta", "payload": {"cwd": str(repo), "history_base": base}}, third]
    )
    assert "fork of session original, whose log is missing" in (await take_over(fork))[1].reason

    save(home / ".codex/archived_sessions/rollout-2027-original.jsonl", lines)
    session, question = await take_over(fork)
    assert [item.message.text for item in session.history.branch.said] == [FIRST, THIRD]
    assert not question.reason


async def test_damaged_lines_are_named_and_the_rest_goes_on(take_over, fake, repo):
    lines = (LOGS / "pi.jsonl").read_bytes().splitlines()
    lines[5], lines[9] = lines[5][:90], lines[9].replace(b'"content"', b'"content":7,"was"')
    (repo / "log.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines, b"", b'{"type":"mess']))

    session, question = await take_over(repo / "log.jsonl")
    assert f"damaged at lines 6, 10, {len(lines) + 2}." in question.reason
    assert (await session.run("go on")).outcome == "done"
    assert not fake.refused
    assert FIRST in fake.requests[0].text
    assert THIRD in fake.requests[0].text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a session log"),
        pytest.param((LOGS / "claude.jsonl").read_text().encode("utf-16"), "in UTF-8", id="UTF-16"),
        (b'{"role": "user"}\n[1]\n\x89PNG', "not a session log"),
        (b'{"type":"session","version":4,"cwd":"/"}', "pi's format 4"),
        (b'{"type":"session","version":3,"cwd":"/"}\n{"type":"mes', "no message of yours.* damaged at line 2"),
    ],
)
async def test_an_unusable_file_gets_a_clear_message_and_leaves_nothing(take_over, home, repo, content, message):
    (repo / "log.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=message):
        await take_over(repo / "log.jsonl")
    assert not list(home.glob("**/log.jsonl"))


async def test_declining_leaves_nothing_and_secrets_are_masked(take_over, home, repo):
    key = os.environ["ANTHROPIC_API_KEY"]
    (repo / ".env").write_text("DB_PASSWORD=correct-horse-battery-7\n")
    log = pi_log(repo / "pi.jsonl", 2, lambda turn: f"KEY={key} and correct-horse-battery-7")
    before = log.read_bytes()
    assert (await take_over(log, "cancel"))[0] is None
    assert not list(home.glob("**/log.jsonl"))

    session, _ = await take_over(log)
    stored = b"".join(file.read_bytes() for file in session.folder.glob("**/*") if file.is_file())
    assert b"KEY=" in stored
    assert key.encode() not in stored
    assert b"horse" not in stored
    assert log.read_bytes() == before


def test_a_killed_import_leaves_no_session_and_the_next_one_clears_up(repo):
    log, project = pi_log(repo / "pi.jsonl", 3_000, bulky), Checkout.at(repo).project
    with subprocess.Popen([*COMMAND, "import", log], cwd=repo) as process:
        while not list(project.folder.glob("importing/*/store/1")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    assert not session_folders(project)

    assert plimsoll("import", LOGS / "pi.jsonl", cwd=repo).returncode == 0
    assert len(session_folders(project)) == 1
    assert not list(project.folder.glob("importing/*"))


@pytest.mark.skipif(
    not os.environ.get("PLIMSOLL_PEERS"), reason="set PLIMSOLL_PEERS=1, with claude, codex and pi on PATH"
)
@pytest.mark.parametrize("name", BILLED)
def test_the_installed_agents_write_logs_that_import_and_go_on(name, fake, tmp_path, monkeypatch):
    assert shutil.which(name)
    recorder = [sys.executable, "-m", "tests.harness.importing.peers", tmp_path, name]
    bill = json.loads(subprocess.check_output(recorder, cwd=Path(__file__).parents[3]))[name]
    monkeypatch.setenv("HOME", str(tmp_path / name / "home"))
    repo = tmp_path / name / "repo"

    (log,) = re.findall(r"plimsoll import (\S+)", plimsoll("import", cwd=repo).stdout)
    done = plimsoll("import", log, cwd=repo)
    assert f"${bill:.3f} at list prices" in done.stdout
    assert not done.stderr
    fake.script([Call("read", path="hello.py"), Call("write", path="more.py", content="")])
    assert plimsoll("-p", "go on", "--continue", cwd=repo).returncode == 0
    assert (repo / "more.py").exists()
    assert not fake.refused
    assert all(words in fake.requests[0].text for words in (FIRST, SECOND, THIRD))
