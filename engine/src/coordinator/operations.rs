//! What each operation does to a partition. Its output has an entry for each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::request::{Local, Operation};
use crate::partition::reports;
use crate::reports::*;
use crate::{AlertsReport, Body, Delivery, Error, ErrorKind, Framing, Labels, Node, Sink, rules};

#[derive(Serialize, Deserialize)]
pub struct Ingest {
    pub stream: String,
    pub delivery: Delivery,
    #[serde(default, skip_serializing_if = "Framing::is_lines")]
    pub framing: Framing,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl Operation for Ingest {
    const NAME: &str = "ingest";
    const IS_REPEATABLE: bool = false;
    type Output = Vec<Receipt>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        let ingest = |local: &Local<'_>, node: &Node| {
            local.check_fresh().and_then(|()| local.sync_stream(node, &self.stream))?;
            let body = Body { pieces: local.body, framing: self.framing, labels: &self.labels };
            node.ingester.ingest(&self.stream, body, &self.delivery)
        };
        let receipts = local.write(ingest);
        let names_a_position = match &receipts {
            Ok(receipts) => receipts.iter().any(|it| it.duplicate && it.offset.is_some()),
            Err(error) => matches!(error.kind, ErrorKind::WrongOffset { .. }),
        };
        if !names_a_position || local.host.remotes().is_none() {
            return receipts;
        }
        // It was refused before it reached Kafka, where a former owner may since have moved the source on.
        local.catch_up();
        local.write(ingest)
    }
}

/// Returns once the partitions have the catalog.
#[derive(Serialize, Deserialize)]
pub struct Define;

impl Operation for Define {
    const NAME: &str = "define";
    type Output = Vec<()>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|local, node| node.install(&local.catalog))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Checkpoint;

impl Operation for Checkpoint {
    const NAME: &str = "checkpoint";
    type Output = Vec<()>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.each(|local, node| local.check_fresh().and(node.checkpointer.checkpoint()))
    }
}

/// The version of the catalog in each partition's latest checkpoint.
#[derive(Serialize, Deserialize)]
pub struct SavedVersion;

impl Operation for SavedVersion {
    const NAME: &str = "saved_version";
    type Output = Vec<u64>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|_, node| Ok(node.partition.saved_version()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Streams;

impl Operation for Streams {
    const NAME: &str = "streams";
    type Output = Vec<Vec<StreamReport>>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.each(|_, node| {
            let metadata = node.partition.read(|head| head.metadata.clone());
            let mut streams = reports::streams(&metadata, node.checkpoints.current().writer_id());
            for stream in &mut streams {
                if let Some(topic) = &mut stream.topic {
                    topic.problem = node.topic_problems.of(stream.id);
                }
            }
            Ok(streams)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Views;

impl Operation for Views {
    const NAME: &str = "views";
    type Output = Vec<Vec<ViewReport>>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.each(|_, node| {
            let metadata = node.partition.read(|head| head.metadata.clone());
            let (memory, saved) = (node.partition.memory_by_view()?, node.checkpoints.current());
            Ok(reports::views(&metadata, &saved.contents, &memory, node.context.retention_micros()))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sources {
    pub stream: String,
}

impl Operation for Sources {
    const NAME: &str = "sources";
    type Output = Vec<Vec<SourceReport>>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.each(|local, node| {
            local.check_fresh().and_then(|()| local.sync_stream(node, &self.stream))?;
            Ok(reports::sources(&node.partition.ledger(&self.stream)?))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ForgetSource {
    pub stream: String,
    pub source: String,
}

impl Operation for ForgetSource {
    const NAME: &str = "forget";
    type Output = Vec<()>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.write(|local, node| {
            local.check_fresh().and_then(|()| local.sync_stream(node, &self.stream))?;
            node.ingester.forget_source(&self.stream, &self.source)
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rejects {
    pub stream: String,
}

impl Operation for Rejects {
    const NAME: &str = "rejects";
    type Output = Vec<Vec<RejectedLine>>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.catch_up();
        local.each(|local, node| {
            local.sync_stream(node, &self.stream)?;
            Ok(reports::rejects(&node.partition.ledger(&self.stream)?))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rules;

impl Operation for Rules {
    const NAME: &str = "rules";
    type Output = Vec<Vec<RuleReport>>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        let address = local.host.remotes().map(|remotes| remotes.address().to_owned());
        let here = |report| RuleReport { node: address.clone(), ..report };
        local.each(|_, node| Ok(node.rules.runner.reports().into_iter().map(here).collect()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Alerts;

impl Operation for Alerts {
    const NAME: &str = "alerts";
    type Output = Vec<AlertsReport>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|local, node| {
            let metadata = node.partition.read(|head| head.metadata.alerts.clone());
            Ok(node.alerts.report(&local.catalog, &metadata))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadRows {
    pub rule: String,
    pub from: RowsFrom,
}

impl Operation for ReadRows {
    const NAME: &str = "rule_rows";
    type Output = Vec<RuleRows>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|local, node| {
            local.sync_stream(node, &self.rule)?;
            rules::read_rows(&node.history, &self.rule, &self.from)
        })
    }
}

/// Returns once the views with these ids have their history.
#[derive(Serialize, Deserialize)]
pub struct AwaitBackfill {
    pub views: BTreeSet<u64>,
}

impl Operation for AwaitBackfill {
    const NAME: &str = "await_backfill";
    type Output = Vec<()>;

    fn run(&self, local: &mut Local<'_>, _: Sink<'_>) -> Result<Self::Output, Error> {
        local.each(|_, node| node.backfiller.finish(|view| self.views.contains(&view)))
    }
}
