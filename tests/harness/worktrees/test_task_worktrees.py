import asyncio
import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness.assembly.launch import Launch, open_session
from harness.changes.worktree import Worktree
from harness.errors import UserError
from harness.paths import config_dir
from harness.project import Checkout
from harness.session.saved import list_sessions
from tests.fake import Call
from tests.harness.extensions.helpers import put, results
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.test_coverage import TAG
from tests.harness.worktrees.repositories import files_of, git, worktrees_of
from tests.support import COMMAND, SONNET, Person, inside, plimsoll, until


@pytest.fixture
async def apart(fake, repo):
    """Opens a session in the worktree `job`."""
    opened = []

    async def open_one(*answers, **flags):
        (person := Person()).answers.extend(answers)
        opened.append(
            inside(await open_session(Launch(repo, {"model": SONNET, **flags}, worktree="job"), person), person)
        )
        return opened[-1]

    yield open_one
    for session in opened:
        await session.close()
        await session.connections.close()


async def leave(session):
    if left := await session.handle.before_exit():
        await session.close()
    return left


def test_a_printed_task_is_kept_found_again_and_merged(fake, repo):
    put(repo / "db.local", "port 5")
    put(config_dir() / "settings.toml", '[worktrees]\ncopy = ["*.local"]\nsetup = "mkdir out && cp db.local out/db"')
    before = files_of(repo)
    fake.script(Call("bash", command="cp out/db copied.txt"), "Copied.", Call("write", path="more.txt", content="m"))
    done = plimsoll("--model", SONNET, "--output-format", "json", "-p", "--worktree", "Copy the port", cwd=repo)
    result, [place] = json.loads(done.stdout), worktrees_of(repo)
    assert result["workspace"] == place and f"Kept in {place}" in done.stderr and files_of(repo) == before
    refused = plimsoll("-c", "-p", "more", cwd=repo)
    assert refused.returncode == 1 and f"works in {place}: --resume" in refused.stderr
    assert plimsoll("-w", "-c", "-p", "more", cwd=repo).returncode == 0 and Path(place, "more.txt").exists()
    assert f"finished  {result['branch']}" in plimsoll("sessions", cwd=repo).stdout
    assert "Merged into main" in plimsoll("-w", Path(place).name, "-c", "-p", "/worktree merge", cwd=repo).stdout
    assert (repo / "copied.txt").read_text() == "port 5" and git(repo, "log", "-1", "--format=%s") == "Copy the port\n"
    assert not worktrees_of(repo) and git(repo, "branch") == "* main\n"
    fake.script(Call("write", path="later.txt", content="l"))
    assert plimsoll("-w", "-c", "-p", "later", cwd=repo).returncode == 0 and not (repo / "later.txt").exists()


@pytest.mark.parametrize(("command", "stays"), [("mkdir out out/__pycache__", False), ("echo x > notes.local", True)])
async def test_an_untouched_worktree_goes_but_ignored_work_stays(apart, fake, repo, command, stays):
    session = await apart("keep")
    await results(session, fake, Call("bash", command=command))
    assert await leave(session) and bool(worktrees_of(repo)) == stays == bool(session.frontend.questions)


@pytest.mark.parametrize(
    ("answers", "leaves", "stays"),
    [([], False, True), (["keep"], True, True), (["discard"], False, True), (["discard", "yes"], True, False)],
)
async def test_work_goes_only_when_the_user_says_so(apart, fake, repo, answers, leaves, stays):
    before, session = files_of(repo), await apart(*answers)
    await results(session, fake, Call("write", path="new.txt", content="n"))
    assert await leave(session) == leaves and "new.txt" in session.frontend.questions[0].body
    assert (session.root / "new.txt").exists() == stays and files_of(repo) == before


