//! The coordinator: [`Service`], written once for a single node and a cluster.
//!
//! Each call picks its partitions, has an operation run on them wherever they are, and merges the outputs.
//! A single node is the [`Host`] of one partition; a cluster's node adds [`Remotes`].
//!
//! To add an operation, give it a type in `operations`, a line in [`serve`], and a method here.

mod backfills;
mod events;
mod exports;
mod gather;
mod host;
mod merge;
mod operations;
mod request;
mod scan;
mod select;
mod spool;
mod standalone;
mod statements;
mod tables;
mod tenants;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::{Answer, Now, Parameters, Query};
use cougar_aggregator::scan::Cancellation;
use cougar_select::{Description, Selection};

use self::backfills::{BeginImport, DescribeImport, EndImport, ImportLines, StageImport};
pub use self::exports::ExportedView;
use self::exports::ReadTotals;
pub use self::gather::in_parallel;
use self::gather::{all_partitions, gather, with_saved};
pub use self::host::{Change, CoverageHints, Host, NodeRef, Remotes};
use self::operations::*;
use self::request::{Local, Operation};
pub use self::request::{Request, Response, to_json};
use self::scan::PartialScan;
use self::select::PartialSelect;
pub(crate) use self::select::run as run_select;
use crate::alerts::AlertStatuses;
use crate::reports::*;
use crate::{
    AlertsReport, Backfills, Body, Delivery, Done, Error, Member, Placement, SelectError, Service,
    Sink, SqlOptions, StoredFormat, Tenant,
};

/// Runs another node's request on this one's partitions, and returns the [`Response`] as JSON.
pub fn serve(
    host: &dyn Host,
    request: &Request,
    body: &[u8],
    bulk: Sink<'_>,
    cancellation: &Cancellation,
) -> Result<Vec<u8>, Error> {
    fn run<O: Operation>(
        request: &Request,
        local: Local<'_>,
        bulk: Sink<'_>,
    ) -> Result<Vec<u8>, Error> {
        let operation = O::deserialize(request.operation().1).map_err(other_release)?;
        local.run(&operation, bulk).map(|response| to_json(&response))
    }
    let run = match request.operation().0 {
        Ingest::NAME => run::<Ingest>,
        PartialScan::NAME => run::<PartialScan>,
        PartialSelect::NAME => run::<PartialSelect>,
        Define::NAME => run::<Define>,
        AwaitBackfill::NAME => run::<AwaitBackfill>,
        Checkpoint::NAME => run::<Checkpoint>,
        SavedVersion::NAME => run::<SavedVersion>,
        BeginImport::NAME => run::<BeginImport>,
        DescribeImport::NAME => run::<DescribeImport>,
        ImportLines::NAME => run::<ImportLines>,
        StageImport::NAME => run::<StageImport>,
        EndImport::NAME => run::<EndImport>,
        Streams::NAME => run::<Streams>,
        Views::NAME => run::<Views>,
        Sources::NAME => run::<Sources>,
        ForgetSource::NAME => run::<ForgetSource>,
        Rejects::NAME => run::<Rejects>,
        Rules::NAME => run::<Rules>,
        ReadRows::NAME => run::<ReadRows>,
        Alerts::NAME => run::<Alerts>,
        ReadTotals::NAME => run::<ReadTotals>,
        unknown => return Err(other_release(format!("it has no operation \"{unknown:.60}\""))),
    };
    run(
        request,
        Local::new(host, &request.partitions, request.catalog_version, &[body]).until(cancellation),
        bulk,
    )
}

/// The error for a request that cannot be read.
pub fn other_release(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("a node runs another release of Cougar: {cause}"))
}

/// Any of the host's partitions can say how far retention has come.
pub(crate) fn now(host: &dyn Host) -> Now {
    let wall_micros = host.now_micros();
    let node = all_partitions(host).find_map(|partition| host.local(partition));
    let retention_micros = node.map_or(wall_micros, |it| it.context.retention.at(wall_micros));
    Now { wall_micros, retention_micros }
}

/// Does `work` again if it fails and the definitions have changed, here or on another node.
pub(crate) fn with_catalog<T, E>(
    host: &dyn Host,
    work: impl Fn(&Catalog) -> Result<T, E>,
) -> Result<T, E> {
    let mut catalog = host.known_catalog();
    for _ in 1..scan::MAX_ATTEMPTS {
        let outcome = work(&catalog);
        let latest = outcome.is_err().then(|| host.latest_catalog().ok()).flatten();
        match latest.filter(|latest| latest.version() != catalog.version()) {
            Some(latest) => catalog = latest,
            None => return outcome,
        }
    }
    work(&catalog)
}

