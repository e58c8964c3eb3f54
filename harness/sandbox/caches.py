"""The caches of build tools. Commands read the user's, and all that they write goes to the project's own."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.paths import cache_dir, private_dir, real
from harness.sandbox.cache_sets import take_set, trim_in_background
from harness.sandbox.installers import pnpm_store

# The variable that moves each, and its usual place: from the home folder or, after `$`, from the user's cache folder.
_CACHES = {
    "XDG_CACHE_HOME": "$",
    "PRE_COMMIT_HOME": "$pre-commit",
    "UV_CACHE_DIR": "$uv",
    "PIP_CACHE_DIR": "$pip",
    "POETRY_CACHE_DIR": "$pypoetry",
    "GOCACHE": "$go-build",
    "YARN_CACHE_FOLDER": "$yarn",
    "COREPACK_HOME": "$node/corepack",
    "npm_config_cache_dir": "$pnpm",
    "npm_config_devdir": "$node-gyp",
    "PLAYWRIGHT_BROWSERS_PATH": "$ms-playwright",
    "PUPPETEER_CACHE_DIR": "$puppeteer",
    "CYPRESS_CACHE_FOLDER": "$Cypress",
    "HF_HUB_CACHE": "$huggingface/hub",
    "TORCH_HOME": "$torch",
    "CCACHE_DIR": "$ccache",
    "DENO_DIR": "$deno",
    "npm_config_cache": ".npm",
    "YARN_GLOBAL_FOLDER": ".yarn/berry",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "VIRTUALENV_OVERRIDE_APP_DATA": ".local/share/virtualenv",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "PIPX_HOME": ".local/share/pipx",
    "PIPX_MAN_DIR": ".local/share/man",
    "XDG_STATE_HOME": ".local/state",
    "MISE_STATE_DIR": ".local/state/mise",
    "CARGO_HOME": ".cargo",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "MAVEN_USER_HOME": ".m2",
    "NUGET_PACKAGES": ".nuget/packages",
    # No variable moves these. The last three are for the version of pnpm that a project pins.
    "go-telemetry": ".config/go/telemetry",
    "nuget-data": ".local/share/NuGet",
    "composer-data": ".local/share/composer",
    "pnpm-global": ".local/share/pnpm/global",
    "pnpm-versions": ".local/share/pnpm/package-manager-store",
    "pnpm-tools": ".local/share/pnpm/.tools",
}
PNPM_STORE = "npm_config_store_dir"
_SHOWN_PART = {"GOPATH": "pkg"}  # its `src` holds the user's other projects


class Cache(NamedTuple):
    variable: str
    place: Path  # where tools look for it
    own: Path
    work: Path  # for the kernel, while it lays `own` over `users`

    @property
    def holds_programs(self) -> bool:
        """Such as browsers, which a test expects to find installed, or mise's record of what it may run."""
        kinds = ("PLAYWRIGHT", "PUPPETEER", "CYPRESS", "UV_TOOL", "PIPX_HOME", "MISE")
        return self.variable.startswith(kinds) and self.place.is_dir()

    @property
    def users(self) -> Path:
        """The cache and state folders as a whole are not shown, since browsers and mail programs use them too."""
        return Path(os.devnull) if self.variable.startswith("XDG_") else self.place


class Caches:
    """They last from one session to the next. Sessions that run side by side each take a set."""

    def __init__(self, project_name: str, root: Path) -> None:
        top = real(private_dir(cache_dir() / "sandbox"))
        self.folder, self._lock = take_set(top / project_name)
        trim_in_background(top)
        self.all = [
            Cache(variable, place, *(private_dir(self.folder / part / variable) for part in ("files", "work")))
            for variable, place in cache_places(root)
        ]

    def place(self, variable: str) -> Path:
        return next(cache.place for cache in self.all if cache.variable == variable)

    def close(self) -> None:
        os.close(self._lock)


def cache_places(root: Path) -> Iterator[tuple[str, Path]]:
    home = Path.home()
    usual = home / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    base = Path(os.environ.get("XDG_CACHE_HOME") or usual)
    for variable, name in _CACHES.items():
        given = (os.environ.get(variable) or os.environ.get(variable.upper(), "")).partition(os.pathsep)[0]
        place = Path(given) if os.path.isabs(given) else base / name[1:] if name.startswith("$") else home / name
        yield variable, real(place / _SHOWN_PART.get(variable, ""))
    yield PNPM_STORE, real(pnpm_store(home, root))
