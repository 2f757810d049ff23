//! Adds up the running totals of the views that are exported.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_aggregator::export::Totals;
use serde::{Deserialize, Serialize};

use super::Host;
use super::gather::{all_partitions, gather};
use super::request::{Local, Operation};
use crate::{Error, Sink};

#[non_exhaustive]
pub struct ExportedView {
    pub view: Arc<View>,
    pub totals: Totals,
}

/// Each partition's number, and its totals by view id.
#[derive(Serialize, Deserialize)]
pub struct ReadTotals;

impl Operation for ReadTotals {
    const NAME: &str = "totals";
    type Output = Vec<(u32, BTreeMap<u64, Arc<Totals>>)>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        let parts = local.each(|local, node| {
            local.check_fresh().and_then(|()| node.install(&local.catalog))?;
            Ok(node.partition.read(|head| {
                let views = head.metadata.views.iter().filter(|(_, view)| !view.totals.is_empty());
                views.map(|(id, view)| (*id, view.totals.clone())).collect()
            }))
        })?;
        Ok(local.partitions().into_iter().zip(parts).collect())
    }
}

/// Fails unless every partition answers, since a total that is short would read as a reset.
pub(super) fn read(host: &dyn Host) -> Result<Vec<ExportedView>, Error> {
    let mut views =
        Vec::from_iter(host.known_catalog().views().filter(|view| view.export).cloned());
    // Oldest first, so that where two metrics would have one name, the one that had it keeps it.
    views.sort_by_key(|view| view.id);
    if views.is_empty() {
        return Ok(Vec::new());
    }
    let parts = BTreeMap::from_iter(gather(host, all_partitions(host), &ReadTotals, &[])?.all()?);
    let exported = views.into_iter().map(|view| {
        let mut totals = Totals::default();
        parts.values().filter_map(|part| part.get(&view.id)).for_each(|part| totals.merge(part));
        ExportedView { view, totals }
    });
    Ok(exported.collect())
}
