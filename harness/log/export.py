"""A session as Markdown. Outside text goes in fences, so that it stays text wherever the file is shown."""

from collections.abc import Iterable

from agent.fences import fence_for, fenced
from agent.figures import show_tokens
from agent.text import one_line, plain
from harness.log.entries import Entry, Item, Notice, Rewrite
from harness.log.history import History


def export_markdown(history: History) -> str:
    model = _code(history.pin.model.ref if history.pin else "none")
    return f"# Plimsoll session\n\nModel: {model}\n\n{as_markdown(history, history.branch.entries)}"


def as_markdown(history: History, entries: Iterable[Entry]) -> str:
    parts = []
    for entry in entries:
        match entry:
            case Item(source="user"):
                prompt = history.prompts.get(entry.prompt)
                parts.append("## You\n\n" + _fenced(prompt.text if prompt else entry.message.text))
            case Item(source="reply") if entry.message.text:
                parts.append("## Plimsoll\n\n" + _inert(plain(entry.message.text)))
            case Item() if entry.source not in ("reply", "note"):
                result = entry.message.result
                call = result and history.calls.get(result.call_id)
                body = _fenced(entry.diff, "diff") if entry.diff else _fenced(entry.message.text)
                parts.append(f"{_code(f'{call.name if call else entry.source} {entry.title}')}\n\n{body}")
            case Rewrite():
                parts.append(f"*{entry.reason}: {show_tokens(entry.before)} → {show_tokens(entry.after)} tokens*")
            case Notice():
                parts.append(_code(entry.text))
    return "\n\n".join(parts) + "\n"


def _fenced(text: str, language: str = "text") -> str:
    return fenced(plain(text).rstrip(), language)


def _code(text: str) -> str:
    text = one_line(text, 300)
    return f"{fence_for(text, 1)} {text} {fence_for(text, 1)}"


def _inert(markdown: str) -> str:
    """A reply keeps its Markdown, unless that holds HTML or an image, which a viewer would run or fetch."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(markdown + "\n\n---")
    kinds = {inner.type for token in tokens for inner in (token, *(token.children or ()))}
    closed = tokens[-1].type == "hr"  # an open fence would swallow the next one and set its text free
    return markdown if closed and not kinds & {"html_block", "html_inline", "image"} else _fenced(markdown, "markdown")
