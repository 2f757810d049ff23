"""A web server's JSON log, as Caddy writes it, in Cougar and in DuckDB.

Lines have nested objects, arrays, escapes, headers that differ in number and order, and floats that
are printed in full. Cougar reads the file with `cougar tail`, whose CPU time counts.
"""

import itertools
import json
import random
import resource
import subprocess
import time
from pathlib import Path

from node import ENVIRONMENT, running
from peers import Cost, check, duckdb_connection, measure, quoted

DEFINITIONS = """
CREATE STREAM web (
  ts TIMESTAMP, status BIGINT, size BIGINT, duration DOUBLE,
  host TEXT FROM '/request/host', uri TEXT FROM '/request/uri', ip TEXT FROM '/request/client_ip'
) WITH (time = 'ts');
CREATE VIEW sites AS
SELECT host, status, count(*) AS n, sum(size) AS bytes, approx_count_distinct(ip) AS visitors,
       approx_quantile(duration, 0.99) AS p99, topk(uri, 10) AS pages
FROM web GROUP BY host, status;
"""

DUCKDB_STATEMENT = """
CREATE TABLE sites AS
SELECT floor(ts / 60), request.host, status, count(*) AS n, sum(size),
       approx_count_distinct(request.client_ip), approx_quantile(duration, 0.99),
       approx_top_k(request.uri, 10)
FROM read_ndjson(%s, columns = {
  ts: 'DOUBLE', status: 'BIGINT', size: 'BIGINT', duration: 'DOUBLE',
  request: 'STRUCT(host TEXT, uri TEXT, client_ip TEXT)'
}) GROUP BY ALL
"""

START = 1_420_070_400
LINES_PER_SECOND = 2_500
WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
# What each kind of client always sends.
CLIENTS = [
    {
        "User-Agent": f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Chrome/131.0.0.0",
        "Sec-Ch-Ua": '"Google Chrome";v="131", "Chromium";v="131"',
        "Accept-Encoding": "gzip, deflate, br, zstd",
    },
    {
        "User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
        "Accept-Language": "en-GB,en;q=0.5",
    },
    {"User-Agent": "curl/8.11.0"},
]


def write(path: Path, lines: int) -> Path:
    rng = random.Random(1)

    def skewed(values: int) -> list[int]:
        weights = list(itertools.accumulate(1 / rank for rank in range(1, values + 1)))
        return rng.choices(range(values), cum_weights=weights, k=lines)

    statuses = rng.choices([200, 304, 404, 502], [88, 8, 3, 1], k=lines)
    columns = zip(skewed(40), skewed(3_000), skewed(20_000), statuses, strict=True)
    with path.open("w") as out:
        for number, (site, page, visitor, status) in enumerate(columns):
            host = f"site{site}.example"
            headers = list(CLIENTS[visitor % len(CLIENTS)].items())
            if rng.random() < 0.6:
                headers.append(("Referer", f"https://{host}/"))
            rng.shuffle(headers)
            request = {
                "client_ip": f"10.0.{visitor // 256}.{visitor % 256}",
                "proto": "HTTP/2.0",
                "method": "GET",
                "host": host,
                "uri": f"/articles/{page % 30}/item-{page}.html",
                "headers": {name: [value] for name, value in headers},
                "tls": {"resumed": visitor % 2 == 0, "version": 772, "server_name": host},
            }
            event = {
                "level": "info",
                "ts": START + (number + rng.random()) / LINES_PER_SECOND,
                "logger": "http.log.access",
                "request": request,
                "duration": rng.expovariate(40),
                "size": rng.randrange(60_000),
                "status": status,
                "resp_headers": {"Content-Type": ["text/html; charset=utf-8"]},
            }
            print(json.dumps(event, separators=(",", ":")), file=out)
    return path


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_cougar(cougar: Path, path: Path, lines: int) -> Cost:
    """The CPU time is the node's and the tailer's, up to the end of a checkpoint."""
    with running(cougar, path.parent) as node:
        node.call("/v1/sql", DEFINITIONS.encode())
        began, cpu_began = time.perf_counter(), node.cpu_seconds() + children_cpu_seconds()
        tail = f"tail --url {node.url} --stream web --once --log-level warn"
        subprocess.check_call([cougar, *tail.split(), path], env=ENVIRONMENT)
        node.call("/v1/checkpoint", b"")
        seconds, cpu = time.perf_counter() - began, node.cpu_seconds() + children_cpu_seconds()
        check("Cougar", node.call("/v1/query/sites?select=n")["rows"][0]["n"], lines)
    return Cost(seconds, cpu - cpu_began)


def run_duckdb(path: Path, lines: int) -> Cost:
    with duckdb_connection() as database:
        cost = measure(lambda: database.execute(DUCKDB_STATEMENT % quoted(path)))
        check("DuckDB", database.execute("SELECT sum(n) FROM sites").fetchall()[0][0], lines)
    return cost
