"""The ways to start a subagent: the model's `task` tool, and the user's /spawn and /agents."""

import asyncio
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from agent.figures import show_dollars, show_tokens
from agent.model import TIERS, Tier
from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool, ToolError
from harness.errors import UserError
from harness.events import Show, Waiting
from harness.features.subagents.kinds import AgentKind, find_kinds
from harness.features.subagents.model_approval import choose_model
from harness.features.subagents.pool import Assignment, MakeWorktree, OpenSubagent, SubagentPool
from harness.log.records import Topic
from harness.log.tokens import text_tokens
from harness.session.commands import Command
from harness.session.failures import explain
from harness.session.meters import read_meters
from harness.session.seams import Loaded
from harness.session.session import Session
from harness.settings.findings import Findings
from harness.settings.schema import AGENTS_SHARE
from harness.window.listing import entry, widest
from tools.argument_aliases import with_aliases

HEADING = "# More agents for task"
SPAWN_USAGE = "[--worktree] [TIER] [AGENT:] BRIEF"
AGENTS = "explore (read-only, cheap), review, general, or an earlier one's name to follow up"


class Started(Struct, frozen=True):
    """What a follow-up needs to know of a subagent."""

    name: str
    kind: str
    model: str
    worktree: bool = False


SUBAGENTS = Topic("subagent", Started)


class TaskArguments(Struct):
    brief: str
    agent: Annotated[str, Meta(description=AGENTS)] = "general"
    tier: Tier | None = None
    background: bool = False
    worktree: Annotated[bool, Meta(description="Edit a copy that is merged back, so writers run side by side")] = False


