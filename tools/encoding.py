"""The one place where a file's bytes become text, and where new text takes on a file's form."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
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
_DECLARES = re.compile(rb"\s*[#<](?s:.){0,1000}?(?:coding|charset)[:=]|(?s:.){0,8000}?\x1b\$[B@(]")
_DECLARED_BYTES = 1_024  # as far as browsers look for a declaration
_GUESSED_BYTES = 20_000  # of the lines that are not ASCII; the rest of a source file would only drown them
_WHOLE_BYTES = 1_000_000  # in a shorter piece, a character that is cut in two could tip the guess
_SURE_RATIO = 8  # good UTF-8 characters for each bad byte; a short Chinese comment can have fewer by chance
_WESTERN_BONUS = 0.01  # a lone © or ’ fits many encodings about as badly, and Windows-1252 is by far the commonest
_RIVAL_SHARE = 0.25  # of the best guess's score, from which another encoding cannot be ruled out


@dataclass(frozen=True)
class Form:
    """How a file is saved."""

    mark: bytes = b""
    codec: str = "utf-8"
    rivals: tuple[str, ...] = ()  # of a codec that was guessed

    @classmethod
    def marked(cls, data: bytes) -> "Form | None":
        return next((cls(mark, codec) for mark, codec in _MARKS.items() if data.startswith(mark)), None)

    @classmethod
    def of(cls, data: bytes, new_text: str = "") -> "Form":
        """A file that is all ASCII has an encoding only once `new_text` needs one, and then it is what it declares."""
        if marked := cls.marked(data):
            return marked
        if data.isascii():
            return cls() if new_text.isascii() or not _DECLARES.match(data) else _guessed(data[:SAMPLE_BYTES])
        good, bad = _utf8_counts(data)
        if bad * (1 if new_text.isascii() else _SURE_RATIO) <= good:
            return cls()
        declaration = data[:_DECLARED_BYTES] + b"\n" if _DECLARES.match(data) else b""
        form = _guessed(declaration + b"".join(line + b"\n" for line in data.splitlines() if not line.isascii()))
        return cls(rivals=(form.codec, *form.rivals)) if bad <= good else form

    @property
    def guess(self) -> str:
        """Words for the model, unless the encoding is certain."""
        return "" if self.mark or self.codec == "utf-8" else f"not UTF-8; its encoding is guessed to be {self.codec}"

    def exact(self, data: bytes) -> str:
        """Text that has lost nothing. A byte that means nothing in this form stands as a lone surrogate."""
        try:
            return data[len(self.mark) :].decode(self.codec, self._lossless)
        except UnicodeDecodeError as error:
            raise ToolError(f"The file is taken for {self.codec}, but is damaged: {error.reason}.") from None

    def encode(self, text: str, exact: str) -> bytes:
        """New text for `exact`. Each encoding that the file could have must agree on the characters new to it."""
        fresh = "".join(set(text) - set(exact)) if self.rivals and not text.isascii() else ""
        if (spelt := _spelt(text, self.codec)) is None:
            problem = f"which has no {next((each for each in text if _spelt(each, self.codec) is None), text)!r}"
        elif others := [
            codec for codec in self.rivals if _spelt(fresh, codec) not in (_spelt(fresh, self.codec), None)
        ]:
            problem = f"but it could be {' or '.join(others)}, where the new text has other bytes"
        else:
            return spelt
        raise ToolError(
            f"The file is {self.guess or self.codec}, {problem}. "
            "Use escapes for what is not ASCII, or convert the file with iconv first."
        )

    def spliced(self, data: bytes, exact: str, changes: Sequence[tuple[int, int, str]]) -> bytes:
        """Replaces spans of `exact`. The rest is copied as bytes, since an encoding may spell a sign in two ways."""
        spelt = {text: self.encode(text, exact) for text in {"", *(text for _, _, text in changes)}}
        parts, done, offset = [self.mark], 0, len(self.mark)
        for start, end, text in (*changes, (len(exact), len(exact), "")):
            kept, cut = (len(span.encode(self.codec, self._lossless)) for span in (exact[done:start], exact[start:end]))
            parts += [data[offset : offset + kept], spelt[text]]
            done, offset = end, offset + kept + cut
        if offset != len(data):
            raise ToolError(f"The file is {self.guess}, and cannot be edited byte for byte. Convert it with iconv.")
        return b"".join(parts)

    def decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder(self.codec)("replace" if self._is_wide else "surrogateescape")

    @property
    def _is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def _lossless(self) -> str:
        return "surrogatepass" if self._is_wide else "surrogateescape"


def _utf8_counts(data: bytes) -> tuple[int, int]:
    """Characters beyond ASCII that are good UTF-8, and bytes that are not. A log or a cut-off piece has a few."""
    text = data.decode(errors="ignore")
    return len(text) - len(text.encode("ascii", "ignore")), len(data) - len(text.encode())


def _guessed(sample: bytes) -> Form:
    import chardet

    declared = sample.isascii()  # a declaration may name any encoding; a guess keeps to those still in use
    era = chardet.EncodingEra.ALL if declared else chardet.EncodingEra.MODERN_WEB
    sample = sample[:_GUESSED_BYTES]
    found = chardet.detect_all(sample, ignore_threshold=True, encoding_era=era, prefer_superset=not declared)
    scores = {codecs.lookup(each["encoding"]).name: each["confidence"] for each in found if each["encoding"]}
    scores = {codec: score + _WESTERN_BONUS * (codec == "cp1252") for codec, score in scores.items()}
    best, *others = sorted(scores, key=lambda codec: -scores[codec]) or ["utf-8"]
    if best.startswith(("utf", "ascii")):
        return Form()
    rivals = (codec for codec in others if scores[codec] >= scores[best] * _RIVAL_SHARE)
    return Form(b"", best, tuple(codec for codec in rivals if not codec.startswith("utf")))


def _spelt(text: str, codec: str) -> bytes | None:
    with suppress(UnicodeError):
        if (data := text.encode(codec)).decode(codec) == text:  # some write a look-alike for what they lack
            return data
    return None


def decode_text(data: bytes) -> str:
    """Text with no byte order mark and with plain newlines."""
    return "".join(decode_chunks(iter([data])))


def decode_chunks(chunks: Iterator[bytes], on_form: Callable[[Form], None] = lambda form: None) -> Iterator[str]:
    """`decode_text`, piece by piece. The first chunk that is not ASCII settles the encoding."""
    decoder, ending, settled = Form().decoder(), "", False
    newlines = io.IncrementalNewlineDecoder(None, translate=False)  # never splits a CRLF
    for chunk in chunks:
        if not settled and (settled := not chunk.isascii()):
            while not chunk[-1:].isascii() and len(chunk) < _WHOLE_BYTES and (more := next(chunks, b"")):
                chunk += more
            on_form(form := Form.of(chunk))
            decoder, chunk = form.decoder(), chunk[len(form.mark) :]
        text = decoder.decode(chunk)
        ending = ending or ("\r" if _ends_lines_with_return(text) else "\r\n")
        yield _viewed(newlines.decode(text), ending)
    yield _viewed(newlines.decode(decoder.decode(b"", final=True), final=True), ending)


def view_of(exact: str) -> str:
    """What `decode_text` gives for the same file. It is shorter by one character for each CRLF."""
    return _viewed(exact, "\r" if _ends_lines_with_return(exact) else "\r\n")


def is_binary(data: bytes) -> bool:
    """Text in any encoding has no NUL and next to no control bytes, unless a mark says that it is UTF-16 or 32."""
    sample = data[:SAMPLE_BYTES]
    if (form := Form.marked(sample)) and form.codec != "utf-8":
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


def shown(exact: str) -> str:
    """One for one, so that positions in the text still hold."""
    return exact if exact.isascii() else _STRAY.sub("\ufffd", exact)


def _viewed(exact: str, ending: str) -> str:
    return shown(exact.replace(ending, "\n") if "\r" in exact else exact)


def _ends_lines_with_return(text: str) -> bool:
    return "\n" not in text and "\r" in text[:-1]
