"""Who may ask: whoever has the token or, without one, programs on this machine and no web page."""

import hmac
import ipaddress
import socket
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Request

from streamvcl._server.bodies import Refusal

TOKEN = "STREAMVCL_TOKEN"
OPEN = {"/", "/docs", "/openapi.json"}  # a browser cannot send the token for them


def listening(host: str, port: int, token: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (token or _is_loopback(str(address[0]))):
            raise ValueError(
                f"other machines could reach the model at {host}. Set {TOKEN} to a secret, which "
                "clients must then send as a bearer token"
            )
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def check(request: Request, token: str) -> None:
    headers = request.headers
    if token and request.scope["path"] in OPEN:
        return
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
        if not (is_right and scheme.lower() == "bearer"):
            raise Refusal(401, f"send the server's {TOKEN} as Authorization: Bearer TOKEN")
        return
    # A page can point its own name at this machine, and is then of the same origin.
    if not _names_loopback(host := headers.get("host", "")):
        raise Refusal(403, f"the host must be localhost or its address, unless {TOKEN} is set")
    if headers.get("origin") not in (None, f"http://{host}"):
        raise Refusal(403, "requests from web pages are refused")


@lru_cache(16)
def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or _is_loopback(name)
    except ValueError:
        return False


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
