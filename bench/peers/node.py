"""A Cougar node in a process of its own, with default settings."""

import http.client
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

# Any of these would change a default.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("COUGAR_")}


class Node:
    def __init__(self, process_id: int, url: str) -> None:
        self.process_id = process_id
        self.url = url

    def call(self, path: str, body: bytes | None = None, method: str = "POST") -> Any:
        """Each call has a new connection. It is repeated while the node is busy."""
        for _ in range(600):
            with closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as connection:
                connection.request("GET" if body is None else method, path, body)
                reply = connection.getresponse()
                text = reply.read()
            if reply.status == 200:
                return json.loads(text)
            if reply.status != 503:
                break
            time.sleep(0.1)
        raise SystemExit(f"Cougar answered {reply.status} to {path}: {text.decode()}")

    def cpu_seconds(self) -> float:
        after_name = Path(f"/proc/{self.process_id}/stat").read_text().rpartition(")")[2].split()
        return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10

    def await_quiet(self) -> None:
        """Returns once compaction has ended."""
        before = -math.inf
        while (now := self.cpu_seconds()) > before + 0.05:
            before = now
            time.sleep(3)


@contextmanager
def running(cougar: Path, folder: Path) -> Iterator[Node]:
    command = [str(cougar), "serve", "--listen=127.0.0.1:0", "--log-format=json"]
    with tempfile.TemporaryDirectory(dir=folder) as home:
        log = Path(home) / "node.log"
        with (
            log.open("wb") as out,
            subprocess.Popen(command, cwd=home, env=ENVIRONMENT, stderr=out) as process,
        ):
            try:
                yield Node(process.pid, await_url(process, log))
            finally:
                process.kill()


def await_url(process: subprocess.Popen[bytes], log: Path) -> str:
    while process.poll() is None:
        time.sleep(0.05)
        for line in log.read_text().split("\n")[:-1]:
            if '"message":"ready"' in line:
                return str(json.loads(line)["url"])
    raise SystemExit(f"the node did not start:\n{log.read_text()}")
