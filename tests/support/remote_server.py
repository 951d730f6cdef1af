"""A remote MCP server and its OAuth issuer, both built with the official SDK, and a user who signs in to it."""

import asyncio
import secrets
import socket
import threading
import time
from types import SimpleNamespace
from typing import Annotated

import httpx2
import mcp
import trustme
import uvicorn
from mcp.client.streamable_http import streamable_http_client
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import Field

from .common import eventually


class Issuer:
    """Agrees to every sign-in. A refresh token can be used once."""

    def __init__(self, url):
        self.url, self.clients, self.codes, self.access, self.refresh = url, {}, {}, {}, {}
        self.lifetime, self.refresh_takes, self.gives_refresh_tokens, self.gives_access_tokens = 3600, 0, True, True
        self.issued, self.refreshes = [], 0

    def add_client(self, client_id, secret, method, port):
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id, client_secret=secret, token_endpoint_auth_method=method, scope="notes",
            redirect_uris=[f"http://127.0.0.1:{port}/callback"])

    def accept(self, token, resource, client_id="key"):
        self.access[token] = AccessToken(token=token, client_id=client_id, scopes=["notes"], resource=resource)

    def issue(self, client, grant):
        access, refresh = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self.issued += [access, refresh]
        self.accept(access, grant.resource, client.client_id)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=grant.scopes, resource=grant.resource)
        return OAuthToken(access_token=access if self.gives_access_tokens else "", refresh_token=refresh if self.gives_refresh_tokens else None, expires_in=self.lifetime)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_urlsafe(24)
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, expires_at=time.time() + 60,
                                             **params.model_dump(exclude={"state"}))
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=self.url)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client, code)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        await asyncio.sleep(self.refresh_takes)
        return self.issue(client, token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.pop(token.token, None)


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted = self.events[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


def add_tools(server, issuer, hanging):
    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def fail() -> str:
        raise ToolError("there is no such note")

    @server.tool()
    def header(name: str, ctx: Context) -> str:
        return ctx.headers.get(name, "absent")

    @server.tool()
    def every_token() -> str:
        return " ".join(issuer.issued + [client.client_secret for client in issuer.clients.values() if client.client_secret])

    @server.tool()
    def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return f"in {region}"

    @server.tool()
    async def count(ctx: Context, breaks_off: bool = False) -> str:
        for step in (1, 2, 3):
            await ctx.report_progress(step, 3)
            if breaks_off and step == 1:
                await ctx.close_sse_stream()
        return "counted"

    @server.tool()
    async def hang() -> str:
        hanging.append("a call")
        try:
            await asyncio.Event().wait()
        finally:
            hanging.pop()

    @server.tool()
    async def ping_back(ctx: Context) -> str:
        await ctx.session.send_ping()
        return "answered"

    @server.tool()
    async def announce(ctx: Context) -> str:
        """The notification belongs to no request, so it goes on the GET stream, well ahead of this answer."""
        await ctx.session.send_resource_updated(f"note://seen/{ctx.headers['authorization'].split()[1]}")
        await asyncio.sleep(0.2)
        return "announced"


class RemoteServer:
    """`canned` has replies, by a request's path or method, that stand in for the SDK's: a Starlette response each."""

    def __init__(self, tls_directory=None, host="127.0.0.1", **transport):
        self.requests, self.canned, self.hanging, tls = [], {}, [], {}
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"{'https' if tls_directory else 'http'}://{host}:{listener.getsockname()[1]}"
        self.url, self.issuer, self.ca_file = f"{self.origin}/mcp", Issuer(self.origin), None
        if tls_directory:
            authority, self.ca_file, tls = trustme.CA(), tls_directory / "remote-ca.pem", {"ssl_certfile": tls_directory / "remote.pem"}
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(tls["ssl_certfile"])
        auth = AuthSettings(issuer_url=self.origin, resource_server_url=self.url, validate_token_resource=True, required_scopes=["notes"],
                            client_registration_options=ClientRegistrationOptions(enabled=True), revocation_options=RevocationOptions(enabled=True))
        self.sdk = MCPServer("notes", auth_server_provider=self.issuer, auth=auth, log_level="CRITICAL")
        add_tools(self.sdk, self.issuer, self.hanging)
        any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        self.app = self.sdk.streamable_http_app(transport_security=any_host, **transport)
        config = uvicorn.Config(self.serve, interface="asgi3", log_config=None, timeout_graceful_shutdown=0, **tls)
        self.uvicorn = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.uvicorn.run, args=[[listener]], daemon=True)
        self.thread.start()
        eventually(lambda: self.uvicorn.started)

    async def serve(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        request = SimpleNamespace(method=scope["method"], path=scope["path"], headers=headers, body=b"", status=None, content_type="")
        self.requests.append(request)

        async def noting_the_body():
            message = await receive()
            request.body += message.get("body", b"")
            return message

        async def noting_the_status(message):
            if "status" in message:
                request.status, request.content_type = message["status"], dict(message["headers"]).get(b"content-type", b"").decode()
            await send(message)
        app = self.canned.get(request.path) or self.canned.get(request.method) or self.app
        await app(scope, noting_the_body, noting_the_status)

    def got(self, method, path="/mcp", status=None):
        return [r for r in self.requests if (r.method, r.path) == (method, path) and status in (None, r.status)]

    def forget_sessions(self):
        self.sdk.session_manager._server_instances.clear()

    def close(self):
        self.uvicorn.should_exit = True
        self.thread.join()


def directly(url, calls, token=None, **options):
    """What the official Python client gets with nothing in between."""
    async def drive():
        async with httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"} if token else {}, trust_env=False) as http:
            async with mcp.Client(streamable_http_client(url, http_client=http), **options) as client:
                tools = [tool.name for tool in (await client.list_tools()).tools]
                return tools, [(await client.call_tool(*call)).model_dump(by_alias=True) for call in calls]
    return asyncio.run(drive())


def visit(address, **options):
    """One step of a browser's."""
    with httpx2.Client(trust_env=False, **options) as browser:
        return browser.get(address)


class SignIn:
    """`server login`, up to where it has printed its link."""

    def __init__(self, warden, *arguments):
        self.process = warden.spawn("server", "login", "notes", *arguments)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()

    def agree(self, **options):
        """The address that the issuer sends the browser to."""
        return visit(self.link, **options).headers["location"]

    def end(self, pasted="", code=0):
        _, errors = self.process.communicate(pasted, timeout=60)
        assert self.process.returncode == code, errors
        return errors
