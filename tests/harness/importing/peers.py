"""Runs the real `claude`, `codex` and `pi` against the fake provider, so that they write logs of their own.

`python -m tests.harness.importing.peers FOLDER` leaves each one's home and repository in FOLDER/NAME. It moves itself
into a network namespace with only loopback first.
"""

import json
import subprocess
import sys
from pathlib import Path

from bench.yardstick.__main__ import isolate
from bench.yardstick.agents import prepare
from tests.fake import Call, FakeProvider, Say, rules, server

FIRST = "Fix the greeting in hello.py.\nNever touch  vendor/ — and keep “naïve” as it is."
SECOND = "Now list the numbers."
THIRD = "What is left to do?"
THOUGHT = "A private line of thought."
SUMMARY = "The greeting was fixed and the numbers were listed."


class Tolerant(FakeProvider):
    """The fake knows only what Plimsoll sends, so it is shown no more than that of the others' requests."""

    def answer(self, raw, headers, dialect):
        body = json.loads(raw)
        body["tools"] = [tool for tool in body.get("tools", ()) if "name" in tool]
        if "input" in body:
            body["input"] = [item for item in body["input"] if "content" in item or "call_id" in item]
        for message in body.get("messages", ()):
            if message["role"] == "system":
                parts = message["content"]
                texts = parts if isinstance(parts, str) else [part for part in parts if part["type"] == "text"]
                message["content"] = texts or "."
        return super().answer(json.dumps(body).encode(), headers, dialect)


def replies(name, repo):
    def shell(command):
        return {
            "claude": Call("Bash", command=command),
            "codex": Call("exec_command", cmd=command),
            "pi": Call("bash", command=command),
        }[name]

    read = {"claude": Call("Read", file_path=str(repo / "hello.py")), "pi": Call("read", path="hello.py")}
    errand = Call("Agent", description="Count", prompt="Count the files.", run_in_background=False)
    return [
        [
            Say("I will look first.", [read.get(name, shell("cat hello.py")), shell("echo side by side")], THOUGHT),
            Say("", shell("echo 'print(\"hello\")' > hello.py; cat missing.txt")),
            "The greeting is fixed.",
        ],
        [
            *[errand, "There is one file."] * (name == "claude"),
            Say("", shell("seq 5000 5400")),
            "Those are the numbers.",
        ],
        ["Nothing is left."],
    ]


def record(name, folder):
    """Three turns, with a pause past the cache's lifetime before the second. Returns what the fake billed."""
    home, repo = folder / "home", folder / "repo"
    repo.mkdir(parents=True)
    (repo / "hello.py").write_text('print("helo")\n')
    subprocess.run(["git", "init", "-q"], cwd=repo, check=True)
    with Tolerant() as fake:
        launch = prepare(name, fake.url, "claude-sonnet-5-6", repo, home)
        start = launch.one_shot + ["-m", "gpt-6.2-sol", "-s", "danger-full-access"] * (name == "codex")
        again = [*start, "resume", "--last"] if name == "codex" else [*start, "--continue"]

        def say(command, text):
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 150}
            done = subprocess.run([*command, text], cwd=repo, env=launch.env, **options)
            assert done.returncode == 0, (done.stdout[-2000:], done.stderr[-2000:], fake.refused)

        first, second, third = replies(name, repo)
        fake.script(*first)
        say(start, FIRST)
        fake.advance(7200)
        fake.script(*second)
        say(again, SECOND)
        if name == "claude":
            fake.script(f"<summary>{SUMMARY}</summary>")
            say(again, "/compact")
        elif name == "codex":
            fake.script(SUMMARY)
            again = [*again, "-c", "model_auto_compact_token_limit=100"]
        fake.script(*third)
        say(again, THIRD)
        return fake.bill


if __name__ == "__main__":
    isolate()
    rules.check = lambda *request: None
    server._DIALECTS["/v1/messages?beta=true"] = "messages"
    root = Path(sys.argv[1])
    print(json.dumps({name: record(name, root / name) for name in sys.argv[2:] or ("claude", "codex", "pi")}))
