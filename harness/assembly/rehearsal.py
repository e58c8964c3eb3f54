"""`doctor --full`: a short session in a scratch folder that sends every kind of request that a real one can.

The model is asked for calls, but none runs: their results are written here. Nothing that is rejected gets repaired.
"""

import base64
import io
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.figures import show_tokens
from agent.messages import Image, Message, ToolCall, ToolResult, user_text
from agent.model import SEARCH_DOLLARS, Model, Usage
from agent.provider import ProviderError, Purpose, Reply, Request
from agent.providers.effort import default_effort
from agent.providers.web_search import offers_web_search
from harness.errors import TurnStopped, UserError
from harness.events import Answer, Event, Question
from harness.features import machine_tools
from harness.features.web_search import ask_the_web
from harness.log.entries import Charge, Item, Notice, Rewind, Source
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.log.tokens import message_tokens, text_tokens
from harness.project import Checkout
from harness.requests.building import build_request
from harness.requests.checkup import BALLAST_LINE, Finding, pause_for_cache
from harness.requests.connections import Connections
from harness.session.session import Session
from harness.settings.schema import Settings

BALLAST = 4_500  # tokens: over every cache minimum, and over the slack that the miss doctor allows
REQUESTS = 13
USUAL_PROMPT = 7_500  # tokens: the prefix, the ballast and the steps so far
USUAL_REPLY = 400
USUAL_SEARCH = Usage(10_000, output=USUAL_REPLY)
PUZZLE = "First work out whether 1,333 is prime. "  # gives a model that thinks only when needed a reason to

Stage = Callable[[], Awaitable[Finding]]


def expected_dollars(model: Model) -> float | None:
    """If the cache works. The search is priced on this model, though the fast tier makes it."""
    if model.price is None:
        return None
    usage = Usage(0, USUAL_PROMPT * (REQUESTS - 2), USUAL_PROMPT * 2, output=USUAL_REPLY * REQUESTS)
    return model.price.dollars(usage) + (model.price.dollars(USUAL_SEARCH) + SEARCH_DOLLARS) * offers_web_search(model)


async def rehearse(settings: Settings, connections: Connections, charges: list[Charge]) -> AsyncIterator[Finding]:
    """Adds each request that it makes to `charges`."""
    with tempfile.TemporaryDirectory(prefix="plimsoll-doctor-") as scratch:
        folder = Path(scratch).resolve()
        journal = Journal(folder / "session" / LOG, header_for(folder / "session", folder))
        settings = replace(settings, retries=replace(settings.retries, attempts=min(settings.retries.attempts, 3)))
        session = Session(journal, Checkout.at(folder), settings, Nobody(), connections)
        try:
            machine_tools.install(session)
            await session.make_ready()
            async for finding in _Rehearsal(session).run():
                yield finding
        finally:
            charges += journal.history.charges
            await session.close()


class Nobody:
    interactive = False

    def emit(self, event: Event) -> None:
        pass

    async def ask(self, question: Question) -> Answer | None:
        return None

    def switch(self, session: object) -> None:
        pass


