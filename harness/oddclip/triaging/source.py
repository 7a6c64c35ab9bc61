"""A report's text: from a file, standard input, or an issue on GitHub."""

import html
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import msgspec

from oddclip.errors import UsageError
from oddclip.logs.read import Excerpt, excerpt_of, read_log

MOST_BYTES = 16 << 20
SECONDS = 30

_ISSUE_PATH = re.compile(r"/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)/?")
_ISSUE_URL = re.compile(r"https://github\.com/[\w.-]{1,100}/[\w.-]{1,100}/issues/\d{1,9}")


@dataclass(frozen=True)
class Source:
    """A report as it was read."""

    log: Excerpt
    url: str | None
    name: str  # the issue's number, or the file's stem


def read_source(name: str, url: str | None = None) -> Source:
    """`url` is the address of a report that was saved to a file."""
    if re.match(r"(?i)https?://", name):
        if url:
            raise UsageError("--url is for a report that you saved to a file; leave it out")
        url = public_url(name)
        log = excerpt_of(_download(url))
    else:
        log = read_log(name)
        # An address that is the only one in a saved report is, as a rule, its own.
        mentioned = set(_ISSUE_URL.findall(log.text))
        url = public_url(url) if url else mentioned.pop() if len(mentioned) == 1 else None
    issue = _ISSUE_PATH.search(url or "")
    return Source(log, url, issue[2] if issue else "report" if name == "-" else Path(name).stem)


def public_url(url: str) -> str:
    """Without a password, a query or a fragment, since it goes into a file that is shared."""
    try:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("http", "https") or re.search(r'[^!-~]|[<>"]', url):
        raise UsageError(f"{url!r:.200} is no web address; write https://github.com/OWNER/NAME/issues/NUMBER")
    return f"{parts.scheme}://{host}{parts.path}"


def _download(url: str) -> str:
    parts = urlsplit(url)
    issue = _ISSUE_PATH.fullmatch(parts.path)
    thread = issue and f"repos/{issue[1]}/issues/{issue[2]}"
    on_github = parts.hostname in ("github.com", "www.github.com")
    try:
        if issue and on_github:
            api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
            return _thread(f"{api.rstrip('/')}/{thread}", os.environ.get("GITHUB_TOKEN"))
        if issue:
            with suppress(HTTPError, ValueError, msgspec.DecodeError):  # it may be GitHub Enterprise
                return _thread(f"{parts.scheme}://{parts.netloc}/api/v3/{thread}", None)
        return _page_text(_get(url, None))
    except (OSError, HTTPException, ValueError, RecursionError, msgspec.DecodeError) as error:
        refused = on_github and isinstance(error, HTTPError) and error.code in (401, 403, 404, 429)
        remedy = "check the address, set GITHUB_TOKEN, or " if refused else ""
        raise UsageError(
            f"{url}: cannot fetch it ({error}); {remedy}save its text to a file and name that"
        ) from error


class _Post(msgspec.Struct):
    """An issue, or a comment on one."""

    title: str | None = None
    body: str | None = None
    comments: object = 0

    def __str__(self) -> str:
        return "\n\n".join(filter(None, (self.title, self.body)))


def _thread(address: str, token: str | None) -> str:
    issue = msgspec.json.decode(_get(address, token), type=_Post)
    comments = _get(f"{address}/comments?per_page=100", token) if issue.comments else "[]"
    # Of two tracebacks the later one counts, and the reporter's must win over a reply's.
    return "\n\n".join(map(str, [*reversed(msgspec.json.decode(comments, type=list[_Post])), issue]))


def _page_text(page: str) -> str:
    with suppress(msgspec.DecodeError):  # a log of JSON lines is no post
        if post := str(msgspec.json.decode(page, type=_Post)):
            return post
    is_html = re.search(r"(?i)<(?:!doctype|html|body)\b", page[:2000])
    return html.unescape(re.sub(r"<[^<>]{1,2000}>", "", page)) if is_html else page


def _get(address: str, token: str | None) -> str:
    request = Request(address, headers={"User-Agent": "oddclip", "Accept": "application/json, */*;q=0.5"})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
    with urlopen(request, timeout=SECONDS) as response:
        body: bytes = response.read(MOST_BYTES + 1)
    if len(body) > MOST_BYTES:
        raise ValueError(f"it is over the limit of {MOST_BYTES >> 20} MiB")
    return body.decode("utf-8", "replace")
