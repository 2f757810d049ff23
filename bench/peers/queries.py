"""A month of events in one view, and a spread of questions about it.

ClickHouse reads an AggregatingMergeTree with the view's keys and states, merged into one part.
DuckDB reads the raw events, sorted by site and time. Both answer inside this process, on all cores.
Cougar answers over HTTP, and only its node's CPU time counts.
"""

import itertools
import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from chdb.session import Session

import peers
from node import Node, running
from peers import Cost

FIRST_SECOND = 1_420_070_400
DAY_SECONDS = 86_400
KEYS = "site, country, device"
COLUMNS = "ts BIGINT, site TEXT, country TEXT, device TEXT, page TEXT, visitor TEXT, size BIGINT"
COLUMNS += ", ms DOUBLE"

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Measure:
    cougar: str
    # With {} for its State or Merge.
    clickhouse: str
    argument: str
    duckdb: str
    # In DuckDB, for the right answer.
    exact: str
    # How far from that any system may be. It catches a wrong question, and does not grade sketches.
    tolerance: float = 0


MEASURES = {
    "hits": Measure("count(*)", "count{}", "", "count(*)", "count(*)"),
    "bytes": Measure("sum(size)", "sum{}", "size", "sum(size)", "sum(size)"),
    "visitors": Measure(
        "approx_count_distinct(visitor)",
        "uniqCombined{}(14)",
        "visitor",
        "approx_count_distinct(visitor)",
        "count(DISTINCT visitor)",
        0.05,
    ),
    "p95": Measure(
        "approx_quantile(ms, 0.95)",
        "quantileBFloat16{}(0.95)",
        "ms",
        "approx_quantile(ms, 0.95)",
        "quantile_disc(ms, 0.95)",
        0.05,
    ),
    "pages": Measure(
        "topk(page, 10)", "topK{}(10)", "page", "approx_top_k(page, 10)", "mode(page)"
    ),
}


@dataclass(frozen=True)
class Question:
    name: str
    measures: tuple[str, ...]
    step_seconds: int = 0
    by: str = ""
    where: str = ""
    # Only the ten groups with the most hits.
    top: bool = False
    first_day: int = 0

    def parameters(self, end: int) -> dict[str, str | int]:
        chosen: dict[str, str | int] = {
            "select": ",".join(self.measures),
            "step": f"{self.step_seconds}s" if self.step_seconds else "",
            "by": self.by,
            "where": self.where,
            "order": f"-hits,{self.by}" if self.top else "",
            "limit": 10 if self.top else 0,
            "from": FIRST_SECOND + self.first_day * DAY_SECONDS,
            "to": end,
        }
        return {name: value for name, value in chosen.items() if value}

    def sql(self, table: str, form: Callable[[str], str]) -> str:
        """For either peer. `form` gives its expression for a measure."""
        groups = [f"ts - ts % {self.step_seconds} AS time"] if self.step_seconds else []
        groups += [self.by] if self.by else []
        conditions = [self.where] if self.where else []
        if self.first_day:
            conditions.append(f"ts >= {FIRST_SECOND + self.first_day * DAY_SECONDS}")
        selected = groups + [f"{form(name)} AS {name}" for name in self.measures]
        clauses = [
            f"SELECT {', '.join(selected)} FROM {table}",
            f"WHERE {' AND '.join(conditions)}" if conditions else "",
            "GROUP BY ALL" if groups else "",
            f"ORDER BY hits DESC, {self.by} LIMIT 10" if self.top else "",
        ]
        return " ".join(clauses)


QUESTIONS = [
    Question("traffic by day", ("hits", "bytes"), DAY_SECONDS),
    Question("the ten busiest sites", ("hits",), by="site", top=True),
    Question("traffic by country", ("hits",), by="country"),
    Question("a week by device and hour", ("hits",), 3_600, by="device", first_day=23),
    Question("one country by hour", ("hits",), 3_600, where="country = 'c5'"),
    Question(
        "some sites by country",
        ("hits", "bytes"),
        by="country",
        where="site LIKE '%3.example' AND device = 'phone'",
    ),
    Question("visitors by day", ("visitors",), DAY_SECONDS),
    Question("p95 by hour", ("p95",), 3_600),
    Question("all about a large site", tuple(MEASURES), where="site = 'site0.example'"),
    Question(
        "a small site by day", ("hits", "visitors"), DAY_SECONDS, where="site = 'site300.example'"
    ),
]


