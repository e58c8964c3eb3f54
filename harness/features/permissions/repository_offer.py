"""A session that began in a part of a repository is offered all of it, once, when it first needs more."""

import os
from collections.abc import Iterator
from pathlib import Path

from agent.tool import Effects
from harness.events import Option, Question
from harness.features.permissions.guard import Guard
from harness.paths import within
from harness.policy.actions import only_reads
from harness.policy.rules import PATH_KINDS
from harness.policy.shell import parts_of
from harness.session.seams import Invocation
from harness.session.session import Session

# Above a package, each of these means that its build tool keeps dependencies, locks or output up there.
_SHARED_BUILD = """
    node_modules pnpm-workspace.yaml package-lock.json yarn.lock bun.lock Cargo.lock go.work uv.lock settings.gradle
    settings.gradle.kts pom.xml
""".split()  # noqa: SIM905


class RepositoryOffer:
    def __init__(self, session: Session, guard: Guard) -> None:
        self._session, self._guard, self._top = session, guard, session.checkout.top

    async def before_call(self, invocation: Invocation) -> None:
        session, guard = self._session, self._guard
        if not self._is_due() or not (need := next(self._needs(invocation.effects), "")):
            return
        async with guard.rules.asking:
            if not self._is_due():
                return
            here = session.root.relative_to(self._top)
            options = (
                Option("yes", "Open it", "as /add-dir does, for this session"),
                Option("no", f"Keep to {here}", kind="no"),
            )
            reason = f"The workspace is {here}, and {need}. Edits and commands could then change all of {self._top}."
            answer = await session.ask(Question("Open the whole repository?", options, reason))
            guard.offered_repository = True
            if answer and answer.key == "yes":
                guard.add_folder(str(self._top))
                session.note(f"The user added {self._top} to the workspace.")

    def _is_due(self) -> bool:
        session, guard = self._session, self._guard
        is_open = guard.places.in_workspace(self._top) or guard.rules.allow.match("edit", self._top / "a")
        return (
            session.events.interactive and session.mode != "unrestricted" and not (is_open or guard.offered_repository)
        )

    def _needs(self, effects: Effects) -> Iterator[str]:
        guard, root = self._guard, self._session.root
        parts = parts_of(effects.command, effects.cwd or root) if effects.command else ()
        used: list[Path] = [*effects.reads, *effects.writes]
        used += (
            path
            for part in parts or ()
            for path in (*part.reads, *part.lists, *part.searches, *part.writes, *part.mentions)
        )
        for path in used:
            is_settled = any(
                rules.match(kind, path) for rules in (guard.rules.allow, guard.rules.deny) for kind in PATH_KINDS
            )
            is_beside = within(path, self._top) and not within(path, *guard.places.folders, *guard.places.skills)
            if is_beside and not is_settled and (path.exists() or path in effects.writes):
                yield f"the agent needs {os.path.relpath(path, root)}"
        builds = not only_reads(parts) and any(part.kind == "opaque" for part in parts or ())
        for folder in self._session.checkout.folders[:-1] if builds and self._session.mode != "plan" else ():
            shared = (folder / name for name in _SHARED_BUILD if (folder / name).exists())
            yield from (f"its builds share {os.path.relpath(path, root)}" for path in shared)


def install(session: Session, guard: Guard) -> None:
    if session.root != session.checkout.top:
        session.seams.before_call.append(RepositoryOffer(session, guard).before_call)
