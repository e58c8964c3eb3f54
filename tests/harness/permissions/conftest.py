import functools
import shutil
import subprocess

import pytest

from tests.fake import Call


@functools.cache
def can_sandbox():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return all(map(shutil.which, ("bwrap", "nsenter"))) and not subprocess.run(trial, capture_output=True).returncode


@pytest.fixture
def bubblewrap():
    if not can_sandbox():
        pytest.skip("needs bubblewrap, nsenter and user namespaces")


@pytest.fixture
def git(repo, home):
    """Runs git in `repo`, which has one commit."""
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")

    def run(*arguments, cwd=repo):
        return subprocess.run(["git", *map(str, arguments)], cwd=cwd, check=True, capture_output=True, text=True).stdout

    (repo / "app.py").write_text("print(1)\n")
    run("init")
    run("add", ".")
    run("commit", "-m", "first")
    return run


@pytest.fixture
def call(fake):
    """Has the model make one call, and gives the text of its result. A string is a shell command."""

    async def make(session, made, **arguments):
        fake.script(Call("bash", command=made, **arguments) if isinstance(made, str) else made, "done")
        ended = await session.run("go")
        assert ended.outcome == "done", ended
        return fake.steps[-1].results[-1][0]

    return make
