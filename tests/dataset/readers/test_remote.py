import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from reduce_svm.dataset.readers import read

TABLE = pd.DataFrame({"a": np.arange(150) / 2, "y": np.arange(150) % 3})
FILES = {"/a.csv": TABLE.to_csv(index=False).encode(), "/a.parquet": TABLE.to_parquet()}
OPTIONS = {"headers": {"Authorization": "sesame"}}


class Handler(BaseHTTPRequestHandler):
    """Serves byte ranges to those who know the password."""

    def do_GET(self):
        if self.headers["Authorization"] != "sesame" or self.path not in FILES:
            self.send_error(404)
            return
        span, body = re.findall(r"\d+", self.headers["Range"] or ""), FILES[self.path]
        body = body[int(span[0]) : int(span[1]) + 1] if span else body
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", FILES)
def test_http_with_storage_options(url, load, small_pieces, name):
    data = read(url + name, "y", storage_options=OPTIONS)
    found = load(data)
    assert_array_equal(np.c_[found.X, found.y], TABLE)
    assert "sesame" not in repr(data.pieces)
    with pytest.raises(FileNotFoundError, match=name):
        read(url + name, "y")
