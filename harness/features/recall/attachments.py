"""Puts the files that a message names into the window, just ahead of it and within one budget."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from agent.messages import ToolCall
from agent.serialize import to_json
from agent.tool import Output, Page, ToolError
from harness.errors import UserError
from harness.events import Show
from harness.features.recall.library import Library
from harness.features.recall.mentions import locate, mentioned, pasted_images
from harness.features.recall.views import view_of
from harness.log.entries import Item, Prompt
from harness.log.history import size_of
from harness.log.records import TO_ATTACH, AttachedDocument
from harness.session.commands import Command
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.threads import perform

SMALLEST_VIEW = 250  # tokens; less would be all framing
QUICK_CHARACTERS = 10_000  # a longer message is searched for paths off the event loop


class Attachments:
    def __init__(self, session: Session, library: Library, denied: Callable[[Path], bool]) -> None:
        self._session, self._library, self._denied = session, library, denied

    async def command(self, argument: str) -> None:
        session, waiting = self._session, self._waiting()
        if not argument:
            lines = [f"{each.name}: {'open' if each.open else 'closed'}" for each in self._library.documents]
            lines += [f"{session.workspace.name(path)}: will be sent with your next message" for path in waiting]
            session.emit(Show("\n".join(lines) or "No document is attached. Use /attach PATH, or @PATH.", "Attached"))
            return
        if (path := locate(argument, session.root) or locate(argument.removeprefix("@"), session.root)) is None:
            raise UserError(f"{argument} does not exist.")
        session.record(TO_ATTACH, [str(each) for each in dict.fromkeys([*waiting, path])])
        session.emit(Show(f"{session.workspace.name(path)} will be sent with your next message."))

    async def attach(self, prompt: Prompt) -> Sequence[Item]:
        session, text, waiting = self._session, prompt.text, self._waiting()
        named, images = await perform(
            lambda: (mentioned(text, session.root), pasted_images(text, session.root)),
            slow=len(text) > QUICK_CHARACTERS,
        )
        paths = []
        for path in dict.fromkeys([*waiting, *named, *images]):
            try:
                await self._check(path, chosen=path in waiting or path in images)
                paths.append(path)
            except ToolError as error:
                self._failed(path, error)
        items = await self._views(paths) if paths else []
        if waiting:
            session.record(TO_ATTACH, [])
        return items

    async def note_use(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        if invocation.tool.name == "read":
            self._library.use(str(next(iter(invocation.effects.reads), invocation.arguments.path)))
        return result

    async def _views(self, paths: list[Path]) -> list[Item]:
        """The small ones are served first, and leave what they do not need to the large ones."""
        session, characters = self._session, self._library.limits[0]
        newest = itertools.takewhile(lambda item: item.source == "attachment", reversed(session.history.branch.items))
        room = session.window.allowance(session.settings.budgets.step) - size_of(newest)
        fitting = max(1, room // SMALLEST_VIEW)
        shown = paths if len(paths) <= fitting else paths[: max(1, fitting - 1)]
        room -= SMALLEST_VIEW * (len(shown) < len(paths))
        views: dict[Path, tuple[Item, AttachedDocument | None]] = {}
        for done, path in enumerate(sorted(shown, key=_size)):
            try:
                views[path] = await view_of(session, path, characters, max(SMALLEST_VIEW, room // (len(shown) - done)))
                room -= views[path][0].tokens
            except (ToolError, OSError) as error:
                self._failed(path, error)
        ordered = [views[path] for path in shown if path in views]
        items = [item for item, _ in ordered]
        if rest := [session.workspace.name(path) for path in paths[len(shown) :]]:
            session.notice(f"There was no room for {len(rest)} of the attachments. The model is told their names.")
            output = Output("\n".join(rest), head="[Plimsoll] Also attached, with no room to show them. Use read:")
            items.append(await session.gate.output("attachment", output, "more attachments", SMALLEST_VIEW))
        self._library.add(*(document for _, document in ordered if document))
        return items

    async def _check(self, path: Path, *, chosen: bool) -> None:
        """A message may come from a repository's command or a model's plan, so a mention is judged as a read is."""
        session = self._session
        if not chosen or self._denied(path):
            call = ToolCall(f"attach_{session.history.last_id}", "read", to_json({"path": str(path)}).decode())
            await session.executor.permit(session.executor.prepare(call))

    def _failed(self, path: Path, error: Exception) -> None:
        text = (
            f"{self._session.workspace.name(path)} was not attached. {str(error).removeprefix('Not run').strip('.: ')}."
        )
        self._session.notice(text, "warning", "attachment")
        self._session.note(text)

    def _waiting(self) -> list[Path]:
        return [Path(path) for path in self._session.history.branch.latest(TO_ATTACH) or []]


def _size(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def install(session: Session, library: Library, denied: Callable[[Path], bool]) -> None:
    attachments, seams = Attachments(session, library, denied), session.seams
    seams.on_prompt.append(attachments.attach)
    seams.after_call.append(attachments.note_use)
    seams.carried.append(library.carried)
    seams.before_rewrite.append(library.without_closed)
    session.commands.add(Command("attach", "Send a file with your next message", attachments.command, usage="[PATH]"))
