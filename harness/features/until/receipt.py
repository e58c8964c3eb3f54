"""What working to a check took, and whether the work touched what judges it."""

from msgspec import Struct

from agent.figures import show_cost
from agent.model import Effort
from agent.text import one_line
from harness.cost.prices import total

RESULTS = {True: "passed", False: "failed", None: "not checked"}
PROVES_NOTHING = "The check passed before any work was done, so its passing proves nothing."


class Round(Struct, frozen=True):
    effort: Effort | None
    dollars: float | None
    passed: bool | None  # None if the turn ended before the check
    rung: int = 1
    model: str = ""
    remark: str = ""

    def __str__(self) -> str:
        how = f"{self.effort or 'default'} effort on {self.model.partition('/')[2]}"
        return ", ".join(filter(None, (how, show_cost(self.dollars), RESULTS[self.passed], self.remark)))


class CheckReceipt(Struct, frozen=True):
    """Its fields are public, in print mode's JSON."""

    command: str
    rounds: list[Round]
    changed_tests: list[str]
    changed_check_files: list[str]
    passed_before: bool = False

    @property
    def is_doubtful(self) -> bool:
        return bool(self.changed_tests or self.changed_check_files or self.passed_before)

    def __str__(self) -> str:
        verdict = "passed" if self.rounds[-1].passed else "has not passed"
        dollars = show_cost(total(each.dollars for each in self.rounds))
        lines = [f"`{one_line(self.command, 60)}` {verdict}, for {dollars}."]
        lines += (f"Round {number}, rung {each.rung}: {each}" for number, each in enumerate(self.rounds, 1))
        changed = {"Test files": self.changed_tests, "The check's own files": self.changed_check_files}
        lines += (f"{what} were changed: {', '.join(names)}" for what, names in changed.items() if names)
        return "\n".join([*lines, *([PROVES_NOTHING] if self.passed_before else [])])
