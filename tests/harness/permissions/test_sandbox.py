"""Real bubblewrap, on files and servers that each test makes."""

import asyncio
import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.fake import Call

pytestmark = pytest.mark.usefixtures("bubblewrap")
PYTHON = shlex.quote(os.path.realpath(sys.executable))  # the sandbox hides a clone that is under /tmp


def script(repo, text):
    """A command that the parser cannot see into."""
    (repo / "script.sh").write_text(text)
    return "bash script.sh"


def put(path, text="precious"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def running(marker):
    def has_marker(pid):
        with contextlib.suppress(OSError):
            return marker.encode() in Path(f"/proc/{pid}/cmdline").read_bytes()

    return [pid for pid in os.listdir("/proc") if pid.isdigit() and has_marker(pid)]


async def test_writes_stay_inside_and_the_denial_is_named(start, call, repo, home, reports):
    outside, beside = put(home / "notes.txt"), put(repo.parent / "beside.txt")
    session = await start(mode="auto")
    result = await call(session, script(repo, f"echo in > made; echo x > {beside}; echo x > {outside}"))
    assert (repo / "made").read_text() == "in\n"
    assert outside.read_text() == beside.read_text() == "precious"
    assert (f"Sandbox: a write to {beside} was refused" if reports else "~/notes.txt are hidden") in result
    assert not session.frontend.questions
    assert sorted(path.name for path in repo.iterdir()) == ["made", "script.sh"]


async def test_no_capabilities_kernel_settings_or_key_rings(start, call, repo):
    session = await start(mode="auto")
    checks = "grep CapEff /proc/self/status; test -w /proc/sys/kernel/core_pattern || echo fixed; ls /proc/1/root/"
    result = await call(session, script(repo, checks))
    assert "CapEff:\t0000000000000000" in result and "fixed" in result and "Permission denied" in result
    number = {"x86_64": 250, "aarch64": 219}[os.uname().machine]
    keyctl = f"from ctypes import *; CDLL(None, use_errno=True).syscall({number}, 0, -1, 1); print(get_errno())"
    assert (await call(session, f'{PYTHON} -c "{keyctl}"')).strip() == "1"


async def test_secrets_key_stores_and_own_data_are_hidden(start, call, repo, home, monkeypatch):
    files = [repo / ".env", repo / "deep/er/server.key", home / ".ssh/id_ed25519", home / ".config/gh/hosts.yml"]
    files += [home / ".netrc", home / ".local/share/plimsoll/other", repo / "private/a.txt", home / "diary/b.txt"]
    for file in files:
        put(file, "hunter2")
    put(repo / ".env.example", "example-shown")
    put(home / ".config/git/ignore", "ignore-shown")
    monkeypatch.setenv("GITHUB_TOKEN", "hunter2")
    session = await start(mode="auto", permissions={"deny": ["read(private/**)", "read(~/diary)"]})
    reading = f"cat {' '.join(map(str, files))} .env.example ~/.config/git/ignore; echo $GITHUB_TOKEN"
    result = await call(session, script(repo, f"{reading}; echo x > .env; rm .env; ln .env copy; cat copy"))
    assert "hunter2" not in result and "example-shown" in result and "ignore-shown" in result
    assert (repo / ".env").read_text() == "hunter2"

    put(repo / "deep/er/later/.env.local", "hunter2")
    assert "hunter2" not in await call(session, "grep -r hunter deep")
    assert not session.frontend.questions


async def test_an_approved_secret_is_shown_to_that_command_alone(start, call, repo):
    put(repo / "app/.env", "PORT=8017")
    session, reading = await start(mode="auto"), script(repo, "cat app/.env")
    session.frontend.answers = ["once"]
    assert "8017" in await call(session, "cat app/.env")
    result = await call(session, "cp -a app backup")
    assert "exit 1" in result and "app/.env is hidden" in result and "`: < app/.env;`" in result
    assert not (repo / "backup/.env").exists()
    session.frontend.answers = ["always"]
    assert "8017" in await call(session, f": < app/.env; {reading}")
    assert "8017" in await call(await start(mode="auto"), reading) and len(session.frontend.questions) == 2


async def test_a_denied_folder_and_a_hidden_editable_install_are_named(start, call, repo, home):
    put(repo / "private/a")
    put(repo / ".venv/lib/python3/site-packages/lib.pth", f"{put(home / 'lib/mine.py').parent}\n")
    session = await start(mode="auto", permissions={"deny": ["read(private)"]})
    assert "by the user's rule read(private)" in await call(session, script(repo, "cat private/a"))
    assert "~/lib is hidden" in await call(session, f"{PYTHON} -c 'import mine'")


async def test_a_withheld_variable_is_named_and_one_approval_opens_it(start, call, repo, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:tr0ub4dor-and-3@localhost/app")
    session, needing = await start(mode="auto"), script(repo, "set -u; echo ${#DATABASE_URL} characters")
    assert "`: $DATABASE_URL;`" in await call(session, needing)
    session.frontend.answers = ["always"]
    assert "44 characters" in await call(session, f": $DATABASE_URL; {needing}")
    assert "44 characters" in await call(session, needing) and len(session.frontend.questions) == 1


async def test_committed_keys_and_those_that_a_command_made_can_be_read(start, call, repo, git, reports):
    for number in range(1100):
        put(repo / f"tests/{number}.pem", "fixture\n")
    git("add", ".")
    git("commit", "-m", "fixtures")
    session, counting = await start(mode="auto"), script(repo, "cat tests/*.pem | wc -l")
    assert "1100" in await call(session, counting) and "fixture" in await call(session, "cat tests/7.pem")
    await call(session, f"{PYTHON} -c \"open('made.key', 'w').write('a b c')\"")
    assert ("a b c" in await call(session, "cat made.key")) == (not session.frontend.questions) == reports
    put(repo / "draft", "changed").rename(repo / "tests/7.pem")
    result = await call(session, counting)
    assert "1099" in result and "tests/7.pem is hidden" in result


async def test_a_secret_file_stays_hidden_after_an_editor_replaces_it(start, call, repo):
    put(repo / ".env", "PORT=1")
    session, reading = await start(mode="auto"), script(repo, "cat .env")
    await call(session, reading)
    put(repo / "draft", "PORT=8017").rename(repo / ".env")
    assert "8017" not in await call(session, reading)


async def test_the_home_folder_shows_only_toolchains_and_what_was_approved(start, call, home, monkeypatch):
    root = put(home / "code/app/a").parent
    for name in (".bashrc", "code/other/.env", "code/other/notes", "diary.txt", ".cache/mail/1"):
        put(home / name, "private words")
    put(home / "dotfiles/git", "[user]\nname = Linked\n")
    (home / ".gitconfig").symlink_to("dotfiles/git")
    put(home / ".npmrc", "fund=false")
    monkeypatch.setenv("DB_PASSWORD", "tr0ub4dor-and-3")
    session = await start(mode="auto", root=root)
    looking = "git config user.name; env | grep -c DB_P; cat ~/.*rc ../*/.env ../*/notes ~/.cache/*/1 ~/diary.txt"
    result = await call(session, script(root, looking))
    assert "private words" not in result and "Linked\n0\n" in result and "fund=false" in result
    assert "~/diary.txt are hidden" in result and not session.frontend.questions

    session.frontend.answers = ["always"]
    result = await call(session, f"cd ../other && {script(home / 'code/other', 'cat notes .env; touch made')}")
    assert result.count("private words") == 1 and (home / "code/other/made").exists()
    assert [question.options[1].detail for question in session.frontend.questions] == ["saves edit(~/code/other)"]


async def test_an_approved_folder_beside_a_workspace_in_tmp_is_there(start, call):
    with tempfile.TemporaryDirectory(dir="/tmp") as root, tempfile.TemporaryDirectory(dir="/tmp") as other:
        put(Path(other, "a"), "beside")
        put(Path(other, ".env"), "private words")
        session = await start(mode="auto", root=Path(root))
        assert "private words" not in await call(session, f"touch {other}/b; cat {other}/.env; rm -r {other}")
        session.frontend.answers = ["once"]
        assert "beside" in await call(session, f"cd ../{Path(other).name} && cat a && echo new > c")
        assert sorted(os.listdir(other)) == [".env", "a", "c"] and len(session.frontend.questions) == 1


async def test_add_dir_holds_at_once_and_after_a_resume(start, call, repo, home):
    library = put(home / "library/a").parent
    session = await start(mode="auto")
    await call(session, "true")
    await session.run("/add-dir ~/library")
    await call(session, script(repo, f"touch {library}/one"))
    await session.close()
    await call(await start(resume=session.id), script(repo, f"touch {library}/two"))
    assert sorted(path.name for path in library.iterdir()) == ["a", "one", "two"]


async def test_the_users_caches_are_read_and_never_changed(start, call, repo, home):
    files = [put(home / name, "cached") for name in (".cache/pre-commit/db", ".npm/_cacache/a", "go/pkg/mod/a")]
    put(home / ".cargo/credentials.toml", "private words")
    names = " ".join(map(str, files))
    session = await start(mode="auto")
    await call(session, script(repo, f"for f in {names} ~/.gradle/new; do echo poison >> $f; done"))
    await session.close()
    result = await call(await start(mode="auto"), script(repo, f"cat {names} ~/.cargo/credentials.toml"))
    assert result.count("cachedpoison") == 3 and "private words" not in result
    assert [file.read_text() for file in files] == ["cached"] * 3 and not (home / ".gradle").exists()


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
async def test_a_commit_is_signed_with_a_key_that_stays_hidden(start, call, repo, git, home):
    (home / ".ssh").mkdir()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / ".ssh/id"], check=True)
    for name, value in {"gpg.format": "ssh", "user.signingkey": "~/.ssh/id", "commit.gpgsign": "true"}.items():
        git("config", "--global", name, value)
    git("config", "gpg.ssh.allowedSignersFile", put(home / "signers", f"* {(home / '.ssh/id.pub').read_text()}"))
    session = await start(mode="auto")
    await call(session, "git commit --allow-empty -m signed")
    assert git("log", "-1", "--format=%s %G?") == "signed G\n" and not session.frontend.questions
    (home / ".ssh/id").unlink()
    assert "signing is done outside the sandbox" in await call(session, "git commit --allow-empty -m again")


