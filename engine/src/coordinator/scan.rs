//! Brings a scan its input from every partition.
//!
//! If they are all local, the scan reads their snapshots. Otherwise each node scans its own into a partial
//! result, and the scan here merges those.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::query::{Now, Parameters, Query};
use cougar_aggregator::scan::{Cancellation, Coverage, Data, Input, Scan, Stream};
use cougar_aggregator::segment::Version;
use cougar_aggregator::span::{Span, ceil};
use serde::{Deserialize, Serialize};

use super::gather::{Gathered, all_partitions, gather_until, with_saved};
use super::host::{CoverageHints, Host};
use super::request::{Local, Operation};
use super::spool::Spool;
use crate::rules::Runner;
use crate::{Error, ErrorKind, Sink, Snapshot};

/// Each change of a view or of its coverage during a scan costs one.
pub const MAX_ATTEMPTS: usize = 5;

/// A scan as it travels. Expressions have no stored form, so each node plans it again from its text.
#[derive(Serialize, Deserialize)]
pub struct PartialScan {
    view_id: u64,
    view_sql: String,
    parameters: Parameters,
    now_micros: i64,
    /// The first release does not send it, and goes by `now_micros`.
    retention_micros: Option<i64>,
    /// That of all partitions, as far as the caller knows it.
    coverage: Coverage,
    /// The latest that the caller reads. The first release neither sends nor heeds it.
    #[serde(default)]
    segment_version: Version,
}

/// Describes a partial result, whose bytes are the response's bulk.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    index_at: u64,
    #[serde(rename = "data")]
    span: Span,
    coverage: Coverage,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Operation for PartialScan {
    const NAME: &str = "query";
    type Output = Partial;

    fn run(&self, local: &mut Local<'_>, bulk: Sink<'_>) -> Result<Partial, Error> {
        local.catch_up();
        let view = find(&local.catalog, self.view_id, &self.view_sql).ok_or_else(changed)?;
        let retention_micros = self.retention_micros.unwrap_or(self.now_micros);
        let now = Now { wall_micros: self.now_micros, retention_micros };
        let scan = Query::plan(view.clone(), &self.parameters, now)?.scan;
        let input = local_input(local, &scan, self.parameters.committed())?;
        self.write(local.host, &scan, input, bulk, &local.cancellation)
            .map_err(|error| excuse_damage(local, error))
    }
}

impl PartialScan {
    fn write(
        &self,
        host: &dyn Host,
        scan: &Scan,
        input: Input,
        bulk: Sink<'_>,
        cancellation: &Cancellation,
    ) -> Result<Partial, Error> {
        let state_buckets = input.coverage.state_buckets.clone();
        let coverage = Coverage { state_buckets, ..self.coverage.clone() };
        let summary = host.query_memory().run(cancellation, |memory| {
            Stream::open(scan, &input.data, &coverage, memory.limit())?.write_partial(
                self.segment_version,
                memory,
                &mut *bulk,
            )
        })?;
        Ok(Partial {
            index_at: summary.index_at,
            span: input.span,
            coverage: input.coverage,
            warnings: input.warnings,
        })
    }

    /// Partial results that hold every partition once.
    fn gather(
        &self,
        host: &dyn Host,
        scan: &Scan,
        cancellation: &Cancellation,
    ) -> Result<Input, Error> {
        let Gathered { responses, missing } =
            gather_until(host, all_partitions(host), self, &[], cancellation)?;
        let (mut partials, mut warnings) = (Vec::new(), Vec::new());
        for (response, bulk) in responses {
            warnings.extend(stale_warning(&response.partitions, response.stale));
            partials.push((response.output, bulk));
        }
        let mut by_cause = BTreeMap::<String, Vec<u32>>::new();
        for (partition, cause) in missing {
            partials.extend(with_saved(host, partition, |saved| {
                let mut bulk = Spool::new(&host.config().data, host.query_memory().shared());
                let input = input_of(&scan.view, saved.snapshot(self.view_id));
                Ok((
                    self.write(host, scan, input, &mut |piece| bulk.write(piece), cancellation)?,
                    bulk,
                ))
            })?);
            by_cause.entry(cause).or_default().push(partition);
        }
        warnings.extend(by_cause.into_iter().map(|(cause, partitions)| {
            let partitions = named(&partitions);
            format!("{partitions} answered from the last checkpoint, without later events: {cause}")
        }));
        let (mut segments, mut span, mut coverage) = (Vec::new(), Span::NONE, Coverage::default());
        for (partial, bulk) in partials {
            segments.push(bulk.into_segment(partial.index_at)?);
            span = span.union(partial.span);
            coverage.merge(&partial.coverage);
            warnings.extend(partial.warnings);
        }
        Ok(Input { data: Data::Partials(segments), span, coverage, warnings })
    }
}

