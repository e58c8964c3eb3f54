import base64
import io
import json
import os
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import PIL.Image
import pytest

from agent.tool import ToolError
from tools.documents import document_text
from tools.encoding import decode_chunks
from tools.images import load_image
from tools.read import read_page
from tools.workspace import content_hash


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_however_it_was_saved(kit, codec, ending):
    lines = ["\tcafé “x” ", "", "form\ffeed"]
    data = "".join(line + ending for line in lines).encode(codec)
    kit.file("f.txt", data)
    page = await kit("read", path="f.txt")
    assert (page.lines, page.total, page.more, page.hash) == (lines, 3, False, content_hash(data))


def test_chunks_may_split_anything():
    data = "first\r\né\r\n😀\r\nlast".encode()
    chunks = [data[:7], *(bytes([byte]) for byte in data[7:])]
    assert "".join(decode_chunks(iter(chunks))) == "first\né\n😀\nlast"


@pytest.mark.parametrize("count", [4_500, 30_000])
async def test_pages_join_up(kit, count):
    lines = [f"{n} é" + "x" * (n % 40) for n in range(count)]
    path = kit.file("f.txt", "\r\n".join(lines))
    found, more = [], True
    while more:
        page = await kit("read", path="f.txt", offset=len(found) + 1)
        assert len(page.lines) <= 2_000
        assert len("\n".join(page.lines).encode()) <= 50_000
        assert (page.total, page.hash) == (count, content_hash(path.read_bytes()))
        found, more = found + page.lines, page.more
    assert found == lines
    page = read_page(kit.workspace, path, 10, 5)
    assert (page.lines, page.more, page.wanted_last) == (lines[9:14], False, 14)
    with pytest.raises(ToolError, match=f"ends at line {count}"):
        await kit("read", path="f.txt", offset=count + 1)


async def test_a_huge_line_is_paged_in_bounded_memory(kit):
    kit.file("f.js", "short\n" + "é" * 10_000_000 + "needle" + "x" * 20_000_000 + "\nend\n")
    tracemalloc.start()
    page = await kit("read", path="f.js")
    inside = await kit("read", path="f.js", offset=2, column=10_000_001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (page.lines, page.clipped) == (["short", "é" * 2_000, "end"], {2: 30_000_006})
    assert (inside.lines, inside.column) == (["needle" + "x" * 9_994], 10_000_001)
    assert peak < 5_000_000


async def test_what_is_not_text(kit):
    kit.file("src/parser.py", "")
    kit.file("a.zip", b"PK\3\4\0\0\0\0")
    kit.file("wide.txt", "some text".encode("utf-16-le"))
    os.mkfifo(kit.root / "pipe")
    assert (await kit("read", path=".")).body == "a.zip\npipe\nsrc/\nwide.txt"
    assert (await kit("read", path="a.zip")).head.startswith("a.zip: binary, 8 B, application/zip")
    assert "UTF-16" in (await kit("read", path="wide.txt")).head
    assert (await kit("read", path="src/parser.py")).lines == []
    with pytest.raises(ToolError, match="pipe, socket or device"):
        await kit("read", path="pipe")
    with pytest.raises(ToolError, match=r"Did you mean src/parser.py\?"):
        await kit("read", path="lib/Parsr.py")


async def test_a_pointer_is_read_under_its_own_name(kit):
    pointer = kit.pointer(b"a\nb\n")
    page = await kit("read", path=pointer, offset=2)
    assert (page.name, page.lines) == ("out:7", ["b"])
    assert kit.tools["read"].effects(kit.arguments("read", path=pointer)).reads == ()


def picture(size, kind="PNG"):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", size, "red").save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize(("kind", "sent"), [("PNG", "png"), ("JPEG", "jpeg"), ("BMP", "png")])
async def test_images_are_scaled(kit, kind, sent):
    kit.file("shot", picture((9_000, 90), kind))
    (image,) = (await kit("read", path="shot")).images
    assert (image.media_type, image.width, image.height) == (f"image/{sent}", 2_000, 20)
    assert PIL.Image.open(io.BytesIO(base64.b64decode(image.base64))).size == (2_000, 20)


@pytest.mark.parametrize("data", [b"", b"\x89PNG", picture((300, 300))[:200]], ids=["empty", "stub", "cut"])
def test_broken_images_are_refused(data):
    with pytest.raises(ToolError):
        load_image(data)


def pdf(pages):
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for lines in pages:
        stream = "BT /F 9 Tf 11 TL 40 760 Td " + " ".join(f"({line})'" for line in lines) + " ET"
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
        resources = "/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects)} 0 R>>")
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


