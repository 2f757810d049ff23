//! Picks views that are useful and stay small: keys have few values, and the rest go in sketches.

use std::collections::HashSet;

use cougar_sql::value::DataType;

use super::Draft;
use super::name::{
    AMOUNT_WORDS, ERROR_WORDS, IDENTITY_WORDS, LABEL_WORDS, MESSAGE_WORDS, has_word, unused,
};
use super::profile::Profile;

const MAX_KEY_VALUES: usize = 50;
const MAX_KEY_BYTES: usize = 64;
const MAX_KEYS: usize = 5;
const MAX_NUMBERS: usize = 4;
const MAX_SKETCHES: usize = 6;
/// A longer one is a stack trace.
const MAX_ERROR_BYTES: usize = 1024;

/// Sketches take more room than counts. Every zone's offset is a multiple of a quarter of an hour.
const COUNT_BUCKET: &str = "1m";
const SKETCH_BUCKET: &str = "15m";

const CATEGORY_WORDS: &str = "level lvl severity status code response method action type kind \
    env environment region country gender outcome result priority";
const OPEN_ENDED_WORDS: &str = "id uuid user username client ip addr address email session \
    visitor account url uri path referer referrer agent useragent query msg message error err";
const DURATION_WORDS: &str = "latency duration elapsed took time ms us ns seconds";

const STATIC_FILE: &str =
    r"regexp_extract(path, '(?i)\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|mp4)$')";
const ERROR_LEVELS: &str =
    "'e', 'f', 'err', 'error', 'severe', 'crit', 'critical', 'fatal', 'ftl', 'panic'";

const ACCESS: &str = "\
CREATE VIEW @_traffic WITH (bucket = '1m') AS
SELECT count(*) AS hits,
       approx_count_distinct(client) AS visitors,
       sum(bytes) AS bytes,
       count(*) FILTER (WHERE status >= 500) AS server_errors
FROM @;

CREATE VIEW @_statuses WITH (bucket = '1m') AS
SELECT status, count(*) AS hits, sum(bytes) AS bytes
FROM @ GROUP BY status;

CREATE VIEW @_top WITH (bucket = '15m') AS
SELECT topk(path, 10) FILTER (WHERE STATIC IS NULL) AS top_pages,
       topk(path, 10) FILTER (WHERE STATIC IS NOT NULL) AS top_files,
       topk(url_host(referer), 10) AS top_referrers,
       topk(client, 10) AS top_clients,
       topk(path, 10) FILTER (WHERE status = 404) AS top_not_found
FROM @;

CREATE VIEW @_browsers WITH (bucket = '15m') AS
SELECT browser(agent) AS browser, os(agent) AS os,
       count(*) AS hits, approx_count_distinct(client) AS visitors
FROM @ WHERE is_bot(agent) IS NOT TRUE GROUP BY browser, os;

CREATE VIEW @_bots WITH (bucket = '15m') AS
SELECT count(*) AS hits, sum(bytes) AS bytes,
       topk(coalesce(regexp_extract(agent, 'compatible. ([\\w /.!-]+)'), agent), 10) AS top_bots
FROM @ WHERE is_bot(agent);
";

const SYSLOG_SEVERITIES: &str = "\
CREATE VIEW @_by_severity WITH (bucket = '1m') AS
SELECT severity, count(*) AS events
FROM @ GROUP BY severity;
";

const SYSLOG: &str = "\
CREATE VIEW @_by_app WITH (bucket = '1m') AS
SELECT app, count(*) AS events
FROM @ GROUP BY app;

CREATE VIEW @_top WITH (bucket = '15m') AS
SELECT topk(host, 10) AS top_hosts, topk(message, 10) AS top_messages
FROM @;
";

/// The common log format has no referer and no agent.
fn for_access_log(draft: &Draft) -> String {
    let layout = draft.option("log_format");
    if layout.is_empty() || layout.contains("User-Agent") {
        return ACCESS.into();
    }
    let lines = ACCESS.lines().take_while(|line| !line.contains("@_browsers"));
    Vec::from_iter(lines.filter(|line| !line.contains("referer"))).join("\n")
}

