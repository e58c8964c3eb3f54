"""The working set: what stays in view when the steps that showed it leave. Folds and checkpoints choose it alike."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from agent.tool import ToolError
from harness.log.entries import Item
from harness.log.history import Branch, History
from harness.log.records import TODOS
from harness.window.gate import Gate, make_item
from harness.window.names import most_used
from harness.window.need import FILES_LOOKED_AT, Cue, Part, Use, is_named, is_skill, needed_parts, recent_uses
from harness.window.rereads import view_lines
from harness.window.shrink import SMALLEST_ITEM, shrunk
from tools.encoding import decode_text, is_binary
from tools.read import read_page
from tools.syntax import PARSED_BYTES
from tools.threads import perform
from tools.workspace import Workspace

LEAST_NEED = 0.4  # below this, reading a part again if it is wanted costs less than carrying it
MOST_FILES = 12  # the room runs out first, unless the parts are very small
MOSTLY = 0.6  # of a file
CITED = 0.5  # the weight of the last answer and of a failure, beside what the user asks for
PROMISED = 4.0  # the weight of a summary's next step: the model was told that it would see what that names
RECENT = 0.5  # the weight of a step below which its result is no longer the matter in hand
PAGE_FRAME = 20  # tokens; a page's header
GAP_LINES = 8  # parts that are this near become one page
RESULTS_SHARE = 3  # the latest failure and reports take at most a third of the room
NAMES_SHARE = 30  # and the names a thirtieth: about 2,000 characters, which in real sessions hold those that recur
ONE_LINE_FAILURE = 2  # lines, with that of the exit code
_BEFORE_PROGRAM = re.compile(r"^(?:cd [^;&]+[;&]+\s*|\w+=\S*\s+)+")
_LOOKING = frozenset({"cat", "diff", "find", "grep", "head", "ls", "rg", "sed", "tail", "wc"})  # exit 1 is an answer
_NEXT_STEP = re.compile(r"^\W*Next step\b(.*?)(?=^#|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
FILES_HEAD = "Next are the parts of files that you are likely to need, as they are now. Read any other before you edit."


async def working_set(
    gate: Gate, workspace: Workspace, in_view: Sequence[Item], state: str, room: int, summary: str = ""
) -> list[Item]:
    """`in_view` is the rest of the new window. All but `state`, which is always told, keeps within `room`."""
    history = gate.history
    uses = recent_uses(history)
    failure = _latest_failure(history, uses)
    cues = [*_cues(history.branch, uses), Cue(failure.message.text if failure else "", CITED)]
    cues += [Cue(summary, CITED), *(Cue(text, PROMISED) for text in _NEXT_STEP.findall(summary))]
    kept = await _results(gate, failure, uses, in_view, room // RESULTS_SHARE)
    for_names = room // NAMES_SHARE
    room -= for_names + sum(item.tokens for item in kept)
    files = await perform(lambda: _files(gate, workspace, uses, cues))
    parts = await perform(lambda: needed_parts(history, files, uses, cues))
    unseen = list(_not_in_view(history, in_view, files, parts))
    pages = await _pages(gate, workspace, _chosen(unseen, room))
    names = await perform(lambda: most_used(uses, [*in_view, *kept, *pages], str(workspace.root), for_names))
    opening = "\n".join(item.message.text for item in itertools.takewhile(lambda each: each.source == "note", in_view))
    lines = [line for line in state.split("\n") if f"[Plimsoll] {line}" not in opening.split("\n")]
    lines += [f"Names most used: {' '.join(names)}" if names else "", FILES_HEAD if pages else ""]
    head = make_item("fold", "\n".join(["[Plimsoll] State:", *filter(None, lines)]))
    return [replace(item, kind="working_set") for item in (*kept, replace(head, title="state"), *pages)]


async def _results(
    gate: Gate, failure: Item | None, uses: Sequence[Use], in_view: Sequence[Item], room: int
) -> list[Item]:
    """The latest failure, cut if need be, and subagents' recent reports, which were dear to make."""
    reports = (item for item, weight in uses if item.source == "report" and weight >= RECENT)
    shown, kept = {item.id for item in in_view}, []
    for item in (*filter(None, [failure]), *reports):
        if item.id not in shown and room >= (SMALLEST_ITEM if item is failure else item.tokens):
            about = "The latest failure" if item is failure else "A recent report"
            text = (await shrunk(gate, item, room)).message.text
            kept.append(
                replace(make_item(item.source, f"[Plimsoll] {about}, of {item.title}:\n{text}"), title=item.title)
            )
            room -= kept[-1].tokens
    return kept


def _cues(branch: Branch, uses: Sequence[Use]) -> Iterator[Cue]:
    """The open to-do items, what the user has said since the last answer, and that answer."""
    yield Cue("\n".join(todo.text for todo in branch.latest(TODOS) or () if todo.status != "done"))
    asked = False
    for item, _ in uses:
        if item.source == "user":
            asked = True
            yield Cue(item.message.text)
        elif item.source == "reply" and not item.message.calls:
            yield Cue(item.message.text, CITED)
            return
        elif item.source == "reply" and not asked:
            yield Cue(item.message.text, CITED * CITED)


