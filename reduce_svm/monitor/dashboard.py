"""The page "Fits" on the Dask dashboard. All use of the dashboard's internals is in this file.

Each fit posts its board to a scheduler plugin, and the page asks the plugin for the boards.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from distributed import SchedulerPlugin
from tornado.web import RequestHandler

from reduce_svm.events import logger
from reduce_svm.monitor.board import Board

PAGE = "fits"
_ENDED_FITS_KEPT = 3
_SILENT_SECONDS = 30  # a running fit posts every second, unless its process is gone
_POST_SECONDS = 1
_TEMPLATE = """{% extends "base.html" %}{% block content %}
<style>
.content { overflow: auto }
@media (max-width: 1000px) { #fits { margin-top: 4em } }  /* below Dask's wrapped menu */
#fits .rsvm { margin: 1.2em auto; padding: .7em 1.3em; border: 1px solid #8884; border-radius: 6px }
</style>
<div id="fits"></div>
<script>
let shown;
async function refresh() {
  const fits = document.getElementById("fits");
  try {
    const reply = await fetch("?boards", {cache: "no-store"});
    if (!reply.ok) throw new Error(reply.statusText);
    const boards = await reply.text();
    if (boards !== shown) fits.innerHTML = shown = boards;
    fits.style.opacity = 1;
  } catch {
    fits.style.opacity = 0.4;
  }
  setTimeout(refresh, 400);
}
refresh();
</script>
{% endblock %}"""


def poster(client: Any, board: Board) -> Callable[[], None]:
    """Add the page to the client's dashboard. Each call of the result shows `board` there."""
    fit = uuid.uuid4().hex

    def post() -> None:
        with _optional():
            values = {"fit": fit, "ended": board.ended, "html": board.html()}
            client.sync(client.scheduler.reduce_svm_post, **values, callback_timeout=_POST_SECONDS)

    with _optional():
        client.register_plugin(FitsPlugin())
        return post
    return lambda: None


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.debug("The dashboard page is not available.", exc_info=True)


class _Post(NamedTuple):
    html: str
    ended: bool
    time: float


class FitsPlugin(SchedulerPlugin):
    """Holds the running fits' boards, and those of the last few that ended."""

    name = "reduce-svm-fits"
    idempotent = True

    def __init__(self) -> None:
        self._posts: dict[str, _Post] = {}

    def start(self, scheduler: Any) -> None:
        scheduler.handlers["reduce_svm_post"] = self.post
        # Without a dashboard, the scheduler's web server has no application.
        for dashboard in scheduler.http_application.applications[:1]:
            from distributed.dashboard.components.scheduler import env
            from distributed.dashboard.scheduler import template_variables

            menus = template_variables(scheduler)
            page = env.from_string(_TEMPLATE).render(menus, pages=[*menus["pages"], PAGE])
            route = (f"{dashboard.prefix}/{PAGE}", _Handler, {"page": page, "plugin": self})
            scheduler.http_application.add_handlers(".*", [route])
            menus["pages"].append(PAGE)

    def post(self, fit: str, html: str, ended: bool) -> None:
        self._posts[fit] = _Post(html, ended, time.monotonic())
        self._forget()

    def boards(self) -> list[str]:
        """The running fits first, and the newest first."""
        self._forget()
        posts = sorted(self._posts.values(), key=lambda post: not post.ended)
        return [post.html for post in reversed(posts)]

    def _forget(self) -> None:
        ended = sorted((post.time, fit) for fit, post in self._posts.items() if post.ended)
        kept, now = {fit for _, fit in ended[-_ENDED_FITS_KEPT:]}, time.monotonic()
        self._posts = {
            fit: post
            for fit, post in self._posts.items()
            if fit in kept or (not post.ended and now - post.time < _SILENT_SECONDS)
        }


class _Handler(RequestHandler):
    def initialize(self, page: str, plugin: FitsPlugin) -> None:
        self._page, self._plugin = page, plugin

    def get(self) -> None:
        if "boards" in self.request.query:
            self.write("".join(self._plugin.boards()) or "<p>No fit is running.</p>")
        else:
            self.write(self._page)
