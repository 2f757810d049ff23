//! Makes up SELECTs that have one right answer, and keeps clear of the differences that the manual lists.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cougar,
    /// A view's measures are worked out from the events.
    Postgres,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Int,
    /// Rounding may differ, so nothing is grouped, ordered or filtered by one.
    Float,
    Text,
    Time,
}

use Kind::{Float, Int, Text, Time};

type Columns = Vec<(String, Kind)>;

/// What follows FROM, and the columns in sight.
struct Source {
    sql: String,
    columns: Columns,
}

struct Maker {
    rng: Rng,
    dialect: Dialect,
    aliases: usize,
}

/// With whether its rows come in one order only.
pub fn statement(seed: u64, dialect: Dialect) -> (String, bool) {
    let mut maker = Maker { rng: Rng::with_seed(seed), dialect, aliases: 0 };
    let (sql, kinds) = maker.query(2);
    match maker.rng.bool() && !kinds.contains(&Float) {
        true => (maker.ordered(&sql, kinds.len()), true),
        false => (sql, false),
    }
}

impl Maker {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn exact_kind(&mut self) -> Kind {
        [Int, Int, Text, Text, Time][self.rng.usize(..5)]
    }

    fn aliased<'a>(
        &mut self,
        sql: &str,
        columns: impl IntoIterator<Item = (&'a str, Kind)>,
    ) -> Source {
        self.aliases += 1;
        let alias = format!("t{}", self.aliases);
        let columns = columns.into_iter().map(|(name, kind)| (format!("{alias}.{name}"), kind));
        Source { sql: format!("{sql} {alias}"), columns: columns.collect() }
    }

    fn subquery(&mut self, (sql, kinds): (String, Vec<Kind>)) -> Source {
        let names = Vec::from_iter((0..kinds.len()).map(|place| format!("c{place}")));
        self.aliased(&format!("({sql})"), names.iter().map(String::as_str).zip(kinds))
    }

    /// One of a few rows, so that joins stay small.
    fn small_source(&mut self) -> Source {
        match self.rng.u8(..4) {
            0 => {
                let mut values = self.aliased(
                    "(VALUES (200, 'US'), (404, 'é'), (200, NULL))",
                    [("n", Int), ("s", Text)],
                );
                values.sql += " (n, s)";
                values
            }
            1 => {
                let mut series = self.aliased("generate_series(196, 204, 2)", [("n", Int)]);
                series.sql += " (n)";
                series
            }
            2 => {
                let key = self.pick(&["site", "country"]);
                let sql = format!("SELECT {key} AS c0, count(*) AS c1 FROM traffic GROUP BY 1");
                self.subquery((sql, vec![Text, Int]))
            }
            _ => self.aliased("regions", [("code", Text), ("region", Text), ("weight", Int)]),
        }
    }

