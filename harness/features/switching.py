"""/model, /effort, /service and /new. What costs the cache starts with its price, and goes on in another session."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast, get_args

from msgspec.structs import replace

from agent.figures import show_dollars
from agent.messages import Json
from agent.model import Effort, Model, Service, Tier
from agent.providers import services
from agent.providers.effort import default_effort
from agent.tool import Output
from harness.cost.prices import service_terms, show_rates, usual_task_dollars
from harness.cost.totals import totals_of
from harness.errors import UserError
from harness.events import CANCEL, Draft, Option, Question, Show, Waiting
from harness.log.records import CARRIED_DOLLARS
from harness.requests.endpoints import endpoint_of, tier_named
from harness.requests.summary import write_summary
from harness.requests.tiers import current_model, offers, ref_for, select_model
from harness.session.commands import Command
from harness.session.session import Launcher, Session
from harness.window.checkpoint import carry_messages
from harness.window.checkpoint_plan import plan_messages, rules_and_pins
from harness.window.size import working_window
from harness.window.transcript import item_text

HANDOVER_FOCUS = "a hand-over to a new session, which will see neither the newest steps nor any file"

PACES = {"standard": "Standard", "fast": "Fast mode: quicker output", "flex": "Flex: slower"}

Retry = Callable[[str], Awaitable[None]]  # starts the latest task again on a tier or model


class Switching:
    def __init__(self, session: Session, launcher: Launcher, retry: Retry) -> None:
        self._session, self._launcher, self._retry = session, launcher, retry

    async def model(self, name: str) -> None:
        session, pin = self._session, self._session.history.pin
        if not (name := name.strip() or await self._pick_tier()):
            return
        if pin is None:
            select_model(session.choices, name)
            if session.settings.ladder:  # or its first rung would take the place of this model
                session.choices.choose(ladder=[])
            session.emit(Show(f"The first message will pin {current_model(session.settings, pin)[0]}."))
        elif (ref := ref_for(session.settings, session.history.pin, name)) == pin.model.ref:
            session.emit(Show(f"This session is already on {ref}."))
        else:
            there = session.at_same_service(await self._describe(ref))
            effort = session.history.effort if session.history.effort in there.efforts else None
            await self._offer_ways(f"Switch to {ref}?", there, tier_named(name), effort)

    async def effort(self, name: str) -> None:
        """It may run beside a turn, whose next request then has the new level."""
        session, pin = self._session, self._session.history.pin
        model = (
            session.sender.model if pin else await session.connections.describe(current_model(session.settings, pin)[0])
        )
        levels = model.efforts if model else get_args(Effort)
        now = (session.history.effort if pin else session.settings.effort) or "default"
        options = [Option(level, level, "now" if level == now else "") for level in ("default", *levels)]
        if not (name := name.strip().lower() or await self._pick("Effort", options)):
            return
        if name not in ("default", *levels):
            raise UserError(f"There is no effort {name!r} here. Use {', '.join(('default', *levels))}.")
        effort = None if name == "default" else cast(Effort, name)
        if session.history.pin is None:
            session.choices.choose(effort=effort)
            session.emit(Show(f"The first message will pin {name} effort."))
        elif effort == session.history.effort:
            session.emit(Show(f"This session is already at {name} effort."))
        elif session.moves_effort:
            session.change_effort(effort := effort or default_effort(session.sender.model))
            session.emit(Show(f"Effort is {effort} from the next request on. The cache is kept, so this is free."))
        else:
            ways = partial(self._offer_ways, there=session.sender.model, tier=session.window.pin.tier, effort=effort)
            session.turns.occupy(Command("effort", "", ways), f"Change to {name} effort?")

    async def service(self, name: str) -> None:
        session, pin = self._session, self._session.history.pin
        model = await self._describe(current_model(session.settings, pin)[0])
        ways = {each: services.at_service(model, each) for each in get_args(Service) if services.offers(model, each)}
        if len(ways) == 1 and not name.strip():
            raise UserError(f"{model.ref} has neither a fast mode nor flex here.")
        options = [Option(each, PACES[each], service_terms(there)) for each, there in ways.items()]
        if not (name := name.strip().lower() or await self._pick(f"Service for {model.ref}", options)):
            return
        if not (there := ways.get(name := {"on": "fast", "off": "standard"}.get(name, name))):
            raise UserError(f"{model.ref} has no {name} service here. It has {', '.join(ways)}.")
        if pin is None:
            session.choices.choose(service=name)
            session.emit(Show(f"The first message will pin the {name} service: {service_terms(there)}."))
        elif name == pin.model.service:
            session.emit(Show(f"This session is already on the {name} service."))
        else:
            await self._offer_ways(f"Change to the {name} service?", there, pin.tier, session.history.effort)

    async def new(self, line: str) -> None:
        session, words = self._session, line.split()
        carry = "carry" in (word.lower() for word in words)
        names = [word for word in words if word.lower() != "carry"]
        if len(names) > 1:
            raise UserError("Use /new [TIER or MODEL] [carry].")
        self._need_person()
        if carry and not session.history.branch.said:
            raise UserError("There is nothing to hand over yet.")
        flags: Json = {}
        if names:
            ref = ref_for(session.settings, session.history.pin, names[0])
            endpoint_of(session.settings, ref).require_key()
            there, pin = await session.connections.describe(ref), session.history.pin
            flags = _flags(ref, tier_named(names[0]))
            if pin:
                flags["service"] = session.at_same_service(there).service if there else "standard"
        if not carry:
            self._launcher.switch(await self._launcher.open(flags))
            return
        await session.make_ready()
        if await self._pick(
            "Write a hand-over for the new session?", [Option("yes", "Write it", self._handover_price())]
        ):
            await self._hand_over(flags)

    async def _offer_ways(self, title: str, there: Model, tier: Tier | None, effort: Effort | None) -> None:
        session, here = self._session, self._session.sender.model
        quote, options = session.sender.quotes.switch(there), []
        if not session.events.interactive:
            return session.emit(Show(quote, title))
        is_dearer = there.ref != here.ref and (usual_task_dollars(there) or 0) > (usual_task_dollars(here) or 0)
        if is_dearer and session.history.branch.said:
            options.append(Option("retry", "Start the latest task again there", "a clean start does best"))
        if there.dialect == here.dialect:
            price = _price("the next request costs", session.sender.quotes.switch_dollars(there))
            options.append(Option("now", "Switch now", f"{price}; the whole history goes along"))
        if tier and there.ref != here.ref:
            options.append(Option("subagent", "Send a subagent", "it starts empty, and this cache stays warm"))
        options.append(Option("handover", "Hand over to a new session", self._handover_price()))
        match await self._pick(title, options, quote):
            case "retry":
                await self._retry(tier or there.ref)
            case "subagent":
                session.emit(Draft(f"/spawn {tier} "))
            case "handover":
                await self._hand_over(
                    _flags(there.ref, tier) | {"service": there.service} | ({"effort": effort} if effort else {})
                )
            case "now":
                await self._fork(there.ref, there.service, tier, effort)
        return None

    async def _hand_over(self, flags: Json) -> None:
        """It is logged at once, since it has been paid for, and with the stored values that it points to."""
        await self._session.may_leave()
        text = await _write_handover(self._session)
        successor = await self._launcher.open(flags)
        await successor.make_ready()
        successor.store.inherit(self._session.store)
        head = f"[Plimsoll] A hand-over from the earlier session {self._session.id}. The user's new message follows it."
        successor.inbox.add("attachment", Output(text, head=head), "hand-over")
        await successor.inbox.deliver_notes()
        self._launcher.switch(successor)
        successor.emit(Show(text, "This hand-over will be sent with your first message", "markdown"))

    async def _fork(self, ref: str, service: Service, tier: Tier | None, effort: Effort | None) -> None:
        session = self._session
        model = services.at_service((await session.connections.open(ref)).model, service)
        await session.make_ready()
        session.journal.save()
        copy = await self._launcher.open({}, resume=session.id, fork=True)
        pin = copy.window.pin
        window = copy.history.window if ref == pin.model.ref else working_window(model, copy.settings)
        copy.choices.choose(ladder=[])  # the user has chosen the model
        copy.record(CARRIED_DOLLARS, totals_of(session.history).known_dollars)
        copy.append(replace(pin, model=model, window=window, tier=tier, effort=effort))
        pace = "" if service == pin.model.service else f" on the {service} service"
        detail = f"to {ref}{pace} at {effort or 'default'} effort, in a copy of the session {session.id}"
        copy.rewriter.rewrite("switch", copy.history.branch.items, detail=detail)
        self._launcher.switch(copy)

    async def _describe(self, ref: str) -> Model:
        connections = self._session.connections
        return await connections.describe(ref) or (await connections.open(ref)).model

    async def _pick_tier(self) -> str:
        session, options = self._session, []
        for offer in await offers(session.settings, session.history.pin, session.connections):
            label, price = f"{offer.tier or 'model'}: {offer.ref}", show_rates(offer.rates)
            options.append(Option(offer.tier or offer.ref, label, price + (", in use" if offer.selected else "")))
        return await self._pick("Model", [*options, Option("other", "Another model", asks="ENDPOINT/ID")])

    async def _pick(self, title: str, options: list[Option], reason: str = "") -> str:
        """The key or the text that was chosen; nothing when cancelled. With nobody to ask, the options are shown."""
        session = self._session
        if not session.events.interactive:
            rows = [f"{option.label}  {option.detail}".rstrip() for option in options if not option.asks]
            session.emit(Show("\n".join(rows), title))
            return ""
        answer = await session.ask(Question(title, (*options, CANCEL), reason))
        if answer is None or answer.key == CANCEL.key:
            return ""
        return answer.text.strip() if answer.key == "other" else answer.key

    def _handover_price(self) -> str:
        return _price("writing it costs", self._session.sender.quotes.summary_dollars())

    def _need_person(self) -> None:
        if not self._session.events.interactive:
            raise UserError("/new needs the TUI. In print mode, a run without --continue is a new session.")


def _flags(ref: str, tier: Tier | None) -> Json:
    return {"tier": tier, "tiers": {tier: ref}} if tier else {"model": ref}


def _price(what: str, dollars: float | None) -> str:
    return "its price is unknown" if dollars is None else f"{what} about {show_dollars(dollars)}"


async def _write_handover(session: Session) -> str:
    """Code, and not the summariser, carries the user's words."""
    await session.make_ready()
    session.emit(Waiting("writing a hand-over"))
    summary = await write_summary(session.journal, session.gate, session.sender, HANDOVER_FOCUS)
    messages = await carry_messages(session.gate, plan_messages(session.window, set()))
    pins = [item for item in rules_and_pins(session.window, set()) if item.source != "rules"]
    said = [f"The user: {item_text(item)}" if item.source == "user" else item_text(item) for item in messages]
    parts = ["## The user's messages", *said, *map(item_text, pins), summary.text]
    return "\n\n".join([*parts, "## State", state] if (state := session.rewriter.state()) else parts)


def install(session: Session, launcher: Launcher, retry: Retry) -> None:
    switching = Switching(session, launcher, retry)
    for command in (
        Command("model", "Choose a model, or price a switch", switching.model, ("models",), "[TIER|MODEL]", True),
        Command("effort", "Change how hard the model thinks", switching.effort, ("thinking",), "[LEVEL]"),
        Command("service", "Price fast mode or flex", switching.service, ("fast",), "[fast|flex|off]", True),
        Command("new", "Start a new session; `carry` hands over", switching.new, ("clear",), "[TIER] [carry]", True),
    ):
        session.commands.add(command)