async def test_pdfs_by_page(kit):
    path = kit.file("m.pdf", pdf([[f"page{n} " + "word " * 20] * 60 for n in range(1, 13)] + [[]]))
    first = await kit("read", path="m.pdf")
    assert (first.head, first.foot) == ("m.pdf: pages 1-7 of 13", 'Continue with read(path="m.pdf", offset=8, limit=6)')
    assert (await kit("read", path="m.pdf", offset=8, limit=1)).body.startswith("--- page 8 ---\npage8 word")
    assert (await kit("read", path="m.pdf", offset=13)).images[0].height == 1_500
    assert [(label, text[:5]) for label, text in document_text(path)][1] == ("page 2", "page2")
    kit.file("bad.pdf", "%PDF-1.4 nonsense")
    with pytest.raises(ToolError, match="cannot be read"):
        await kit("read", path="bad.pdf")


async def test_notebooks_by_cell(kit):
    outputs = [{"data": {"image/png": "A" * 25_000, "text/plain": ["<Figure>"]}}]
    cells = [{"cell_type": "code", "source": [f"plot({n})"], "outputs": outputs} for n in range(1, 201)]
    path = kit.file("n.ipynb", json.dumps({"cells": cells}))
    result = await kit("read", path="n.ipynb", offset=150, limit=1)
    assert result.body == "--- cell 150 ---\nplot(150)\n[output]\n[image/png, 25.0 KB, left out]\n<Figure>"
    assert len(list(document_text(path))) == 200
    kit.file("n.ipynb", "<<<<<<< HEAD\n{}")
    assert (await kit("read", path="n.ipynb")).lines == ["<<<<<<< HEAD", "{}"]


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, location, body = {
                "/page": (200, "", b'<script>x()</script><h1>Caf\xe9</h1><a href="/next">a_b</a>'),
                "/moved": (302, "/page", b""),
                "/away": (302, f"http://localhost:{self.server.server_port}/page", b""),
                "/app": (200, "", b'<div id="root"></div><script src="app.js"></script>'),
                "/wall": (403, "", b""),
                "/huge": (200, "", b"x" * 10_000_001),
            }.get(self.path, (404, "", b"gone"))
            self.send_response(status)
            self.send_header("content-type", "text/html; charset=iso-8859-1")
            self.send_header("location", location)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


async def test_urls(kit, site):
    url, asked = site
    assert kit.tools["read"].effects(kit.arguments("read", path=f"{url}/page")).host == "127.0.0.1"
    assert (await kit("read", path=f"{url}/moved")).body == f"# Café\n\n[a_b]({url}/next)"
    with pytest.raises(ToolError, match=r"another host.*http://localhost"):
        await kit("read", path=f"{url}/away")
    assert asked == ["/moved", "/page", "/away"]
    assert (await kit("read", path=f"{url}/none")).is_error
    assert "answered 200 with no text. It draws itself with scripts" in (await kit("read", path=f"{url}/app")).head
    assert (await kit("read", path=f"{url}/wall")).head == f"{url}/wall answered 403 with no text"
    with pytest.raises(ToolError, match=r"over 10\.0 MB"):
        await kit("read", path=f"{url}/huge")
