"""The loop's view of the log: what to send next, and what to keep of each reply."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent.messages import Block, Text, ToolCall
from agent.provider import ProviderError, Reply, Request
from agent.providers.text_calls import FORM, PARSER_FIX, wrote_call_as_text
from agent.text import one_line
from harness.errors import TurnStopped
from harness.events import EventBus, ReplyDropped
from harness.log.entries import Item
from harness.log.journal import Journal
from harness.log.tokens import message_tokens
from harness.requests.building import adopt_limit, build_request
from harness.session.inbox import Inbox
from harness.session.rewriter import Rewriter
from harness.session.seams import Seams
from harness.window.images import images_of
from harness.window.markers import not_shown
from harness.window.shrink import revised
from harness.window.size import Window

RECOVERIES = 4  # rejected requests or void replies in a row, before the user is told
DEGENERATIONS = 2  # in one turn. Once may be chance


class Conversation:
    def __init__(
        self, journal: Journal, window: Window, inbox: Inbox, rewriter: Rewriter, events: EventBus, seams: Seams
    ) -> None:
        self._journal, self._window, self._inbox = journal, window, inbox
        self._rewriter, self._events, self._seams = rewriter, events, seams
        self._max_steps: int | None = None
        self._steps = self._recoveries = self._degenerations = 0
        self._asked_for_call = False  # since the last real one
        self._overflowed = False  # a checkpoint is due, whatever the estimate says
        self._overflows = 0  # requests rejected for their size since one was answered

    def begin_turn(self, max_steps: int | None) -> None:
        self._inbox.begin_turn()
        self._max_steps, self._asked_for_call = max_steps, False
        self._steps = self._recoveries = self._degenerations = 0

    def forget_failures(self) -> None:
        """Another model has taken over."""
        self._recoveries = self._overflows = self._degenerations = 0
        self._overflowed = self._asked_for_call = False

    async def next_request(self) -> Request:
        window = self._window
        if self._max_steps and self._steps >= self._max_steps:
            raise TurnStopped("max_steps", f"Stopped at the limit of {self._steps} steps.")
        for seam in self._seams.before_request:
            await seam()
        await self._inbox.deliver()
        items = self._journal.history.branch.items
        if not items or items[-1].source == "reply":  # what this request was for has been taken back
            raise TurnStopped("done", "")
        await self._rewriter.make_room(self._overflowed, self._overflows)
        self._overflowed = False
        return build_request(window, window.history.branch.items, "step", after_overflow=self._overflows > 0)

    async def recover(self, error: ProviderError) -> bool:
        if error.kind == "degenerate":
            return await self._ask_again(error)
        self._recoveries += 1
        items = self._journal.history.branch.items
        if error.kind == "refused":
            raise TurnStopped("refused", f"{error}. Rephrase, or /rewind.")
        if error.in_bytes and any(map(images_of, items)):
            self._recoveries -= 1  # each round halves the images, so this ends
            self._rewriter.drop_old_images(f"the older images left. {error}")
            return True
        if self._recoveries > RECOVERIES:
            return False
        if error.kind == "overflow":
            adopt_limit(self._journal, error, self._window.estimate)
            self._overflowed, self._overflows = True, self._overflows + 1
        elif error.kind == "history" and self._recoveries == 1:
            self._rewriter.rewrite("repair", items, detail=f"the provider rejected the history: {error}")
        elif error.kind == "image" and any(map(images_of, items)):
            gone = "\n" + not_shown("an image that the provider rejected")
            mended = [revised(item, item.message.text + gone) if images_of(item) else item for item in items]
            self._rewriter.rewrite("repair", mended, detail=f"the provider rejected an image: {error}")
        else:
            return False
        return True

    def record(self, reply: Reply) -> Sequence[ToolCall]:
        self._steps += 1
        self._overflows = 0
        void = reply.stop in ("discard", "refusal")
        if void or not any(isinstance(block, Text | ToolCall) for block in reply.message.blocks):
            self._events.emit(ReplyDropped())
            return ()
        message = replace(reply.message, blocks=tuple(map(self._with_own_id, reply.message.blocks)))
        # Thinking that is hidden or summarised still takes its full size in the window.
        hidden = self._window.allowance(reply.usage.output) if reply.usage else 0
        item = self._journal.append(Item("reply", message, max(message_tokens(message), hidden)))
        if item.message.calls:
            self._recoveries, self._asked_for_call = 0, False
        return item.message.calls

    async def goes_on(self, reply: Reply) -> bool:
        if reply.stop == "refusal":
            said = one_line(reply.detail or reply.message.text, 200)
            raise TurnStopped("refused", f"The model refused{f' ({said})' if said else ''}. Rephrase, or /rewind.")
        answered = self._journal.history.branch.items[-1].source == "reply"
        if reply.stop == "end" and wrote_call_as_text(self._window.pin.model, self._window.pin.tools, reply.message):
            return self._ask_for_call()
        if reply.stop == "end" and answered:
            self._recoveries = 0
            for seam in self._seams.before_stop:
                if await seam():
                    return True
            return self._inbox.steering
        self._recoveries += 1
        if self._recoveries > RECOVERIES // 2:
            problem = (
                "was cut off by its output limit" if reply.stop in ("length", "window") else "gave no usable reply"
            )
            raise TurnStopped("failed", f"The model {problem} {self._recoveries} times running.")
        self._overflowed = reply.stop == "window"
        if reply.stop in ("length", "window"):
            advice = "Your reply was cut off by the output limit. Go on from where it stopped, in smaller pieces."
            self._inbox.note(advice, title="cut off", kind="cut_off")
        elif reply.stop == "end":
            self._inbox.note("Your reply was empty. Go on, or say that you are done.")
        elif answered:
            self._inbox.note("Go on.")  # no current model takes a history that ends with its own message
        return True

    async def _ask_again(self, error: ProviderError) -> bool:
        """The model is not shown what it repeated, since that would set it off again."""
        self._steps, self._degenerations = self._steps + 1, self._degenerations + 1
        if self._degenerations >= DEGENERATIONS:
            self._degenerations = 0
            await self._seams.stuck(f"{error}, for the second time.")
        else:
            self._journal.notice(f"{error} and left out of the window.", "warning")
        self._inbox.note("Your reply began to repeat itself, so it was dropped. Take the next step, briefly.")
        return True

    def _ask_for_call(self) -> bool:
        if self._asked_for_call:
            raise TurnStopped("failed", f"The model twice wrote a call as text that cannot run. {PARSER_FIX}")
        self._asked_for_call = True
        form = ", or end your reply with this, unquoted:\n" + FORM % ('"NAME"', "{...}")
        self._inbox.note(
            "That call was written as text that could not be run. If you meant it, make it as a real tool call"
            + (form if self._window.pin.model.local else ".")
        )
        return True

    def _with_own_id(self, block: Block) -> Block:
        """Some servers number their calls from zero in every reply."""
        if isinstance(block, ToolCall) and block.id in self._journal.history.calls:
            return replace(block, id=f"{block.id[:48]}_{self._journal.history.last_id}")
        return block
