//! What each record in the log means to the rules, whether they are running or being warmed.

use std::collections::BTreeSet;

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::record::{Entry, Origin, RuleNote, Shuffled};
use cougar_rules::{Arrival, Rules, Sender, Version};

use crate::partition::version_at;

/// Which records bring the rules their events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// On a single node, the requests themselves.
    Direct,
    /// In a cluster, the shuffle's copies of every partition's requests.
    Shuffled,
}

pub(super) struct Feed {
    pub input: Input,
    pub version_2_from: Option<u64>,
    /// The streams that rules write, whose sources only number their rows.
    outputs: BTreeSet<u64>,
}

/// What a record was to the rules.
pub(super) enum Told {
    Nothing,
    /// Something about time or a source, which may have released rows.
    News,
    /// Events, whose batches the caller is to push.
    Events(Request),
}

/// The events of one request.
pub(super) struct Request {
    pub stream: u64,
    pub latest_micros: i64,
    pub arrival: Arrival,
}

impl Feed {
    pub fn new(input: Input, catalog: &Catalog, version_2_from: Option<u64>) -> Self {
        Self { input, version_2_from, outputs: catalog.rules().map(|rule| rule.id).collect() }
    }

    pub fn version_at(&self, position: u64) -> Version {
        version_at(self.version_2_from, position)
    }

    /// Tells `rules` what the record that ends at `end` says of time and of sources.
    pub fn tell(&self, rules: &mut Rules, entry: &Entry, end: u64) -> Told {
        let is_direct = self.input == Input::Direct;
        let (stream, micros, origin) = match entry {
            Entry::Events(events) if is_direct => {
                (events.stream, events.arrival_micros, events.origin())
            }
            Entry::ForgetSource { stream, source } if is_direct => {
                (*stream, 0, Some(Origin::deleted(*stream, source)))
            }
            Entry::Rules(RuleNote::Shuffled(Shuffled { events: Some(events), .. })) => {
                (events.stream, events.arrival_micros, events.origin)
            }
            Entry::Rules(RuleNote::Ticks { timer, to, .. }) => (*timer, *to, None),
            Entry::Rules(note) => {
                match *note {
                    RuleNote::Idle { after, micros } => rules.pass_time(after, micros, true),
                    RuleNote::Quiet { after, micros } => rules.pass_time(after, micros, false),
                    RuleNote::Outage { micros } => rules.note_outage(micros),
                    RuleNote::Delivered { .. } | RuleNote::Shuffled(_) | RuleNote::Ticks { .. } => {
                        return Told::Nothing;
                    }
                }
                return Told::News;
            }
            _ => return Told::Nothing,
        };
        let is_waited_for = self.version_at(end) >= Version::Two && !self.outputs.contains(&stream);
        let origin = origin.filter(|_| is_waited_for);
        let sender = origin.map(|Origin { id, has_lag, .. }| Sender { id, has_lag });
        let arrival = Arrival { micros, position: end, sender };
        match (entry.latest_micros(), origin) {
            _ if !rules.reads(stream) => Told::Nothing,
            (Some(latest_micros), _) => Told::Events(Request { stream, latest_micros, arrival }),
            (None, Some(Origin { id, is_deleted: true, .. })) => {
                rules.forget_source(id);
                Told::News
            }
            (None, Some(_)) => {
                rules.note_sender(stream, arrival);
                Told::News
            }
            (None, None) => Told::Nothing,
        }
    }
}
