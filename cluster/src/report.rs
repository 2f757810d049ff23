//! Adds up what the partitions say about themselves.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cougar_engine::{
    ClusterReport, Error, MemberReport, MemberState, PartitionReport, PartitionState, RejectedLine,
    Service, SourceReport, Status, StreamReport, ViewReport,
};
use jiff::Timestamp;

use crate::answer::Question;
use crate::now_micros;
use crate::shared::Shared;

const REJECTS_SHOWN: usize = 100;
const ASK_FOR_CHANGES_EVERY: Duration = Duration::from_millis(250);

impl Shared {
    pub fn streams(&self) -> Result<Vec<StreamReport>, Error> {
        let parts = self.ask_owners_or_store(&Question::Streams, |saved| saved.streams())?;
        let parts: Vec<StreamReport> = parts.into_iter().flatten().collect();
        let catalog = self.directory.catalog();
        let reports = catalog.streams().filter_map(|stream| {
            let parts = || parts.iter().filter(|part| part.id == stream.id);
            let sum =
                |figure: fn(&StreamReport) -> u64| parts().map(figure).fold(0, u64::saturating_add);
            Some(StreamReport {
                epoch: sum(|part| part.epoch),
                accepted: sum(|part| part.accepted),
                rejected: sum(|part| part.rejected),
                skipped: sum(|part| part.skipped),
                sources: sum(|part| part.sources),
                lag: sum(|part| part.lag),
                ..parts().max_by_key(|part| part.sql == stream.sql)?.clone()
            })
        });
        Ok(reports.collect())
    }

    pub fn views(&self) -> Result<Vec<ViewReport>, Error> {
        let parts =
            self.ask_owners_or_store(&Question::Views, |saved| saved.views(now_micros()))?;
        let mut parts: Vec<ViewReport> = parts.into_iter().flatten().collect();
        let catalog = self.directory.catalog();
        let reports = catalog.views().filter_map(|view| {
            let mut parts: Vec<_> = parts.extract_if(.., |part| part.name == view.name).collect();
            parts.sort_by_key(|part| part.sql != view.sql);
            parts.into_iter().reduce(merge_views)
        });
        Ok(reports.collect())
    }

    pub fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error> {
        let question = Question::Sources { stream: stream.into() };
        let parts = self.ask_owners::<Vec<SourceReport>>(self.partitions(), &question, &[])?;
        let mut sources: Vec<_> = parts.into_iter().flatten().collect();
        sources.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(sources)
    }

