"""Reaching a path or URL through fsspec, from any process, without ever showing its secrets."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from fsspec import available_protocols
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from reduce_svm.runtime.threads import Stopped
from reduce_svm.urls import is_http, is_url, public, secrets, split_link

_SECRET_OPTION = re.compile(r"auth|cookie|credential|key|pass|secret|token|connection", re.I)
_URL_IN_TEXT = re.compile(r"\w+://[^\s'\"]*[^\s'\".,:)]")
_QUOTED_URL = re.compile(r"[!-~]+")


@dataclass(frozen=True, repr=False)
class Location:
    """A URL as it was given, with its host, chain and query, and its file system's options."""

    url: str
    options: Mapping[str, Any] = field(compare=False)

    @classmethod
    def of(cls, entry: str, options: Mapping[str, Any]) -> Self:
        """Makes a local path absolute, also an archive's, since workers start elsewhere."""
        *outer, last = entry.split("::")
        is_protocol = outer and last in available_protocols()
        if not is_protocol and (last.startswith(("file:", "local:")) or not is_url(last)):
            last = url_to_fs(last)[1]
        return cls("::".join([*outer, last]), options)

    def __repr__(self) -> str:
        return public(self.url)

    def system(self) -> tuple[Any, str]:
        """The file system, and the URL's path in it."""
        return url_to_fs(self.url, **self.system_options())

    def system_options(self) -> dict[str, Any]:
        # fsspec writes into the options that are given under a protocol's name.
        options = {k: dict(v) if type(v) is dict else v for k, v in self.options.items()}
        for link in self.url.split("::"):
            if is_http(link) and "?" in link and _QUOTED_URL.fullmatch(link):
                # A signature covers these very characters, which aiohttp would quote anew.
                protocol = link.partition(":")[0]
                options[protocol] = {"encoded": True, **options.get(protocol, {})}
        return options

    def bare(self, name: str) -> str:
        """A path in the file system, less the login and query that some systems keep there."""
        if is_url(name):
            return public(name)
        return name.removesuffix(split_link(self.url.split("::")[0])[2])

    def shown(self, system: Any, path: str, name: str) -> str:
        """The URL of the file `name`, for messages. The other arguments are from `system()`."""
        if isinstance(system, LocalFileSystem):
            return name
        links = public(self.url).split("::")
        path, name = self.bare(path).rstrip("/"), self.bare(name)
        # A cache has no path of its own, so the link that holds it need not be the first.
        for number, link in enumerate(links):
            if path in link:
                links[number] = link[: link.rindex(path)] + name
                return "::".join(links)
        return "::".join([system.unstrip_protocol(name), *links[1:]])

    @contextmanager
    def discreet(self) -> Iterator[None]:
        """An error that holds a secret, even in its causes, gives way to one that does not.

        So does a remote file system's own kind of error, which may not survive a pickle.
        """
        try:
            yield
        except Exception as error:
            chain = list(_chain(error))
            texts = [text for link in chain for text in (str(link), repr(link))]
            plain = isinstance(error, OSError | ValueError | Stopped) or not is_url(self.url)
            plain = plain or type(error).__module__ == "builtins"
            if plain and all(self._censored(text) == text for text in texts):
                raise
            reasons = dict.fromkeys(self._censored(str(link)) for link in chain)
            message = ": ".join(filter(None, reasons))
            kinds = (FileNotFoundError, PermissionError, ValueError)
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            try:
                raise kind(message if repr(self) in message else f"{self}: {message}") from None
            except kind as harmless:
                harmless.__context__ = None
                raise

    def _censored(self, text: str) -> str:
        hidden = {*secrets(self.url), *_secret_options(self.options)}
        if hidden:
            text = _URL_IN_TEXT.sub(lambda url: public(url[0]), text)
        for secret in sorted(hidden, key=len, reverse=True):
            start = r"(?<![0-9A-Za-z])" if secret[0].isalnum() else ""
            text = re.sub(rf"{start}{re.escape(secret)}(?![0-9A-Za-z])", "***", text)
        return text


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _secret_options(options: Mapping[str, Any], secret: bool = False) -> Iterator[str]:
    for name, value in options.items():
        is_secret = secret or bool(_SECRET_OPTION.search(str(name)))
        if isinstance(value, Mapping):
            yield from _secret_options(value, is_secret)
        elif is_secret and isinstance(value, str) and value:
            yield value
