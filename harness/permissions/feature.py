"""Attaches modes, rules and the sandbox to a session."""

from functools import partial

from harness.events import Show
from harness.permissions.actions import only_reads
from harness.permissions.guard import Guard
from harness.permissions.modes import MEANINGS, Modes, default_mode
from harness.permissions.plans import Plans
from harness.permissions.sandbox.attendant import Attendant
from harness.permissions.shell import parts_of
from harness.session.commands import Command
from harness.session.session import Session
from harness.settings.load import user_settings_path, workspace_settings_path


def install(session: Session) -> None:
    if session.parent is None and session.settings.mode is None:
        session.mode = default_mode(session.root)
    guard = session.provide(session.parent.feature(Guard) if session.parent else Guard(session))
    modes, seams = Modes(session), session.seams
    attendant = Attendant(session, guard.sandbox)
    seams.before_call += [partial(guard.check, session), attendant.before_call]
    seams.before_request += [modes.tell, attendant.before_request]
    seams.after_call.append(attendant.after_call)
    seams.after_turn.append(attendant.after_turn)
    seams.carried += [modes.describe, attendant.describe]
    seams.is_read_only = lambda command: only_reads(parts_of(command, session.workspace.cwd))
    if session.parent:
        return
    seams.on_close.insert(0, guard.sandbox.close)  # so that it runs last, when jobs have had time to stop
    seams.listeners.append(Plans(session, modes).follow)
    session.commands.add(Command("mode", "Show or change the mode", modes.command, usage="[plan|ask|auto|next]"))
    session.commands.add(Command("plan", "Plan without changing anything", modes.plan, usage="[TASK]"))
    session.commands.add(Command("permissions", "Show the mode, sandbox and rules", partial(_show, session, guard)))


async def _show(session: Session, guard: Guard, argument: str) -> None:
    if session.mode != "unrestricted":
        await guard.sandbox.start()
    missing = "this mode does not use it" if session.mode == "unrestricted" else guard.sandbox.missing
    lines = [
        f"Mode       {session.mode}: {MEANINGS[session.mode]}",
        f"Sandbox    {f'none: {missing}' if missing else 'on'}",
        *(f"Workspace  {folder}" for folder in guard.places.folders),
        *(f"Deny       {rule.text}" for rule in guard.deny.rules),
        *(f"Allow      {rule.text}" for rule in guard.allow.rules),
        "",
        "Rules are read at the start, from [permissions] in:",
        f"  {user_settings_path()}",
        f"  {workspace_settings_path(session.root)}",
    ]
    session.emit(Show("\n".join(lines), "Permissions"))
