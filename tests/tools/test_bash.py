import asyncio
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from agent.tool import Confinement, SandboxReport, ToolError
from harness.sandbox.seatbelt import SeatbeltCell
from harness.secrets.masker import KEY_MASK
from tests.harness.permissions.test_network import free_port
from tools import processes, reaper

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
# One child in the group, one that left it, and one that dropped its environment.
CHILDREN = "sleep 300 & echo $! >>pids; setsid sleep 300 >&- 2>&- & echo $! >>pids; env -i sleep 300 & echo $! >>pids"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(reaper, "GRACE_S", 0.3)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def living(root):
    path = root / "pids"
    return [pid for pid in path.read_text().split() if reaper.exists(int(pid))] if path.exists() else []


@pytest.mark.parametrize("rest", ["", "; exit 3", "; set -e; false", "; trap true EXIT", "; exec 3>log 4>log 9>log"])
async def test_the_folder_persists(kit, rest):
    (kit.root / "a b").mkdir()
    await kit("bash", command=f"cd 'a b'{rest}")
    assert (await kit("bash", command="pwd")).body == f"{kit.root}/a b\n".encode()
    assert kit.tools["bash"].effects(kit.arguments("bash", command="ls")).cwd == kit.root / "a b"


async def test_a_command_never_runs_in_the_wrong_folder(kit):
    await kit("bash", command="mkdir a; cd a")
    (kit.root / "a").rmdir()
    with pytest.raises(ToolError, match="is gone"):
        await kit("bash", command="touch marker")
    assert (await kit("bash", command="ls")).body == b""


async def test_the_environment(kit, monkeypatch):
    for name, value in {"PROVIDER_KEY": "k", "PYTHONPATH": ".:x", "EDITOR": "vi", "GIT_PAGER": "less"}.items():
        monkeypatch.setenv(name, value)
    result = await kit("bash", command='echo "[$PROVIDER_KEY]" $PYTHONPATH $GIT_PAGER $GIT_SEQUENCE_EDITOR $#; cat')
    assert result.body == b"[] .:x cat false 0\n"
    commit = "git init -q . && git -c user.name=t -c user.email=t@example.invalid commit --allow-empty"
    assert (await kit("bash", command=commit)).foot == "exit 1"
    assert (await kit("bash", command="read x </dev/tty")).foot == "exit 1"


async def test_a_long_command_and_binary_data_pass_unaltered(kit):
    text = "line $x\n" * 40_000
    assert (await kit("bash", command=f"cat <<'E'\n{text}E")).body.read_text() == text
    data = random.Random(1).randbytes(128**3 * 4)
    assert (await kit("bash", command="cat", stdin=kit.pointer(data))).body.read_bytes() == data
    with pytest.raises(ToolError, match="only a pointer"):
        await kit("bash", command="cat", stdin="some/file")


