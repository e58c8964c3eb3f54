"""OpenAI's flex service: the same models at half the price, in exchange for waiting."""

from msgspec.structs import replace

from agent.model import Model

FLEX_SHARE = 0.5  # of every rate, the cache's too
FLEX_WAIT_S = 900  # how long OpenAI's guide waits for a reply


def offers_flex(model: Model) -> bool:
    """Which of OpenAI's models have it is not listed anywhere that we can read, so its refusal says that."""
    return model.first_party and model.dialect == "responses" and model.takes("flex")


def on_flex(model: Model) -> Model:
    return replace(model, flex=True, price=model.price and model.price.times(FLEX_SHARE))
