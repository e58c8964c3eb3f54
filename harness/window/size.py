"""How full the window is, and how much each source may add. Pure arithmetic on the history."""

from agent.model import Model
from harness.log.entries import Item, Pin, Rewrite
from harness.log.history import History
from harness.settings.schema import Budget, Budgets, Settings

LONGEST_REPLY = 64_000  # room for a 200 KB write, and no more, since a runaway reply is billed
SHORTEST_REPLY = 256
FORECAST_STEPS = 20  # recent steps whose growth is projected
ESTIMATE_ERROR = 0.5  # how far an unknown tokenizer can be above the estimate, on text that it has not yet counted


def working_window(model: Model, settings: Settings) -> int:
    if settings.window:
        return settings.window if model.limit_guessed else min(settings.window, model.input_limit)
    jumps = [size for size, _ in model.price.jumps] if model.price else []
    return min(model.input_limit, settings.budgets.window, *jumps)


def checkpoint_line(window: int, budgets: Budgets) -> int:
    return window - budgets.output.of(window) - budgets.margin.of(window)


class Window:
    """Sizes called `tokens` are the provider's. An `estimate` is in plain units, as `Item.tokens` is."""

    def __init__(self, history: History, budgets: Budgets) -> None:
        self.history, self.budgets = history, budgets

    @property
    def pin(self) -> Pin:
        assert self.history.pin, "the first message pins the model"
        return self.history.pin

    @property
    def size(self) -> int:
        return self.history.window

    @property
    def line(self) -> int:
        return checkpoint_line(self.size, self.budgets)

    @property
    def estimate(self) -> int:
        return self.history.prefix + self.history.branch.tokens

    @property
    def tokens(self) -> int:
        return self.history.tokens()

    @property
    def growth(self) -> float:
        """Tokens that each recent step has added, or 0 when too few have been made since the last rewrite."""
        steps = added = 0
        for entry in reversed(self.history.branch.entries):
            if isinstance(entry, Rewrite) or steps == FORECAST_STEPS:
                break
            if isinstance(entry, Item):
                steps, added = steps + (entry.source == "reply"), added + entry.tokens
        return self.history.scaled(added) / steps if steps > 2 else 0

    def allowance(self, budget: Budget | int) -> int:
        """A budget in plain units."""
        return int((budget if isinstance(budget, int) else budget.of(self.size)) / self.history.scale)

    def max_output(self, prompt_tokens: int, least: Budget, *, after_overflow: bool = False) -> int:
        """Many servers reject a request whose prompt and longest reply together pass the window."""
        model, limit = self.pin.model, self.history.hard_limit
        most = min(model.max_output, LONGEST_REPLY)
        if model.first_party and not model.shared_window and limit >= model.input_limit:
            return most
        step = self.history.branch.anchor
        uncounted = prompt_tokens - (step.usage.prompt if step else 0)
        likely = limit - prompt_tokens - self.budgets.margin.of(self.size)
        certain = 0 if after_overflow else limit - prompt_tokens - int(uncounted * ESTIMATE_ERROR)
        return max(SHORTEST_REPLY, min(most, likely, max(certain, least.of(self.size))))
