//! A query over all partitions: each owner folds its own into unfinished states, and the node that was
//! asked merges those.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::query::{Answer, Coverage, Parameters, Query};
use cougar_aggregator::segment::Segment;
use cougar_aggregator::span::Span;
use cougar_engine::{Error, ErrorKind, Service, Sink, Snapshot};
use serde::{Deserialize, Serialize};

use crate::answer::Question;
use crate::gather::Gathered;
use crate::partition::Held;
use crate::shared::Shared;
use crate::spool::Spool;
use crate::{now_micros, unavailable};

/// Each change of the view or of its coverage during a query costs one.
const MAX_ROUNDS: usize = 5;

/// All that decides how a part is folded, so that every node folds alike.
#[derive(Clone, Serialize, Deserialize)]
pub struct PartQuery {
    view_id: u64,
    view_sql: String,
    parameters: Parameters,
    now_micros: i64,
    /// That of all partitions, as far as the caller knows it.
    coverage: Coverage,
}

/// Describes a folded part, whose bytes are the answer's bulk.
#[derive(Serialize, Deserialize)]
pub struct Part {
    index_at: u64,
    data: Span,
    coverage: Coverage,
}

type Folded = (Part, Spool);

impl Shared {
    pub fn query(&self, name: &str, parameters: &Parameters) -> Result<Answer, Error> {
        let (now_micros, mut coverage) = (now_micros(), Coverage::default());
        for _ in 0..MAX_ROUNDS {
            let view = self.view(name)?;
            let query = Query::plan(view.clone(), parameters, now_micros)?;
            let (view_id, view_sql, parameters) = (view.id, view.sql.clone(), parameters.clone());
            let asked =
                PartQuery { view_id, view_sql, parameters, now_micros, coverage: coverage.clone() };
            let (parts, warnings) = match self.gather_parts(&view, &query, &asked) {
                Err(_) if self.has_changed(&view) => continue,
                gathered => gathered?,
            };
            parts.iter().for_each(|(part, _)| coverage.merge(&part.coverage));
            // A measure that was added later bears on how every part is folded.
            if coverage.states != asked.coverage.states {
                continue;
            }
            let data = parts.iter().map(|(part, _)| part.data).fold(Span::NONE, Span::union);
            let segments = parts.into_iter().map(|(part, bulk)| bulk.into_segment(part.index_at));
            let segments = segments.collect::<Result<Vec<_>, _>>()?;
            let segments = Vec::from_iter(segments.iter().map(|it| it as &dyn Segment));
            let mut answer =
                query.finish_parts(&segments, data, &coverage, self.queries.reservation())?;
            answer.warnings.extend(warnings);
            return Ok(answer);
        }
        Err(unavailable("the view keeps changing during the query; try again"))
    }

    fn view(&self, name: &str) -> Result<Arc<View>, Error> {
        let mut catalog = self.directory.catalog();
        if catalog.view(name).is_none() {
            catalog = self.directory.latest_catalog().unwrap_or(catalog);
        }
        let known = catalog.views().map(|view| view.name.as_str());
        catalog.view(name).cloned().ok_or_else(|| Error::not_found("view", name, known))
    }

    fn has_changed(&self, view: &View) -> bool {
        let latest = self.directory.latest_catalog();
        latest.is_ok_and(|catalog| find(&catalog, view.id, &view.sql).is_none())
    }

    /// Parts that hold every partition once, and what the reader should know about them.
    fn gather_parts(
        &self,
        view: &View,
        query: &Query,
        asked: &PartQuery,
    ) -> Result<(Vec<Folded>, Vec<String>), Error> {
        let question = Question::Query(Box::new(asked.clone()));
        let Gathered { replies, missing } = self.gather(self.partitions(), &question, &[])?;
        let (mut parts, mut warnings) = (Vec::new(), Vec::new());
        for (reply, bulk) in replies {
            warnings.extend(reply.stale.filter(|_| !reply.partitions.is_empty()).map(|cause| {
                let partitions = named(&reply.partitions);
                format!("the latest events of {partitions} may be missing: {cause}")
            }));
            parts.push((reply.answer, bulk));
        }
        let mut by_cause = BTreeMap::<String, Vec<u32>>::new();
        for (partition, cause) in missing {
            parts.push(self.fold_saved(partition, view, query, asked)?);
            by_cause.entry(cause).or_default().push(partition);
        }
        warnings.extend(by_cause.into_iter().map(|(cause, partitions)| {
            let partitions = named(&partitions);
            format!("{partitions} answered from the last checkpoint, without later events: {cause}")
        }));
        Ok((parts, warnings))
    }