def write_events(path: Path, events: int) -> None:
    """CSV in time order. Sites, countries and pages have about Zipf's distribution."""

    def share(field: str) -> str:
        return f"(hash('{field}' || n) >> 11) / pow(2, 53)"

    def rank(field: str, values: int) -> str:
        return f"CAST(floor(exp({share(field)} * ln({values + 1}))) - 1 AS INTEGER)"

    fields = [
        f"{FIRST_SECOND} + n * {30 * DAY_SECONDS} // {events}",
        f"concat('site', {rank('site', 1_000)}, '.example')",
        f"concat('c', {rank('country', 20)})",
        f"if({share('device')} < 0.5, 'phone', 'desktop')",
        f"concat('/page/', {rank('page', 5_000)})",
        "concat('v', hash('visitor' || n) % 1000000)",
        "hash('size' || n) % 100000",
        f"round(5 * pow(100, {share('ms')}), 2)",
    ]
    rows = f"SELECT {', '.join(fields)} FROM range({events}) AS numbers(n)"
    with peers.duckdb_connection() as database:
        database.execute(f"COPY ({rows}) TO {peers.quoted(path)} (FORMAT csv, HEADER false)")


class Cougar:
    def __init__(self, node: Node) -> None:
        self.node = node
        # Each query has another end, past the events, so that no reply can be reused.
        self.ends = itertools.count(FIRST_SECOND + 31 * DAY_SECONDS, DAY_SECONDS)

    def load(self, path: Path) -> int:
        """Returns the stored bytes, once compaction has ended."""
        measures = ", ".join(f"{measure.cougar} AS {name}" for name, measure in MEASURES.items())
        statements = (
            f"CREATE STREAM events ({COLUMNS.replace('ts BIGINT', 'ts TIMESTAMP')})"
            " WITH (format = 'csv', header = false, time = 'ts');"
            f"CREATE VIEW month WITH (bucket = '5m') AS SELECT {KEYS}, {measures}"
            f" FROM events GROUP BY {KEYS}"
        )
        self.node.call("/v1/sql", statements.encode())
        with path.open("rb") as lines:
            while body := b"".join(lines.readlines(2 << 20)):
                self.node.call("/v1/ingest/events", body)
        self.node.call("/v1/checkpoint", b"")
        self.node.await_quiet()
        return int(self.node.call("/v1/status")["store"]["bytes"])

    def ask(self, question: Question) -> Rows:
        parameters = urlencode(question.parameters(next(self.ends)))
        rows: Rows = self.node.call(f"/v1/query/month?{parameters}")["rows"]
        return rows


class ClickHouse:
    def __init__(self, session: Session) -> None:
        self.session = session

    def load(self, path: Path) -> int:
        """Returns the stored bytes."""
        states = ", ".join(
            f"{measure.clickhouse.format('State')}({measure.argument}) AS {name}_state"
            for name, measure in MEASURES.items()
        )
        columns = COLUMNS.replace("TEXT", "String").replace("ts BIGINT", "second UInt32")
        source = f"file({peers.quoted(path)}, CSV, '{columns}')"
        # Nearly every event is a group with five states of its own, so large blocks need many GB.
        small_blocks = (
            "max_insert_block_size = 50000, min_insert_block_size_rows = 50000,"
            " min_insert_block_size_bytes = 0, max_threads = 2"
        )
        for statement in [
            "CREATE DATABASE bench",
            f"CREATE TABLE bench.events ({columns}) ENGINE = Null",
            f"CREATE MATERIALIZED VIEW bench.month ENGINE = AggregatingMergeTree"
            f" ORDER BY ({KEYS}, ts)"
            f" AS SELECT {KEYS}, toUInt32(second - second % 300) AS ts, {states}"
            " FROM bench.events GROUP BY ALL",
            f"INSERT INTO bench.events SELECT * FROM {source} SETTINGS {small_blocks}",
            "OPTIMIZE TABLE bench.month FINAL",
        ]:
            self.session.query(statement)
        parts = "SELECT sum(bytes_on_disk) FROM system.parts WHERE database = 'bench' AND active"
        return int(str(self.session.query(parts, "CSV")))

    def ask(self, question: Question) -> Rows:
        def merged(name: str) -> str:
            return f"{MEASURES[name].clickhouse.format('Merge')}({name}_state)"

        reply = self.session.query(question.sql("bench.month", merged), "JSONEachRow")
        return [json.loads(line) for line in str(reply).splitlines()]