async def test_much_output_takes_bounded_memory_and_keeps_its_tail(kit):
    seen = []
    kit.scope.progress = seen.append
    tracemalloc.start()
    result = await kit("bash", command="head -c 50000000 /dev/zero; echo sk-very-secret FAILED; sleep 0.3; exit 1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.is_error, result.foot) == (True, "exit 1")
    assert result.body.read_bytes()[50_000_000:] == b"[provider key removed] FAILED\n"
    result.body.unlink()
    assert peak < 8_000_000
    assert seen[-1].endswith("removed] FAILED\n")
    assert max(map(len, seen)) <= 4_000 + len(KEY_MASK)


@pytest.mark.parametrize("background", [True, False])
async def test_a_full_spool_stops_the_command(kit, background):
    kit.cap = 1_000_000
    result = await kit("bash", command="yes; sleep 300", background=background)
    result = await kit("job", id=1) if result.head else result
    assert "stopped after 1.0 MB" in result.foot
    assert (result.is_error, result.body.stat().st_size, kit.jobs.running()) == (True, 1_000_000, [])


@pytest.mark.parametrize("child", ["sleep 300", "sleep 300 >&- 2>&-", "while :; do echo x; sleep 0.01; done"])
async def test_it_returns_when_the_shell_exits(kit, child):
    result = await kit("bash", command=f"{child} & echo $! >pids; echo started")
    assert b"started" in result.body
    assert "job 1" in result.foot
    assert len(kit.jobs.running()) == len(living(kit.root)) == 1
    await kit("job", id=1, stop=True)
    assert kit.jobs.running() == living(kit.root) == kit.notes == []


async def test_a_job_reports_once(kit):
    await kit("bash", command="until [ -e on ]; do sleep 0.5; done; seq 100; exit 2", background=True)
    kit.file("on", "")
    await until(lambda: kit.notes)
    assert kit.notes[0].startswith("job 1 (exit 2): until") and "exit 2\n91\n" in kit.notes[0]
    result = await kit("job", id=1)
    assert (result.body.count(b"\n"), result.is_error) == (100, True)
    started = await kit("bash", command="echo early; until [ -e go ]; do sleep 0.5; done; echo late", background=True)
    assert (started.head, started.body) == ("Started job 2.", "early\n")
    assert "still running" in (await kit("job", id=2, timeout=0)).head
    assert (await kit("job")).body.startswith("job 2 (running)")
    kit.file("go", "")
    assert (await kit("job", id=2)).body == b"early\nlate\n"
    assert len(kit.notes) == 1


@linux
async def test_a_timeout_ends_even_those_that_ignore_term(kit):
    result = await kit("bash", command=f"trap '' TERM; {CHILDREN}; echo so far; wait", timeout=0.5)
    assert (result.body, result.is_error, living(kit.root)) == (b"so far\n", True, [])
    assert result.foot.startswith("timed out after 0.5 s")


@linux
async def test_cancelling_leaves_no_child_and_no_spool(kit):
    call = asyncio.create_task(kit("bash", command=f"seq 100000; {CHILDREN}; wait"))
    await until(lambda: len(living(kit.root)) == 3)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: not living(kit.root))
    assert os.listdir(kit.store) == []


@linux
async def test_closing_ends_daemons_too(kit):
    await kit("bash", command="setsid sleep 300 >&- 2>&- & echo $! >>pids; sleep 0.1")
    await kit("bash", command=CHILDREN)
    assert len(living(kit.root)) == 4
    await kit.jobs.close()
    assert living(kit.root) == []


