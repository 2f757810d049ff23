//! What a node should hold: a list of events, and no log, table or checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use cougar_engine::{Delivery, Node, Service};

use crate::rules::model::Rule;
use crate::tables::{self, Table};

pub const STREAM: &str = "events";
/// Never changes, so it tells which events a checkpoint has.
pub const FIXED_VIEW: &str = "fixed";
/// Each grows with the events, so a bucket that lacks some is never above the truth.
pub const MEASURES: [(&str, &str); 4] = [
    ("n", "count(*)"),
    ("total", "sum(size)"),
    ("largest", "max(size)"),
    ("sizes", "count(DISTINCT size)"),
];

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub second: i64,
    pub key: u8,
    pub size: i64,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub events: Vec<Event>,
    pub bad_lines: u64,
    pub delivery: Delivery,
}

impl Request {
    pub fn body(&self) -> String {
        let has_header = !matches!(&self.delivery, Delivery::Source(range) if range.offset > 0);
        // Not the stream's order, so that a source whose header was forgotten is misread.
        let header = if has_header { "size,k,ts\n" } else { "" };
        let line = |Event { second, key, size }: &Event| format!("{size},{key},{second}\n");
        let lines = String::from_iter(self.events.iter().map(line));
        format!("{header}{lines}{}", "1,1,never\n".repeat(self.bad_lines as usize))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    New,
    Duplicate,
    Misplaced { offset: u64 },
}

#[derive(Debug, Clone, Default)]
pub struct View {
    pub measures: BTreeSet<&'static str>,
    pub retention_seconds: Option<i64>,
    /// The latest that a `complete_from` may be because the log lacked events.
    pub backfilled_until: Option<i64>,
    /// The same, because a shorter retention let them go.
    pub expired_until: Option<i64>,
    /// Its history before this is what the log had, and not what a backfill has made of that.
    pub unrepaired_until: Option<i64>,
    /// It has gained a second key.
    pub is_split: bool,
    /// It keeps only hours, after an hour.
    pub is_downsampled: bool,
}

impl View {
    pub fn sql(&self, name: &str) -> String {
        let measures = MEASURES.iter().filter(|(name, _)| self.measures.contains(name));
        let measures =
            String::from_iter(measures.map(|(name, call)| format!(", {call} AS {name}")));
        let retention = self.retention_seconds.map(|kept| format!("retention = '{kept}s'"));
        let downsample = self.is_downsampled.then(|| "downsample = '1h after 1h'".into());
        let options = Vec::from_iter(retention.into_iter().chain(downsample)).join(", ");
        let options = if options.is_empty() { options } else { format!("WITH ({options})") };
        let keys = if self.is_split { "k, size" } else { "k" };
        format!(
            "CREATE OR REPLACE VIEW {name} {options} AS SELECT k{measures} FROM {STREAM} GROUP BY {keys}"
        )
    }

    /// Retention drops whole buckets, of the width that they have at that age.
    pub fn retained_from(&self, now: i64) -> i64 {
        self.retention_seconds.map_or(0, |kept| {
            let width = if kept > 3_600 { self.widest() } else { 60 };
            (now - kept) / width * width
        })
    }

