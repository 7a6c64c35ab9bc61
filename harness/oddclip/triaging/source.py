"""A report's text: from a file, standard input, or an issue on GitHub."""

import html
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from oddclip.errors import UsageError
from oddclip.logs.cause import Standing, distinct, same_error
from oddclip.logs.read import Excerpt, excerpt_of, read_log

MOST_BYTES = 16 << 20
SECONDS = 30
MOST_PAGES = 100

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
        log = _excerpt_of_posts(_download(url))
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


def _excerpt_of_posts(posts: list[str]) -> Excerpt:
    """The reporter's error counts, as the fullest post gives it. A reply's counts if there is none."""
    excerpts = list(map(excerpt_of, posts))
    causes = [cause for each in excerpts for cause in each.causes]
    first = next((each for each in causes if each.standing >= Standing.LINE), next(iter(causes), None))
    fuller = [each for each in causes if first and same_error(each.chain, first.chain)]
    causes = distinct([*sorted(fuller, key=lambda each: -each.standing), *causes])
    return Excerpt("\n\n".join(each.text for each in excerpts), causes)


def _download(url: str) -> list[str]:
    """The issue and its comments, or a page."""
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
        return [_page_text(_get(url, None))]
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


def _thread(address: str, token: str | None) -> list[str]:
    issue = msgspec.json.decode(_get(address, token), type=_Post)
    posts, comments = [str(issue)], issue.comments if isinstance(issue.comments, int) else 0
    for page in range(1, MOST_PAGES + 1):
        if len(posts) > comments:
            break
        query = "per_page=100" if page == 1 else f"per_page=100&page={page}"
        if not (more := msgspec.json.decode(_get(f"{address}/comments?{query}", token), type=list[_Post])):
            break
        posts += map(str, more)
        if sum(map(len, posts)) > MOST_BYTES:
            raise ValueError(f"its comments are over the limit of {MOST_BYTES >> 20} MiB")
    return posts


def _page_text(page: str) -> str:
    with suppress(msgspec.DecodeError):  # a log of JSON lines is no post
        if post := str(msgspec.json.decode(page, type=_Post)):
            return post
    is_html = re.search(r"(?i)<(?:!doctype|html|body)\b", page[:2000])
    return html.unescape(re.sub(r"<[^<>]{1,2000}>", "", page)) if is_html else page


class _Redirects(HTTPRedirectHandler):
    """Keeps the token within one scheme, host and port, as for a repository that was renamed."""

    def redirect_request(self, request: Request, *details: Any) -> Request | None:
        moved, token = super().redirect_request(request, *details), request.get_header("Authorization")
        if moved and token and urlsplit(moved.full_url)[:2] == urlsplit(request.full_url)[:2]:
            moved.add_unredirected_header("Authorization", token)
        return moved


def _get(address: str, token: str | None) -> str:
    request = Request(address, headers={"User-Agent": "oddclip", "Accept": "application/json, */*;q=0.5"})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
    with build_opener(_Redirects).open(request, timeout=SECONDS) as response:
        body: bytes = response.read(MOST_BYTES + 1)
    if len(body) > MOST_BYTES:
        raise ValueError(f"it is over the limit of {MOST_BYTES >> 20} MiB")
    return body.decode("utf-8", "replace")