class _Rehearsal:
    def __init__(self, session: Session) -> None:
        self._session, self._history = session, session.history
        self._withheld = False

    async def run(self) -> AsyncIterator[Finding]:
        stages: dict[str, Stage] = {
            "first step": self._first_step,
            "parallel calls": self._parallel_calls,
            "image": self._image,
            "error result": self._error_result,
            "thinking": self._thinking,
            "refresh": self._refresh,
            "effort": self._effort,
            "side question": self._side_question,
            "checkpoint": self._checkpoint,
            "step after it": self._step_after,
            "web search": self._web_search,
        }
        for name, stage in stages.items():
            head = self._history.last_id
            try:
                finding = await stage()
            except (ProviderError, UserError, TurnStopped) as error:
                yield Finding(name, "failed", str(error))
                if stage == self._first_step or isinstance(error, TurnStopped):
                    return
                self._session.append(Rewind(head))  # so that what was rejected does not fail the later stages too
                continue
            news = [entry for entry in self._history.entries if entry.id > head and isinstance(entry, Notice)]
            yield replace(finding, check=name)
            for notice in news:
                yield Finding(name, "warning", notice.text)
        yield self._cache_reads()

    async def _first_step(self) -> Finding:
        lines = min(BALLAST, self._session.window.line // 2) // text_tokens(BALLAST_LINE)
        # Starting with a fresh word keeps an earlier check from warming this one.
        await self._step(f"{secrets.token_hex(4)}\n{BALLAST_LINE * lines}This is a check of the connection. Say: ok")
        await pause_for_cache(self._session.sender.model)
        return _ok(f"the real system text and tools, in a prompt of {show_tokens(self._session.window.tokens)} tokens")

    async def _parallel_calls(self) -> Finding:
        results = {"tide.txt": ToolResult("", "High water at 06:10."), "wind.txt": ToolResult("", "West, force 4.")}
        return await self._round_trip(results, "two calls in one reply, and their results", PUZZLE)

    async def _image(self) -> Finding:
        if not self._session.sender.model.images:
            return _skipped("this model is taken to read text only")
        return await self._round_trip({"flag.png": ToolResult("", "flag.png", images=(_picture(),))}, "in a result")

    async def _error_result(self) -> Finding:
        images = (_picture(),) if self._session.sender.model.images else ()
        result = ToolResult("", "chart.txt does not exist.", is_error=True, images=images)
        return await self._round_trip(
            {"chart.txt": result}, "a failed call" + (", with a screenshot" if images else "")
        )

    async def _thinking(self) -> Finding:
        """Each step so far has sent back the thinking of those before it."""
        replies = [item.message for item in self._history.branch.items if item.source == "reply"][:-1]
        if not (count := sum(message.without_thinking() is not message for message in replies)):
            could = bool(self._session.sender.model.thinking) and self._history.effort is None
            return _skipped("the model gave none to send back" + ("; try --effort high" if could else ""))
        if self._withheld:
            return Finding("", "warning", "it was sent back, and the provider withheld some of it from the model")
        return _ok(f"sent back from {count} of {len(replies)} replies")

    async def _refresh(self) -> Finding:
        step = self._history.branch.last_step
        if not (step and self._session.sender.model.cache.can_refresh):
            return _skipped("this endpoint has no request that only renews the cache")
        reply = await self._send(build_request(self._session.window, self._items[: step.sent], "refresh"))
        if reply.usage and reply.usage.output > 1:
            return Finding("", "warning", f"it generated {reply.usage.output} tokens, and should generate none")
        return _ok(self._read())

    async def _effort(self) -> Finding:
        session = self._session
        if not session.moves_effort:
            return _skipped("a change would cost the cache here, so /effort quotes it")
        before = self._history.effort or default_effort(session.sender.model)
        session.change_effort("medium" if before == "low" else "low")
        await self._step("Say: ok")
        return _ok(f"from {before} to {self._history.effort}; {self._read()}")

    async def _side_question(self) -> Finding:
        await self._send(self._request("aside", "In one word, what did the harbour master write down?"))
        return _ok(self._read())

    async def _checkpoint(self) -> Finding:
        done = await self._session.rewriter.checkpoint("brevity: a few words under each heading")
        if failure := self._history.charges[-1].error:
            return Finding("", "failed", failure)
        if done is None:
            return Finding("", "warning", "the summary was longer than the history, so it was not used")
        return Finding("", "warning", done.detail) if done.detail else _ok(self._read())

    async def _step_after(self) -> Finding:
        await self._step("Say: ok")
        return _ok(f"the new window of {show_tokens(self._session.window.tokens)} tokens")

    async def _web_search(self) -> Finding:
        if not offers_web_search(self._session.sender.model):
            return _skipped("this endpoint has none")
        reply = await ask_the_web(self._session, "What is a Plimsoll line?")
        if not reply.sources:
            return Finding("", "warning", f"no page came back {reply.detail}".rstrip())
        return _ok(f"{len(reply.sources)} source(s), through {self._history.charges[-1].asked}")

    def _cache_reads(self) -> Finding:
        """The first step finds nothing, and the one after the checkpoint has a new history."""
        charges = [each for each in self._history.charges if each.purpose != "search" and not each.error][1:]
        due = [charge for charge in charges if charge.miss != "checkpoint"]
        if any(charge.usage.read is None or charge.usage.estimated for charge in due):
            return Finding("cache reads", "warning", "the server reports none, so they cannot be checked")
        hits = sum(not charge.miss for charge in due)
        said = f"{hits} of {len(due)} requests read all that the log says they could"
        return Finding("cache reads", "ok" if hits == len(due) else "warning", said)

    async def _round_trip(self, results: dict[str, ToolResult], what: str, preamble: str = "") -> Finding:
        """Where the model does not make the calls, they are made for it, since the request is what is being checked."""
        ask = f"{preamble}Call read for {' and for '.join(results)}, in one reply. When you have the results, say: ok"
        reply = await self._send(self._request_after(ask))
        made = reply.message.calls
        obeyed = len(made) == len(results) and not any(call.broken for call in made)
        if not obeyed:
            arguments = (msgspec.json.encode({"path": path}).decode() for path in results)
            made = [ToolCall(f"c{secrets.token_hex(4)}", "read", text) for text in arguments]
        self._add("reply", reply.message if obeyed else Message("assistant", tuple(made)))
        for call, result in zip(made, results.values(), strict=True):
            self._add("output", Message("user", (replace(result, call_id=call.id),)))
        await self._step()
        return _ok(what + ("; the model did not make the calls, so they were written for it" if not obeyed else ""))

    async def _step(self, text: str = "") -> None:
        message = (await self._send(self._request_after(text))).message
        self._add("reply", message if message.text or message.calls else Message("assistant", user_text("ok").blocks))
        for call in message.calls:
            self._add("output", Message("user", (ToolResult(call.id, "Not run: this is only a check."),)))

    async def _send(self, request: Request) -> Reply:
        reply = await self._session.sender.complete(request, lambda delta: None)
        self._withheld |= bool(reply.withheld)
        return reply

    def _request_after(self, text: str) -> Request:
        if text:
            self._add("user", user_text(text))
        return self._request("step")

    def _request(self, purpose: Purpose, last_words: str = "") -> Request:
        return build_request(self._session.window, self._items, purpose, last_words)

    def _add(self, source: Source, message: Message) -> None:
        self._session.append(Item(source, message, message_tokens(message)))

    def _read(self) -> str:
        usage = self._history.charges[-1].usage
        read = "?" if usage.read is None else show_tokens(usage.read)
        return f"read {read} of {show_tokens(usage.prompt)} tokens from the cache"

    @property
    def _items(self) -> list[Item]:
        return self._history.branch.items


def _ok(detail: str) -> Finding:
    return Finding("", "ok", detail)


def _skipped(detail: str) -> Finding:
    return Finding("", "skipped", detail)


def _picture() -> Image:
    import PIL.Image

    PIL.Image.new("RGB", (64, 64), "red").save(file := io.BytesIO(), "PNG")
    return Image("image/png", base64.b64encode(file.getvalue()).decode(), 64, 64)