@pytest.mark.parametrize(("line", "commit", "merges"), [(20, True, True), (2, True, False), (20, False, False)])
async def test_a_merge_is_whole_or_changes_nothing(apart, fake, repo, line, commit, merges):
    session = await apart("merge")
    await results(session, fake, Call("edit", path="lines.txt", edits=[{"old": "line 2\n", "new": "theirs\n"}]))
    put(repo / "lines.txt", (repo / "lines.txt").read_text().replace(f"line {line}\n", "mine\n"))
    if commit:
        git(repo, "commit", "-qam", "Mine")
    before, head = files_of(repo), git(repo, "rev-parse", "HEAD")
    assert await leave(session) == merges
    if merges:
        assert git(repo, "rev-parse", "HEAD^1") == head and not worktrees_of(repo)
        assert all(word in (repo / "lines.txt").read_text() for word in ("mine", "theirs"))
    else:
        assert files_of(repo) == before and "Not merged" in session.frontend.shown
        assert "theirs\nline 3" in (session.root / "lines.txt").read_text()


async def test_hooks_and_added_folders_follow_the_session_into_its_worktree(apart, repo):
    put(repo / ".claude/hooks/stop.sh", 'touch "$CLAUDE_PROJECT_DIR/stopped"')
    hook = {"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR/.claude/hooks/stop.sh"'}
    put(repo / ".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "A hook")
    repo.with_name("library").mkdir()
    session = await apart("yes", add_dirs=["../library"])
    await session.run("go")
    assert (session.root / "stopped").exists() and not (repo / "stopped").exists()


async def test_looking_for_work_runs_no_script_that_the_agent_wrote(apart, repo, tmp_path):
    session = await apart("keep")
    git(repo, "config", "filter.tidy.clean", "sh tidy.sh")
    put(session.root / "tidy.sh", f"touch {tmp_path}/ran")
    put(session.root / ".gitattributes", "*.py filter=tidy")
    put(session.root / "app/main.py", "print('ho')\n")
    assert await leave(session) and not (tmp_path / "ran").exists()


async def test_a_submodule_is_the_project_of_its_worktrees(repo, tmp_path):
    git(tmp_path, "init", "-q", "outer")
    git(tmp_path / "outer", "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repo), "inner")
    git(tmp_path / "outer/inner", "worktree", "add", "-q", "../../beside")
    assert Checkout.at(tmp_path / "beside").project.root == tmp_path / "outer/inner"


async def test_a_failed_set_up_stops_the_start_and_leaves_nothing(apart, repo):
    with pytest.raises(UserError, match=r"exit code 3\.\nno registry"):
        await apart(worktrees={"setup": "echo no registry; exit 3"})
    assert not worktrees_of(repo) and git(repo, "branch") == "* main\n"


async def test_a_fork_stays_in_the_worktree_and_keeps_it(apart, repo):
    session = await apart()
    await session.run("go")
    await session.run("/fork")
    await session.close()
    [fork] = session.frontend.switched
    assert fork.root == session.root and fork.root.exists()
    await fork.close()
    assert not worktrees_of(repo)


async def test_a_second_session_is_offered_a_worktree_and_the_list_shows_states(start, fake, repo):
    release, states = threading.Event(), lambda: sorted(each.state for each in list_sessions(None))
    fake.script(lambda request: release.wait(60) and "done")
    first = await asyncio.create_subprocess_exec(*COMMAND, "-p", "go", "-m", SONNET, cwd=repo, stdin=-3, stdout=-3)
    await until(lambda: fake.requests)
    assert "is open in this checkout too" in (await start(person=Person(interactive=False))).frontend.shown

    class Slow(Person):
        async def ask(self, question):
            self.states = states()
            return await super().ask(question)

    (person := Slow()).answers.append("worktree")
    second = await start(person=person, mode="ask")
    assert [str(second.root)] == worktrees_of(repo) and person.states == ["running"]
    first.kill()
    await first.wait()
    release.set()
    await results(second, fake, Call("write", path="a", content=""))
    assert person.states == ["finished", "waiting"] and states() == ["finished", "open"]


NESTED = "git init -q lib && cd lib && echo work > f && git add f && git commit -qm f"


@pytest.mark.parametrize("then", ["", "&& cd .. && git add lib 2> /dev/null && git commit -qm lib"])
async def test_a_repository_inside_stops_a_merge_and_comes_back_after_a_discard(apart, fake, repo, then):
    session = await apart("yes")
    await results(session, fake, Call("bash", command=f"{NESTED} {then}"))
    await session.run("/worktree merge")
    assert "lib is a repository of its own" in session.frontend.shown and not (repo / "lib").exists()
    await session.run("/worktree discard")
    assert await leave(session) and not worktrees_of(repo)
    subprocess.run(session.frontend.shown.rpartition("To get it back: ")[2], shell=True, cwd=repo, check=True)
    assert git(repo.with_name("repo-job") / "lib", "show", "HEAD:f") == "work\n"


@pytest.mark.parametrize(
    "calls",
    [
        [Call("bash", command=f"mkdir -p out/target; cd out/target; echo '{TAG}' > CACHEDIR.TAG; echo 1 > a.csv")],
        [Call("bash", command="mkdir out; touch out/.cargo-lock"), Call("write", path="out/a", content="1")],
        [Call("bash", command="git update-index --assume-unchanged lines.txt; echo 1 >> lines.txt")],
    ],
    ids=["ignored", "written to a cache", "hidden from git"],
)
async def test_work_that_git_does_not_show_keeps_the_worktree(apart, fake, repo, calls):
    session = await apart("keep", mode="unrestricted")
    for call in calls:
        await results(session, fake, call)
    assert await leave(session) and worktrees_of(repo) and "1 ignored file" in session.frontend.shown


async def test_a_commit_left_on_a_detached_head_is_work(apart, fake, repo):
    session = await apart("discard", "yes")
    await results(session, fake, Call("bash", command="git switch -d; git commit --allow-empty -m aside; git switch -"))
    await session.run("/worktree")
    assert "1 commit" in session.frontend.shown
    assert await leave(session) and not worktrees_of(repo) and "aside" in git(repo, "log", "--all", "--format=%s")


async def test_the_branch_outlives_a_merge_into_a_detached_checkout(apart, repo):
    session = await apart("merge")
    put(session.root / "new.py", "1")
    git(repo, "switch", "--detach")  # as during a rebase, which the user may give up
    assert await leave(session) and (repo / "new.py").exists()
    git(repo, "switch", "main")
    assert git(repo, "show", "plimsoll/job:new.py") == "1"


async def test_a_worktree_of_format_2_keeps_its_ignored_files(apart, repo):
    session = await apart("keep")
    record = {"top": str(repo), "base": git(repo, "rev-parse", "HEAD").strip(), "ready": 4e9}
    put(session.root.with_suffix(".json"), json.dumps(record))
    put(session.root / "notes.local", "work")
    assert await leave(session) and (session.root / "notes.local").exists()


async def test_a_merge_asks_before_it_runs_a_filter(apart, repo, tmp_path):
    session = await apart("cancel", "yes")
    git(repo, "config", "filter.tidy.clean", "sh tidy.sh")
    put(session.root / "tidy.sh", f"touch {tmp_path}/ran; cat")
    put(session.root / ".gitattributes", "*.py filter=tidy")
    put(session.root / "new.py", "1")
    for agreed in (False, True):
        await session.run("/worktree merge")
        assert (tmp_path / "ran").exists() == (repo / "new.py").exists() == agreed


@pytest.mark.parametrize("then", ["true", "git submodule deinit -f lib"])
async def test_a_submodules_commit_is_work_and_comes_back_after_a_discard(apart, fake, repo, tmp_path, then):
    git(tmp_path, "clone", "-q", str(repo), "origin")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    git(repo, "commit", "-qm", "Add lib")
    session = await apart("discard", "yes", mode="unrestricted")
    work = "git -c protocol.file.allow=always submodule update --init; git -C lib commit --allow-empty -m unpushed"
    await results(session, fake, Call("bash", command=f"{work}; {then}"))
    assert await leave(session) and not worktrees_of(repo), session.frontend.shown
    subprocess.run(session.frontend.shown.rpartition("To get it back: ")[2], shell=True, cwd=repo, check=True)
    assert git(repo.with_name("repo-job") / "lib", "log", "-1", "--format=%s") == "unpushed\n"
    assert "lib" in git(repo.with_name("repo-job"), "status", "-s")


@pytest.mark.parametrize(("then", "merged"), [("git -C lib tag v2", False), ("git submodule update", True)])
async def test_a_submodules_tagged_or_stray_commit_outlives_a_merge(apart, fake, repo, tmp_path, then, merged):
    git(tmp_path, "clone", "-q", str(repo), "origin")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    git(repo, "commit", "-qm", "Add lib")
    session = await apart("keep", mode="unrestricted")
    work = "git -c protocol.file.allow=always submodule update --init; git -C lib commit --allow-empty -m unpushed"
    await results(session, fake, Call("bash", command=f"{work}; {then}; touch new"))
    await session.run("/worktree merge")
    await session.close()
    assert (repo / "new").exists() == merged and "commit: unpushed" in git(session.root / "lib", "reflog")


async def test_getting_discarded_work_back_writes_through_no_link(apart, fake, repo, home):
    put(home / "shared.cfg", "mine")
    (repo / "cfg").symlink_to(home / "shared.cfg")
    git(repo, "add", "cfg")
    git(repo, "commit", "-qm", "Link")
    session = await apart("discard", "yes", mode="unrestricted")
    await results(session, fake, Call("bash", command="rm cfg; echo new > cfg"))
    assert await leave(session)
    subprocess.run(session.frontend.shown.rpartition("To get it back: ")[2], shell=True, cwd=repo, check=True)
    assert (home / "shared.cfg").read_text() == "mine" and (repo.with_name("repo-job") / "cfg").read_text() == "new\n"


async def test_what_a_stopped_rebase_has_stashed_keeps_the_worktree(apart, fake, repo):
    session = await apart("keep", mode="unrestricted")
    rebase = "GIT_SEQUENCE_EDITOR='echo break >' git rebase -i --autostash HEAD"
    await results(session, fake, Call("bash", command=f"echo new > lines.txt; {rebase}"))
    assert await leave(session)
    git(session.root, "rebase", "--continue")
    assert (session.root / "lines.txt").read_text() == "new\n"


@pytest.mark.parametrize("command", ["mkdir -p vendor; ln -s ../app vendor/lib", "rm -rf vendor; echo text > vendor"])
async def test_a_merge_does_not_replace_the_users_submodule(apart, fake, repo, tmp_path, command):
    git(tmp_path, "clone", "-q", str(repo), "origin")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "vendor/lib")
    git(repo, "commit", "-qm", "Add lib")
    put(repo / "vendor/lib/lines.txt", "mine")
    session = await apart(mode="unrestricted")
    await results(session, fake, Call("bash", command=f"git rm -q vendor/lib; {command}"))
    await session.run("/worktree merge")
    assert (repo / "vendor/lib/lines.txt").read_text() == "mine" and "deinit vendor/lib" in session.frontend.shown
    git(repo, "submodule", "deinit", "-f", "vendor/lib")
    await session.run("/worktree merge")
    assert "Merged into main" in session.frontend.shown


async def test_a_discard_that_is_killed_is_named_at_the_next_start(apart, fake, repo, monkeypatch):
    def killed(*_):
        raise RuntimeError("killed")

    session = await apart("yes")
    await results(session, fake, Call("write", path="new.txt", content="new"), Call("bash", command="touch new.local"))
    before, worktree = files_of(session.root), Worktree(session.checkout.project, "job")
    monkeypatch.setattr("harness.changes.worktree.set_aside_submodules", killed)
    with pytest.raises(RuntimeError):
        worktree.discard(worktree.work(), session.folder / "kept/job-1")
    assert files_of(session.root) != before
    said = plimsoll("--model", SONNET, "-p", "hello", cwd=repo).stderr
    subprocess.run(said.partition("that it took out: ")[2].splitlines()[0], shell=True, check=True)
    assert files_of(session.root) == before


async def test_a_commit_that_only_the_worktrees_own_ref_holds_is_work(apart, fake, repo):
    session = await apart("keep", mode="unrestricted")
    work = "git commit --allow-empty -m saved; git update-ref refs/worktree/saved HEAD; git reset --hard HEAD~"
    await results(session, fake, Call("bash", command=work))
    assert await leave(session) and git(session.root, "log", "-1", "--format=%s", "refs/worktree/saved") == "saved\n"


async def test_a_result_inside_a_build_outlives_the_worktree(apart, fake, repo):
    session = await apart(
        worktrees={"setup": "mkdir -p out/debug out/release; touch out/debug/.cargo-lock out/release/.cargo-lock"}
    )
    await results(session, fake, Call("bash", command="echo 1 > out/debug/results.csv"))
    assert await leave(session) and not worktrees_of(repo)
    subprocess.run(session.frontend.shown.rpartition("To copy that here: ")[2], shell=True, cwd=repo, check=True)
    [kept] = repo.glob("job-*/out")
    assert (kept / "debug/results.csv").read_text() == "1\n" and not (kept / "release").exists()


@needs_sandbox
async def test_a_commit_in_a_submodule_works_in_the_sandbox(apart, fake, repo, tmp_path):
    git(tmp_path, "clone", "-q", str(repo), "origin")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    git(repo, "commit", "-qm", "Add lib")
    session = await apart("yes")
    git(session.root, "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    hook = "echo x > $(git -C lib rev-parse --absolute-git-dir)/hooks/pre-commit"
    await results(session, fake, Call("bash", command=f"git -C lib commit --allow-empty -m inner; {hook}"))
    assert git(session.root / "lib", "log", "-1", "--format=%s") == "inner\n" and not list(repo.rglob("pre-commit"))
    await session.run("/undo")
    assert git(session.root / "lib", "log", "-1", "--format=%s") == "First\n"


def test_print_mode_names_the_commits_and_builds_that_outlive_a_worktree(fake, repo):
    dropped = "echo mine > lines.txt; git commit -qam Mine; git reset -q --hard HEAD~"
    fake.script(Call("bash", command=f"{dropped}; mkdir -p out/debug; touch out/debug/.cargo-lock"))
    said = plimsoll("--model", SONNET, "--mode", "unrestricted", "-w", "job", "-p", "go", cwd=repo).stderr
    assert "git reflog refs/plimsoll/removed" in said and "out/debug went to" in said and not worktrees_of(repo)
    assert git(repo, "show", "refs/plimsoll/removed@{1}:lines.txt") == "mine\n"


async def test_a_merge_keeps_a_version_that_was_only_staged(apart, repo):
    session, before = await apart(), git(repo, "rev-parse", "HEAD")
    put(session.root / "lines.txt", "staged")
    git(session.root, "add", "lines.txt")
    put(session.root / "lines.txt", "latest")
    await session.run("/worktree merge")
    await session.close()
    assert (git(repo, "show", "HEAD:lines.txt"), git(repo, "rev-parse", "HEAD~")) == ("latest", before)
    assert "git reflog refs/plimsoll/removed" in session.frontend.shown
    assert git(repo, "show", "refs/plimsoll/removed@{1}:lines.txt") == "staged"


async def test_a_commit_that_only_a_dropped_merge_held_outlives_the_worktree(apart, repo):
    session = await apart()
    side = git(repo, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Side").strip()
    git(session.root, "merge", "--no-ff", "--no-edit", side)
    git(session.root, "reset", "--hard", "HEAD~")
    await session.close()
    assert side in git(repo, "rev-list", "--reflog")


def meet_conflict(top, repo):
    for folder in (top, repo):
        put(folder / "lines.txt", f"from {folder.name}")
        git(folder, "commit", "-am", "Change")
    assert subprocess.run(["git", "merge", "main"], cwd=top, capture_output=True).returncode


async def test_a_resolution_that_was_only_staged_outlives_the_worktree(apart, repo):
    meet_conflict((session := await apart()).root, repo)
    put(session.root / "lines.txt", "staged")
    git(session.root, "add", "lines.txt")
    put(session.root / "lines.txt", "latest")
    await session.run("/worktree merge")
    await session.close()
    assert git(repo, "show", "refs/plimsoll/removed@{1}:lines.txt") == "staged"


async def test_a_discard_during_a_conflict_keeps_what_was_only_staged(apart, repo):
    meet_conflict((session := await apart("discard", "yes")).root, repo)
    put(session.root / "other.txt", "staged")
    git(session.root, "add", "other.txt")
    put(session.root / "other.txt", "latest")
    assert await leave(session)
    ref = git(repo, "for-each-ref", "--format=%(refname)", "refs/plimsoll/discarded").strip()
    assert git(repo, "show", f"{ref}:other.txt") == "staged"


@pytest.mark.parametrize("is_ahead", [False, True])
async def test_a_merge_moves_no_other_branch_and_brings_in_none_of_its_commits(apart, repo, is_ahead):
    session, start = await apart(), git(repo, "rev-parse", "HEAD").strip()
    tip = git(repo, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Release").strip() if is_ahead else start
    git(repo, "branch", "release", tip)
    git(session.root, "switch", "release")
    put(session.root / "new.py", "1")
    await session.run("/worktree merge")
    assert git(repo, "rev-parse", "release").strip() == tip
    assert (repo / "new.py").exists() != is_ahead
    assert ("is on release" in session.frontend.shown) == is_ahead


async def test_a_branch_that_the_task_made_is_merged(apart, repo):
    git((session := await apart()).root, "switch", "--create", "feature")
    git(session.root, "commit", "--allow-empty", "-m", "Feature")
    await session.run("/worktree merge")
    assert git(repo, "log", "-1", "--format=%s") == "Feature\n"


async def test_a_session_that_discarded_only_commits_can_be_deleted(apart, repo):
    git((session := await apart("discard", "yes")).root, "commit", "--allow-empty", "-m", "Unwanted")
    assert await leave(session)
    assert plimsoll("sessions", "--delete", session.id, cwd=repo).returncode == 0
    assert "Unwanted" in git(repo, "log", "--all", "--format=%s")


async def test_a_session_that_holds_discarded_files_is_not_deleted(apart, repo):
    session = await apart("discard", "yes")
    put(session.root / "draft.txt", "mine")
    assert await leave(session)
    refused = plimsoll("sessions", "--delete", session.id, cwd=repo)
    assert refused.returncode
    kept = Path(refused.stderr.partition("Not deleted: ")[2].partition(" holds")[0])
    assert [each.read_text() for each in kept.rglob("draft.txt")] == ["mine"]
    shutil.rmtree(kept)
    assert plimsoll("sessions", "--delete", session.id, cwd=repo).returncode == 0
    assert not kept.parent.exists()


async def test_half_a_rebase_is_not_merged(apart, repo):
    session, before = await apart(), git(repo, "rev-parse", "HEAD")
    for name in ("one", "two"):
        put(session.root / "lines.txt", name)
        git(session.root, "commit", "-qam", name)
    subprocess.run(["git", "rebase", "--exec", "false", "main"], cwd=session.root, capture_output=True, check=False)
    await session.run("/worktree merge")
    assert "`git rebase` is half done" in session.frontend.shown and git(repo, "rev-parse", "HEAD") == before


async def test_a_worktree_whose_folder_is_gone_comes_back_with_all_that_git_had(apart, repo):
    top = (session := await apart()).root
    git(top, "switch", "--detach")
    git(top, "commit", "--allow-empty", "-m", "Detached")
    put(top / "staged.txt", "staged")
    git(top, "add", "staged.txt")
    await session.close()
    shutil.rmtree(top)
    await (await apart()).close()
    assert git(top, "log", "-1", "--format=%s") == "Detached\n"
    assert git(top, "status", "--short") == "A  staged.txt\n"


@pytest.mark.parametrize(("text", "stays"), [("code\nOUTPUT 42\n", True), ("code\n", False)])
async def test_what_a_filter_strips_keeps_the_worktree(apart, repo, text, stays):
    git(repo, "config", "filter.strip.clean", "grep -v OUTPUT")
    top = (session := await apart()).root
    put(top / ".gitattributes", "*.ipynb filter=strip\n")
    put(top / "n.ipynb", text)
    os.utime(top / "n.ipynb", (1, 1))  # or git would look at it again, since it is as new as the index
    git(top, "add", ".")
    git(top, "commit", "-m", "Run")
    git(repo, "merge", "plimsoll/job")
    await session.close()
    assert (top / "n.ipynb").exists() == stays


@pytest.mark.parametrize("work", ["git commit --allow-empty -m Dropped; git reset HEAD~", "git tag -a v9 -m Dropped"])
async def test_what_only_a_submodules_git_folder_holds_outlives_the_worktree(apart, repo, tmp_path, work):
    git(tmp_path, "clone", "-q", str(repo), "origin")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "origin"), "lib")
    git(repo, "commit", "-qm", "Add lib")
    top = (session := await apart()).root
    git(top, "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    subprocess.run(work, shell=True, cwd=top / "lib", check=True)
    await session.close()
    assert not worktrees_of(repo)
    way = session.frontend.shown.rpartition("See: ")[2].strip()
    assert b"Dropped" in subprocess.check_output(f"{way}; {way.replace('reflog', 'tag -n')}", shell=True)


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text("other")], ids=["deleted", "changed"])
async def test_the_last_copy_of_a_copied_file_outlives_the_worktree(apart, repo, change):
    put(repo / "db.local", "only")
    session = await apart(worktrees={"copy": ["*.local"]})
    change(repo / "db.local")
    await session.close()
    assert [file.read_text() for file in session.folder.glob("kept/*/db.local")] == ["only"]


async def test_a_merge_saves_what_a_filter_strips_from_the_users_file(apart, repo):
    git(repo, "config", "filter.strip.clean", "grep -v OUTPUT")
    put(repo / ".gitattributes", "*.ipynb filter=strip\n"), put(repo / "n.ipynb", "code\nOUTPUT 42\n")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Run")
    put((session := await apart("yes")).root / "n.ipynb", "new code\n")
    await session.run("/worktree merge")
    assert (repo / "n.ipynb").read_text() == "new code\n"
    assert [file.read_text() for file in session.folder.glob("kept/*/n.ipynb")] == ["code\nOUTPUT 42\n"]


async def test_a_merge_from_a_commit_that_lacks_the_tasks_work_is_refused(apart, repo):
    top = (session := await apart()).root
    git(top, "commit", "--allow-empty", "-m", "Work")
    git(top, "checkout", "HEAD~")
    await session.run("/worktree merge")
    assert "lacks the work on plimsoll/job" in session.frontend.shown


async def test_a_conflict_that_was_resolved_to_no_change_is_merged(apart, repo):
    meet_conflict((session := await apart()).root, repo)
    git(session.root, "checkout", "HEAD", "--", "lines.txt")
    await session.run("/worktree merge")
    assert (repo / "lines.txt").read_text() == "from job"


async def test_discarded_work_comes_back_without_the_files_that_it_had_deleted(apart, repo):
    top = (session := await apart("discard", "yes")).root
    (top / "lines.txt").rename(top / "renamed.txt")
    assert await leave(session)
    subprocess.run(session.frontend.shown.rpartition("To get it back: ")[2], shell=True, cwd=repo, check=True)
    assert [path.name for path in repo.with_name("repo-job").glob("*.txt")] == ["renamed.txt"]


def test_a_worktree_stays_while_kept_jobs_run_in_it(fake, repo):
    fake.script(Call("bash", command="sleep 60", background=True), "Started.")
    run = plimsoll("-m", SONNET, "-w", "job", "--keep-jobs", "-p", "go", cwd=repo)
    try:
        assert plimsoll("-w", "job", "-c", "-p", "/cost", cwd=repo).returncode == 0
        assert worktrees_of(repo)
    finally:
        os.kill(int(run.stderr.split()[-1]), signal.SIGTERM)