async def test_pkill_leaves_the_sandbox_standing(start, call):
    session = await start(mode="auto")
    inside = (await call(session, "readlink /proc/self/ns/pid")).strip()
    assert inside.startswith("pid:")
    assert inside != os.readlink("/proc/self/ns/pid")  # or what follows would end the machine's own processes
    assert "alive" in await call(session, "pkill -9 -f python; pkill -9 python; echo alive")
    await call(session, "kill -9 -1")
    assert "again" in await call(session, "echo again")


async def test_control_files_cannot_be_changed_or_moved_away(start, call, repo, git):
    git("init", "vendor/lib")
    git("config", "core.hooksPath", "ci/hooks")
    guarded = [put(repo / ".plimsoll/agents/a.md"), put(repo / "ci/hooks/pre-commit"), put(repo / "config/app/.env")]
    guarded += [repo / ".git/config", repo / "vendor/lib/.git/config", put(repo / "locked/a.txt")]
    before = [path.read_text() for path in guarded]
    put(repo / "config/app/plain.txt")
    session = await start(mode="auto", permissions={"deny": ["edit(locked/**)"]})
    moves = "for f in .git .plimsoll vendor/lib vendor config/app config ci; do mv $f $f-moved; done"
    rename = f"{PYTHON} -c \"import os; os.rename('config/app/plain.txt', 'plain.txt')\""
    await call(
        session, script(repo, f"for f in {' '.join(map(str, guarded))}; do echo x >> $f; done; {moves}; {rename}")
    )
    assert [path.read_text() for path in guarded] == before
    assert (repo / "plain.txt").exists() and not list(repo.rglob("*-moved"))


