"""PDFs as pages and notebooks as cells."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent.figures import show_bytes
from agent.messages import Image
from agent.text import plain, settled
from agent.tool import ToolError
from tools.encoding import decode_text
from tools.files import as_tool_errors
from tools.images import encode_image
from tools.threads import stop_if_cancelled

PDF_SIGNATURE = b"%PDF-"
_NOTEBOOK_BYTES = 200_000_000  # a notebook is one JSON value, so it is loaded whole
_CELL_OUTPUT_CHARACTERS = 2_000  # a table's head or a traceback
_PICTURE_SIDE = 1_500  # small print on a scanned page stays legible

_pdfium = threading.Lock()  # the library allows one call at a time, even across documents


@dataclass
class Document:
    unit: str
    count: int
    text: Callable[[int], str]  # of the page or cell with this number, from 1
    picture: Callable[[int], Image] | None = None


def document_text(path: Path) -> Iterator[tuple[str, str]]:
    """A label such as "page 3" or "cell 7", and its text, for each part of a PDF or notebook."""
    with as_tool_errors("read", path.name), open_document(path) as document:
        for number in range(1, document.count + 1):
            stop_if_cancelled()
            yield f"{document.unit} {number}", document.text(number)


@contextmanager
def open_document(path: Path) -> Iterator[Document]:
    with path.open("rb") as file:
        is_pdf = file.read(len(PDF_SIGNATURE)) == PDF_SIGNATURE or path.suffix.lower() == ".pdf"
    if is_pdf:
        with _pdf(path) as document:
            yield document
    else:
        yield _notebook(path)


@contextmanager
def _pdf(path: Path) -> Iterator[Document]:
    import pypdfium2

    @contextmanager
    def calling() -> Iterator[None]:
        try:
            with _pdfium:
                yield
        except pypdfium2.PdfiumError as error:
            raise ToolError(f"The PDF cannot be read: {error}") from None

    def text(number: int) -> str:
        with calling():
            page = pdf[number - 1]
            found = page.get_textpage().get_text_bounded()
            page.close()
        return plain(found).strip()

    def picture(number: int) -> Image:
        with calling():
            page = pdf[number - 1]
            bitmap = page.render(scale=_PICTURE_SIDE / max(page.get_size()))
            drawn = bitmap.to_pil().copy()
            bitmap.close()
            page.close()
        return encode_image(drawn)

    with calling():
        pdf = pypdfium2.PdfDocument(path)
        count = len(pdf)
    try:
        yield Document("page", count, text, picture)
    finally:
        with _pdfium:
            pdf.close()


class _CellOutput(msgspec.Struct):
    text: str | list[str] = ""
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""
    data: dict[str, msgspec.Raw] = {}  # left undecoded, since most of it is images


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""
    outputs: list[_CellOutput] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


class NotANotebook(ToolError):
    pass


def _notebook(path: Path) -> Document:
    if path.stat().st_size > _NOTEBOOK_BYTES:
        raise ToolError(f"The notebook is over {show_bytes(_NOTEBOOK_BYTES)}. Clear its outputs first.")
    try:
        cells = msgspec.json.decode(decode_text(path.read_bytes()), type=_Notebook).cells
    except msgspec.DecodeError as error:
        raise NotANotebook(f"{path.name} is not a valid notebook: {error}") from None
    return Document("cell", len(cells), lambda number: _cell_text(cells[number - 1]))


def _cell_text(cell: _Cell) -> str:
    source = "".join(cell.source).rstrip("\n")
    parts = [source if cell.cell_type == "code" else f"[{cell.cell_type}]\n{source}"]
    if output := "\n".join(filter(None, map(_output_text, cell.outputs))):
        if (extra := len(output) - _CELL_OUTPUT_CHARACTERS) > 0:
            half = _CELL_OUTPUT_CHARACTERS // 2
            output = f"{output[:half]}\n[{extra:,} characters of output left out]\n{output[-half:]}"
        parts.append(f"[output]\n{output}")
    return "\n".join(parts)


def _output_text(output: _CellOutput) -> str:
    parts = ["".join(output.text), "\n".join(output.traceback) or (output.ename and f"{output.ename}: {output.evalue}")]
    for kind, value in output.data.items():
        if kind == "text/plain":
            text = msgspec.json.decode(value)
            parts.append("".join(map(str, text)) if isinstance(text, list) else str(text))
        else:
            parts.append(f"[{kind}, {show_bytes(len(value))}, left out]")
    return settled("\n".join(filter(None, parts))).rstrip("\n")
