"""HEAD, branches, the stash and the index go back with the files."""

import threading
import time

import pytest

from harness.changes import repositories
from harness.changes.repositories import Repositories
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.trees import Gate, agree, bash, commit, git, put, tree, turn, while_it_runs
from tests.support import Person, until


@pytest.fixture
def history(repo):
    commit(repo, {"a": "one\n", "b": "one\n"})
    git(repo, "switch", "-qc", "feat")
    commit(repo, {"a": "feat\n", "only/on-feat": "feat\n"})
    git(repo, "switch", "-q", "main")
    for text in ("older", "newer"):
        put(repo, {"b": text})
        git(repo, "stash", "push", "-qm", text)
    put(repo, {"staged": "mine\n"})
    git(repo, "add", "staged")


def state(repo):
    asked = ("status -sb", "for-each-ref", "stash list --format=%H%gs", "ls-files -s", "rev-parse HEAD")
    return tree(repo), [git(repo, *question.split()) for question in asked], (repo / ".git/MERGE_HEAD").exists()


@pytest.mark.parametrize(
    "commands",
    [
        ["git stash pop 'stash@{1}'"],
        ["git switch feat"],
        ["git stash", "git switch --detach feat"],
        ["git switch -c new", "echo two > a", "git commit -am two", "git tag v1"],
        ["echo two > a", "git commit -am two", "git merge feat"],  # which stops at a conflict
    ],
    ids=lambda commands: commands[-1],
)
async def test_it_goes_back(history, either, fake, repo, commands):
    before = state(repo)
    await turn(either, fake, *map(bash, commands))
    after = state(repo)
    assert after[1] != before[1], either.frontend.results
    await either.run("/undo")
    assert state(repo) == before, either.frontend.shown
    if not after[2]:
        await either.run("/redo")
        assert state(repo) == after, either.frontend.shown


@pytest.mark.parametrize("submodule", [True, False])
async def test_a_commit_in_a_repository_inside_goes_back(either, fake, repo, submodule):
    commit(repo, {"a": "one\n"})
    (inner := repo / "lib").mkdir()
    commit(inner, {"b": "one\n"})
    if submodule:
        git(repo, "submodule", "add", "-q", "./lib", "lib")
        git(repo, "submodule", "absorbgitdirs")
    before = git(inner, "rev-parse", "HEAD")
    identity = "-c user.name=test -c user.email=test@example.invalid"
    await turn(either, fake, bash(f"echo two > lib/b; git -C lib {identity} commit -qam two"))
    assert git(inner, "rev-parse", "HEAD") != before, either.frontend.results
    await either.run("/undo")
    assert git(inner, "rev-parse", "HEAD") == before and git(inner, "status", "-s") == ""


@pytest.mark.parametrize(
    ("command", "since", "why"),
    [
        ("git switch feat", "commit -m mine", "HEAD has changed in the meantime"),
        ("git switch feat", "branch -f main feat", "branch main has changed in the meantime"),
        ("git stash pop", "stash drop", "the stash has changed in the meantime"),
        ("git commit -m agent", "push -q origin main", "the commits have been pushed"),
    ],
)
async def test_it_stops_and_says_why(history, session, fake, repo, tmp_path, command, since, why):
    git(repo, "init", "-q", "--bare", str(tmp_path / "remote"))
    git(repo, "remote", "add", "origin", str(tmp_path / "remote"))
    await turn(session, fake, bash(command), bash("touch made"))
    git(repo, *since.split())
    before = state(repo)
    session.frontend.interactive = False
    await session.run("/undo")
    assert state(repo) == before and f"have to stay as they are, since {why}. " in session.frontend.shown
    session.frontend.interactive = "commit" in since
    await (agree(session, "/undo", "rest") if session.frontend.interactive else session.run("/undo except .git"))
    assert not (repo / "made").exists() and state(repo)[1][1:] == before[1][1:]


async def test_a_pull_goes_back_and_a_push_in_the_same_command_does_not(start, fake, repo, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    commit(theirs, {"a": "one"})
    git(repo, "clone", "-q", str(theirs), ".")
    commit(theirs, {"a": "two"})
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("git pull -q"))
    await session.run("/undo")
    assert (repo / "a").read_text() == "one" and git(repo, "status", "-sb") == "## main...origin/main [behind 1]\n"
    identity = "-c user.name=test -c user.email=test@example.invalid"
    await turn(session, fake, bash(f"echo 3 > a; git {identity} commit -qam three; git push -q origin HEAD:other"))
    await session.run("/undo")
    assert "have been pushed" in session.frontend.shown and (repo / "a").read_text() == "3\n"


async def test_a_repository_is_never_deleted(start, fake, repo):
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("git init -q lib; touch lib/a"))
    await session.run("/undo")
    assert (
        git(repo / "lib", "status", "-s") == "" and "lib/.git (a repository is never deleted)" in session.frontend.shown
    )


