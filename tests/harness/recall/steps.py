import re

from tests.fake import Call


async def turn(session, fake, *replies, say="go"):
    fake.script(*replies, "done")
    ended = await session.run(say)
    assert ended.outcome == "done" and not fake.refused, ended
    return fake.steps[-1]


async def result(session, fake, call):
    await turn(session, fake, call)
    found = session.frontend.results[-1]
    assert not found.is_error, found.text
    return found.text


async def search(session, fake, query):
    return await result(session, fake, Call("search", query=query))


def first_read(text):
    """The first `read` call that a text offers."""
    path, rest = re.search(r'read\(path="([^"]+)"((?:, \w+=\d+)*)\)', text).groups()
    return Call("read", path=path, **{name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", rest)})


def pdf(pages):
    """A PDF with these lines of text on each page."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for lines in pages:
        content = "BT /F1 9 Tf 12 TL 30 770 Td " + " ".join(f"({line})'" for line in lines) + " ET"
        page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>"
        objects += [
            f"<<{page}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(content)}>>stream\n{content}\nendstream",
        ]
    body, table = "%PDF-1.4\n", ""
    for number, text in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    return f"{body}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{table}{trailer}".encode()
