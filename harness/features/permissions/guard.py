"""Puts each call before the judge, and the judge's concerns before the user."""

import asyncio
import os
import shlex
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Effects, ToolError
from harness.errors import UserError
from harness.events import Option, Question, Show
from harness.features.permissions.actions import Part, only_reads
from harness.features.permissions.guarded_files import GuardedFiles
from harness.features.permissions.judge import Policy, Verdict, is_hidden, judge
from harness.features.permissions.places import Places
from harness.features.permissions.repositories import linked_controls
from harness.features.permissions.rules import parse_rules
from harness.features.permissions.sandbox.confinement import Confined
from harness.features.permissions.sandbox.sandbox import Sandbox, Unprotected
from harness.features.permissions.shell import parts_of
from harness.features.permissions.staging import Step, steps_of
from harness.paths import cache_dir, config_dir, data_dir, real, within
from harness.session.commands import Command
from harness.session.seams import Invocation
from harness.session.session import Session
from harness.settings.load import save_setting, user_settings_path, workspace_settings_path
from harness.settings.rule_text import anchored
from harness.settings.schema import MODES
from tools.bash import BashArguments

REASONS_SHOWN = 6


class Guard:
    """One for a session and all its subagents."""

    def __init__(self, session: Session, readable: Sequence[Path], unprotected: Unprotected) -> None:
        """`readable` are the user's own skills and memory, which tools and commands may read, secret names excepted."""
        settings, root = session.settings, session.root
        own = tuple(folder.resolve() for folder in (config_dir(), data_dir(), cache_dir()))
        home, added = Path.home().resolve(), tuple(_added(root, name) for name in settings.add_dirs)
        named = dict.fromkeys(place for path in readable for place in (real(path.parent) / path.name, real(path)))
        self.places = Places(root, home, added, own, skills=tuple(named), environments=_environments(home))
        self.allow = parse_rules(settings.permissions.allow, root)
        self.deny = parse_rules(settings.permissions.deny, root)
        self.sandbox = Sandbox(self.places, self.deny, settings.permissions.sandbox, session.project, unprotected)
        self._session = session
        self._said_missing = False
        self._asking = asyncio.Lock()

    def denies_reading(self, path: Path) -> bool:
        return bool(self.deny.match("read", path))

    async def check(self, session: Session, invocation: Invocation) -> None:
        if session.mode == "unrestricted" and not self.deny:
            return
        policy, verdict, steps = await self._judge(session, invocation)
        if verdict.concerns and not invocation.approved:
            async with self._asking:  # the answer to an earlier question may have settled this one
                policy, verdict, steps = await self._judge(session, invocation)
                if verdict.concerns:
                    await self._approve(session, invocation, policy, verdict)
        opened = invocation.effects.reads
        invocation.scope.hidden = lambda path: path not in opened and is_hidden(policy, path)
        if verdict.grant and invocation.effects.command is not None:
            invocation.scope.confinement = Confined(self.sandbox, session.workspace, policy, verdict.grant, steps)

    async def _judge(self, session: Session, invocation: Invocation) -> tuple[Policy, Verdict, list[Step]]:
        effects = invocation.effects
        parts = () if effects.command is None else parts_of(effects.command, effects.cwd or session.root)
        policy = await self._policy(session, effects, parts or ())
        arguments, steps = invocation.arguments, []
        if parts and isinstance(arguments, BashArguments) and not (arguments.background or arguments.stdin):
            steps = steps_of(arguments.command, parts, effects.cwd or session.root)
        verdict = judge(policy, invocation.tool.name, effects, parts, staged=bool(steps))
        if verdict.refusal:
            session.notice(f"Denied {_named(invocation)}. {verdict.refusal.partition('. ')[0]}.", "warning", "denied")
            raise ToolError(f"Not run. {verdict.refusal}")
        return policy, verdict, steps

    async def _policy(self, session: Session, effects: Effects, parts: Sequence[Part]) -> Policy:
        sandbox, places = self.sandbox, self.places
        guarded = session.mode != "unrestricted"
        if effects.command is not None and guarded:
            await sandbox.start()
            if sandbox.missing and not self._said_missing:
                self._said_missing = True
                text = f"There is no sandbox: {sandbox.missing}. Commands that may change things will need approval."
                self._session.notice(text, "warning", "sandbox")
        if effects.writes or any(part.writes for part in parts):
            controls = (path for folder in places.folders for path in linked_controls(folder))
            places = replace(places, controls=tuple(controls))
        found = await sandbox.findings() if any(part.searches for part in parts) else GuardedFiles()
        present = guarded and not sandbox.missing
        return Policy(
            session.mode,
            places,
            self.allow,
            self.deny,
            sandbox=present,
            scratch=sandbox.own_folders[:1],
            private_tmp=sandbox.private_tmp if present else (),
            masked=(*found.secrets, *(path for path in found.denied if self.deny.match("read", path))),
        )

    def outside_name(self, session: Session, path: Path) -> Path:
        """What a command wrote to the sandbox's /tmp is somewhere else for the other tools."""
        if session.mode == "unrestricted" or self.places.in_workspace(path):
            return path
        for folder, scratch in product(self.sandbox.private_tmp, self.sandbox.own_folders[:1]):
            if within(path, folder) and not within(path, scratch):
                meant = scratch / path.relative_to(folder)
                in_its_folder = meant.parent.is_dir() and not path.parent.exists()
                if meant.is_file() or in_its_folder or (meant.is_dir() and not path.exists()):
                    return meant
        return path

    async def _approve(self, session: Session, invocation: Invocation, policy: Policy, verdict: Verdict) -> None:
        effects = invocation.effects
        reasons = [concern.reason for concern in verdict.concerns]
        if len(reasons) > REASONS_SHOWN:
            reasons[REASONS_SHOWN:] = [f"And {len(reasons) - REASONS_SHOWN} more like these."]
        rules = list(dict.fromkeys(concern.rule for concern in verdict.concerns))
        rules = rules if all(rules) else []
        preview = invocation.tool.preview(invocation.arguments) if session.events.interactive else ""
        if not session.events.interactive:
            flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
            remedy = f" To grant it: {flags}" if flags else ""
            session.notice(f"Denied {_named(invocation)}. {' '.join(reasons)}{remedy}", "warning", "denied")
            raise ToolError(f"Not run: it needs approval, and nobody is there to give it. {' '.join(reasons)}")
        if effects.command is not None and policy.sandbox and verdict.grant is None:
            reasons.append("The whole command would run outside the sandbox.")
        if effects.outside_sandbox:
            reasons.append(f"The model's reason: {effects.outside_sandbox}")
        if effects.cwd and effects.cwd != session.root:
            reasons.append(f"It starts in {self.places.name(effects.cwd)}.")
        always = [Option("always", "Always allow", f"saves {', '.join(rules)}", kind="always")] if rules else []
        arguments = invocation.call.arguments if effects.external else effects.title
        question = Question(
            "Run this command?" if effects.command is not None else f"Allow {_named(invocation)}?",
            (
                *[Option("once", "Allow once")] * (not effects.standing),
                *always,
                Option("no", "Refuse", asks="Why, or what to do instead", kind="no"),
            ),
            reason="\n".join(reasons),
            body=effects.command or preview or arguments,
            syntax="command" if effects.command else "diff" if preview and effects.writes else "text",
            call_id=invocation.call.id,
        )
        answer = await session.ask(question)
        if answer is None or answer.key not in ("once", "always"):
            said = f" They said: {answer.text.strip()}" if answer and answer.text.strip() else ""
            raise ToolError(f"Not run: the user refused.{said or ' Do not try another way to the same end.'}")
        if answer.key == "always":
            self._remember(session, rules)
        if invocation.tool.effects(invocation.arguments) != effects:
            raise ToolError("Not run: a link or the working folder changed while the user was being asked.")

    def _remember(self, session: Session, rules: list[str]) -> None:
        self.allow = replace(self.allow, rules=self.allow.rules + parse_rules(rules, session.root).rules)
        save = partial(save_setting, workspace_settings_path(session.project), ("permissions", "allow"), append=True)
        try:
            for rule in rules:
                save(anchored(rule, session.root, session.checkout.top))
        except UserError as error:
            session.emit(Show(f"{error}. The rule holds for this session.", level="warning"))


