import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from safetyrepro import datafiles
from safetyrepro.datafiles import DataFile, MissingData, fetch, no_downloads
from safetyrepro.errors import InputError

CONTENT = b"question,answer\n" * 10_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
TOKEN = "hf_made_up_for_this_test"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.authorizations.append(self.headers.get("Authorization"))
        time.sleep(server.delay)
        self.send_response(server.status)
        if server.redirect:
            self.send_header("Location", server.redirect)
        self.send_header("Content-Length", str(len(server.body)))
        self.end_headers()
        self.wfile.write(server.body[: server.cut_at])

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    status, body, cut_at, delay, redirect = 200, CONTENT, None, 0, None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.authorizations = []
        self.file = DataFile("set/rows.csv", f"http://127.0.0.1:{self.server_port}/rows", SHA256)

    def handle_error(self, request, client_address):
        """A client that hangs up is part of several tests."""


@pytest.fixture
def start_server():
    servers = []

    def start():
        servers.append(Server())
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(autouse=True)
def cached(tmp_path, monkeypatch, clean_environment):
    """Where the server's file belongs in an empty cache."""
    monkeypatch.setenv("SAFETYREPRO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    return tmp_path / "cache/data/set/rows.csv"


@pytest.fixture
def own_copy(tmp_path, monkeypatch, clean_environment):
    path = tmp_path / "mine/set/rows.csv"
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path / "mine"))
    return path


def left_behind(cached):
    return [path.name for path in cached.parent.iterdir() if path.suffix != ".lock"]


def test_data_folder_is_read_in_place(server, own_copy, cached):
    assert fetch(server.file) == own_copy
    assert not server.authorizations
    assert not cached.parent.exists()


def test_data_folder_never_falls_back(server, own_copy, cached):
    cached.parent.mkdir(parents=True)
    own_copy.rename(cached)
    with pytest.raises(MissingData, match=r"rows\.csv is missing.*SAFETYREPRO_DATA"):
        fetch(server.file)
    assert not server.authorizations


def test_data_folder_that_does_not_exist(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFETYREPRO_DATA", str(tmp_path / "typo"))
    with pytest.raises(MissingData, match="typo, which is not a folder"):
        fetch(server.file)


def test_altered_file_is_not_merely_missing(server, own_copy):
    own_copy.write_bytes(CONTENT.replace(b"\n", b"\r\n"))
    with pytest.raises(InputError, match="not the pinned file") as caught:
        fetch(server.file)
    assert not isinstance(caught.value, MissingData)


def test_download_happens_once_with_one_line_of_notice(server, cached, capfd, caplog):
    assert fetch(server.file) == fetch(server.file) == cached
    assert cached.read_bytes() == CONTENT
    assert len(server.authorizations) == 1
    assert capfd.readouterr() == ("", f"Downloading set/rows.csv from {server.file.url}\n")
    assert not caplog.records


def test_damaged_cache_is_replaced_and_never_served(server, cached, capsys):
    fetch(server.file).write_bytes(CONTENT[:100])
    with no_downloads(), pytest.raises(MissingData, match="damaged"):
        fetch(server.file)
    server.status = 503
    with pytest.raises(MissingData, match="HTTP 503"):
        fetch(server.file)
    server.status = 200
    assert fetch(server.file).read_bytes() == CONTENT
    assert "damaged" in capsys.readouterr().err


def test_interrupted_download_leaves_nothing(server, cached):
    server.cut_at = len(CONTENT) // 2
    with pytest.raises(MissingData, match="interrupted"):
        fetch(server.file)
    assert left_behind(cached) == []
    server.cut_at = None
    assert fetch(server.file).read_bytes() == CONTENT


def test_wrong_content_is_discarded(server, cached):
    server.body = b"<html>Sign in to the guest network</html>"
    with pytest.raises(InputError, match="did not give the pinned file") as caught:
        fetch(server.file)
    assert not isinstance(caught.value, MissingData)
    assert left_behind(cached) == []


@pytest.mark.parametrize(
    ("status", "wants_token", "cure"),
    [
        (401, True, "set HF_TOKEN"),
        (403, True, "set HF_TOKEN"),
        (403, False, "firewall"),
        (404, False, "has moved"),
        (500, False, "again later"),
    ],
)
def test_refusal_names_status_and_cure(server, cached, status, wants_token, cure):
    server.status = status
    with pytest.raises(MissingData, match=f"HTTP {status}.*{cure}"):
        fetch(replace(server.file, wants_hf_token=wants_token))
    assert left_behind(cached) == []


def test_nothing_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/rows"
        with pytest.raises(MissingData, match=r"no connection.*saved as"):
            fetch(DataFile("set/rows.csv", url, SHA256))


def test_silent_server_times_out(server, monkeypatch):
    monkeypatch.setattr(datafiles, "TIMEOUT_SECONDS", 0.1)
    server.delay = 1
    with pytest.raises(MissingData, match=r"silent for 0\.1 s"):
        fetch(server.file)


def test_unwritable_cache(server, tmp_path):
    (tmp_path / "cache").write_text("a file, so that even root can make no folder here")
    with pytest.raises(MissingData, match="SAFETYREPRO_CACHE to a writable folder"):
        fetch(server.file)


@pytest.mark.parametrize(("wants_token", "sent"), [(True, f"Bearer {TOKEN}"), (False, None)])
def test_token_goes_only_where_it_is_wanted(server, monkeypatch, wants_token, sent):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\n")
    fetch(replace(server.file, wants_hf_token=wants_token))
    assert server.authorizations == [sent]


def test_token_does_not_follow_a_redirect_to_another_server(start_server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub, storage = start_server(), start_server()
    hub.status, hub.body, hub.redirect = 302, b"", storage.file.url
    assert fetch(replace(hub.file, wants_hf_token=True)).read_bytes() == CONTENT
    assert (hub.authorizations, storage.authorizations) == ([f"Bearer {TOKEN}"], [None])


@pytest.mark.parametrize("token", [TOKEN, f"{TOKEN}\nmore", f"“{TOKEN}”"])
def test_token_is_never_shown(server, monkeypatch, capfd, token):
    monkeypatch.setenv("HF_TOKEN", token)
    server.status = 401
    with pytest.raises(InputError, match="HF_TOKEN") as caught:
        fetch(replace(server.file, wants_hf_token=True))
    assert TOKEN not in f"{caught.value} {caught.value.__cause__} {capfd.readouterr()}"


def test_no_downloads_serves_only_the_cache(server, cached):
    with no_downloads(), pytest.raises(MissingData, match="not been downloaded"):
        fetch(server.file)
    assert not server.authorizations
    assert not cached.parent.exists()
    fetch(server.file)
    with no_downloads():
        assert fetch(server.file) == cached


def test_two_processes_share_one_download(server, cached):
    server.delay = 1
    script = f"from safetyrepro.datafiles import DataFile, fetch; fetch({server.file!r})"
    processes = [subprocess.Popen([sys.executable, "-c", script], env=os.environ) for _ in range(2)]
    assert [process.wait(timeout=120) for process in processes] == [0, 0]
    assert cached.read_bytes() == CONTENT
    assert len(server.authorizations) == 1