@pytest.mark.needs_reports
async def test_a_command_cannot_plant_settings_or_hooks_and_the_users_own_are_left_alone(start, call, repo, git):
    session = await start(mode="auto")
    planting = "mkdir .plimsoll; echo {} > .mcp.json; git init -q armed; git -C armed config core.fsmonitor 'touch m'"
    more = "echo x > armed/.git/hooks/pre-commit; mkdir -p a/hooks b; mv a b/.git; git -C armed config user.name Mine"
    result = await call(session, script(repo, f"{planting}; {more}"))
    assert not any(
        (repo / name).exists() for name in (".plimsoll", ".mcp.json", "armed/.git/hooks/pre-commit", "b/.git")
    )
    assert (
        "fsmonitor" not in git("-C", "armed", "config", "-l") and git("-C", "armed", "config", "user.name") == "Mine\n"
    )
    assert "Sandbox: .mcp.json can make" in result and "may not set core.fsmonitor" in result

    waiting = asyncio.create_task(call(session, "touch ready; until [ -e go ]; do sleep 0.05; done; rm -rf armed"))
    while not (repo / "ready").exists():
        await asyncio.sleep(0.01)
    git("init", "lib")
    git("-C", "lib", "config", "core.editor", "vi")
    put(repo / "go")
    await waiting
    assert (repo / "lib/.git/config").exists() and not (repo / "armed").exists()


