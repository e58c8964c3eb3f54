"""The loop's view of the log: what to send next, and what to keep of each reply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.messages import Block, Image, Message, Text, ToolCall
from agent.provider import ProviderError, Purpose, Reply, Request
from agent.text import one_line, show_tokens
from harness.context.checkpoint import checkpoint, stop_if_futile
from harness.context.markers import not_shown
from harness.context.rewrite import rewrite
from harness.context.shrink import revised
from harness.context.sweep import sweep_if_cold
from harness.context.transcript import CUT_OFF
from harness.errors import TurnStopped
from harness.events import ReplyDropped
from harness.log.entries import Item, Limit
from harness.log.history import size_of
from harness.log.tokens import message_tokens

if TYPE_CHECKING:
    from harness.session.session import Session

RECOVERIES = 4  # rejected requests or void replies in a row, before the user is told
UNSTATED_LIMIT = 0.8  # of the size that overflowed, when the error names no limit


class Conversation:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps = self._recoveries = 0
        self._overflowed = False  # a checkpoint is due, whatever the estimate says
        self._overflows = 0  # requests rejected for their size since one was answered
        self._sent_tokens = 0

    def begin_turn(self) -> None:
        self._steps = self._recoveries = 0

    async def next_request(self) -> Request:
        session = self._session
        if session.settings.max_steps and self._steps >= session.settings.max_steps:
            raise TurnStopped("max_steps", f"Stopped at the limit of {self._steps} steps.")
        for seam in session.seams.before_request:
            await seam()
        await session.inbox.deliver()
        items = session.history.branch.items
        if not items or items[-1].source == "reply":  # what this request was for has been taken back
            raise TurnStopped("done", "")
        await sweep_if_cold(session)
        if self._overflowed or session.window.tokens > session.window.line:
            # An overflow straight after a checkpoint shows that what it kept is far above its estimate.
            await checkpoint(session, share=0.5 ** max(0, self._overflows - 1))
            self._overflowed = False
            stop_if_futile(session)
        return self.request(session.history.branch.items, "step")

    def request(self, items: Sequence[Item], purpose: Purpose, *more: Message) -> Request:
        """A request on the frozen prefix. The sender adds the cache plan."""
        window, pin = self._session.window, self._session.window.pin
        self._sent_tokens = window.scaled(
            self._session.history.prefix + size_of(items) + sum(map(message_tokens, more))
        )
        messages = [*(item.message for item in items), *more]
        least = window.budgets.kept_summary if purpose == "checkpoint" else window.budgets.output
        most = window.max_output(self._sent_tokens, least, after_overflow=self._overflows > 0)
        return Request(pin.model, pin.system, pin.tools, messages, most, pin.effort, purpose)

    async def recover(self, error: ProviderError) -> bool:
        self._recoveries += 1
        items = self._session.history.branch.items
        if self._recoveries > RECOVERIES:
            return False
        if error.kind == "overflow":
            self.adopt_limit(error)
            self._overflowed, self._overflows = True, self._overflows + 1
        elif error.kind == "history" and self._recoveries == 1:
            rewrite(self._session, "repair", items, detail=f"the provider rejected the history: {error}")
        elif error.kind == "image" and any(map(_has_image, items)):
            gone = "\n" + not_shown("an image that the provider rejected")
            mended = [revised(item, item.message.text + gone) if _has_image(item) else item for item in items]
            rewrite(self._session, "repair", mended, detail=f"the provider rejected an image: {error}")
        else:
            return False
        return True

    def adopt_limit(self, error: ProviderError) -> bool:
        """Shrink the window to what the provider takes. False when that is nothing new."""
        history = self._session.history
        limit = error.limit or int(self._sent_tokens * UNSTATED_LIMIT)
        if limit >= history.hard_limit or limit < 2 * history.prefix:
            return False
        self._session.append(Limit(min(limit, history.window), hard=True))
        self._session.notice(
            f"The provider takes no more than about {show_tokens(limit)} tokens; the window now fits that."
        )
        return True

    def record(self, reply: Reply) -> Sequence[ToolCall]:
        session = self._session
        self._steps += 1
        self._overflows = 0
        void = reply.stop in ("discard", "refusal")
        if void or not any(isinstance(block, Text | ToolCall) for block in reply.message.blocks):
            session.emit(ReplyDropped())
            return ()
        message = Message("assistant", tuple(map(self._with_own_id, reply.message.blocks)))
        # Thinking that is hidden or summarised still takes its full size in the window.
        hidden = session.window.allowance(reply.usage.output) if reply.usage else 0
        item = session.append(Item("reply", message, max(message_tokens(message), hidden)))
        if item.message.calls:
            self._recoveries = 0
        return item.message.calls

    async def goes_on(self, reply: Reply) -> bool:
        session = self._session
        if reply.stop == "refusal":
            said = one_line(reply.detail or reply.message.text, 200)
            raise TurnStopped("refused", f"The model refused{f' ({said})' if said else ''}. Rephrase, or /rewind.")
        answered = session.history.branch.items[-1].source == "reply"
        if reply.stop == "end" and answered:
            self._recoveries = 0
            objections = [await seam() for seam in session.seams.before_stop]
            return any(objections) or session.inbox.steering
        self._recoveries += 1
        if self._recoveries > RECOVERIES // 2:
            problem = (
                "was cut off by its output limit" if reply.stop in ("length", "window") else "gave no usable reply"
            )
            raise TurnStopped("failed", f"The model {problem} {self._recoveries} times running.")
        self._overflowed = reply.stop == "window"
        if reply.stop in ("length", "window"):
            advice = "Your reply was cut off by the output limit. Go on from where it stopped, in smaller pieces."
            session.note(advice, title=CUT_OFF)
        elif reply.stop == "end":
            session.note("Your reply was empty. Go on, or say that you are done.")
        elif answered:
            session.note("Go on.")  # no current model takes a history that ends with its own message
        return True

    def _with_own_id(self, block: Block) -> Block:
        """Some servers number their calls from zero in every reply."""
        if isinstance(block, ToolCall) and block.id in self._session.history.calls:
            return replace(block, id=f"{block.id[:48]}_{self._session.history.last_id}")
        return block


def _has_image(item: Item) -> bool:
    result = item.message.result
    return bool(result and result.images) or any(isinstance(block, Image) for block in item.message.blocks)
