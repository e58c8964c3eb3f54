"""Keeps the committed text of denied files out of `git log -p`, `git show` and `git grep`, which no mount can do."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.repo.git import repository_top
from tools.saving import staged


class DeniedDiffs:
    """A file of git attributes that marks them as binary for diffs. It replaces the user's own, so it repeats that."""

    def __init__(self, settings: Mapping[str, str], folder: Path) -> None:
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/attributes")
        users = Path(os.path.expanduser(settings.get("core.attributesfile") or usual))
        self._users = os.fsdecode(users.read_bytes()) if os.path.isfile(users) else ""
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
        with staged(self._file, [os.fsencode("\n".join([*lines, ""]))], 0o600, synced=False) as draft:
            draft.replace(self._file)
