//! Brings a SELECT its inputs from every partition, each at one position in its log.
//!
//! As with one scan, other nodes send partial results. Each node makes all of a statement's in one call, from
//! one snapshot.

use std::ops::Range;
use std::sync::Arc;

use cougar_aggregator::query::Now;
use cougar_aggregator::scan::{Cancellation, Coverage, QueryError, Scan};
use cougar_aggregator::segment::Version;
use cougar_select::{Query, Request, Selection, Source, SourceInput};
use cougar_sql::span::SpanSet;
use serde::{Deserialize, Serialize};

use super::events::{self, LocalEvents, SentEvents};
use super::gather::{Gathered, all_partitions, gather_until, with_saved};
use super::host::Host;
use super::request::{Local, Operation};
use super::scan::{self, Partial};
use super::spool::Spool;
use super::tenants;
use crate::{Error, Sink};

/// A statement as it travels. Each node plans it again, and must come to the same plan.
#[derive(Serialize, Deserialize)]
pub struct PartialSelect {
    request: Request,
    now_micros: i64,
    retention_micros: i64,
    fingerprint: u64,
    /// By source: that of all partitions, as far as the caller knows it.
    coverages: Vec<Coverage>,
}

/// What one node has for one source, at these bytes of its response's bulk.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    View(Range<u64>, Partial),
    Events { bytes: Range<u64>, lost: SpanSet, warnings: Vec<String> },
}

impl Operation for PartialSelect {
    const NAME: &str = "select";
    type Output = Vec<Part>;

    fn run(&self, local: &mut Local<'_>, bulk: Sink<'_>) -> Result<Vec<Part>, Error> {
        local.catch_up();
        let now = Now { wall_micros: self.now_micros, retention_micros: self.retention_micros };
        let query = Query::plan(&local.catalog, &self.request, now).ok();
        let query = query.filter(|it| it.fingerprint() == self.fingerprint).ok_or_else(|| {
            Error::unavailable("another node has other definitions, or another release; try again")
        })?;
        let inputs = local_inputs(local, &query)?;
        self.write(local.host, &query, &inputs, bulk, &local.cancellation)
            .map_err(|error| scan::excuse_damage(local, error))
    }
}

impl PartialSelect {
    fn write(
        &self,
        host: &dyn Host,
        query: &Query,
        inputs: &[SourceInput<'_>],
        bulk: Sink<'_>,
        cancellation: &Cancellation,
    ) -> Result<Vec<Part>, Error> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for (place, source) in query.sources().iter().enumerate() {
            let start = end;
            let mut write = |piece: &[u8]| {
                end += piece.len() as u64;
                bulk(piece)
            };
            parts.push(match (source, &inputs[place]) {
                (Source::View(scan), SourceInput::View(input)) => {
                    let asked =
                        (self.coverages.get(place).cloned().unwrap_or_default(), Version::Two);
                    let partial =
                        scan::write_partial(host, (scan, input), asked, &mut write, cancellation)?;
                    Part::View(start..end, partial)
                }
                (_, SourceInput::Events(log)) => {
                    host.query_memory().run(cancellation, |memory| {
                        memory.commit();
                        query.reduce_events(place, inputs, memory, |batch| {
                            write(&events::frame(batch))
                                .map_err(|it| QueryError::Unavailable(it.message))
                        })
                    })?;
                    Part::Events { bytes: start..end, lost: log.lost(), warnings: log.warnings() }
                }
                _ => unreachable!("each source has an input of its kind"),
            });
        }
        Ok(parts)
    }

    /// Inputs that hold every partition once, and whether any of those did not give its latest events.
    fn gather(
        &self,
        host: &dyn Host,
        query: &Query,
        cancellation: &Cancellation,
    ) -> Result<(Vec<SourceInput<'static>>, bool), Error> {
        let Gathered { responses, missing } =
            gather_until(host, all_partitions(host), self, &[], cancellation)?;
        let (mut nodes, mut stale) = (Vec::new(), Vec::new());
        for (response, bulk) in responses {
            stale.extend(scan::stale_warning(&response.partitions, response.stale));
            nodes.push((response.output.into_iter(), Arc::new(bulk)));
        }
        for partition in missing.keys() {
            nodes.extend(with_saved(host, *partition, |saved| {
                let inputs = query.sources().iter().map(|source| match source {
                    Source::View(scan) => {
                        scan::input_of(host, scan, saved.snapshot(&scan.view), cancellation)
                            .map(SourceInput::View)
                    }
                    Source::Events { .. } => {
                        Ok(SourceInput::Events(Box::new(SentEvents::default())))
                    }
                });
                let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
                let mut bulk = Spool::new(&host.config().data, host.query_memory().shared());
                let parts =
                    self.write(host, query, &inputs, &mut |piece| bulk.write(piece), cancellation)?;
                Ok((parts.into_iter(), Arc::new(bulk)))
            })?);
        }
        let input = |source: &Source| {
            let (mut partials, mut events) = (Vec::new(), SentEvents::default());
            for (parts, bulk) in &mut nodes {
                match parts.next().ok_or_else(|| super::other_release("its answer is short"))? {
                    Part::View(bytes, partial) => partials.push((partial, bulk.clone(), bytes)),
                    Part::Events { bytes, lost, warnings } => {
                        events.parts.push((bulk.clone(), bytes));
                        events.lost.extend(lost.iter());
                        events.warnings.extend(warnings);
                    }
                }
            }
            let warnings =
                |effect| [stale.clone(), scan::missing_warnings(&missing, effect)].concat();
            Ok(match source {
                Source::View(_) => {
                    SourceInput::View(scan::merged(partials, warnings(scan::FROM_CHECKPOINT))?)
                }
                Source::Events { .. } => {
                    events.warnings.extend(warnings("gave no events"));
                    SourceInput::Events(Box::new(events))
                }
            })
        };
        let inputs = query.sources().iter().map(input).collect::<Result<_, Error>>()?;
        Ok((inputs, !(stale.is_empty() && missing.is_empty())))
    }
}

