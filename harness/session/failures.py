"""Any failure as one line for a person. A fault of our own also leaves its traceback beside the log."""

import contextlib
import traceback
from collections.abc import Awaitable

from agent.provider import ProviderError
from agent.text import one_line
from harness.errors import UserError
from harness.events import EventBus, Show
from harness.log.journal import Journal
from harness.paths import private_opener
from harness.secrets.masker import without_keys

TRACEBACKS = "tracebacks.txt"


def explain(error: BaseException, journal: Journal) -> str:
    if isinstance(error, UserError | ProviderError | OSError):
        return str(error)
    trace = without_keys("".join(traceback.format_exception(error)).encode(errors="replace"), journal.secrets())
    said = without_keys(str(error).encode(errors="replace"), journal.secrets()).decode()
    line = f"Plimsoll has a bug: {type(error).__name__}: {one_line(said, 200)}"
    path = journal.path.with_name(TRACEBACKS)
    with contextlib.suppress(OSError):
        with open(path, "ab", opener=private_opener) as file:
            file.write(trace)
        line += f". The traceback is in {path}"
    return f"{line}."


async def reporting(work: Awaitable[None], journal: Journal, events: EventBus) -> None:
    try:
        await work
    except Exception as error:
        events.emit(Show(explain(error, journal), level="error"))
