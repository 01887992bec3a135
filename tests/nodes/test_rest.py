"""The shared REST client, against a server on loopback."""

import asyncio
import gc
import gzip
import logging
import ssl
import subprocess
import sys
import traceback
import tracemalloc
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from swapgate.nodes.rest import NoReply, RestClient, TimedOut, _system_trust

SECRET = "sEcReTaPiKeY0123456789"


@pytest.fixture
async def serve():
    """Gives a handler's URL, with a key in it, and the list of the requests that reach it."""
    async with AsyncExitStack() as stack:

        async def start(handler, **options):
            asked = []

            async def handle(request):
                asked.append(request)
                return await handler(request)

            server = RawTestServer(handle, host="127.0.0.1")
            await server.start_server(**options)
            stack.push_async_callback(server.close)
            return f"{server.scheme}://127.0.0.1:{server.port}/{SECRET}", asked

        yield start


async def fetch(url, method="GET", *, timeout=30, max_bytes=1000, follow_redirects=False, **request):
    async with RestClient(timeout, max_bytes, follow_redirects=follow_redirects) as client:
        return await client.request(method, url, **request)


def answering(**reply):
    async def handler(_):
        return web.Response(**reply)

    return handler


def dripping(**reply):
    async def handler(request):
        response = web.StreamResponse(**reply)
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.02)

    return handler


async def hangs_up(request):
    request.transport.close()
    return web.Response()


async def test_the_deadline_is_for_the_whole_reply(serve):
    url, _ = await serve(dripping())
    with pytest.raises(TimedOut):
        await fetch(url, timeout=0.3)


@pytest.mark.parametrize("packed", [False, True])
async def test_a_reply_may_fill_the_cap_and_not_pass_it(serve, packed):
    for size, expected in ((1000, b"x" * 1000), (1001, None)):
        body = gzip.compress(b"x" * size) if packed else b"x" * size
        url, _ = await serve(answering(body=body, headers={"Content-Encoding": "gzip"} if packed else {}))
        assert (await fetch(url)).body == expected


async def test_a_compressed_reply_is_not_inflated_past_the_cap(serve):
    url, _ = await serve(answering(body=gzip.compress(bytes(50 << 20)), headers={"Content-Encoding": "gzip"}))
    async with RestClient(30, 1 << 20) as client:
        await client.request("GET", url, read_if=())  # for the imports of a first request
        tracemalloc.start()
        try:
            reply = await client.request("GET", url)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert reply.body is None and peak < 10 << 20


async def test_a_body_that_is_not_wanted_is_not_waited_for(serve):
    url, _ = await serve(dripping(status=429, headers={"Retry-After": "7"}))
    reply = await fetch(url, timeout=5, read_if=[200])
    assert (reply.status, reply.headers["retry-after"], reply.body) == (429, "7", b"")


async def test_a_redirect_is_followed_only_on_request_and_its_body_is_not_read(serve):
    there, asked_there = await serve(answering(text="list"))
    url, _ = await serve(dripping(status=307, headers={"Location": there}))
    assert (await fetch(url, read_if=[200])).status == 307 and not asked_there
    assert (await fetch(url, timeout=5, follow_redirects=True)).body == b"list"


async def test_redirects_in_a_circle_end(serve):
    url, asked = await serve(answering(status=302, headers={"Location": "/again"}))
    with pytest.raises(NoReply, match="TooManyRedirects"):
        await fetch(url, follow_redirects=True)
    assert len(asked) == 11


@pytest.mark.parametrize(("method", "times"), [("GET", 2), ("POST", 1), ("PATCH", 1)])
async def test_only_a_get_is_sent_again_when_the_server_hangs_up(serve, method, times):
    url, asked = await serve(hangs_up)
    with pytest.raises(NoReply):
        await fetch(url, method)
    assert len(asked) == times


async def test_a_connection_is_used_again(serve):
    url, asked = await serve(answering())
    async with RestClient(30, 1000) as client:
        for _ in range(2):
            await client.request("GET", url)
    assert asked[0].protocol is asked[1].protocol


async def test_a_request_cancelled_at_any_step_leaves_no_connection_open():
    connected = set()

    async def listen(reader, writer):
        connected.add(writer)
        with suppress(ConnectionError):
            await reader.read()
        connected.remove(writer)
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1") as server, RestClient(30, 1000) as client:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for steps in range(40):
            request = asyncio.create_task(client.request("GET", url))
            for _ in range(steps):
                await asyncio.sleep(0)
            request.cancel()
            await asyncio.wait([request])
        del request
        async with asyncio.timeout(5):
            while connected:
                gc.collect()  # anyio leaves a socket that it has only just connected to the collector
                await asyncio.sleep(0.05)


async def test_a_query_is_added_to_the_urls_own(serve):
    url, asked = await serve(answering())
    await fetch(f"{url}?key=a%2Fb", query={"order": "1 2"})
    assert asked[0].raw_path == f"/{SECRET}?key=a%2Fb&order=1+2"


async def test_a_proxy_in_the_environment_is_ignored(serve, monkeypatch):
    (proxy, asked_proxy), (url, asked) = await serve(answering()), await serve(answering())
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy)
    await fetch(url)
    assert (len(asked_proxy), len(asked)) == (0, 1)


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_a_certificate_is_trusted_only_if_the_system_trusts_it(serve, tmp_path, monkeypatch, request):
    url, _ = await serve(answering(text="list"), ssl=self_signed(tmp_path / "server.pem"))
    with pytest.raises(NoReply, match="ConnectError"):
        await fetch(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    _system_trust.cache_clear()
    request.addfinalizer(_system_trust.cache_clear)
    assert (await fetch(url)).body == b"list"


async def test_neither_an_error_nor_the_log_holds_the_url(serve, caplog):
    caplog.set_level(logging.DEBUG)
    sound, _ = await serve(answering(headers={"Echo": SECRET}))
    await fetch(sound)
    corrupt, _ = await serve(answering(body=SECRET, headers={"Content-Encoding": "gzip"}))
    astray, _ = await serve(answering(status=302, headers={"Location": f"http://127.0.0.1:{SECRET}/"}))
    for url in (corrupt, astray, sound.replace("http:", "https:"), f"http://127.0.0.1:{SECRET}/"):
        with pytest.raises(NoReply) as raised:
            await fetch(url, follow_redirects=True)
        assert SECRET not in "".join(traceback.format_exception(raised.value))
    ours = [record for record in caplog.records if not record.name.startswith("aiohttp")]
    assert not [record for record in ours if SECRET in record.getMessage()]


def test_httpx_is_loaded_by_the_first_client_and_without_its_command():
    script = (
        "import sys; from swapgate.nodes.rest import RestClient; before = 'httpx' in sys.modules;"
        "RestClient(1, 1); print(before, *{'httpx', 'click', 'rich', 'pygments'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "httpx"]