/// Runs a `query` that was planned from `request` at `now`.
pub fn run(
    host: &dyn Host,
    query: &Query,
    request: &Request,
    now: Now,
    cancellation: &Cancellation,
) -> Result<Selection, Error> {
    let reword = |warnings: &mut _| request.tenant.iter().for_each(|_| tenants::reword(warnings));
    let answer = |mut inputs: Vec<SourceInput<'_>>, lacks_partitions| {
        for input in &mut inputs {
            if let SourceInput::View(input) = input {
                reword(&mut input.warnings);
            }
        }
        let (memory, tenant) = (host.query_memory(), request.tenant.as_deref());
        let mut selection = memory.run_for(tenant, cancellation, |it| query.run(&inputs, it))?;
        selection.is_filling = (inputs.iter())
            .any(|input| matches!(input, SourceInput::View(input) if input.coverage.is_filling));
        selection.lacks_partitions = lacks_partitions;
        Ok(selection)
    };
    if query.sources().is_empty() {
        return answer(Vec::new(), false);
    } else if let Some(mut local) = scan::all_local(host, cancellation) {
        let inputs = local_inputs(&mut local, query)?;
        if local.nodes.len() == all_partitions(host).len() {
            let mut stale =
                Vec::from_iter(scan::stale_warning(&local.partitions(), local.stale.take()));
            reword(&mut stale);
            let mut selection = answer(inputs, !stale.is_empty())
                .map_err(|error| scan::excuse_damage(&local, error))?;
            selection.warnings.extend(stale);
            return Ok(selection);
        }
    }
    let hint = |source: &Source| match source {
        Source::View(scan) => scan::coverage_hint(host, (scan.view.id, false)),
        Source::Events { .. } => Coverage::default(),
    };
    let mut partial = PartialSelect {
        request: request.clone(),
        now_micros: now.wall_micros,
        retention_micros: now.retention_micros,
        fingerprint: query.fingerprint(),
        coverages: query.sources().iter().map(hint).collect(),
    };
    for _ in 0..scan::MAX_ATTEMPTS {
        let ((inputs, lacks_partitions), mut is_settled) =
            (partial.gather(host, query, cancellation)?, true);
        for ((source, input), guess) in
            query.sources().iter().zip(&inputs).zip(&mut partial.coverages)
        {
            if let (Source::View(scan), SourceInput::View(input)) = (source, input) {
                is_settled &=
                    scan::confirm_coverage(host, (scan.view.id, false), guess, &input.coverage);
            }
        }
        if is_settled {
            return answer(inputs, lacks_partitions);
        }
    }
    Err(scan::changed())
}

fn local_inputs(local: &mut Local<'_>, query: &Query) -> Result<Vec<SourceInput<'static>>, Error> {
    let scans = Vec::<&Scan>::from_iter(query.sources().iter().filter_map(|source| match source {
        Source::View(scan) => Some(scan),
        Source::Events { .. } => None,
    }));
    let (views, positions) = scan::local_inputs(local, &scans, false, |head| head.position)?;
    let mut views = views.into_iter();
    let input = |source: &Source| match source {
        Source::View(_) => SourceInput::View(views.next().expect("each scan has an input")),
        Source::Events { stream, range } => {
            let logs = local
                .nodes
                .iter()
                .map(|(_, node)| node.history.clone())
                .zip(positions.iter().copied());
            let warnings = scan::rule_warnings(local, stream.id, *range);
            SourceInput::Events(Box::new(LocalEvents::new(
                stream.clone(),
                *range,
                logs,
                warnings,
                &local.cancellation,
            )))
        }
    };
    Ok(query.sources().iter().map(input).collect())
}
