"""`plimsoll acp`."""

import argparse
import asyncio
import os
import stat

from plimsoll.cli import add_setting_flags, setting_flags


def main(arguments: list[str]) -> int:
    description = "Serve the Agent Client Protocol on standard input and output."
    parser = argparse.ArgumentParser(prog="plimsoll acp", description=description)
    add_setting_flags(parser)
    parser.add_argument("--login", metavar="ENDPOINT", help="run `plimsoll login` instead; editors pass this")
    options = parser.parse_args(arguments)
    if options.login:
        from plimsoll.commands import login

        return login.main([options.login])
    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        parser.error("an editor starts this command, with pipes for its input and output")
    from plimsoll.acp.server import serve

    asyncio.run(serve(setting_flags(options)))
    return 0
