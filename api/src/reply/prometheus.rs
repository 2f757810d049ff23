//! An answer as Prometheus gauges, one for each numeric measure, labelled by the `by` columns.
//!
//! Written by hand because `prometheus-client` cannot pause while the client catches up.

use std::io::{self, Write};

use cougar_aggregator::query::Answer;
use cougar_sql::value::Value;

use super::Pieces;

pub(super) async fn write(view: &str, answer: &Answer, out: &mut Pieces) -> io::Result<()> {
    let (keys, measures) = answer.columns().split_at(answer.keys());
    let mut taken = Vec::new();
    let mut label = |name: &str| unique_name(name, &mut taken);
    let labels: Vec<_> = keys.iter().map(|key| label(&key.name)).collect();
    let empty_marks: Vec<_> = labels.iter().map(|name| label(&format!("{name}_empty"))).collect();
    let mut gauges = Vec::new();
    for (index, measure) in (keys.len()..).zip(measures) {
        if !measure.data_type.is_number() {
            continue;
        }
        let name = unique_name(&format!("cougar_{view}_{}", measure.name), &mut gauges);
        let help = escape(&format!("The measure {} of the view {view}.", measure.name));
        writeln!(out.buffer, "# HELP {name} {help}\n# TYPE {name} gauge")?;
        for row in answer.rows().filter(|row| !row.values[index].is_null()) {
            let mut pairs = Vec::new();
            for ((label, empty_mark), key) in labels.iter().zip(&empty_marks).zip(row.values) {
                let text = escape(&key.to_string()).replace('"', "\\\"");
                pairs.push(format!("{label}=\"{text}\""));
                // Prometheus has one blank for NULL and for empty text, and refuses a series twice.
                if text.is_empty() && !key.is_null() {
                    pairs.push(format!("{empty_mark}=\"true\""));
                }
            }
            out.buffer.extend(name.as_bytes());
            if !pairs.is_empty() {
                write!(out.buffer, "{{{}}}", pairs.join(","))?;
            }
            match row.values[index] {
                Value::Float(f64::INFINITY) => writeln!(out.buffer, " +Inf")?,
                Value::Float(f64::NEG_INFINITY) => writeln!(out.buffer, " -Inf")?,
                ref value => writeln!(out.buffer, " {value}")?,
            }
            out.send_if_full().await?;
        }
    }
    Ok(())
}

/// `wanted` in the characters that Prometheus allows, and different from every name in `taken`.
fn unique_name(wanted: &str, taken: &mut Vec<String>) -> String {
    let mut name = wanted.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    // Names that start with two underscores are Prometheus's own.
    if name.is_empty() || name.starts_with("__") || name.starts_with(char::is_numeric) {
        name.insert_str(0, "key_");
    }
    while taken.contains(&name) {
        name.push('_');
    }
    taken.push(name.clone());
    name
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::unique_name;

    #[test]
    fn any_column_gets_a_valid_name_of_its_own() {
        let mut taken = Vec::new();
        let names = ["a b", "a-b", "2xx", "__name__"].map(|name| unique_name(name, &mut taken));
        assert_eq!(names, ["a_b", "a_b_", "key_2xx", "key___name__"]);
    }
}
