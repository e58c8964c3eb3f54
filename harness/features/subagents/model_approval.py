"""Which model a subagent gets. Spending more, or sending code elsewhere, is the user's decision."""

from agent.model import TIERS, Model
from agent.tool import ToolError
from harness.events import Option, Question
from harness.requests.endpoints import resolve
from harness.session.session import Session


async def choose_model(parent: Session, name: str | None, *, by_user: bool = False) -> str:
    """The model that `name` stands for, once it is allowed."""
    pin, allowed = parent.window.pin, parent.settings.agents.allow_models
    ref = resolve(parent.settings, name, pin.model.ref) if name else pin.model.ref
    if ref == pin.model.ref or by_user or {ref, name} & {*allowed}:
        return ref
    if ref.partition("/")[0] != pin.model.endpoint:
        reason = "It is at another provider, which would see this repository's code."
    elif _dearer(await parent.connections.describe(ref), pin.model, name, pin.tier):
        reason = f"It costs more than this session's {pin.model.id}."
    else:
        return ref
    options = (
        Option("yes", "Allow once"),
        Option("always", "Allow for this session", kind="always"),
        Option("no", "Refuse", kind="no"),
    )
    answer = await parent.ask(Question(f"Run a subagent on {ref}?", options, reason))
    if answer is None and not parent.events.interactive:
        parent.notice(f'Denied a subagent on {ref}. {reason} Add "{name}" to agents.allow_models.', "warning", "denied")
    if answer is None or answer.key == "no":
        raise ToolError(f"The user has not allowed a subagent on {ref}. Leave the tier out, or use fast.")
    if answer.key == "always":
        parent.choices.choose(agents={"allow_models": [*allowed, ref]})
    return ref


def _dearer(model: Model | None, pinned: Model, tier: str | None, pinned_tier: str | None) -> bool:
    if model and model.price and pinned.price:
        return model.price.base.input > pinned.price.base.input
    order = list(map(str, TIERS))
    return tier not in order or order.index(tier) > order.index(pinned_tier or "standard")
