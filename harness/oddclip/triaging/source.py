"""A report's text: from a file, standard input, or an issue on GitHub."""

import html
import io
import json
import os
import re
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from oddclip.errors import UsageError
from oddclip.logs.read import Excerpt, read_excerpt, read_log

MOST_BYTES = 16 << 20
SECONDS = 30

_ISSUE_PATH = re.compile(r"/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)/?")
_ISSUE_URL = re.compile(r"https://github\.com/[\w.-]{1,100}/[\w.-]{1,100}/issues/\d{1,9}")


@dataclass(frozen=True)
class Source:
    log: Excerpt
    url: str | None
    name: str  # the issue's number, or the file's stem


def read_source(name: str, url: str | None = None) -> Source:
    """`url` is the address of a report that was saved to a file."""
    if re.match(r"(?i)https?://", name):
        url = public_url(name)
        log = read_excerpt(io.BytesIO(_download(url).encode("utf-8", "replace")))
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
    on_github = parts.hostname in ("github.com", "www.github.com")
    try:
        if issue and on_github:
            api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
            return _thread(
                f"{api.rstrip('/')}/repos/{issue[1]}/issues/{issue[2]}", os.environ.get("GITHUB_TOKEN")
            )
        if issue:
            try:  # GitHub Enterprise
                return _thread(
                    f"{parts.scheme}://{parts.netloc}/api/v3/repos/{issue[1]}/issues/{issue[2]}", None
                )
            except (HTTPError, ValueError):
                pass
        return _page_text(_get(url, None))
    except (OSError, HTTPException, ValueError, RecursionError) as error:
        refused = on_github and isinstance(error, HTTPError) and error.code in (401, 403, 404, 429)
        remedy = "check the address, set GITHUB_TOKEN, or " if refused else ""
        raise UsageError(
            f"{url}: cannot fetch it ({error}); {remedy}save its text to a file and name that"
        ) from error


def _thread(address: str, token: str | None) -> str:
    issue = json.loads(_get(address, token))
    if not isinstance(issue, dict):
        raise ValueError("the answer is not an issue")
    opening = _post(issue)
    comments = json.loads(_get(f"{address}/comments?per_page=100", token)) if issue.get("comments") else []
    replies = [_post(each) for each in comments] if isinstance(comments, list) else []
    # Of two tracebacks the later one counts, and the reporter's must win over a reply's.
    return "\n\n".join([*reversed(replies), opening])


def _post(post: Any) -> str:
    parts = [post.get(key) for key in ("title", "body")] if isinstance(post, dict) else []
    return "\n\n".join(part for part in parts if isinstance(part, str))


def _page_text(page: str) -> str:
    if page.lstrip().startswith("{") and (post := _post(json.loads(page))):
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
