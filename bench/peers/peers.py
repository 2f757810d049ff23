"""The views of `cougar bench` in DuckDB and ClickHouse.

Both run inside this process and read only the columns that a view needs, straight from a file in
the page cache. Neither pays for HTTP or a synced log, as Cougar does.
"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from chdb.session import Session


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class View:
    bucket: str
    keys: tuple[str, ...]
    mean: bool = False
    sketches: bool = False

    @property
    def columns(self) -> list[str]:
        means = ["latency_ms"] if self.mean else []
        sketched = ["user_id", "url"] if self.sketches else []
        return ["ts", *self.keys, "bytes", *means, *sketched]


VIEWS = {
    "counters": View("minute", ("action", "gender", "country"), mean=True),
    "insights": View("minute", ("domain",), mean=True, sketches=True),
    "wide": View("hour", ("user_id",)),
}

DUCKDB_TYPES = {"ts": "TIMESTAMP", "age": "BIGINT", "bytes": "BIGINT", "latency_ms": "DOUBLE"}
CLICKHOUSE_TYPES = {"bytes": "Int64", "latency_ms": "Float64"}

# An access line as space-separated CSV, which DuckDB reads far faster than by a regular expression.
ACCESS_COLUMNS = "client identity login stamp zone request status bytes referer agent"
ACCESS_STAND_INS = {
    "ts": "strptime(stamp, '[%d/%b/%Y:%H:%M:%S')",
    "domain": "referer",
    "url": "split_part(request, ' ', 2)",
    "user_id": "client",
    "action": "status",
    "gender": "split_part(request, ' ', 1)",
    "country": "agent",
    "bytes": "bytes",
    "latency_ms": "bytes",
}


def measure(work: Callable[[], object]) -> Cost:
    began, cpu_began = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - began, time.process_time() - cpu_began)


def check(peer: str, counted: int, events: int) -> None:
    if counted != events:
        raise SystemExit(f"wrong total: {peer} counted {counted} of {events} events")


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def duckdb_connection(path: Path | None = None) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(path or ":memory:")
    database.execute("SET enable_progress_bar = false")
    return database


def duckdb_source(path: Path, file_format: str, columns: list[str]) -> str:
    """A table expression over the file. Every type is given, so nothing is sniffed."""

    def typed(names: list[str]) -> str:
        types = (f"'{name}': '{DUCKDB_TYPES.get(name, 'VARCHAR')}'" for name in names)
        return "columns = {" + ", ".join(types) + "}"

    csv = f"{quoted(path)}, auto_detect = false, quote = '\"'"
    if file_format == "csv":
        with path.open() as lines:
            header = lines.readline().strip().split(",")
        return f"read_csv({csv}, header = true, {typed(header)})"
    if file_format == "access":
        stand_ins = ", ".join(f"{ACCESS_STAND_INS[name]} AS {name}" for name in columns)
        lines_as_csv = f"{csv}, header = false, delim = ' ', {typed(ACCESS_COLUMNS.split())}"
        return f"(SELECT {stand_ins} FROM read_csv({lines_as_csv}))"
    return f"read_ndjson({quoted(path)}, {typed(columns)})"


def run_duckdb(view: View, path: Path, file_format: str, events: int) -> Cost:
    """One GROUP BY over the whole file, into a table in memory."""
    measures = ["count(*) AS n", "sum(bytes)"]
    if view.mean:
        measures.append("avg(latency_ms)")
    if view.sketches:
        measures += ["approx_count_distinct(user_id)", "approx_top_k(url, 10)"]
    selected = ", ".join([f"date_trunc('{view.bucket}', ts)", *view.keys, *measures])
    source = duckdb_source(path, file_format, view.columns)
    statement = f"CREATE TABLE result AS SELECT {selected} FROM {source} GROUP BY ALL"
    with duckdb_connection() as database:
        cost = measure(lambda: database.execute(statement))
        check("DuckDB", database.execute("SELECT sum(n) FROM result").fetchall()[0][0], events)
    return cost


def run_clickhouse(view: View, path: Path, events: int, parallel_parsing: bool) -> Cost:
    """JSON lines into a table that keeps nothing, under a materialized view that keeps states."""
    states = ["countState() AS n", "sumState(bytes) AS total"]
    if view.mean:
        states.append("avgState(latency_ms) AS mean")
    if view.sketches:
        states += ["uniqCombinedState(14)(user_id) AS visitors", "topKState(10)(url) AS top_urls"]
    columns = ", ".join(f"{name} {CLICKHOUSE_TYPES.get(name, 'String')}" for name in view.columns)
    keys = ", ".join(view.keys)
    # Cutting off the fraction and the zone spares it its slower, general parser.
    bucket = f"toStartOf{view.bucket.title()}(toDateTime(left(ts, 19), 'UTC'))"
    insert = (
        f"INSERT INTO bench.lines SELECT * FROM file({quoted(path)}, JSONEachRow, '{columns}')"
        f" SETTINGS input_format_parallel_parsing = {int(parallel_parsing)}"
    )
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, Session(folder) as session:
        session.query("CREATE DATABASE bench")
        session.query(f"CREATE TABLE bench.lines ({columns}) ENGINE = Null")
        session.query(
            "CREATE MATERIALIZED VIEW bench.result"
            f" ENGINE = AggregatingMergeTree ORDER BY (bucket, {keys})"
            f" AS SELECT {bucket} AS bucket, {keys}, {', '.join(states)}"
            f" FROM bench.lines GROUP BY bucket, {keys}"
        )
        cost = measure(lambda: session.query(insert))
        counted = session.query("SELECT countMerge(n) FROM bench.result", "CSV")
        check("ClickHouse", int(str(counted)), events)
    return cost


def duckdb_month(day: Path, events: int, keys: int, on_disk: bool, by_key: bool) -> list[float]:
    """Milliseconds for queries of one key by day, on a warm table of `day` repeated 30 times."""
    source = duckdb_source(day, "csv", [])
    with (
        tempfile.TemporaryDirectory(dir=day.parent) as folder,
        duckdb_connection(Path(folder) / "raw.duckdb" if on_disk else None) as database,
    ):
        database.execute(f"CREATE TEMP TABLE day AS SELECT ts, domain, bytes FROM {source}")
        days = (f"SELECT ts + INTERVAL {n} DAY AS ts, domain, bytes FROM day" for n in range(30))
        order = "ORDER BY domain, ts" if by_key else ""
        database.execute(f"CREATE TABLE raw AS FROM ({' UNION ALL '.join(days)}) {order}")
        database.execute("CHECKPOINT")
        check("DuckDB", database.execute("SELECT count(*) FROM raw").fetchall()[0][0], events)

        def ask(key: int) -> float:
            query = (
                "SELECT date_trunc('day', ts), count(*), sum(bytes) FROM raw"
                f" WHERE domain = 'site{key}.example' AND ts >= '2015-01-01' AND ts < '2015-01-31'"
                " GROUP BY ALL ORDER BY ALL"
            )
            return 1000 * measure(lambda: database.execute(query).fetchall()).seconds

        for key in range(3):
            ask(key)
        return [ask(key) for key in range(0, keys, keys // 100)]
