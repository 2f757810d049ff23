//! Adds up what the partitions report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cougar_aggregator::catalog::Catalog;
use jiff::Timestamp;

use crate::{RejectedLine, StreamReport, TopicReport, ViewReport};

const REJECTS_SHOWN: usize = 100;

/// Where partitions are at different definitions, one with the catalog's describes the stream or view.
pub fn streams(parts: Vec<Vec<StreamReport>>, catalog: &Catalog) -> Vec<StreamReport> {
    let mut by_id = group(parts, |part| part.id);
    let reports = catalog.streams().filter_map(|stream| {
        let parts = by_id.remove(&stream.id)?;
        let sum = |figure: fn(&StreamReport) -> u64| {
            parts.iter().map(figure).fold(0, u64::saturating_add)
        };
        let topic = parts.iter().filter_map(|part| part.topic.clone()).reduce(|all, part| {
            let (lag, problem) = (all.lag.saturating_add(part.lag), all.problem.or(part.problem));
            TopicReport { lag, problem, ..all }
        });
        let mut nulled = BTreeMap::new();
        for (column, count) in parts.iter().flat_map(|part| &part.nulled) {
            *nulled.entry(column.clone()).or_default() += count;
        }
        // A hint is true of the stream if it is of every partition that has events.
        let mut all_hints = parts.iter().filter(|part| part.accepted > 0).map(|part| &part.hints);
        let mut hints = all_hints.next().unwrap_or(&parts.first()?.hints).clone();
        all_hints.for_each(|others| hints.retain(|hint| others.contains(hint)));
        Some(StreamReport {
            topic,
            nulled,
            hints,
            epoch: sum(|part| part.epoch),
            accepted: sum(|part| part.accepted),
            rejected: sum(|part| part.rejected),
            skipped: sum(|part| part.skipped),
            sources: sum(|part| part.sources),
            lag: sum(|part| part.lag),
            ..parts.into_iter().max_by_key(|part| part.sql == stream.sql)?
        })
    });
    reports.collect()
}

pub fn views(parts: Vec<Vec<ViewReport>>, catalog: &Catalog) -> Vec<ViewReport> {
    // A node of release 0.1.0 gives no id, and no view is renamed while there is one.
    let id =
        |it: &ViewReport| catalog.view(&it.name).filter(|_| it.id == 0).map_or(it.id, |it| it.id);
    let mut by_id = group(parts, id);
    let reports = catalog.views().filter_map(|view| {
        let mut parts = by_id.remove(&view.id)?;
        parts.sort_by_key(|part| part.sql != view.sql);
        Some(ViewReport {
            name: view.name.clone(),
            id: view.id,
            ..parts.into_iter().reduce(merge_views)?
        })
    });
    reports.collect()
}

/// Newest first. One partition's stay in the order of its log, whatever its clock did.
pub fn rejects(parts: Vec<Vec<RejectedLine>>) -> Vec<RejectedLine> {
    let mut lines = parts.concat();
    if parts.len() > 1 {
        lines.sort_by_cached_key(|line| Reverse(instant(&line.time)));
    }
    lines.truncate(REJECTS_SHOWN);
    lines
}

fn group<K: Ord, T>(parts: Vec<Vec<T>>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    parts.into_iter().flatten().for_each(|part| groups.entry(key(&part)).or_default().push(part));
    groups
}

fn merge_views(mut all: ViewReport, part: ViewReport) -> ViewReport {
    let both = |a: Option<String>, b: Option<String>| a.into_iter().chain(b);
    let latest = |a, b| both(a, b).max_by_key(|time| instant(time));
    all.complete_from = latest(all.complete_from, part.complete_from);
    all.data_from = both(all.data_from, part.data_from).min_by_key(|time| instant(time));
    all.data_to = latest(all.data_to, part.data_to);
    all.downsampled.extend(part.downsampled);
    all.downsampled.sort_by_key(|tier| (tier.bucket_seconds, Reverse(instant(&tier.before))));
    all.downsampled.dedup_by_key(|tier| tier.bucket_seconds);
    all.truncated += part.truncated;
    all.stored_bytes += part.stored_bytes;
    all.stored_rows += part.stored_rows;
    all.memory_bytes += part.memory_bytes;
    for (same, key) in all.keys.iter_mut().zip(part.keys) {
        same.complete_from = latest(same.complete_from.take(), key.complete_from);
    }
    for measure in part.measures {
        if let Some(same) = all.measures.iter_mut().find(|each| each.name == measure.name) {
            same.complete_from = latest(same.complete_from.take(), measure.complete_from);
        }
    }
    all
}

fn instant(time: &str) -> Option<Timestamp> {
    time.parse().ok()
}

#[cfg(test)]
mod tests {
    use cougar_ingest::format::Formats;
    use serde_json::json;

    use super::*;

    #[test]
    fn nulled_values_add_up_and_a_hint_needs_every_partition_with_events() {
        let catalog = Catalog::default().apply("CREATE STREAM s (a BIGINT)", &Formats);
        let catalog = catalog.unwrap().catalog;
        let part = |accepted: u64, nulled, hints: &[&str]| {
            let report = json!({
                "name": "s", "id": catalog.stream("s").unwrap().id, "epoch": 1, "sql": "",
                "columns": [], "accepted": accepted, "rejected": 0, "skipped": 0, "sources": 0,
                "lag": 0, "nulled": nulled, "hints": hints,
            });
            vec![serde_json::from_value(report).unwrap()]
        };
        let parts = vec![
            part(0, json!({}), &[]),
            part(5, json!({"a": 2}), &["x", "y"]),
            part(5, json!({"a": 1, "b": 4}), &["y"]),
        ];
        let merged = streams(parts, &catalog).remove(0);
        assert_eq!(json!([merged.nulled, merged.hints]), json!([{"a": 3, "b": 4}, ["y"]]));
    }
}
