"""The features of a session, in the order in which their seams run."""

from harness.context import controls, goal, memory, rules, surroundings
from harness.cost import feature as cost
from harness.extensions import feature as extensions
from harness.permissions import feature as permissions
from harness.recall import feature as recall
from harness.routing import feature as routing
from harness.session import machine, management
from harness.session.session import Session
from harness.subagents import feature as subagents
from harness.undo import feature as undo


def assemble(session: Session) -> None:
    """Subagents are assembled here too. A feature that is not for them looks at `session.parent`."""
    machine.install(session)
    recall.install(session)
    goal.install(session)
    surroundings.install(session)
    rules.install(session)
    memory.install(session)
    controls.install(session)
    permissions.install(session)
    extensions.install(session)
    undo.install(session)
    subagents.install(session, assemble)
    cost.install(session)
    routing.install(session)
    management.install(session)
