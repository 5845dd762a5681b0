"""A chat server on loopback that replies from a script."""

import http.server
import json
import threading
import time


class StandIn(http.server.ThreadingHTTPServer):
    """A chat server on loopback, for the faults that a real one won't show on demand."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys, self.times = [], set(), []
        self.answer = lambda text, tries: self.reply("A")
        """Given a request's last message and how often it has come: a status, body and headers."""
        self.respond = None
        """If set, it takes the place of `answer`, and is given the whole request."""
        self.reported = "weights-1"
        self.turn = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reply(self, content, finish_reason="stop", **message):
        message = {"role": "assistant", "content": content, **message}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        return 200, {"model": self.reported, "choices": [choice]}

    def listing(self, logprobs):
        """A reply of one token, with the likeliest ones."""
        top = [{"token": token, "logprob": logprob} for token, logprob in logprobs.items()]
        status, body = self.reply(top[0]["token"], "length")
        body["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        return status, body

    def error(self, status, message, **headers):
        return status, {"error": {"message": message}}, headers

    @property
    def asked(self):
        return [each["messages"][-1]["content"] for each in self.requests]

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has timed out is gone."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = request["messages"][-1]["content"]
        with server.turn:
            server.requests.append(request)
            server.times.append(time.monotonic())
            server.keys.add(self.headers["Authorization"])
            tries = server.asked.count(text)
        if self.path != "/v1/chat/completions":
            found = 404, ""
        else:
            found = server.respond(request) if server.respond else server.answer(text, tries)
        if found is None:  # The connection is dropped.
            return
        status, body, *headers = found
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
