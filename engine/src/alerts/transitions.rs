//! From the rows that an alert's SELECT gave, to the changes of state that are to be logged.

use std::collections::{BTreeMap, BTreeSet};

use cougar_ingest::alerts::{AlertLabels, AlertState, Instance};

use crate::partition::alerts::Active;

/// Each row as it would be if it were new, by its labels.
pub type Rows = BTreeMap<AlertLabels, Instance>;

/// What decides when an instance fires, and who hears of it.
#[derive(Default)]
pub struct Policy {
    pub pending_micros: i64,
    /// By id.
    pub receivers: BTreeSet<u64>,
}

/// Each instance that changes, with the receivers that are to hear of it. `last` are the rows of the run before.
pub fn between(
    active: &Active,
    (last, rows): (&Rows, &Rows),
    policy: &Policy,
    now_micros: i64,
) -> Vec<(Instance, BTreeSet<u64>)> {
    let gone = active.instances.iter().filter(|old| !rows.contains_key(&old.labels)).map(|old| {
        let latest = last.get(&old.labels).unwrap_or(old).clone();
        let (state, since_micros) = (AlertState::Resolved, old.since_micros);
        (Instance { state, since_micros, told: BTreeSet::new(), ..latest }, old.told.clone())
    });
    let present = rows.values().filter_map(|row| {
        let old = active.find(&row.labels).ok().map(|place| &active.instances[place]);
        let (mut state, mut since_micros) =
            old.map_or((AlertState::Pending, now_micros), |old| (old.state, old.since_micros));
        if state == AlertState::Pending && now_micros - since_micros >= policy.pending_micros {
            (state, since_micros) = (AlertState::Firing, now_micros);
        }
        // One that was told stays so, to hear of the end even if the alert has since left it out.
        let mut told = old.map(|old| old.told.clone()).unwrap_or_default();
        let tell =
            if state == AlertState::Firing { &policy.receivers - &told } else { BTreeSet::new() };
        told.extend(&tell);
        let has_changed = old.is_none_or(|old| old.state != state) || !tell.is_empty();
        has_changed.then(|| (Instance { state, since_micros, told, ..row.clone() }, tell))
    });
    gone.chain(present).collect()
}

#[cfg(test)]
mod tests {
    use cougar_aggregator::catalog::Catalog;
    use cougar_ingest::alerts::{AlertNote, Transition};
    use cougar_ingest::format::Formats;

    use super::*;
    use crate::partition::alerts::AlertMetadata;

    fn row(host: usize) -> (AlertLabels, Instance) {
        let labels = AlertLabels::from([("host".into(), Some(host.to_string()))]);
        let (values, message, since_micros, told) = Default::default();
        let state = AlertState::Pending;
        (labels.clone(), Instance { labels, values, message, state, since_micros, told })
    }

    /// Two owners write each note, and the metadata is stored and loaded between runs.
    #[test]
    fn each_long_enough_streak_is_told_once_and_its_end_once() {
        let sql = "CREATE RECEIVER r WITH (type = 'webhook', url = 'http://127.0.0.1:9')";
        let catalog = Catalog::default().apply(sql, &Formats).unwrap().catalog;
        let receiver = catalog.receiver("r").unwrap().id;
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let policy = Policy { pending_micros: random.i64(0..4), receivers: [receiver].into() };
            let (mut metadata, mut streaks, mut wanted) =
                (AlertMetadata::default(), [0; 3], Vec::new());
            for micros in 0..40 {
                for (host, streak) in streaks.iter_mut().enumerate() {
                    let was =
                        std::mem::replace(streak, if random.u8(..4) > 0 { *streak + 1 } else { 0 });
                    if *streak == policy.pending_micros + 1 {
                        wanted.push((micros, row(host).0, AlertState::Firing));
                    } else if *streak == 0 && was > policy.pending_micros {
                        wanted.push((micros, row(host).0, AlertState::Resolved));
                    }
                }
                let rows = (0..3).filter(|host| streaks[*host] > 0).map(row).collect();
                let active = metadata.active.get(&7).cloned().unwrap_or_default();
                let changes = between(&active, (&Rows::new(), &rows), &policy, micros).into_iter();
                let transitions = changes.map(|(instance, tell)| Transition {
                    alert: 7,
                    name: "a".into(),
                    id: String::new(),
                    instance,
                    tell,
                });
                let transitions = transitions.collect();
                let note =
                    AlertNote { step: metadata.step, micros, transitions, ..AlertNote::default() };
                metadata.apply(note.clone(), &catalog);
                metadata.apply(note, &catalog);
                metadata = serde_json::from_slice(&serde_json::to_vec(&metadata).unwrap()).unwrap();
            }
            let notices = metadata.queues.values().flat_map(|queue| &queue.notices);
            let mut told = Vec::from_iter(
                notices.map(|it| (it.micros, it.instance.labels.clone(), it.instance.state)),
            );
            told.sort_by_key(|(micros, labels, _)| (*micros, labels.clone()));
            assert_eq!(told, wanted, "seed {seed}");
        }
    }
}
