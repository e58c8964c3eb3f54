"""A container that forbids user namespaces."""

import os
import subprocess
import sys

import pytest

from tests.fake import Call
from tests.harness.permissions.test_sandbox import put, script
from tests.harness.undo.trees import agree
from tests.support import SONNET, plimsoll


@pytest.fixture(autouse=True)
def forbidding(home, monkeypatch):
    for name in ("bwrap", "sandbox-exec"):
        put(home / "bin" / name, "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin", prepend=os.pathsep)


@pytest.fixture
def inside(start, monkeypatch):
    monkeypatch.setenv("container", "podman")


async def test_one_answer_lets_commands_run_with_undo_masks_and_the_other_questions(inside, start, call, repo, git):
    put(repo / ".env", "DB_PASSWORD=kq83Hd0sLmz71Vb")
    session = await start(mode="auto")
    session.frontend.answers = ["yes"]
    result = await call(session, script(repo, "cat .env; rm app.py") + " && echo x > made")
    assert "DB_PASSWORD=" in result and "kq83Hd0sLmz71Vb" not in result and not (repo / "app.py").exists()
    assert [question.title for question in session.frontend.questions] == ["Treat this container as the sandbox?"]
    await agree(session, "/undo")
    assert (repo / "app.py").exists() and not (repo / "made").exists()
    later = await start(mode="auto")
    assert "refused" not in await call(later, "git commit --allow-empty -m second") and not later.frontend.questions
    for command in ("git push", "git reset --hard", "cat .env", "echo x > ~/a", "echo x > .git/hooks/pre-push"):
        assert "refused" in await call(later, command)
    assert "refused" in await call(await start(mode="ask"), "touch made")


async def test_a_refusal_is_remembered(inside, start, call):
    session = await start(mode="auto")
    session.frontend.answers = ["no"]
    assert "refused" in await call(session, "touch made")
    later = await start(mode="auto")
    assert "refused" in await call(later, "touch made") and len(later.frontend.questions) == 1


async def test_outside_a_container_the_setting_does_nothing_and_says_so(start, call):
    session = await start(mode="auto", permissions={"container": True})
    assert "refused" in await call(session, "touch made") and "set container=1" in session.frontend.shown


async def test_a_command_that_names_a_secret_variable_asks(inside, start, call, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "kq83Hd0sLmz71Vb")
    session = await start(mode="auto", permissions={"container": True})
    assert "refused" in await call(session, "echo $DEPLOY_TOKEN | rev")


@pytest.mark.parametrize(("flags", "said"), [([], "pass --container"), (["--container"], "this container stands in")])
def test_doctor_says_what_a_session_would_do(repo, flags, said):
    assert said in plimsoll("doctor", "--sandbox", *flags, cwd=repo, env={"container": "podman"}).stdout


@pytest.mark.parametrize("flags", [[], ["--container"]])
def test_print_mode_names_the_flag_and_obeys_it(fake, repo, monkeypatch, flags):
    monkeypatch.setenv("container", "podman")
    fake.script(Call("bash", command="touch made"), "done")
    command = [sys.executable, "-m", "plimsoll", "-p", "go", "-m", SONNET, *flags]
    done = subprocess.run(command, cwd=repo, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (repo / "made").exists() == bool(flags) and ("--container" in done.stderr) != bool(flags), done.stderr