@pytest.mark.parametrize("command", ["commit -am work", "stash"])
async def test_the_users_commit_during_a_command_stays(history, start, mode, fake, repo, monkeypatch, command):
    settle = Repositories.settle  # a busy machine may not look again before the command ends
    monkeypatch.setattr(Repositories, "settle", lambda self, ended=None: bool(ended) and settle(self, ended))
    either, gate, mine = await start(mode=mode, person=Person(interactive=False)), Gate(repo), []

    def user():
        put(repo, {"b": "mine"})
        git(repo, *command.split())
        mine.extend(state(repo)[1][1:3])

    await while_it_runs(either, fake, gate, bash(f"git {command}; {gate.wait}"), do=user)
    await either.run("/undo")
    assert state(repo)[1][1:3] == mine and "someone else may have used git" in either.frontend.shown


async def test_a_branch_with_a_second_name_and_what_was_only_staged_are_saved(history, either, fake, repo):
    git(repo, "symbolic-ref", "refs/heads/master", "refs/heads/main")
    await turn(either, fake, bash("git commit -m agent; echo 1 > a; git add a; echo 2 > a"))
    after = state(repo)
    await either.run("/undo")
    git(repo, "reflog", "expire", "--expire=now", "HEAD", "main", "master")
    git(repo, "gc", "-q", "--prune=now")
    await either.run("/redo")
    assert state(repo) == after and git(repo, "show", ":a") == "1\n", either.frontend.shown


async def test_the_index_never_gets_what_git_has_pruned(history, either, fake, repo):
    await turn(either, fake, bash("echo agent > staged; git commit -am agent"))
    git(repo, "gc", "-q", "--prune=now")
    before = state(repo)
    await either.run("/undo")
    assert state(repo) == before and "git has pruned" in either.frontend.shown


async def test_what_a_redo_leaves_out_can_be_redone_later(history, either, fake, repo):
    await turn(either, fake, bash("echo agent | tee one two"))
    await either.run("/undo")
    put(repo, {"one": "mine"})
    await either.run("/redo except one")
    (repo / "one").rename(repo / "mine")
    await either.run("/redo")
    assert (repo / "one").read_text() == (repo / "two").read_text() == "agent\n"


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_tag_is_logged_though_the_session_ends_while_it_is_looked_at(history, start, fake, repo, monkeypatch):
    looking, between = threading.Event(), repositories.change_between

    def slowly(*arguments):
        looking.set()
        time.sleep(1)
        return between(*arguments)

    monkeypatch.setattr(repositories, "change_between", slowly)
    session, gate = await start(), Gate(repo)
    await while_it_runs(session, fake, gate, bash(f"git tag v1; {gate.wait}"), do=lambda: until(looking.is_set))
    await session.close()
    await (await start(resume=session.id, person=Person(interactive=False))).run("/undo")
    assert git(repo, "tag") == ""


async def test_a_file_that_the_user_commits_during_a_command_stays(history, either, fake, repo):
    gate, mine = Gate(repo), {"b": "mine", "new/file": "mine"}
    await while_it_runs(either, fake, gate, bash(f"echo agent > a; {gate.wait}"), do=lambda: commit(repo, mine))
    await either.run("/undo")
    assert git(repo, "status", "-suno") == "" and (repo / "new/file").read_text() == "mine", either.frontend.shown


@pytest.mark.parametrize("by_agent", [True, False])
async def test_a_branch_whose_name_has_become_a_folder(history, start, fake, repo, by_agent):
    git(repo, "branch", "a/b", "feat")
    session, before = await start(mode="unrestricted", person=Person(interactive=False)), state(repo)
    await turn(session, fake, bash("git branch -D a/b" + ("; git branch a" if by_agent else "")))
    git(repo, "branch", "-f", "a")
    await session.run("/undo")
    if by_agent:
        assert state(repo) == before, session.frontend.shown
    else:
        assert f"a/b, which was at {git(repo, 'rev-parse', 'feat')[:12]}" in session.frontend.shown


async def test_a_removed_worktree_is_named_with_its_commit(history, start, fake, repo):
    git(repo, "worktree", "add", "-q", "--detach", "../beside", "feat")
    session = await start(mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("git worktree remove ../beside"))
    await session.run("/undo")
    assert f"worktree, which was at {git(repo, 'rev-parse', 'feat')[:12]}" in session.frontend.shown


@needs_sandbox
async def test_a_commit_in_a_clone_that_borrows_its_objects(start, fake, repo, home):
    (lender := home / "lender").mkdir()
    commit(lender, {"a": "one\n"})
    git(repo, "clone", "-q", "--shared", str(lender), ".")
    session, before = await start(person=Person(interactive=False)), state(repo)
    identity = "-c user.name=test -c user.email=test@example.invalid"
    repoint = bash("git log -1 --output=.git/objects/info/alternates")
    await turn(session, fake, bash(f"echo two > a; git {identity} commit -qam two"), repoint)
    assert git(repo, "log", "--format=%s") == "two\nfiles\n", session.frontend.results[0].text
    await session.run("/undo")
    assert state(repo) == before


