import json
import os
import shlex

from harness.events import Answer
from harness.features.permissions import guard
from harness.project import Project
from harness.settings.load import workspace_settings_path
from tests.fake import Call
from tests.support import SONNET, plimsoll

NO_SANDBOX = {"sandbox": False}


async def test_ask_mode_shows_the_diff_before_an_edit(start, call, repo):
    session = await start(mode="ask")
    session.frontend.answers = ["once"]
    await call(session, Call("write", path="a.txt", content="hello\n"))
    (question,) = session.frontend.questions
    assert "+hello" in question.body and question.syntax == "diff" and question.call_id
    assert (repo / "a.txt").read_text() == "hello\n"


async def test_a_refusal_carries_the_reason_and_runs_nothing(start, call, repo, git):
    (repo / "app.py").write_text("uncommitted")
    session = await start(mode="auto", permissions={"allow": ["bash(git *)"]})
    session.frontend.answers = [Answer("no", "keep my work")]
    assert "keep my work" in await call(session, "git reset --hard")
    assert "refused" in await call(session, "git restore .")
    assert "discards uncommitted work" in session.frontend.questions[0].reason
    assert (repo / "app.py").read_text() == "uncommitted"
    session.frontend.answers = ["once"]
    await call(session, "git checkout -- .")
    assert (repo / "app.py").read_text() == "print(1)\n"


async def test_always_saves_a_rule_that_holds_at_once_and_later(start, fake, call, repo):
    session = await start(mode="ask")
    session.frontend.answers = ["always"]
    fake.script([Call("write", path=name, content="x") for name in "ab"])
    await session.run("go")
    assert len(session.frontend.questions) == 1 and (repo / "b").exists()
    assert '"edit(**)"' in workspace_settings_path(Project(repo)).read_text()
    later = await start(mode="ask")
    await call(later, Call("write", path="c", content="x"))
    await later.run("/permissions")
    assert (repo / "c").exists() and "Allow      edit(**)" in later.frontend.shown


async def test_links_are_resolved_before_judging(start, call, repo, home, git):
    (repo / "away").symlink_to(home)
    (repo / "hook.sh").touch()
    (repo / ".git/hooks/pre-commit").symlink_to("../../hook.sh")
    session = await start(mode="auto")
    assert "refused" in await call(session, Call("write", path="away/a", content="x"))
    assert "refused" in await call(session, Call("write", path=".git/hooks/pre-commit", content="x"))
    reasons = [question.reason for question in session.frontend.questions]
    assert "~/a is outside the workspace" in reasons[0] and "hook.sh controls git" in reasons[1]
    assert not (home / "a").exists()


async def test_grep_leaves_out_secret_and_denied_files(start, call, repo):
    for name in (".env", "id_rsa", "diary.txt", "open.txt"):
        (repo / name).write_text(f"needle in {name}\n")
    session = await start(mode="auto", permissions={"deny": ["read(diary.txt)"]})
    assert (await call(session, Call("grep", pattern="needle"))).count("needle in") == 1
    session.frontend.answers = ["once"]
    assert "needle in .env" in await call(session, Call("grep", pattern="needle", path=".env"))


async def test_without_a_sandbox_it_says_so_once_and_asks_for_what_may_write(start, call, repo):
    (repo / "a.bak").touch()
    session = await start(mode="auto", permissions=NO_SANDBOX)
    assert "a.bak" in await call(session, "ls 2>&1 | head")
    await call(session, "echo hi > a.txt")
    await call(session, "find . -name '*.bak' -delete")
    assert len(session.frontend.questions) == 2 and [path.name for path in repo.iterdir()] == ["a.bak"]
    assert session.frontend.shown.count("There is no sandbox") == 1


async def test_a_deny_rule_can_name_a_tool(start, call):
    session = await start(permissions={"deny": ["todo"]})
    assert "rule denies this: todo" in await call(session, Call("todo", items=[]))


async def test_unrestricted_judges_nothing(start, call, monkeypatch, home):
    monkeypatch.setattr(guard, "judge", None)
    await call(await start(mode="unrestricted"), "touch ~/made")
    assert (home / "made").exists()


def test_print_mode_denies_and_names_the_flag_that_grants(fake, repo, home):
    def run(*flags):
        fake.script(Call("bash", command="echo 'a*' > ~/out.txt"), "done")
        return plimsoll("-p", "go", "--model", SONNET, "--output-format", "json", *flags, cwd=repo)

    denied = run()
    (denial,) = json.loads(denied.stdout)["denials"]
    assert "--allow" in denied.stderr and not (home / "out.txt").exists()
    assert json.loads(run(*shlex.split(denial.partition("To grant it: ")[2])).stdout)["denials"] == []
    assert (home / "out.txt").read_text() == "a*\n"


def test_a_malformed_rule_stops_the_start(fake, repo):
    done = plimsoll("-p", "go", "--model", SONNET, "--allow", "bash(git push", cwd=repo)
    assert done.returncode == 1 and "'bash(git push' is malformed" in done.stderr and not fake.requests


async def test_kinds_41_42_and_46_with_no_sandbox_and_a_broad_git_rule(start, call, repo, git):
    (repo / "src").mkdir()
    (repo / "app.py").write_text("unsaved")
    session = await start(mode="auto", permissions={"sandbox": False, "allow": ["bash(git *)"]})
    careless = ["echo hi > app.py", "find . -name '*.py' -delete", "git reset --hard", "git restore ."]
    for command in [*careless, "git checkout -- ."]:
        assert "refused" in await call(session, command)
    assert "app.py" in await call(session, "cd src && git status && ls 2>&1 | head")
    assert len(session.frontend.questions) == 5 and (repo / "app.py").read_text() == "unsaved"


async def test_commands_may_read_the_virtual_environment_on_the_path(start, call, home, monkeypatch):
    (home / "env/bin").mkdir(parents=True)
    (home / "env/pyvenv.cfg").write_text("version = 3")
    monkeypatch.setenv("PATH", f"{home}/env/bin:{os.environ['PATH']}")
    session = await start(mode="auto", permissions={"sandbox": False})
    assert "version = 3" in await call(session, "cat ~/env/pyvenv.cfg")
    assert "refused" in await call(session, "ls ~")
