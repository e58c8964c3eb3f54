"""`python -m bench.tui`: the real command in a 120x40 pty with 2,000 messages, beside a bare Textual app. Linux only.

Times end when the bytes reach the pty. The model is a server in this process, reached through the real SDK.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median, quantiles

from agent.messages import Message, Text, user_text
from agent.model import Usage
from harness.log.entries import Charge, Item, Prompt, Rewrite
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.log.tokens import message_tokens
from tests.tui.terminal import Terminal

COMMAND = [str(Path(sys.executable).with_name("plimsoll")), "--model", "anthropic/claude-sonnet-5-6"]
MESSAGES, FILES = 2_000, 100_000
CHUNKS_A_SECOND, CHUNK_CHARACTERS, STREAM_S = 200, 5, 7
IDLE_S = 5
CHANGED_FILES, HUNKS = 200, 13  # each hunk removes a line and adds one, so 5,200 in all
KEYS = "αβγδεζηθικλμνξπρστυφχψω"  # nothing else on the screen has these
QUERIES = ("parser", "net/cache", "stmgrview", "zzqx")  # a name, a path, scattered letters, and no match
WORDS = ("net", "cache", "store", "manager", "view", "parser", "core", "util", "model", "test", "auth", "queue")
ANSWER = """\
## Step {0}

The **retry loop** in `worker_{0}.py` slept on the wall clock, so a slow machine could miss the deadline by a few
milliseconds and the test failed about one run in {0}.

It now takes a clock, which the tests replace. Nothing changes for callers.

- `backoff()` is as it was
- the deadline is checked before each wait

```python
async def retry_{0}(call, *, tries=3, clock=SYSTEM):
    for attempt in range(tries):
        await clock.sleep(backoff(attempt))  # virtual in tests
```

"""
BARE_APP = f"""
import gc; gc.disable()
from textual.app import App
from textual.widgets import Static, TextArea

class Bare(App):
    CSS = "Static {{ height: 1fr }} TextArea {{ height: 3 }}"
    BINDINGS = [("f2", "stream")]
    text = ""

    def compose(self):
        yield Static("Describe a task", markup=False)
        yield TextArea()

    def on_ready(self):
        self.query_one(TextArea).cursor_blink = False
        gc.freeze(); gc.enable()

    def action_stream(self):
        self.set_interval(1 / {CHUNKS_A_SECOND}, self.receive)
        self.set_interval(1 / 20, lambda: self.query_one(Static).update(self.text[-3000:], layout=False))

    def receive(self):
        self.text += "Step "

