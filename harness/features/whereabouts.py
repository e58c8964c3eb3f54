"""Tells other processes what this session is doing, and the log which branch it is on."""

from harness.events import Event, Idle, MetersChanged, TurnBegan
from harness.log.records import BRANCH
from harness.repo.presence import Presence
from harness.session.session import Session


def install(session: Session) -> None:
    presence, asking = Presence(session.id, session.checkout.top), False

    def show(now_asking: bool) -> None:
        nonlocal asking
        asking = now_asking
        presence.show("waiting" if asking else "running" if session.turns.busy or session.subagents_busy else "open")

    def follow(event: Event) -> None:
        if isinstance(event, TurnBegan | Idle | MetersChanged):
            show(asking)

    async def record_branch() -> None:
        if (branch := session.checkout.branch) and branch != session.history.latest(BRANCH):
            session.record(BRANCH, branch)

    async def close() -> None:
        session.events.subscribers.remove(follow)
        if session.keeps_jobs:
            presence.show("finished")
        else:
            presence.close()

    session.events.on_asking.append(show)
    session.events.subscribers.append(follow)
    session.seams.before_turn.append(record_branch)
    session.seams.after_turn.append(record_branch)
    session.seams.on_close.append(close)
