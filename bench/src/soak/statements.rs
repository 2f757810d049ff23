//! The soak's definitions: those that last, and those that come and go.

use fastrand::Rng;

/// The rule emits a row for every tick that is not late, so its rows can be counted exactly. After a kill
/// at the very end, its last rows wait out `max_wait` for a sender that has finished.
pub(super) const SCHEMA: &str = "
    CREATE STREAM events
        (ts TIMESTAMP, tenant BIGINT, user_id TEXT, url TEXT, bytes BIGINT, ms DOUBLE)
        WITH (format = 'json', time = 'ts');
    CREATE VIEW tenants WITH (bucket = '5m') AS
        SELECT tenant, count(*) AS n, sum(bytes) AS bytes, approx_count_distinct(user_id) AS visitors,
            approx_quantile(ms, 0.95) AS p95, topk(url, 10) AS top_urls
        FROM events GROUP BY tenant;
    CREATE VIEW users WITH (bucket = '1h') AS
        SELECT user_id, count(*) AS n, sum(bytes) AS bytes FROM events GROUP BY user_id;
    CREATE VIEW pages WITH (bucket = '1h') AS
        SELECT count(*) AS n, sum(bytes) AS bytes, count(DISTINCT url) AS pages FROM events;

    CREATE STREAM ticks (ts TIMESTAMP, tenant BIGINT, bytes BIGINT) WITH (format = 'json', time = 'ts');
    CREATE RULE recent WITH (lateness = '1s', idle = '1s', max_wait = '20s') AS
        SELECT ts, tenant, bytes AS size,
            avg(bytes) OVER (PARTITION BY tenant ORDER BY ts RANGE INTERVAL '5' MINUTE PRECEDING) AS mean
        FROM ticks;
    CREATE VIEW emitted WITH (bucket = '1h') AS SELECT count(*) AS n, sum(size) AS bytes FROM recent;";

const KEYS: [&str; 4] = ["tenant", "url", "user_id", "tenant, url"];
const MEASURES: [&str; 4] =
    ["max(ms)", "approx_count_distinct(bytes)", "approx_quantile(ms, 0.5)", "topk(bytes, 3)"];

pub(super) struct Step {
    /// Safe to send twice.
    pub sql: String,
    /// A view that exists afterwards, with the measures `n` and `bytes`.
    pub view: String,
}

/// Each round of five steps makes a view and a rule, replaces both, and drops the round before's.
pub(super) fn step(seed: u64, number: u64) -> Step {
    let round = number / 5 + 1;
    let mut random = Rng::with_seed(seed.wrapping_add(round)).fork();
    let (keys, measure) = (KEYS[random.usize(..KEYS.len())], random.usize(..MEASURES.len()));
    let view = |more: &str| {
        format!(
            "VIEW view_{round} WITH (bucket = '1h') AS
             SELECT {keys}, count(*) AS n, sum(bytes) AS bytes{more} FROM events GROUP BY {keys}"
        )
    };
    let rule = |rows| {
        format!(
            "RULE rule_{round} AS SELECT ts, tenant,
                 avg(bytes) OVER (PARTITION BY tenant ORDER BY ts ROWS {rows} PRECEDING) AS mean
             FROM events WHERE tenant < 100 QUALIFY mean > 75000"
        )
    };
    let sql = match number % 5 {
        0 => format!("CREATE {}", view("")),
        1 => format!("CREATE {}", rule(9)),
        2 => format!("CREATE OR REPLACE {}", view(&format!(", {} AS more", MEASURES[measure]))),
        3 => format!("CREATE OR REPLACE {}", rule(19)),
        _ => format!("DROP VIEW IF EXISTS view_{0}; DROP RULE IF EXISTS rule_{0}", round - 1),
    };
    Step { sql, view: format!("view_{round}") }
}
