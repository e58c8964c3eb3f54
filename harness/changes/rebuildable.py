"""What undo need not save, because a tool provably makes it again. A folder's name alone proves nothing."""

import contextlib
import hashlib
import itertools
import os
import re
from pathlib import Path

from harness.changes.versions import ancestors
from harness.paths import data_dir, write_private
from harness.repo.git import GitError, git, repository_top

MARKERS = CACHE_TAG, ENVIRONMENT, CARGO_PROFILE = b"CACHEDIR.TAG", b"pyvenv.cfg", b".cargo-lock"
TAG_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"  # from the Cache Directory Tagging Specification
# A virtual environment with anything else in it was made in a source folder, as by `python -m venv .`.
ENVIRONMENT_NAMES = frozenset(b"pyvenv.cfg bin include lib lib64 share etc man .gitignore .lock CACHEDIR.TAG".split())
_CACHE_AMONG_PACKAGES = re.compile(rb"/node_modules/\.(?!pnpm/)")  # such as .cache and .vite


class Rebuildable:
    def __init__(self, roots: list[bytes]) -> None:
        self._roots = roots
        self._holding: dict[bytes, bool] = {}
        self._tracked: dict[bytes, bool] = {}

    def covers(self, path: bytes) -> bool:
        """Whether it is a by-product, or inside a rebuildable folder."""
        return is_by_product(path) or self._holds(path.rpartition(b"/")[0])

    def standing_round(self, path: bytes) -> bytes:
        """For a deleted path: the outermost rebuildable folder that it was in, if that is there now."""
        folders = list(itertools.takewhile(self._holds, ancestors(path)))
        return folders[-1] if folders and os.path.isdir(folders[-1]) and not os.path.islink(folders[-1]) else b""

    def is_installed(self, path: bytes) -> bool:
        """Whether it belongs to an installed package, which people patch by hand as they do not a build or a cache."""
        folder = self.standing_round(path)
        has_packages = folder.endswith(b"/node_modules") or os.path.exists(folder + b"/" + ENVIRONMENT)
        return bool(folder) and has_packages and not _CACHE_AMONG_PACKAGES.search(path)

    def proves(self, folder: bytes) -> bool:
        """Whether the folder is installed packages, a build or a cache, with nothing tracked."""
        if not _is_marked(folder) or _distrust_note(folder).exists():
            return False
        if folder not in self._tracked:
            self._tracked[folder] = tracks_any(folder)
        return not self._tracked[folder]

    def distrust(self, folder: bytes) -> None:
        """For a folder that had files before the agent marked it. It holds for every later session too."""
        write_private(_distrust_note(folder), "")

    def look_again(self, *, ask_git: bool = False) -> None:
        self._holding = {}
        self._tracked = {} if ask_git else self._tracked

    def _holds(self, folder: bytes) -> bool:
        holding, unknown = self._holding, []
        while folder and folder not in holding and folder not in self._roots:
            unknown.append(folder)
            folder = folder.rpartition(b"/")[0]
        holds = holding.get(folder, False)
        for folder in reversed(unknown):
            holds = holding[folder] = holds or self.proves(folder)
        return holds


def tracks_any(folder: bytes) -> bool:
    """True also when git cannot say."""
    top = repository_top(Path(os.fsdecode(folder)))
    try:
        return top is not None and bool(git(top, "--literal-pathspecs", "ls-files", "-z", "--", folder))
    except GitError:
        return True


def is_by_product(path: bytes) -> bool:
    """Python's byte code, with its folder and its drafts, and the notes that Cargo keeps beside its builds."""
    folder, _, name = path.rpartition(b"/")
    is_named = path.endswith((b"/__pycache__", b"/target/CACHEDIR.TAG", b"/target/.rustc_info.json"))
    return is_named or (folder.endswith(b"/__pycache__") and b".pyc" in name)


def holds_only_by_products(folder: bytes) -> bool:
    inner = list(os.scandir(folder))
    return all(is_by_product(each.path) and (not each.is_dir() or holds_only_by_products(each.path)) for each in inner)


def _distrust_note(folder: bytes) -> Path:
    return data_dir() / "marked-folders" / hashlib.sha256(folder).hexdigest()


def _is_marked(folder: bytes) -> bool:
    parent, _, name = folder.rpartition(b"/")
    if name == b"node_modules":
        return os.path.isfile(parent + b"/package.json")
    with contextlib.suppress(OSError):
        if os.access(folder + b"/" + ENVIRONMENT, os.F_OK):
            return set(os.listdir(folder)) <= ENVIRONMENT_NAMES
        # Only a hidden folder is taken at its tag's word. People put results in one that they see, such as `target`.
        if name.startswith(b".") and os.path.isfile(tag := folder + b"/" + CACHE_TAG):
            with open(tag, "rb") as file:
                return file.read(len(TAG_SIGNATURE)) == TAG_SIGNATURE
    return os.access(folder + b"/" + CARGO_PROFILE, os.F_OK)
