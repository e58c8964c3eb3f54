"""Which features a session and its subagents get. Seams run in the order in which they are installed here."""

import asyncio
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.messages import Json
from harness.changes.tracker import Tracker
from harness.changes.worktree import Worktree
from harness.events import Listener
from harness.features import (
    ask,
    budget_commands,
    checkpoint_commands,
    cost_commands,
    goal,
    job_reports,
    loops,
    machine_tools,
    masking,
    memory,
    outside_changes,
    reloading,
    rule_files,
    session_commands,
    side_question,
    stopwatch,
    surroundings,
    switching,
    user_shell,
    web_search,
    whereabouts,
)
from harness.features.extensions import hooks, prompts, skills
from harness.features.extensions.mcp import hub
from harness.features.extensions.mcp import tool as mcp_tool
from harness.features.permissions import guard, limits, modes, plans, repository_offer, sandbox_notes, temporary_files
from harness.features.recall import attachments, search
from harness.features.recall.library import Library
from harness.features.subagents import task
from harness.features.subagents.pool import Assignment, FirstCheck
from harness.features.undo import attempts, call_tracking, review, reviewer
from harness.features.undo import commands as undo_commands
from harness.features.undo.restarts import Restarts
from harness.features.until import command as until
from harness.features.worktrees import ending
from harness.features.worktrees.isolation import Isolation
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.project import Checkout
from harness.session.session import Launcher, Session, Supervisor
from harness.settings.configuration import Configuration
from harness.settings.load import in_worktree, overlaid
from harness.settings.rule_text import literal
from harness.settings.schema import CacheSettings, Settings


class Shared:
    """What a session builds once, and shares with all its subagents."""

    def __init__(self, main: Session, configuration: Configuration, editor_servers: dict[str, Json]) -> None:
        self.main, self.findings, self.scripts = main, configuration.findings, configuration.scripts()
        self.tracker = Tracker(main.journal, main.checkout, main.choices, main.events.warn)
        self.skills = skills.Skills(main, self.findings)
        self.guard = guard.Guard(main, self.readable(main), self.tracker.unprotected)
        self.library = Library(main)
        self.corpus = search.Corpus(main, self.library)
        self.hub = hub.Hub(main, configuration.server_files(), editor_servers, self.findings)

    def withholds(self, path: Path) -> bool:
        return self.guard.denies_reading(path) or self.guard.places.is_secret(path)

    def readable(self, session: Session) -> list[Path]:
        return [*self.skills.paths_outside(session.root), session.project.memory_file]


def assemble(shared: Shared, launcher: Launcher, worktree: Worktree | None) -> None:
    """The session that the user talks to."""
    session = shared.main
    session.seams.after_jobs.append(shared.guard.sandbox.close)
    own_hooks = hooks.Hooks(session, session, shared.scripts, limits.matches)
    search_tool = search.Search(session, shared.corpus, on_hit=shared.library.use)
    session.seams.on_prompt.append(own_hooks.submit)
    session.seams.before_stop.append(own_hooks.stop)
    attachments.install(session, shared.library, shared.guard.denies_reading)
    rules = _install_for_any_agent(session, shared, shared.guard, own_hooks, search_tool)

    memory.install_writing(session)
    search.install_commands(session, search_tool)
    for feature in (ask, user_shell, checkpoint_commands, side_question, budget_commands, cost_commands):
        feature.install(session)
    modes.install_commands(session)
    guard.install_command(session, shared.guard)
    temporary_files.install(session, shared.guard.sandbox)
    undo_commands.install(session, shared.tracker)
    review.install(session, shared.tracker)
    hub.install(session, shared.hub)
    isolation = Isolation(session, shared.tracker)
    tasks = task.install(session, partial(_open_subagent, shared), isolation.worktree, shared.findings)
    plans.install(session, launcher)
    restarts = Restarts(session, shared.tracker, tasks.wind_up)
    switching.install(session, launcher, attempts.install(session, restarts).retry)
    until.install(session, restarts)
    session_commands.install(session, launcher, shared.findings)
    whereabouts.install(session)
    stopwatch.install(session)
    if worktree:
        ending.install(session, worktree)
    skills.install(session, shared.skills)  # these two come last, so that they take no built-in's name
    reloading.install(
        session, shared.findings, rules.reload, shared.skills.reload, prompts.install(session, shared.findings)
    )
    reviewer.install(session, partial(tasks.send_off, "review"), shared.withholds)


