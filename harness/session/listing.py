"""The workspace's files, for a screen that stays current."""

import asyncio
import os
from collections.abc import AsyncIterator

from agent.tool import ToolError
from harness.paths import data_dir
from harness.project import Checkout
from harness.repo.folders import git_folders
from harness.repo.watch import Watch
from tools import ripgrep

LISTING_BYTES = 200_000_000


async def follow_files(checkout: Checkout) -> AsyncIterator[bytes]:
    """The names of those that git does not ignore, each ended by a zero: now, and after any change or commit."""
    root, watched, new = checkout.root, set[bytes](), set[str]()
    while True:
        try:
            listing = await ripgrep.run(["--files", *ripgrep.walk_options(root, (data_dir(),))], root, LISTING_BYTES)
        except ToolError as error:
            raise OSError(f"Cannot list the workspace's files: {error}") from error
        yield listing
        folders = await asyncio.to_thread(_folders, checkout, listing, new)
        if not watched.issuperset(folders):  # it then lists again, since files may have changed meanwhile
            watched |= folders
            watch = await asyncio.to_thread(Watch, watched)
        else:
            while not (new := await watch.poll()):
                pass
            watched -= set(map(os.fsencode, new))  # a folder that is made again needs a new watch


def _folders(checkout: Checkout, listing: bytes, new: set[str]) -> set[bytes]:
    inner = {name.rpartition(b"/")[0] for name in listing.split(b"\0")}
    while not (above := {name.rpartition(b"/")[0] for name in inner}) <= inner:
        inner |= above
    others = [
        *map(bytes, git_folders(checkout.top / ".git")),
        *(os.fsencode(path) for path in new if os.path.isdir(path)),
    ]
    return {*(os.path.normpath(os.path.join(bytes(checkout.root), name)) for name in inner), *others}
