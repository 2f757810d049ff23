//! All of a view's data at one position in the log.

use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_aggregator::scan::Coverage;
use cougar_aggregator::segment::{Amender, Source};
use cougar_checkpoint::{Contents, StoredSegment};

use super::Metadata;

pub struct Snapshot {
    /// As it was defined at that position.
    pub view: Arc<View>,
    pub sources: Vec<Source>,
    pub coverage: Coverage,
}

impl Snapshot {
    /// Has the segments in `contents`, to be read as those of `wanted`. The amender does that for any others.
    pub(crate) fn new(
        wanted: &Arc<View>,
        metadata: &Metadata,
        contents: &Contents,
        open: impl Fn(&StoredSegment) -> Source,
    ) -> (Self, Amender) {
        let (id, view) = (&wanted.id, metadata.catalog.view_by_id(wanted.id).unwrap_or(wanted));
        let known = metadata.views.get(id).map(|it| {
            (
                Coverage { is_filling: it.filling.is_some(), ..it.coverage.clone() },
                it.amendments.amender(view, wanted),
            )
        });
        let ((mut coverage, amender), mut sources) = (known.unwrap_or_default(), Vec::new());
        coverage.view = coverage.view.max(contents.expired.get(id).copied());
        for segment in contents.views.get(id).into_iter().flatten() {
            let source = amender.source(segment.as_of, open(segment));
            if !source.span.is_empty() {
                coverage.tiers.merge(&segment.tiers);
                sources.push(source);
            }
        }
        (Self { view: view.clone(), sources, coverage }, amender)
    }
}
