"""The one place where a file's bytes become text, and where new text takes on a file's form."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from agent.tool import ToolError

SAMPLE_BYTES = 8_000  # as far as git looks to tell text from binary
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])  # those that no terminal's output uses
_CONTROL_SHARE = 0.03  # random bytes have 9%

# UTF-32 comes first, because its mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_STRAY = re.compile("[\udc80-\udcff]")
_WELL_FORMED = re.compile("[^\x00-\x7f\udc80-\udcff]")
# A byte that is not UTF-8 shows as its Windows-1252 character: one for one, so positions in the text still hold.
_SHOWN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


@dataclass(frozen=True)
class Form:
    """How a file is saved."""

    mark: bytes = b""
    codec: str = "utf-8"

    @classmethod
    def of(cls, data: bytes) -> "Form":
        return next((cls(mark, codec) for mark, codec in _MARKS.items() if data.startswith(mark)), cls())

    def exact(self, data: bytes) -> str:
        """Text from which `encode` makes the same bytes again."""
        try:
            return data[len(self.mark) :].decode(self.codec, self._lossless)
        except UnicodeDecodeError as error:
            raise ToolError(f"The file is marked as {self.codec}, but is damaged: {error.reason}.") from None

    def encode(self, exact: str) -> bytes:
        return self.mark + exact.encode(self.codec, self._lossless)

    def decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self.codec)("surrogateescape" if self.codec == "utf-8" else "replace")

    @property
    def _lossless(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "surrogatepass"


def decode_text(data: bytes) -> str:
    """Text with no byte order mark and with plain newlines."""
    return "".join(decode_chunks(iter([data])))


def decode_chunks(chunks: Iterator[bytes]) -> Iterator[str]:
    """`decode_text`, piece by piece. The first chunk settles the form."""
    first = next(chunks, b"")
    form = Form.of(first)
    first = first[len(form.mark) :]
    ending = "\r" if _ends_lines_with_return(form.decoder().decode(first)) else "\r\n"
    decoder = io.IncrementalNewlineDecoder(form.decoder(), translate=False)  # never splits a CRLF
    for chunk in itertools.chain([first], chunks):
        yield _viewed(decoder.decode(chunk), ending)
    yield _viewed(decoder.decode(b"", final=True), ending)


def view_of(exact: str) -> str:
    """What `decode_text` gives for the same file. It is shorter by one character for each CRLF."""
    return _viewed(exact, "\r" if _ends_lines_with_return(exact) else "\r\n")


def is_binary(data: bytes) -> bool:
    """Text in any encoding has no NUL and next to no control bytes, unless a mark says that it is UTF-16 or 32."""
    sample = data[:SAMPLE_BYTES]
    if Form.of(sample).codec != "utf-8":
        return False
    controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    return b"\0" in sample or (controls > len(sample) * _CONTROL_SHARE and not sample.isascii())


def line_ending(exact: str, near: int | None = None) -> str:
    """The ending of the line at `near`, or else the commonest one."""
    if _ends_lines_with_return(exact):
        return "\r"
    end = -1 if near is None else exact.find("\n", near)
    if end >= 0:
        return "\r\n" if exact[end - 1 : end] == "\r" else "\n"
    return "\r\n" if exact.count("\r\n") * 2 > exact.count("\n") else "\n"


def fitted(text: str, exact: str) -> str:
    """New text, ready to join a file's exact text without mixing two encodings."""
    if text.isascii() or not _STRAY.search(exact) or _WELL_FORMED.search(exact):
        return text
    try:
        return text.encode("cp1252").decode("ascii", "surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The file is not UTF-8. It is treated as Windows-1252, which has no {text[error.start]!r}. "
            "Use an escape for that character, or convert the file with iconv first."
        ) from None


def shown(exact: str) -> str:
    return exact if exact.isascii() or not _STRAY.search(exact) else exact.translate(_SHOWN)


def _viewed(exact: str, ending: str) -> str:
    return shown(exact.replace(ending, "\n") if "\r" in exact else exact)


def _ends_lines_with_return(text: str) -> bool:
    return "\n" not in text and "\r" in text[:-1]