class DuckDB:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.database = peers.duckdb_connection(file)

    def load(self, path: Path) -> int:
        """Returns the stored bytes."""
        self.database.execute(f"CREATE TABLE raw ({COLUMNS})")
        source = f"read_csv({peers.quoted(path)}, header = false)"
        self.database.execute(f"INSERT INTO raw FROM {source} ORDER BY #2, #1")
        self.database.execute("CHECKPOINT")
        return self.file.stat().st_size

    def ask(self, question: Question) -> Rows:
        return self.rows(question.sql("raw", lambda name: MEASURES[name].duckdb))

    def right_answer(self, question: Question) -> Rows:
        return self.rows(question.sql("raw", lambda name: MEASURES[name].exact))

    def rows(self, sql: str) -> Rows:
        result = self.database.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def check(who: str, question: Question, rows: Rows, right: Rows) -> None:
    """The groups and exact measures must match. An estimate must be near, over all the rows."""

    def by_group(rows: Rows) -> dict[tuple[Any, Any], dict[str, Any]]:
        return {(epoch_seconds(row.get("time")), row.get(question.by)): row for row in rows}

    def wrong(what: str) -> SystemExit:
        return SystemExit(f"wrong answer: {who} has other {what} for {question.name!r}")

    found, wanted = by_group(rows), by_group(right)
    if found.keys() != wanted.keys() or len(rows) != len(right):
        raise wrong("groups")
    for name in question.measures:
        pairs = [(found[group][name], row[name]) for group, row in wanted.items()]
        if name == "pages":
            # Cougar's list has counts too.
            is_right = all(
                commonest in (it["value"] if isinstance(it, dict) else it for it in listed)
                for listed, commonest in pairs
            )
        else:
            error = sum(abs(float(value) - exact) for value, exact in pairs)
            # DuckDB's distinct counts come from only 64 registers.
            slack = 10 if (who, name) == ("DuckDB", "visitors") else 1
            is_right = error <= slack * MEASURES[name].tolerance * sum(exact for _, exact in pairs)
        if not is_right:
            raise wrong(name)


def epoch_seconds(moment: str | int | None) -> int | None:
    if isinstance(moment, str):
        return int(datetime.fromisoformat(moment).timestamp())
    return moment


def cost(ask: Callable[[Question], Rows], question: Question, cpu: Callable[[], float]) -> Cost:
    """The median wall time and the mean CPU time, over three runs and 0.5 CPU-seconds or more."""
    began, times = cpu(), list[float]()
    while len(times) < 3 or cpu() - began < 0.5:
        times.append(peers.measure(lambda: ask(question)).seconds)
    return Cost(statistics.median(times), (cpu() - began) / len(times))


def race(program: Path, folder: Path, events: int) -> list[tuple[float, float]]:
    """For each question, how many times Cougar beats the better peer in CPU and in wall time."""
    path, leads = folder / "month.csv", []
    write_events(path, events)
    with ExitStack() as stack:
        house = ClickHouse(stack.enter_context(Session(str(folder / "clickhouse"))))
        duck = DuckDB(folder / "month.duckdb")
        stack.callback(duck.database.close)
        node = stack.enter_context(running(program, folder))
        racers: list[tuple[str, Cougar | ClickHouse | DuckDB, Callable[[], float]]] = [
            ("Cougar", Cougar(node), node.cpu_seconds),
            ("ClickHouse", house, time.process_time),
            ("DuckDB", duck, time.process_time),
        ]
        for who, racer, cpu in racers:
            began, stored = cpu(), racer.load(path)
            spent = cpu() - began
            print(f"  {who:28}{stored / 1e6:8.1f} MB stored{spent:8.1f} CPU-s to load", flush=True)

        names = "".join(f"{who:>20}" for who, _, _ in racers)
        print(f"  {'CPU ms (wall ms)':28}{names}{'times the better':>20}")
        for question in QUESTIONS:
            right = duck.right_answer(question)
            costs = []
            for who, racer, cpu in racers:
                check(who, question, racer.ask(question), right)
                costs.append(cost(racer.ask, question, cpu))
            own, *rest = costs
            by_cpu = min(peer.cpu_seconds for peer in rest) / own.cpu_seconds
            by_wall = min(peer.seconds for peer in rest) / own.seconds
            leads.append((by_cpu, by_wall))
            cells = [f"{1e3 * it.cpu_seconds:.2f} ({1e3 * it.seconds:.2f})" for it in costs]
            cells.append(f"{by_cpu:.2f} ({by_wall:.2f})")
            print(f"  {question.name:28}{''.join(f'{cell:>20}' for cell in cells)}", flush=True)
    return leads
