//! Brings a scan its input from every partition.
//!
//! If they are all local, the scan reads their snapshots. Otherwise each node scans its own into a partial
//! result, and the scan here merges those.

use std::collections::BTreeMap;
use std::ops::Range;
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
use crate::partition::Head;
use crate::rules::Runner;
use crate::{Error, ErrorKind, Node, Sink, Snapshot};

/// Each change of a view or of its coverage during a scan costs one.
pub const MAX_ATTEMPTS: usize = 5;

/// A scan as it travels. Expressions have no stored form, so each node plans it again from its text.
#[derive(Serialize, Deserialize)]
pub struct PartialScan {
    view_id: u64,
    view_sql: String,
    #[serde(default)]
    view_amended: u64,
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
        let view = find(&local.catalog, (self.view_id, &self.view_sql, self.view_amended))
            .ok_or_else(changed)?;
        let retention_micros = self.retention_micros.unwrap_or(self.now_micros);
        let now = Now { wall_micros: self.now_micros, retention_micros };
        let scan = Query::plan(view.clone(), &self.parameters, now)?.scan;
        let input = local_input(local, &scan, self.parameters.committed())?;
        write_partial(local.host, (&scan, &input), self.asked(), bulk, &local.cancellation)
            .map_err(|error| excuse_damage(local, error))
    }
}

impl PartialScan {
    fn asked(&self) -> (Coverage, Version) {
        (self.coverage.clone(), self.segment_version)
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
        for partition in missing.keys() {
            partials.extend(with_saved(host, *partition, |saved| {
                let mut bulk = Spool::new(&host.config().data, host.query_memory().shared());
                let input = input_of(host, scan, saved.snapshot(&scan.view), cancellation)?;
                let write = &mut |piece: &[u8]| bulk.write(piece);
                Ok((write_partial(host, (scan, &input), self.asked(), write, cancellation)?, bulk))
            })?);
        }
        warnings.extend(missing_warnings(&missing, FROM_CHECKPOINT));
        let whole = |(partial, bulk): (Partial, Spool)| {
            let bytes = bulk.all_bytes();
            (partial, Arc::new(bulk), bytes)
        };
        merged(partials.into_iter().map(whole).collect(), warnings)
    }
}

/// Scans this node's `input` into a partial result, to suit the coverage and version that the caller asked for.
pub fn write_partial(
    host: &dyn Host,
    (scan, input): (&Scan, &Input),
    (coverage, version): (Coverage, Version),
    bulk: Sink<'_>,
    cancellation: &Cancellation,
) -> Result<Partial, Error> {
    let coverage = Coverage { state_buckets: input.coverage.state_buckets.clone(), ..coverage };
    let summary = host.query_memory().run(cancellation, |memory| {
        let stream = Stream::open(scan, &input.data, &coverage, memory.limit())?;
        stream.write_partial(version, memory, &mut *bulk)
    })?;
    let (coverage, warnings) = (input.coverage.clone(), input.warnings.clone());
    Ok(Partial { index_at: summary.index_at, span: input.span, coverage, warnings })
}

/// The input that partial results make together. Each comes with where its bytes are.
pub fn merged(
    partials: Vec<(Partial, Arc<Spool>, Range<u64>)>,
    mut warnings: Vec<String>,
) -> Result<Input, Error> {
    let (mut segments, mut span, mut coverage) = (Vec::new(), Span::NONE, Coverage::default());
    for (partial, bulk, bytes) in partials {
        segments.push(bulk.segment(bytes, partial.index_at)?);
        span = span.union(partial.span);
        coverage.merge(&partial.coverage);
        warnings.extend(partial.warnings);
    }
    Ok(Input { data: Data::Partials(segments), span, coverage, warnings })
}

/// Gives `read` the input of a scan that was planned from `parameters` at `now`.
pub fn with_input<T>(
    host: &dyn Host,
    scan: &Scan,
    parameters: &Parameters,
    now: Now,
    cancellation: &Cancellation,
    read: impl FnOnce(&mut Input) -> Result<T, Error>,
) -> Result<T, Error> {
    cancellation.check()?;
    if let Some(mut local) = all_local(host, cancellation) {
        let mut input = local_input(&mut local, scan, parameters.committed())?;
        if local.nodes.len() == all_partitions(host).len() {
            input.warnings.extend(stale_warning(&local.partitions(), local.stale.take()));
            return read(&mut input).map_err(|error| excuse_damage(&local, error));
        }
    }
    let key = (scan.view.id, parameters.committed());
    let mut request = PartialScan {
        view_id: scan.view.id,
        view_sql: scan.view.sql.clone(),
        view_amended: scan.view.lineage.amended,
        parameters: parameters.clone(),
        now_micros: now.wall_micros,
        retention_micros: Some(now.retention_micros),
        coverage: coverage_hint(host, key),
        segment_version: Version::Two,
    };
    for _ in 0..MAX_ATTEMPTS {
        let mut input = request.gather(host, scan, cancellation)?;
        if confirm_coverage(host, key, &mut request.coverage, &input.coverage) {
            return read(&mut input);
        }
    }
    Err(changed())
}

/// All the partitions, caught up, if this node owns them all. It may yet turn out to have lost some.
pub(super) fn all_local<'a>(host: &'a dyn Host, cancellation: &Cancellation) -> Option<Local<'a>> {
    let all = Vec::from_iter(all_partitions(host));
    let is_own = |partition: &u32| {
        host.remotes().is_none_or(|it| it.owner(*partition).as_deref() == Some(it.address()))
    };
    let mut local =
        all.iter().all(is_own).then(|| Local::new(host, &all, 0, &[]).until(cancellation))?;
    local.catch_up();
    Some(local)
}