    fn fold_saved(
        &self,
        partition: u32,
        view: &View,
        query: &Query,
        asked: &PartQuery,
    ) -> Result<Folded, Error> {
        let fold = |snapshot: Option<Snapshot>| {
            let mut bulk = Spool::new(&self.config.data, &self.queries);
            let write = &mut |piece: &[u8]| bulk.write(piece);
            Ok((self.fold(view, query, asked, Vec::from_iter(snapshot), write)?, bulk))
        };
        let folded = self.with_saved(partition, |saved| fold(saved.snapshot(view.id)))?;
        folded.map_or_else(|| fold(None), Ok)
    }

    /// Folds those of `held` that are still this node's, and says which they are.
    pub fn fold_here(
        &self,
        held: &[Arc<Held>],
        catalog: &Arc<Catalog>,
        asked: &PartQuery,
        bulk: Sink<'_>,
    ) -> Result<(Vec<u32>, Part), Error> {
        let changed = || unavailable("the view has just been changed; try again");
        let view = find(catalog, asked.view_id, &asked.view_sql).ok_or_else(changed)?;
        let take = |held: &Held| {
            if find(&held.node.catalog(), view.id, &view.sql).is_none() {
                held.node.define(catalog)?;
            }
            let snapshot = held.node.snapshot(&view.name, asked.parameters.committed())?;
            if snapshot.view.id == view.id { Ok(snapshot) } else { Err(changed()) }
        };
        let (mut partitions, mut snapshots) = (Vec::new(), Vec::new());
        for held in held {
            match take(held) {
                Err(error) if error.kind == ErrorKind::Fatal => continue,
                snapshot => snapshots.push(snapshot?),
            }
            partitions.push(held.partition);
        }
        let query = Query::plan(view.clone(), &asked.parameters, asked.now_micros)?;
        // Pages that are missing are no damage if a successor has cleaned them up.
        let is_fenced = |held: &Arc<Held>| held.node.checkpoint().is_err() && !held.is_sound();
        match self.fold(view, &query, asked, snapshots, bulk) {
            Err(error) if error.kind == ErrorKind::Damaged && held.iter().any(is_fenced) => {
                Err(unavailable("a partition moved during the query; try again"))
            }
            part => Ok((partitions, part?)),
        }
    }

    fn fold(
        &self,
        view: &View,
        query: &Query,
        asked: &PartQuery,
        snapshots: Vec<Snapshot>,
        bulk: Sink<'_>,
    ) -> Result<Part, Error> {
        let (mut sources, mut coverage, mut data) = (Vec::new(), Coverage::default(), Span::NONE);
        for mut snapshot in snapshots {
            let span = snapshot.sources.iter().map(|it| it.span).fold(Span::NONE, Span::union);
            // A checkpoint from before a measure was added must give NULL for it, not a short number.
            let lacks = |id: &u64| snapshot.view.states.iter().all(|state| state.id != *id);
            let lacking = view.states.iter().map(|state| state.id).filter(lacks);
            let end = Span::bucket(span.end.saturating_sub(1), view.bucket_seconds).end;
            snapshot
                .coverage
                .states
                .extend(lacking.filter(|_| !span.is_empty()).map(|id| (id, end)));
            coverage.merge(&snapshot.coverage);
            data = data.union(span);
            sources.extend(snapshot.sources);
        }
        let summary =
            query.fold_part(&sources, &asked.coverage, self.queries.reservation(), bulk)?;
        Ok(Part { index_at: summary.index_at, data, coverage })
    }
}

fn find<'a>(catalog: &'a Catalog, id: u64, sql: &str) -> Option<&'a Arc<View>> {
    catalog.views().find(|view| view.id == id && view.sql == sql)
}

fn named(partitions: &[u32]) -> String {
    let numbers = Vec::from_iter(partitions.iter().map(u32::to_string)).join(", ");
    format!("partition{} {numbers}", if partitions.len() == 1 { "" } else { "s" })
}
