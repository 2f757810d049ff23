//! A backfill from files. One partition reads them all and stages the result in its store. One change of the
//! catalog then has every partition erase the range, and that one take up what it has staged.

use std::sync::Arc;

use cougar_aggregator::catalog::{Applied, Catalog, Replacement};
use serde::{Deserialize, Serialize};

use super::Host;
use super::gather::{all_partitions, gather};
use super::operations::{AwaitBackfill, Checkpoint, Define};
use super::request::{Local, Operation};
use super::scan::MAX_ATTEMPTS;
use super::statements::{check_upgraded, publish, saved_version};
use crate::importer::{Ready, no_such_backfill};
use crate::{
    BackfillReport, BackfillRequest, Backfills, Body, Delivery, Error, Framing, Labels, Receipt,
    Sink, SourceReport, StoredFormat,
};

impl<H: Host> Backfills for H {
    fn begin(&self, request: &BackfillRequest) -> Result<BackfillReport, Error> {
        check_upgraded(self, StoredFormat::REPAIRS_1, "a backfill can be run")?;
        self.latest_catalog()?;
        let partition = self.remotes().map_or(0, |remotes| remotes.any_partition());
        let id = format!("{partition}-{:016x}", fastrand::u64(..));
        ask(self, &id, &BeginImport { id: id.clone(), request: request.clone() }, &[])
    }

    fn report(&self, id: &str) -> Result<BackfillReport, Error> {
        Ok(ask(self, id, &DescribeImport { id: id.into(), lists_sources: false }, &[])?.0)
    }

    fn positions(&self, id: &str) -> Result<Vec<SourceReport>, Error> {
        Ok(ask(self, id, &DescribeImport { id: id.into(), lists_sources: true }, &[])?.1)
    }

    fn add(&self, id: &str, body: Body, delivery: Delivery) -> Result<Receipt, Error> {
        if self.remotes().is_some() && body.pieces.len() > 1 {
            let (whole, mut memory) = (body.pieces.concat(), self.request_memory().reservation());
            memory.force(whole.len());
            return self.add(id, Body { pieces: &[&whole], ..body }, delivery);
        }
        let (framing, labels) = (body.framing, body.labels.clone());
        ask(self, id, &ImportLines { id: id.into(), delivery, framing, labels }, body.pieces)
    }

    fn commit(&self, id: &str) -> Result<BackfillReport, Error> {
        let (partition, stream) = (holder(self, id)?, self.report(id)?.stream);
        for _ in 0..MAX_ATTEMPTS {
            let catalog = self.latest_catalog()?;
            settle(self, &catalog, &stream)?;
            let Ready { definitions_version, stream, views, span, events_end, report } =
                ask(self, id, &StageImport { id: id.into() }, &[])?;
            let saved_version = saved_version(self);
            let is_current = |it: &Catalog| it.definitions_version() == definitions_version;
            let applied = self.change_catalog(&|current| {
                if !(is_current(current) && is_current(&catalog)) {
                    return Ok(current.clone().into());
                }
                let replacement = Replacement {
                    backfill: id.into(),
                    partition,
                    span,
                    events_end: Some(events_end),
                };
                let mut next = current.with_replacement(stream, &views, replacement);
                next.forget_repairs_up_to(saved_version);
                Ok(Applied { repairs_history: true, ..next.into() })
            })?;
            if applied.repairs_history {
                // It has happened. A partition that is away takes it before it next answers.
                publish(self).and_then(|()| self.cancel(id)).ok();
                return Ok(report);
            }
        }
        Err(Error::unavailable(
            "the definitions keep changing, so nothing was replaced; commit it again",
        ))
    }

    fn cancel(&self, id: &str) -> Result<(), Error> {
        ask(self, id, &EndImport { id: id.into() }, &[])
    }
}

/// Has every partition take `catalog`, finish filling the stream's views from its log, and save that. A fill
/// that came after the step would count the range a second time.
fn settle(host: &dyn Host, catalog: &Arc<Catalog>, stream: &str) -> Result<(), Error> {
    let stream = catalog.stream(stream).map(|stream| stream.id);
    let views =
        catalog.views().filter(|view| Some(view.stream) == stream).map(|view| view.id).collect();
    gather(host, all_partitions(host), &Define, &[])?.all()?;
    gather(host, all_partitions(host), &AwaitBackfill { views }, &[])?.all()?;
    gather(host, all_partitions(host), &Checkpoint, &[])?.all().map(drop)
}

/// A backfill's id starts with the partition that reads its files.
fn holder(host: &dyn Host, id: &str) -> Result<u32, Error> {
    let partition = id.split_once('-').and_then(|(partition, _)| partition.parse().ok());
    partition.filter(|it| all_partitions(host).contains(it)).ok_or_else(|| no_such_backfill(id))
}

fn ask<T, O: Operation<Output = Vec<T>>>(
    host: &dyn Host,
    id: &str,
    operation: &O,
    body: &[&[u8]],
) -> Result<T, Error> {
    gather(host, [holder(host, id)?], operation, body)?.one()
}

#[derive(Serialize, Deserialize)]
pub struct BeginImport {
    id: String,
    request: BackfillRequest,
}

impl Operation for BeginImport {
    const NAME: &str = "begin_import";
    type Output = Vec<BackfillReport>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|local, node| {
            node.install(&local.catalog)?;
            node.importer.begin(&self.id, &self.request)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct DescribeImport {
    id: String,
    lists_sources: bool,
}

impl Operation for DescribeImport {
    const NAME: &str = "describe_import";
    type Output = Vec<(BackfillReport, Vec<SourceReport>)>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|_, node| node.importer.describe(&self.id, self.lists_sources))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ImportLines {
    id: String,
    delivery: Delivery,
    framing: Framing,
    labels: Labels,
}

impl Operation for ImportLines {
    const NAME: &str = "import_lines";
    const IS_REPEATABLE: bool = false;
    type Output = Vec<Receipt>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|local, node| {
            let body = Body { pieces: local.body, framing: self.framing, labels: &self.labels };
            node.importer.add(&self.id, body, &self.delivery)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct StageImport {
    id: String,
}

impl Operation for StageImport {
    const NAME: &str = "stage_import";
    type Output = Vec<Ready>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|_, node| node.importer.stage(&self.id))
    }
}

#[derive(Serialize, Deserialize)]
pub struct EndImport {
    id: String,
}

impl Operation for EndImport {
    const NAME: &str = "end_import";
    type Output = Vec<()>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|_, node| {
            node.importer.end(&self.id);
            Ok(())
        })
    }
}
