"""The user's rules as they stand, and the questions that a command raises while it runs."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.errors import UserError
from harness.events import Option, Question, Show
from harness.policy.access import spells_out
from harness.policy.rules import address, literal, parse_rules, spells_out_address
from harness.session.session import Session
from harness.settings.load import save_setting, workspace_settings_path
from harness.settings.rule_text import anchored

GATHER_S = 0.3  # an installer opens its connections within this, so that they make one question
WEB_PORTS = (80, 443)


class RuleBook:
    def __init__(self, session: Session) -> None:
        self._session, permissions = session, session.settings.permissions
        self.allow, self.ask, self.deny = (
            parse_rules(texts, session.root) for texts in (permissions.allow, permissions.ask, permissions.deny)
        )
        self.asking = asyncio.Lock()  # the answer to one question may settle the next

    def remember(self, rules: Sequence[str]) -> None:
        session = self._session
        self.allow = replace(self.allow, rules=self.allow.rules + parse_rules(rules, session.root).rules)
        save = partial(save_setting, workspace_settings_path(session.project), ("permissions", "allow"), append=True)
        try:
            for rule in rules:
                save(anchored(rule, session.root, session.checkout.top))
        except UserError as error:
            session.emit(Show(f"{error}. The rule holds for this session.", level="warning"))


def answers(rules: Sequence[str], *, once: bool = True) -> tuple[Option, ...]:
    return (
        *([Option("once", "Allow once")] if once else []),
        *([Option("always", "Always allow", f"saves {', '.join(rules)}", kind="always")] if rules else []),
        Option("no", "Refuse", asks="Why, or what to do instead", kind="no"),
    )


def remedy(rules: Sequence[str]) -> str:
    return f" To grant it: {' '.join(f'--allow {shlex.quote(rule)}' for rule in rules)}" if rules else ""


class Consent:
    """For one command. An answer other than "always" holds until that ends."""

    def __init__(self, session: Session, book: RuleBook, command: str, told: set[str]) -> None:
        self._session, self._book, self._command, self.told = session, book, command, told
        self._refusals: dict[str, str] = {}  # by rule; empty for one that was allowed once
        self._wanted: dict[str, tuple[str, bool]] = {}  # by rule: the address, and whether it is a private one
        self._gathering: asyncio.Task[None] | None = None
        self._waited_s = 0.0
        self._waiting_since: float | None = None

    def waiting_s(self) -> float:
        """How long its questions have been open."""
        since = self._waiting_since
        return self._waited_s + (asyncio.get_running_loop().time() - since if since else 0)

    def tell(self, text: str) -> None:
        self._session.notice(text, "warning", "sandbox")
        self._session.note(f"Sandbox: {text}")

    async def to_connect(self, host: str, port: int, *, private: bool) -> str:
        """Why not, or nothing. A `private` address is opened only by a rule that spells it out."""
        subject = address(host, port)
        rule = f"net({subject if private or port not in WEB_PORTS else subject.rpartition(':')[0]})"
        if denial := self._book.deny.match("net", subject):
            return f"{subject} is denied by the user's rule {denial.text}. Do not try another way to it."
        while rule not in self._refusals:
            if self._allows(subject, private):
                return ""
            self._wanted[rule] = subject, private
            if self._gathering is None or self._gathering.done():
                self._gathering = asyncio.create_task(self._ask_about_hosts())
            await asyncio.shield(self._gathering)
        return self._refusals[rule]

    async def to_use_socket(self, path: Path) -> str:
        """Why not, or nothing. Only a rule that is a path opens one."""
        book, rule = self._book, f"net({literal(path)})"
        if denial := book.deny.match("net", path) or book.deny.match("read", path):
            return f"{path} is denied by the user's rule {denial.text}. Do not try another way to it."

        def is_allowed() -> bool:
            spelled = any(each.base and each.pattern.fullmatch(str(path)) for each in book.allow.of("net").rules)
            return spelled and not book.ask.match("net", path)

        reason = "The program behind this socket runs outside the sandbox, and takes the command for you."
        refusal = await self._settle(is_allowed, rule, f"Connect to {path}?", reason)
        return refusal and f"{path} was not reached: {refusal}"

    async def to_set_up_hooks(self, folder: Path, name: str) -> bool:
        rule = f"edit({'' if name.startswith(('/', '~')) else './'}{literal(name)})"
        reason = f"A program sets up git's hooks in {name}. They run outside the sandbox when you use git."
        return not await self._settle(
            lambda: spells_out(self._book.allow, "edit", folder), rule, "Let it set up git's hooks?", reason
        )

    async def to_run_git(self, text: str, danger: str) -> bool:
        rule = f"bash({literal(text)})"
        if self._book.deny.match("bash", text):
            return False
        reason = f"A program runs `{text}`, which {danger or 'rewrites history'}."
        return not await self._settle(
            lambda: bool(self._book.allow.match("bash", text, exactly=bool(danger))), rule, "Let it go on?", reason
        )

    def withdraw(self) -> None:
        if self._gathering:
            self._gathering.cancel()

    async def _settle(self, is_allowed: Callable[[], bool], rule: str, title: str, reason: str) -> str:
        """Why not, or nothing. It asks at most once."""
        if rule not in self._refusals and not is_allowed():
            async with self._book.asking:
                if rule not in self._refusals and not is_allowed():
                    self._refusals[rule] = await self._ask(title, reason, [rule])
        return self._refusals.get(rule, "")

    def _allows(self, subject: str, private: bool) -> bool:
        allow = self._book.allow
        allowed = spells_out_address(allow, subject) if private else bool(allow.match("net", subject))
        return allowed and not self._book.ask.match("net", subject)

    async def _ask_about_hosts(self) -> None:
        await asyncio.sleep(GATHER_S if self._session.events.interactive else 0)
        async with self._book.asking:
            wanted = {rule: each for rule, each in self._wanted.items() if not self._allows(*each)}
            self._wanted = {}
            if rules := [rule for rule in wanted if rule not in self._refusals]:
                names = ", ".join(rule[len("net(") : -1] for rule in rules)
                private = any(private for _, private in wanted.values())
                stake = "is on this machine or its network" if private else "could receive what the command can read"
                refusal = await self._ask(f"Connect to {names}?", f"It {stake}.", rules)
                self._refusals |= {rule: refusal and f"{wanted[rule][0]} was not reached: {refusal}" for rule in rules}

    async def _ask(self, title: str, reason: str, rules: list[str]) -> str:
        session, named = self._session, ", ".join(rules)
        if not session.events.interactive:
            session.notice(f"Denied: {title} {reason}{remedy(rules)}", "warning", "denied")
            return f"it needs the rule {named}, and nobody is there to approve it."
        started = self._waiting_since = asyncio.get_running_loop().time()
        try:
            answer = await session.ask(Question(title, answers(rules), reason, self._command, "command"))
        finally:
            self._waited_s, self._waiting_since = self._waited_s + asyncio.get_running_loop().time() - started, None
        if answer and answer.key == "always":
            self._book.remember(rules)
        if answer and answer.key in ("once", "always"):
            return ""
        said = f"They said: {answer.text.strip()}" if answer and answer.text.strip() else "Do not try another way."
        return f"the user refused {named}. {said}"
