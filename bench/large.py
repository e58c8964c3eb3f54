"""Times features on small and large inputs, through the TUI, print mode and ACP.

python -m bench.large [NAME ...] [--saved FOLDER]
"""

import argparse
import asyncio
import contextlib
import importlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agent.messages import ToolCall
from bench.yardstick.terminal import Terminal
from harness.assembly.launch import Launch, open_session
from harness.log.entries import Rewind
from harness.window.inspector import window_rows

fakes: Any = importlib.import_module("tests.fake")
support: Any = importlib.import_module("tests.support")
Call = fakes.Call
COMMAND = [*support.COMMAND, "--model", support.SONNET]
GIGABYTE_LINES = 12_500_000
LOG_LINE = "2027-01-02 12:00:00 worker accepted a request and answered it in good time ....\n"


class Case(NamedTuple):
    prepare: Callable[[Path], object]
    steps: list[Any]
    prompt: str = "go"
    paste: str = ""  # follows the prompt: piped in print mode


def many_files(repo: Path, count: int = 100_000) -> None:
    for folder in range(count // 100):
        (repo / f"package_{folder}").mkdir()
        for number in range(100):
            (repo / f"package_{folder}" / f"module_{number}.py").write_text(f"value_{folder}_{number} = {number}\n")


def big_log(repo: Path) -> None:
    with open(repo / "big.log", "w") as log:
        log.writelines(LOG_LINE * 10_000 for _ in range(GIGABYTE_LINES // 10_000))
        log.write("the needle\n")


def long_pdf(repo: Path) -> None:
    """The smallest PDF that has text on each of 500 pages. Readers rebuild the missing cross-reference table."""
    pages = range(4, 1_004, 2)
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count 500/Kids[{' '.join(f'{n} 0 R' for n in pages)}]>>",
    ]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for number in pages:
        lines = "".join(f"(Clause {number}.{line}: the carrier stows cargo with due care.) '" for line in range(45))
        text = f"BT /F 10 Tf 14 TL 50 780 Td {lines} ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {number + 1} 0 R>>")
        objects.append(f"<</Length {len(text)}>>stream\n{text}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    (repo / "terms.pdf").write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n")


def small_source(repo: Path) -> None:
    support.write_source(repo / "a.py", 200)


def committed_sources(repo: Path) -> None:
    for number in range(1_000):
        support.write_source(repo / f"m{number}.py", 50)
    small_source(repo)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "files"]):
        subprocess.run(["git", *words], cwd=repo, check=True)


