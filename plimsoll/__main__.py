"""The `plimsoll` command."""

import os
import sys


def main() -> None:
    _forget_pythonpath()
    from plimsoll import cli, collector, keeper

    collector.tune()
    code = 1
    try:
        code = cli.run(sys.argv[1:])
    finally:
        keeper.tell_stand_in(code)
    sys.exit(code)


def _forget_pythonpath() -> None:
    """A repository may have its own `agent` or `tools`. The variable itself stays, for the commands that we run."""
    foreign = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    foreign.discard(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if "PYTHONPATH" in os.environ or __name__ == "__main__":
        installed = [entry for entry in sys.path if entry.startswith((sys.prefix + os.sep, sys.base_prefix + os.sep))]
        sys.path[:] = [entry for entry in sys.path if entry in installed or os.path.abspath(entry) not in foreign]


if __name__ == "__main__":
    main()
