"""Puts each call before the judge, and the judge's concerns before the user."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Effects, Output, Page, Stage, ToolError
from harness.errors import UserError
from harness.events import Question, Show
from harness.features.permissions.consent import Consent, RuleBook, answers, remedy
from harness.features.permissions.container_offer import ContainerOffer
from harness.features.permissions.rebases import Rebases
from harness.features.permissions.search_path import search_path
from harness.features.permissions.temporary_files import refuse_own_names
from harness.paths import cache_dir, config_dir, data_dir, is_socket, real, within
from harness.policy.access import is_hidden
from harness.policy.actions import Part, only_reads, surveys, writes_git
from harness.policy.judge import judge
from harness.policy.places import Places
from harness.policy.running import LEAVES
from harness.policy.shell import parts_of
from harness.policy.staging import Step, steps_of
from harness.policy.variables import secrets_named_in
from harness.policy.verdicts import Policy, Verdict
from harness.repo import git
from harness.sandbox.confinement import Confined
from harness.sandbox.git_controls import foreign_settings, linked_controls
from harness.sandbox.guarded_files import GuardedFiles
from harness.sandbox.sandbox import Sandbox, Unprotected
from harness.session.commands import Command
from harness.session.seams import Invocation
from harness.session.session import Session
from harness.settings.load import user_settings_path, workspace_settings_path
from harness.settings.schema import MODES, Mode
from harness.window.markers import USER_SAID
from tools.bash import BashArguments

REASONS_SHOWN = 6
_BESIDE_A_SOCKET = 20  # a folder with more in it is not one for sockets


class Guard:
    """One for a session and all its subagents."""

    def __init__(self, session: Session, readable: Sequence[Path], unprotected: Unprotected) -> None:
        """`readable` are the user's own skills and memory, which tools and commands may read, secret names excepted."""
        settings, root = session.settings, session.root
        own = tuple(real(folder) for folder in (config_dir(), data_dir(), cache_dir()))
        home, added = real(Path.home()), tuple(_added(root, name) for name in settings.add_dirs)
        named = dict.fromkeys(place for path in readable for place in (real(path.parent) / path.name, real(path)))
        places = Places(root, home, added, own, skills=tuple(named), environments=_environments(home))
        self.rules = RuleBook(session)
        enabled, project_name = settings.permissions.sandbox, session.project.folder.name
        self.sandbox = Sandbox(places, self.rules.deny, enabled, project_name, unprotected)
        self._session = session
        self._said: set[str] = set()
        self._rebases = Rebases()
        self.container = ContainerOffer(session)
        self.offered_repository = False
        git.writable.update(places.folders, [session.project.root])

    @property
    def places(self) -> Places:
        return self.sandbox.places

    def denies_reading(self, path: Path) -> bool:
        return bool(self.rules.deny.match("read", path))

    def is_open(self, session: Session, path: Path) -> bool:
        rules, scratch = self.rules, self.sandbox.own_folders[:1]
        policy = Policy(session.mode, self.places, rules.allow, rules.deny, scratch=scratch, ask=rules.ask)
        verdict = judge(policy, "read", Effects("", reads=(path,)), ())
        return not (verdict.refusal or verdict.concerns)

    async def judge(self, session: Session, told: set[str], invocation: Invocation) -> bool:
        """Whether the user must be asked. It also gives the call its sandbox, of which the agent has been `told`."""
        invocation.scope.confinement, invocation.scope.outside_variables = None, {}
        if session.mode == "unrestricted" and not (self.rules.deny or self.rules.ask):
            return False
        policy, verdict, steps = await self._judge(session, invocation)
        opened = invocation.effects.reads
        invocation.scope.hidden = lambda path: path not in opened and is_hidden(policy, path)
        if verdict.grant and (command := invocation.effects.command) is not None:
            consent = Consent(session, self.rules, command, told)
            confine = partial(
                Confined, self.sandbox, session.workspace, policy, scope=invocation.scope, consent=consent
            )
            invocation.scope.confinement = whole = confine(verdict.grant)
            grants = [
                replace(verdict.grant, git=writes_git(own), looks=only_reads(own), surveys=surveys(own))
                for own in (step.parts for step in steps)
            ]
            whole.cut_into(
                [
                    Stage(step.after, step.command, None if step.is_remote else confine(grant))
                    for step, grant in zip(steps, grants, strict=True)
                ]
            )
        return not (invocation.approved or invocation.allowed.issuperset(verdict.concerns))

    async def ask(self, session: Session, invocation: Invocation) -> None:
        async with self.rules.asking:  # the answer to the question before may have settled this one
            policy, verdict, _ = await self._judge(session, invocation)
            if verdict.concerns:
                await self._approve(session, invocation, policy, verdict)
            invocation.allowed.update(verdict.concerns)

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        command, cwd = invocation.effects.command or "", invocation.effects.cwd
        if cwd and "git" in command:
            self._rebases.ran(parts_of(command, cwd) or ())
        return result

    def add_folder(self, name: str) -> Path:
        folder = _added(self.places.root, name)
        if not self.places.in_workspace(folder):
            self.sandbox.places = replace(self.places, added=(*self.places.added, folder))
            self._session.choices.choose(add_dirs=[str(each) for each in self.places.added])
        return folder

    async def _judge(self, session: Session, invocation: Invocation) -> tuple[Policy, Verdict, list[Step]]:
        effects, cwd = invocation.effects, invocation.effects.cwd or session.root
        parts = () if effects.command is None else parts_of(effects.command, cwd)
        policy = await self._policy(session, effects, parts or ())
        arguments, steps = invocation.arguments, []
        if parts and policy.sandbox and isinstance(arguments, BashArguments):
            whole = arguments.background or arguments.interactive or arguments.stdin
            steps = [] if whole else steps_of(arguments.command, parts, cwd, observed=policy.observed)
            refuse_own_names(self.sandbox, parts, staged=bool(steps))
        verdict = judge(policy, invocation.tool.name, effects, parts, staged=bool(steps))
        if parts and not (verdict.grant or verdict.refusal) and session.mode != "unrestricted":
            parts = await asyncio.to_thread(_doubting_git, parts, session.root)
            verdict = judge(policy, invocation.tool.name, effects, parts)
        if verdict.refusal:
            session.notice(f"Denied {_named(invocation)}. {verdict.refusal.partition('. ')[0]}.", "warning", "denied")
            raise ToolError(f"Not run. {verdict.refusal}")
        remote = [part for step in steps if step.is_remote for part in step.parts]
        if policy.sandbox and (outside := remote if verdict.grant else parts):
            invocation.scope.outside_variables, concerns = await asyncio.to_thread(search_path, outside, policy, cwd)
            verdict = replace(verdict, concerns=(*concerns, *verdict.concerns))
        return policy, verdict, steps

    async def _policy(self, session: Session, effects: Effects, parts: Sequence[Part]) -> Policy:
        sandbox, rules = self.sandbox, self.rules
        guarded = session.mode != "unrestricted"
        if effects.command is not None and guarded:
            await self._start_sandbox(session.mode)
        places = self.places
        git.writable.update(places.folders, (rule.base for rule in rules.allow.of("edit").rules if rule.base))
        if effects.writes or not only_reads(parts):
            tops = dict.fromkeys((session.checkout.top, *places.folders))
            controls = (path for top in tops for path in linked_controls(top, self._warn))
            places = replace(places, controls=tuple(controls))
        found = await sandbox.findings() if any(part.searches for part in parts) else GuardedFiles()
        present = guarded and not sandbox.missing
        named = [path for part in parts for path in (*part.reads, *part.mentions, *part.lists, *part.searches)]
        written = [path for part in parts for path in part.writes]
        named += [path for path in effects.reads if not effects.writes]
        inside = [path for path in (*named, *written) if guarded and places.in_workspace(path)]
        secrets = [path for path in inside if places.is_secret(path) and path.is_file()]
        closed = await asyncio.to_thread(sandbox.secrets.closed, secrets) if secrets else ()
        plain = [path for path in secrets if path not in closed]
        if present and sandbox.observes:  # a script could make these unasked too, and the next command may read them
            plain += (path for path in written if path in inside and places.is_secret(path) and _is_absent(path))
        removed = [path for part in parts if part.words[:1] == ("rm",) for path in part.writes if path.name == ".git"]
        made = [path for path in removed if str(path) in sandbox.made or _is_absent(path)]
        variables = secrets_named_in(effects.command or "")
        return Policy(
            session.mode,
            places,
            rules.allow,
            rules.deny,
            sandbox=present,
            scratch=sandbox.own_folders[:1],
            private_tmp=sandbox.private_tmp if present else (),
            masked=(*found.secrets, *(path for path in found.denied if rules.deny.match("read", path))),
            ask=rules.ask,
            observed=present and sandbox.observes,
            real_tmp=sandbox.real_tmp(parts, effects.cwd or session.root),
            variables=tuple(name for name in variables if name not in session.workspace.secret_variables),
            committed=tuple(plain),
            absent=tuple(path for path in named if _is_absent(path) and not within(path, *written)),
            sockets=tuple(path for part in parts for path in part.mentions if _leads_to_socket(path)),
            listed_sockets=tuple(path for part in parts for path in part.lists if is_socket(path)),
            made=tuple(filter(places.in_workspace, made)),
            served=sandbox.served if effects.host else (),
            contained=bool(sandbox.missing) and self.container.is_accepted,
            rebasing=self._rebases.cover(parts),
        )

    async def _start_sandbox(self, mode: Mode) -> None:
        sandbox = self.sandbox
        await sandbox.start()
        if sandbox.missing and mode == "auto":
            await self.container.make()
        if sandbox.missing and self.container.is_accepted:
            self._warn("There is no sandbox, and this container stands in for it. Undo and masks are on.")
        elif sandbox.missing:
            why, _, cure = sandbox.missing.partition(". ")
            cure = self.container.advice or cure
            self._warn(f"There is no sandbox: {why}. Commands that may change things will need approval. {cure}")

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._session.notice(text.strip(), "warning", "sandbox")

    def outside_name(self, session: Session, path: Path) -> Path:
        """What a command wrote to the sandbox's /tmp is somewhere else for the other tools."""
        if session.mode == "unrestricted" or not (meant := self.sandbox.own_name(path)):
            return path
        in_its_folder = meant.parent.is_dir() and not path.parent.exists()
        return meant if meant.is_file() or in_its_folder or (meant.is_dir() and not path.exists()) else path

    async def _approve(self, session: Session, invocation: Invocation, policy: Policy, verdict: Verdict) -> None:
        effects = invocation.effects
        reasons = list(dict.fromkeys(concern.reason for concern in verdict.concerns))
        if len(reasons) > REASONS_SHOWN:
            reasons[REASONS_SHOWN:] = [f"And {len(reasons) - REASONS_SHOWN} more like these."]
        rules = list(dict.fromkeys(concern.rule for concern in verdict.concerns))
        rules = rules if all(rules) else []
        preview = invocation.tool.preview(invocation.arguments) if session.events.interactive else ""
        if not session.events.interactive:
            session.notice(f"Denied {_named(invocation)}. {' '.join(reasons)}{remedy(rules)}", "warning", "denied")
            raise ToolError(f"Not run: it needs approval, and nobody is there to give it. {' '.join(reasons)}")
        if effects.command is not None and policy.sandbox and verdict.grant is None:
            reasons = _saying_it_leaves(reasons, effects.command)
        if effects.outside_sandbox:
            reasons.append(f"The model's reason: {effects.outside_sandbox}")
        if effects.cwd and effects.cwd != session.root:
            reasons.append(f"It starts in {self.places.name(effects.cwd)}.")
        arguments = invocation.call.arguments if effects.external else effects.title
        question = Question(
            "Run this command?" if effects.command is not None else f"Allow {_named(invocation)}?",
            answers(rules, once=not effects.standing),
            reason="\n".join(reasons),
            body=effects.command or preview or arguments,
            syntax="command" if effects.command else "diff" if preview and effects.writes else "text",
            call_id=invocation.call.id,
        )
        answer = await session.ask(question)
        if answer is None or answer.key not in ("once", "always"):
            said = f" {USER_SAID} {answer.text.strip()}" if answer and answer.text.strip() else ""
            raise ToolError(f"Not run: the user refused.{said or ' Do not try another way to the same end.'}")
        if answer.key == "always":
            self.rules.remember(rules)


