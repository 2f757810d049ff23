//! What a DELETE, or a backfill's one step, does to a partition. It only notes what is to go: readers of the
//! segments and of the log heed that at once, and the bytes are rewritten later.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::{Catalog, Repair, RepairKind, Replacement};
use cougar_aggregator::erasure::{Deletion, Erasure};
use cougar_aggregator::scan::Gaps;
use cougar_aggregator::span::{Span, SpanSet};
use cougar_checkpoint::Contents;
use cougar_ingest::erase::LogDeletion;

use super::memtables::{Immutable, Memtables};
use super::metadata::{Metadata, ViewMetadata};

/// Where a partition stands when it takes a catalog.
pub(super) struct Site<'a> {
    pub partition: u32,
    /// The end of the last record before the catalog's.
    pub position: u64,
    /// Of the current checkpoint.
    pub contents: &'a Contents,
}

/// `metadata` already has the catalog that brought it.
pub(super) fn carry_out(
    repair: &Repair,
    site: &Site<'_>,
    metadata: &mut Metadata,
    memtables: &mut Memtables,
) {
    let Metadata { catalog, streams, views, deletions, .. } = metadata;
    let Some(stream) = streams.get_mut(&repair.stream) else { return };
    memtables.needs_checkpoint = true;
    let mut replaced = Span::default();
    match &repair.kind {
        RepairKind::Delete(deletion) => {
            note_kept(repair, deletion, catalog, views);
            let (until, deletion) = (site.position, deletion.clone());
            deletions.push(LogDeletion { stream: repair.stream, until, deletion });
            stream.ledger.rejects.clear();
            stream.last_deletion = Some(repair.version);
        }
        RepairKind::Replace(Replacement { span, events_end, .. }) => {
            // Past the last event, the log and the files agree, however far ahead the range ends.
            let logged = stream.time_index.lost_micros(u64::MAX).map(|it| Span::of_micros(it).end);
            let end = events_end.unwrap_or(span.end).max(logged.unwrap_or(span.start));
            replaced = Span { end: end.min(span.end), ..*span };
            stream.missed.insert(replaced);
        }
    }
    for (id, erasure) in repair.erasures() {
        let (Some(view), Some(known)) = (catalog.view_by_id(id), views.get_mut(&id)) else {
            continue;
        };
        // A deleted key must not live on as a label. All partitions must drop a series or none: Prometheus
        // copes with one that starts again, but not with one that falls part of the way.
        if matches!(&repair.kind, RepairKind::Delete(it) if it.micros == Deletion::EVERYTHING.micros)
        {
            known.totals = known.totals.without(&erasure).into();
        }
        known.span = erasure.leaves_of(known.span);
        known.amendments.erase(repair.version, erasure);
        let RepairKind::Replace(Replacement { backfill, partition, span, .. }) = &repair.kind
        else {
            continue;
        };
        let rest = known.span;
        known.replaced.insert(replaced);
        known.change_coverage(|coverage| coverage.fill(*span, rest));
        let staged = site.contents.staged.get(backfill);
        if staged.is_none() && *partition == site.partition {
            tracing::warn!(
                view = view.name,
                "the store has lost what a backfill built; run it again"
            );
            let gaps = Gaps { complete_from: Some(span.end), buckets: SpanSet::default() };
            known.change_coverage(|coverage| coverage.miss_in_view(&gaps));
        }
        for segment in staged.and_then(|it| it.views.get(&id)).into_iter().flatten() {
            known.span = Span::union(known.span, segment.span().in_buckets(view.bucket_seconds));
            memtables.push(id, repair.version, Immutable::Uploaded(segment.clone()));
        }
    }
}

/// A measure that is added to such a view later cannot be filled from the log.
fn note_kept(
    repair: &Repair,
    deletion: &Deletion,
    catalog: &Catalog,
    views: &mut BTreeMap<u64, ViewMetadata>,
) {
    let [first, last] = [deletion.micros.start, deletion.micros.end - 1].map(Span::of_micros);
    for view in catalog.views().filter(|view| view.stream == repair.stream) {
        let Some(known) = views.get_mut(&view.id) else { continue };
        let mut kept = SpanSet::from_iter([first.union(last).intersection(known.span)]);
        // An added key is NULL in history, which is then not erased by it.
        let is_whole =
            |it: &Erasure| it.keys.iter().all(|(key, _)| !known.coverage.keys.contains_key(key));
        let erased = repair.erasures().filter(|(id, it)| *id == view.id && is_whole(it));
        erased.for_each(|(_, erasure)| kept.remove(erasure.span));
        known.kept.extend(kept.iter());
    }
}