    fn source(&mut self, depth: u8) -> Source {
        let keys = [("site", Text), ("country", Text), ("status", Int)];
        let first = match self.rng.u8(..if depth == 0 { 4 } else { 9 }) {
            0 | 1 => self.aliased(
                "traffic",
                keys.into_iter().chain([("time", Time), ("hits", Int), ("volume", Int)]),
            ),
            2 => self.aliased(
                "events",
                keys.into_iter().chain([("ts", Time), ("bytes", Int), ("ms", Float)]),
            ),
            3 => self.small_source(),
            _ => {
                let (mut sql, kinds) = self.query(depth - 1);
                if self.one_in(4) && !kinds.contains(&Float) {
                    sql = self.ordered(&sql, kinds.len());
                }
                self.subquery((sql, kinds))
            }
        };
        self.maybe_joined(first, &["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
    }

    fn maybe_joined(&mut self, left: Source, joins: &[&str]) -> Source {
        let (right, join) = (self.small_source(), self.pick(joins));
        let kind = right.columns[0].1;
        let Some(key) = self.column(&left.columns, kind).filter(|_| self.one_in(3)) else {
            return left;
        };
        let columns = [left.columns, right.columns.clone()].concat();
        let more = if self.one_in(3) {
            format!(" AND {}", self.condition(&columns, 0))
        } else {
            String::new()
        };
        Source {
            sql: format!(
                "{} {join} {} ON {key} = {}{more}",
                left.sql, right.sql, right.columns[0].0
            ),
            columns,
        }
    }

    fn column(&mut self, columns: &Columns, kind: Kind) -> Option<String> {
        let fitting = Vec::from_iter(columns.iter().filter(|column| column.1 == kind));
        self.rng.choice(fitting).map(|column| column.0.clone())
    }

    fn constant(&mut self, kind: Kind) -> String {
        match kind {
            Int => self.pick(&["0", "1", "2", "3", "17", "200", "404", "(-5)"]).into(),
            Float => self.pick(&["0.5", "12.25"]).to_owned() + "::float8",
            Text => {
                self.pick(&["'US'", "'a.example'", "'é'", "'west'", "''", "'C'"]).to_owned()
                    + "::text"
            }
            Time => {
                let (month, day) = (self.rng.u8(3..5), self.rng.u8(1..30));
                format!(
                    "'2026-0{month}-{day:02} {}'::timestamptz",
                    self.pick(&["00:00Z", "05:30Z", "11:07:03Z"])
                )
            }
        }
    }

    fn value(&mut self, columns: &Columns, kind: Kind, depth: u8) -> String {
        if depth == 0 || self.rng.bool() {
            return self.column(columns, kind).unwrap_or_else(|| self.constant(kind));
        }
        // Each of {i}, {f}, {s} and {t} stands for a value of a kind, {=} for one of this kind, and {?} for a condition.
        let general = [
            "coalesce({=}, {=})",
            "(CASE WHEN {?} THEN {=} ELSE {=} END)",
            "(CASE WHEN {?} THEN {=} END)",
        ];
        let own: &[&str] = match kind {
            Int => &[
                "({i} + {i})",
                "({i} - {i})",
                "({i} % 7)",
                "abs({i})",
                "greatest({i}, {i})",
                "nullif({i}, 200)",
                "length({s})",
                "strpos({s}, 'e')",
                "extract(dow FROM {t})::bigint",
                "extract(hour FROM {t} AT TIME ZONE 'America/New_York')::bigint",
                "(floor(extract(epoch FROM {t}) / 7200) * 7200)::bigint",
                "width_bucket({i}::float8, 0, 512, 8)",
                "(SELECT count(*) FROM regions WHERE weight > 1)",
            ],
            Float => &[
                "({f} + {f})",
                "({i} * 0.25::float8)",
                "({i}::float8 / nullif({i}, 0))",
                "sqrt(abs({f}))",
            ],
            Text => &[
                "left({s}, 1)",
                "({s} || {s})",
                "concat({s}, '-', {i})",
                "split_part({s}, '.', 2)",
                "least({s}, {s})",
                "replace({s}, 'e', 'ee')",
                "('#' || left(md5({s}), 2))",
                "to_char({t}, 'Mon IW Dy')",
                "({t} AT TIME ZONE 'Asia/Kolkata')::date::text",
            ],
            Time => &[
                "date_trunc('day', {t})",
                "date_trunc('week', {t})",
                "date_trunc('month', {t})",
                "date_trunc('day', {t}, 'Europe/Paris')",
                "date_bin('6 hours', {t}, '2026-01-01 01:00Z')",
                "({t} + INTERVAL '1 month')",
                "({t} - INTERVAL '36 hours')",
                "(date_trunc('day', {t} AT TIME ZONE 'Asia/Kolkata') AT TIME ZONE 'Asia/Kolkata')",
            ],
        };
        let form = self.pick(&[&general, own].concat());
        self.filled(form, columns, kind, depth - 1)
    }

    fn filled(&mut self, form: &str, columns: &Columns, own: Kind, depth: u8) -> String {
        let mut parts = form.split('{');
        let mut sql = parts.next().unwrap().to_owned();
        for part in parts {
            sql += &match &part[..1] {
                "?" => self.condition(columns, depth),
                "c" => self.constant(own),
                "i" => self.value(columns, Int, depth),
                "f" => self.value(columns, Float, depth),
                "s" => self.value(columns, Text, depth),
                "t" => self.value(columns, Time, depth),
                _ => self.value(columns, own, depth),
            };
            sql += &part[2..];
        }
        sql
    }

    fn condition(&mut self, columns: &Columns, depth: u8) -> String {
        let forms = [
            "({=} >= {c})",
            "({=} < {c})",
            "({=} <> {c})",
            "({=} <= {=})",
            "({=} > {c})",
            "({=} IS NOT NULL)",
            "({=} NOT IN ({c}, {c}))",
            "({=} IS DISTINCT FROM {c})",
            "({s} IN ('US', 'IN', 'é'))",
            "({s} LIKE '%e%')",
            "({i} BETWEEN 2 AND 300)",
            "({s} IN (SELECT code FROM regions))",
            "({s} ~ '^[ab]')",
            "({i} = 200)",
            "({i} NOT IN (SELECT weight FROM regions WHERE code > 'C'))",
            "({?} OR {?})",
            "({?} OR {?})",
            "({?} AND {?})",
            "(NOT {?})",
        ];
        let (form, kind) =
            (self.pick(&forms[..if depth == 0 { 15 } else { 19 }]), self.exact_kind());
        self.filled(form, columns, kind, depth.saturating_sub(1))
    }

    fn maybe(&mut self, before: &str, columns: &Columns, after: &str) -> String {
        if self.one_in(3) {
            format!(" {before} {}{after}", self.condition(columns, 2))
        } else {
            String::new()
        }
    }

    /// Its columns are `c0`, `c1` and so on.
    fn query(&mut self, depth: u8) -> (String, Vec<Kind>) {
        match self.rng.u8(..12) {
            0..3 => self.merged_measures(),
            3..6 => {
                let source = self.source(depth);
                let calls =
                    Vec::from_iter((0..self.rng.u8(1..4)).map(|_| self.aggregate(&source.columns)));
                self.grouped(source, calls)
            }
            6..8 => self.windowed(depth),
            8 => {
                let kinds = [self.exact_kind(), self.exact_kind()];
                let [left, right] = [(); 2].map(|()| self.plain(depth.saturating_sub(1), &kinds).0);
                let operation = self.pick(&["UNION", "INTERSECT", "EXCEPT"]);
                (format!("{left} {operation}{} {right}", self.pick(&["", " ALL"])), kinds.into())
            }
            9 if depth > 0 => {
                let (inner, kinds) = self.query(depth - 1);
                let total = "(SELECT count(*) FROM w)";
                (
                    format!("WITH w AS ({inner}) SELECT c0, {total} AS c1 FROM w"),
                    vec![kinds[0], Int],
                )
            }
            _ => {
                let kinds = [self.exact_kind(), if self.one_in(3) { Float } else { Int }];
                self.plain(depth, &kinds)
            }
        }
    }

    fn plain(&mut self, depth: u8, kinds: &[Kind]) -> (String, Vec<Kind>) {
        let source = self.source(depth);
        let items =
            kinds.iter().map(|kind| (self.value(&source.columns, *kind, 2), *kind)).collect();
        let is_distinct = self.one_in(3) && !kinds.contains(&Float);
        self.select(if is_distinct { "DISTINCT " } else { "" }, items, &source)
    }

    fn select(&mut self, distinct: &str, items: Columns, source: &Source) -> (String, Vec<Kind>) {
        let named = items.iter().enumerate().map(|(place, (sql, _))| format!("{sql} AS c{place}"));
        let (named, filter) =
            (Vec::from_iter(named).join(", "), self.maybe("WHERE", &source.columns, ""));
        (
            format!("SELECT {distinct}{named} FROM {}{filter}", source.sql),
            items.iter().map(|it| it.1).collect(),
        )
    }

    fn aggregate(&mut self, columns: &Columns) -> (String, Kind) {
        let own = self.exact_kind();
        let forms = [
            ("count(*)", Int),
            ("count({=})", Int),
            ("count(DISTINCT {=})", Int),
            ("sum({i})", Int),
            ("sum(DISTINCT {i})", Int),
            ("min({=})", own),
            ("max({=})", own),
            ("avg({i})", Float),
            ("sum({f})", Float),
            ("stddev({i})", Float),
            ("var_pop({i})", Float),
        ];
        let (form, kind) = forms[self.rng.usize(..forms.len())];
        let call = self.filled(form, columns, own, 1) + &self.maybe("FILTER (WHERE", columns, ")");
        // PostgreSQL's sums of integers are NUMERIC.
        (
            if form.starts_with("sum") && kind == Int { format!("({call})::bigint") } else { call },
            kind,
        )
    }

    fn merged_measures(&mut self) -> (String, Vec<Kind>) {
        let is_ours = self.dialect == Dialect::Cougar;
        let keys = [("site", Text), ("country", Text), ("status", Int), ("time", Time)];
        let view = self.aliased(if is_ours { "traffic" } else { "bucketed" }, keys);
        let source = self.maybe_joined(view, &["JOIN", "LEFT JOIN"]);
        let forms = [
            ("MEASURE(hits)", "count(*)", Int),
            ("MEASURE(volume)", "sum(bytes)", Int),
            ("sum(volume)", "sum(bytes)", Int),
            ("MEASURE(people)", "count(DISTINCT person)", Int),
            ("max(largest)", "max(bytes)", Int),
            ("MEASURE(latency)", "avg(ms)", Float),
        ];
        let calls = (0..self.rng.u8(1..4)).map(|_| {
            let (ours, theirs, kind) = forms[self.rng.usize(..forms.len())];
            let call = if is_ours { ours } else { theirs }.to_owned()
                + &self.maybe("FILTER (WHERE", &source.columns, ")");
            (if kind == Int { format!("({call})::bigint") } else { call }, kind)
        });
        let calls = calls.collect();
        self.grouped(source, calls)
    }

    fn grouped(&mut self, source: Source, calls: Columns) -> (String, Vec<Kind>) {
        let kinds = Vec::from_iter((0..self.rng.u8(..3)).map(|_| self.exact_kind()));
        let has_sets = self.one_in(4);
        // PostgreSQL has quirks with constants and repeats in grouping sets, so those get different, plain columns.
        let mut keys = Columns::new();
        for kind in kinds {
            let key = if has_sets {
                self.column(&source.columns, kind)
            } else {
                Some(self.value(&source.columns, kind, 1))
            };
            keys.extend(key.map(|key| (key, kind)).filter(|key| !keys.contains(key)));
        }
        let places = Vec::from_iter((1..=keys.len()).map(|place| place.to_string())).join(", ");
        let names = Vec::from_iter(keys.iter().map(|key| &*key.0)).join(", ");
        let group_by = match (keys.len(), has_sets) {
            (0, _) => String::new(),
            (_, true) => format!(" GROUP BY {} ({names})", self.pick(&["ROLLUP", "CUBE"])),
            _ => format!(" GROUP BY {places}"),
        };
        let having = self.maybe("HAVING", &calls, "");
        let (sql, kinds) = self.select("", [keys, calls].concat(), &source);
        (sql + &group_by + &having, kinds)
    }

    fn windowed(&mut self, depth: u8) -> (String, Vec<Kind>) {
        let (source, kind) = (self.source(depth), self.exact_kind());
        let [part, order, x] = [Text, kind, Int].map(|kind| self.value(&source.columns, kind, 1));
        let direction = self.pick(&["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]);
        let partition =
            if self.rng.bool() { format!("PARTITION BY {part} ") } else { String::new() };
        let by_peers = [
            ("rank()", Int),
            ("dense_rank()", Int),
            ("percent_rank()", Float),
            ("cume_dist()", Float),
            ("count(*)", Int),
            ("sum(X)", Int),
            ("max(X)", Int),
            ("avg(X)", Float),
        ];
        // For these the order has every selected column, so rows that tie cannot be told apart.
        let by_rows = [
            ("row_number()", Int),
            ("ntile(3)", Int),
            ("lag(X)", Int),
            ("lead(X, 2, 0)", Int),
            ("first_value(X)", Int),
            ("last_value(X)", Int),
            ("nth_value(X, 2)", Int),
            ("sum(X)", Int),
            ("min(X)", Int),
        ];
        let ((call, result), rest) = if self.rng.bool() {
            let range = match kind {
                Int => "RANGE BETWEEN 3 PRECEDING AND 200 FOLLOWING",
                Time => "RANGE INTERVAL '2 days' PRECEDING",
                _ => "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
            };
            let frame = self.pick(&["", range, "GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING"]);
            (by_peers[self.rng.usize(..by_peers.len())], format!(" {frame}"))
        } else {
            let frame =
                self.pick(&["", "ROWS 2 PRECEDING", "ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING"]);
            (by_rows[self.rng.usize(..by_rows.len())], format!(", {x}, {part} {frame}"))
        };
        let call = format!(
            "{} OVER ({partition}ORDER BY {order}{direction}{rest})",
            call.replace('X', &x)
        );
        let call = if result == Int { format!("({call})::bigint") } else { call };
        self.select("", vec![(part, Text), (order, kind), (x, Int), (call, result)], &source)
    }

    /// By every column, and perhaps only some of the rows.
    fn ordered(&mut self, sql: &str, width: usize) -> String {
        let mut places = Vec::from_iter(1..=width);
        self.rng.shuffle(&mut places);
        let keys = places
            .iter()
            .map(|place| format!("{place}{}", self.pick(&["", " DESC", " NULLS FIRST"])));
        let keys = Vec::from_iter(keys).join(", ");
        format!(
            "{sql} ORDER BY {keys}{}",
            self.pick(&["", " LIMIT 7", " LIMIT 5 OFFSET 2", " FETCH FIRST 3 ROWS WITH TIES"])
        )
    }
}