def _named(invocation: Invocation) -> str:
    return f"{invocation.tool.name} {one_line(invocation.effects.title)}".strip()


def _environments(home: Path) -> tuple[Path, ...]:
    tops = (real(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder))
    return tuple(top for top in tops if os.path.isfile(top / "pyvenv.cfg") and not within(home, top))


def _added(root: Path, name: str) -> Path:
    folder = real(root / os.path.expanduser(name))
    if not folder.is_dir():
        raise UserError(f"{name}, given with --add-dir or in add_dirs, is not a folder.")
    return folder


def install(session: Session, guard: Guard) -> None:
    session.seams.before_call.append(partial(guard.check, session))
    session.workspace.outside_name = partial(guard.outside_name, session)
    session.seams.is_read_only = lambda command: only_reads(parts_of(command, session.workspace.cwd))


def install_command(session: Session, guard: Guard) -> None:
    session.commands.add(Command("permissions", "Show the mode, sandbox and rules", partial(_show, session, guard)))


async def _show(session: Session, guard: Guard, argument: str) -> None:
    if session.mode != "unrestricted":
        await guard.sandbox.start()
    missing = "this mode does not use it" if session.mode == "unrestricted" else guard.sandbox.missing
    lines = [
        f"Mode       {session.mode}: {MODES[session.mode]}",
        f"Sandbox    {f'none: {missing}' if missing else 'on'}",
        *(f"Workspace  {folder}" for folder in guard.places.folders),
        *(f"Deny       {rule.text}" for rule in guard.deny.rules),
        *(f"Allow      {rule.text}" for rule in guard.allow.rules),
        "",
        "Rules are read at the start, from [permissions] in:",
        f"  {user_settings_path()}",
        f"  {workspace_settings_path(session.project)}",
    ]
    session.emit(Show("\n".join(lines), "Permissions"))
