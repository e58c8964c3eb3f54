from pathlib import Path

from harness.session.session import Session


def install(session: Session) -> None:
    pass


def unprotected_paths(session: Session) -> list[Path]:
    """What the snapshot does not cover. Ask in `Confinement.wrap`, when the turn's snapshot is complete."""
    return []
