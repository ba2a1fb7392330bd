"""Who may ask."""

import socket

import pytest
from serving import Server, labels, saved

from streamvcl._server import guard

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
CALLS = [("/learn", labels(0, 1)), ("/predict", []), ("/status", None), ("/metrics", None)]


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:3000"},
        {"host": "page.example:8000", "origin": "http://page.example:8000"},
        {"host": "localhost.page.example"},
        {"host": "[::1"},
        {"host": None},
    ],
)
def test_a_web_page_is_refused(headers):
    saved()
    server = Server()
    assert {server(*call, **headers).status for call in [*CALLS, ["/openapi.json"]]} == {403}
    assert server.rows_seen == 120


def test_what_a_browser_sends_without_asking_first_is_refused():
    saved()
    server = Server()
    for kind in (None, "text/plain", "text/plain; application/json", "multipart/form-data"):
        assert server(*CALLS[0], content_type=kind).status == 415
    asking = server("/learn", method="OPTIONS", origin="https://page.example")
    assert (asking.status, "access-control-allow-origin" in asking.headers) == (403, False)
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1"):
        assert server(*CALLS[0], host=host, origin=f"http://{host}").status == 200


def test_with_a_token_every_call_needs_it():
    saved()
    server = Server(token="secret")
    for given in (None, "Bearer", "Bearer secre", "Bearer sécret", "Basic secret", "secret"):
        assert {server(*call, authorization=given).status for call in CALLS} == {401}
    headers = {"authorization": "bearer secret", "host": "models.example"}
    assert {server(*call, **headers).status for call in CALLS} == {200}
    spec = server("/openapi.json").body
    assert (spec["security"], "amount" in str(spec)) == ([{"token": []}], False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_it_listens_beyond_loopback_only_with_a_token(host, monkeypatch):
    bound = []
    monkeypatch.setattr(
        socket, "create_server", lambda at, **_: bound.append(at) or socket.socket()
    )
    with pytest.raises(ValueError, match=guard.TOKEN):
        guard.listening(host, 8000, "")
    assert not bound
    guard.listening(host, 8000, "secret").close()
    assert bound[0][:2] == (host, 8000)
