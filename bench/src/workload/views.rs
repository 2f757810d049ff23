//! A workload's stream, its views, and the query that goes with each.

use fastrand::Rng;

use super::events::{Domain, User};
use super::{Format, Workload, epoch_seconds};
use crate::query::Query;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// Count, sum and mean by three small keys, each minute
    Counters,
    /// Those, distinct users and the top ten pages by domain, each minute
    Insights,
    /// Count and sum by user, each hour
    Wide,
    /// Count and sum by domain, each hour
    Domains,
}

/// Each column and its type, then what stands in for them in an access log.
const COLUMNS: [[&str; 4]; 10] = [
    ["ts", "TIMESTAMP", "ts", "TIMESTAMP"],
    ["domain", "TEXT", "referer", "TEXT"],
    ["url", "TEXT", "path", "TEXT"],
    ["user_id", "TEXT", "client", "TEXT"],
    ["action", "TEXT", "status", "BIGINT"],
    ["gender", "TEXT", "method", "TEXT"],
    ["age", "BIGINT", "protocol", "TEXT"],
    ["country", "TEXT", "agent", "TEXT"],
    ["bytes", "BIGINT", "bytes", "BIGINT"],
    ["latency_ms", "DOUBLE", "bytes", "BIGINT"],
];

const SUMS: &str = "count(*) AS n, sum({bytes}) AS bytes";
const MEAN: &str = ", avg({latency_ms}) AS mean";
const SKETCHES: &str =
    ", approx_count_distinct({user_id}) AS visitors, topk({url}, 10) AS top_urls";

/// For the views after the first.
const OTHER_KEYS: [&str; 9] = [
    "{domain}",
    "{country}",
    "{action}",
    "{age}, {gender}",
    "{domain}, {action}",
    "{country}, {age}",
    "{action}, {gender}",
    "{action}, {age}",
    "{country}, {action}",
];

impl Workload {
    /// The stream and all its views.
    pub fn sql(&self) -> String {
        self.sql_of_first(self.views)
    }

    /// The stream declares the columns that any view reads, though only the first `views` are made.
    pub(crate) fn sql_of_first(&self, views: u16) -> String {
        let templates: Vec<String> = (0..self.views).map(|index| self.template(index)).collect();
        let is_read = |name| templates.iter().any(|view| view.contains(&format!("{{{name}}}")));
        let mut columns: Vec<String> = (self.columns())
            .filter(|[field, ..]| *field == "ts" || is_read(*field))
            .map(|[_, name, data_type]| format!("{name} {data_type}"))
            .collect();
        columns.dedup();
        let format = match self.format {
            Format::Json | Format::Varied => "json",
            Format::Csv => "csv",
            Format::Access => "access",
        };
        let (columns, views) = (columns.join(", "), self.fill(&templates[..views.into()].concat()));
        format!(
            "CREATE STREAM events ({columns})\nWITH (format = '{format}', time = 'ts');\n{views}"
        )
    }

    /// What a dashboard would ask of the first view once `sent` events are in.
    pub(crate) fn query(&self, number: u64, sent: u64) -> Query {
        let (minutes, step) = match self.view {
            Shape::Counters | Shape::Insights => (15, "1m"),
            Shape::Wide | Shape::Domains => (24 * 60, "1h"),
        };
        let from = epoch_seconds((self.millis_of(sent) / 60_000).saturating_sub(minutes));
        let narrowing = match self.view {
            Shape::Counters => ("by", self.fill("{action}")),
            _ => ("where", self.one_key(number)),
        };
        Query::from([("from", from.to_string()), ("step", step.to_owned()), narrowing])
    }

    /// A condition that picks one of the first view's keys. Each is as likely as the next.
    pub(crate) fn one_key(&self, number: u64) -> String {
        let mut random = Rng::with_seed(number);
        let (user, domain) = (User(random.u32(..self.users)), Domain(random.u32(..self.keys)));
        match (self.view, self.format) {
            (Shape::Wide, Format::Access) => format!("client = '{}'", user.address()),
            (Shape::Wide, _) => format!("user_id = '{user}'"),
            (_, Format::Access) => format!("referer = 'https://{domain}/'"),
            _ => format!("domain = '{domain}'"),
        }
    }

    /// A view, with its columns' names in braces.
    fn template(&self, index: u16) -> String {
        let other = format!("view_{}", index + 1);
        let (name, bucket, keys, measures) = match (index.checked_sub(1), self.view) {
            (Some(index), _) => (
                &*other,
                "1m",
                OTHER_KEYS[usize::from(index) % OTHER_KEYS.len()],
                [SUMS, MEAN].concat(),
            ),
            (_, Shape::Counters) => {
                ("counters", "1m", "{action}, {gender}, {country}", [SUMS, MEAN].concat())
            }
            (_, Shape::Insights) => ("insights", "1m", "{domain}", [SUMS, MEAN, SKETCHES].concat()),
            (_, Shape::Wide) => ("wide", "1h", "{user_id}", SUMS.to_owned()),
            (_, Shape::Domains) => ("domains", "1h", "{domain}", SUMS.to_owned()),
        };
        format!(
            "\nCREATE VIEW {name} WITH (bucket = '{bucket}') AS\n\
             SELECT {keys}, {measures}\nFROM events GROUP BY {keys};\n"
        )
    }

    fn fill(&self, template: &str) -> String {
        let fill_in =
            |text: String, [field, name, _]: [&str; 3]| text.replace(&format!("{{{field}}}"), name);
        self.columns().fold(template.to_owned(), fill_in)
    }

    /// Each field, with its column's name and type in this format.
    fn columns(&self) -> impl Iterator<Item = [&'static str; 3]> {
        COLUMNS.into_iter().map(|[field, data_type, stand_in, its_type]| match self.format {
            Format::Access => [field, stand_in, its_type],
            _ => [field, field, data_type],
        })
    }
}
