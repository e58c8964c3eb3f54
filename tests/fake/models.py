"""The vendors' published limits and list prices, written down apart from the product's."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Spec:
    window: int
    input: float  # dollars a million tokens; a write costs 1.25 times this, or twice for the hour
    read: float
    output: float
    minimum: int
    max_output: int = 128_000
    binds: bool = False
    adaptive: bool = True
    jump: tuple = (float("inf"), 1, 1)  # above this prompt size, the factors on input and on output
    vendor: str = "anthropic"
    moves_effort: bool = False


def _gpt(*prices):
    return Spec(922_000, *prices, 1024, jump=(272_000, 2, 1.5), vendor="openai", moves_effort=True)


MODELS = {
    "claude-opus-5-6": Spec(1_000_000, 4, 0.20, 20, 512, binds=True, moves_effort=True),
    "claude-sonnet-5-6": Spec(1_000_000, 2, 0.10, 10, 512, binds=True, moves_effort=True),
    "claude-fable-5-2": Spec(1_000_000, 8, 0.20, 40, 512, binds=True, moves_effort=True),
    "claude-haiku-5-5": Spec(1_000_000, 0.10, 0.01, 0.50, 512, binds=True, moves_effort=True, jump=(100_000, 5, 5)),
    "claude-opus-5-5": Spec(1_000_000, 4, 0.20, 20, 512, binds=True, moves_effort=True),
    "claude-sonnet-5-5": Spec(1_000_000, 2, 0.10, 10, 512, binds=True, moves_effort=True),
    "claude-opus-5": Spec(1_000_000, 5, 0.50, 25, 512, moves_effort=True),
    "claude-sonnet-5": Spec(1_000_000, 2, 0.20, 10, 1024),
    "claude-sonnet-4-6": Spec(1_000_000, 3, 0.30, 15, 1024),
    "claude-haiku-4-5": Spec(200_000, 1, 0.10, 5, 4096, max_output=64_000, adaptive=False),
    "gpt-6.3-astra": _gpt(8, 0.40, 40),
    "gpt-6.2-astra": _gpt(8, 0.40, 40),
    "gpt-6.2-sol": _gpt(2, 0.10, 10),
    "gpt-6.1-sol": _gpt(2, 0.10, 10),
    "gpt-6.1-terra": _gpt(1, 0.05, 5),
    "gpt-6-sol": _gpt(2, 0.20, 10),
    "gpt-6-luna": _gpt(0.10, 0.01, 0.50),
    "gpt-5.4-mini": Spec(272_000, 0.75, 0.075, 4.5, 1024, vendor="openai"),
}
OPEN_WEIGHTS = Spec(128_000, 0, 0, 0, 0, vendor="")


def spec_of(model):
    """None for a name that looks like a vendor's and is not."""
    name = re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d)$", "", model.rpartition("/")[2])
    if name.startswith("claude-"):
        return MODELS.get(name.replace(".", "-"))
    return MODELS.get(name) if re.match(r"gpt-\d", name) else OPEN_WEIGHTS


def dollars(spec, usage):
    size, on_input, on_output = spec.jump
    if usage.prompt <= size:
        on_input = on_output = 1
    written = (usage.write - usage.write_long) * 1.25 + usage.write_long * 2
    prompt = (usage.uncached + written) * spec.input + usage.read * spec.read
    return (prompt * on_input + usage.output * spec.output * on_output) / 1e6
