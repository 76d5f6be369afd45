"""`pslearn label` in a process of its own, on a free port of loopback."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit


class Served:
    def __init__(self, folder, *flags, **options):
        command = [sys.executable, "-m", "pslearn", "label", "texts.txt", "-o", "answers.jsonl"]
        self.process = subprocess.Popen(
            [*command, *flags],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:"), self.process.communicate()[1]
        self.parts = urlsplit(self.address)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def request(self, path, body=None, query=None, **headers):
        """The status, the headers and the body of the reply."""
        connection = http.client.HTTPConnection(self.parts.netloc, timeout=60)
        try:
            target = f"{path}?{self.parts.query if query is None else query}"
            connection.request("GET" if body is None else "POST", target, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read()
        finally:
            connection.close()

    def state(self):
        return json.loads(self.request("/state")[2])["state"]


def answer(state, action="label", label="O", **span):
    """What the page sends."""
    position = (state["question"] or {"position": 0})["position"]
    shown = {"start": position, "end": position + 1}
    return {"turn": state["turn"], "action": action, "label": label} | shown | span
