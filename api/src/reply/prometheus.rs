//! Views as Prometheus text: an answer as gauges, and running totals as counters and histograms.
//!
//! Written by hand because `prometheus-client` cannot pause while the client catches up.

use std::io::{self, Write};

use cougar_aggregator::export::Exported;
use cougar_aggregator::query::Answer;
use cougar_engine::ExportedView;

use super::Pieces;

/// A gauge for each numeric measure, labelled by the `by` columns.
pub(super) async fn write(view: &str, answer: &Answer, out: &mut Pieces) -> io::Result<()> {
    let (keys, measures) = answer.columns().split_at(answer.keys());
    let labels = LabelNames::new(keys.iter().map(|key| &key.name), &[]);
    let mut gauges = Vec::new();
    for (index, measure) in (keys.len()..).zip(measures) {
        if !measure.data_type.is_number() {
            continue;
        }
        let name = unique_name(&format!("cougar_{view}_{}", measure.name), &mut gauges);
        describe(&name, "gauge", (view, &measure.name), out)?;
        for row in answer.rows() {
            let Some(number) = row.values[index].as_f64() else { continue };
            let keys = row.values.iter().map(|key| (!key.is_null()).then(|| key.to_string()));
            let exact = Some(row.values[index].to_string()).filter(|_| number.is_finite());
            sample(&name, &labels.pairs(keys), &exact.unwrap_or_else(|| spell(number)), out)?;
            out.send_if_full().await?;
        }
    }
    Ok(())
}

pub(crate) async fn write_totals(views: &[ExportedView], out: &mut Pieces) -> io::Result<()> {
    let mut families = Vec::new();
    for ExportedView { view, totals, .. } in views {
        let labels = LabelNames::new(view.keys.iter().map(|key| &key.name), &["le", "overflow"]);
        for exported in Vec::from_iter(Exported::all(view)) {
            let (measure, bounds) = (&exported.measure.name, exported.bounds.as_deref());
            let name = unique_name(&format!("cougar_{}_{measure}", view.name), &mut families);
            let (name, kind) =
                if bounds.is_some() { (name, "histogram") } else { (name + "_total", "counter") };
            describe(&name, kind, (&view.name, measure), out)?;
            let (mut series, no_keys, zeros) = (
                Vec::from_iter(totals.of_state(exported.state.id)),
                Vec::new(),
                vec![0.0; exported.width()],
            );
            // Its first events then show as a rise.
            if series.is_empty() && view.keys.is_empty() {
                series.push((Some(&no_keys), &zeros));
            }
            for (keys, numbers) in series {
                let pairs = match keys {
                    Some(keys) => labels.pairs(keys.iter().cloned().chain(std::iter::repeat(None))),
                    None => vec![r#"overflow="true""#.into()],
                };
                match bounds {
                    Some(bounds) => histogram(&name, &pairs, bounds, numbers, out)?,
                    None => sample(&name, &pairs, &spell(numbers[0]), out)?,
                }
                out.send_if_full().await?;
            }
        }
    }
    Ok(())
}

fn histogram(
    name: &str,
    pairs: &[String],
    bounds: &[f64],
    numbers: &[f64],
    out: &mut Pieces,
) -> io::Result<()> {
    let mut count = 0.0;
    for (bound, own) in bounds.iter().chain([&f64::INFINITY]).zip(numbers) {
        count += own;
        let pairs = [pairs, &[format!("le=\"{}\"", spell(*bound))]].concat();
        sample(&format!("{name}_bucket"), &pairs, &spell(count), out)?;
    }
    sample(&format!("{name}_sum"), pairs, &spell(numbers[numbers.len() - 1]), out)?;
    sample(&format!("{name}_count"), pairs, &spell(count), out)
}

fn describe(
    name: &str,
    kind: &str,
    (view, measure): (&str, &str),
    out: &mut Pieces,
) -> io::Result<()> {
    let help = escape(&format!("The measure {measure} of the view {view}."));
    writeln!(out.buffer, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

fn sample(name: &str, pairs: &[String], number: &str, out: &mut Pieces) -> io::Result<()> {
    match pairs {
        [] => writeln!(out.buffer, "{name} {number}"),
        _ => writeln!(out.buffer, "{name}{{{}}} {number}", pairs.join(",")),
    }
}

fn spell(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ => number.to_string(),
    }
}

/// For each key: its label, and the one that marks it as empty.
struct LabelNames(Vec<(String, String)>);

impl LabelNames {
    fn new<'a>(keys: impl Iterator<Item = &'a String>, reserved: &[&str]) -> Self {
        let mut taken = Vec::from_iter(reserved.iter().map(|name| name.to_string()));
        let labels = Vec::from_iter(keys.map(|key| unique_name(key, &mut taken)));
        let with_mark =
            |label: String| (label.clone(), unique_name(&format!("{label}_empty"), &mut taken));
        Self(labels.into_iter().map(with_mark).collect())
    }

    fn pairs(&self, keys: impl Iterator<Item = Option<String>>) -> Vec<String> {
        let mut pairs = Vec::new();
        for ((label, empty_mark), key) in self.0.iter().zip(keys) {
            let text = escape(key.as_deref().unwrap_or_default()).replace('"', "\\\"");
            pairs.push(format!("{label}=\"{text}\""));
            // Prometheus has one blank for NULL and for empty text, and refuses a series twice.
            if key.is_some_and(|key| key.is_empty()) {
                pairs.push(format!("{empty_mark}=\"true\""));
            }
        }
        pairs
    }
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