Bare().run()
"""
Figures = dict[str, float]


class Model(BaseHTTPRequestHandler):
    """Answers at once, unless the last message asks for a stream."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        chunks = CHUNKS_A_SECOND * STREAM_S if "stream, please" in json.dumps(body["messages"][-1]) else 1
        self.stream(body["model"], chunks)

    def stream(self, model: str, chunks: int) -> None:
        text = "".join(ANSWER.format(f"new {number}") for number in range(chunks // 50 + 1))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        usage = {"input_tokens": 5, "cache_read_input_tokens": 40_000, "output_tokens": chunks}
        self._event("message_start", message={"id": "m", "model": model, "content": [], "usage": usage})
        self._event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        began = time.monotonic()
        for number in range(chunks):
            time.sleep(max(0, began + number / CHUNKS_A_SECOND - time.monotonic()))
            piece = text[number * CHUNK_CHARACTERS :][:CHUNK_CHARACTERS]
            self._event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})
        self._event("content_block_delta", index=0, delta={"type": "text_delta", "text": "\n\nFINISHED"})
        self._event("content_block_stop", index=0)
        self._event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
        self._event("message_stop")

    def _event(self, kind: str, **fields: object) -> None:
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def save_long_session(repo: Path, env: dict[str, str]) -> None:
    subprocess.run([*COMMAND, "-p", "hello"], cwd=repo, env=env, check=True, capture_output=True, input=b"")
    log = next(Path(env["HOME"]).rglob(LOG))
    journal = Journal(log, header_for(log.parent, repo))
    ref = COMMAND[-1]
    for number in range(1, MESSAGES // 2 + 1):
        if number % 300 == 0:
            journal.append(Rewrite("checkpoint", (), 60_000, 3_000))
        prompt = journal.append(Prompt(f"Why does worker {number} fail now and then?"))
        journal.append(Item("user", user_text(prompt.text), 12, prompt=prompt.id))
        journal.append(Charge("step", ref, ref, Usage(5, 40_000, 200, 0, 180), 0.006, time.time(), lifetime_s=300))
        reply = Message("assistant", (Text(ANSWER.format(number)),))
        journal.append(Item("reply", reply, message_tokens(reply)))
    journal.close()


def launch_ms(argv: list[str], env: dict[str, str], repo: Path, marks: list[str], runs: int) -> list[float]:
    """The median time to each mark. A first launch fills the caches and is not counted."""
    times = []
    for _ in range(runs + 1):
        with Terminal(argv, env, repo) as terminal:
            times.append([terminal.shows(mark) * 1000 for mark in marks])
    return [median(column) for column in zip(*times[1:], strict=True)]


def echoes_ms(terminal: Terminal, seconds: float) -> list[float]:
    times, until = [], time.monotonic() + seconds
    for key in itertools.cycle(KEYS):
        times.append(terminal.echo_s(key, key) * 1000)
        time.sleep(0.04)
        terminal.type("\x7f")
        time.sleep(random.uniform(0.04, 0.1))  # so that keys do not keep step with frames
        if time.monotonic() > until:
            break
    return times


def core_share(terminal: Terminal, seconds: float) -> float:
    before = terminal.cpu_s()
    time.sleep(seconds)
    return (terminal.cpu_s() - before) / seconds * 100


def in_use(terminal: Terminal, start_stream: str, streaming: str) -> Figures:
    """Idle first, with the cache countdown running; then while a reply streams."""
    figures = {"idle CPU, %": core_share(terminal, IDLE_S), "idle echo, ms": median(echoes_ms(terminal, 2))}
    terminal.echo_s(start_stream, streaming)
    figures["streaming CPU, %"] = core_share(terminal, 2.5)
    times = echoes_ms(terminal, STREAM_S - 3.5)
    return figures | {"streaming echo, ms": median(times), "streaming echo p95, ms": quantiles(times, n=20)[-1]}


def completion_ms(repo: Path, env: dict[str, str]) -> Figures:
    names = random.Random(1)
    for folder in range(FILES // 100):
        path = repo.joinpath(*names.choices(WORDS, k=3), f"{names.choice(WORDS)}{folder}")
        path.mkdir(parents=True)
        for number in range(100):
            (path / f"{'_'.join(names.choices(WORDS, k=2))}_{number}.py").touch()
    with Terminal(COMMAND, env, repo) as terminal:
        terminal.shows("haiku")
        time.sleep(4)  # the SDK loads
        first = terminal.echo_s("@", ".py") * 1000
        times = []
        for query in QUERIES:
            for size, letter in enumerate(query, 1):
                times.append(terminal.echo_s(letter, f"@{query[:size]}") * 1000)
                time.sleep(0.08)
            terminal.type("\x7f" * (len(query) - 1) + "\x15@")
            time.sleep(2)
    return {"@ first listing, ms": first, "@ a key, ms": median(times), "@ slowest key, ms": max(times)}


def review_ms(repo: Path, env: dict[str, str]) -> Figures:
    repo.mkdir()
    text = "".join(
        f"def work_{number}(clock):\n    return clock.sleep({number})\n" + "\n" * 30 for number in range(HUNKS)
    )
    files = [repo / f"module_{number:03}.py" for number in range(CHANGED_FILES)]
    for file in files:
        file.write_text(text)
    commit = "git init -q && git add -A && git -c user.name=n -c user.email=n@example.com commit -qm start"
    subprocess.run(commit, shell=True, cwd=repo, env=env, check=True)
    for file in files:
        file.write_text(text.replace("sleep", f"wait_{file.stem}"))
    with Terminal(COMMAND, env, repo) as terminal:
        terminal.shows("haiku")
        time.sleep(4)  # the SDK loads
        opened = terminal.echo_s("/diff uncommitted\r", "hunk 1 of") * 1000
        times = []
        for file in files[1:40]:
            time.sleep(0.1)
            times.append(terminal.echo_s("]", f"wait_{file.stem}") * 1000)
    return {"/diff opens, ms": opened, "/diff next file, ms": median(times)}


def plimsoll_figures(repo: Path, env: dict[str, str], runs: int) -> Figures:
    paint, opened = launch_ms(COMMAND, env, repo, ["escribe a task", "auto"], runs)
    save_long_session(repo, env)
    resume, last = [*COMMAND, "--continue"], f"Step {MESSAGES // 2}"
    resumed_paint, shown = launch_ms(resume, env, repo, ["›", last], runs)
    figures = {
        "first paint, ms": paint,
        "session open, ms": opened,
        "resume: first paint, ms": resumed_paint,
        "resume: messages shown, ms": shown,
        "resume / empty, first paint": resumed_paint / paint,
        "resume / empty, session open": shown / opened,
    }
    with Terminal(resume, env, repo) as terminal:
        terminal.shows(last)
        figures["echo p95 while the SDK loads, ms"] = quantiles(echoes_ms(terminal, 1.5), n=20, method="inclusive")[-1]
        terminal.echo_s("hello\r", "FINISHED")
        time.sleep(1)
        return figures | in_use(terminal, "stream, please\r", "Step new 0")


def bare_figures(repo: Path, env: dict[str, str], runs: int) -> Figures:
    argv = [sys.executable, "-c", BARE_APP]
    figures = {"first paint, ms": launch_ms(argv, env, repo, ["escribe a task"], runs)[0]}
    with Terminal(argv, env, repo) as terminal:
        terminal.shows("escribe a task")
        time.sleep(1)
        return figures | in_use(terminal, "\x1bOQ", "Step")


TARGETS = {
    "resume / empty, first paint": 1.5,
    "resume / empty, session open": 1.5,
    "echo p95 while the SDK loads, ms": 50,
    "idle CPU, %": 1,
    "idle echo, ms": 5,
    "streaming CPU, %": 40,
    "streaming echo, ms": 15,
    "@ slowest key, ms": 30,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tui", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="launches to time")
    runs = parser.parse_args().runs
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.handle_error = lambda *ignored: None  # type: ignore[method-assign]  # the client is killed in mid-stream
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="plimsoll-bench-") as name:
        home, repo, large, changed = (Path(name).resolve() / part for part in ("home", "repo", "large", "changed"))
        home.mkdir()
        repo.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        env |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "ANTHROPIC_API_KEY": "not-a-key"}
        env |= {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}"}
        bare = bare_figures(repo, env, runs)
        ours = plimsoll_figures(repo, env, runs) | completion_ms(large, env) | review_ms(changed, env)
    print(f"{'':34}{'Plimsoll':>9}{'bare Textual':>14}{'target':>8}    load {os.getloadavg()[0]:.1f}")
    for figure, value in ours.items():
        beside, target = f"{bare[figure]:.1f}" if figure in bare else "", TARGETS.get(figure)
        print(f"{figure:34}{value:9.1f}{beside:>14}{target or '':>8}{'  missed' if target and value > target else ''}")


if __name__ == "__main__":
    main()
