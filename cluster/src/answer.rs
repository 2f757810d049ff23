//! An owner's end of a call. It answers for those of the named partitions that it has, and says which.

use std::sync::Arc;

use cougar_engine::{Delivery, Error, ErrorKind, RowsFrom, RuleReport, Service, Sink};
use serde::{Deserialize, Serialize};

use crate::partition::Held;
use crate::query::PartQuery;
use crate::shared::Shared;
use crate::unavailable;

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub partitions: Vec<u32>,
    /// The caller's. The owner answers by this one or a later one.
    pub catalog_version: u64,
    pub question: Question,
}

/// Unless it says otherwise, the answer is a list with an entry for each partition.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Ingest {
        stream: String,
        delivery: Delivery,
    },
    /// One answer for all the partitions.
    Query(Box<PartQuery>),
    /// Returns once the partitions have the catalog.
    Define,
    Checkpoint,
    Streams,
    Views,
    Sources {
        stream: String,
    },
    Forget {
        stream: String,
        source: String,
    },
    Rejects {
        stream: String,
    },
    Rules,
    RuleRows {
        rule: String,
        from: RowsFrom,
    },
    /// One answer for the node, as are the rest.
    Report,
    Changes,
    Fit,
}

#[derive(Serialize, Deserialize)]
pub struct Reply<T> {
    pub partitions: Vec<u32>,
    /// Why the answer may lack the latest events.
    pub stale: Option<String>,
    pub answer: T,
}

impl Shared {
    pub fn answer(&self, call: &Call, body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, Error> {
        let mut held: Vec<_> = call.partitions.iter().filter_map(|it| self.held(*it)).collect();
        let mut catalog = self.directory.catalog();
        if catalog.version() < call.catalog_version {
            // Without ZooKeeper, what is known may still do.
            catalog = self.directory.latest_catalog().unwrap_or(catalog);
        }
        let stale = match call.question {
            Question::Ingest { .. } | Question::Define | Question::Report | Question::Changes => {
                None
            }
            Question::Rules | Question::RuleRows { .. } | Question::Fit => None,
            _ => self.catch_up(&held).err().map(|error| error.message),
        };
        held.retain(|held| held.is_sound());
        let check_fresh = || stale.as_ref().map_or(Ok(()), |cause| Err(unavailable(cause)));
        // Waits for a backfill only if the partition needs the change that it is for.
        let know = |held: &Held, stream: &str| {
            let is_same = held.node.catalog().stream(stream) == catalog.stream(stream);
            if is_same { Ok(()) } else { held.node.define(&catalog) }
        };
        let each = Each { held: &held, stale: &stale };
        match &call.question {
            Question::Ingest { stream, delivery } => each.write(|held| {
                know(held, stream)?;
                self.ingest_here(held, stream, body, delivery)
            }),
            Question::Query(query) => {
                let (partitions, answer) = self.fold_here(&held, &catalog, query, bulk)?;
                Ok(json(&Reply { partitions, stale, answer }))
            }
            Question::Define => each.read(|held| held.node.define(&catalog)),
            Question::Checkpoint => each.read(|held| check_fresh().and(held.node.checkpoint())),
            Question::Streams => each.read(|held| held.node.streams()),
            Question::Views => each.read(|held| held.node.views()),
            Question::Sources { stream } => each.read(|held| {
                check_fresh().and_then(|()| know(held, stream))?;
                held.node.sources(stream)
            }),
            Question::Forget { stream, source } => each.write(|held| {
                check_fresh().and_then(|()| know(held, stream))?;
                held.node.forget_source(stream, source)
            }),
            Question::Rejects { stream } => each.read(|held| {
                know(held, stream)?;
                held.node.rejects(stream)
            }),
            Question::Rules => each.read(|held| {
                let here = |report| RuleReport { node: Some(self.url.clone()), ..report };
                Ok(Vec::from_iter(held.node.rules()?.into_iter().map(here)))
            }),
            Question::RuleRows { rule, from } => each.read(|held| {
                know(held, rule)?;
                held.node.rule_rows(rule, from)
            }),
            Question::Report => Ok(about_the_node(self.report_here())),
            Question::Changes => Ok(about_the_node(self.own_changes())),
            Question::Fit => Ok(about_the_node(self.is_fit())),
        }
    }
}

struct Each<'a> {
    held: &'a [Arc<Held>],
    stale: &'a Option<String>,
}

impl Each<'_> {
    /// A partition that fails for good is left out, so the caller asks its next owner.
    fn read<T: Serialize>(
        &self,
        ask: impl Fn(&Arc<Held>) -> Result<T, Error>,
    ) -> Result<Vec<u8>, Error> {
        let (mut partitions, mut answer) = (Vec::new(), Vec::new());
        for held in self.held {
            match ask(held) {
                Err(error) if error.kind == ErrorKind::Fatal => continue,
                outcome => answer.push(outcome?),
            }
            partitions.push(held.partition);
        }
        Ok(json(&Reply { partitions, stale: self.stale.clone(), answer }))
    }

    /// For what may have reached the log although it failed, and so must not be asked again unseen.
    fn write<T: Serialize>(
        &self,
        ask: impl Fn(&Arc<Held>) -> Result<T, Error>,
    ) -> Result<Vec<u8>, Error> {
        self.read(|held| {
            ask(held).map_err(|error| match error.kind {
                ErrorKind::Fatal => unavailable(format!(
                    "partition {} has just left its node, and the request may yet count; try again",
                    held.partition
                )),
                _ => error,
            })
        })
    }
}

fn about_the_node(answer: impl Serialize) -> Vec<u8> {
    json(&Reply { partitions: Vec::new(), stale: None, answer })
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
