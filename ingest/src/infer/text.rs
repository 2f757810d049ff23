//! Patterns for the logs that no format reads by itself.

use cougar_aggregator::catalog::StreamColumn;
use cougar_sql::value::DataType;

use super::name::{sql_name, unused};
use super::{Draft, MAX_COLUMNS, Sample, fits};

const TIME: &str = concat!(
    r"\[?(?P<ts>(?:\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/. ]\w{2,3}[-/. ]\d{4})[T :]\d\d?:\d\d:\d\d",
    r"(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?|\w{3} \w{3} [ \d]\d [\d:.]{8,} \d{4})\]?[\s:|-]+",
);
const LEVEL: &str = concat!(
    r"\[?(?P<level>(?i:trace|debug|info|notice|warn|warning|error|crit|critical|fatal))\b\]?",
    r"[\s:|-]*",
);
/// A thread, process or logger, as in `[main] INFO`, `app.db - INFO` and `production.INFO`.
const BEFORE_LEVEL: &str = r"(?:[\[#][^\]]*\] +|[^ ]+ - |[a-z]+\.)??";
/// Ruby's `I, ` or a few words, with no delimiter that would make the line a table's row.
const BEFORE_TIME: &str = r"(?:[A-Z], |[^,;|\t]{1,64}? )";

/// A time, perhaps a level, and a message: how most programs' own logs look.
pub(super) fn timed_lines(sample: Sample) -> Option<Draft> {
    // Unicode's digits and letters would make the pattern many times larger, and slower.
    let [time, level] = [TIME, LEVEL].map(|part| format!("(?-u:{part})"));
    let time_first = format!("{time}(?:{BEFORE_LEVEL}{level})?");
    let starts =
        [time_first.clone(), format!("{level}{time}"), format!("{BEFORE_TIME}{time_first}")];
    let draft = |start| regex(&format!("^{start}(?P<message>.*)$"), &["ts", "level", "message"]);
    starts.into_iter().map(draft).find(|draft| fits(draft, sample))
}

pub(super) fn any_lines(sample: Sample) -> Draft {
    timed_lines(sample).unwrap_or_else(|| {
        let note = "No known format fits. Add named groups to the pattern for more columns.";
        Draft { notes: vec![note.into()], ..regex("^(?P<message>.*)$", &["message"]) }
    })
}

/// The logs of IIS and CloudFront, which name their fields in a comment.
pub(super) fn w3c_extended(sample: Sample) -> Option<Draft> {
    let mut lines = sample.text.trim_start_matches('\u{feff}').lines();
    let mut comments = lines.clone().take_while(|line| line.starts_with('#'));
    let fields = comments.find_map(|line| line.strip_prefix("#Fields: date time "))?;
    let gap = if lines.find(|line| !line.starts_with('#'))?.contains('\t') { r"\t" } else { " " };
    let (mut names, mut pattern) = (vec!["ts".to_owned()], format!(r"^(?P<ts>[\d-]+{gap}[\d:.]+)"));
    for field in fields.split_whitespace().take(MAX_COLUMNS - 1) {
        let name = unused(sql_name(field), |name| names.iter().any(|taken| taken == name));
        pattern += &format!("{gap}(?:-|(?P<{name}>[^{gap}]*))");
        names.push(name);
    }
    // The standard has all times in UTC.
    Some(regex(&format!("{pattern}(?:{gap}|$)"), &names).with("timezone", "UTC"))
}

fn regex(pattern: &str, groups: &[impl ToString]) -> Draft {
    let column = |name| StreamColumn { name, data_type: DataType::Text, from: None };
    let columns = groups.iter().map(ToString::to_string).map(column).collect();
    Draft { columns, ..Draft::new("regex").with("pattern", pattern) }
}
