"""All of the agent's work comes back, whatever the files are called and however large they are."""

import os
import signal
import subprocess
import sys

import pytest

from harness.changes import blobs, snapshot, versions
from tests.fake import Call
from tests.harness.undo.conftest import needs_sandbox
from tests.harness.undo.trees import bash, commit, edit, git, put, tree, turn
from tests.support import COMMAND, SONNET, Person, plimsoll, until

TAG = "Signature: 8a477f597d28d172789f06886806bc55"


async def test_a_folder_is_not_exempt_for_its_name_or_for_being_ignored(either, fake, repo):
    commit(
        repo, {".gitignore": "/build\nout\nnode_modules\n", "src/build/plan.py": "1", "node_modules/patched.js": "1"}
    )
    names = ["src/build/plan.py", "build/notes", "out/results.csv", "node_modules/patched.js", ".venv/mine.py"]
    names += ["__pycache__x/a.pyc", "lib/__pycache__/notes.txt", "web/node_modules/no-manifest", ".fake/data"]
    names += ["target/results.csv"]
    put(repo, {"target/CACHEDIR.TAG": TAG})
    put(repo, dict.fromkeys(names, "work\n") | {"package.json": "{}", ".fake/CACHEDIR.TAG": "no signature"})
    before = tree(repo)
    await turn(either, fake, bash(f"rm -f out/*; echo lost | tee {' '.join(names[:2] + names[3:])}"))
    await either.run("/diff")
    assert all(f"{name}: " in either.frontend.shown for name in names)
    await either.run("/undo")
    assert tree(repo) == before


