"""URLs keep their host, chain and query, and their secrets are never shown."""

import gzip
import io
import logging
import pickle
import re
import tarfile
import threading
import traceback
import zipfile
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options
from numpy.testing import assert_array_equal

import reduce_svm as rs
from reduce_svm.cli.main import main
from reduce_svm.readers import read

TABLE = pd.DataFrame({"a": np.arange(150) / 2, "y": np.arange(150) % 3})
OPTIONS = {"headers": {"Authorization": "sesame"}}
# A client that quotes it anew would send "/" for %2F and "~" for %7E.
QUERY = "?Credential=id%2F2027/a=b&Signature=sesame%2Bse%7Esame%3D"


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name.lstrip("/"), content)
    return file.getvalue()


def zarr_parts():
    zarr.create_array(parts := {}, data=TABLE.to_numpy(), chunks=(50, 2))
    return {f"/a.zarr/{name}": part.to_bytes() for name, part in parts.items()}


CSV = TABLE.to_csv(index=False).encode()
TABLES = {
    "/a.csv": CSV,
    "/a.csv.gz": gzip.compress(CSV),
    "/a.parquet": TABLE.to_parquet(),
    "/a.npy": npy(TABLE.to_numpy()),
}
FILES = {**TABLES, **zarr_parts(), "/y.npy": npy(TABLE.y), "/bad.csv": CSV + b"1,2,3\n"}
FILES["/all.zip"] = zipped(FILES)
NAMES = [*TABLES, "/a.zarr"]


class Handler(BaseHTTPRequestHandler):
    """Serves byte ranges to those who know the password, or bring the signature."""

    broken = None  # the status for a range, once a test has set one

    def log_message(self, *_):
        pass

    def do_GET(self):
        path, query = re.fullmatch(r"([^?]*)(.*)", self.path).groups()
        signed = unquote(query) == unquote(QUERY) if "zarr" in path else query == QUERY
        logins = ("sesame", f"Basic {b64encode(b'ali:sesame').decode()}")
        if not (self.headers["Authorization"] in logins or (signed and self.command == "GET")):
            self.send_error(403)
            return
        if path not in FILES or (self.broken and self.headers["Range"]):
            self.send_error(self.broken or 404)
            return
        span, body = re.findall(r"\d+", self.headers["Range"] or ""), FILES[path]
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


def assert_is_the_table(data, load):
    found = load(data)
    assert_array_equal(np.c_[found.X, found.y], TABLE)
    assert "sesame" not in repr([data.pieces, [block.origin for block in found.blocks]])


def assert_discreet(error):
    while error:
        assert "sesame" not in repr(error) + "".join(traceback.format_exception_only(error))
        error = error.__cause__ or error.__context__


def ways_in(url, name):
    yield url + name, OPTIONS
    yield url + name + QUERY, None
    yield url.replace("//", "//ali:sesame@") + name, None


@pytest.mark.parametrize("name", NAMES)
def test_http_with_options_a_signature_or_a_login(url, load, small_pieces, name):
    for link, options in ways_in(url, name):
        assert_is_the_table(read(link, -1, storage_options=options), load)
    with pytest.raises(OSError, match=name):
        read(url + name, -1)


@pytest.mark.parametrize("name", NAMES)
def test_a_member_of_an_archive(url, load, small_pieces, tmp_path, monkeypatch, name):
    assert_is_the_table(read(f"zip:/{name}::{url}/all.zip{QUERY}", -1), load)
    (tmp_path / "all.zip").write_bytes(FILES["/all.zip"])
    monkeypatch.chdir(tmp_path)
    data = read(f"zip:/{name}::all.zip", -1)
    monkeypatch.chdir("/")  # as on a worker
    assert_is_the_table(data, load)


@pytest.mark.parametrize("pattern", ["", "*", "y=*/*.csv", "**/?.csv"])
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_searching_an_archive(tmp_path, write, load, small_pieces, kind, pattern):
    parts = {f"y={y}/a.csv": rows[["a"]].to_csv(index=False) for y, rows in TABLE.groupby("y")}
    parts["__MACOSX/a.csv"] = "a\n0\n"
    path = write("all.zip", zipped(parts))
    if kind == "tar":
        with tarfile.open(path := tmp_path / "all.tar.gz", "w:gz") as archive:
            for name, text in parts.items():
                archive.add(write(name, text), name)
    data = read(f"{kind}://{pattern}::{path}", "y")
    found = load(data)
    assert_array_equal(np.c_[found.X, found.y], TABLE.sort_values(["y", "a"]))
    assert [block.origin for block in found.blocks][-1] == f"{kind}://y=2/a.csv::{path}"
    assert len(data.pieces) == 3  # a task for each range would unpack all that lies before it


