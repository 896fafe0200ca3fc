import dataclasses
import hashlib
import io
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import override

import pooch
import pytest
from rich.console import Console
from rich.progress import Progress

from tests.dataset_files import (
    build_archive,
    encode_image,
    make_image_files,
    make_kylberg_files,
    make_outex_files,
)
from texturekit.datasets import CATALOGUE, downloads, load

SUITE = "Outex_TC_00012.tar.gz"


class Handler(BaseHTTPRequestHandler):
    @override
    def do_GET(self):
        self.server.requests.append(self.path[1:])
        content = self.server.files.get(self.path[1:])
        failure = self.server.failures.pop(0) if self.server.failures else None
        if failure == "disconnect":
            return
        if content is None or isinstance(failure, int):
            self.send_error(failure or 404)
            return
        self.send_response(200)
        if self.server.sends_length:
            self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[: 500 if failure == "truncate" else self.server.truncate_at])

    @override
    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def immediate_retries(monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_DELAYS_SECONDS", (0, 0, 0))


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {SUITE: build_archive(make_outex_files())}, []
        server.truncate_at, server.sends_length, server.failures = None, True, []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def list_downloads(cache):
    return sorted(path.name for path in cache.glob("downloads/*/*"))


def test_download_is_cached(server, capsys):
    for _ in range(2):
        assert len(load("outex-tc12", mirror=server.url)) == 6
    assert server.requests == [SUITE]
    assert capsys.readouterr() == ("", "")


def test_download_reports_progress(server):
    updates = []

    class RecordingProgress(Progress):
        @override
        def update(self, task, **state):
            updates.append(state)

    display = RecordingProgress(console=Console(file=io.StringIO()))
    load("outex-tc12", mirror=server.url, progress=display)
    size = len(server.files[SUITE]) // 1000
    assert updates[-1] == {"completed": size, "total": size}
    assert not display.tasks


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ({"files": {}}, "returned HTTP 404"),
        ({"truncate_at": 500}, "was interrupted"),
        ({"truncate_at": 500, "sends_length": False}, "truncated"),
        ({"files": {SUITE: b"<html>This domain is for sale"}}, "not a tar or zip"),
        ({"files": {SUITE: build_archive(make_image_files(["a/1.png"]))}}, "not an Outex suite"),
        ({"files": {SUITE: build_archive(make_outex_files("Outex_TC_00010/"))}}, "not TC12"),
    ],
)
def test_failed_download_leaves_no_file(server, cache, monkeypatch, failure, message):
    with monkeypatch.context() as patch:
        for name, value in failure.items():
            patch.setattr(server, name, value)
        with pytest.raises(OSError, match=f"{message}.*get it from https://.*--path") as caught:
            load("outex-tc12", mirror=server.url)
    assert ".part" not in str(caught.value)
    assert not list_downloads(cache)
    assert len(load("outex-tc12", mirror=server.url)) == 6


@pytest.mark.parametrize("sends_length", [True, False])
def test_transient_failures_are_retried(server, sends_length):
    server.failures, server.sends_length = [503, "disconnect", "truncate"], sends_length
    assert len(load("outex-tc12", mirror=server.url)) == 6
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("failure", "attempt_count", "message"),
    [
        (403, 1, "HTTP 403 Forbidden"),
        (503, 4, r"HTTP 503 Service Unavailable \(4 attempts\)"),
        ("disconnect", 4, "closed connection without response"),
    ],
)
def test_download_error_names_cause(server, failure, attempt_count, message):
    server.failures = [failure] * 9
    with pytest.raises(OSError, match=message):
        load("outex-tc12", mirror=server.url)
    assert len(server.requests) == attempt_count


def test_keyboard_interrupt_leaves_no_file(server, cache, monkeypatch):
    def raise_interrupt(self, url, path, _):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        load("outex-tc12", mirror=server.url)
    assert not list_downloads(cache)


def test_connection_error_suggests_path():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=r"refused.*extended-outex.*--path"):
            load("outex-tc12", mirror=f"http://127.0.0.1:{closed_port.getsockname()[1]}")


@pytest.mark.parametrize("name", ["vistex", "kylberg-rotated", "outex"])
def test_load_requires_path_without_download(name):
    with pytest.raises(ValueError, match=r"has no download: get it from http.*--path"):
        load(name)


def test_download_verifies_md5(server, cache, monkeypatch):
    entry = CATALOGUE["kth-tips"]
    (remote,) = entry.remotes
    content = server.files[remote.file_name] = build_archive(
        make_image_files(["a/1.png", "b/1.png"]), "tar"
    )
    with pytest.raises(OSError, match=f"MD5 is .*, not {remote.md5}"):
        load("kth-tips", mirror=server.url)
    assert not list_downloads(cache)
    remotes = [remote._replace(md5=hashlib.md5(content).hexdigest())]
    monkeypatch.setitem(CATALOGUE, "kth-tips", dataclasses.replace(entry, remotes=remotes))
    assert len(load("kth-tips", mirror=server.url)) == 2


def test_download_fetches_only_requested_classes_once(server, cache):
    rug, wall = names = [f"{label}-without-rotations.zip" for label in ("rug1", "wall1")]
    server.files = dict.fromkeys(names, build_archive(make_kylberg_files("rug1"), "zip"))
    with pytest.raises(OSError, match="has no class 'wall1'"):
        load("kylberg", classes=["rug1", "wall1"], mirror=server.url)
    assert list_downloads(cache) == [rug]
    server.files[wall] = build_archive(make_kylberg_files("wall1"), "zip")
    assert len(load("kylberg", classes=["rug1", "wall1"], mirror=server.url)) == 16
    assert len(load("kylberg", classes=["wall1"], mirror=server.url)) == 8
    assert server.requests == [rug, wall, wall]


def test_download_without_md5_must_decode(server):
    server.files["D1.gif"] = b"<html>"
    with pytest.raises(OSError, match=r"cannot read D1\.gif"):
        load("brodatz", classes=["D1"], mirror=server.url)
    server.files["D1.gif"] = encode_image("D1.gif", (256, 256))
    assert len(load("brodatz", classes=["D1"], mirror=server.url)) == 4


def test_concurrent_downloads_write_one_file(server, cache):
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lambda _: load("outex-tc12", mirror=server.url), range(4)))
    assert [data.read(5).shape for data in loaded] == [(12, 12)] * 4
    assert list_downloads(cache) == [SUITE]


def test_real_brodatz_images_match_checksums(server, real_data):
    with tarfile.open(real_data("brodatz.tar.gz")) as archive:
        server.files = {m.name.split("/")[1]: archive.extractfile(m).read() for m in archive}
    assert len(load("brodatz", mirror=server.url)) == 111 * 25
