"""What the scripted model says and calls. It takes offsets and pointers from the real results that it is sent."""

import re
from collections.abc import Generator
from typing import NamedTuple

from agent.messages import Json

FIRST_MESSAGE = "check.py fails. Find out why and fix it, and don't change any function's signature."
SECOND_MESSAGE = "Which files did that change?"
THIRD_MESSAGE = "Back from a coffee. Are any fresh-water ports too shallow for our ships?"
CHECK = "python -B check.py"
AFTERWARDS = "I am only a script, so I cannot answer that. Try `/context`, `/cost` or `/diff`, or leave with `/exit`."
SUMMARY = """\
## Request
Fix check.py without changing signatures; then look for fresh-water ports that are too shallow.
## Errors and fixes
capacity() in loading.py added the fresh-water allowance. It now subtracts it, and check.py passes.
## Next step
Compare the depths in ports.py with the draughts in ships.py."""


class ScriptedReply(NamedTuple):
    text: str
    calls: tuple[tuple[str, Json], ...] = ()


Script = Generator[ScriptedReply, str, None]  # each line is answered with the text of its results


def _todo(*statuses: str) -> tuple[str, Json]:
    texts = ("Reproduce the failure", "Find the cause", "Fix it and check")
    return "todo", {"items": [{"text": text, "status": status} for text, status in zip(texts, statuses, strict=True)]}


def _next_page(path: str, results: str) -> tuple[str, Json]:
    offset = re.findall(r"offset=(\d+), limit", results)
    return "read", {"path": path, "offset": int(offset[-1]) if offset else 1}


def main_agent() -> Script:
    results = yield ScriptedReply(
        "I'll run the check first. Its output is big, so it is **stored whole**; I get head, tail and a pointer.",
        (_todo("active", "pending", "pending"), ("bash", {"command": CHECK})),
    )
    pointer = re.findall(r"out:\d+", results)[:1] or ["."]
    yield ScriptedReply(
        "The pointer works like a path, so I can search it without running anything again.",
        (("grep", {"pattern": "FAILED", "path": pointer[0]}), ("read", {"path": "loading.py"})),
    )
    yield ScriptedReply(
        "Is the data wrong? `ships.py` is long, so the read is **paged**. Watch the window fill.",
        (_todo("done", "active", "pending"), ("read", {"path": "ships.py"})),
    )
    yield ScriptedReply(
        "The data is fine. A **subagent** can find the callers in a fresh, cheaper context, and I get only its report.",
        (("task", {"agent": "explore", "brief": "Find the callers of capacity() and can_load()."}),),
    )
    yield ScriptedReply(
        "One more look at `loading.py`. It has not changed, so this re-read is a **stub**.",
        (("read", {"path": "loading.py"}),),
    )
    fix = {"old": "tonnes *= 1 + FRESH_WATER_ALLOWANCE", "new": "tonnes *= 1 - FRESH_WATER_ALLOWANCE"}
    results = yield ScriptedReply(
        "A hull floats deeper in fresh water, so the allowance must come off the capacity.",
        (("edit", {"path": "loading.py", "edits": [fix]}), ("bash", {"command": f"{CHECK} | tail -1"})),
    )
    outcome = re.findall(r"\d+ passed, \d+ failed", results)[-1:] or ["no result"]
    yield ScriptedReply("", (_todo("done", "done", "done"),))
    yield ScriptedReply(f"Fixed in `loading.py:11`: the allowance was added, not subtracted. `check.py`: {outcome[0]}.")

    yield ScriptedReply(
        "Only `loading.py`. That work was finished, so it has **folded** into a short record, and each step costs less."
    )

    results = yield ScriptedReply(
        "With refreshing off, the cache expired in those ten minutes. That **miss** is named and priced above.",
        (("read", {"path": "ports.py"}),),
    )
    for words in ("On to the next page.", "And the last."):
        results = yield ScriptedReply(words, (_next_page("ports.py", results),))
    yield ScriptedReply(
        "The ships' draughts take the window to the checkpoint line.", (("read", {"path": "ships.py"}),)
    )
    yield ScriptedReply(
        "The window crossed the line, so there was a **checkpoint**. Your messages were carried word for word.",
        (("grep", {"pattern": r'"fresh", "depth": 8\}', "path": "ports.py"}),),
    )
    yield ScriptedReply(
        "Yes: the berths above have 8 m of fresh water, and many of the ships draw more.\n\n"
        "That is the demo. Try `/context`, `/cost` or `/diff`, then `/exit` and run `plimsoll` in a repository."
    )


def subagent() -> Script:
    yield ScriptedReply("", (("grep", {"pattern": r"capacity\(|can_load\("}),))
    yield ScriptedReply("", (("read", {"path": "voyage.py"}), ("read", {"path": "ports.py"})))
    yield ScriptedReply(
        "`capacity` is called by `can_load` (loading.py:16) and check.py. `can_load` has one caller, voyage.py:7."
    )