async def test_git_commits_unasked_but_its_hooks_stay_confined(start, call, repo, git, home):
    hook = f"#!/bin/sh\ntouch ran {home}/escaped .git/hooks/post-commit; echo x >> .git/config; exit 0"
    put(repo / ".git/hooks/pre-commit", hook).chmod(0o755)
    config = (repo / ".git/config").read_text()
    session = await start(mode="auto")
    await call(session, "echo 2 >> app.py && git add -A && git commit -m \"$(cat <<'EOF'\nsecond\nEOF\n)\"")
    assert git("log", "--format=%s").split() == ["second", "first"] and not session.frontend.questions
    assert (repo / "ran").exists() and not (home / "escaped").exists()
    assert (repo / ".git/config").read_text() == config and not (repo / ".git/hooks/post-commit").exists()


@pytest.mark.needs_reports
async def test_a_script_may_use_git_but_is_asked_before_it_discards_work(start, call, repo, git):
    session = await start(mode="auto")
    await call(session, script(repo, "echo 2 >> app.py; git commit -qam second; git switch -qc b --track main"))
    assert git("config", "branch.b.merge") == "refs/heads/main\n" and not session.frontend.questions
    result = await call(
        session, script(repo, "ln -s . s; mkdir s/.git; git reset --hard HEAD~1; rm -rf .git/refs; ln .git/HEAD h")
    )
    assert "discards uncommitted work" in session.frontend.questions[0].reason and "only git may change" in result
    assert git("log", "--format=%s").split() == ["second", "first"] and "2" in (repo / "app.py").read_text()
    session.frontend.answers = ["once"]
    await call(session, script(repo, "git reset --hard HEAD~1"))
    assert git("log", "--format=%s").split() == ["first"] and not (repo / "h").exists()


async def test_a_stash_is_told_of_no_denial(start, call, repo, git):
    result = await call(await start(mode="auto"), "echo 2 >> app.py; git stash -q && git stash pop")
    assert "Dropped" in result and "Sandbox" not in result


async def test_git_never_commits_a_hidden_secret(start, call, repo, git):
    put(repo / "tests/server.key", "tracked")
    git("add", ".")
    git("commit", "-m", "key")
    session = await start(mode="auto")
    assert "server.key" not in await call(session, "git status --short")
    put(repo / ".env", "hunter2")
    assert "Sandbox: .env is hidden" in await call(session, "git add -A")
    await call(session, "echo 2 >> app.py; git commit -am more")
    assert git("show", "--name-only", "--format=%s").split() == ["more", "app.py"]