    pub fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        let question = Question::Rejects { stream: stream.into() };
        // A checkpoint may be older than the stream.
        let parts =
            self.ask_owners_or_store(&question, |it| it.rejects(stream).unwrap_or_default())?;
        let mut lines: Vec<_> = parts.into_iter().flatten().collect();
        lines.sort_by_cached_key(|line| Reverse(instant(&line.time)));
        lines.truncate(REJECTS_SHOWN);
        Ok(lines)
    }

    /// Of this node alone.
    pub fn status(&self) -> Status {
        let mut all = Status::default();
        for part in self.all_held().iter().map(|held| held.node.status()) {
            all.refusing = all.refusing.or(part.refusing);
            all.log.bytes += part.log.bytes;
            all.log.limit_bytes += part.log.limit_bytes;
            all.log.bytes_since_checkpoint += part.log.bytes_since_checkpoint;
            all.log.syncs += part.log.syncs;
            let (checkpoint, store) = (&mut all.checkpoint, &mut all.store);
            checkpoint.age_seconds = checkpoint.age_seconds.max(part.checkpoint.age_seconds);
            checkpoint.last_seconds = checkpoint.last_seconds.max(part.checkpoint.last_seconds);
            checkpoint.last_bytes += part.checkpoint.last_bytes;
            checkpoint.made += part.checkpoint.made;
            checkpoint.failed += part.checkpoint.failed;
            checkpoint.compactions += part.checkpoint.compactions;
            store.error = store.error.take().or(part.store.error);
            store.segments += part.store.segments;
            store.bytes += part.store.bytes;
            store.pages_read += part.store.pages_read;
            store.bytes_written += part.store.bytes_written;
            all.memory.tables_bytes += part.memory.tables_bytes;
            all.memory.rules_bytes += part.memory.rules_bytes;
            all.memory.cache_bytes += part.memory.cache_bytes;
            all.shard_events.extend(part.shard_events);
        }
        all.version = env!("CARGO_PKG_VERSION").into();
        all.uptime_seconds = self.started.elapsed().as_secs_f64();
        all.refusing = self.kafka_problem.lock().clone().or(all.refusing);
        all.store.location.clone_from(&self.config.store);
        all.memory.limit_bytes = self.config.memory_bytes;
        all.memory.requests_bytes = self.requests.used() as u64;
        all.memory.queries_bytes = self.queries.used() as u64;
        all
    }

    pub fn report(&self) -> ClusterReport {
        let listings = self.directory.nodes();
        let everyone = listings.iter().map(|node| (node.url.clone(), Vec::new())).collect();
        let heard = self.call_all::<Vec<PartitionReport>>(&everyone, &Question::Report, &[]);
        let heard: BTreeMap<_, _> = everyone.keys().zip(heard.unwrap_or_default()).collect();
        let said = |url: &String, partition: u32| {
            let (reply, _) = heard.get(url)?.as_ref().ok()?;
            reply.answer.iter().find(|report| report.partition == partition).cloned()
        };
        let partitions = Vec::from_iter(self.partitions().map(|partition| {
            let unowned = PartitionReport { partition, ..PartitionReport::default() };
            match self.directory.owner(partition) {
                Some((url, _)) => said(&url, partition).unwrap_or_else(|| PartitionReport {
                    problem: heard.get(&url).and_then(|it| it.as_ref().err().cloned()),
                    owner: Some(url),
                    state: PartitionState::Unreachable,
                    ..unowned
                }),
                // A node that is trying to open it knows why it cannot.
                None => everyone.keys().find_map(|url| said(url, partition)).unwrap_or(unowned),
            }
        }));
        let nodes = listings.into_iter().map(|node| {
            let own = partitions.iter().filter(|report| report.owner.as_ref() == Some(&node.url));
            MemberReport {
                state: match heard.get(&node.url) {
                    Some(Ok(_)) if node.leaving => MemberState::Leaving,
                    Some(Ok(_)) => MemberState::Serving,
                    _ => MemberState::Unreachable,
                },
                partitions: own.map(|report| report.partition).collect(),
                started: format!("{:.0}", node.started),
                version: node.version,
                url: node.url,
            }
        });
        let kafka_problem = self.kafka_problem.lock().clone();
        let aside = self.aside.lock().clone();
        let problems = [kafka_problem, aside.or(self.directory.problem())];
        ClusterReport {
            name: self.name.clone(),
            node: self.url.clone(),
            catalog_version: self.directory.catalog().version(),
            problems: problems.into_iter().flatten().collect(),
            nodes: nodes.collect(),
            partitions,
        }
    }

    /// The partitions that this node has, or is trying to open.
    pub fn report_here(&self) -> Vec<PartitionReport> {
        let reports = self.partitions().filter_map(|partition| {
            let slot = self.slots[partition as usize].lock();
            let (is_assigned, problem) = (slot.assigned.is_some(), slot.problem.clone());
            drop(slot);
            let Some(held) = self.held(partition) else {
                let opening = PartitionReport { partition, problem, ..PartitionReport::default() };
                return is_assigned.then_some(opening);
            };
            let (progress, status) = (held.node.progress(), held.node.status());
            Some(PartitionReport {
                partition,
                owner: Some(self.url.clone()),
                state: PartitionState::Serving,
                epoch: Some(progress.epoch),
                position: Some(progress.applied),
                checkpoint_position: Some(progress.saved),
                lag: Some(held.lag()),
                checkpoint_age_seconds: Some(status.checkpoint.age_seconds),
                catalog_version: Some(held.node.catalog().version()),
                problem: problem.or(status.refusing).or(status.store.error),
            })
        });
        reports.collect()
    }

    pub fn own_changes(&self) -> u64 {
        let changes = self.all_held().into_iter().map(|held| held.node.changes());
        changes.fold(self.directory.catalog().version(), u64::wrapping_add)
    }

    /// Follows the other nodes' changes, for as long as there are live queries here.
    pub fn watch_changes(&self) {
        while self.is_running() {
            std::thread::sleep(ASK_FOR_CHANGES_EVERY);
            if !self.is_watched.swap(false, Relaxed) {
                continue;
            }
            let others = self.directory.nodes().into_iter().filter(|node| node.url != self.url);
            let others = others.map(|node| (node.url, Vec::new())).collect();
            let heard = self.call_all::<u64>(&others, &Question::Changes, &[]).unwrap_or_default();
            let changes = heard.into_iter().flatten().map(|(reply, _)| reply.answer);
            self.others_changes.store(changes.fold(0, u64::wrapping_add), Relaxed);
        }
    }
}

fn merge_views(mut all: ViewReport, part: ViewReport) -> ViewReport {
    let both = |a: Option<String>, b: Option<String>| a.into_iter().chain(b);
    let latest = |a, b| both(a, b).max_by_key(|time| instant(time));
    all.complete_from = latest(all.complete_from, part.complete_from);
    all.data_from = both(all.data_from, part.data_from).min_by_key(|time| instant(time));
    all.data_to = latest(all.data_to, part.data_to);
    all.truncated += part.truncated;
    for measure in part.measures {
        if let Some(same) = all.measures.iter_mut().find(|each| each.name == measure.name) {
            same.complete_from = latest(same.complete_from.take(), measure.complete_from);
        }
    }
    all
}

fn instant(time: &str) -> Option<Timestamp> {
    time.parse().ok()
}