CASES = {
    "small: read, edit, command": Case(
        small_source,
        [
            Call("read", path="a.py"),
            Call("edit", path="a.py", edits=[{"old": "a_value_7 ", "new": "seven "}]),
            Call("bash", command="echo x > b"),
        ],
    ),
    "100,000 files: grep, read": Case(
        many_files, [Call("grep", pattern="value_777_77 "), Call("read", path="package_777/module_77.py")]
    ),
    "100,000 files: the first command": Case(many_files, [Call("bash", command="echo x > b")]),
    "1 GB log: two pages, grep": Case(
        big_log,
        [
            Call("read", path="big.log"),
            Call("read", path="big.log", offset=GIGABYTE_LINES),
            Call("grep", pattern="needle", path="big.log"),
        ],
    ),
    "1 GB of output, grep": Case(
        small_source,
        [
            Call("bash", command=f"yes '{LOG_LINE.strip()}' | head -{GIGABYTE_LINES}; echo needle"),
            Call("grep", pattern="needle", path="out:1"),
        ],
    ),
    "200 KB streamed write": Case(
        small_source, [Call("write", path="b.py", content="\n".join(support.source_lines(5_000)))]
    ),
    "500-page PDF: attach, search": Case(
        long_pdf, [Call("read", path="terms.pdf", offset=400), Call("search", query="Clause 900.7")], "see @terms.pdf"
    ),
    "8 subagents": Case(small_source, [[Call("task", brief=f"Read part {n}.", agent="explore") for n in range(8)]]),
    "8 worktree subagents in 1,000 files": Case(
        committed_sources,
        [[Call("task", brief=f"Write part_{n}.txt", agent="general", worktree=True) for n in range(8)]],
    ),
    "500 commands in one reply": Case(small_source, [[Call("bash", command=f"echo {n} > f{n}") for n in range(500)]]),
    "5 MB paste": Case(small_source, [], paste=LOG_LINE * (5_000_000 // len(LOG_LINE))),
}


@contextlib.contextmanager
def in_print_mode(case: Case, env: dict[str, str], repo: Path) -> Iterator[int]:
    argv = [*COMMAND, "-p", case.prompt]
    with subprocess.Popen(argv, cwd=repo, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.write(case.paste.encode())
        process.stdin.close()
        yield process.pid


@contextlib.contextmanager
def in_the_tui(case: Case, env: dict[str, str], repo: Path) -> Iterator[int]:
    with contextlib.closing(Terminal(COMMAND if case.paste else [*COMMAND, case.prompt], env, repo)) as terminal:
        if case.paste:
            while terminal.echo_s("þ", 0.05) is None:
                pass
            terminal.submit(f"{case.prompt} {case.paste}")
        yield terminal.process.pid


@contextlib.contextmanager
def in_an_editor(case: Case, env: dict[str, str], repo: Path) -> Iterator[int]:
    pipe = subprocess.PIPE
    with subprocess.Popen([COMMAND[0], "acp", *COMMAND[1:]], cwd=repo, env=env, stdin=pipe, stdout=pipe) as process:

        def call(method: str, **params: object) -> Any:
            assert process.stdin and process.stdout
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return next(message for message in map(json.loads, process.stdout) if message.get("id") == method)["result"]

        call("initialize", protocolVersion=1)
        session = call("session/new", cwd=str(repo), mcpServers=[])["sessionId"]
        blocks = [{"type": "text", "text": f"{case.prompt} {case.paste}"}]
        turn = threading.Thread(target=lambda: call("session/prompt", sessionId=session, prompt=blocks))
        turn.start()
        yield process.pid
        turn.join()


def clean_environment(home: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}


def measure(case: Case, interface: Any, repo: Path) -> str:
    """Seconds from launch to the first request and from there to the last, and the process's peak memory."""
    steps, times = iter(case.steps), list[float]()
    finished, measured = threading.Event(), threading.Event()

    def respond(request: Any) -> Any:
        if "You are a subagent" in request.text:
            if request.results:
                return "Report."
            part = re.search(r"part_\d.txt", request.text)
            return Call("write", path=part[0], content="written\n") if part else Call("read", path="a.py")
        times.append(time.monotonic())
        if (step := next(steps, None)) is None:
            finished.set()
            measured.wait()
        return step or "done"

    with fakes.FakeProvider() as fake, tempfile.TemporaryDirectory() as home:
        fake.respond, started = respond, time.monotonic()
        with interface(case, clean_environment(Path(home)) | fake.env(), repo) as pid:
            in_time = finished.wait(300)
            peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            measured.set()
        failures = [text for text, failed in fake.steps[-1].results if failed]
    if failures or not in_time:
        raise SystemExit(f"The case did not run as scripted: {failures}")
    return f"{times[0] - started:.1f} + {times[-1] - times[0]:.2f} s, {int(peak) / 1000:.0f} MB"


def time_saved(folder: Path) -> None:
    """What a person does with a long session that `bench.yardstick --keep` left, and with 1,000 saved ones."""
    env, repo = clean_environment(folder / "home"), folder / "repo"
    (log,) = folder.glob("home/**/sessions/*/log.jsonl")

    def timed(name: str, *arguments: str) -> None:
        started = time.monotonic()
        subprocess.run([COMMAND[0], *arguments], cwd=repo, env=env, stdout=subprocess.DEVNULL, check=True)
        print(f"| {name} | {time.monotonic() - started:.2f} s |")

    async def inside() -> None:
        started = time.monotonic()

        def lap(name: str) -> None:
            nonlocal started
            print(f"| {name} | {time.monotonic() - started:.2f} s |")
            started = time.monotonic()

        person = support.Person()
        session = support.inside(await open_session(Launch(repo, resume="", fork=True), person), person)
        lap(f"open a copy of a {log.stat().st_size / 1e6:.0f} MB log, {len(session.history.charges):,} requests")
        await window_rows(session.window, session.sender.model.price)
        lap("inspector")
        for attempt in ("first", "second"):
            call = session.executor.prepare(ToolCall("bench", "search", '{"query": "parser widget n100500"}'))
            await call.tool.run(call.arguments, call.scope)
            lap(f"{attempt} search")
        session.append(Rewind(session.history.branch.said[-30].id - 1))
        lap("rewind by 30 messages")
        await session.close()
        shutil.rmtree(session.folder)

    os.environ.clear()
    os.environ.update(env)
    asyncio.run(inside())
    timed("`plimsoll report`", "report")
    start = b"".join(log.read_bytes().splitlines(keepends=True)[:300])
    for number in range(1_000):
        log.parent.with_name(f"copy-{number}").mkdir()
        (log.parent.with_name(f"copy-{number}") / log.name).write_bytes(start)
    timed("`plimsoll report --all` over 1,000 sessions", "report", "--all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose name holds one of these")
    parser.add_argument("--saved", type=Path, help="time this folder from `bench.yardstick --keep` instead")
    options = parser.parse_args()
    if options.saved:
        return time_saved(options.saved)
    print("| Case | Print mode | TUI | ACP |\n|---|---|---|---|")
    for name, case in CASES.items():
        if not options.names or any(word in name for word in options.names):
            cells = []
            for interface in (in_print_mode, in_the_tui, in_an_editor):
                with tempfile.TemporaryDirectory() as repo:
                    case.prepare(Path(repo))
                    cells.append(measure(case, interface, Path(repo)))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return None


if __name__ == "__main__":
    main()