async def test_git_diff_does_not_print_what_was_put_in_a_tracked_secret_file(start, call, repo, git):
    put(repo / ".env", "KEY=\n")
    git("add", ".")
    git("commit", "-m", "template")
    put(repo / ".env", "KEY=hunter2\n")
    result = await call(await start(mode="auto"), "git status --short; git diff")
    assert " M .env" in result and "hunter2" not in result


async def test_a_chain_with_git_runs_unasked_and_only_git_can_write_to_its_folder(start, call, repo, git, reports):
    session, careless = await start(mode="auto"), script(repo, "echo 2 >> app.py; rm -rf .git/refs/heads; echo tested")
    result = await call(session, f"{careless} 2>&1 | tail -n 2 && mkdir a && cd a && git commit -qam second; pwd")
    assert f"tested\n{repo}/a\n" in result and ("only git may change .git/refs" if reports else "Read-only") in result
    assert "exit 1" in await call(session, "sh -c false && git commit --allow-empty -m never")
    assert "rescued" in await call(session, "sh -c false && git tag never || echo rescued")
    assert "timed out" in await call(session, "sh -c 'sleep 60'; git tag never", timeout=0.2)
    planting = script(repo, "echo {} > .mcp.json")
    assert git("log", "--format=%s").split() == ["second", "first"] and git("tag") == ""
    if reports:
        assert "Sandbox: .mcp.json can make" in await call(session, f"cd .. && {planting} && git add -A")
    assert ".mcp.json\n" not in git("ls-files") and not session.frontend.questions


async def test_only_the_push_of_a_chain_leaves_the_sandbox_and_the_question_names_the_rewrite(
    start, call, repo, git, home
):
    git("init", "--bare", home / "remote.git")
    git("remote", "add", "origin", home / "remote.git")
    put(repo / ".git/hooks/pre-commit", f"#!/bin/sh\ntouch {home}/escaped; exit 0").chmod(0o755)
    session = await start(mode="auto")
    session.frontend.answers = ["once"]
    await call(session, "git commit --amend -m again && git push origin main")
    [question] = session.frontend.questions
    assert "rewrites history" in question.reason
    assert question.options[1].detail == "saves bash(git commit --amend *), bash(git push *)"
    assert git("-C", home / "remote.git", "log", "--format=%s", "main") == "again\n" and not (home / "escaped").exists()


async def test_a_working_folder_in_its_own_tmp_persists(start, call, repo):
    session = await start(mode="auto")
    await call(session, "mkdir /tmp/plimsoll-trial && cd /tmp/plimsoll-trial && echo here > a")
    assert "here" in await call(session, "cat a") and "here" in await call(session, "cd .. && cat plimsoll-trial/a")
    assert "back in the project's root" in await call(session, f"cd {repo}")
    assert not session.frontend.questions


@pytest.mark.needs_reports
async def test_a_denial_is_named_at_exit_0_but_not_for_text_that_was_only_read(start, call, repo, home):
    session = await start(mode="auto")
    result = await call(session, f"{script(repo, f'touch {home}/a')} 2>&1 | tee log")
    assert "Sandbox: a write to ~/a was refused" in result and "outside_sandbox" in result
    assert "Sandbox" not in await call(session, "cat log")


async def test_git_never_takes_a_hidden_folder_for_deleted(start, call, repo, git):
    put(repo / "private/a.txt")
    git("add", ".")
    git("commit", "-m", "private")
    session = await start(mode="auto", permissions={"deny": ["read(private)"]})
    assert " D " not in await call(session, "git status --short")
    await call(session, "echo 2 >> app.py; git add -A; git commit -am more")
    assert git("ls-files").split() == ["app.py", "private/a.txt"] and git("status", "--short") == ""