pub(super) fn for_stream(
    stream: &str,
    draft: &Draft,
    columns: &[Profile],
    sample: &str,
) -> Vec<String> {
    match draft.option("format") {
        "access" => {
            return vec![for_access_log(draft).replace('@', stream).replace("STATIC", STATIC_FILE)];
        }
        "syslog" => {
            // The files in /var/log have no priority, and so no severity.
            let has_priority = sample.starts_with('<') || sample.contains("\"<");
            let views = [SYSLOG].into_iter().chain(has_priority.then_some(SYSLOG_SEVERITIES));
            return views.map(|sql| sql.replace('@', stream)).collect();
        }
        _ => {}
    }
    // Rare fields make empty charts, and `time` is every view's own.
    let usual = || columns.iter().filter(|it| it.filled * 4 >= it.rows && it.name != "time");
    let mut keys: Vec<&Profile> = usual().filter(|column| is_key(column)).collect();
    keys.sort_by_key(|key| (key.distinct == 1, !has_word(&key.name, CATEGORY_WORDS)));
    keys.truncate(MAX_KEYS);

    let named = |words| {
        columns.iter().filter(move |it| {
            it.data_type == DataType::Text && it.filled > 0 && has_word(&it.name, words)
        })
    };
    let level = named("level lvl severity").next();
    let is_error = level.map(|it| format!("FILTER (WHERE lower({}) IN ({ERROR_LEVELS}))", it.name));

    let mut numbers: Vec<&Profile> = usual().filter(|column| is_quantity(column)).collect();
    numbers
        .sort_by_key(|it| !has_word(&it.name, AMOUNT_WORDS) && !has_word(&it.name, DURATION_WORDS));
    let mut measures = vec![("count(*)".to_owned(), "events".to_owned())];
    let mut extremes = Vec::from_iter(
        is_error.iter().map(|filter| (format!("count(*) {filter}"), "errors".to_owned())),
    );
    for Profile { name, .. } in numbers.into_iter().take(MAX_NUMBERS) {
        let call = |function: &str| (format!("{function}({name})"), format!("{function}_{name}"));
        if has_word(name, DURATION_WORDS) {
            measures.push(call("avg"));
            extremes.push((format!("approx_quantile({name}, 0.95)"), format!("p95_{name}")));
        } else if has_word(name, AMOUNT_WORDS) {
            measures.push(call("sum"));
        } else {
            measures.extend([call("sum"), call("avg")]);
        }
        extremes.push(call("max"));
    }

    let view =
        |suffix: &str, bucket, key, measures: &[_]| view(stream, suffix, bucket, key, measures);
    let mut views =
        vec![view("totals", COUNT_BUCKET, None, &[measures.clone(), extremes].concat())];
    for Profile { name, .. } in &keys {
        views.push(view(&format!("by_{name}"), COUNT_BUCKET, Some(name), &measures));
    }
    let is_sketched = |it: &&Profile| {
        !keys.iter().any(|key| key.name == it.name)
            && (it.data_type == DataType::Text || it.data_type == DataType::Int && is_identity(it))
    };
    let message = named(MESSAGE_WORDS).max_by_key(|it| it.filled);
    let errors =
        message.zip(is_error).map(|(it, filter)| format!("topk({}, 10) {filter}", it.name));
    let mut sketches = Vec::from_iter(errors.map(|call| (call, "top_error_messages".to_owned())));
    // Messages and errors are what people look for, however rare or varied.
    let telling = message
        .into_iter()
        .chain(named(ERROR_WORDS).filter(|it| it.longest_bytes <= MAX_ERROR_BYTES).take(2));
    let mut sketched: Vec<&Profile> = usual().filter(is_sketched).collect();
    // A list of one value, or of values that never repeat, says little.
    sketched.sort_by_key(|it| it.distinct == 1 || it.distinct == it.filled);
    let mut seen = HashSet::new();
    let sketched = telling.filter(is_sketched).chain(sketched).filter(|it| seen.insert(&it.name));
    for column in sketched.take(MAX_SKETCHES) {
        let name = &column.name;
        sketches.push((format!("topk({name}, 10)"), format!("top_{name}")));
        if is_identity(column) {
            sketches.push((format!("approx_count_distinct({name})"), format!("distinct_{name}")));
        }
    }
    views.extend((!sketches.is_empty()).then(|| view("top", SKETCH_BUCKET, None, &sketches)));
    views
}

/// A sample cannot prove that values are few, so they must repeat, or the name must promise it.
fn is_key(column: &Profile) -> bool {
    let is_category = has_word(&column.name, CATEGORY_WORDS);
    let is_few = column.distinct <= MAX_KEY_VALUES && column.longest_bytes <= MAX_KEY_BYTES;
    let repeats = column.distinct * 4 <= column.filled && !has_word(&column.name, OPEN_ENDED_WORDS);
    match column.data_type {
        DataType::Bool => true,
        DataType::Text => is_few && (is_category || repeats),
        DataType::Int => is_few && is_category && !is_measured(&column.name),
        _ => false,
    }
}

fn is_measured(name: &str) -> bool {
    has_word(name, AMOUNT_WORDS) || has_word(name, DURATION_WORDS)
}

fn is_quantity(column: &Profile) -> bool {
    let names = [CATEGORY_WORDS, LABEL_WORDS, IDENTITY_WORDS];
    column.data_type.is_number()
        && (is_measured(&column.name) || !names.iter().any(|words| has_word(&column.name, words)))
}

fn is_identity(column: &Profile) -> bool {
    has_word(&column.name, IDENTITY_WORDS) && !has_word(&column.name, "agent")
}

fn view(
    stream: &str,
    suffix: &str,
    bucket: &str,
    key: Option<&str>,
    measures: &[(String, String)],
) -> String {
    let mut taken = Vec::from_iter(key.map(str::to_owned));
    let measure = |(call, name): &(String, String)| {
        taken.push(unused(name.clone(), |name| taken.iter().any(|it| it == name)));
        format!("{call} AS {}", taken[taken.len() - 1])
    };
    let items: Vec<_> =
        key.map(str::to_owned).into_iter().chain(measures.iter().map(measure)).collect();
    let grouping = key.map(|key| format!(" GROUP BY {key}")).unwrap_or_default();
    format!(
        "CREATE VIEW {stream}_{suffix} WITH (bucket = '{bucket}') AS\nSELECT {}\nFROM {stream}{grouping};\n",
        items.join(",\n       ")
    )
}