class Task(Tool[TaskArguments]):
    name = "task"
    description = (
        "Run a subagent and get its report. It costs more, so keep it for very wide reading or a large separate job. "
        "It sees only the brief: give the goal, paths and what to report."
    )
    arguments = TaskArguments

    def __init__(self, session: Session, pool: SubagentPool, findings: Findings) -> None:
        self._session, self._pool, self._findings = session, pool, findings
        self._known = find_kinds(session.checkout, findings)
        self._background: dict[asyncio.Task[None], tuple[str, int]] = {}  # each name, and the entry that it began at

    def mend(self, raw: dict[str, object]) -> dict[str, object]:
        mended = with_aliases(raw, brief=("prompt",), agent=("subagent_type",), background=("run_in_background",))
        return {name: value for name, value in mended.items() if name != "description"}  # a caption asks for nothing

    def effects(self, arguments: TaskArguments) -> Effects:
        return Effects(one_line(arguments.brief), delegates=True)

    async def run(self, arguments: TaskArguments, scope: Scope) -> Output:
        assignment = await self._assignment(
            arguments.agent.lower(), arguments.tier, arguments.brief, arguments.worktree
        )
        if not arguments.background:
            return await self._pool.start(assignment, scope.progress)
        self._in_background(assignment, by_user=False)
        return Output(head=f"{assignment.name} is running. Its report will arrive by itself, so do not wait or poll.")

    async def spawn(self, line: str) -> None:
        agent, tier, worktree, names = None, None, False, {*self._kinds(), *self._pool.names()}
        for count, word in enumerate(line.lower().split()):
            if word == "--worktree":
                worktree = True
            elif word in TIERS and not (tier or agent):
                tier = word
            elif word.endswith(":") and word[:-1] in names and not agent:
                agent = word[:-1]
            else:
                return await self.send_off(agent or "general", tier, line.split(None, count)[-1], worktree)
        raise UserError("Say what the subagent should do: /spawn " + SPAWN_USAGE)

    async def send_off(self, agent: str, tier: str | None, brief: str, worktree: bool = False) -> None:
        """For the user, who has chosen the tier."""
        session = self._session
        if session.history.pin is None:
            await session.make_ready()
        try:
            assignment = await self._assignment(agent, tier, brief, worktree, by_user=bool(tier))
            self._in_background(assignment, by_user=True)
        except ToolError as error:
            raise UserError(str(error)) from error
        session.emit(
            Show(f"{assignment.name} is running on {assignment.model}. /agents stop {assignment.name} stops it.")
        )
        if not session.events.interactive:
            await self.collect()

    async def agents(self, line: str) -> None:
        verb, name = [*line.lower().split(None, 1), "", ""][:2]
        if verb not in ("", "stop"):
            raise UserError("Use /agents, or /agents stop NAME.")
        if verb == "stop":
            if name not in ("", "all", *self._pool.running):
                raise UserError(f"No subagent named {name} is running.")
            return await self._pool.stop([name] if name in self._pool.running else list(self._pool.running))
        rows = [
            f"{row.name:14} {'running' if row.running else 'ended':8} {row.model}  {show_tokens(row.tokens)}  "
            f"{show_dollars(row.dollars)}  {one_line(row.brief, 40)}"
            for row in read_meters(self._session).agents
        ]
        return self._session.emit(Show("\n".join([*rows, f"Kinds: {', '.join(self._kinds())}"]), "Subagents"))

    async def collect(self) -> bool:
        """With no person to keep the session open, a turn waits for its background subagents."""
        if self._session.events.interactive:
            return False
        if self._background:
            await asyncio.wait(self._background)
        return any(note.source == "report" for note in self._session.inbox.notes)

    async def wind_up(self, since: int) -> None:
        """Stops those that began after entry `since`, and logs their reports. It waits for the earlier ones."""
        if later := {task: name for task, (name, began) in self._background.items() if began > since}:
            await self._pool.stop(list(later.values()))
            await asyncio.wait(later)
            await self._session.inbox.deliver_notes()
        if self._background:
            self._session.emit(Waiting("an earlier task's subagent"))
            await asyncio.wait(self._background)

    async def index(self, window: int) -> str:
        return self._listing(window) if window >= self._session.settings.budgets.small_profile_below else ""

    def loaded(self) -> list[Loaded]:
        lines = self._listing(self._session.settings.budgets.window).splitlines()[1:]
        return [Loaded("agents", line[2:].split(": ")[0], text_tokens(line)) for line in lines]

    def _listing(self, window: int) -> str:
        """Every name, even past the budget: an agent that the model has not heard of is never used."""
        kinds = [kind for kind in self._known.values() if kind.description]

        def listing(width: int) -> str:
            return "\n".join([HEADING, *(entry(kind.name, kind.description, width) for kind in kinds)])

        return widest(listing, self._session.settings.budgets.index.of(window) * AGENTS_SHARE) if kinds else ""

    def _kinds(self) -> dict[str, AgentKind]:
        """Read again, so that a new file can be tried at once."""
        self._known = find_kinds(self._session.checkout, self._findings)
        for warning in self._findings.new_warnings():
            self._session.events.warn(warning)
        return self._known

    async def _assignment(
        self, agent: str, tier: str | None, brief: str, worktree: bool, *, by_user: bool = False
    ) -> Assignment:
        session, kinds = self._session, self._kinds()
        if not brief.strip():
            raise ToolError("The brief is empty.")
        earlier = {each.name: each for each in session.history.all(SUBAGENTS).values()}.get(agent)
        if earlier and earlier.kind in kinds:
            return Assignment(agent, kinds[earlier.kind], earlier.model, brief, worktree or earlier.worktree)
        if agent not in kinds:
            raise ToolError(
                f"There is no agent {agent!r}. Use one of: {', '.join([*kinds, *sorted(self._pool.names())])}."
            )
        for rule in session.settings.permissions.deny:
            if fnmatchcase(f"task({agent})", rule.lower()):
                raise ToolError(f"The user's rule denies this: {rule}.")
        worktree = (worktree or kinds[agent].worktree) and not kinds[agent].read_only
        model = await choose_model(session, tier or kinds[agent].model, by_user=by_user)
        name = self._pool.new_name(kinds[agent])
        session.record(SUBAGENTS, Started(name, agent, model, worktree))
        return Assignment(name, kinds[agent], model, brief, worktree)

    def _in_background(self, assignment: Assignment, *, by_user: bool) -> None:
        session, work = self._session, self._pool.start(assignment)

        async def report() -> None:
            try:
                output = await work
            except Exception as error:  # the model was told to expect a report
                output = Output(head=f"{assignment.name} failed: {explain(error, session.journal)}", is_error=True)
            who = "The user ran a subagent" if by_user else "Your background subagent has ended"
            head = f"[Plimsoll] {who}: {one_line(assignment.brief, 200)}\n{output.head}".strip()
            session.inbox.add("report", replace(output, head=head), assignment.name)
            if by_user:
                text, failed = f"{output.head}\n\n{output.body!s}".strip(), output.is_error and not work.cancelling()
                session.emit(Show(text, assignment.name, "markdown", "error" if failed else "info"))
            if not by_user and not work.cancelling():
                session.turns.wake()
            elif not session.turns.busy and not session.history.branch.unanswered:
                await session.inbox.deliver_notes()

        self._background[task := session.spawn(report())] = assignment.name, session.history.last_id
        task.add_done_callback(self._background.pop)


def install(session: Session, open_subagent: OpenSubagent, make_worktree: MakeWorktree, findings: Findings) -> Task:
    pool = SubagentPool(session, open_subagent, make_worktree)
    task = Task(session, pool, findings)
    session.add_tool(task)
    session.seams.system.append(task.index)
    session.seams.loaded.append(task.loaded)
    session.seams.before_stop.append(task.collect)
    session.seams.carried.append(lambda: "\n".join(f"Running: subagent {name}" for name in pool.running))
    session.seams.on_close.append(lambda: pool.stop(list(pool.running)))
    session.commands.add(Command("spawn", "Send off a subagent", task.spawn, usage=SPAWN_USAGE))
    session.commands.add(Command("agents", "List subagents, or stop them", task.agents, usage="[stop NAME|all]"))
    return task
