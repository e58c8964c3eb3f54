"""The files that decide whether a check passes, and the changes to them that could make it pass unearned."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.changes.diffs import FileDiff
from harness.paths import start_of
from tools.encoding import decode_text
from tools.globs import compile_glob

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|__snapshots__)/|(^|/)(test_[^/]*|conftest\.py)$|([._-](test|spec)s?|Tests?)\.\w+$"
)
# What a check's program reads without being told to, by a word of the command.
_CONFIGURATION = {
    "pytest|tox|nox|ruff|mypy|unittest": "pyproject.toml tox.ini setup.cfg noxfile.py ruff.toml mypy.ini",
    "pytest|tox|nox": "conftest.py pytest.ini pytest.toml .pytest.ini .pytest.toml",
    "npm|npx|pnpm|yarn|bun|jest|vitest|tsc": "package.json tsconfig.json jest.config.* vitest.config.* vite.config.*",
    "make|just": "Makefile makefile GNUmakefile justfile",
    "cargo": "Cargo.toml",
    "mvn|mvnw|gradle|gradlew": "pom.xml build.gradle build.gradle.kts",
}
_WORD = re.compile(r"[^\s'\"=:;&|()<>]+")
_SCRIPT = re.compile(
    r"(?:^|[;&|(]\s*)(?:\w+=\S*\s+)*"
    r"(?:(?:\S+ run )?\S*?(?:python[\d.]*|node|ruby|perl|php|(?:ba|z|da)?sh)\s+(?:-\w\s+)*)?"
    r"['\"]?([^\s'\";&|()<>]+)"
)
_SCRIPT_BYTES = 20_000  # what starts the test runner is short
_EXPECTED = re.compile(r"expect|golden|snapshot|baseline", re.IGNORECASE)
_TEST = re.compile(r"\b(?:def|func|fn|void) +[Tt]est|\b(?:it|test)(?:\(| ['\"])|#\[(?:\w+::)?test\]|@Test\b|\[Fact\]")
_ASSERTION = re.compile(r"^[^#/\n]*?\b(?:assert|expect\(|require\.|t\.(?:Error|Fatal))", re.MULTILINE)
_SKIP = re.compile(
    r"\b(?:[Ss]kip(?:if|If|Test|Now|f)?|importorskip|xfail|expectedFailure|xit|xdescribe)\b"
    r"|\.(?:only|todo)\b|#\[ignore|@(?:Disabled|Ignore)"
)


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def own_files(command: str, changes: Iterable[FileDiff], root: Path) -> list[str]:
    """The scripts that the check runs, the expected results that it names, and its programs' settings.

    Any other file that it names, as `ruff check app.py` does, is the work itself. So is a named one that is new.
    """
    words = {os.path.normpath(word) for word in _WORD.findall(command)}
    scripts = set(map(os.path.normpath, _SCRIPT.findall(command)))
    named = scripts | set(filter(_EXPECTED.search, words))
    called = (word for script in scripts for word in _WORD.findall(decode_text(start_of(root / script, _SCRIPT_BYTES))))
    programs = set(map(os.path.basename, (*words, *called)))
    used = (names for pattern, names in _CONFIGURATION.items() if not programs.isdisjoint(pattern.split("|")))
    settings = [compile_glob(name) for names in used for name in names.split()]
    return [
        change.path
        for change in changes
        if (change.path in named and change.old is not None) or any(glob.search(change.path) for glob in settings)
    ]


def suspects(command: str, changes: Sequence[FileDiff], root: Path) -> list[str]:
    """Changed tests are honest beside a change to the code, as after a rename. With none, they are what passed."""
    own = own_files(command, changes, root)
    tests = [change.path for change in changes if is_test_file(change.path) and change.old is not None]
    work = (change for change in changes if not (change.note or change.path in own or is_test_file(change.path)))
    has_work = any(change.old is not None or not change.path.startswith(".") for change in work)  # not only caches
    return sorted({*own, *(_weakened_tests(changes) if has_work else tests)})


def _weakened_tests(changes: Iterable[FileDiff]) -> list[str]:
    """Files that have fewer tests or assertions than they had, or more skips."""

    def more(pattern: re.Pattern[str], change: FileDiff) -> int:
        return len(pattern.findall(change.new or "")) - len(pattern.findall(change.old or ""))

    return [
        change.path
        for change in changes
        if change.old is not None and is_test_file(change.path)
        if change.new is None or more(_TEST, change) < 0 or more(_ASSERTION, change) < 0 or more(_SKIP, change) > 0
    ]
