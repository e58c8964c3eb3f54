"""How far a task has got on its ladder."""

from msgspec import Struct

from harness.features.until.ladder import Rung
from harness.features.until.receipt import Round
from harness.log.records import AttemptOutcome, Topic


class Climb(Struct, frozen=True):
    """Logged at each change, so that it goes on after a kill."""

    command: str
    ladder: tuple[str, ...]  # as the user named it
    rungs: list[Rung]
    start: int  # an entry just before the message that set its task
    begun: int  # the last entry before this record was first logged
    passed_before: bool
    charged: int  # how many of the session's charges came before the round under way
    rounds: list[Round] = []
    rung: int = 1
    giving_way: AttemptOutcome | None = None  # the rung before has ended, and is still to be set aside
    recheck: tuple[list[str], int] | None = None  # files that are put back for now, and the entry before that
    over: bool = False

    @property
    def following(self) -> Rung | None:
        return next(iter(self.rungs[self.rung :]), None)

    @property
    def failures(self) -> list[Round]:
        return [each for each in self.rounds if each.passed is False]


CLIMBS = Topic("until.climb", Climb)