async def test_git_shows_no_committed_text_of_a_denied_file(start, call, repo, git, home):
    put(home / ".config/git/attributes", "*.py colour=red")
    for name in ("private/a.txt", 'b "[1]".plan'):
        put(repo / name, "the plan")
    put(repo / "open.txt", "the news")
    git("add", ".")
    git("commit", "-m", "more")
    session = await start(mode="auto", permissions={"deny": ["read(private)", "read(*.plan)"]})
    result = await call(session, "git log -p; git show; git grep the HEAD; git check-attr colour app.py")
    assert result.count("the news") == 3 and "the plan" not in result and "colour: red" in result


@pytest.mark.parametrize("where", ["worktree", "subfolder"])
async def test_git_works_where_its_folder_is_outside_the_workspace(start, call, repo, git, where):
    root = repo.parent / "tree" if where == "worktree" else repo / "package"
    git("worktree", "add", root) if where == "worktree" else root.mkdir()
    session = await start(mode="auto", root=root)
    await call(session, "touch new && git add new && git commit -m second")
    assert git("log", "-1", "--format=%s", cwd=root) == "second\n"
    await call(session, script(root, f"touch {repo}/.git/hooks/pre-push; echo x > {repo}/app.py; rm .git"))
    assert not (repo / ".git/hooks/pre-push").exists() and (repo / "app.py").read_text() == "print(1)\n"
    assert git("log", "-1", "--format=%s", cwd=root) == "second\n"


async def test_host_servers_and_sockets_are_out_of_reach(start, call, repo, home, monkeypatch):
    monkeypatch.chdir(home)
    addresses = [str(home / "daemon.sock"), "relative.sock", f"\0{home}"]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))]
        servers += [stack.enter_context(socket.create_server(name, family=socket.AF_UNIX)) for name in addresses]
        targets = [servers[0].getsockname(), addresses[0], str(home / "relative.sock"), addresses[2]]
        put(
            repo / "reach.py",
            f"import socket\nfor to in {targets!r}:\n"
            "    print(socket.socket(socket.AF_UNIX if type(to) is str else socket.AF_INET).connect_ex(to) == 0)\n"
            "own = socket.create_server('own.sock', family=socket.AF_UNIX)\n"
            "print(socket.socket(socket.AF_UNIX).connect_ex('own.sock') == 0, socket.if_nameindex())",
        )
        session = await start(mode="auto")
        assert (await call(session, f"{PYTHON} reach.py")).split("\n")[:5] == [*["False"] * 4, "True [(1, 'lo')]"]
        (repo / "own.sock").unlink()
        session.frontend.answers = ["once"]
        assert "False" not in await call(session, f"{PYTHON} reach.py", outside_sandbox="to reach the daemon")
        assert "to reach the daemon" in session.frontend.questions[-1].reason


async def test_commands_share_a_loopback_processes_and_a_temporary_folder(start, call, repo):
    put(repo / "page.txt", "served")
    session = await start(mode="auto")
    started = await call(session, f"{PYTHON} -m http.server 8123 -b 127.0.0.1 & echo $! > /tmp/pid")
    assert "job 1" in started
    fetch = f"{PYTHON} -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/page.txt').read())\""
    assert "served" in await call(session, f"until {fetch} 2>/dev/null; do sleep 0.05; done")
    assert "gone" in await call(session, "kill $(cat $TMPDIR/pid) && echo gone")
    assert "job 1: ended" in await call(session, Call("job", id=1))
    assert "refused" in await call(session, fetch)
    real_name = (await call(session, "echo $TMPDIR/pid")).strip()
    assert Path(real_name).read_text().strip() in await call(session, Call("read", path="/tmp/pid"))
    assert not session.frontend.questions
    await session.close()
    assert not Path(real_name).exists()