impl<H: Host> Service for H {
    fn sql(&self, statements: &str, allow_data_loss: bool) -> Result<Vec<String>, Error> {
        Ok(self.execute(statements, SqlOptions { allow_data_loss, dry_run: false })?.results)
    }

    fn execute(&self, statements: &str, options: SqlOptions) -> Result<SqlReport, Error> {
        statements::execute(self, statements, options, || self.rules().unwrap_or_default())
    }

    fn reserve(&self) -> Reservation {
        self.request_memory().reservation()
    }

    fn ingest(&self, stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error> {
        self.ingest_pieces(stream, &[body], delivery)
    }

    fn ingest_pieces(
        &self,
        stream: &str,
        pieces: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Receipt, Error> {
        self.ingest_body(stream, Body::of_lines(pieces), delivery)
    }

    fn ingest_body(&self, stream: &str, body: Body, delivery: Delivery) -> Result<Receipt, Error> {
        let Body { pieces, framing, labels } = body;
        let partition = match (self.remotes(), &delivery) {
            (None, _) => 0,
            (Some(remotes), _)
                if !framing.is_lines() && !remotes.all_read(StoredFormat::STREAMS_2) =>
            {
                return Err(other_release("OTLP and syslog are taken once every node is upgraded"));
            }
            (Some(_), _) if pieces.len() > 1 => {
                let (whole, mut memory) = (pieces.concat(), self.reserve());
                memory.force(whole.len());
                return self.ingest_body(stream, Body { pieces: &[&whole], ..body }, delivery);
            }
            (Some(remotes), Delivery::Source(range)) => remotes.partition_of(&range.id),
            (Some(remotes), Delivery::IdempotencyKey(key)) => remotes.partition_of(key),
            (Some(remotes), Delivery::AtLeastOnce) => remotes.any_partition(),
        };
        let ingest = Ingest { stream: stream.into(), delivery, framing, labels: labels.clone() };
        gather(self, [partition], &ingest, pieces)?.one()
    }

    fn start_ingest(&self, stream: &str, body: &[u8], delivery: &Delivery, done: Done) -> bool {
        // In a cluster, a request may have to wait for an owner, a definition or Kafka.
        let alone = self.remotes().is_none().then(|| self.local(0)).flatten();
        alone.is_some_and(|node| node.ingester.start(stream, body, delivery, done))
    }

    fn query(&self, name: &str, parameters: &Parameters) -> Result<Answer, Error> {
        self.query_until(name, parameters, &Cancellation::default())
    }

    fn query_until(
        &self,
        name: &str,
        parameters: &Parameters,
        cancellation: &Cancellation,
    ) -> Result<Answer, Error> {
        let now = now(self);
        with_catalog(self, |catalog| {
            let open = parameters.tenant().map(|tenant| catalog.open_to(tenant));
            let catalog = open.as_ref().unwrap_or(catalog);
            let known = catalog.views().map(|view| view.name.as_str());
            let view = catalog.view(name).ok_or_else(|| Error::not_found("view", name, known))?;
            let query = Query::plan(view.clone(), parameters, now)?;
            tenants::guarded(self, parameters.tenant(), || {
                scan::with_input(self, &query.scan, parameters, now, cancellation, |input| {
                    parameters.tenant().inspect(|_| tenants::reword(&mut input.warnings));
                    let memory = self.query_memory();
                    Ok(memory
                        .run_for(parameters.tenant(), cancellation, |it| query.run(input, it))?)
                })
            })
        })
    }

    fn select(
        &self,
        request: &cougar_select::Request,
        cancellation: &Cancellation,
    ) -> Result<Selection, SelectError> {
        let now = now(self);
        with_catalog(self, |catalog| {
            let query = cougar_select::Query::plan(catalog, request, now)?;
            let run = || select::run(self, &query, request, now, cancellation);
            Ok(tenants::guarded(self, request.tenant.as_deref(), run)?)
        })
    }

    fn describe_select(
        &self,
        request: &cougar_select::Request,
    ) -> Result<Description, SelectError> {
        with_catalog(self, |catalog| {
            Ok(cougar_select::Query::describe(catalog, request, now(self))?)
        })
    }

    fn checkpoint(&self) -> Result<(), Error> {
        gather(self, all_partitions(self), &Checkpoint, &[])?.all().map(drop)
    }

    fn streams(&self) -> Result<Vec<StreamReport>, Error> {
        let gathered = gather(self, all_partitions(self), &Streams, &[])?;
        Ok(merge::streams(gathered.or_saved(self, |saved| saved.streams())?, &self.known_catalog()))
    }

    fn views(&self) -> Result<Vec<ViewReport>, Error> {
        let gathered = gather(self, all_partitions(self), &Views, &[])?;
        let parts = gathered.or_saved(self, |saved| saved.views(now(self).retention_micros))?;
        Ok(merge::views(parts, &self.known_catalog()))
    }

    fn views_open_to(
        &self,
        tenant: &Arc<Tenant>,
        cancellation: &Cancellation,
    ) -> Result<Vec<ViewReport>, Error> {
        tenants::views(self, tenant, cancellation)
    }

    fn exports(&self) -> Result<Vec<ExportedView>, Error> {
        exports::read(self)
    }

    /// While their node is out of reach, they are listed as they were at its last checkpoint, with the reason.
    fn alerts(&self) -> Result<AlertsReport, Error> {
        let catalog = self.known_catalog();
        if catalog.alerts().next().is_none() && catalog.receivers().next().is_none() {
            return Ok(AlertsReport::default());
        }
        gather(self, [0], &Alerts, &[])?.one().or_else(|error| {
            let saved = with_saved(self, 0, |saved| Ok(saved.alerts())).ok().flatten();
            let mut report = AlertStatuses::default().report(&catalog, &saved.unwrap_or_default());
            report.alerts.iter_mut().for_each(|alert| alert.error = Some(error.to_string()));
            Ok(report)
        })
    }

    fn tables(&self) -> Result<Vec<TableReport>, Error> {
        Ok(tables::reports(&self.known_catalog()))
    }

    fn load_table(&self, table: &str, file: &[u8], dry_run: bool) -> Result<LoadReport, Error> {
        tables::load(self, table, file, dry_run)
    }

    fn backfills(&self) -> Result<&dyn Backfills, Error> {
        Ok(self)
    }

    fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error> {
        let parts =
            gather(self, all_partitions(self), &Sources { stream: stream.into() }, &[])?.all()?;
        let mut sources = Vec::from_iter(parts.into_iter().flatten());
        sources.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(sources)
    }

    fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error> {
        let partition = self.remotes().map_or(0, |remotes| remotes.partition_of(source));
        gather(
            self,
            [partition],
            &ForgetSource { stream: stream.into(), source: source.into() },
            &[],
        )?
        .one()
    }

    fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        let gathered = gather(self, all_partitions(self), &Rejects { stream: stream.into() }, &[])?;
        // A checkpoint may be older than the stream.
        gathered
            .or_saved(self, |saved| saved.rejects(stream).unwrap_or_default())
            .map(merge::rejects)
    }

    /// A rule whose node is out of reach is listed all the same, with the reason.
    fn rules(&self) -> Result<Vec<RuleReport>, Error> {
        let (catalog, partitions) = (self.known_catalog(), all_partitions(self).end);
        let owners =
            BTreeSet::from_iter(catalog.rules().map(|rule| Placement::of(rule, partitions)));
        let mut gathered = gather(self, owners, &Rules, &[])?;
        let by_name = gathered.outputs().into_iter().flatten().map(|it| (it.name.clone(), it));
        let mut by_name = BTreeMap::from_iter(by_name);
        let reports = catalog.rules().map(|rule| {
            // A node of release 0.1.0 gives no id.
            let report = by_name.remove(&rule.name).map(|it| RuleReport { id: rule.id, ..it });
            report.unwrap_or_else(|| {
                let partition = Placement::of(rule, partitions);
                let cause = gathered
                    .missing
                    .get(&partition)
                    .map_or("it has yet to start the rule", |it| it);
                let error = Some(format!("no word from partition {partition}: {cause}"));
                RuleReport { error, ..RuleReport::of(&catalog, rule) }
            })
        });
        Ok(reports.collect())
    }

    fn rule_rows(&self, name: &str, from: &RowsFrom) -> Result<RuleRows, Error> {
        let mut catalog = self.known_catalog();
        if catalog.rule(name).is_none() {
            catalog = self.latest_catalog()?;
        }
        let known = catalog.rules().map(|rule| rule.name.as_str());
        let rule = catalog.rule(name).ok_or_else(|| Error::not_found("rule", name, known))?;
        let partition = Placement::of(rule, all_partitions(self).end);
        gather(self, [partition], &ReadRows { rule: name.into(), from: from.clone() }, &[])?.one()
    }

    fn status(&self) -> Status {
        self.process_status()
    }

    fn changes(&self) -> u64 {
        self.change_count()
    }

    fn failure(&self) -> Option<Error> {
        self.check_alive().err()
    }

    fn close(&self) -> Result<(), Error> {
        self.shut_down()
    }

    fn member(&self) -> Option<&dyn Member> {
        self.remotes().map(|remotes| remotes as _)
    }
}
