import os
import re
import subprocess
import threading
import tracemalloc

import pytest

from harness.paths import config_dir
from harness.project import Project
from tests.fake import Call
from tests.harness.extensions.helpers import put
from tests.harness.subagents.test_subagents import cast, children
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.worktrees.repositories import files_of, git, worktrees_of


def change(number, text):
    return Call("edit", path="lines.txt", edits=[{"old": f"line {number}\n", "new": f"{text}\n"}])


async def one_subagent(start, fake, *calls, **flags):
    """The report, and the results of the subagent's calls."""
    steps = iter(calls)
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (await start(**flags)).run("go")
    return fake.steps[-1].results[-1][0], children(fake)[-1].results


async def test_three_write_side_by_side_and_a_conflict_changes_nothing(start, fake, repo):
    put(repo / "draft.txt", b"not committed\r\n")
    before, together = files_of(repo), threading.Barrier(3, timeout=60)
    work = {
        "one": [change(2, "one"), Call("bash", command="mkdir bin && mv draft.txt bin/run && chmod +x bin/run")],
        "two": [change(20, "two"), Call("write", path="out/ignored.txt", content="two")],
        "three": [change(2, "three"), Call("write", path="three.txt", content="three")],
    }

    def child(request):
        name = re.search(r"Part (\w+)", request.text)[1]
        if not request.results:
            return work[name]
        together.wait()  # all have written, and none has ended
        while name == "three" and "one\n" not in (repo / "lines.txt").read_text():
            threading.Event().wait(0.01)
        return "Done."

    cast(fake, [[Call("task", brief=f"Part {name}", worktree=True) for name in work]], child)
    session = await start()
    await session.run("go")
    reports = fake.steps[-1].results
    assert [error for _, error in reports] == [False, False, True] and not session.frontend.questions
    text, now = (repo / "lines.txt").read_text(), files_of(repo)
    assert "line 1\none\n" in text and "line 19\ntwo\n" in text and "three" not in text
    assert now.keys() ^ before.keys() == {"draft.txt", "bin/run", "out/ignored.txt"}
    assert now["bin/run"][0] == b"not committed\r\n" and now["bin/run"][1] & 0o100
    assert "+three" in session.store.file(re.search(r"is (out:\d+): read it", reports[2][0])[1]).read_text()
    patch = re.search(r"apply --reject (\S+patch)", session.frontend.shown)[1]
    assert not worktrees_of(repo) and not any(session.project.worktrees.iterdir())
    session.frontend.answers.append("yes")
    await session.run("/undo")
    assert files_of(repo) == before
    git(repo, "apply", patch)
    assert "line 1\nthree\n" in (repo / "lines.txt").read_text() and (repo / "three.txt").exists()


async def test_it_keeps_the_rules_and_cannot_write_to_its_parent(start, fake, repo):
    put(repo / "private/key.txt", "text")
    calls = Call("read", path="private/key.txt"), Call("write", path=str(repo / "a"), content="")
    rules = {"deny": [f"read({repo}/private)"]}
    _, answers = await one_subagent(start, fake, *calls, permissions=rules, mode="unrestricted")
    assert "rule denies" in answers[0][0] and "Change a instead" in answers[1][0] and not (repo / "a").exists()


async def test_set_up_is_confined_and_is_not_merged(start, fake, repo):
    put(repo / "db.local", "port 5")
    put(config_dir() / "settings.toml", '[worktrees]\ncopy = ["*.local"]')
    put(repo / "setup.sh", f"touch {repo}/escaped; cp db.local made")
    report, answers = await one_subagent(start, fake, Call("read", path="made"), worktrees={"setup": "sh setup.sh"})
    assert "port 5" in answers[0][0] and "Merged" not in report
    assert not {"escaped", "made"} & files_of(repo).keys()


async def test_a_link_in_place_of_a_folder_brings_back_nothing_from_behind_it(start, fake, repo, home):
    put(home / "vault/main.py", "PRIVATE")
    report, _ = await one_subagent(
        start, fake, Call("bash", command=f"rm -r app; ln -s {home}/vault app"), mode="unrestricted"
    )
    assert "Merged" in report and (repo / "app").is_symlink() and (home / "vault/main.py").read_text() == "PRIVATE"
    assert not any(b"PRIVATE" in data for data, _ in files_of(repo).values())