pub fn coverage_hint(host: &dyn Host, key: (u64, bool)) -> Coverage {
    let hint = host.remotes().and_then(|it| it.coverage_hints().0.lock().get(&key).cloned());
    hint.unwrap_or_default()
}

/// Whether partial results that were made for `guess` will do. If not, it is put right for another try.
pub fn confirm_coverage(
    host: &dyn Host,
    key: (u64, bool),
    guess: &mut Coverage,
    found: &Coverage,
) -> bool {
    if guess.states == found.states {
        return true;
    }
    if let Some(CoverageHints(hints)) = host.remotes().map(|remotes| remotes.coverage_hints()) {
        let (catalog, mut hints) = (host.known_catalog(), hints.lock());
        hints.retain(|(id, _), _| catalog.views().any(|view| view.id == *id));
        hints.insert(key, found.clone());
    }
    guess.clone_from(found);
    false
}

/// The view, if the catalog has it with this definition.
fn find<'a>(catalog: &'a Catalog, identity: (u64, &str, u64)) -> Option<&'a Arc<View>> {
    catalog.views().find(|view| view.identity() == identity)
}

pub fn changed() -> Error {
    Error::unavailable("the view keeps changing during the query; try again")
}

fn local_input(local: &mut Local<'_>, scan: &Scan, committed: bool) -> Result<Input, Error> {
    Ok(local_inputs(local, &[scan], committed, |_| ())?.0.remove(0))
}

/// An input for each scan, and what `read` finds in each partition at the same position in its log.
pub(super) fn local_inputs<T>(
    local: &mut Local<'_>,
    scans: &[&Scan],
    committed: bool,
    read: impl Fn(&Head) -> T,
) -> Result<(Vec<Input>, Vec<T>), Error> {
    let taken = local.each(|local, node| {
        let own = node.catalog();
        if local.has_repairs_for(&own)
            || scans.iter().any(|it| find(&own, it.view.identity()).is_none())
        {
            node.install(&local.catalog)?;
        }
        // A tenant's range is that of all its keys, and not only of those that the scan reads.
        let wanted = Vec::from_iter(
            scans.iter().map(|scan| (&*scan.view.name, Some(*scan).filter(|it| !it.hides_rows()))),
        );
        let (snapshots, found) = node.snapshots(&wanted, committed, &read)?;
        let fits = snapshots.iter().zip(scans).all(|(Snapshot { view, .. }, scan)| {
            view.id == scan.view.id && (committed || view.identity() == scan.view.identity())
        });
        if fits { Ok((snapshots.into_iter(), found)) } else { Err(changed()) }
    })?;
    let (mut snapshots, found): (Vec<_>, Vec<T>) = taken.into_iter().unzip();
    let inputs = scans.iter().map(|scan @ Scan { view, range, .. }| {
        let own = snapshots.iter_mut().filter_map(Iterator::next);
        let mut input = input_of(local.host, scan, own, &local.cancellation)?;
        let [start, end] = [range.start, range.end].map(|it| ceil(it, view.bucket_seconds));
        input.warnings.extend(rule_warnings(local, view.stream, Span { start, end }));
        Ok(input)
    });
    Ok((inputs.collect::<Result<_, Error>>()?, found))
}

/// What the rules that feed a stream have missed at these times.
pub(super) fn rule_warnings(local: &Local<'_>, stream: u64, times: Span) -> Vec<String> {
    let of_node = |node: &Node| {
        let Runner { statuses, context, .. } = &*node.rules.runner;
        statuses.warnings(&local.catalog, stream, times, context.config.log_bytes)
    };
    local.nodes.iter().flat_map(|(_, node)| of_node(node)).collect()
}

pub fn input_of(
    host: &dyn Host,
    scan: &Scan,
    snapshots: impl IntoIterator<Item = Snapshot>,
    cancellation: &Cancellation,
) -> Result<Input, Error> {
    let view = &scan.view;
    let (mut sources, mut coverage, mut is_outdated) = (Vec::new(), Coverage::default(), false);
    for mut snapshot in snapshots {
        is_outdated |= snapshot.view.lineage.amended < view.lineage.amended;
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
    let mut input = Input::new(sources, coverage);
    input.warnings.extend(is_outdated.then(|| {
        format!(
            "the last checkpoint is from before the latest repair of view {}, or its latest key",
            view.name
        )
    }));
    if scan.hides_rows() {
        host.query_memory().run(cancellation, |memory| input.narrow(scan, memory))?;
    }
    input.span = input.coverage.tiers.around(input.span);
    Ok(input)
}

/// In a cluster, pages that are missing are no damage if a successor has cleaned them up.
pub(super) fn excuse_damage(local: &Local<'_>, error: Error) -> Error {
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

pub const FROM_CHECKPOINT: &str = "answered from the last checkpoint, without later events";

/// For partitions that no node answered for, each with the cause.
pub fn missing_warnings(missing: &BTreeMap<u32, String>, effect: &str) -> Vec<String> {
    let mut by_cause = BTreeMap::<&str, Vec<u32>>::new();
    missing
        .iter()
        .for_each(|(partition, cause)| by_cause.entry(cause).or_default().push(*partition));
    by_cause.into_iter().map(|(cause, all)| format!("{} {effect}: {cause}", named(&all))).collect()
}

pub fn stale_warning(partitions: &[u32], cause: Option<String>) -> Option<String> {
    let cause = cause.filter(|_| !partitions.is_empty())?;
    Some(format!("the latest events of {} may be missing: {cause}", named(partitions)))
}

fn named(partitions: &[u32]) -> String {
    let numbers = Vec::from_iter(partitions.iter().map(u32::to_string)).join(", ");
    format!("partition{} {numbers}", if partitions.len() == 1 { "" } else { "s" })
}
