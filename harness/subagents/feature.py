from collections.abc import Callable

from harness.session.session import Session


def install(session: Session, assemble: Callable[[Session], None]) -> None:
    pass
