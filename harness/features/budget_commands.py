"""/stored, /budgets and /tokenizer: what the gate has kept out, and how it counts."""

from functools import partial

from agent.figures import counted, show_tokens
from harness.events import Show
from harness.session.commands import Command
from harness.session.session import Session
from harness.window.tokenizer import download_vocabulary, has_vocabulary

BUDGET_SOURCES = {
    "read": ("file", "user", "attachment"),
    "result": ("output",),
    "report": ("report",),
    **dict.fromkeys(("step", "rules", "memory", "kept_messages", "kept_summary", "kept_steps", "kept_files"), ()),
}


async def _stored(session: Session, argument: str) -> None:
    lines = [f"{value.label} from {value.origin}" for value in session.store.values.values()]
    session.emit(Show("\n".join(lines) or "Nothing is stored yet.", f"Stored in {session.store.folder}"))


async def _budgets(session: Session, argument: str) -> None:
    window = session.history.window or session.settings.window or session.settings.budgets.window
    cut = [item for item in session.history.originals.values() if item.saved]
    rows = []
    for name, sources in BUDGET_SOURCES.items():
        hit = [item.saved for item in cut if item.source in sources]
        used = f"saved {show_tokens(session.history.scaled(sum(hit)))} in {counted(len(hit), 'item')}" if hit else ""
        rows.append(f"{name:14} {show_tokens(getattr(session.settings.budgets, name).of(window)):>6}  {used}")
    session.emit(Show("\n".join(rows), f"Budgets in tokens, for a {show_tokens(window)} window"))


async def _tokenizer(session: Session, argument: str) -> None:
    reason = "3.6 MB, from OpenAI's public storage. Long reads and /context then get more exact token counts."
    if not has_vocabulary() and await session.events.confirm("Download tiktoken's vocabulary?", "Download", reason):
        await download_vocabulary()
    session.emit(Show(f"Token counts use {'tiktoken' if has_vocabulary() else 'a built-in estimate'}."))


def install(session: Session) -> None:
    for command in (
        Command("stored", "List stored outputs", partial(_stored, session)),
        Command("budgets", "Show each budget and what it has kept out", partial(_budgets, session)),
        Command("tokenizer", "Download the vocabulary for sharper token counts", partial(_tokenizer, session)),
    ):
        session.commands.add(command)
