//! The data that one catalog keeps and a later one does not, as a sentence for each piece.

use std::collections::BTreeSet;

use cougar_sql::value::DataType;

use super::table::rows_in_words;
use super::{Catalog, Named, View};
use crate::downsample::Downsample;

pub(super) fn between(before: &Catalog, after: &Catalog) -> Vec<String> {
    let mut losses = Vec::new();
    for old in before.streams() {
        let Some(new) = after.stream_by_id(old.id) else {
            losses.push(match before.rule(&old.name) {
                Some(_) => format!("dropping rule {} deletes its windows and its rows", old.name),
                None => format!(
                    "dropping stream {} deletes its events and its sources' positions",
                    old.name
                ),
            });
            continue;
        };
        for (_, column) in
            old.present_columns().filter(|(index, _)| new.columns[*index].is_dropped())
        {
            losses.push(format!(
                "dropping column {} of stream {} hides its values in the log from SELECT and new views",
                column.name, old.name
            ));
        }
        if let Some(time) = new.time.filter(|time| old.time != Some(*time)) {
            losses.push(format!(
                "the earlier events of stream {} keep the time that they were dated by, and SELECT and \
                 DELETE take that for their {}",
                old.name, new.columns[time].name
            ));
        }
        for repair in after.repairs_after(before.version).filter(|repair| repair.stream == old.id) {
            let views = repair.erasures().filter_map(|(id, _)| after.view_by_id(id));
            let views = String::from_iter(views.map(|view| format!(", view {}", view.name)));
            losses.push(format!(
                "deleting from stream {} erases the events that match from the log{views}, and all of its \
                 rejected lines",
                old.name
            ));
        }
    }
    for old in before.views() {
        match after.view_by_id(old.id) {
            Some(new) => losses.extend(within_view(old, new)),
            None => losses.push(format!("dropping view {} deletes all of its history", old.name)),
        }
    }
    losses
}

/// Rows that go with their table, or that CREATE OR REPLACE has `emptied` it of. A DELETE names its own.
pub(super) fn of_tables(before: &Catalog, after: &Catalog, emptied: &BTreeSet<u64>) -> Vec<String> {
    let losses = before.rows.iter().filter_map(|(id, old)| {
        let name = &old.table().name;
        let lost = match after.rows.get(id) {
            Some(new) => emptied.contains(id).then(|| old.keys_lacking_in(new))?,
            None => old.len(),
        };
        let verb = if after.table(name).is_some() { "replacing" } else { "dropping" };
        (lost > 0).then(|| format!("{verb} table {name} deletes {}", rows_in_words(lost)))
    });
    losses.collect()
}

fn within_view(old: &View, new: &View) -> Vec<String> {
    let gone = |index: &usize| new.states.iter().all(|state| state.id != old.states[*index].id);
    let mut losses: Vec<String> = (old.measures.iter())
        .filter(|measure| measure.expr.columns().iter().any(gone))
        .map(|measure| {
            format!("view {} loses the history of its measure {}", old.name, measure.name)
        })
        .collect();
    let is_double = |key: &Named| key.expr.data_type() == DataType::Float;
    let mut keys = old.keys.iter().zip(&new.keys);
    if keys.any(|(old, new)| is_double(new) && !is_double(old))
        || !new.lineage.widened.is_subset(&old.lineage.widened)
    {
        losses.push(format!(
            "view {} no longer tells apart whole numbers beyond 2^53, such as long ids",
            old.name
        ));
    }
    let was = old.retention_seconds;
    if let Some(kept) = new.retention_seconds.filter(|kept| was.is_none_or(|was| *kept < was)) {
        let (kept, was) = (in_words(kept), was.map_or("forever".into(), in_words));
        losses.push(format!(
            "view {} loses all history older than {kept} (its retention was {was})",
            old.name
        ));
    }
    for &Downsample { bucket_seconds, after_seconds } in &new.downsample {
        let is_implied = |it: &Downsample| {
            it.bucket_seconds % bucket_seconds == 0 && it.after_seconds <= after_seconds
        };
        if !old.downsample.iter().any(is_implied) {
            let (width, age) = (in_words(bucket_seconds), in_words(after_seconds));
            losses.push(format!(
                "view {} keeps only buckets of {width} in history older than {age}",
                old.name
            ));
        }
    }
    losses
}

/// Spelt out, so that someone who meant `12m` as months sees minutes.
fn in_words(seconds: i64) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds % length == 0).unwrap_or((1, "second"));
    format!("{} {unit}{}", seconds / length, if seconds == length { "" } else { "s" })
}
