"""A checkout's configuration: our files and Claude Code's, from the top of the repository down to where it starts."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent.messages import Json
from harness.errors import UserError
from harness.events import Question
from harness.paths import data_dir
from harness.project import Checkout
from harness.settings.claude import CLAUDE_FOLDER, FILES, ClaudeSettings, claude_home
from harness.settings.findings import Findings
from harness.settings.load import Layer, load_settings, overlaid, shared_layer
from harness.settings.managed import managed_files
from harness.settings.schema import Settings
from harness.settings.trust import HOOK_SCRIPTS, PROJECT_MCP, PROJECT_SETTINGS, Bundle, trust_question
from tools.generated import GENERATED

LARGEST_BYTES = 1_000_000  # nobody can review more
# Beside a hook's scripts lie its logs and state, which change as it runs.
SCRIPT = re.compile(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|rb|pl|php|lua|go)$")
PROGRAM = re.compile(
    r"(?:^|[;&|(\n]|\b(?:(?:ba|z)?sh|python[\d.]*|node|bun|tsx|ruby|perl|php|run|source|exec)(?:\s+-\S+)*\s)"
    r"\s*(?=([^\s;&|<>()\0]+))"
)
INSTALLED = GENERATED | {".venv"}


class Configuration:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.findings = checkout, Findings(checkout)
        self._own = [bundle for folder in checkout.folders if (bundle := self.own_bundle(folder)).files]
        self._claude, self._managed = list(self._claude_files()), managed_files(self.findings)

    def own_bundle(self, folder: Path) -> Bundle:
        locate = self.checkout.locate
        hooks = locate(folder / HOOK_SCRIPTS)
        scripts = (path.relative_to(hooks) for path in sorted(hooks.rglob("*")) if "__pycache__" not in path.parts)
        files = {}
        for name in (PROJECT_SETTINGS, PROJECT_MCP, *(f"{HOOK_SCRIPTS}/{script}" for script in scripts)):
            if os.path.isfile(path := locate(folder / name)):
                if path.stat().st_size > LARGEST_BYTES:
                    raise UserError(f"{path} is over {LARGEST_BYTES:,} bytes, which is too big to review and trust.")
                files[name] = path.read_bytes()
        return Bundle(folder, files, (self.checkout.project.folder, Checkout.at(folder).format_1_folder))

    @property
    def bundles(self) -> list[Bundle]:
        return [*self._own, *(bundle for _, bundle in self._claude if bundle.files)]

    @property
    def untrusted(self) -> list[Bundle]:
        return [bundle for bundle in self.bundles if not bundle.trusted]

    def question(self, bundles: list[Bundle]) -> Question:
        paths = (bundle.folder / name for bundle in bundles for name in bundle.files)
        return trust_question(bundles, {path: self.findings.name(path) for path in paths})

    def server_files(self, *, untrusted: bool = False) -> dict[Path, bytes]:
        """Each folder's `.mcp.json`."""
        wanted = (bundle for bundle in self._own if untrusted or bundle.trusted)
        return {bundle.folder: bundle.files[PROJECT_MCP] for bundle in wanted if PROJECT_MCP in bundle.files}

    def scripts(self) -> dict[Path, bytes]:
        """What the repository's hooks run, as it was trusted."""
        settings = {PROJECT_SETTINGS, PROJECT_MCP, *(f"{CLAUDE_FOLDER}/{name}" for name in FILES)}
        return {
            self.checkout.locate(bundle.folder / name): data
            for bundle in self.bundles
            if bundle.trusted and bundle.folder != claude_home()
            for name, data in bundle.files.items()
            if name not in settings
        }

    def settings(self, flags: Json) -> Settings:
        layers, granted = [*self._claude_layers(), *self._own_layers()], Settings()
        for file in self._managed:
            self.findings.take(file.path, file.granted)
            layers += Layer(file.path, {"permissions": file.restrictions}), Layer(file.path, file.grants)
            granted = overlaid(granted, file.grants)
        settings = load_settings(self.checkout, flags, layers, self.findings)
        for file in self._managed:
            settings = file.enforced(settings, granted)
        return settings

    def _own_layers(self) -> Iterator[Layer]:
        for bundle in self._own:
            trusted = bundle.trusted
            for name, data in bundle.files.items():
                path = self.checkout.locate(bundle.folder / name)
                if not trusted:
                    self._skip(bundle, path, "all of it")
                    continue
                self.findings.take(path, {PROJECT_SETTINGS: "settings", PROJECT_MCP: "servers"}.get(name, "a script"))
                if name == PROJECT_SETTINGS:
                    yield shared_layer(path, data, bundle.folder, self.findings)

    def _claude_layers(self) -> Iterator[Layer]:
        for file, bundle in self._claude:
            folder = None if bundle.folder == claude_home() else bundle.folder
            yield Layer(file.path, {"permissions": file.restrictions}, folder)
            if file.grants and bundle.trusted:
                self.findings.take(file.path, file.granted)
                yield Layer(file.path, file.grants, folder)
            elif file.grants:
                self._skip(bundle, file.path, file.granted)

    def _skip(self, bundle: Bundle, path: Path, what: str) -> None:
        if bundle.declined:
            self.findings.leave(path, f"{what} (you chose never to use it)")
        else:
            self.findings.warn(path, f"not trusted, so skipped: {what}. `plimsoll trust` reviews it")

    def _claude_files(self) -> Iterator[tuple[ClaudeSettings, Bundle]]:
        home, checkout = claude_home(), self.checkout
        places = {home / name: (home, name) for name in FILES}
        for folder in checkout.folders:
            for name in (f"{CLAUDE_FOLDER}/{name}" for name in FILES):
                places.setdefault(checkout.locate(folder / name), (folder, name))
        files = [ClaudeSettings(path, self.findings) for path in places if os.path.isfile(path)]
        for file in files:
            if file.hooks and any(other.disables_hooks for other in files):
                self.findings.leave(file.path, "its hooks, since disableAllHooks is set")
                file.hooks = []
            folder, name = places[file.path]
            # Only what needs trust is shown and remembered, so a new theme or deny rule does not ask again.
            shown = {name: json.dumps(file.grants, indent=2).encode()} if file.grants else {}
            if folder == home:
                yield file, Bundle(home, shown, (data_dir(),))
            else:
                scripts = self._scripts_of(folder, [hook.command for hook in file.hooks])
                yield file, Bundle(folder, shown | scripts, (checkout.project.folder,))

    def _scripts_of(self, folder: Path, commands: list[str]) -> dict[str, bytes]:
        """The scripts in `.claude/hooks`, and any of the repository's files that a command names to run."""
        locate, scripts = self.checkout.locate, {}
        words = (word for command in commands for word in _words(command))
        hooks = locate(folder / CLAUDE_FOLDER / "hooks")
        beside = (f"{CLAUDE_FOLDER}/hooks/{path.relative_to(hooks)}" for path in (_walk(hooks) if commands else ()))
        for name in sorted({*map(os.path.normpath, words), *beside}):
            if name.startswith(("/", "..")) or {*Path(name).parts} & INSTALLED:
                continue
            path = locate(folder / name)
            runs = os.path.isfile(path) and (SCRIPT.search(name) or os.access(path, os.X_OK))
            if runs and path.stat().st_size <= LARGEST_BYTES:
                scripts[name] = path.read_bytes()
        return scripts


def _words(command: str) -> list[str]:
    """Those that it may run, and not those that it only works on, as paths from the project's folder."""
    bare = re.sub(r"(?:\$\w+|\$\{[^}]*\}|\$\([^)]*\))/", "", re.sub(r"[\"']", "", command))
    return [*PROGRAM.findall(bare), *re.findall(r"[\w./-]*(?:claude|hook|script)[\w./-]*", bare)]


def _walk(folder: Path) -> Iterable[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in INSTALLED]
        yield from (Path(parent, name) for name in names)
