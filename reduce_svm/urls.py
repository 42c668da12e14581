"""Showing URLs without their passwords and signatures."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

_HTTP = re.compile(r"https?://", re.IGNORECASE)
# Elsewhere, a lone name before @ may be a container's, and a lone ? is a glob's wildcard.
_LOGIN = re.compile(r"(?<=://)[^/:]*:(?:[^/]*|(?![0-9]+/)[^@]*)@")
_QUERY = re.compile(r"\?[^/?=]*=.*", re.DOTALL)
_HTTP_LOGIN = re.compile(rf"(?<=://)[^/?]*@|{_LOGIN.pattern}")
_HTTP_QUERY = re.compile(r"\?.*", re.DOTALL)
_SHORTEST_SIGNATURE = 8


def is_url(path: str) -> bool:
    return "://" in path


def is_http(link: str) -> bool:
    return bool(_HTTP.match(link))


def split_link(link: str) -> tuple[str, str, str]:
    """One link of a chain: as it may be shown, its "user:password@", and its "?query"."""
    if not is_url(link):
        return link, "", ""
    parts = []
    for pattern in (_HTTP_LOGIN, _HTTP_QUERY) if is_http(link) else (_LOGIN, _QUERY):
        found = pattern.search(link)
        parts.append(found[0] if found else "")
        link = pattern.sub("", link, count=1)
    return link, parts[0], parts[1]


def public(url: str) -> str:
    """The URL, or chain of URLs, without logins and query strings. A local path is unchanged."""
    return "::".join(split_link(link)[0] for link in url.split("::"))


def secrets(url: str) -> Iterator[str]:
    """What `public` leaves out, in the pieces that other libraries may quote."""
    for _, login, query in map(split_link, url.split("::")):
        password = login[:-1].split(":", 1)[-1]
        values = (pair.split("=", 1)[-1] for pair in query[1:].split("&"))
        signatures = (value for value in values if len(value) >= _SHORTEST_SIGNATURE)
        for secret in filter(None, (query, password, *re.split("[/?#]", password), *signatures)):
            yield from (secret, unquote(secret))


def local_path(path: str | os.PathLike[str]) -> Path:
    """For models, predictions and checkpoints. `Path` would take a URL's scheme for a folder."""
    if is_url(text := os.fspath(path)):
        raise ValueError(
            f"{public(text)} is a URL, and only data is read from URLs. Give a local path, and "
            "copy the file yourself."
        )
    return Path(text)
