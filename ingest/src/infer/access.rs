//! Finds an access log's layout from the words before its time and the fields after its size.

use std::sync::LazyLock;

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::value::DataType;
use regex::Regex;

use super::detect::lines;
use super::{Draft, Sample, fits};

const MIDDLE: &str = r#"%l %u %t "%r" %>s %b"#;
const REFERER_AND_AGENT: [&str; 2] = [r#""%{Referer}i""#, r#""%{User-Agent}i""#];
/// Behind proxies, the list of addresses that a request came through stands for its client.
const FORWARDED: &str = "%{X-Forwarded-For}i";
const MAX_EXTRA_FIELDS: usize = 32;

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// What comes before the ident and the user, and what comes after the size.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r#"^(.*?) (?:- .*?|\S+ \S+) \[\d\d/\w{3}/\d{4}:[^\]]*\] "(?:[^"\\]|\\.)*" \S+ \S+(.*)$"#)
});
static FIELD: LazyLock<Regex> = LazyLock::new(|| fixed(r#""(?:[^"\\]|\\.)*"|\S+"#));

pub(super) fn detect(sample: Sample) -> Option<Draft> {
    let parts = lines(sample.head()).take(200).filter_map(|line| LINE.captures(line));
    let (starts, ends): (Vec<&str>, Vec<Vec<&str>>) = parts
        .map(|it| it.extract::<2>().1)
        .map(|[start, end]| (start, FIELD.find_iter(end).map(|it| it.as_str()).collect()))
        .unzip();
    let mut draft = Draft::new("access");
    let start = layout_of_start(&starts, &mut draft)?;
    let (fields, read) = layout_of_end(&ends);
    let layout = |fields: &[String]| [&[format!("{start} {MIDDLE}")], fields].concat().join(" ");
    if let Some(example) = ends.iter().max_by_key(|end| end.len()).filter(|end| end.len() > read) {
        draft.notes.push(format!(
            "The lines end in fields that are not read, such as {:.80}. To read them, name them in \
             log_format = '{}'.",
            example[read..].join(" "),
            layout(&fields)
        ));
    }
    let is_name = |it: &&&str| !it.contains(':') || it.parse::<std::net::IpAddr>().is_ok();
    if let Some(odd) = starts.iter().find(|it| !is_name(it)).filter(|_| start == "%h") {
        draft.notes.push(format!("All of {odd:.80} is taken for the client."));
    }
    let referers = ends.iter().filter_map(|end| end.get(read.checked_sub(2)?));
    if let Some(odd) = referers.into_iter().find(|it| it.starts_with("\"Mozilla/")) {
        draft
            .notes
            .push(format!("{odd:.80} is taken for a referer. Check the order in log_format."));
        draft = draft.with("log_format", &layout(&fields[..read]));
    }
    if start != "%h" || read > 2 {
        draft = draft.with("log_format", &layout(&fields[..read]));
    }
    fits(&draft, sample).then_some(draft)
}

/// A layout with a list of addresses has a `client` only if its columns are named.
pub(super) fn name_the_client(draft: &mut Draft) -> Result<(), String> {
    if draft.option("log_format").contains(FORWARDED) {
        draft.columns = draft.stream()?.columns;
        draft.columns.push(StreamColumn {
            name: "client".into(),
            data_type: DataType::Text,
            from: None,
        });
    }
    Ok(())
}

/// The client is last, unless it starts a list.
fn layout_of_start(starts: &[&str], draft: &mut Draft) -> Option<String> {
    let before_client = |start: &&str| {
        start
            .split_whitespace()
            .position(|it| it.ends_with(','))
            .unwrap_or_else(|| start.split_whitespace().count().saturating_sub(1))
    };
    let client = if starts.iter().any(|start| start.contains(',')) { FORWARDED } else { "%h" };
    if starts.iter().all(|start| start.starts_with('"') && start.ends_with('"')) {
        return Some(format!("\"{FORWARDED}\"")).filter(|_| !starts.is_empty());
    }
    Some(match usual(starts.iter().map(before_client))? {
        0 => client.into(),
        // Debian's layout for virtual hosts, and the same without the port.
        1 if starts.iter().all(|it| it.split(' ').next().is_some_and(has_port)) => {
            format!("%v:%p {client}")
        }
        1 if starts.iter().all(|it| {
            it.split(' ').next().is_some_and(|it| it.parse::<std::net::IpAddr>().is_err())
        }) =>
        {
            format!("%v {client}")
        }
        1 if starts.iter().all(|it| it.rsplit(' ').next().is_some_and(is_host_name)) => {
            format!("{client} %v")
        }
        words => {
            let example = starts.iter().find(|start| before_client(start) == words)?;
            draft.notes.push(format!(
                "Each line has words before its client, as in {example:.80}. Only the last is taken \
                 for the client."
            ));
            *draft = draft.clone().with("unwrap", &format!(r"^(?:\S+ +){{{words}}}"));
            client.into()
        }
    })
}

fn is_host_name(word: &str) -> bool {
    word.contains('.') && word.ends_with(char::is_alphabetic)
}

fn has_port(host: &str) -> bool {
    host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// The fields after the size, and how many of them lead up to and include the referer and the agent.
fn layout_of_end(ends: &[Vec<&str>]) -> (Vec<String>, usize) {
    let count = usual(ends.iter().map(Vec::len)).unwrap_or(0).min(MAX_EXTRA_FIELDS);
    let mostly = |index: usize, fits: fn(&str) -> bool| {
        let values = ends.iter().filter_map(|end| end.get(index));
        values.clone().filter(|it| fits(it)).count() * 2 > values.count()
    };
    let is_quoted = |index| mostly(index, |it| it.starts_with('"'));
    let is_url = |it: &str| matches!(it, "\"-\"" | "\"\"") || it.contains("://");
    let pairs = || (0..count.saturating_sub(1)).filter(|at| is_quoted(*at) && is_quoted(at + 1));
    let is_agent = |it: &str| !it.starts_with("\"http");
    let fitting = pairs().find(|at| mostly(*at, is_url) && mostly(at + 1, is_agent));
    let referer = fitting.or_else(|| pairs().next());
    let field =
        |index: usize| match referer.and_then(|at| REFERER_AND_AGENT.get(index.checked_sub(at)?)) {
            Some(known) => known.to_string(),
            None if is_quoted(index) => format!("\"%{{field_{}}}n\"", index + 1),
            None => format!("%{{field_{}}}n", index + 1),
        };
    ((0..count).map(field).collect(), referer.map_or(0, |at| at + 2))
}

fn usual(counts: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    counts.get(counts.len() / 2).copied()
}