def test_a_cache_in_front(url, load, tmp_path):
    options = {"simplecache": {"cache_storage": str(tmp_path)}}
    data = read(f"simplecache::{url}/a.parquet{QUERY}", -1, storage_options=options)
    assert_is_the_table(data, load)
    assert load(data).blocks[0].origin == f"simplecache::{url}/a.parquet"


class Hosted(MemoryFileSystem):
    """Like HDFS or SFTP: the URL's host, port and login go to the constructor, not into paths."""

    protocol, store, pseudo_dirs = "hosted", {}, [""]

    def __init__(self, host=None, port=None, username=None, password=None, **options):
        if (host, port, password) != ("node", 8020, "sesame"):
            raise ConnectionError(f"{username} cannot reach {host} with {password}")
        super().__init__(**options)

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(path):
        found = infer_storage_options(path)
        return {k: v for k, v in found.items() if k in ("host", "port", "username", "password")}


@pytest.fixture
def hosted():
    fsspec.register_implementation("hosted", Hosted, clobber=True)
    files = {**FILES, "/parts/1.csv": CSV}
    Hosted("node", 8020, password="sesame").pipe(files)
    return "hosted://ali:sesame@node:8020"


@pytest.mark.parametrize("name", [*NAMES, "/parts", "/parts/", "/par*/?.csv"])
def test_a_file_system_with_a_host(hosted, load, name):
    data = read(hosted + name, -1)
    assert_is_the_table(data, load)
    shown = name if name in NAMES else "/parts/1.csv"
    assert load(data).blocks[0].origin == f"hosted://node:8020{shown}"


@pytest.mark.parametrize("name", ["/absent.csv", "/bad.csv", "/absent.zarr", "/a.csv/*"])
def test_errors_name_the_url_without_its_secrets(url, hosted, load, name):
    links = [*ways_in(url, name), (hosted + name, None), (hosted[:-1] + name, None)]
    links.append((f"zip:/{name}::{url}/all.zip{QUERY}x", None))
    for link, options in links:
        with pytest.raises((OSError, ValueError), match=re.escape(name)) as caught:
            load(read(link, -1, storage_options=options))
        assert_discreet(caught.value)


def test_a_refused_signature_says_so(url):
    with pytest.raises(OSError, match=r"a\.csv.*403"):
        read(f"{url}/a.csv{QUERY}x")


@pytest.mark.parametrize("name", ["/a.csv", "/a.parquet", "/a.npy"])
def test_a_server_that_fails_in_a_pass(url, client, monkeypatch, name):
    for link, options in ways_in(url, name):
        data = read(link, -1, storage_options=options)
        with monkeypatch.context() as patch, pytest.raises(OSError, match="500") as caught:
            patch.setattr(Handler, "broken", 500)
            rs.TwoStageSVC().fit(data)
        assert_discreet(caught.value)
    logs = repr([client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    assert name in logs and "sesame" not in logs


def test_no_secret_reaches_a_model_file_a_report_or_a_log(url, tmp_path, capsys, caplog):
    caplog.set_level(logging.DEBUG, "reduce_svm")
    features, labels = (f"{url}/{name}.npy{QUERY}" for name in "ay")
    model, saved = tmp_path / "model", tmp_path / "saved"
    options = ["--target", labels, "--checkpoint", str(saved), "-o", str(model)]
    assert main(["train", features, *options]) == 0
    assert main(["evaluate", str(model), features, "--target", labels]) == 0
    assert main(["train", f"{url}/a.zarr{QUERY}", "--delimiter", ",", "-o", str(model)]) == 1
    fitted = pickle.dumps(rs.TwoStageSVC().fit(read(features, labels)))
    assert b"sesame" not in fitted + b"".join(map(Path.read_bytes, [model, *saved.iterdir()]))
    assert "sesame" not in repr([capsys.readouterr(), caplog.text])


def test_outputs_and_models_refuse_urls(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, link = TABLE[["a"]].to_numpy(), TABLE.y, f"hosted://ali:sesame@node/out.csv{QUERY}"
    model = rs.TwoStageSVC().fit(X, y)
    for attempt in (
        lambda: rs.save(model, link),
        lambda: rs.load(link),
        lambda: rs.export_libsvm(model, link),
        lambda: rs.write_predictions(model, X, link),
        lambda: rs.TwoStageSVC(checkpoint=link, verbose=True).fit(X, y),
    ):
        with pytest.raises(ValueError, match=r"hosted://node/out\.csv is a URL") as caught:
            attempt()
        assert_discreet(caught.value)
    rs.save(model, "m")
    Path("a.csv").write_bytes(CSV)
    for command in ("train a.csv --target y -o", "predict m a.csv -o", "export m -o", "info"):
        assert main([*command.split(), link]) == 1
        assert "hosted://node/out.csv is a URL" in (shown := repr(capsys.readouterr()))
        assert "sesame" not in shown
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "m"]