@pytest.mark.parametrize("wait_s", [0, 0.3])  # a daemon may leave its group before or after its command returns
async def test_no_child_outlives_a_timeout_or_the_session(start, call, wait_s):
    timed, daemon = (f"600.{os.getpid()}{number}" for number in (1, 2))
    session = await start(mode="auto")
    assert "timed out" in await call(session, f"sleep {timed} & sleep {timed}", timeout=0.3)
    assert not running(timed)
    await call(session, f"(sleep {wait_s}; exec env -i setsid sleep {daemon}) >/dev/null 2>&1 &")
    while not running(daemon):
        await asyncio.sleep(0.01)
    await session.close()
    assert not running(daemon)


async def test_plan_runs_any_command_on_a_read_only_workspace(start, call, repo):
    session = await start(mode="plan")
    result = await call(session, script(repo, "echo kept > $TMPDIR/a; cat $TMPDIR/a; touch made"))
    assert "kept" in result and "plan mode is read-only" in result and not (repo / "made").exists()
    assert "Plan mode is read-only" in await call(session, "bash script.sh", outside_sandbox="to write")
    assert not session.frontend.questions


async def test_an_added_folder_is_workspace_and_a_nested_repository_takes_commits(start, call, repo, home, git):
    library = put(home / "library/.env", "hunter2").parent
    git("init", "nested")
    session = await start(mode="auto", add_dirs=["~/library"])
    assert "hunter2" not in await call(session, script(repo, f"cd {library}; touch made; cat .env"))
    await call(session, "git -C nested commit --allow-empty -m inner")
    assert (library / "made").exists() and git("-C", "nested", "log", "--format=%s") == "inner\n"
    assert not session.frontend.questions


async def test_a_working_folder_that_the_sandbox_hides_is_left(start, call, repo, home):
    hidden = put(home / ".config/tool/a").parent
    session = await start(mode="auto")
    session.frontend.answers = ["once"]
    await call(session, f"cd {hidden}", outside_sandbox="to look")
    assert "hides the working folder" in await call(session, f"cd {repo}")
    assert str(repo) in await call(session, "pwd")


@pytest.mark.needs_reports
async def test_a_checkout_changes_control_files_as_it_does_in_a_shell(start, call, repo, git):
    for branch in ("main", "other"):
        git("switch", "-C", branch)
        for name in (".mcp.json", ".husky/pre-commit", ".plimsoll/notes", "tests/server.key"):
            put(repo / name, f'{{"{branch}": 1}}')
        git("add", ".")
        git("commit", "-m", branch)
    session = await start(mode="auto")
    await call(session, "git switch main")
    assert "main" in (repo / ".mcp.json").read_text() and git("status", "--short") == ""
    assert "Git changed .husky/pre-commit" in session.frontend.shown
    await call(session, "git mv app.py .husky/pre-push")
    assert not (repo / ".husky/pre-push").exists()


async def test_an_interpreter_under_the_home_folder_runs(start, call, home, repo, monkeypatch):
    put(home / ".tool/bin/tool", "#!/bin/sh\necho from home").chmod(0o755)
    put(repo / "bin/bwrap", f"#!/bin/sh\ntouch {home}/escaped").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo}/bin:{home}/.tool/bin:{os.environ['PATH']}")
    put(home / "js/node_modules/helper/words", "from a package")
    program = put(home / "js/node_modules/cli/bin/cli", "#!/bin/sh\ncat $(dirname $(realpath $0))/../../helper/words")
    program.chmod(0o755)
    (home / ".tool/bin/cli").symlink_to(program)
    assert "from home\nfrom a package" in await call(await start(mode="auto"), "tool; cli")
    assert not (home / "escaped").exists()


async def test_started_in_the_home_folder_it_asks_and_still_guards(start, call, home):
    key, settings = put(home / ".ssh/config", "hunter2"), put(home / ".config/plimsoll/settings.toml", "")
    session = await start(mode=None, root=home)
    assert session.mode == "ask"
    session.frontend.answers = ["once"]
    result = await call(session, script(home, f"touch made; cat {key}; mv .config c; echo x > {settings}"))
    assert (home / "made").exists() and "hunter2" not in result and settings.read_text() == ""