def _open_subagent(
    shared: Shared, assignment: Assignment, checkout: Checkout, listener: Listener, first_check: FirstCheck
) -> Session:
    """It has no commands, attachments or subagents of its own, and its cache is neither long nor kept warm."""
    main, kind, apart = shared.main, assignment.kind, checkout != shared.main.checkout
    settings = _subagent_settings(shared, assignment, checkout)
    folder = main.folder / "agents" / assignment.name
    journal = Journal(folder / LOG, header_for(folder, checkout.root, main.id, kind.name), main.clock)
    changing = main.executor.changing if checkout.root == main.root else asyncio.Lock()
    supervisor = Supervisor(main.store, main.sender.cap, lambda: main.mode, changing)
    session = Session(journal, checkout, settings, listener, main.connections, supervisor)
    session.seams.before_call.append(partial(first_check, session))
    if kind.limits:
        session.seams.before_call.append(partial(limits.hold_to, kind.limits, session.root))
    own_guard = shared.guard
    if apart or kind.deny:
        own_guard = guard.Guard(
            session, shared.readable(session), (lambda mode: []) if apart else shared.tracker.unprotected
        )
        session.seams.after_jobs.append(own_guard.sandbox.close)
    own_hooks = hooks.Hooks(session, main, shared.scripts, limits.matches)
    _install_for_any_agent(session, shared, own_guard, own_hooks, search.Search(session, shared.corpus))
    for name in ("edit", "write"):
        if kind.read_only or not kind.allows(name):
            del session.executor.tools[name]
    return session


def _subagent_settings(shared: Shared, assignment: Assignment, checkout: Checkout) -> Settings:
    main, kind, pin = shared.main, assignment.kind, shared.main.window.pin
    apart = checkout != main.checkout
    # Undo follows no files for a subagent in a worktree, so from there it only reads the added folders.
    added = [f"read({literal(folder)})" for folder in shared.guard.places.added if apart]
    own_top = (str(checkout.top),) if main.checkout.top in shared.guard.places.added else ()
    rules = {"permissions": {"deny": list(kind.deny), "allow": added}}
    return replace(
        in_worktree(overlaid(main.settings, rules), main.checkout, checkout),
        add_dirs=own_top if apart else main.settings.add_dirs,
        model=assignment.model,
        effort=main.history.effort if assignment.model == pin.model.ref else None,
        service="flex" if main.settings.agents.flex else pin.model.service,
        mode="plan" if kind.read_only else "unrestricted",  # the stricter of this and the parent's holds
        max_cost=main.settings.agents.max_cost,
        max_steps=min(filter(None, (kind.max_steps, main.settings.agents.max_steps))),
        cache=CacheSettings(lifetime="5m", refresh=False),
    )


def _install_for_any_agent(
    session: Session, shared: Shared, own_guard: guard.Guard, own_hooks: hooks.Hooks, search_tool: search.Search
) -> rule_files.RuleFiles:
    main = shared.main
    session.seams.before_call.append(
        own_hooks.before_tool
    )  # nobody is asked to approve a call that a hook then refuses
    machine_tools.install(session)
    job_reports.install(session)
    masking.install(session, shared.guard.sandbox.secret_files)
    web_search.install(session, search_tool)
    loops.install(session, may_ask=session is main)
    for feature in (goal, surroundings, outside_changes):
        feature.install(session)
    rules = rule_files.install(session, shared.findings, own_guard.denies_reading)
    memory.install(session)
    guard.install(session, own_guard)
    modes.install_notes(session, plans=session is main)
    sandbox_notes.install(session, own_guard.sandbox, own_guard.rules)
    repository_offer.install(session, own_guard)
    mcp_tool.install(session, shared.hub)
    session.seams.system.append(partial(shared.skills.section, session))
    session.seams.after_call.append(own_hooks.after_tool)
    call_tracking.install(
        session, shared.tracker, main, lambda: own_guard.sandbox.observes and session.mode != "unrestricted"
    )
    return rules