/// Gives `read` the input of a scan that was planned from `parameters` at `now`.
pub fn with_input<T>(
    host: &dyn Host,
    scan: &Scan,
    parameters: &Parameters,
    now: Now,
    cancellation: &Cancellation,
    read: impl FnOnce(&Input) -> Result<T, Error>,
) -> Result<T, Error> {
    cancellation.check()?;
    let (all, remotes) = (Vec::from_iter(all_partitions(host)), host.remotes());
    let is_own = |partition: &u32| {
        remotes.is_none_or(|it| it.owner(*partition).as_deref() == Some(it.address()))
    };
    if all.iter().all(is_own) {
        let mut local = Local::new(host, &all, 0, &[]);
        local.catch_up();
        let mut input = local_input(&mut local, scan, parameters.committed())?;
        if local.nodes.len() == all.len() {
            input.warnings.extend(stale_warning(&all, local.stale.take()));
            return read(&input).map_err(|error| excuse_damage(&local, error));
        }
    }
    let (view, no_hints) = (&scan.view, CoverageHints::default());
    let CoverageHints(hints) = remotes.map_or(&no_hints, |remotes| remotes.coverage_hints());
    let key = (view.id, parameters.committed());
    let coverage = hints.lock().get(&key).cloned().unwrap_or_default();
    let (view_id, view_sql, parameters) = (view.id, view.sql.clone(), parameters.clone());
    let (now_micros, retention_micros) = (now.wall_micros, Some(now.retention_micros));
    let mut request = PartialScan {
        view_id,
        view_sql,
        parameters,
        now_micros,
        retention_micros,
        coverage,
        segment_version: Version::Two,
    };
    for _ in 0..MAX_ATTEMPTS {
        let input = request.gather(host, scan, cancellation)?;
        if input.coverage.states == request.coverage.states {
            return read(&input);
        }
        let (catalog, mut hints) = (host.known_catalog(), hints.lock());
        hints.retain(|(id, _), _| catalog.views().any(|view| view.id == *id));
        hints.insert(key, input.coverage.clone());
        request.coverage = input.coverage;
    }
    Err(changed())
}

/// The view, if the catalog has it with this definition.
pub fn find<'a>(catalog: &'a Catalog, id: u64, sql: &str) -> Option<&'a Arc<View>> {
    catalog.views().find(|view| view.id == id && view.sql == sql)
}

pub fn changed() -> Error {
    Error::unavailable("the view keeps changing during the query; try again")
}

fn local_input(local: &mut Local<'_>, scan: &Scan, committed: bool) -> Result<Input, Error> {
    let view = &scan.view;
    let snapshots = local.each(|local, node| {
        if find(&node.catalog(), view.id, &view.sql).is_none() {
            node.install(&local.catalog)?;
        }
        let snapshot = node.snapshot_for(&view.name, committed, Some(scan))?;
        let fits = snapshot.view.id == view.id && (committed || snapshot.view.sql == view.sql);
        if fits { Ok(snapshot) } else { Err(changed()) }
    })?;
    let (mut input, width) = (input_of(view, snapshots), view.bucket_seconds);
    let times = Span { start: ceil(scan.range.start, width), end: ceil(scan.range.end, width) };
    for (_, node) in &local.nodes {
        let Runner { statuses, context, .. } = &*node.rules.runner;
        let log_bytes = context.config.log_bytes;
        input.warnings.extend(statuses.warnings(&local.catalog, view.stream, times, log_bytes));
    }
    Ok(input)
}

fn input_of(view: &View, snapshots: impl IntoIterator<Item = Snapshot>) -> Input {
    let (mut sources, mut coverage) = (Vec::new(), Coverage::default());
    for mut snapshot in snapshots {
        // A checkpoint from before a measure was added must give NULL for it, not a short number.
        if let Some(end) = snapshot
            .sources
            .iter()
            .map(|it| it.span)
            .filter(|it| !it.is_empty())
            .map(|it| it.end)
            .max()
        {
            let lacks = |id: &u64| snapshot.view.states.iter().all(|state| state.id != *id);
            let lacking = view.states.iter().map(|state| state.id).filter(lacks);
            let bound = Span::bucket(end - 1, view.bucket_seconds).end;
            snapshot.coverage.states.extend(lacking.map(|id| (id, bound)));
        }
        coverage.merge(&snapshot.coverage);
        sources.extend(snapshot.sources);
    }
    Input::new(sources, coverage)
}

/// In a cluster, pages that are missing are no damage if a successor has cleaned them up.
fn excuse_damage(local: &Local<'_>, error: Error) -> Error {
    let mut checkpoints = local.nodes.iter().map(|(_, node)| node.checkpointer.checkpoint());
    let is_fenced =
        |outcome: Result<(), Error>| outcome.is_err_and(|it| it.kind == ErrorKind::Fatal);
    if error.kind == ErrorKind::Damaged
        && local.host.remotes().is_some()
        && checkpoints.any(is_fenced)
    {
        return Error::unavailable("a partition moved during the query; try again");
    }
    error
}

fn stale_warning(partitions: &[u32], cause: Option<String>) -> Option<String> {
    let cause = cause.filter(|_| !partitions.is_empty())?;
    Some(format!("the latest events of {} may be missing: {cause}", named(partitions)))
}

fn named(partitions: &[u32]) -> String {
    let numbers = Vec::from_iter(partitions.iter().map(u32::to_string)).join(", ");
    format!("partition{} {numbers}", if partitions.len() == 1 { "" } else { "s" })
}