@linux
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
async def test_children_die_with_plimsoll(repo, number):
    program = f"""
import asyncio, pathlib
from tools import processes
async def main():
    await processes.start(["bash", "-c", {CHILDREN!r}], cwd=pathlib.Path({str(repo)!r}), env=processes.environment())
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(reaper.__file__).parent.parent) as parent:
        await until(lambda: len(living(repo)) == 3)
        parent.send_signal(number)
    await until(lambda: not living(repo))


async def test_in_a_sandbox(kit):
    prefix = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", *[str(kit.root)] * 2]
    if not shutil.which("bwrap") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("bubblewrap cannot run here")

    class ReadOnly(Confinement):
        async def spawn(self, argv, cwd, env, files):
            return (await SeatbeltCell(lambda *_: [*prefix, "--chdir", str(cwd)]).spawn(argv, cwd, env, files)).process

        async def report(self, output_tail, exit_code):
            return SandboxReport("Denied: a write." if "Read-only" in output_tail else "")

    (kit.root / "a").mkdir()
    kit.scope.confinement = ReadOnly()
    result = await kit("bash", command="cd a; touch x")
    assert result.foot.startswith("exit 1\nDenied: a write.")
    assert kit.workspace.cwd == kit.root / "a"


@linux
async def test_a_start_that_is_cancelled_at_once_ends_with_its_children(kit):
    starting = asyncio.create_task(
        processes.start(
            ["sh", "-c", f"{CHILDREN}; touch ready; wait"], cwd=kit.root, env=os.environ, family="cancelled"
        )
    )
    while not reaper.survivors((), f"{processes._MARK}=cancelled/"):
        await asyncio.sleep(0)
    starting.cancel()
    while not (kit.root / "ready").exists():
        time.sleep(0.01)  # the loop stands still, so the pipes are not connected yet
    assert (await asyncio.wait([starting], timeout=60))[0]
    await until(lambda: not living(kit.root))


@linux
def test_a_command_that_starts_during_a_search_does_not_give_away_the_terminals_session(monkeypatch):
    """A child shares its parent's session until just before it takes on the marked environment."""
    late = "read go; exec setsid env PLIMSOLL_late=1/ sh -c 'echo started; read end'"
    read = reaper._read

    def start_after_the_first_look(pid, name):
        found = read(pid, name)
        if pid == child.pid and not started:
            os.write(child.stdin.fileno(), b"\n")
            started.append(child.stdout.readline())
        return found

    with subprocess.Popen(["sh", "-c", late], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        started = []
        monkeypatch.setattr(reaper, "_read", start_after_the_first_look)
        assert set(reaper.survivors((), "PLIMSOLL_late=")) <= {child.pid}
        assert reaper.survivors((), "PLIMSOLL_late=") == [child.pid]


async def test_a_job_that_fails_at_once_says_so_in_its_first_result(kit):
    result = await kit("bash", command="echo no such module; exit 2", background=True)
    assert (result.body, result.foot, result.is_error, kit.notes) == (b"no such module\n", "job 1: exit 2", True, [])


@linux
async def test_a_wait_for_a_server_ends_when_it_listens(kit):
    port = free_port()
    serve = f"until [ -e go ]; do sleep 0.5; done; {sys.executable} -m http.server -b 127.0.0.1 {port}"
    assert not (await kit("bash", command=serve, background=True)).foot
    kit.file("go", "")
    assert (await kit("job", id=1)).foot == f"It listens on http://localhost:{port}."


async def test_an_interactive_job_takes_lines_an_interrupt_and_an_end_of_input(kit):
    async def shown(text, wanted):
        said = (await kit("job", id=1, input=text)).body
        while wanted not in said:  # a system with no /proc cannot tell that it is still at work
            more = (await kit("job", id=1, timeout=0.1)).body
            said += more.decode() if isinstance(more, bytes) else more

    await kit("bash", command=f"{sys.executable} -q", interactive=True)
    await shown("print(6 * 7)", "42")  # the newest Python's prompt ends its lines as a terminal does
    await shown("import time; print('a' + 'sleep'); time.sleep(300)", "asleep")
    await shown("\x03", "KeyboardInterrupt")
    await shown("print('a' + 'wake')", "awake")
    ended = await kit("job", id=1, input="\x04")
    ended = ended if ended.foot else await kit("job", id=1)
    assert ended.foot in ("job 1: exit 0", "job 1: exit 130")  # Python 3.15 exits with the status of the interrupt
    assert "asleep" not in ended.body  # the exchange is not shown again
    await kit("bash", command="sleep 300", background=True)
    with pytest.raises(ToolError, match="Start the command with interactive"):
        await kit("job", id=2, input="hello")


@linux
async def test_a_helper_that_is_busy_exiting_makes_no_job(kit, monkeypatch):
    monkeypatch.setattr("tools.command._HELPERS_S", 60)
    result = await kit("bash", command="(for ((n = 0; n < 150000; n++)); do :; done; echo tidied) & echo passed")
    assert (result.body, result.foot, kit.notes) == (b"passed\ntidied\n", "", [])


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="needs ps")
async def test_with_no_proc_a_daemon_is_found_by_ps(kit, monkeypatch):
    code = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(300)"
    await kit("bash", command=f"{sys.executable} -c '{code}' >pids 2>&- &")
    await until(lambda: living(kit.root))
    with monkeypatch.context() as patch, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        patch.setattr(reaper, "HAS_PROC", False)
        await processes.stop_family(kit.jobs.family)
        assert stranger.poll() is None
    assert not living(kit.root)
