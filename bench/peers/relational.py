"""What SELECT and lookup tables cost, against Cougar's own other ways of doing the work."""

import statistics
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import queries
from node import Node, running
from queries import DAY_SECONDS, FIRST_SECOND, Question, Rows

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
# What planning a statement may add to any question.
PLANNING_SECONDS = 0.0003


def as_select(question: Question, end: int) -> str:
    step = f"date_bin(INTERVAL '{question.step_seconds} seconds', time) AS time"
    groups = [step] * bool(question.step_seconds) + [question.by] * bool(question.by)
    start = FIRST_SECOND + question.first_day * DAY_SECONDS
    conditions = [f"time >= to_timestamp({start}) AND time < to_timestamp({end})", question.where]
    selected = groups + [f"MEASURE({name}) AS {name}" for name in question.measures]
    order = f"hits DESC, {question.by} LIMIT 10" if question.top else "1"
    return (
        f"SELECT {', '.join(selected)} FROM month WHERE {' AND '.join(filter(None, conditions))}"
        + (f" GROUP BY ALL ORDER BY {order}" if groups else "")
    )


def against_the_query_route(program: Path, folder: Path, events: int) -> float:
    """For the worst question: its SELECT's CPU time, less planning, over its query route's."""
    path, ratios = folder / "month.csv", []
    queries.write_events(path, events)
    with running(program, folder) as node:
        cougar = queries.Cougar(node)
        cougar.load(path)

        def select(question: Question) -> Rows:
            sql = as_select(question, next(cougar.ends))
            rows: Rows = node.call("/v1/select", sql.encode())["rows"]
            return rows

        print(f"  {'CPU ms':28}{'query route':>14}{'SELECT':>14}")
        for question in queries.QUESTIONS:
            first = question.measures[0]
            if [it[first] for it in select(question)] != [it[first] for it in cougar.ask(question)]:
                raise SystemExit(f"wrong answer: SELECT has other rows for {question.name!r}")
            route, sql = (
                queries.cost(ask, question, node.cpu_seconds).cpu_seconds
                for ask in (cougar.ask, select)
            )
            ratios.append((sql - PLANNING_SECONDS) / route)
            print(f"  {question.name:28}{1e3 * route:14.2f}{1e3 * sql:14.2f}", flush=True)
    return max(ratios)


def send(node: Node, stream: str, lines: Iterator[str]) -> None:
    while body := "".join(islice(lines, 20_000)):
        node.call(f"/v1/ingest/{stream}", body.encode())
    node.call("/v1/checkpoint", b"")


def cohorts(program: Path, folder: Path, visitors: int) -> None:
    """The example's statement, under the default --memory. Every other visitor comes back once."""

    def lines() -> Iterator[str]:
        for visitor in range(visitors):
            for day in (visitor % 56, visitor % 56 + 7 + visitor % 23)[: 1 + visitor % 2]:
                second = FIRST_SECOND + day * DAY_SECONDS
                yield f'{{"ts":{second},"visitor":"v{visitor}","action":"view"}}\n'

    with running(program, folder) as node:
        node.call("/v1/sql", (EXAMPLES / "visitors.sql").read_bytes())
        send(node, "actions", lines())
        node.await_quiet()
        began = node.cpu_seconds()
        rows = node.call("/v1/select", (EXAMPLES / "visitors/cohorts.sql").read_bytes())["rows"]
        spent = node.cpu_seconds() - began
        if sum(row["visitors"] for row in rows) != visitors + visitors // 2:
            raise SystemExit("wrong answer: the cohorts do not add up")
        print(f"  {spent:.1f} CPU-s; the node's peak was {node.peak_bytes() >> 20} MiB", flush=True)


def join_cost(program: Path, folder: Path, ads: int, rounds: int) -> float:
    """Ingest into a view that looks its key up in a table, over one that has it in each line."""
    events, campaigns = 4 * ads, 1_000

    def lines() -> Iterator[str]:
        for event in range(events):
            ad = event * 2_654_435_761 % ads
            yield (
                f'{{"ts":{FIRST_SECOND + event // 10_000},"ad":{ad},'
                f'"campaign":"campaign {ad % campaigns}","cents":{event % 100}}}\n'
            )

    def cost(column: str, source: str) -> Callable[[], float]:
        def run() -> float:
            with running(program, folder) as node:
                statements = f"""
                    CREATE STREAM s (ts TIMESTAMP, {column}, cents BIGINT) WITH (time = 'ts');
                    CREATE TABLE ads (ad BIGINT PRIMARY KEY, campaign TEXT);
                    CREATE VIEW v AS SELECT campaign, count(*) AS n, sum(cents) AS cents
                    FROM {source} GROUP BY campaign"""
                node.call("/v1/sql", statements.encode())
                rows = "".join(f"{ad},campaign {ad % campaigns}\n" for ad in range(ads))
                node.call("/v1/tables/ads", f"ad,campaign\n{rows}".encode(), "PUT")
                node.call("/v1/checkpoint", b"")
                began = node.cpu_seconds()
                send(node, "s", lines())
                spent = node.cpu_seconds() - began
                if node.call("/v1/query/v")["rows"][0]["n"] != events:
                    raise SystemExit("wrong answer: the view lacks events")
                return max(spent, 0.01)

        return run

    joined, plain = cost("ad BIGINT", "s JOIN ads USING (ad)"), cost("campaign TEXT", "s")
    pairs = [(joined(), plain()) for _ in range(rounds)]
    for name, spent in zip(("with the join", "without"), zip(*pairs, strict=True), strict=True):
        print(f"  {name:28}{1e9 * statistics.median(spent) / events:8.0f} CPU-ns an event")
    return statistics.median(own / other for own, other in pairs)
