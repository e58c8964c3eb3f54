"""What undo need not save, because a tool provably makes it again. A folder's name alone proves nothing."""

import contextlib
import os
from pathlib import Path

from harness.repo.git import GitError, git, repository_top

MARKERS = CACHE_TAG, ENVIRONMENT, CARGO_PROFILE = b"CACHEDIR.TAG", b"pyvenv.cfg", b".cargo-lock"
TAG_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"  # from the Cache Directory Tagging Specification
# A virtual environment with anything else in it was made in a source folder, as by `python -m venv .`.
ENVIRONMENT_NAMES = frozenset(b"pyvenv.cfg bin include lib lib64 share etc man .gitignore .lock CACHEDIR.TAG".split())


class Rebuildable:
    def __init__(self, roots: list[bytes]) -> None:
        self._roots = roots
        self._distrusted: set[bytes] = set()
        self._holding: dict[bytes, bool] = {}
        self._tracked: dict[bytes, bool] = {}

    def covers(self, path: bytes) -> bool:
        """Whether it is a by-product, or inside a rebuildable folder."""
        return is_by_product(path) or self._holds(path.rpartition(b"/")[0])

    def proves(self, folder: bytes) -> bool:
        """Whether the folder is installed packages, a build or a cache, with nothing tracked."""
        if folder in self._distrusted or not _is_marked(folder):
            return False
        if folder not in self._tracked:
            self._tracked[folder] = tracks_any(folder)
        return not self._tracked[folder]

    def is_all(self, folder: bytes) -> bool:
        """Whether the folder holds something, and nothing that is not rebuildable."""
        inner = [os.path.join(folder, name) for name in os.listdir(folder)]
        if not inner or self.proves(folder):
            return bool(inner)
        return all(self.proves(path) or _is_only_by_products(path) for path in inner)

    def distrust(self, folder: bytes) -> None:
        """For a folder that had files before the agent marked it."""
        self._distrusted.add(folder)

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


def _is_only_by_products(path: bytes) -> bool:
    inner = os.listdir(path) if os.path.isdir(path) else []
    return is_by_product(path) and all(is_by_product(os.path.join(path, name)) for name in inner)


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
