from harness.cost.warmer import Warmer
from harness.session.session import Session


def install(session: Session) -> None:
    warmer = session.provide(Warmer(session))
    session.seams.before_request.append(warmer.start)
    session.seams.on_close.append(warmer.stop)