async def test_what_is_provably_rebuildable_is_no_change(either, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/m.js": "1", "env/pyvenv.cfg": "", "env/lib/a.py": "1", "m.py": ""})
    put(repo, {"target/debug/.cargo-lock": "", "target/debug/built": "1", "node_modules/.cache/c": "1"})
    make = f"mkdir .cache __pycache__; sleep 0.2; echo '{TAG}' | tee {{.cache,target}}/CACHEDIR.TAG; "
    make += "touch .cache/a target/debug/app target/.rustc_info.json __pycache__/m.pyc"
    await turn(
        either, fake, bash(f"echo 2 | tee node_modules/{{new.js,.cache/c}} env/lib/new.py target/debug/built; {make}")
    )
    await either.run("/undo")
    assert "nothing to undo" in either.frontend.shown and "Changed" not in either.frontend.results[-1].text
    await turn(
        either, fake, edit("node_modules/m.js", "1", "3"), bash("mkdir -p p/__pycache__; touch p/{a,__pycache__/a.pyc}")
    )
    await either.run("/undo")
    assert (repo / "node_modules/m.js").read_text() == "1" and not (repo / "p").exists()


@pytest.mark.parametrize(
    "command", ["mv node_modules old", "mv node_modules old; rm -rf old", "mv env env.old", "mv target/debug/r.csv ."]
)
async def test_what_is_moved_out_of_a_build_goes_back(either, reported, fake, repo, command):
    put(repo, dict.fromkeys(("package.json", "node_modules/a/package.json", "target/debug/.cargo-lock"), ""))
    put(repo, dict.fromkeys(("node_modules/a/node_modules/b.js", "env/lib/a.py", "target/debug/r.csv"), "mine"))
    put(repo, {"env/pyvenv.cfg": ""})
    before = tree(repo)
    await turn(either, fake, bash(command))
    await either.run("/undo" if reported else "/undo also .")
    assert tree(repo) == before if reported else tree(repo).items() >= before.items(), either.frontend.shown


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_patch_to_a_package_comes_back_by_the_commands_that_are_named(unattended, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/m.js": "mine", "env/pyvenv.cfg": "", "env/lib/a.py": "mine"})
    before = tree(repo)
    await turn(unattended, fake, bash("echo 2 > node_modules/m.js; sed -i s/mine/2/ env/lib/a.py"))
    await unattended.run("/undo")
    assert tree(repo) != before
    assert "run this command with `also PATH`" in unattended.frontend.shown
    await unattended.run("/undo also .")
    assert tree(repo) == before


@needs_sandbox
@pytest.mark.needs_reports
async def test_a_package_that_a_command_and_then_an_edit_changed_comes_back(unattended, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/m.js": "mine\n"})
    await turn(unattended, fake, bash("echo sed > node_modules/m.js"), edit("node_modules/m.js", "sed", "edited"))
    assert (repo / "node_modules/m.js").read_text() == "edited\n"
    await unattended.run("/undo also .")
    assert (repo / "node_modules/m.js").read_text() == "mine\n"


INSTALL = "mkdir -p node_modules/a; echo theirs | tee node_modules/a/{patched,same}.js"


@pytest.mark.parametrize(
    "commands",
    [
        [f"rm -rf node_modules; {INSTALL}"],
        ["rm -rf node_modules", INSTALL],
        [f"mv node_modules/a node_modules/.a-1; {INSTALL}; rm -rf node_modules/.a-1"],
        ["sed -i s/mine/agent/ node_modules/a/patched.js", f"rm -rf node_modules; {INSTALL}"],
    ],
    ids=["at once", "in two calls", "as an upgrade does", "after sed"],
)
async def test_a_patched_package_that_is_installed_again_comes_back(either, reported, fake, repo, commands):
    if commands[0].startswith("sed") and not reported:
        pytest.skip("needs reported writes")
    put(repo, {"package.json": "{}", "node_modules/a/patched.js": "mine\n", "node_modules/a/same.js": "theirs\n"})
    before = tree(repo)
    await turn(either, fake, *map(bash, commands))
    installed = tree(repo)
    await either.run("/undo list")
    assert "[ ] node_modules/a/patched.js" in either.frontend.shown
    assert "same.js" not in either.frontend.shown
    await either.run("/undo also .")
    assert tree(repo) == before
    await either.run("/redo")
    assert tree(repo) == installed


async def test_packages_that_were_moved_aside_for_new_ones_are_not_deleted(either, fake, repo):
    put(repo, {"package.json": "{}", "node_modules/a/patched.js": "mine\n", "node_modules/a/same.js": "theirs\n"})
    await turn(either, fake, bash(f"mv node_modules old; {INSTALL}"))
    await either.run("/undo")
    assert "mine\n" in [each.read_text() for each in repo.rglob("patched.js")], either.frontend.shown


@pytest.mark.parametrize("size", [10, 5_000_000])
async def test_a_moved_file_that_cannot_go_back_stays_where_it_is(either, fake, repo, size):
    put(repo, {"app.db": "x" * size})
    await turn(either, fake, bash("mv app.db app.db.bak; touch other"))
    put(repo, {"app.db": "made anew by the server"})
    await either.run("/undo")
    assert "Nothing was changed" in either.frontend.shown
    await either.run("/undo except app.db")
    assert "[ ] app.db.bak: delete (it was moved here" in either.frontend.shown
    assert (repo / "app.db.bak").read_text() == "x" * size
    assert not (repo / "other").exists()


@pytest.mark.parametrize("size", [10, 5_000_000])
async def test_leaving_out_one_half_of_a_move_deletes_nothing(either, fake, repo, size):
    put(repo, {"data/a": "a" * size, "data/b": "b" * size})
    await turn(either, fake, bash("mv data datasets"))
    await either.run("/undo except data/a")
    assert [str(each.relative_to(repo)) for each in sorted(repo.glob("data*/*"))] == ["data/b", "datasets/a"]


async def test_a_backup_is_removed_when_its_original_is_restored_with_the_users_edit(either, fake, repo):
    put(repo, {"a": "1\n2\n3\n4\n5\n"})
    await turn(either, fake, bash("sed -i.bak s/1/agent/ a"))
    put(repo, {"a": "agent\n2\n3\n4\nmine\n"})
    await either.run("/undo")
    assert (repo / "a").read_text() == "1\n2\n3\n4\nmine\n"
    assert not (repo / "a.bak").exists()


async def test_a_stopped_retry_names_a_command_that_can_leave_files_out(unattended, fake, repo):
    await turn(unattended, fake, Call("write", path="a", content="agent"))
    put(repo, {"a": "mine"})
    await unattended.run("/retry")
    assert "run /undo with `except a`" in unattended.frontend.shown and (repo / "a").read_text() == "mine"


async def test_an_undone_folder_stays_for_results_beside_a_build(either, fake, repo):
    await turn(either, fake, bash("mkdir crate; touch crate/Cargo.toml"))
    put(repo / "crate/target", {"CACHEDIR.TAG": TAG, "debug/.cargo-lock": "", "results.csv": "mine"})
    await either.run("/undo")
    assert os.listdir(repo / "crate") == ["target"] and (repo / "crate/target/results.csv").read_text() == "mine"


async def test_marking_a_source_folder_does_not_exempt_it(either, fake, repo):
    put(repo, dict.fromkeys(("cleared/a.py", ".tagged/b.py", ".tagged/c.py", "shared/d.py"), "work"))
    before = tree(repo)
    marks = f"touch cleared/pyvenv.cfg shared/pyvenv.cfg; echo '{TAG}' > .tagged/CACHEDIR.TAG"
    await turn(either, fake, bash(f"rm cleared/a.py; {marks}; echo > .tagged/b.py"))
    await turn(either, fake, bash("rm shared/d.py .tagged/c.py"))
    await either.run("/undo")
    await either.run("/undo")
    assert all(tree(repo)[path] == state for path, state in before.items())


async def test_a_folder_that_is_added_later(either, fake, tmp_path):
    put(tmp_path, {"other/a": "old"})
    await turn(either, fake, bash("touch first"))
    await either.run(f"/add-dir {tmp_path}/other")
    await turn(either, fake, bash(f"rm {tmp_path}/other/a"))
    assert not os.listdir(tmp_path / "other")
    await either.run("/undo")
    assert (tmp_path / "other/a").read_text() == "old"


async def test_hard_links(either, fake, repo):
    put(repo, {"a": "a", "b": "b", "c": "c", "d": "d"})
    os.link(repo / "d", repo / "twin")
    before = tree(repo)
    await turn(either, fake, bash("ln -f a b; ln c e; echo more >> d"), bash("echo more >> e"))
    await either.run("/undo")
    assert tree(repo) == before


@pytest.mark.needs_own_disk
async def test_deep_folders(either, fake, repo):
    put(repo, {"a": "old"})
    await turn(either, fake, bash(f"echo new > a; mkdir -p {'d/' * 600}; touch {'d/' * 600}x"))
    await either.run("/undo")
    assert os.listdir(repo) == ["a"] and (repo / "a").read_text() == "old"


async def test_a_file_that_grows_past_the_limit(either, fake, repo, monkeypatch):
    monkeypatch.setattr(versions, "FILE_BYTES", 500)
    monkeypatch.setattr(blobs, "PART_BYTES", 100)
    (repo / "grows").write_bytes(data := os.urandom(450))
    await turn(either, fake, bash("head -c 100 /dev/zero >> grows"))
    await either.run("/undo")
    assert (repo / "grows").read_bytes() == data
    await either.run("/redo")
    assert (repo / "grows").read_bytes() == data + bytes(100)


async def test_new_bytes_that_find_no_room_do_not_stop_an_undo(start, mode, fake, repo):
    session = await start(mode=mode, budgets={"undo_bytes": 100_000}, person=Person(interactive=False))
    put(repo, {"a": "old"})
    await turn(session, fake, bash("head -c 60000 /dev/urandom > a"))
    await session.run("/undo")
    assert (repo / "a").read_text() == "old"


@needs_sandbox
@pytest.mark.needs_reports
async def test_in_the_sandbox_what_cannot_be_saved_cannot_be_changed(unattended, fake, repo, monkeypatch):
    monkeypatch.setattr(versions, "FILE_BYTES", 100)
    put(repo, {"big.db": "x" * 200, "small.db": "rows", "careless.sh": "echo > big.db; mv big.db b; rm -f *.db"})
    before = tree(repo)
    await turn(unattended, fake, bash("sh careless.sh; seq 100 > own"), bash("seq 200 > own"))
    refused, rebuilt = unattended.frontend.results
    assert "big.db" in refused.text and "over 100 B" in refused.text and not rebuilt.is_error
    assert not (repo / "small.db").exists()
    await unattended.run("/undo")
    assert tree(repo) == before and not list(unattended.folder.glob("undo/shared-*"))


async def test_without_a_sandbox_it_names_what_it_cannot_restore(start, fake, repo, monkeypatch):
    monkeypatch.setattr(snapshot, "COPIED_BYTES", 60_000)
    put(repo, {"big.bin": "x" * 70_000, "small": "s", "data/1": "1" * 40_000, "data/2": "2" * 40_000})
    session = await start(mode="unrestricted", budgets={"undo_bytes": 150_000}, person=Person(interactive=False))
    await turn(session, fake, bash("touch other"))
    await turn(session, fake, bash("rm -r big.bin small data"))
    await session.run("/undo")
    shown = session.frontend.shown
    assert "Not restored: big.bin (over 60.0 KB), data (left out" in shown and (repo / "small").exists()
    assert shown.count("Undo cannot restore these") == 1


@pytest.mark.parametrize("why", ["home folder", "files"])
async def test_without_a_snapshot_edits_are_still_covered(start, fake, repo, home, monkeypatch, why):
    root = home.resolve() if why == "home folder" else repo
    monkeypatch.setattr(snapshot, "MOST_PATHS", 0 if why == "files" else 100)
    (root / "a.txt").write_text("old")
    session = await start(root=root, mode="unrestricted", person=Person(interactive=False))
    await turn(session, fake, bash("touch b"))
    await turn(session, fake, edit("a.txt", "old", "new"))
    assert session.frontend.shown.count("There is no snapshot") == 1 and why in session.frontend.shown
    await session.run("/undo")
    assert (root / "a.txt").read_text() == "old"


async def test_after_a_kill(fake, repo, mode):
    commit(repo, {"precious.db": "rows", "a": "old", "later": "old"})
    before = tree(repo)
    command = "rm precious.db; exec 3> held; touch started; sleep 60"
    fake.script(edit("a", "old", "new"), Call("bash", command="git switch -c feat"), bash(command))
    arguments = ["--model", SONNET, "--mode", mode, "-p", "go"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=repo, stdin=subprocess.DEVNULL) as process:
        await until(lambda: (repo / "started").exists() or process.poll() is not None)
        process.send_signal(signal.SIGKILL)
    put(repo, {"later": "mine"})
    listing = plimsoll("--continue", "-p", "/undo list", cwd=repo).stdout
    assert "[x] precious.db: bring back" in listing and "[ ] held: delete (Plimsoll was killed" in listing
    done = plimsoll("--continue", "-p", "/undo also held started", cwd=repo)
    assert tree(repo) == before | {str(repo / "later"): (before[str(repo / "later")][0], b"mine")}, done
    assert git(repo, "branch").split() == ["*", "main"]


def test_files_in_a_read_only_folder_go_back(fake, repo):
    put(repo, {"locked/old": "mine"})
    (repo / "locked").chmod(0o555)
    before = tree(repo)
    fake.script(bash("chmod u+w locked; mv locked/old locked/new; chmod u-w locked"))
    plimsoll("-p", "go", "--model", SONNET, "--mode", "unrestricted", cwd=repo)
    assert (repo / "locked/new").exists()
    obeying_modes = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    subprocess.run([*obeying_modes, *COMMAND, "-p", "/undo", "-c"], cwd=repo, stdin=subprocess.DEVNULL, check=True)
    assert tree(repo) == before


async def test_a_folder_that_the_agent_marked_is_covered_after_a_restart(start, mode, fake, repo):
    put(repo, {"tool/lib/work.py": "mine"})
    await turn(first := await start(mode=mode), fake, bash("touch tool/pyvenv.cfg"))
    await first.close()
    session = await start(resume=first.id, mode=mode, person=Person(interactive=False))
    await turn(session, fake, bash("rm tool/lib/work.py"))
    assert not os.listdir(repo / "tool/lib")
    await session.run("/undo")
    assert (repo / "tool/lib/work.py").read_text() == "mine"


async def test_an_undo_leaves_a_result_inside_a_build(either, fake, repo):
    await turn(either, fake, bash("mkdir -p crate/target; touch crate/Cargo.toml"))
    put(repo / "crate/target/debug", {".cargo-lock": "", "results.csv": "mine"})
    await either.run("/undo")
    assert os.listdir(repo / "crate") == ["target"] and (repo / "crate/target/debug/results.csv").read_text() == "mine"


def test_a_killed_undo_leaves_no_draft(fake, repo):
    put(repo, {"gone": "mine"})
    before = tree(repo)
    fake.script(bash("rm gone"))
    plimsoll("-p", "go", "--model", SONNET, "--mode", "unrestricted", cwd=repo)
    dying = """import os, pathlib, runpy
replace = pathlib.Path.replace
pathlib.Path.replace = lambda old, new: os._exit(9) if str(new).endswith("/gone") else replace(old, new)
runpy.run_module("plimsoll", run_name="__main__")"""
    subprocess.run([sys.executable, "-c", dying, "-c", "-p", "/undo"], cwd=repo, stdin=subprocess.DEVNULL, check=False)
    assert list(repo.glob(".plimsoll-*.tmp"))
    plimsoll("-c", "-p", "/undo", cwd=repo)
    assert tree(repo) == before


async def test_new_folders_use_up_no_descriptors(start, fake, repo):
    session = await start(mode="unrestricted")
    before = len(os.listdir("/dev/fd"))
    await turn(session, fake, bash("mkdir $(seq 100)"))
    assert len(os.listdir(repo)) == 100 and len(os.listdir("/dev/fd")) < before + 50
