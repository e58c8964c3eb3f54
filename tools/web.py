"""Web pages as Markdown."""

import asyncio
import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urljoin

from agent.figures import show_bytes
from agent.text import one_line
from agent.tool import ToolError
from tools.encoding import decode_text
from tools.threads import perform

if TYPE_CHECKING:
    import httpx2

SCRIPTED = ". It draws itself with scripts, which are not run; look for a raw or API address"

_BODY_BYTES = 10_000_000  # above long manuals and most papers
_FETCH_S = 30
_REDIRECTS = 5
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.8", "user-agent": "plimsoll"}
_NOT_CONTENT = ["script", "style", "noscript", "template", "svg", "nav", "iframe"]


class Download(NamedTuple):
    url: str
    status: int
    media_type: str
    charset: str | None
    data: bytes


def is_url(path: str) -> bool:
    return path[:8].lower().startswith(("http://", "https://"))


def address_of(url: str) -> tuple[str, int]:
    """The host and port as the client that will connect understands them."""
    import httpx2

    try:
        parsed = httpx2.URL(url)
        host = parsed.raw_host.decode()
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"Not a valid URL: {error}") from None
    if not host:
        raise ToolError("Not a valid URL: it has no host.")
    return host, parsed.port or (443 if parsed.scheme == "https" else 80)


async def fetch(url: str) -> Download:
    import httpx2

    from agent.network import ProxyChooser

    transport = await perform(ProxyChooser)  # loads certificates
    client = httpx2.AsyncClient(headers=_HEADERS, timeout=None, transport=transport)
    try:
        async with client, asyncio.timeout(_FETCH_S):
            for _ in range(_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if response.next_request is None:
                        return await _download(response)
                    here, there = response.url, response.next_request.url
                # Permission was given for one host.
                if (there.host, there.port) != (here.host, here.port) or not is_url(str(there)):
                    raise ToolError(f"{url} redirects to another host. To follow it, read {one_line(str(there), 2000)}")
                url = str(there)
    except TimeoutError:
        raise ToolError(f"{url} did not arrive within {_FETCH_S} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"Cannot fetch {url}: {error or type(error).__name__}") from None
    raise ToolError(f"{url} redirects more than {_REDIRECTS} times.")


def as_text(download: Download) -> str:
    if "html" not in download.media_type:
        return decode_text(download.data)
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(download.data, "html.parser", from_encoding=download.charset)
    for tag in page.find_all(_NOT_CONTENT):
        tag.extract()
    for attribute in ("href", "src"):
        for tag in page.select(f"[{attribute}]"):
            tag[attribute] = _absolute(download.url, str(tag[attribute]))
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(page)
    except RecursionError:  # tags that are never closed
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _absolute(base: str, link: str) -> str:
    try:
        return "" if link.startswith("data:") else urljoin(base, link)
    except ValueError:
        return ""


async def _download(response: "httpx2.Response") -> Download:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > _BODY_BYTES:
            raise ToolError(f"{response.url} is over {show_bytes(_BODY_BYTES)}. Download it with a command instead.")
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Download(str(response.url), response.status_code, media_type, response.charset_encoding, bytes(data))
