"""On Python 3.15, the providers' SDKs load only the parts that are used, which takes a quarter of the time."""

import sys

# Only what these import is put off. Our own imports stay eager, so a missing package still fails at once.
LAZY_PACKAGES = ("anthropic", "openai")


def enable() -> None:
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in LAZY_PACKAGES)
        sys.set_lazy_imports("all")
