"""Which features a session and its subagents get. Seams run in the order in which they are installed here."""

from functools import partial

from msgspec.structs import replace

from agent.messages import Json
from harness.events import Listener
from harness.features import (
    ask,
    budget_commands,
    checkpoint_commands,
    cost_commands,
    goal,
    job_reports,
    machine_tools,
    memory,
    outside_changes,
    rule_files,
    session_commands,
    side_question,
    surroundings,
    switching,
    user_shell,
)
from harness.features.extensions import hooks, prompts, skills
from harness.features.extensions.mcp import hub
from harness.features.extensions.mcp import tool as mcp_tool
from harness.features.permissions import guard, modes, plans
from harness.features.permissions.sandbox import monitor
from harness.features.recall import attachments, search
from harness.features.recall.library import Library
from harness.features.subagents import task
from harness.features.subagents.pool import Assignment, FirstCheck
from harness.features.undo import call_tracking
from harness.features.undo import commands as undo_commands
from harness.features.undo.tracker import Tracker
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.session.session import Launcher, Session, Supervisor
from harness.settings.schema import CacheSettings


class Shared:
    """What a session builds once, and shares with all its subagents."""

    def __init__(self, main: Session, trusted: dict[str, bytes], editor_servers: dict[str, Json]) -> None:
        self.main, self.trusted = main, trusted
        self.tracker = Tracker(main)
        self.skills = skills.Skills(main)
        self.guard = guard.Guard(main, [*self.skills.own_paths, main.project.memory_file], self.tracker.unprotected)
        self.library = Library(main)
        self.corpus = search.Corpus(main, self.library)
        self.hub = hub.Hub(main, trusted, editor_servers)


def assemble(shared: Shared, launcher: Launcher) -> None:
    """The session that the user talks to."""
    session = shared.main
    session.seams.after_jobs.append(shared.guard.sandbox.close)
    own_hooks = hooks.Hooks(session, session, shared.trusted)
    search_tool = search.Search(session, shared.corpus, on_hit=shared.library.use)
    hooks.install_for_turns(session, own_hooks)
    attachments.install(session, shared.library, shared.guard)
    _install_for_any_agent(session, shared, own_hooks, search_tool, plans=True)

    memory.install_writing(session)
    search.install_commands(session, search_tool)
    for feature in (ask, user_shell, checkpoint_commands, side_question, budget_commands, cost_commands):
        feature.install(session)
    modes.install_commands(session)
    guard.install_command(session, shared.guard)
    undo_commands.install(session, shared.tracker)
    hub.install(session, shared.hub)
    task.install(session, partial(_open_subagent, shared))
    for feature in (plans, switching, session_commands):
        feature.install(session, launcher)
    skills.install(session, shared.skills)  # these two come last, so that they take no built-in's name
    prompts.install(session)


def _open_subagent(shared: Shared, assignment: Assignment, listener: Listener, first_check: FirstCheck) -> Session:
    """It has no commands, attachments or subagents of its own, and its cache is neither long nor kept warm."""
    main, kind, pin = shared.main, assignment.kind, shared.main.window.pin
    settings = replace(
        main.settings,
        model=assignment.model,
        effort=pin.effort if assignment.model == pin.model.ref else None,
        mode="plan" if kind.read_only else "unrestricted",  # the stricter of this and the parent's holds
        max_cost=main.settings.agents.max_cost,
        max_steps=main.settings.agents.max_steps,
        cache=CacheSettings(lifetime="5m", refresh=False),
    )
    folder = main.folder / "agents" / assignment.name
    journal = Journal(folder / LOG, header_for(folder, main.root, main.id, kind.name), main.clock)
    supervisor = Supervisor(main.store, main.sender.cap, lambda: main.mode)
    session = Session(journal, main.checkout, settings, listener, main.connections, supervisor)
    session.seams.before_call.append(partial(first_check, session))
    own_hooks = hooks.Hooks(session, main, shared.trusted)
    _install_for_any_agent(session, shared, own_hooks, search.Search(session, shared.corpus), plans=False)
    return session


def _install_for_any_agent(
    session: Session, shared: Shared, own_hooks: hooks.Hooks, search_tool: search.Search, *, plans: bool
) -> None:
    hooks.install_before_calls(session, own_hooks)  # nobody is asked to approve a call that a hook then refuses
    machine_tools.install(session)
    job_reports.install(session)
    session.add_tool(search_tool)
    for feature in (goal, surroundings, outside_changes, rule_files, memory):
        feature.install(session)
    guard.install(session, shared.guard)
    modes.install_notes(session, plans=plans)
    monitor.install(session, shared.guard.sandbox)
    mcp_tool.install(session, shared.hub)
    session.seams.system.append(shared.skills.section)
    hooks.install_after_calls(session, own_hooks)  # ahead of undo, which so sees what a formatter hook changed
    call_tracking.install(session, shared.tracker, session.jobs, shared.main)
