//! What a DELETE, or a backfill's one step, does to a partition. It only notes what is to go: readers of the
//! segments and of the log heed that at once, and the bytes are rewritten later.

use cougar_aggregator::catalog::{Repair, RepairKind, Replacement};
use cougar_aggregator::scan::Gaps;
use cougar_aggregator::span::{Span, SpanSet};
use cougar_checkpoint::Contents;
use cougar_ingest::erase::LogDeletion;

use super::memtables::{Immutable, Memtables};
use super::metadata::Metadata;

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
    match &repair.kind {
        RepairKind::Delete(deletion) => {
            let (until, deletion) = (site.position, deletion.clone());
            deletions.push(LogDeletion { stream: repair.stream, until, deletion });
            stream.ledger.rejects.clear();
        }
        RepairKind::Replace(replacement) => stream.missed.insert(replacement.span),
    }
    for (id, erasure) in repair.erasures() {
        let (Some(view), Some(known)) = (catalog.view_by_id(id), views.get_mut(&id)) else {
            continue;
        };
        known.span = erasure.leaves_of(known.span);
        known.amendments.erase(repair.version, erasure);
        let RepairKind::Replace(Replacement { backfill, partition, span }) = &repair.kind else {
            continue;
        };
        let rest = known.span;
        known.replaced.insert(*span);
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
