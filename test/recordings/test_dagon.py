"""The download, against a server on loopback."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings import dagon

CONTENT = b"u,th1\n1,2\n"
PUBLISHED_SHA256 = dagon.SHA256


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(dagon, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(dagon, "SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(404 if self.path == "/absent" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"/wrong": CONTENT[::-1], "/cut": CONTENT[:4]}.get(self.path, CONTENT))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_file_is_fetched_once_and_again_when_damaged(server):
    path = dagon.fetch_dagon(server.url)
    assert (dagon.fetch_dagon(server.url), path.read_bytes(), server.requests) == (path, CONTENT, 1)
    path.write_bytes(b"damaged")
    assert (dagon.fetch_dagon(server.url).read_bytes(), server.requests) == (CONTENT, 2)
    assert path.with_name("dagon_dataset.kept-1.csv").read_bytes() == b"damaged"


@pytest.mark.parametrize(
    ("page", "message"), [("/wrong", "SHA-256"), ("/cut", "4 bytes read"), ("/absent", "Not Found")]
)
def test_a_bad_download_leaves_nothing(server, cache, page, message):
    with pytest.raises(InputError, match=message):
        dagon.fetch_dagon(server.url + page)
    assert list((cache / "dagon").iterdir()) == []


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(dagon, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="timed"):
        dagon.fetch_dagon(f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_an_unusable_cache_is_named(server, cache):
    cache.write_text("a file in the way")
    with pytest.raises(InputError, match="cannot use the cache"):
        dagon.fetch_dagon(server.url)


def test_the_data_folder_comes_before_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("UNCERTAIN_DYNAMICS_DATA", str(tmp_path))
    monkeypatch.setattr(dagon, "fetch_dagon", lambda: "fetched")
    assert dagon.find_dagon() == "fetched"
    local = tmp_path / "dagon" / "dagon_dataset.csv"
    local.parent.mkdir()
    local.touch()
    assert dagon.find_dagon() == local


def test_the_checksum_is_that_of_the_real_file(data_dir):
    content = (data_dir / "dagon" / dagon.FILE_NAME).read_bytes()
    assert hashlib.sha256(content).hexdigest() == PUBLISHED_SHA256
