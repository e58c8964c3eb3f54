"""What working to a check took, and whether the work touched what judges it."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from agent.figures import show_dollars
from agent.model import Effort
from agent.text import one_line
from harness.cost.prices import total
from tools.globs import compile_glob

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|__snapshots__)/|(^|/)(test_[^/]*|conftest\.py)$|([._-](test|spec)s?|Tests?)\.\w+$"
)
# What a check's program reads without being told to, by a word of the command.
_CONFIGURATION = {
    "pytest|tox|nox|ruff|mypy|unittest": "pyproject.toml pytest.ini tox.ini setup.cfg noxfile.py ruff.toml mypy.ini",
    "npm|npx|pnpm|yarn|bun|jest|vitest|tsc": "package.json tsconfig.json jest.config.* vitest.config.* vite.config.*",
    "make|just": "Makefile makefile GNUmakefile justfile",
    "cargo": "Cargo.toml",
    "mvn|mvnw|gradle|gradlew": "pom.xml build.gradle build.gradle.kts",
}


class Round(Struct, frozen=True):
    effort: Effort | None
    dollars: float | None
    passed: bool | None  # None if the turn ended before the check


class CheckReceipt(Struct, frozen=True):
    """Its fields are public, in print mode's JSON."""

    command: str
    rounds: list[Round]
    changed_tests: list[str]
    changed_check_files: list[str]

    def __str__(self) -> str:
        results = {True: "passed", False: "failed", None: "not checked"}
        verdict = "passed" if self.rounds[-1].passed else "has not passed"
        lines = [
            f"`{one_line(self.command, 60)}` {verdict}, for {show_dollars(total(r.dollars for r in self.rounds))}."
        ]
        lines += (
            f"Round {number}: {each.effort or 'default'} effort, {show_dollars(each.dollars)}, {results[each.passed]}"
            for number, each in enumerate(self.rounds, 1)
        )
        changed = {"Test files": self.changed_tests, "The check's own files": self.changed_check_files}
        return "\n".join(
            [*lines, *(f"{what} were changed: {', '.join(names)}" for what, names in changed.items() if names)]
        )


def make_receipt(command: str, rounds: list[Round], changed: Sequence[str]) -> CheckReceipt:
    """`changed` holds paths relative to where the check runs."""
    words = {os.path.normpath(word) for word in re.findall(r"[^\s'\"=:;&|()<>]+", command)}
    programs = {os.path.basename(word) for word in words}
    used = (names for pattern, names in _CONFIGURATION.items() if not programs.isdisjoint(pattern.split("|")))
    configuration = [compile_glob(name) for names in used for name in names.split()]
    own = [path for path in changed if path in words or any(glob.search(path) for glob in configuration)]
    return CheckReceipt(command, rounds, [path for path in changed if _TEST_FILE.search(path)], own)
