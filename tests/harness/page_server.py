"""Calls the page's server as its page does."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Caller:
    def __init__(self, port, headers, prefix="", host="127.0.0.1"):
        self.port, self.headers, self.prefix, self.host = port, headers, prefix, host

    @classmethod
    def of(cls, address):
        """From the address that `dibs ui` prints."""
        url = urlsplit(address)
        return cls(url.port, {"X-Dibs-Token": url.fragment.removeprefix("token=")})

    def having(self, headers):
        """A header whose value is None is left out."""
        return Caller(self.port, self.headers | headers, self.prefix, self.host)

    @contextmanager
    def open(self, method, path, body=None):
        headers = {"Content-Type": "application/json"} | self.headers
        with closing(HTTPConnection(self.host, self.port, timeout=30)) as connection:
            stated = {name: value for name, value in headers.items() if value is not None}
            connection.request(method, f"{self.prefix}/{path}", body, stated)
            with connection.getresponse() as response:
                yield response

    def send(self, method, path, body=None):
        with self.open(method, path, body) as response:
            return Reply(response.status, dict(response.headers), response.read())

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query)}")

    def post(self, path, **body):
        return self.send("POST", path, json.dumps(body))

    def read(self, path, **query):
        reply = self.get(path, **query)
        assert reply.status == 200, reply.body
        return reply.json

    @contextmanager
    def changes(self, namespace):
        with self.open("GET", f"api/changes?namespace={namespace}") as response:
            assert response.status == 200, response.read()
            yield map(json.loads, response)