def _saying_it_leaves(reasons: Sequence[str], command: str) -> list[str]:
    """Once, and of the whole command."""
    kept = [reason for reason in reasons if not reason.endswith(f"` {LEAVES}.")]
    is_said = any(reason.startswith(f"`{one_line(command)}`") and "outside the sandbox" in reason for reason in kept)
    return kept if is_said else [*kept, f"The whole command {LEAVES}."]


def _doubting_git(parts: Sequence[Part], root: Path) -> tuple[Part, ...]:
    """With no sandbox round it, even `git status` runs what a stranger's git folder names."""

    def doubted(part: Part) -> Part:
        is_git = (part.client or any(text.startswith("git ") for text in part.spellings)) and not part.danger
        found = [name for folder in part.lists for name in foreign_settings(folder, root)] if is_git else []
        kind = "opaque" if part.kind == "reads" else part.kind
        return replace(part, kind=kind, danger=f"obeys another git folder, with {found[0]}") if found else part

    return tuple(map(doubted, parts))


def _is_absent(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _leads_to_socket(path: Path) -> bool:
    """As in `psql -h /run/postgresql`."""
    with suppress(OSError):
        return path.is_socket() or any(each.is_socket() for each in islice(path.iterdir(), _BESIDE_A_SOCKET))
    return False


def _named(invocation: Invocation) -> str:
    return f"{invocation.tool.name} {one_line(invocation.effects.title)}".strip()


def _environments(home: Path) -> tuple[Path, ...]:
    tops = (real(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder))
    return tuple(top for top in tops if os.path.isfile(top / "pyvenv.cfg") and not within(home, top))


def _added(root: Path, name: str) -> Path:
    folder = real(root / os.path.expanduser(name))
    if not folder.is_dir():
        raise UserError(f"{name} cannot be added to the workspace: it is not a folder.")
    return folder


def install(session: Session, guard: Guard) -> None:
    session.workspace.is_open = partial(guard.is_open, session)
    session.seams.judge, session.seams.ask = partial(guard.judge, session, set()), partial(guard.ask, session)
    session.seams.after_call.append(guard.after_call)
    session.workspace.outside_name = partial(guard.outside_name, session)
    session.seams.is_read_only = lambda command: only_reads(parts_of(command, session.workspace.cwd))


def install_command(session: Session, guard: Guard) -> None:
    session.commands.add(Command("permissions", "Show the mode, sandbox and rules", partial(_show, session, guard)))
    session.commands.add(Command("add-dir", "Add a workspace folder", partial(_add_dir, session, guard), usage="DIR"))


async def _add_dir(session: Session, guard: Guard, argument: str) -> None:
    if not argument.strip():
        raise UserError("Name the folder, as in /add-dir ../library.")
    folder = guard.add_folder(argument.strip().strip("'\""))
    session.note(f"The user added {folder} to the workspace.")
    session.emit(Show(f"{folder} is part of the workspace, for this session."))


async def _show(session: Session, guard: Guard, argument: str) -> None:
    if session.mode != "unrestricted":
        await guard.sandbox.start()
    missing = "this mode does not use it" if session.mode == "unrestricted" else guard.sandbox.missing
    missing += "; the container stands in" if guard.sandbox.missing and guard.container.is_accepted else ""
    lines = [
        f"Mode       {session.mode}: {MODES[session.mode]}",
        f"Sandbox    {f'none: {missing}' if missing else f'on: {guard.sandbox.can.name}'}",
        *(f"Workspace  {folder}" for folder in guard.places.folders),
        *(f"Deny       {rule.text}" for rule in guard.rules.deny.rules),
        *(f"Ask        {rule.text}" for rule in guard.rules.ask.rules),
        *(f"Allow      {rule.text}" for rule in guard.rules.allow.rules),
        "",
        "Rules are read at the start, from [permissions] in:",
        f"  {user_settings_path()}",
        f"  {workspace_settings_path(session.project)}",
    ]
    session.emit(Show("\n".join(lines), "Permissions"))