def _latest_failure(history: History, uses: Sequence[Use]) -> Item | None:
    """The output of the last command that failed, unless it has worked since, or its program has after a change.

    A failure of one line is in the record already.
    """
    passed, passed_after_a_change = set[str](), set[str]()
    for item, weight in uses:
        result = item.message.result
        call = history.calls.get(result.call_id) if result else None
        if weight < RECENT:
            break
        if result and call and call.name in ("bash", "job") and _program(item.title) not in _LOOKING:
            if not result.is_error:
                passed.add(item.title)
            elif item.summary and len(result.text.splitlines()) > ONE_LINE_FAILURE and item.title not in passed:
                return None if _program(item.title) in passed_after_a_change else item
        if item.changes:
            passed_after_a_change = set(map(_program, passed))
    return None


def _program(command: str) -> str:
    return next(iter(_BEFORE_PROGRAM.sub("", command).split()), "")


def _files(gate: Gate, workspace: Workspace, uses: Sequence[Use], cues: Sequence[Cue]) -> dict[str, list[str]]:
    """The lines of files that the model has read or edited, and still may. A new link could lead where it may not."""
    paths = [path for path in gate.history.branch.seen if is_skill(path) or any(is_named(path, c.text) for c in cues)]
    for item, _ in uses:
        paths += [item.view.path] if item.view and item.source != "attachment" else []
        paths += [change.path for change in item.changes if change.path in item.paths]
    allowed = (Path(path) for path in dict.fromkeys(paths) if os.path.realpath(path) == path)
    texts = ((path, _text_of(path)) for path in allowed if path.parent != gate.store.folder and workspace.is_open(path))
    present = ((str(path), text.removesuffix("\n").split("\n")) for path, text in texts if text)
    return dict(itertools.islice(present, FILES_LOOKED_AT))


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size <= PARSED_BYTES and not is_binary(data := path.read_bytes()):
            return decode_text(data)
    return ""


def _not_in_view(
    history: History, in_view: Sequence[Item], files: dict[str, list[str]], parts: list[Part]
) -> Iterator[Part]:
    shown: dict[str, set[str]] = {path: set() for path in files}
    known: dict[int, list[str]] = {}
    for item in in_view:
        if item.view and item.view.path in files:
            shown[item.view.path].update(view_lines(history, item, known))
    for part in parts:
        lines = files[part.path][part.first - 1 : part.last]
        if not shown[part.path].issuperset(line for line in lines if line.strip()):
            yield part


def _chosen(parts: list[Part], room: int) -> list[Part]:
    """Whole parts, as many as fit, joined where they meet. The most needed file comes last, nearest to the work.

    A file's vague parts come all together or not at all, since any few of them would be an arbitrary few. One that
    is mostly chosen stays whole if there is room, since an edit may well run across a gap.
    """
    groups: dict[Part | str, list[Part]] = {}
    for part in parts:
        if part.need >= LEAST_NEED:
            groups.setdefault(part.path if part.vague else part, []).append(part)
    by_file: dict[str, list[Part]] = {}
    for group in groups.values():
        path, size = group[0].path, _size(group)
        if size <= room and (path in by_file or len(by_file) < MOST_FILES):
            by_file.setdefault(path, []).extend(group)
            room -= size
    for path, own in by_file.items():
        rest = [part for part in parts if part.path == path and part not in own]
        if (size := _size(rest)) <= room and _size(own) >= MOSTLY * (_size(own) + size):
            own += rest
            room -= size
    joined: list[Part] = []
    for own in reversed(by_file.values()):
        for part in sorted(own, key=lambda part: part.first):
            if joined and joined[-1].path == part.path and part.first - joined[-1].last <= GAP_LINES:
                joined[-1] = joined[-1]._replace(last=part.last)
            else:
                joined.append(part)
    return joined


def _size(parts: list[Part]) -> int:
    return sum(part.tokens + PAGE_FRAME for part in parts)


async def _pages(gate: Gate, workspace: Workspace, parts: list[Part]) -> list[Item]:
    pages, most = [], gate.window.allowance(gate.window.budgets.read)
    for _, path, first, last, *_ in parts:
        with contextlib.suppress(ToolError, OSError):
            page = read_page(workspace, Path(path), first, last - first + 1)
            item = await gate.page(replace(page, outline=None), [], most)
            pages.append(replace(item, title=page.name))
    return pages


def with_working_set(steps: list[Item], kept: list[Item]) -> list[Item]:
    """After the steps, since it shows files as they left them; and before a message that is still to be answered."""
    end = max(
        (at + 1 for at, item in enumerate(steps) if item.source in ("reply", "fold") or item.message.result), default=0
    )
    return [*steps[:end], *kept, *steps[end:]]
