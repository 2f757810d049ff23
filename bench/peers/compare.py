"""Cougar beside DuckDB and ClickHouse, on the same events. Exits with 1 if a target is missed."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import nested
import peers
import queries
import relational
from peers import VIEWS, Cost

FORMATS = ["json", "varied", "csv", "access"]
FILE_EVENTS = 4_000_000
NESTED_EVENTS = 1_000_000
QUERIED_EVENTS = 5_000_000
COHORT_VISITORS = 5_000_000
TABLE_ROWS = 1_000_000
# As in `cougar bench suite month`.
MONTH_EVENTS = 50_000_000
MONTH_KEYS = 10_000


def judge(what: str, ratio: float, least: float) -> bool:
    verdict = "met" if ratio >= least else "MISSED"
    print(f"  {what}: {ratio:.2f} times; target at least {least:g}: {verdict}", flush=True)
    return ratio >= least


def judge_cost(what: str, ratio: float, most: float) -> bool:
    verdict = "met" if ratio <= most else "MISSED"
    print(f"  {what}: {ratio:.2f} times; target at most {most:g}: {verdict}", flush=True)
    return ratio <= most


@dataclass(frozen=True)
class Comparison:
    cougar: Path
    folder: Path
    scale: float
    rounds: int

    def bench(self, flags: str) -> str:
        command = [str(self.cougar), "bench", *flags.split()]
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def write_lines(self, workload: str) -> Path:
        path = self.folder / "lines"
        with path.open("wb") as out:
            subprocess.check_call([self.cougar, "bench", "lines", *workload.split()], stdout=out)
        return path

    def run_cougar(self, workload: str, events: int) -> Cost:
        """The same seed gives the file's lines again. They go over HTTP and end in a checkpoint."""
        report = json.loads(self.bench(f"{workload} --events {events} --queries 0 --json"))
        peers.check("Cougar", report["events"], events)
        return Cost(events / report["events_per_second"], report["cpu_seconds"])

    def ingest(self, file_format: str, views: list[str]) -> bool:
        events = math.ceil(FILE_EVENTS * self.scale)
        workload = f"--format {file_format} --lap {events} --span 10m"
        path = self.write_lines(workload)
        verdicts = [self.race(view, workload, path, file_format, events) for view in views]
        return all(verdicts)

    def race(self, name: str, workload: str, path: Path, file_format: str, events: int) -> bool:
        view = VIEWS[name]
        racers: dict[str, Callable[[], Cost]] = {
            "Cougar": lambda: self.run_cougar(f"{workload} --view {name}", events),
            "DuckDB": lambda: peers.run_duckdb(view, path, file_format, events),
        }
        if file_format == "json":
            # One setting may be the cheaper and the other the quicker.
            racers["ClickHouse, serial parsing"] = lambda: peers.run_clickhouse(
                view, path, events, parallel_parsing=False
            )
            racers["ClickHouse, parallel parsing"] = lambda: peers.run_clickhouse(
                view, path, events, parallel_parsing=True
            )
        print(f"\n{name} from {file_format}, {events:,} events", flush=True)
        by_cpu, by_wall = self.lead(racers, events)
        if file_format != "json":
            return judge("against DuckDB per CPU-second", by_cpu, 1)
        cheaper = judge("against the best peer per CPU-second", by_cpu, 2)
        return judge("against the best peer in wall time", by_wall, 1) and cheaper

    def lead(self, racers: dict[str, Callable[[], Cost]], events: int) -> tuple[float, float]:
        """How many times the first racer beats the best of the rest, in CPU and in wall time."""
        rounds = [[racer() for racer in racers.values()] for _ in range(self.rounds)]
        for racer, costs in zip(racers, zip(*rounds, strict=True), strict=True):
            by_cpu = events / statistics.median(cost.cpu_seconds for cost in costs) / 1e6
            by_wall = events / statistics.median(cost.seconds for cost in costs) / 1e6
            print(f"  {racer:30}{by_cpu:6.2f} M per CPU-second{by_wall:8.2f} M a second")

        def ratio(spent: Callable[[Cost], float]) -> float:
            return statistics.median(min(map(spent, rest)) / spent(own) for own, *rest in rounds)

        return ratio(lambda cost: cost.cpu_seconds), ratio(lambda cost: cost.seconds)

    def nested(self) -> bool:
        events = math.ceil(NESTED_EVENTS * self.scale)
        path = nested.write(self.folder / "lines", events)
        racers: dict[str, Callable[[], Cost]] = {
            "Cougar, with its tailer": lambda: nested.run_cougar(self.cougar, path, events),
            "DuckDB": lambda: nested.run_duckdb(path, events),
        }
        print(f"\na web server's nested JSON, {events:,} events", flush=True)
        return judge("against DuckDB per CPU-second", self.lead(racers, events)[0], 1.5)

    def queries(self) -> bool:
        events = math.ceil(QUERIED_EVENTS * self.scale)
        print(f"\nquestions about a month of {events:,} events", flush=True)
        by_cpu, by_wall = zip(*queries.race(self.cougar, self.folder, events), strict=True)
        verdicts = [
            judge("CPU time, the geometric mean", statistics.geometric_mean(by_cpu), 10),
            judge("CPU time, the worst question", min(by_cpu), 2),
            judge("wall time, the worst question", min(by_wall), 1),
        ]
        return all(verdicts)

    def select(self) -> bool:
        events = math.ceil(QUERIED_EVENTS * self.scale)
        print(f"\nthe questions about {events:,} events, as SELECTs", flush=True)
        worst = relational.against_the_query_route(self.cougar, self.folder, events)
        return judge_cost("the worst question, less 0.3 ms", worst, 1.2)

    def cohorts(self) -> bool:
        visitors = math.ceil(COHORT_VISITORS * self.scale)
        print(f"\nweekly cohorts of {visitors:,} visitors", flush=True)
        relational.cohorts(self.cougar, self.folder, visitors)
        return True

    def join(self) -> bool:
        rows = math.ceil(TABLE_ROWS * self.scale)
        print(f"\na view that joins a table of {rows:,} rows", flush=True)
        ratio = relational.join_cost(self.cougar, self.folder, rows, self.rounds)
        return judge_cost("its cost against one without", ratio, 1.5)

    def month(self) -> bool:
        """Cougar answers under load and over HTTP. DuckDB has the machine to itself."""
        lap = math.ceil(math.ceil(MONTH_EVENTS * self.scale) / 30)
        print(f"\none key's 30 days, among {MONTH_KEYS:,} keys and {30 * lap:,} events", flush=True)
        finding = json.loads(self.bench(f"suite month --scale {self.scale} --json"))
        figures = {figure["label"]: figure["value"] for figure in finding["figures"]}
        peers.check("Cougar", round(figures["events before the load"]), 30 * lap)
        day = self.write_lines(f"--format csv --keys {MONTH_KEYS} --skew 0 --lap {lap} --span 1d")

        def show(who: str, p50: float, p99: float) -> tuple[float, float]:
            print(f"  {who:30}p50 {p50:8.2f} ms   p99 {p99:8.2f} ms", flush=True)
            return p50, p99

        def duckdb(who: str, on_disk: bool, by_key: bool = False) -> tuple[float, float]:
            times = peers.duckdb_month(day, 30 * lap, MONTH_KEYS, on_disk, by_key)
            percentiles = statistics.quantiles(times, n=100, method="inclusive")
            return show(f"DuckDB, {who}", percentiles[49], percentiles[98])

        p50, p99 = show("Cougar, at half load", figures["p50"], finding["result"]["value"])
        raw = [duckdb("in memory", on_disk=False), duckdb("on disk", on_disk=True)]
        # A table that is appended to does not stay in this order, so it is shown and not judged.
        duckdb("sorted by key", on_disk=True, by_key=True)
        typical = judge("p50 against a table in time order", min(it[0] for it in raw) / p50, 10)
        tail = judge("p99 against a table in time order", min(it[1] for it in raw) / p99, 10)
        return typical and tail


