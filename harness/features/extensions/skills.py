"""Skills: a short index in the prefix, and the instructions only when the model reads them or the user calls one."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Output
from harness.errors import UserError
from harness.events import Show
from harness.features.extensions.prompts import add_command, fill, name_unused
from harness.log.entries import Item, Prompt
from harness.log.tokens import text_tokens
from harness.paths import real, within
from harness.project import Checkout
from harness.session.commands import SHAPE, Command
from harness.session.seams import Loaded
from harness.session.session import Session
from harness.settings.definitions import Definition, find_definitions, user_folders
from harness.settings.findings import Findings
from harness.settings.schema import AGENTS_SHARE
from harness.window.listing import entry, widest
from harness.window.markers import not_shown

HEADING = "# Skills\nWhen one fits the task, read its file first and follow it."


def find_skills(checkout: Checkout, findings: Findings) -> dict[str, Definition]:
    found = find_definitions(checkout, "skills", findings)
    for skill in found.values():
        findings.take(skill.path, f"the skill {skill.name}")
        name_unused(skill, findings, "disablemodelinvocation", "userinvocable")
    return found


class Skills:
    def __init__(self, session: Session, findings: Findings) -> None:
        self._session, self.findings, self.found = session, findings, find_skills(session.checkout, findings)
        self._pinned = self._offered  # those that the system text lists

    @property
    def _offered(self) -> list[Definition]:
        return [skill for skill in self.found.values() if not skill.fields.get("disablemodelinvocation")]

    def reload(self) -> None:
        """The system text stays as it is, and the model hears of the difference."""
        earlier, self.found = self._offered, find_skills(self._session.checkout, self.findings)
        self.add_commands()
        if self._session.history.pin is None:
            self._pinned = self._offered
        elif news := self._news(earlier):
            self._session.note(news, title="skills")

    def carried(self) -> str:
        return self._news(self._pinned)

    def add_commands(self) -> None:
        self._session.commands.drop("skills")
        for skill in self.found.values():
            if skill.fields.get("userinvocable") is not False:
                add_command(self._session, skill, functools.partial(self.call, skill.name), self.findings, "skills")

    def _news(self, earlier: list[Definition]) -> str:
        known, now = {(skill.path, skill.description) for skill in earlier}, self._offered
        new = [skill for skill in now if (skill.path, skill.description) not in known]
        lines = [f"- {skill.name}, in {_name(self._session, skill)}: {skill.description}" for skill in new]
        lines += [f"- {name} is gone" for name in sorted({each.name for each in earlier} - {each.name for each in now})]
        return "\n".join(["The skills have changed:", *lines]) if lines else ""

    def paths_outside(self, root: Path) -> list[Path]:
        """The skills' folders that a workspace lacks. One of the user's own may be a link, as may its file."""
        own = [folder / "skills" for folder in user_folders()]  # those that are yet to be made too
        files = [skill.path for skill in self.found.values()]
        links = (path for file in files if within(file, *own) for path in (file.parent, file) if path.is_symlink())
        shared = (file.parent for file in files if not within(file, *own) and not within(real(file), root))
        return [*own, *links, *shared]

    def loaded(self) -> list[Loaded]:
        window = self._session.settings.budgets.window
        lines = self._listing(self._session, window).splitlines()
        tokens = {line[2:].split(": ")[0]: text_tokens(line) for line in lines}
        return [Loaded("skills", name, tokens.get(name, 0)) for name in self.found]

    async def section(self, reader: Session, window: int) -> str:
        text = self._listing(reader, window)
        listed = {line[2:].split(": ")[0] for line in text.splitlines()}
        if reader is self._session and (lost := [skill for skill in self._offered if skill.name not in listed]):
            said = f"{len(lost)} of {len(self._offered)} skills, from {lost[0].name} on, do not fit budgets.index"
            reader.notice(f"{said}. The model is not told their names, and you can still call them.", "warning", "cut")
        return text

    def _listing(self, reader: Session, window: int) -> str:
        skills, room = self._offered, reader.settings.budgets.index.of(window) * (1 - AGENTS_SHARE)
        index = functools.partial(self._index, reader)
        if not skills or text_tokens(text := widest(functools.partial(index, len(skills)), room)) <= room:
            return text if skills else ""
        count = bisect.bisect(range(1, len(skills)), room, key=lambda count: text_tokens(index(count, 0)))
        return index(count, 0) if count else ""

    async def command(self, line: str) -> None:
        name, arguments = [*line.split(None, 1), "", ""][:2]
        if name.lower() in self.found:
            return await self.call(name.lower(), arguments)
        if name:
            raise UserError(f"There is no skill {name}. /skills lists them.")
        lines = [
            f"{name}: {one_line(skill.description)}\n  {_name(self._session, skill)}"
            for name, skill in self.found.items()
        ]
        return self._session.emit(
            Show("\n".join(lines) or "There is none. Add .plimsoll/skills/NAME/SKILL.md.", "Skills")
        )

    async def call(self, name: str, arguments: str) -> None:
        self._session.turns.prompt(f"/{name} {arguments}".strip(), after_turn=True)

    async def attach(self, prompt: Prompt) -> Sequence[Item]:
        called = SHAPE.fullmatch(prompt.text)
        if not called or not (skill := self.found.get(called[1])):
            return ()
        head = f"[Plimsoll] The user calls this skill, from {_name(self._session, skill)}. Follow it."
        body, arguments = skill.body.replace("${CLAUDE_SKILL_DIR}", str(skill.path.parent)), called[2] or ""
        output = Output(fill(body, arguments, 0) if skill.from_claude else body.replace("$ARGUMENTS", arguments), head)
        item = await self._session.gate.output("attachment", output, f"the skill {skill.name}")
        return [replace(item, kind="instructions")]

    def _index(self, reader: Session, count: int, width: int) -> str:
        """Grouped by where they are, since a path on each line would take half the budget."""
        groups: defaultdict[str, list[str]] = defaultdict(list)
        skills = self._offered
        for skill in skills[:count]:
            place = _name(reader, skill).replace(f"/{skill.name}/{skill.path.name}", f"/NAME/{skill.path.name}")
            groups[place].append(entry(skill.name, skill.description, width))
        lines = [line for place, members in groups.items() for line in (f"In {place}:", *members)]
        rest = not_shown(f"{len(skills) - count} more skills; read the folders to list them")
        return "\n".join([HEADING, *lines, *([rest] if count < len(skills) else [])])


def _name(reader: Session, skill: Definition) -> str:
    name = Path(reader.workspace.name(skill.path))
    return f"~/{name.relative_to(Path.home())}" if name.is_relative_to(Path.home()) else str(name)


def install(session: Session, skills: Skills) -> None:
    session.seams.loaded.append(skills.loaded)
    session.seams.on_prompt.append(skills.attach)
    session.commands.add(Command("skills", "List skills, or call one", skills.command, usage="[NAME [TEXT]]"))
    session.seams.carried.append(skills.carried)
    skills.add_commands()
