from harness.session.session import Session


def install(session: Session) -> None:
    pass