    /// The width of its widest buckets.
    pub fn widest(&self) -> i64 {
        if self.is_downsampled { 3_600 } else { 60 }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Model {
    pub events: Vec<Event>,
    /// Those as repairs have left them.
    pub counted: Vec<Event>,
    /// The version of the catalog that last amended the fixed view.
    pub amended: u64,
    /// The end of the latest range that a backfill has replaced.
    pub replaced_until: Option<i64>,
    pub sources: BTreeMap<String, u64>,
    pub views: BTreeMap<String, View>,
    pub rules: BTreeMap<&'static str, Rule>,
    pub table: Option<Table>,
    /// How many of the events came before the present log.
    pub before_log: usize,
    rejected: u64,
    /// When each idempotency key counted, in seconds.
    keys: BTreeMap<String, i64>,
}

/// A row's step and key, and its measures in the order of [`MEASURES`].
pub type Rows = BTreeMap<(i64, u8), [i64; 4]>;

impl Model {
    pub fn ingest(&mut self, request: &Request, now_second: i64) -> Verdict {
        match &request.delivery {
            Delivery::AtLeastOnce => {}
            Delivery::IdempotencyKey(key) => {
                if self.keys.get(key).is_some_and(|counted| now_second - counted <= 86_400) {
                    return Verdict::Duplicate;
                }
                self.keys.insert(key.clone(), now_second);
            }
            Delivery::Source(range) => {
                let offset = self.sources.get(&range.id).copied().unwrap_or(0);
                let end = range.offset + request.body().len() as u64;
                if end <= offset {
                    return Verdict::Duplicate;
                } else if range.offset != offset {
                    return Verdict::Misplaced { offset };
                }
                self.sources.insert(range.id.clone(), end);
            }
        }
        self.table.iter_mut().for_each(|table| table.join(&request.events));
        self.events.extend(&request.events);
        self.counted.extend(&request.events);
        self.rejected += request.bad_lines;
        Verdict::New
    }

    pub fn on_a_new_log(self) -> Self {
        Self { before_log: self.events.len(), ..self }
    }

    pub fn rows(&self, from_second: i64, step_seconds: i64) -> Rows {
        let mut groups = BTreeMap::<_, Vec<i64>>::new();
        for event in self.counted.iter().filter(|event| event.second >= from_second) {
            let step = event.second - event.second % step_seconds;
            groups.entry((step, event.key)).or_default().push(event.size);
        }
        let measures = |sizes: Vec<i64>| {
            let distinct = BTreeSet::from_iter(&sizes);
            let largest = **distinct.last().unwrap();
            [sizes.len() as i64, sizes.iter().sum(), largest, distinct.len() as i64]
        };
        groups.into_iter().map(|(group, sizes)| (group, measures(sizes))).collect()
    }

    pub fn outline(&self) -> Outline {
        let view = |view: &View| {
            let changes = [("split", view.is_split), ("downsampled", view.is_downsampled)];
            let changes = changes.iter().filter(|(_, is_so)| *is_so).map(|(word, _)| word);
            (
                view.retention_seconds,
                view.measures.iter().chain(changes).map(|name| name.to_string()).collect(),
            )
        };
        let views = self.views.iter().map(|(name, each)| (name.clone(), view(each)));
        let over_rules = (self.rules.values())
            .map(|rule| (rule.view_name(), (None, ["n", "total"].map(String::from).into())));
        let joined =
            self.table.iter().map(|_| (tables::VIEW.into(), (None, ["total".into()].into())));
        Outline {
            amended: self.amended,
            factors: self.table.iter().flat_map(|table| table.factors.clone()).collect(),
            lines: (self.events.len() as u64, self.rejected),
            sources: self.sources.clone(),
            views: views.chain(over_rules).chain(joined).collect(),
            rules: self.rules.values().map(Rule::sql).collect(),
        }
    }
}

/// All that can be seen without reading a view. It is enough to tell one moment from another.
#[derive(Debug, PartialEq, Eq)]
pub struct Outline {
    /// Accepted and rejected.
    lines: (u64, u64),
    sources: BTreeMap<String, u64>,
    views: BTreeMap<String, (Option<i64>, BTreeSet<String>)>,
    /// What follows the name in each definition.
    rules: BTreeSet<String>,
    factors: BTreeMap<u8, i64>,
    amended: u64,
}

impl Outline {
    pub fn of(node: &Node) -> Self {
        let stream = node.streams().unwrap().into_iter().find(|stream| stream.name == STREAM);
        let (sources, rules) = (node.sources(STREAM), node.rules().unwrap());
        let views = node.views().unwrap().into_iter().map(|view| {
            let changes = [
                ("split", view.sql.ends_with("k, size")),
                ("downsampled", view.sql.contains("downsample")),
            ];
            let changes =
                changes.into_iter().filter(|(_, is_so)| *is_so).map(|(word, _)| word.into());
            let measures =
                view.measures.into_iter().map(|measure| measure.name).chain(changes).collect();
            (view.name, (view.retention_seconds, measures))
        });
        Self {
            amended: node.catalog().view(FIXED_VIEW).map_or(0, |view| view.lineage.amended),
            factors: Table::factors_of(node),
            lines: stream.map_or((0, 0), |stream| (stream.accepted, stream.rejected)),
            sources: sources.into_iter().flatten().map(|it| (it.id, it.offset)).collect(),
            views: views.collect(),
            rules: rules.iter().map(|it| it.sql[it.sql.find("WITH").unwrap()..].into()).collect(),
        }
    }
}
