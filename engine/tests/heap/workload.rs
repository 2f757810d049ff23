//! Definitions and bodies, drawn at random.

use std::fmt::Write;

use fastrand::Rng;

/// What keeps a seed quick: values decoded, and rows added to views.
const MAX_CELLS: usize = 3_000_000;
const MAX_VIEW_ROWS: usize = 700_000;
const MAX_BODY_BYTES: usize = 1 << 20;
/// A checkpoint falls between two requests, so what one of them adds to the views must fit in memory.
const MAX_NEW_KEY_BYTES: usize = 3 << 20;

const MEASURES: [&str; 7] = [
    "sum(length(k) + v)",
    "max(k)",
    "avg(c0)",
    "count(DISTINCT v % 50)",
    "approx_count_distinct(k)",
    "topk(substr(k, 1, 3), 3)",
    "approx_quantile(v, 0.5)",
];

#[derive(Debug)]
pub struct Workload {
    pub streams: usize,
    pub senders: usize,
    pub requests: usize,
    pub rows: usize,
    /// Of each stream.
    pub views: usize,
    /// Each line fills one of them.
    sparse_columns: usize,
    key_bytes: usize,
    keys: u64,
}

impl Workload {
    pub fn draw(random: &mut Rng) -> Self {
        let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
        let (streams, senders, views) = (pick(&[1, 1, 3]), pick(&[6, 24, 40]), pick(&[1, 6, 100]));
        let (sparse_columns, key_bytes) = (pick(&[1, 1, 40, 400]), pick(&[8, 8, 200, 4_000]));
        let keys = pick(&[3, 200, usize::MAX]);
        let all_rows = (MAX_CELLS / (sparse_columns + 30)).min(MAX_VIEW_ROWS / views);
        let mut rows = (all_rows / senders).min(MAX_BODY_BYTES / (key_bytes + 50));
        if keys > 3 {
            rows = rows.min(MAX_NEW_KEY_BYTES / views / (key_bytes + 50));
        }
        let requests = (all_rows / senders / rows).min(3);
        Self {
            streams,
            senders,
            requests,
            rows,
            views,
            sparse_columns,
            key_bytes,
            keys: keys as u64,
        }
    }

    /// Stream `sN` has the views `sN_0` and so on, and `s0` the rule `r`.
    pub fn definitions(&self, random: &mut Rng) -> String {
        let columns = String::from_iter((0..self.sparse_columns).map(|n| format!(", c{n} DOUBLE")));
        let mut sql = String::new();
        for stream in 0..self.streams {
            sql += &format!(
                "CREATE STREAM s{stream} (ts TIMESTAMP, k TEXT, v BIGINT{columns}) WITH (time = 'ts');"
            );
            sql.extend((0..self.views).map(|n| view(random, &format!("s{stream}_{n}"), stream)));
        }
        sql + "CREATE RULE r AS SELECT ts, k, v FROM s0 WHERE v % 20 = 0"
    }

    pub fn body(&self, random: &mut Rng) -> String {
        let mut body = String::new();
        for _ in 0..self.rows {
            let mut letters = Rng::with_seed(random.u64(..self.keys));
            let words = (0..self.key_bytes / 8).map(|_| format!("{:08x}", letters.u32(..)));
            let (key, value) = (String::from_iter(words), random.u32(..1_000));
            let column = random.usize(..self.sparse_columns);
            writeln!(body, r#"{{"ts":1772323200,"k":"{key}","v":{value},"c{column}":0.5}}"#)
                .unwrap();
        }
        body
    }
}

/// It counts every event of the stream as `n`.
pub fn view(random: &mut Rng, name: &str, stream: usize) -> String {
    let key = random.choice(["k", "k", "substr(k, 1, 2)", "v % 7"]).unwrap();
    let measure = random.choice(MEASURES).unwrap();
    format!(
        "CREATE VIEW {name} AS SELECT {key} AS g, count(*) AS n, {measure} AS m FROM s{stream} GROUP BY g;"
    )
}