async def test_one_that_ends_early_leaves_a_patch(start, fake, repo):
    before = files_of(repo)
    report, _ = await one_subagent(start, fake, change(1, "a"), change(2, "b"), change(3, "c"), agents={"max_steps": 2})
    assert "since it ended early" in report and "out:" in report and files_of(repo) == before


@pytest.mark.parametrize("command", ["/spawn --worktree Go.", "/spawn standard --worktree Go.", "/spawn apart: Go."])
async def test_the_user_or_the_kind_can_ask_for_one_from_a_subfolder(start, fake, repo, command):
    put(repo / ".claude/agents/apart.md", "---\nisolation: worktree\n---\nText")
    cast(fake, [], lambda request: "Done." if request.results else Call("write", path="new.py", content="x"))
    session = await start(root=repo / "app")
    session.frontend.interactive = False
    await session.run(command)
    assert "Merged into your files: new.py" in session.frontend.shown
    assert (repo / "app/new.py").exists()


async def test_a_copy_that_outlived_its_process_is_named_and_kept(start, repo):
    left = put(Project(repo).worktrees / "general-1.abcd.1/work.txt", "text")
    assert f"--force {left.parent}" in (await start()).frontend.shown and left.exists()


async def test_outside_a_repository_it_says_so(start, fake, tmp_path):
    (tmp_path / "plain").mkdir()
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: "Done.")
    await (await start(root=tmp_path / "plain")).run("go")
    assert "needs a git repository" in fake.steps[-1].results[0][0]


async def test_what_a_merge_does_not_carry_is_kept_and_named(start, fake, repo):
    command = (
        "mkdir -p out/target; echo 1 > out/target/results.csv; git commit -qm mine --allow-empty; git switch -d @~; "
    )
    command += "git init -q lib; cd lib; echo 2 > f; git add f; git commit -qm f"
    steps = iter([Call("bash", command=command)])
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (session := await start()).run("go")
    assert "out/target/results.csv" in fake.steps[-1].results[-1][0] and not worktrees_of(repo)
    subprocess.run(re.search(r"To take them: (.*)", session.frontend.shown)[1], shell=True, check=True)
    assert (repo / "out/target/results.csv").read_text() == "1\n" and git(repo / "lib", "status", "-s") == ""
    assert git(repo, "log", "-1", "--format=%s", re.search(r"git log (\S+)", session.frontend.shown)[1]) == "mine\n"


async def test_a_file_that_cannot_replace_the_users_folder_is_kept(start, fake, repo):
    steps = iter([Call("bash", command="rm -r app; echo work > app")])

    def child(request):
        put(repo / "app/mine.py", "mine")
        return next(steps, "Done.")

    cast(fake, [Call("task", brief="Go.", worktree=True)], child)
    await (session := await start()).run("go")
    assert "None of its changes were merged" in fake.steps[-1].results[-1][0]
    assert sorted(os.listdir(repo / "app")) == ["main.py", "mine.py"]
    assert next(session.folder.glob("kept/*/files/app")).read_text() == "work\n"


async def test_the_users_copy_of_a_patch_keeps_its_secrets(start, fake, repo):
    token = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJzYW1wbGUtdXNlciJ9.c2FtcGxlLXNpZ25hdHVyZS1mb3ItYS10ZXN0"

    def child(request):
        if not request.results:
            return change(2, token)
        put(repo / "lines.txt", (repo / "lines.txt").read_text().replace("line 2\n", "mine\n"))
        return "Done."

    cast(fake, [Call("task", brief="Go.", worktree=True)], child)
    await (session := await start()).run("go")
    assert token not in session.store.file(re.search(r"is (out:\d+)", fake.steps[-1].results[-1][0])[1]).read_text()
    git(repo, "restore", "lines.txt")
    subprocess.run(re.search(r"To take what fits: (.*patch)", session.frontend.shown)[1], shell=True, check=True)
    assert token in (repo / "lines.txt").read_text()


