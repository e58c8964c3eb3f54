"""Which files with a secret's name hold nothing that a command could not already know."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.repo.git import GitError, blob_id, git, names_in, repository_top
from harness.sandbox.layout import version_of
from harness.secrets.known import secrets_in

_PATHS_A_CALL = 1_000  # well within the limit on a command line
_MOSTLY_SETTINGS = (".npmrc",)


class SecretFiles:
    """A file is open if it is committed and unchanged, or just as a sandboxed command wrote it."""

    def __init__(self) -> None:
        self._verdicts: dict[Path, tuple[object, bool]] = {}  # the version that was judged, and whether it is open

    def closed(self, files: Sequence[Path]) -> tuple[Path, ...]:
        """It runs git when a file has changed, so call it in a thread."""
        versions = {file: version_of(file) for file in files}
        changed = [file for file, version in versions.items() if self._verdicts.get(file, (0,))[0] != version]
        committed = _committed(changed)
        for file in changed:
            harmless = file.name in _MOSTLY_SETTINGS and not secrets_in(file)
            self._verdicts[file] = versions[file], (file in committed or harmless) and not file.is_symlink()
        return tuple(file for file in files if not self._verdicts[file][1])

    def is_open(self, file: Path) -> bool:
        return self._verdicts.get(file) == (version_of(file), True)

    def written_by_command(self, file: Path) -> None:
        self._verdicts[file] = version_of(file), not file.is_symlink()


def _committed(files: Iterable[Path]) -> set[Path]:
    """Git is not asked which have changed, since it would run their filters outside the sandbox."""
    names: dict[Path, list[str]] = defaultdict(list)
    for file in files:
        if top := repository_top(file.parent):
            names[top].append(str(file.relative_to(top)))
    found = set()
    for top, paths in names.items():
        for start in range(0, len(paths), _PATHS_A_CALL):
            with suppress(GitError):  # as with no commit yet. They then stay hidden
                listing = git(
                    top, "--literal-pathspecs", "ls-tree", "-rz", "HEAD", "--", *paths[start : start + _PATHS_A_CALL]
                )
                rows = (row.split("\t", 1) for row in names_in(listing))
                found |= {top / name for entry, name in rows if _holds(top / name, entry.split()[2])}
    return found


def _holds(file: Path, blob: str) -> bool:
    with suppress(OSError):
        data, algorithm = file.read_bytes(), "sha1" if len(blob) == 40 else "sha256"
        return blob in (blob_id(data, algorithm), blob_id(data.replace(b"\r\n", b"\n"), algorithm))
    return False