@pytest.mark.parametrize(("away", "back"), [("/undo", "/redo"), ("/retry", "/attempts 1 restore")])
async def test_commits_that_cannot_come_back_are_named(unattended, fake, repo, away, back):
    commit(repo, {"a": "one\n"})
    side = "git switch -c side && echo kept > s && git add s && git commit -m side && git switch main"
    await turn(unattended, fake, bash(f"{side} && git commit --allow-empty -m more"))
    tip = git(repo, "rev-parse", "side")[:12]
    await unattended.run(away)
    commit(repo, {"mine": "one\n"})
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "-q", "--prune=now")
    await unattended.run(back)
    assert tip in unattended.frontend.shown.rpartition("`git branch NAME COMMIT` gets back")[2]
    assert git(repo, "show", f"{tip}:s").strip() == "kept"


@needs_sandbox
async def test_git_clean_leaves_a_nested_repositorys_commits(start, fake, repo):
    commit(repo, {"a": "one\n"})
    (inner := repo / "vendor/lib").mkdir(parents=True)
    commit(inner, {"b": "two\n"})
    before = git(inner, "rev-parse", "HEAD")
    (person := Person()).answers += ["once", "yes"]
    session = await start(person=person)
    await turn(session, fake, bash("git clean -ffdx"))
    assert not (inner / "b").exists(), person.results
    await session.run("/undo")
    assert git(inner, "rev-parse", "HEAD") == before and not git(inner, "status", "-s")
    person.answers[:] = ["once"]
    await turn(session, fake, bash("git -C vendor/lib commit --amend -m again"))
    assert git(inner, "log", "-1", "--format=%s") == "again\n", person.results[-1].text


@needs_sandbox
@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.needs_reports
async def test_a_repository_that_the_agent_made_is_not_deleted_with_commits_unasked(unattended, fake, repo, committed):
    await turn(unattended, fake, bash("git init -q made"))
    if committed:
        commit(repo / "made", {"a": "mine\n"})
    await turn(unattended, fake, bash("rm -rf made"))
    assert (repo / "made").exists() == committed, unattended.frontend.results
    assert not committed or git(repo / "made", "show", "HEAD:a").strip() == "mine"


@needs_sandbox
async def test_a_checkout_deletes_nothing_of_a_repository_in_its_way(unattended, fake, repo, reports):
    commit(repo, {".gitignore": "lib\n"})
    git(repo, "switch", "-qc", "other")
    put(repo, {"lib": "a file"})
    git(repo, "add", "-f", "lib")
    git(repo, "commit", "-qm", "File")
    git(repo, "switch", "-q", "main")
    (repo / "lib").mkdir()
    commit(repo / "lib", {"b": "two\n"})
    before = sorted((repo / "lib/.git").rglob("*"))
    await turn(unattended, fake, bash("git switch other"))
    assert ("is a repository's history" if reports else "Sandbox:") in unattended.frontend.results[-1].text
    assert sorted((repo / "lib/.git").rglob("*")) == before


@pytest.mark.parametrize("theirs", ["am ../patch", "cherry-pick feat", "merge -q feat", "switch -qc mine"])
async def test_whatever_the_user_does_to_head_during_a_command_stays(start, fake, repo, theirs):
    commit(repo, {"a": "one\n"})
    git(repo, "switch", "-qc", "feat")
    commit(repo, {"a": "feat\n"})
    put(repo.parent, {"patch": git(repo, "format-patch", "-1", "--stdout")})
    git(repo, "switch", "-q", "main")
    session, gate, mine = await start(mode="unrestricted", person=Person(interactive=False)), Gate(repo), []

    def user():
        git(repo, *theirs.split())
        mine.extend((git(repo, "branch", "-v"), (repo / "a").read_text()))

    await while_it_runs(session, fake, gate, bash(f"touch new; git add -n new; {gate.wait}"), do=user)
    await session.run("/undo")
    assert [git(repo, "branch", "-v"), (repo / "a").read_text()] == mine and not (repo / "new").exists()


async def test_the_agents_own_steps_of_each_kind_go_back(history, either, fake, repo):
    before = state(repo)
    steps = "git commit -m one; git cherry-pick feat; git revert --no-edit HEAD; git switch -c new; git rebase feat"
    await turn(either, fake, bash(f"{steps}; git format-patch -1 --stdout > p; git checkout HEAD~; git am p"))
    await either.run("/undo")
    assert state(repo) == before, either.frontend.shown


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_look_between_the_reflog_and_its_ref_raises_no_doubt(history, unattended, fake, repo, monkeypatch):
    before, before_write = state(repo), Repositories.before_write

    def looking_first(self, writer, write):
        if write.operation == "rename" and "/refs/" in write.path:
            self.settle()
        before_write(self, writer, write)

    monkeypatch.setattr(Repositories, "before_write", looking_first)
    await turn(unattended, fake, bash("git stash"))
    await unattended.run("/undo")
    assert state(repo) == before, unattended.frontend.shown
