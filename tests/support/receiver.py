"""A help desk's webhook receiver, which accepts only what the reference library verifies."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"the secret of the help desk").decode()


class Receiver:
    """`status` is its answer, or a function of the message. `accepted` is by the message's id."""

    def __init__(self, host="127.0.0.1"):
        self.status, self.tries, self.accepted = 204, [], {}
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                message = Webhook(SECRET).verify(body, dict(self.headers))
                status = receiver.status(message) if callable(receiver.status) else receiver.status
                receiver.tries.append((self.headers["webhook-id"], self.path, message))
                if status < 300:
                    receiver.accepted[self.headers["webhook-id"]] = message
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer((host, 0), Handler)
        self.url = f"http://{host}:{self._server.server_port}/hook"

    def of_type(self, type):
        return [message["data"] for message in self.accepted.values() if message["type"] == type]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
