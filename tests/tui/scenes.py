"""The main screens, from a session that is written entry by entry, so that every figure is fixed."""

import asyncio
import json

from agent.messages import Message, Text, Thinking, ToolCall, ToolResult
from agent.model import CacheRules, Model, Price, Rates, Usage
from agent.tool import ToolSpec
from harness.events import Option, Question, Show
from harness.log.entries import Charge, Item, Notice, Pin, Prompt, Rewrite, Tally, TurnEnded
from harness.log.records import TITLE, TODOS
from harness.log.tokens import message_tokens
from harness.session.interface import FileDiff

NOW = 1_800_000_000.0
PRICE = Price(Rates(2, 10, 0.1, 2.5, 4))
MODEL = Model(
    "anthropic", "claude-sonnet-5-6", "messages", 200_000, 64_000, price=PRICE, cache=CacheRules("markers", 300)
)
DIFF = """\
--- a/src/retry.py
+++ b/src/retry.py
@@ -39,4 +39,4 @@
     for attempt in range(tries):
         delay = backoff(attempt)
-        time.sleep(delay)
+        await clock.sleep(delay)  # "virtual" in tests
     raise GaveUp(tries)
"""
ANSWER = """\
## The test raced the wall clock

`retry()` slept for real, so a **slow machine** missed the deadline. It now uses the injected clock:

```python
async def retry(call, *, tries=3, clock=SYSTEM):
    return await call()  # unchanged for callers
```

| Test | Before | After |
|---|--:|--:|
| test_backoff | 2.1 s | 4 ms |
| test_give_up | flaky | 3 ms |

- The public API is as it was.
- See [the guide](https://example.com/clocks) for *why*.
"""
APPROVAL = (
    Option("once", "Allow once"),
    Option("always", "Always allow", "edit(src/**) in this workspace", kind="always"),
    Option("no", "Refuse", asks="what to do instead (optional)", kind="no"),
)


def reply(session, *blocks, miss=None):
    step, size = session.history.branch.last_step, session.window.estimate
    read = step.usage.prompt if step and not miss else 0
    usage = Usage(0, min(read, size), size - min(read, size), output=120)
    sent = len(session.history.branch.items)
    session.append(
        Charge("step", MODEL.ref, MODEL.id, usage, PRICE.dollars(usage), NOW - 48, sent, size, 300, miss=miss)
    )
    message = Message("assistant", blocks)
    session.append(Item("reply", message, message_tokens(message)))


def step(session, name, title, source, tokens, text="text", *, error=False, miss=None, **more):
    call = ToolCall(f"call_{session.history.last_id}", name, json.dumps({"path": title}))
    reply(session, call, miss=miss)
    session.append(Item(source, Message("user", (ToolResult(call.id, text, error),)), tokens, title, **more))


def work(session):
    tools = (ToolSpec("read", "Read a file. " * 300, {}),)
    session.append(Pin(MODEL, 200_000, ("You are a coding agent. " * 200,), tools, "standard"))
    prompt = session.append(Prompt("fix the flaky retry test, and keep the public API"))
    session.append(Item("user", Message("user", (Text(prompt.text),)), 14, prompt=prompt.id))
    plan = [("Reproduce the failure", "done"), ("Use the injected clock", "active"), ("Run the whole suite", "pending")]
    session.record(TODOS, [{"text": text, "status": status} for text, status in plan])
    reply(session, Thinking("A test that fails only sometimes suggests timing."), Text("I'll read the code first."))
    step(session, "read", "src/retry.py", "file", 24_000, "import time\n\ndef retry(call):\n    pass", summary="1–212")
    step(session, "read", "src/retry.py", "file", 40, summary="unchanged, already in view", saved=24_000)
    output = "collected 48 items\nFAILED tests/test_retry.py::test_give_up\n1 failed, 47 passed in 4.10s"
    pointer = session.store.put(output, "bash pytest -q").pointer
    summary = "exit 1 · 4.1 MB stored as out:1"
    step(session, "bash", "pytest -q", "output", 17_000, output, error=True, summary=summary, pointer=pointer)
    step(session, "task", "find callers of backoff()", "report", 3_900, summary="fast · 18k · $0.004")
    session.append(Notice("Cache miss: it expired after 12 minutes, for $0.11 extra.", topic="miss"))
    step(session, "edit", "src/retry.py", "output", 90, summary="+1 −1", diff=DIFF, miss="expired")


