"""Skills: a short index in the prefix, and the instructions only when the model reads them or the user calls one."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from agent.text import one_line
from agent.tool import Output
from harness.errors import UserError
from harness.events import Show
from harness.features.extensions.prompts import add_command
from harness.log.entries import Item, Prompt
from harness.log.tokens import text_tokens
from harness.paths import within
from harness.session.commands import SHAPE, Command
from harness.session.session import Session
from harness.settings.definitions import DESCRIPTION_CHARACTERS, Definition, find_definitions, user_folders
from harness.settings.schema import AGENTS_SHARE
from harness.window.markers import not_shown

WIDTHS = (DESCRIPTION_CHARACTERS, 500, 300, 200, 140, 100, 70, 40, 0)  # descriptions shrink before a name is lost
HEADING = "# Skills\nWhen one fits the task, read its file first and follow it."


class Skills:
    def __init__(self, session: Session) -> None:
        self._session, self.found = session, find_definitions(session.checkout, "skills", session.events.warn)

    @property
    def own_paths(self) -> list[Path]:
        """Where the user's own skills are. Each one's file and folder count too, since either may be a link."""
        folders = [folder / "skills" for folder in user_folders() if (folder / "skills").is_dir()]
        files = [skill.path for skill in self.found.values() if within(skill.path, *folders)]
        return [*folders, *(path for file in files for path in (file.parent, file) if path.is_symlink())]

    async def section(self, window: int) -> str:
        skills = [skill for skill in self.found.values() if not skill.fields.get("disable-model-invocation")]
        room = self._session.settings.budgets.index.of(window) * (1 - AGENTS_SHARE)
        for width in WIDTHS if skills else ():
            if text_tokens(text := self._index(skills, len(skills), width)) <= room:
                return text
        count = bisect.bisect(range(1, len(skills)), room, key=lambda count: text_tokens(self._index(skills, count, 0)))
        return self._index(skills, count, 0) if count else ""

    async def command(self, line: str) -> None:
        name, arguments = [*line.split(None, 1), "", ""][:2]
        if name.lower() in self.found:
            return await self.call(name.lower(), arguments)
        if name:
            raise UserError(f"There is no skill {name}. /skills lists them.")
        lines = [f"{name}: {one_line(skill.description)}\n  {self._name(skill)}" for name, skill in self.found.items()]
        return self._session.emit(
            Show("\n".join(lines) or "There is none. Add .plimsoll/skills/NAME/SKILL.md.", "Skills")
        )

    async def call(self, name: str, arguments: str) -> None:
        self._session.turns.prompt(f"/{name} {arguments}".strip(), after_turn=True)

    async def attach(self, prompt: Prompt) -> Sequence[Item]:
        called = SHAPE.fullmatch(prompt.text)
        if not called or not (skill := self.found.get(called[1])):
            return ()
        head = f"[Plimsoll] The user calls this skill, from {self._name(skill)}. Follow it."
        output = Output(skill.body.replace("$ARGUMENTS", called[2] or ""), head)
        return [await self._session.gate.output("attachment", output, f"the skill {skill.name}")]

    def _index(self, skills: list[Definition], count: int, width: int) -> str:
        """Grouped by where they are, since a path on each line would take half the budget."""
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for skill in skills[:count]:
            place = self._name(skill).replace(f"/{skill.name}/{skill.path.name}", f"/NAME/{skill.path.name}")
            groups[place].append(f"- {skill.name}" + (f": {one_line(skill.description, width)}" if width else ""))
        lines = [line for place, members in groups.items() for line in (f"In {place}:", *members)]
        rest = not_shown(f"{len(skills) - count} more skills; read the folders to list them")
        return "\n".join([HEADING, *lines, *[rest] * (count < len(skills))])

    def _name(self, skill: Definition) -> str:
        name = Path(self._session.workspace.name(skill.path))
        return f"~/{name.relative_to(Path.home())}" if name.is_relative_to(Path.home()) else str(name)


def install(session: Session, skills: Skills) -> None:
    session.seams.on_prompt.append(skills.attach)
    session.commands.add(Command("skills", "List skills, or call one", skills.command, usage="[NAME [TEXT]]"))
    for skill in skills.found.values():
        if skill.fields.get("user-invocable") is not False:
            add_command(session, skill, functools.partial(skills.call, skill.name))