def release_build() -> Path:
    root = Path(__file__).resolve().parents[2]
    subprocess.check_call(["cargo", "build", "--release", "--package", "cougar"], cwd=root)
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=root)
    return Path(json.loads(metadata)["target_directory"]) / "release" / "cougar"


def main() -> int:
    parts = [*FORMATS, "nested", "queries", "select", "cohorts", "join", "month"]
    parser = argparse.ArgumentParser(prog="bench/peers/run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--view", action="append", choices=list(VIEWS), help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the events")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--cougar", type=Path, help="the binary (default: build it)")
    parser.add_argument("--folder", type=Path, default=Path(), help="for about 2 GB of files")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part {unknown.pop()!r}; there are {', '.join(parts)}")
    if args.scale <= 0 or args.rounds < 1:
        parser.error("--scale and --rounds must be more than zero")

    cougar = (args.cougar or release_build()).resolve()
    print(f"DuckDB {version('duckdb')}, ClickHouse as chdb-core {version('chdb-core')}")
    with tempfile.TemporaryDirectory(prefix="cougar-peers-", dir=args.folder) as folder:
        comparison = Comparison(cougar, Path(folder).resolve(), args.scale, args.rounds)
        views = args.view or list(VIEWS)
        others = {
            "nested": comparison.nested,
            "queries": comparison.queries,
            "select": comparison.select,
            "cohorts": comparison.cohorts,
            "join": comparison.join,
            "month": comparison.month,
        }
        verdicts = [
            others[part]() if part in others else comparison.ingest(part, views)
            for part in args.parts or parts
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
