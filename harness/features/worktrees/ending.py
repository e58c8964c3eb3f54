"""How a session in a worktree ends: the user merges, keeps or discards its work, and an untouched one is removed."""

import os
import shlex
from functools import partial
from pathlib import Path

from agent.figures import counted
from agent.serialize import encodable
from agent.text import one_line
from harness.changes.leftovers import set_aside_submodules, unpushed_submodules, way_to
from harness.changes.preview import listed
from harness.changes.worktree import Work, Worktree
from harness.changes.worktree_files import REFLOGS, set_aside
from harness.errors import UserError
from harness.events import Option, Question, Show
from harness.log.records import TITLE
from harness.log.sessions import KEPT
from harness.paths import within, write_private
from harness.project import Checkout
from harness.repo.config import drivers_in_use
from harness.repo.presence import has_kept_jobs, open_sessions
from harness.session.commands import Command
from harness.session.session import Session
from tools.threads import complete, perform

SUBJECT_CHARACTERS = 72  # of a commit
LINES_SHOWN = 200


class Ending:
    def __init__(self, session: Session, worktree: Worktree) -> None:
        self._session, self._worktree = session, worktree

    async def command(self, verb: str) -> None:
        session = self._session
        if verb.lower() not in ("", "merge", "discard"):
            raise UserError("Use /worktree [merge|discard]")
        if not (work := await self._work()):
            return session.emit(Show(f"{self._worktree.top} holds no work that your checkout lacks."))
        if verb and self._shared:
            raise UserError("Another session is open in this worktree. Close it first.")
        if not verb:
            session.emit(Show(f"{self._place(work)}\n{_listing(work)}", "Worktree"))
        elif done := await self._settle(verb.lower()):
            session.emit(Show(done))
            session.note(f"The user ran /worktree {verb}. {done}")
        return None

    async def before_exit(self) -> bool:
        session, worktree = self._session, self._worktree
        try:
            if self._shared or not worktree.origin or not (work := await self._work()):
                return True
            if not session.events.interactive or session.turns.busy or session.subagents_busy:
                session.events.warn(self._place(work))
                return True
            answer = await session.ask(self._question(work))
            if answer and (done := self._place(work) if answer.key == "keep" else await self._settle(answer.key)):
                session.notice(done)
                return True
            return False
        except UserError as error:
            session.events.warn(str(error))
            if not session.events.interactive:
                return True
            return await session.events.confirm("Leave, and keep the worktree?", "Leave", str(error))

    async def clean_up(self) -> None:
        worktree = self._worktree
        try:
            in_use = self._shared or has_kept_jobs(worktree.top) or within(Path.cwd(), worktree.top)
            if worktree.origin and not (in_use or await self._work()):
                if builds := await perform(lambda: worktree.builds() + worktree.last_copies()):
                    await complete(partial(set_aside, worktree.top, builds, place := self._new_place()))
                    self._session.notice(f"From the worktree, {way_to(builds, place)}", "warning")
                if inner := await perform(partial(unpushed_submodules, worktree.top, dropped=True)):
                    await complete(partial(set_aside_submodules, worktree.top, inner, place := self._new_place()))
                    way = shlex.join(["git", "-C", str(place / inner[0]), "reflog"])
                    held = "had commits, tags or staged changes that may be on no remote"
                    self._session.notice(f"{listed(inner)} {held}. See: {way}", "warning")
                if dropped := await complete(worktree.hand_over_reflogs):
                    held = f"The worktree's reflog held {counted(dropped, 'commit')} on no branch."
                    self._session.notice(f"{held} See: git reflog {REFLOGS}", "warning")
                await complete(worktree.remove)
        except (UserError, OSError) as error:
            self._session.events.warn(f"{worktree.top} is kept, since {error}")

    async def _work(self) -> Work:
        items = self._session.history.originals.values()
        return await perform(partial(self._worktree.work, {Path(each.path) for item in items for each in item.changes}))

    async def _settle(self, verb: str) -> str:
        """What was done, or nothing if the user thought better of it."""
        if self._session.subagents_busy:
            raise UserError("A subagent is still at work. Wait for it, or stop it first.")
        async with self._session.executor.changing:
            return await (self._merge() if verb == "merge" else self._discard())

    async def _merge(self) -> str:
        session, worktree = self._session, self._worktree
        if commands := await perform(partial(drivers_in_use, worktree.top)):
            why = f"git would run `{commands[0]}` outside the sandbox, and the agent may have changed what that does."
            if not session.events.interactive:
                raise UserError(f"Not merged: {why} Commit in {worktree.top} and run: git merge {worktree.branch}")
            if not await session.events.confirm("Run the repository's filters?", "Merge", f"To merge, {why}"):
                return ""
        first = next((prompt.text for prompt in session.history.prompts.values()), f"Work of {worktree.name}")
        title, work = one_line(session.history.latest(TITLE) or first, SUBJECT_CHARACTERS), await self._work()
        place = self._new_place()
        branch = await complete(partial(worktree.merge, title, work, place, with_drivers=bool(commands)))
        if place.exists():
            session.notice(f"A filter strips part of some files that were replaced. Yours are in {place}.", "warning")
        left = ", ".join([*work.repositories, *work.ignored][:5])
        return f"Merged into {branch} in {worktree.target}." + (
            f" The worktree stays for what a merge does not carry: {left}." if left else ""
        )

    async def _discard(self) -> str:
        session, worktree = self._session, self._worktree
        way_back = "It is set aside, and you get the command that brings it back."
        if not await session.events.confirm(f"Discard {_amount(await self._work())}?", "Discard", way_back):
            return ""
        work, place = await self._work(), self._new_place()
        try:
            command = await complete(partial(worktree.discard, work, place))
        except (UserError, OSError) as error:
            raise UserError(f"The discard stopped, since {error}. What it had taken out is in {place}.") from error
        write_private(place.with_suffix(".txt"), encodable(f"{command}\n"))
        return f"Discarded {_amount(work)}. To get it back: {command}"

    def _new_place(self) -> Path:
        self._session.journal.save()
        return self._session.folder / KEPT / f"{self._worktree.name}-{os.urandom(3).hex()}"

    def _question(self, work: Work) -> Question:
        worktree = self._worktree
        options = (
            Option("keep", "Keep", f"go on later with plimsoll --worktree {worktree.name} --continue"),
            Option("merge", "Merge", f"commit it, and merge it into {Checkout.at(worktree.target).branch}"),
            Option("discard", "Discard", "remove the worktree and its branch", kind="no"),
        )
        return Question(f"{worktree.branch} holds {_amount(work)}", options, str(worktree.top), _listing(work))

    def _place(self, work: Work) -> str:
        worktree = self._worktree
        return (
            f"Kept in {worktree.top}, on the branch {worktree.branch}: {_amount(work)}. "
            f"To bring it in: plimsoll --worktree {worktree.name} --continue -p '/worktree merge'"
        )

    @property
    def _shared(self) -> bool:
        others = (each for each in open_sessions() if (each.id, each.process) != (self._session.id, os.getpid()))
        return any(each.top == self._worktree.top for each in others)


def _amount(work: Work) -> str:
    kinds = {"commit": work.commits, "changed file": work.files, "ignored file": work.ignored}
    kinds["nested repo"] = work.repositories
    return " and ".join(counted(len(members), noun) for noun, members in kinds.items() if members)


def _listing(work: Work) -> str:
    lines = [*work.commits, *work.files]
    lines += (f"!! {name} (git does not store it as it is, so a merge leaves it here)" for name in work.ignored)
    lines += (f"   {name} (a repository of its own)" for name in work.repositories)
    if len(lines) > LINES_SHOWN:
        lines[LINES_SHOWN:] = [f"and {len(lines) - LINES_SHOWN:,} more"]
    return "\n".join(lines)


def install(session: Session, worktree: Worktree) -> None:
    ending = Ending(session, worktree)
    session.seams.before_exit.append(ending.before_exit)
    session.seams.after_jobs.append(ending.clean_up)
    explanation = "Show this worktree's work, merge it or discard it"
    session.commands.add(Command("worktree", explanation, ending.command, usage="[merge|discard]", exclusive=True))