async def start(ui):
    await ui.sees("opus")
    await ui.type("find the deadlock in the pool")


async def calls(ui):
    work(ui.session)


async def answer(ui):
    work(ui.session)
    reply(ui.session, Text(ANSWER))


async def receipt(ui):
    work(ui.session)
    summary = Item("checkpoint", Message("user", (Text("## Goal\nFix the flaky test."),)), 2_100, id=900)
    left = {"output": 17_090, "file": 24_040}
    ui.session.append(
        Rewrite("checkpoint", (summary,), 167_200, 31_000, 0.142, "out:2", left, "the line", ("Tests use pytest.",))
    )
    ui.session.emit(Show("read    $0.021   14%\nwrite   $0.108   72%\noutput  $0.021   14%", "Cost"))


async def approval(ui):
    work(ui.session)
    question = Question(
        "Allow edit src/retry.py?", APPROVAL, "The mode is ask.", DIFF, "diff", call_id="1", agent="fix-1"
    )
    ui.session.spawn(ui.session.ask(question))
    await ui.sees("Allow once")


async def command(ui):
    work(ui.session)
    body = 'git push origin main && echo "done \x1b[2K"'
    ui.session.spawn(
        ui.session.ask(Question("Run this?", APPROVAL, "It uses the network.", body, "command", call_id="1"))
    )
    await ui.sees("Allow once")
    await ui.press("3")


async def picker(ui):
    work(ui.session)
    options = tuple(Option(str(n), f"message {n}", f"{n % 7} files changed since") for n in range(300))
    ui.session.spawn(ui.session.ask(Question("Go back to before which message?", options)))
    await ui.sees("300 of 300")
    await ui.type("age 12")


async def menu(ui):
    work(ui.session)
    await ui.type("/them")


async def inspector(ui):
    work(ui.session)
    await ui.send("/context")
    await ui.sees("so far")
    await ui.type("s ")


async def pager(ui):
    work(ui.session)
    await ui.send("/open out:1")
    await ui.sees("out:1: bash")
    await ui.type("/failed")
    await ui.until(lambda: "searching" not in ui.screen)


async def resume(ui):
    await answer(ui)
    ui.session.record(TITLE, "Flaky retry test")
    await ui.send("/resume")
    await ui.sees("open now")


async def themes(ui):
    work(ui.session)
    await ui.send("/theme")
    await ui.sees("type to filter")


async def keys(ui):
    await ui.type("?")
    await ui.sees("Keys")


async def meters(ui):
    work(ui.session)
    await ui.send("/meters")
    await asyncio.sleep(0)


async def review(ui):
    async def changes(scope):
        old = "def retry(call, tries=3):\n    for attempt in range(tries):\n        time.sleep(backoff(attempt))\n"
        new = old.replace("time.sleep", "await clock.sleep").replace("def", "async def")
        return [
            FileDiff("docs/logo.png", "", "", "binary"),
            FileDiff("src/retry.py", old, new, added=2, removed=2),
            FileDiff("tests/test_clock.py", None, "import clock\n", added=1),
        ]

    work(ui.session)
    ui.main.session.changes = changes
    await ui.send("/diff")
    await ui.sees("binary")
    await ui.type("]jjcand the callers?")
    await ui.press("enter")
    await ui.sees("1 comment")


async def tally(ui):
    work(ui.session)
    diff = DIFF + DIFF.replace("retry.py", "pool.py")
    step(ui.session, "bash", "sed -i s/time/clock/ src/*.py", "output", 20, "(no output)", summary="exit 0", diff=diff)
    ui.session.append(TurnEnded("done", tally=Tally(2, 2, 2, 0.24)))


async def checklist(ui):
    work(ui.session)
    files = tuple(Option(f"{n}", f"src/module_{n}.py", "+1 −1", kind="no" if n == 1 else "yes") for n in range(12))
    options = (Option("yes", "Go ahead"), Option("no", "Cancel", kind="no"))
    ui.session.spawn(ui.session.ask(Question("Undo the last turn?", options, "", DIFF, "diff", checklist=files)))
    await ui.sees("11 of 12")


SCENES = (
    review,
    tally,
    checklist,
    start,
    calls,
    answer,
    receipt,
    approval,
    command,
    picker,
    menu,
    inspector,
    pager,
    resume,
    themes,
    keys,
    meters,
)
