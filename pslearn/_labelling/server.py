"""The web server: one page and its state, for one user on this machine."""

import base64
import hashlib
import json
import secrets
import socket
from importlib.resources import files
from typing import Any

from pslearn._common import require
from pslearn._labelling.session import Session, StaleError

# An answer is five short fields, one of them a label of at most 1,000 characters.
MAX_REQUEST = 16_384


class Server:
    """Listens on loopback from the moment that it is made. `run` answers until Ctrl-C."""

    def __init__(self, port: int) -> None:
        self._uvicorn = require("uvicorn", "label")
        self._requests = require("starlette.requests", "label")
        self._responses = require("starlette.responses", "label")
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise ValueError(f"cannot listen on --port {port}: {error.strerror}") from None
        # Or a reply's body would wait 40 ms for the acknowledgement of its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self._token = secrets.token_urlsafe(24)
        self._page, policy = _page()
        self._headers = {
            "Content-Security-Policy": policy,
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        self.address = f"http://127.0.0.1:{port}/?token={self._token}"

    def close(self) -> None:
        self._socket.close()

    def run(self, session: Session) -> None:
        async def application(scope: Any, receive: Any, send: Any) -> None:
            request = self._requests.Request(scope, receive)
            try:
                response = self._refusal(request) or await self._route(request, session)
            except self._requests.ClientDisconnect:
                return
            await response(scope, receive, send)

        config = self._uvicorn.Config(
            application,
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn.Server(config).run([self._socket])

    def _refusal(self, request: Any) -> Any:
        """Any site that the user visits can send requests here, or point its own name here."""
        host = request.headers.get("host")
        if host not in self._hosts:
            return self._json(403, problem="This host name is not served.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return self._json(403, problem="Requests from other sites are not served.")
        token = request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return self._json(403, problem="Open the address that pslearn label last printed.")
        return None

    async def _route(self, request: Any, session: Session) -> Any:
        match request.method, request.scope["path"]:
            case "GET", "/":
                return self._responses.HTMLResponse(self._page, headers=self._headers)
            case "GET", "/state":
                return self._json(200, state=session.state())
            case "POST", "/answer":
                return await self._answer(request, session)
        return self._json(404, problem="There is no such page.")

    async def _answer(self, request: Any, session: Session) -> Any:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST:
                return self._json(413, problem=f"A request may have {MAX_REQUEST:,} bytes.")
        # Nothing below awaits, so answers are taken one at a time.
        try:
            session.act(json.loads(body))
        except StaleError:
            problem = "The sentence had changed since it was shown, perhaps in another tab."
            return self._json(409, problem=problem, state=session.state())
        except (ValueError, RecursionError) as error:
            return self._json(400, problem=f"The answer was refused: {error}")
        except OSError as error:
            return self._json(507, problem=f"The answer was not saved: {error.strerror or error}.")
        return self._json(200, state=session.state())

    def _json(self, status: int, **content: Any) -> Any:
        return self._responses.Response(
            json.dumps(content), status, self._headers, "application/json"
        )


def _page() -> tuple[str, str]:
    """The page with its style and script inside, and a policy that lets only those two run."""
    folder = files(__package__) / "page"
    page = (folder / "index.html").read_text("utf-8")
    policy = "default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'"
    for element, name in (("style", "page.css"), ("script", "page.js")):
        source = (folder / name).read_text("utf-8")
        page = page.replace(f"<!-- {name} -->", f"<{element}>{source}</{element}>")
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        policy += f"; {element}-src 'sha256-{digest}'"
    return page, policy
