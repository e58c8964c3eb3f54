"""The one form in which the harness says that it left text out, so that it can never pass for content."""

import re

from tools.spool import SECRET_MASK

MARKER = re.compile(rf"\[not shown: [^\n]*\]|{re.escape(SECRET_MASK.decode())}")


def not_shown(what: str) -> str:
    return f"[not shown: {what}]"
