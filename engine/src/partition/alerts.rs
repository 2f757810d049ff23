//! What is pending and firing, and what receivers have yet to be told. Only partition 0 has any.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::alerts::{AlertLabels, AlertNote, AlertState, Instance, Transition};
use serde::{Deserialize, Serialize};

/// For all receivers. Past this the longest queue loses its oldest.
const MAX_QUEUED_BYTES: usize = 8 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AlertMetadata {
    /// How many notes have counted.
    pub step: u64,
    /// The time of the last.
    pub alive_micros: i64,
    /// As the last had it.
    #[serde(default)]
    pub outage_micros: Option<i64>,
    /// By id, each alert that has an instance. One that was dropped stays until those are resolved.
    pub active: BTreeMap<u64, Arc<Active>>,
    /// By receiver id.
    pub queues: BTreeMap<u64, Queue>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Active {
    pub name: String,
    /// In the order of their labels.
    pub instances: Vec<Arc<Instance>>,
}

/// Notices are numbered from 0 as they are queued.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Queue {
    /// The number of the first in `notices`.
    pub done: u64,
    pub dropped: u64,
    pub notices: VecDeque<Arc<Notice>>,
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub alert: String,
    pub instance: Arc<Instance>,
    pub micros: i64,
}

impl AlertMetadata {
    pub fn is_unused(&self) -> bool {
        self.step == 0
    }

    /// A note counts only if it was written in the knowledge of all before it. So two nodes that each take
    /// themselves for the owner cannot both fire one instance.
    pub fn apply(&mut self, note: AlertNote, catalog: &Catalog) {
        if note.step != self.step {
            return;
        }
        (self.step, self.alive_micros) = (self.step + 1, note.micros);
        self.outage_micros = note.outage_micros;
        for (receiver, delivered) in note.delivered {
            let Some(queue) = self.queues.get_mut(&receiver) else { continue };
            let before = queue.done;
            while queue.done < delivered.done && queue.pop() {}
            queue.dropped += delivered.given_up.min(queue.done - before);
        }
        for Transition { alert, name, id, instance, tell } in note.transitions {
            let instance = Arc::new(instance);
            let active = Arc::make_mut(self.active.entry(alert).or_default());
            active.put(&instance);
            active.name.clone_from(&name);
            let notice = Arc::new(Notice { id, alert: name, instance, micros: note.micros });
            for receiver in tell {
                let queue = self.queues.entry(receiver).or_default();
                queue.bytes += notice.instance.bytes();
                queue.notices.push_back(notice.clone());
            }
        }
        self.active.retain(|_, active| !active.instances.is_empty());
        self.queues.retain(|id, _| catalog.receivers().any(|receiver| receiver.id == *id));
        while self.queues.values().map(|queue| queue.bytes).sum::<usize>() > MAX_QUEUED_BYTES
            && let Some(longest) = self.queues.values_mut().max_by_key(|queue| queue.bytes)
            && longest.pop()
        {
            longest.dropped += 1;
        }
    }
}

impl Active {
    pub fn find(&self, labels: &AlertLabels) -> Result<usize, usize> {
        self.instances.binary_search_by(|instance| instance.labels.cmp(labels))
    }

    fn put(&mut self, instance: &Arc<Instance>) {
        match (self.find(&instance.labels), instance.state) {
            (Ok(place), AlertState::Resolved) => drop(self.instances.remove(place)),
            (Ok(place), _) => self.instances[place] = instance.clone(),
            (Err(_), AlertState::Resolved) => {}
            (Err(place), _) => self.instances.insert(place, instance.clone()),
        }
    }

    pub fn bytes(&self) -> usize {
        self.instances.iter().map(|instance| instance.bytes()).sum()
    }
}

impl Queue {
    pub fn end(&self) -> u64 {
        self.done + self.notices.len() as u64
    }

    fn pop(&mut self) -> bool {
        let Some(notice) = self.notices.pop_front() else { return false };
        (self.done, self.bytes) =
            (self.done + 1, self.bytes.saturating_sub(notice.instance.bytes()));
        true
    }
}
