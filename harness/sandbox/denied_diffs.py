"""Keeps the committed text of denied files out of `git log -p`, `git show` and `git grep`, which no mount can do."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.repo.git import git_file, repository_top


class DeniedDiffs:
    """A file of git attributes that marks them as binary for diffs. It replaces the user's own, so it repeats that."""

    def __init__(self, settings: Mapping[str, str], folder: Path) -> None:
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/attributes")
        self._users = git_file(Path(os.path.expanduser(settings.get("core.attributesfile") or usual)))
        self._file = folder / "git-attributes"
        self._paths: set[Path] = set()
        self.git_settings = {"core.attributesFile": str(self._file)}

    def add(self, paths: Iterable[Path]) -> None:
        self._paths.update(paths)
        lines = [self._users]
        for path in sorted(self._paths):
            if top := repository_top(path.parent):
                pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", str(path.relative_to(top)))
                quoted = re.sub(r'["\\]', r"\\\g<0>", pattern).replace("\n", "\\n")
                lines += [f'"/{quoted}" -diff', f'"/{quoted}/**" -diff']
        (draft := self._file.with_suffix(".new")).write_bytes(os.fsencode("\n".join([*lines, ""])))
        draft.replace(self._file)
