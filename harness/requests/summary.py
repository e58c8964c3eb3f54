"""The part of a checkpoint that the model writes, and what stands in when it does not."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agent.provider import ProviderError, Reply
from agent.text import one_line
from harness.cost.totals import totals_of
from harness.log.entries import Item
from harness.log.history import Branch, size_of, steps_of, without_thinking
from harness.log.journal import Journal
from harness.log.records import IMPORTED
from harness.log.tokens import text_tokens
from harness.requests.building import adopt_limit, build_request
from harness.requests.sender import Sender
from harness.window.gate import Gate, make_item
from harness.window.images import images_of, without_images
from harness.window.shrink import shrunk
from harness.window.size import Window

# None for the request, the constraints or the list of changed files, which code carries word for word.
HEADINGS = "Findings, Decisions, Tried and failed, Done, Still to do, Next step"
INSTRUCTION = (
    "[Plimsoll] Write a checkpoint now, and call no tool. It will replace the history above, so that you can carry on "
    "from it. The user's messages, the rules, the to-do list, the names of changed files and the newest steps are "
    "kept for you; do not copy them. "
    "Keep exact paths, names, commands, error texts and out: pointers. The definitions that you name under Next step "
    "are shown to you again. "
    "Use at most {words} words, under these ## headings: " + HEADINGS + "."
)
REMEMBER = (
    " If you learnt lasting facts about this project that a later session would need, such as how to run its tests, "
    "end with ## Remember and up to five one-line bullets."
)
LISTED = "## Latest calls (listed by the harness; no summary was written)"
UNUSABLE = "the model wrote no usable summary, so it was made without one"
CALLS_LISTED = 40
LAST_WORDS_CHARACTERS = 600  # a paragraph, which mostly says what was to come next
MOST_FACTS, FACT_CHARACTERS = 5, 300  # as REMEMBER asks; every later session pays for them
AFTER_OVERFLOW = 0.6  # of the usual stage, for one more try before doing without the model
WORDS_PER_TOKEN = 0.35  # summaries are thick with paths and code, and one that overruns is cut


class Summary(NamedTuple):
    text: str
    facts: tuple[str, ...] = ()
    lack: str = ""  # why the model did not write it


async def write_summary(
    journal: Journal, gate: Gate, sender: Sender, focus: str, *, remember: bool = False, after_overflow: bool = False
) -> Summary:
    """The warm prefix and one last message. What does not fit one request follows in stages."""
    window, history = gate.window, gate.history
    if history.latest(IMPORTED) and not totals_of(history).step and (after_overflow or window.tokens > window.line):
        return _fallback(history.branch, "", "the imported history was cut to fit this window, with no request")
    budget = window.budgets.kept_summary.of(window.size)
    instruction = summary_instruction(window, remember) + (f" The user asks you to focus on: {focus}" if focus else "")
    unread, text, caution = steps_of(history.branch.items), "", 1.0
    while unread:
        spare = history.hard_limit - budget - window.budgets.margin.of(window.size) // 2
        room = window.allowance(int(spare * caution)) - history.prefix - text_tokens(instruction)
        stage, rest = await _next_stage(gate, unread, text, room)
        sent = history.prefix + size_of(stage) + text_tokens(instruction)
        try:
            request = build_request(window, stage, "checkpoint", instruction, after_overflow=after_overflow)
            answer = usable_text(await sender.complete(request, lambda delta: None))
        except ProviderError as error:
            if error.in_bytes and any(map(images_of, stage)):
                unread = [[without_images(gate.store, item) for item in step] for step in unread]
                continue
            if error.kind == "overflow" and adopt_limit(journal, error, sent):
                continue
            if error.kind == "overflow" and caution == 1:  # the limit was known, so the estimate was too low
                caution = AFTER_OVERFLOW
                continue
            if error.kind not in ("overflow", "history", "image", "invalid", "refused", "degenerate"):
                raise  # an outage is no reason to settle for less: the history stays, for another try
            answer = None
        if answer is None:
            return _fallback(history.branch, text)
        unread, text = rest if len(rest) > 1 else [], answer  # the newest step stays in the window anyway
    return read_summary(text, remember) or _fallback(history.branch, "")


def summary_instruction(window: Window, remember: bool) -> str:
    words = int(window.budgets.kept_summary.of(window.size) * WORDS_PER_TOKEN)
    return INSTRUCTION.format(words=words) + (REMEMBER if remember else "")


def read_summary(text: str, remember: bool) -> Summary | None:
    body, *tail = re.split(r"(?im)^#+ *remember:? *$", re.sub(r"</?summary>", "", text), maxsplit=1)
    found = re.findall(r"(?m)^ *[-*] +(\S.*)$", tail[0]) if tail and remember else []
    facts = tuple(one_line(fact, FACT_CHARACTERS) for fact in found[:MOST_FACTS])
    return Summary(body.strip(), facts) if body.strip() else None


async def _next_stage(
    gate: Gate, steps: list[list[Item]], so_far: str, room: int
) -> tuple[list[Item], list[list[Item]]]:
    stage = [make_item("checkpoint", f"[Plimsoll] Your checkpoint of the history so far:\n{so_far}")] if so_far else []
    room -= size_of(stage)
    for count, step in enumerate(steps):
        step = without_thinking(step) if so_far else step
        size = size_of(step)
        if size > room and count:
            return stage, steps[count:]
        if size > room:
            step = [await shrunk(gate, item, max(room, 0) // len(step)) for item in step]
            return stage + step, steps[1:]
        stage, room = stage + step, room - size
    return stage, []


def usable_text(reply: Reply) -> str | None:
    text = reply.message.text.strip()
    # Words beside a call, such as "let me look first", are no summary, unless they have its headings.
    usable = reply.stop == "end" and text and (not reply.message.calls or "## " in text)
    return text if usable else None


def _fallback(branch: Branch, so_far: str, lack: str = UNUSABLE) -> Summary:
    """The latest summary that the model did write, and what happened last. The gate cuts it to fit."""
    earlier = next((item.message.text for item in branch.items if item.kind == "summary"), "")
    earlier = so_far or earlier.partition(LISTED)[0].partition("\n")[2]
    return Summary(f"{earlier}\n{without_model(branch.all_items)}".strip(), lack=lack)


def without_model(items: Sequence[Item]) -> str:
    """The latest calls and the last words."""
    names = {call.id: call.name for item in items for call in item.message.calls}
    calls = [
        f"- {names.get(item.message.result.call_id)} {one_line(item.title)} {item.summary}".rstrip()
        for item in items
        if item.message.result
    ]
    words = next((item.message.text for item in reversed(items) if item.source == "reply" and item.message.text), "")
    parts = [LISTED, *calls[-CALLS_LISTED:]]
    return "\n".join([*parts, f"## Your last words\n{one_line(words, LAST_WORDS_CHARACTERS)}" if words else ""]).strip()