async def test_large_files_are_never_held_in_memory(start, fake, repo):
    (repo / "model.bin").write_bytes(os.urandom(1_000_000) * 60)
    await one_subagent(start, fake, change(1, "warm"))
    tracemalloc.start()
    report, _ = await one_subagent(start, fake, change(2, "two"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Merged into your files: lines.txt" in report and peak < 30_000_000


@pytest.mark.parametrize("setup", ["", "mkdir node_modules"])
async def test_both_are_told_of_the_dependencies_that_a_copy_lacks(start, fake, repo, setup):
    put(repo / ".gitignore", "node_modules/\n")
    put(repo / "node_modules/.bin/vitest", "")
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: "Done.")
    session = await start(mode="unrestricted", worktrees={"setup": setup})
    await session.run("go")
    told = ["lacks node_modules" in text for text in (children(fake)[0].text, session.frontend.shown)]
    assert told == [not setup] * 2


@pytest.mark.caseless
async def test_where_case_is_ignored_a_merge_follows_the_disks_spelling(start, fake, repo):
    os.rename(repo / "lines.txt", repo / "Lines.txt")  # git does not notice
    moved = "echo more >> Lines.txt; mv app/main.py app/moving; mv app/moving app/Main.py"
    await one_subagent(start, fake, Call("bash", command=moved))
    assert "Lines.txt" in os.listdir(repo) and (repo / "Lines.txt").read_text().endswith("29\nmore\n")
    assert os.listdir(repo / "app") == ["Main.py"] and (repo / "app/Main.py").read_text() == "print('hi')\n"


async def test_a_commit_that_a_subagent_reset_away_outlives_the_copy(start, fake, repo):
    steps = iter([Call("bash", command="echo 1 > try.txt; git add try.txt; git commit -m Try; git reset --hard @~")])
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (await start(mode="unrestricted")).run("go")
    assert not worktrees_of(repo)
    assert git(repo, "show", "refs/plimsoll/removed@{1}:try.txt") == "1\n"


async def test_a_result_in_a_build_and_a_submodules_commit_outlive_the_copy(start, fake, repo):
    commands = [
        "mkdir -p out/debug; echo 1 | tee out/debug/.cargo-lock out/debug/results.csv",
        f"git -c protocol.file.allow=always submodule add -q {repo} lib; git -C lib commit --allow-empty -m unpushed",
        "git rm -qf lib",
    ]
    steps = iter([Call("bash", command="; ".join(commands))])
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (session := await start(mode="unrestricted")).run("go")
    command = re.search(r"To copy that here: (.*)", session.frontend.shown)[1]
    subprocess.run(command, shell=True, cwd=repo, check=True)
    [kept] = repo.glob("*-left")
    assert not worktrees_of(repo) and (kept / "out/debug/results.csv").read_text() == "1\n"
    assert git(kept / "lib", "log", "-1", "--format=%s") == "unpushed\n"


async def test_taking_unmerged_files_replaces_none_of_the_users_unasked(start, fake, repo):
    put(repo / "db.local", "mine")
    steps = iter([Call("bash", command="echo theirs | tee db.local new.local")])
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (session := await start()).run("go")
    subprocess.run(re.search(r"To take them: (.*)", session.frontend.shown)[1], shell=True, input=b"n\n", check=False)
    assert (repo / "db.local").read_text() == "mine" and (repo / "new.local").read_text() == "theirs\n"


@pytest.mark.parametrize("mode", [pytest.param("auto", marks=needs_sandbox), "unrestricted"])
async def test_what_it_does_to_the_stash_and_branches_is_undone(start, fake, repo, mode):
    put(repo / "lines.txt", "stashed")
    git(repo, "stash", "-q")
    before, refs = files_of(repo), git(repo, "for-each-ref")
    steps = iter([Call("bash", command="git stash pop && git switch -c fix && git commit -qam Fix")])
    cast(fake, [Call("task", brief="Go.", worktree=True)], lambda request: next(steps, "Done."))
    await (session := await start(mode=mode)).run("go")
    assert not git(repo, "stash", "list") and git(repo, "show", "fix:lines.txt") == "stashed"
    session.frontend.answers.append("yes")
    await session.run("/undo")
    assert (files_of(repo), git(repo, "for-each-ref")) == (before, refs) and not git(repo, "status", "-s")
