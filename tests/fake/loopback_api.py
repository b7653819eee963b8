"""An API server on loopback, which checks tokens, lists what it is given, and holds watches."""

import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from dibs.model.bookings.outlook import KEY


class LoopbackApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tokens = {"good"}  # each is also its user's name
        self.lists = {}  # by plural
        self.outlook = None
        self.seen = []  # the path and the token of each request
        self.watches = {}  # by path: where to write an event
        self.answers = threading.Event()  # while it is clear, requests hang
        self.answers.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        self.answers.set()

    def handle_error(self, request, client_address):
        """A client that has given up is no fault."""

    def kubeconfig(self, path, **user):
        context = {"cluster": "c", "user": "u", "namespace": "a"}
        stated = {
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": context}],
            "clusters": [{"name": "c", "cluster": {"server": self.url}}],
            "users": [{"name": "u", "user": user}],
        }
        path.write_text(json.dumps(stated))
        return str(path)

    def announce(self, plural):
        event = {"type": "MODIFIED", "object": {"metadata": {"resourceVersion": "2"}}}
        [stream] = [stream for path, stream in list(self.watches.items()) if path.endswith(plural)]
        stream.write(json.dumps(event).encode() + b"\n")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        api, url = self.server, urlsplit(self.path)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api.seen.append((url.path, token))
        api.answers.wait()
        self.send_response(200 if token in api.tokens else 401)
        self.end_headers()
        if "watch=1" in url.query and token in api.tokens:
            api.watches[url.path] = self.wfile
            select.select([self.connection], [], [])  # Until the client hangs up.
            del api.watches[url.path]
            return
        whatever_is_asked = {
            "metadata": {"resourceVersion": "1"},
            "items": api.lists.get(url.path.rpartition("/")[2], []),
            "status": {"allowed": True, "userInfo": {"username": token}},
            "data": {KEY: api.outlook.model_dump_json()} if api.outlook else {},
        }
        self.wfile.write(json.dumps(whatever_is_asked).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
