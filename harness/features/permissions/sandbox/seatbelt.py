"""The macOS sandbox. It has no namespaces, so the loopback is the machine's own."""

from pathlib import Path

from harness.features.permissions.sandbox.layout import Layout

PROGRAMS = ("sandbox-exec",)
PRIVATE_TMP: tuple[Path, ...] = ()

# The Mach services are those for user names, logging and settings. The keychain's and the launcher's are left out.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger") (global-name "com.apple.logd") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.notification_center") (global-name "com.apple.FSEvents"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow network-bind (local unix-socket (subpath (param "TMP"))))
(allow network-outbound (remote unix-socket (subpath (param "TMP"))))"""

_RULES = {
    "write": "(allow file-read* file-write* (subpath {path}))",
    "read": "(allow file-read* (subpath {path})) (deny file-write* (subpath {path}))",
    "hide": "(deny file-read-data file-write* (subpath {path}))",
    "pin": "(deny file-write-unlink (literal {path}))",
}


class Seatbelt:
    def __init__(self, programs: dict[str, str], scratch: Path) -> None:
        self._program, self._scratch = programs[PROGRAMS[0]], scratch

    async def wrap(
        self, argv: list[str], cwd: Path, env: dict[str, str], layout: Layout
    ) -> tuple[list[str], dict[str, str]]:
        """A later rule wins, so the deepest paths come last. They go in as parameters, which need no quoting."""
        entries: list[tuple[Path, str]] = sorted([*layout.access.items(), *((path, "read") for path in layout.absent)])
        entries += [(path, "pin") for path in layout.pinned()]
        rules, parameters = [_BASE], [f"-DTMP={self._scratch / 'tmp'}"]
        for number, (path, access) in enumerate(entries):
            rules.append(_RULES[access].format(path=f'(param "P{number}")'))
            if access != "hide" and access != "pin":  # a rule for one operation outranks one for `file-read*`
                rules.append(f'(allow file-read-data (subpath (param "P{number}")))')
            parameters.append(f"-DP{number}={path}")
        return [self._program, "-p", "\n".join(rules), *parameters, "--", *argv], env

    async def close(self) -> None:
        pass
