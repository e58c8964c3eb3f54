"""The one owner of the garbage collector's settings.

Imports make hundreds of thousands of objects that last, and a full collection that looked through them would be felt as
a pause. So they are frozen. Whatever session is open gets frozen with them, and is thawed once it has closed.
"""

import gc
import sys

YOUNG_OBJECTS = 50_000  # between collections; Python's 700 would run a thousand of them during the SDK's import
NEW_MODULES = 50  # fewer than this since the last freeze are not worth another
SETTLE_S = 1  # for a front end to let go of a closed session

_frozen_modules = 0


def tune() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    gc.callbacks.append(_freeze_after_imports)


def session_closed() -> None:
    import asyncio

    asyncio.get_running_loop().call_later(SETTLE_S, _collect_everything)


def _freeze_after_imports(phase: str, info: dict[str, int]) -> None:
    global _frozen_modules
    if phase == "stop" and len(sys.modules) >= _frozen_modules + NEW_MODULES:
        _frozen_modules = len(sys.modules)
        gc.freeze()


def _collect_everything() -> None:
    gc.unfreeze()
    gc.collect()
    gc.freeze()
