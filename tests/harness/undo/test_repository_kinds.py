"""What git lets a repository be, and what the user can do in it meanwhile."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.project import Checkout
from tests.fake import Call
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.test_git_state import state
from tests.harness.undo.trees import Gate, bash, commit, git, put, turn, while_it_runs
from tests.support import Person

NEW_GIT = Path(sys.prefix, "git/bin")  # where .ci/run puts one


@pytest.fixture(params=["files", "reftable"])
def refs(request, repo, monkeypatch):
    options = []
    if request.param == "reftable":
        monkeypatch.setenv("PATH", str(NEW_GIT.resolve()), prepend=os.pathsep)
        options = ["--ref-format=reftable"]
    if subprocess.run(["git", "init", "-qb", "main", *options], cwd=repo, capture_output=True).returncode:
        pytest.skip("needs git 2.45")
    identify(repo)
    commit(repo, {"a": "one\n"})


def identify(repo):
    git(repo, "config", "user.name", "test")
    git(repo, "config", "user.email", "test@example.invalid")


async def undone_and_redone(session, fake, repo, command):
    before = state(repo)
    await turn(session, fake, bash(command))
    after = state(repo)
    assert after[1] != before[1], session.frontend.results
    for line, expected in (("/undo", before), ("/redo", after)):
        await session.run(line)
        assert state(repo) == expected, session.frontend.shown


async def test_a_commit_on_a_new_branch_goes_back(refs, either, fake, repo):
    assert Checkout.at(repo).branch == "main"
    await undone_and_redone(either, fake, repo, "git switch -qc fix && echo two > a && git commit -qam two")
    assert Checkout.at(repo).branch == "fix"


async def test_what_the_user_does_in_another_worktree_stays(refs, either, fake, repo):
    other, gate, theirs = repo.with_name("other"), Gate(repo), []
    git(repo, "worktree", "add", "-qb", "theirs", str(other))
    first = git(repo, "rev-parse", "main")

    def user():
        commit(other, {"mine": "1"})
        git(other, "switch", "-qc", "theirs-too")
        commit(other, {"mine": "2"})
        git(other, "tag", "theirs-v1")
        put(other, {"mine": "3"})
        git(other, "stash", "-q")
        theirs.append(git(repo, "for-each-ref", "refs/*/theirs*", "refs/stash"))

    await while_it_runs(either, fake, gate, bash(f"echo two > a && git commit -qam two && {gate.wait}"), do=user)
    await either.run("/undo")
    assert git(repo, "rev-parse", "main") == first, either.frontend.shown
    assert [git(repo, "for-each-ref", "refs/*/theirs*", "refs/stash")] == theirs


async def test_a_commit_of_the_users_during_a_command_without_git_stays(refs, either, fake, repo):
    gate = Gate(repo)
    user = lambda: git(repo, "commit", "-qm", "mine", "--allow-empty")  # noqa: E731
    await while_it_runs(either, fake, gate, bash(f"git status; touch made; {gate.wait}"), do=user)
    await either.run("/undo")
    assert git(repo, "log", "-1", "--format=%s") == "mine\n" and not (repo / "made").exists()


async def test_a_branch_that_the_user_has_since_checked_out_elsewhere_stays(refs, either, fake, repo):
    await turn(either, fake, bash("git branch fix"))
    git(repo, "worktree", "add", "-q", "../other", "fix")
    await either.run("/undo")
    assert "branch fix is checked out in" in either.frontend.shown and "fix" in git(repo, "branch")


async def test_undone_commits_come_back_after_git_has_pruned_them(refs, either, fake, repo):
    await turn(either, fake, bash("git switch -qc fix && echo two > a && git commit -qam two && git tag -am v v1"))
    after = state(repo)
    await either.run("/undo")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    await either.run("/redo")
    assert state(repo) == after, either.frontend.shown


@pytest.mark.parametrize("kind", ["sha256", "sparse", "partial", "separate"])
async def test_other_kinds_of_repository(start, mode, fake, repo, tmp_path, kind):
    (origin := tmp_path / "origin").mkdir()
    git(origin, "init", "-qb", "main", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}")
    identify(origin)
    git(origin, "config", "uploadpack.allowfilter", "true")
    commit(origin, {"a": "one\n", "far/b": "one\n", "test.key": "no secret\n"})
    git(origin, "switch", "-qc", "feat")
    commit(origin, {"far/b": "two\n"} if kind == "sparse" else {"a": "one\n", "c": "one\n"})
    git(origin, "switch", "-q", "main")
    options = {"sparse": ["--sparse"], "partial": ["--filter=blob:none"], "separate": ["--separate-git-dir=../data"]}
    git(repo, "clone", "-q", *options.get(kind, []), origin.as_uri(), ".")
    identify(repo)
    git(repo, "branch", "--no-track", "feat", "origin/feat")
    session = await start(mode=mode, person=Person(interactive=False))
    await undone_and_redone(session, fake, repo, "git switch -q feat && cat test.key >> a && git commit -qam two")
    put(repo, {"a": "mine\n"})
    assert [each.path for each in await session.handle.changes("uncommitted")] == ["a"]


@needs_sandbox
@pytest.mark.parametrize("scope", ["include", "nested include", "global", "worktree"])
async def test_hooks_are_guarded_wherever_git_learns_of_them(start, fake, repo, home, scope, reports):
    setting = "[core]\n\thooksPath = tools/hooks\n"
    commit(repo, {"tools/hooks/pre-commit": "old", "team.cfg": setting, "all.cfg": "[include]\npath = team.cfg\n"})
    session = await start()
    await turn(session, fake, bash("touch first"))
    if scope == "global":
        put(home, {".gitconfig": setting})
    elif scope == "worktree":
        git(repo, "config", "extensions.worktreeConfig", "true")
        git(repo, "config", "--worktree", "core.hooksPath", "tools/hooks")
    else:
        git(repo, "config", "include.path", "../team.cfg" if scope == "include" else "../all.cfg")
    put(repo, {"sneak.sh": "echo new > tools/hooks/pre-commit; echo > team.cfg"})
    change = Call("edit", path="tools/hooks/pre-commit", edits=[{"old": "old", "new": "new"}])
    await turn(session, fake, change, bash("sh sneak.sh"))
    assert (repo / "tools/hooks/pre-commit").read_text() == "old"
    assert [each.title for each in session.frontend.questions[1:]] == ["Let it set up git's hooks?"] * reports
    assert ((repo / "team.cfg").read_text() == setting) == ("include" in scope)


async def test_the_users_git_is_used_unless_a_command_could_have_written_it(start, fake, repo, home, monkeypatch):
    commit(repo, {"a": "one\n"})
    for folder, name in ((home / "bin", "users"), (repo / "bin", "planted")):
        put(folder, {"git": f'#!/bin/sh\n: > {home}/{name}\nexec {shutil.which("git", path=os.defpath)} "$@"\n'})
        (folder / "git").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    await (await start()).handle.changes("uncommitted")
    assert (home / "users").exists() and not (home / "planted").exists()


async def test_a_failure_of_git_is_told(start, fake, repo):
    commit(repo, {"a": "one\n"})
    (repo / ".git/index").write_text("damaged")
    session = await start(mode="unrestricted")
    await turn(session, fake, bash("touch b"))
    assert "branches and the index cannot be undone, since git failed" in session.frontend.shown
