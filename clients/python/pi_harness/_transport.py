"""HTTP to one server: typed calls, event streams, errors, and waiting out a server that is away."""

import ipaddress
import random
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import TypeVar

import httpx
import msgspec

T = TypeVar("T")

# A stream has a comment every 15 idle seconds, so a longer silence is a dead connection.
_STREAM_TIMEOUT = httpx.Timeout(10, read=45)
# A call has no limit: a worker's can wait for a person.
_CALL_TIMEOUT = httpx.Timeout(10, read=None, write=120)
_PASSING_STATUSES = {429, 502, 503, 504}
_UNAVAILABLE, _RESOURCE_EXHAUSTED = 14, 8


class HarnessError(Exception):
    """The base of this package's errors."""


class Unreachable(HarnessError):
    """The server stayed away for longer than the client's patience. The last request may have taken effect."""


class ApiError(HarnessError):
    """The server refused a request. `reason` is a stable name, such as "not_found"."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})"


class Away(Exception):
    """A failure that passes by itself."""

    def __init__(self, cause: object, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class _Detail(msgspec.Struct):
    reason: str = ""


class _Status(msgspec.Struct):
    code: int
    message: str = ""
    details: list[_Detail] = []

    def error(self) -> Exception:
        if self.code in (_UNAVAILABLE, _RESOURCE_EXHAUSTED):
            return Away(self.message)
        return ApiError(next((detail.reason for detail in self.details if detail.reason), "unknown"), self.message)


def decode(data: bytes, kind: type[T]) -> T:
    # Lax, because 64-bit integers arrive as strings.
    return msgspec.json.decode(data, type=kind, strict=False)


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    body = response.read()
    if response.status_code in _PASSING_STATUSES:
        delay = response.headers.get("Retry-After", "")
        raise Away(f"HTTP {response.status_code} {body[:200]!r}", int(delay) if delay.isdecimal() else 0)
    try:
        status = decode(body, _Status)
    except msgspec.DecodeError:
        raise ApiError("unknown", f"HTTP {response.status_code} from {response.url}: {body[:200]!r}") from None
    raise status.error()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _base_url(server: str) -> httpx.URL:
    try:
        url = httpx.URL(server if "://" in server else f"//{server}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or url.scheme not in ("", "http", "https"):
        raise ValueError(f"{server!r} is not a server's address: use https://HOST, http://HOST:PORT or HOST:PORT")
    if url.scheme:
        return url
    return url.copy_with(scheme="http" if _is_loopback(url.host) else "https", port=url.port or 7420)


class Outage:
    """Paces the attempts of one call, and gives up when they have failed for too long."""

    def __init__(self, server: httpx.URL, patience: float) -> None:
        self._server, self._patience = server, patience
        self._began: float | None = None
        self._delay = 0.02

    def wait_out(self, error: Exception) -> None:
        if self._began is None:
            self._began = time.monotonic()
        if time.monotonic() - self._began >= self._patience:
            raise Unreachable(f"cannot reach the server at {self._server}: {error}") from error
        time.sleep(max(self._delay, error.retry_after if isinstance(error, Away) else 0) * random.uniform(1, 1.25))
        self._delay = min(2 * self._delay, 1)

    def over(self) -> None:
        self._began, self._delay = None, 0.02


class Transport:
    def __init__(self, server: str, token: str, patience: float, tls: ssl.SSLContext | None) -> None:
        url = _base_url(server)
        self._patience = patience
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            verify=tls or True,
            # A proxy from the environment cannot reach this machine's loopback, and must not see the token.
            trust_env=not _is_loopback(url.host),
            # Each worker thread holds a connection while it waits.
            limits=httpx.Limits(max_connections=None),
        )

    def close(self) -> None:
        self._http.close()

    def outage(self) -> Outage:
        return Outage(self._http.base_url, self._patience)

    def call(self, path: str, reply: type[T], body: object = None, query: Mapping[str, str | int] | None = None) -> T:
        """POSTs the body, or GETs if there is none, until there is an answer. The call must be safe to repeat."""
        method, content = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        request = self._http.build_request(method, path, content=content, params=query, timeout=_CALL_TIMEOUT)
        return decode(self._persist(request).content, reply)

    def download(self, path: str, media_type: str, query: Mapping[str, str | int] | None = None) -> bytes:
        """GETs the whole of something that is not JSON."""
        headers = {"Accept": media_type}
        request = self._http.build_request("GET", path, params=query, headers=headers, timeout=_CALL_TIMEOUT)
        response = self._persist(request)
        if not response.headers.get("Content-Type", "").startswith(media_type):
            raise HarnessError(f"{response.url} did not answer with {media_type}: the server may need an upgrade")
        return response.content

    def _persist(self, request: httpx.Request) -> httpx.Response:
        outage = self.outage()
        while True:
            try:
                response = self._http.send(request)
                _check(response)
                return response
            except (Away, httpx.TransportError) as error:
                outage.wait_out(error)

    def stream(self, path: str, after_seq: int) -> Iterator[bytes | None]:
        """Yields the data of each event after after_seq until the task has ended, and None for a sign of life."""
        outage, last_id = self.outage(), str(after_seq).encode()
        while True:
            headers = {b"Accept": b"text/event-stream", b"Last-Event-ID": last_id}
            try:
                with self._http.stream("GET", path, headers=headers, timeout=_STREAM_TIMEOUT) as response:
                    _check(response)
                    if response.status_code == httpx.codes.NO_CONTENT:
                        return
                    resumed_at = last_id
                    for fields in _server_sent(response.iter_bytes()):
                        if fields.get(b"event") == b"error":
                            raise decode(fields[b"data"], _Status).error()
                        outage.over()
                        last_id = fields.get(b"id", last_id)
                        yield fields.get(b"data")
                if last_id == resumed_at:
                    raise Away("the event stream closed")
            except (Away, httpx.TransportError) as error:
                outage.wait_out(error)
                yield None


def _server_sent(chunks: Iterator[bytes]) -> Iterator[dict[bytes, bytes]]:
    """Yields whole events only. It splits bytes, since text would also split at U+2028 inside an event."""
    fields: dict[bytes, bytes] = {}
    unfinished: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, unfinished = b"".join([*unfinished, end]).removesuffix(b"\r"), []
            if line:
                name, _, value = line.partition(b":")
                fields[name] = value.removeprefix(b" ")
            else:
                yield fields
                fields = {}
        unfinished.append(rest)
