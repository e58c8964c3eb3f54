"""The secrets that are known on this machine: those in variables, and in files, which are read again as they change."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from harness.paths import children, start_of
from harness.repo.folders import git_folders
from harness.repo.git import repository_top
from harness.secrets.looks import looks_random
from harness.secrets.names import EXAMPLE_NAME, SECRET_NAME
from harness.secrets.shapes import PRIVATE_KEY, private_keys
from harness.secrets.values import Secret, in_text, in_variable
from tools.encoding import decode_text, is_binary
from tools.stamps import stamp_at

FILE_BYTES = 256_000  # of a larger file, only the start is read
MOST_FILES = 200  # each is checked for changes at every result

# Settings in which a secret may stand among other things.
_SETTINGS_NAME = re.compile(
    r"\..*(?:rc|profile)(?:\.(?:local|ya?ml))?|\.zshenv|\.gitconfig|gradle\.properties|\.mcp\.json"
)
_AGENT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json", ".cursor/mcp.json", ".vscode/mcp.json")
_KEY_FILES = (".pem", ".p12", ".pfx", ".jks", ".keystore")  # a test suite may have thousands
_IN_HOME = """
    .aws/credentials .cargo/credentials.toml .composer/auth.json .config/composer/auth.json
    .config/fish/config.fish .config/gh/hosts.yml
    .config/git/config .config/git/credentials .config/pip/pip.conf .docker/config.json .gem/credentials
    .gradle/gradle.properties .kube/config .m2/settings.xml .terraform.d/credentials.tfrc.json
""".split()  # noqa: SIM905


def secrets_in(path: Path) -> list[Secret]:
    """Nothing for what is not a readable text file. Words that were copied from an example file are no secret."""
    secrets = secrets_of(start_of(path, FILE_BYTES), all_secret=bool(SECRET_NAME.fullmatch(path.name)))
    if secrets and "env" in path.name.lower():
        examples = (start_of(each, FILE_BYTES) for each in children(path.parent) if EXAMPLE_NAME.fullmatch(each.name))
        given = {each.value for data in examples for each in secrets_of(data, all_secret=True)}
        return [secret for secret in secrets if secret.value not in given or looks_random(secret.value)]
    return secrets


def secrets_of(data: bytes, *, all_secret: bool) -> list[Secret]:
    if is_binary(data := data[:FILE_BYTES]):
        return []
    key_lines = [Secret(PRIVATE_KEY, data[start:end].decode()) for start, end, _ in private_keys(data)]
    return [*key_lines, *(() if data.startswith(b"-----BEGIN") else in_text(decode_text(data), all_secret=all_secret))]


class KnownSecrets:
    """It starts with the top of the workspace and of the home folder. Nothing is forgotten when a file changes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._versions: dict[Path, bytes | None] = {}
        self._secrets: frozenset[Secret] = frozenset()
        self._lock = threading.RLock()
        self._search: Callable[[], Iterable[Path]] | None = None

    def search_first(self, search: Callable[[], Iterable[Path]]) -> None:
        """Nothing more is masked, and so nothing leaves, until this search for secret files has run."""
        self._search = search

    def watch(self, files: Iterable[Path]) -> None:
        """Give the nearest first."""
        for file in sorted(files, key=lambda file: file.suffix in _KEY_FILES)[:MOST_FILES]:
            self._versions.setdefault(file, None)

    def add(self, secrets: Collection[Secret]) -> None:
        with self._lock:
            if not self._secrets.issuperset(secrets):
                self._secrets = self._secrets.union(secrets)

    def current(self) -> frozenset[Secret]:
        """The same object, until there is a new one among them."""
        with self._lock:
            found: list[Secret] = []
            if self._root not in self._versions:
                found += (secret for variable in os.environ.items() for secret in in_variable(*variable))
                home = Path.home()
                top = repository_top(self._root) or self._root
                remotes = [folder / "config" for folder in git_folders(top / ".git")]
                self._versions[self._root] = None
                self.watch([*remotes, *_listed(home), *_listed(top)])
                settings = [folder / name for folder in (home, top) for name in _AGENT_SETTINGS]
                self.watch(filter(os.path.exists, [*settings, *(home / name for name in _IN_HOME)]))
            if search := self._search:
                self.watch(sorted(search(), key=lambda path: len(path.parts)))
                self._search = None
            if self._has_changed(self._root):
                self.watch(_listed(self._root))
            for path in list(self._versions):
                if path != self._root and self._has_changed(path):
                    found += secrets_in(path)
            self.add(found)
            return self._secrets

    def _has_changed(self, path: Path) -> bool:
        before, self._versions[path] = (
            self._versions[path],
            stamp_at(os.path.realpath(path) if os.path.islink(path) else path),
        )
        return before != self._versions[path]


def _listed(folder: Path) -> list[Path]:
    return [
        path for path in children(folder) if SECRET_NAME.fullmatch(path.name) or _SETTINGS_NAME.fullmatch(path.name)
    ]
