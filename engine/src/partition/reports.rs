//! What a partition's metadata says of its streams and views.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::View;
use cougar_aggregator::downsample::Tiers;
use cougar_checkpoint::{Contents, StoredSegment};
use cougar_ingest::format::hint_for_empty;
use cougar_ingest::ledger::Ledger;
use cougar_sql::value::{MICROS_PER_SECOND, Value};

use super::Metadata;
use crate::reports::*;

pub fn sources(ledger: &Ledger) -> Vec<SourceReport> {
    let reports = ledger.sources.iter().map(|(id, position)| SourceReport {
        id,
        offset: position.offset,
        lag: position.lag(),
        note: position.note,
        updated: time(position.updated_micros),
    });
    let mut sorted = Vec::with_capacity(ledger.sources.len());
    sorted.extend(reports);
    sorted.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    sorted
}

pub fn streams(metadata: &Metadata, epoch: u64) -> Vec<StreamReport> {
    let reports = metadata.catalog.streams().map(|stream| {
        let ledger = &metadata.streams[&stream.id].ledger;
        let nulled = (ledger.nulled.iter())
            .filter_map(|(index, count)| Some((stream.columns.get(*index)?.name.clone(), *count)));
        let empty = ledger.empty.iter().filter(|(_, events)| **events > 0);
        let empty = empty.filter_map(|(index, _)| stream.columns.get(*index));
        let notes = stream.options.get("note").into_iter().flat_map(|note| note.lines());
        StreamReport {
            name: stream.name.clone(),
            id: stream.id,
            epoch,
            sql: stream.sql.clone(),
            columns: stream
                .present_columns()
                .map(|(_, each)| ColumnReport::new(&each.name, each.data_type))
                .collect(),
            accepted: ledger.accepted,
            rejected: ledger.rejected,
            skipped: ledger.skipped,
            nulled: nulled.collect(),
            hints: notes
                .map(Into::into)
                .chain(empty.map(|column| hint_for_empty(stream, column)))
                .collect(),
            sources: ledger.sources.len() as u64,
            lag: ledger.sources.lag(),
            topic: stream.options.get("topic").map(|name| TopicReport {
                name: name.clone(),
                lag: ledger.sources.topic_lag(),
                problem: None,
            }),
        }
    });
    reports.collect()
}

/// `memory` has the bytes of each view's tables, by its id.
pub fn views(
    metadata: &Metadata,
    contents: &Contents,
    memory: &BTreeMap<u64, u64>,
    now_micros: i64,
) -> Vec<ViewReport> {
    let reports = metadata.catalog.views().map(|view| {
        let stored = || contents.views.get(&view.id).into_iter().flatten();
        let mut tiers = view.tiers(now_micros);
        tiers.merge(&metadata.views[&view.id].coverage.tiers);
        stored().for_each(|segment| tiers.merge(&segment.tiers));
        ViewReport {
            stored_bytes: stored().map(StoredSegment::bytes).sum(),
            stored_rows: stored().map(StoredSegment::row_count).sum(),
            memory_bytes: memory.get(&view.id).copied().unwrap_or(0),
            ..view_report(metadata, view, &tiers, now_micros)
        }
    });
    reports.collect()
}

pub fn rejects(ledger: &Ledger) -> Vec<RejectedLine> {
    let lines = ledger.rejects.iter().rev().map(|kept| RejectedLine {
        time: time(kept.arrival_micros),
        source: kept.source.clone(),
        line: kept.reject.line,
        reason: kept.reject.reason.clone(),
        text: kept.reject.text.clone(),
    });
    lines.collect()
}

fn view_report(metadata: &Metadata, view: &View, tiers: &Tiers, now_micros: i64) -> ViewReport {
    let held = &metadata.views[&view.id];
    let at = |second: i64| time(second.saturating_mul(MICROS_PER_SECOND));
    let data = Some(tiers.around(held.span).intersection(view.retained(now_micros)))
        .filter(|data| !data.is_empty());
    let (stream, coverage) = (metadata.catalog.stream_by_id(view.stream), &held.coverage);
    let complete_from = coverage.complete_from(&coverage.of_view());
    let measures = view.measures.iter().map(|measure| MeasureReport {
        name: measure.name.clone(),
        data_type: measure.expr.data_type().to_string(),
        relative_error: view.relative_error(measure),
        complete_from: (coverage.of_measure(view, measure).iter())
            .fold(complete_from, |bound, gaps| bound.max(coverage.complete_from(gaps)))
            .map(at),
    });
    let keys = view.keys.iter().enumerate().map(|(place, key)| ColumnReport {
        complete_from: coverage
            .keys
            .get(&place)
            .and_then(|gaps| coverage.complete_from(gaps))
            .map(at),
        ..ColumnReport::new(&key.name, key.expr.data_type())
    });
    ViewReport {
        name: view.name.clone(),
        id: view.id,
        sql: view.sql.clone(),
        stream: stream.map(|stream| stream.name.clone()).unwrap_or_default(),
        bucket_seconds: view.bucket_seconds,
        retention_seconds: view.retention_seconds,
        downsampled: Vec::from_iter(
            tiers
                .iter()
                .map(|(bucket_seconds, before)| TierReport { bucket_seconds, before: at(before) }),
        ),
        keys: keys.collect(),
        unnest_key: view.unnested_key().map(|place| view.keys[place].name.clone()),
        measures: measures.collect(),
        complete_from: complete_from.map(at),
        data_from: data.map(|data| at(data.start)),
        data_to: data.map(|data| at(data.end)),
        truncated: held.truncated,
        ..ViewReport::default()
    }
}

fn time(micros: i64) -> String {
    Value::Time(micros).to_string()
}
