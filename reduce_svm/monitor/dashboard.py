"""The page "Fits" on the Dask dashboard. All use of the dashboard's internals is in this file.

Each fit posts its card to a scheduler plugin, and the page asks the plugin for the cards.
"""

import itertools
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

import dask.config
from distributed import SchedulerPlugin
from tornado.web import RedirectHandler, RequestHandler

from reduce_svm.events import logger
from reduce_svm.monitor.card import Card

PAGE = "fits"
_ENDED_FITS_KEPT = 10  # of those that are done, and as many of those that are not
_SILENT_SECONDS = 30  # a running fit posts twice a second, unless its process is gone or frozen
_POST_SECONDS = 1
_TEMPLATE = """{% extends "base.html" %}{% block content %}
<style>
.content { overflow: auto; background: #f4f5f7 }
#fits, #notice { max-width: 72em; margin: 0 auto; padding: 0 1em; font: 14px system-ui, sans-serif }
#notice:not(:empty) { padding: 2em; text-align: center; color: #555 }
/* Dask's menu wraps at these widths. */
@media (min-width: 601px) and (max-width: 1000px) { #notice { margin-top: 4em } }
#fits section { display: flex; gap: .9em; margin: 1em 0; padding: 1em 1.3em .7em; background: #fff;
  border: 1px solid #8884; border-radius: 8px }
#fits section::before { content: "#" attr(data-number); min-width: 1.6em; line-height: 1.6;
  font-weight: 600; color: #666 }
#fits .rsvm { flex: 1; min-width: 0; max-width: none; overflow-x: auto }
#fits.stale { opacity: .4 }
</style>
<div id="notice"></div>
<div id="fits"></div>
<script>
const fits = document.getElementById("fits"), notice = document.getElementById("notice");
function show(cards) {
  // A card that is unchanged is left alone, so that it stays open and its text stays selected.
  const old = new Map([...fits.children].map(section => [+section.dataset.number, section]));
  const sections = cards.map(([number, html]) => {
    const section = old.get(number) ?? document.createElement("section");
    section.dataset.number = number;
    if (section.shown !== html) section.innerHTML = section.shown = html;
    return section;
  });
  const same = sections.length === old.size && sections.every((s, i) => s === fits.children[i]);
  if (!same) fits.replaceChildren(...sections);
}
async function refresh() {
  try {
    const {cards} = await (await fetch("?cards", {cache: "no-store"})).json();
    show(cards);
    notice.textContent = cards.length ? "" : "No fit has started on this cluster.";
    fits.className = "";
  } catch {
    notice.textContent = "The scheduler does not answer. These cards may be out of date.";
    fits.className = "stale";
  }
  setTimeout(refresh, 400);
}
refresh();
</script>
{% endblock %}"""


def add_page(client: Any) -> bool:
    """Add the page to the client's dashboard, unless it is turned off. Whether it is there."""
    if dask.config.get("reduce-svm.dashboard", True):
        with _optional():
            client.register_plugin(FitsPlugin())
            return bool(client.sync(client.scheduler.reduce_svm_has_page))
    return False


def page_link(client: Any) -> str:
    return urljoin(client.dashboard_link, PAGE)


def poster(client: Any, card: Card) -> Callable[[], None]:
    """Each call of the result shows `card` on the page."""
    fit = uuid.uuid4().hex

    def post() -> None:
        with _optional():
            ending = card.ending
            client.sync(
                client.scheduler.reduce_svm_post,
                fit=fit,
                client=client.id,
                html=card.html(folded=True),
                html_if_lost=None if ending else card.html_if_lost(),
                done=bool(ending and ending.tone == "done"),
                callback_timeout=_POST_SECONDS,
            )

    return post


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.debug("The dashboard page is not available.", exc_info=True)


@dataclass
class _Post:
    """`html_if_lost` is None once the fit has ended."""

    number: int
    client: str
    html: str
    html_if_lost: str | None
    done: bool
    time: float

    @property
    def is_running(self) -> bool:
        return self.html_if_lost is not None and time.monotonic() < self.time + _SILENT_SECONDS

    @property
    def shown(self) -> str:
        return self.html if self.is_running else self.html_if_lost or self.html


class FitsPlugin(SchedulerPlugin):
    """Holds the running fits' cards, and those of the last few that ended."""

    name = "reduce-svm-fits"
    idempotent = True

    def __init__(self) -> None:
        self._posts: dict[str, _Post] = {}
        self._n_fits, self._has_page = 0, False

    def start(self, scheduler: Any) -> None:
        scheduler.handlers["reduce_svm_post"] = self.post
        scheduler.handlers["reduce_svm_has_page"] = lambda: self._has_page
        # Without a dashboard, the scheduler's web server has no application.
        for dashboard in scheduler.http_application.applications[:1]:
            from distributed.dashboard.components.scheduler import env
            from distributed.dashboard.scheduler import template_variables

            menus, path = template_variables(scheduler), f"{dashboard.prefix}/{PAGE}"
            page = env.from_string(_TEMPLATE).render(menus, pages=[*menus["pages"], PAGE])
            routes = [
                (path, _Handler, {"page": page, "plugin": self}),
                # A client's `dashboard_link` does not know of the prefix.
                (f"/{PAGE}", RedirectHandler, {"url": path, "permanent": False}),
            ]
            scheduler.http_application.add_handlers(".*", routes)
            menus["pages"].append(PAGE)
            self._has_page = True

    def post(self, fit: str, client: str, html: str, html_if_lost: str | None, done: bool) -> None:
        if (last := self._posts.get(fit)) is None:
            self._n_fits += 1
        elif last.html_if_lost is None:  # a post that was slow must not revive it
            return
        number = last.number if last else self._n_fits
        self._posts[fit] = _Post(number, client, html, html_if_lost, done, time.monotonic())
        self._forget()

    def remove_client(self, scheduler: Any, client: str) -> None:
        for post in self._posts.values():
            if post.client == client and post.html_if_lost:
                post.html, post.html_if_lost = post.html_if_lost, None

    def cards(self) -> list[tuple[int, str]]:
        """Numbers and HTML: the running fits first, and the newest first."""
        posts = sorted(self._posts.values(), key=lambda post: (post.is_running, post.number))
        return [(post.number, post.shown) for post in reversed(posts)]

    def _forget(self) -> None:
        """Counted apart, so that a run of good fits never hides a bad one."""
        ended = sorted((p.done, p.time, fit) for fit, p in self._posts.items() if not p.is_running)
        for _, alike in itertools.groupby(ended, key=lambda entry: entry[0]):
            for *_, fit in list(alike)[:-_ENDED_FITS_KEPT]:
                del self._posts[fit]


class _Handler(RequestHandler):
    def initialize(self, page: str, plugin: FitsPlugin) -> None:
        self._page, self._plugin = page, plugin

    def get(self) -> None:
        self.write({"cards": self._plugin.cards()} if "cards" in self.request.query else self._page)
