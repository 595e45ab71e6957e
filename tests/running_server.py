"""Starts `isobit serve` for a test, and talks to it."""

import http.client
import json
import re
import socket
import subprocess
import threading
import time
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        """The data of server-sent events, without a closing [DONE]."""
        lines = [line[6:] for line in self.text.split("\n") if line.startswith("data: ")]
        return [json.loads(line) for line in lines if line != "[DONE]"]

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.split("\n") if line]


class Client:
    def __init__(self, host, port):
        self.host, self.port = host, port

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=300)

    def socket(self):
        return socket.create_connection((self.host, self.port), timeout=300)

    def raw(self, sent):
        """All that the server answers to these bytes, until it closes the connection."""
        with self.socket() as client, client.makefile("rb") as received:
            client.sendall(sent)
            return received.read()

    def begin(self, path, body):
        """Posts a request, and returns its connection without reading from it."""
        connection = self.connect()
        connection.request("POST", path, json.dumps(body))
        return connection

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def request(self, method, path, body=None, *, headers=None, status=200):
        """Sends bytes as they are and anything else as JSON. A `status` of None accepts any."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()
        assert status in (None, reply.status), reply.text
        return reply

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body, **options):
        return self.request("POST", path, body, **options)

    def metrics(self):
        """Each value by its name, without the prefix."""
        lines = [line.split() for line in self.get("/metrics").text.splitlines() if line[0] != "#"]
        return {name.split(":")[1]: float(value) for name, value in lines}


class Server(Client):
    """On a free port of the loopback address, with one compute thread. Use it in a `with`."""

    def __init__(self, isobit, *args, env=None):
        self.process = subprocess.Popen(
            [isobit.path, "serve", "--port", "0", "--threads", "1", *map(str, args)],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**isobit.env, **(env or {})},
            text=True,
        )
        self.log = []
        for line in self.process.stderr:
            self.log.append(line)
            if found := re.search(r"listening on (http://\[?(.+?)\]?:(\d+))$", line):
                self.url = found[1]
                super().__init__(found[2], int(found[3]))
                break
        else:
            self.process.wait()
            raise AssertionError("".join(self.log))
        self.reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self.reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stderr.close()
        assert status == 0, "".join(self.log[-20:])