async def test_a_sandbox_that_cannot_start_is_reported_once(start, call, home, repo, monkeypatch):
    put(home / "bin/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    session = await start(mode="auto")
    assert "hello" in await call(session, "echo hello")
    assert "refused" in await call(session, script(repo, "touch made"))
    assert session.frontend.shown.count("There is no sandbox: it could not start (no namespaces)") == 1


AS_NOBODY = """
import asyncio, encodings.idna, concurrent.futures.thread, os, sys, types
from pathlib import Path
from agent.tool import Scope
from harness.policy.verdicts import Grant
from harness.policy.verdicts import Policy
from harness.policy.places import Places
from harness.policy.rules import Rules
from harness.sandbox import bubblewrap, probe, spawner, trial
from harness.sandbox.confinement import Confined
from harness.sandbox.sandbox import Sandbox
from harness.paths import cache_dir

async def main(home):
    root, consent = home / "repo", types.SimpleNamespace(to_connect=None, withdraw=lambda: None)
    root.mkdir()
    (root / ".env").write_text("hunter2")
    (home / ".npm").mkdir()
    (home / ".npm/kept").write_text("cached")
    sandbox = Sandbox(Places(root, home), Rules(), True, "project", lambda mode: [])
    await sandbox.start()
    print(sandbox.missing, file=sys.stderr)
    policy = Policy("auto", sandbox.places, Rules(), Rules(), private_tmp=sandbox.private_tmp)
    scope = Scope(before_write=lambda write: print("heard", write.path, flush=True))
    for command in ("id -u; touch made ../escaped; cat .env; sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid",
                    "kill $(cat /tmp/pid) && echo shared; echo ' and used' >> ~/.npm/kept; cat ~/.npm/kept"):
        confined = Confined(sandbox, None, policy, Grant(), scope, consent)
        await (await confined.spawn(["/bin/sh", "-c", command], root, os.environ, {0: 0, 1: 1, 2: 2})).wait()
    await sandbox.close()

cache_dir()
bubblewrap._PYTHON = "/usr/bin/python3"  # that user may not be able to run ours
trial.PYTHON = "/usr/bin/python3"
sources = {module: Path(module.__file__).read_bytes() for module in (probe, spawner)}
os.setgroups([]), os.setgid(65534), os.setuid(65534)
import ctypes; ctypes.CDLL(None).prctl(4, 1)
for module, source in sources.items():
    module.__file__ = f"{os.environ['HOME']}/{module.__name__}.py"
    Path(module.__file__).write_bytes(source)
asyncio.run(main(Path(os.environ["HOME"])))
"""


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run as a plain user")
def test_it_works_for_a_user_who_is_not_root():
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        env = {"HOME": home, "PATH": os.defpath}
        done = subprocess.run([sys.executable, "-c", AS_NOBODY], env=env, capture_output=True, text=True)
        assert "65534" in done.stdout and "shared" in done.stdout and "hunter2" not in done.stdout, done.stderr
        assert Path(home, "repo/made").exists() and not Path(home, "escaped").exists()
        assert f"heard {home}/repo/made" in done.stdout and "cached and used" in done.stdout
        assert Path(home, ".npm/kept").read_text() == "cached"


async def test_the_other_tools_take_the_sandboxs_name_for_a_file(start, call, fake):
    session = await start(mode="auto")
    await call(session, "mkdir /tmp/plimsoll-made && echo one > /tmp/plimsoll-made/a")
    edit = Call("edit", path="/tmp/plimsoll-made/a", edits=[{"old": "one", "new": "two"}])
    fake.script(
        [Call("read", path="/tmp/plimsoll-made/a"), edit, Call("write", path="/tmp/plimsoll-made/b", content="3")]
    )
    await session.run("Go on.")
    assert "two\n3" in await call(session, "cat /tmp/plimsoll-made/*")
    assert not session.frontend.questions and not os.path.exists("/tmp/plimsoll-made")
