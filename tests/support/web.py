"""A client for the broker's HTTP port, which sends exactly the headers that it is given."""

import base64
import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .waiting import DEADLINE_S


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self, status: int = 200) -> Any:
        assert self.status == status, (self.status, self.body)
        return json.loads(self.body)

    def error(self, status: int) -> str:
        return str(self.json(status)["error"])


class Web:
    def __init__(self, port: int, key: str = "", secret: str = "") -> None:
        self.port = port
        self.headers: dict[str, str] = {}
        if key:
            pair = base64.b64encode(f"{key}:{secret}".encode()).decode()
            self.headers["Authorization"] = f"Basic {pair}"

    def ask(
        self,
        method: str,
        target: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_S)
        try:
            connection.request(method, target, body, {**self.headers, **(headers or {})})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path: str, /, **parameters: object) -> Answer:
        return self.ask("GET", f"{path}?{urlencode(parameters)}")

    def post(self, path: str, /, **parameters: object) -> Answer:
        body = json.dumps(parameters).encode()
        return self.ask("POST", path, body, {"Content-Type": "application/json"})
