//! The status of this node's partitions, and of the whole cluster.

use cougar_engine::{
    ClusterReport, MemberReport, MemberState, PartitionReport, PartitionState, Service, Status,
};

use crate::membership::Membership;
use crate::partitions::Partitions;
use crate::peers::{self, Peers};

/// The sum over this node's partitions. The counters include those that it has given up.
pub fn status(partitions: &Partitions) -> Status {
    let mut all = Status::default();
    for part in partitions.all().iter().map(|open| open.node.status()) {
        all.refusing = all.refusing.or(part.refusing);
        all.log.bytes += part.log.bytes;
        all.log.limit_bytes += part.log.limit_bytes;
        all.log.bytes_since_checkpoint += part.log.bytes_since_checkpoint;
        all.log.unsaved_ratio = all.log.unsaved_ratio.max(part.log.unsaved_ratio);
        let (checkpoint, store) = (&mut all.checkpoint, &mut all.store);
        checkpoint.age_seconds = checkpoint.age_seconds.max(part.checkpoint.age_seconds);
        checkpoint.last_seconds = checkpoint.last_seconds.max(part.checkpoint.last_seconds);
        checkpoint.last_bytes += part.checkpoint.last_bytes;
        store.error = store.error.take().or(part.store.error);
        store.segments += part.store.segments;
        store.bytes += part.store.bytes;
        store.segments_bytes += part.store.segments_bytes;
        store.disk_cache_bytes += part.store.disk_cache_bytes;
        all.memory.tables_bytes += part.memory.tables_bytes;
        all.memory.rules_bytes += part.memory.rules_bytes;
        all.memory.cache_bytes += part.memory.cache_bytes;
        all.jobs.extend(part.jobs);
    }
    partitions.totals().for_each(|totals| totals.add_to(&mut all));
    all.refusing = partitions.kafka_problem().or(all.refusing);
    all
}

pub fn cluster(here: &Partitions, peers: &Peers, membership: &Membership) -> ClusterReport {
    let directory = &here.resources.directory;
    let mut answers = peers.ask::<Vec<PartitionReport>>(peers.addresses(), peers::REPORT);
    answers.insert(directory.url.clone(), Ok(partitions(here)));
    let said = |url: &String, partition: u32| {
        let reports = answers.get(url)?.as_ref().ok()?;
        reports.iter().find(|report| report.partition == partition).cloned()
    };
    let partitions = Vec::from_iter(here.numbers().map(|partition| {
        let unowned = PartitionReport { partition, ..PartitionReport::default() };
        match directory.owner(partition) {
            Some((url, _)) => said(&url, partition).unwrap_or_else(|| PartitionReport {
                problem: answers.get(&url).and_then(|it| it.as_ref().err().cloned()),
                owner: Some(url),
                state: PartitionState::Unreachable,
                ..unowned
            }),
            // A node that is trying to open it knows why it cannot.
            None => answers.keys().find_map(|url| said(url, partition)).unwrap_or(unowned),
        }
    }));
    let nodes = directory.nodes().into_iter().map(|node| {
        let own = partitions.iter().filter(|report| report.owner.as_ref() == Some(&node.url));
        MemberReport {
            state: match answers.get(&node.url) {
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
    let problems = [
        here.kafka_problem().or(membership.group_problem()),
        membership.fenced().or(directory.problem()),
    ];
    ClusterReport {
        name: membership.name.clone(),
        node: directory.url.clone(),
        catalog_version: directory.catalog().version(),
        problems: problems.into_iter().flatten().collect(),
        warnings: here.resources.topic.warnings.clone(),
        nodes: nodes.collect(),
        partitions,
    }
}

/// The partitions that this node has, or is trying to open.
pub fn partitions(here: &Partitions) -> Vec<PartitionReport> {
    let reports = here.numbers().filter_map(|partition| {
        let slot = here.slot(partition);
        let (is_assigned, problem) = (slot.assigned.is_some(), slot.problem);
        let Some(open) = here.get(partition) else {
            let opening = PartitionReport { partition, problem, ..PartitionReport::default() };
            return is_assigned.then_some(opening);
        };
        let (progress, status) = (open.node.progress(), open.node.status());
        Some(PartitionReport {
            partition,
            owner: Some(here.resources.directory.url.clone()),
            state: PartitionState::Serving,
            epoch: Some(progress.epoch),
            position: Some(progress.applied),
            checkpoint_position: Some(progress.saved),
            lag: Some(open.lag()),
            checkpoint_age_seconds: Some(status.checkpoint.age_seconds),
            catalog_version: Some(open.node.catalog().version()),
            problem: problem.or(status.refusing).or(status.store.error),
        })
    });
    reports.collect()
}
