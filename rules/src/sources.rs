//! The sources that a rule's clock waits for.
//!
//! Silence and waiting are measured in the rule's own uptime, which the log gives it.

use std::collections::{BTreeMap, BTreeSet};

use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::stored::{Stored, stored_fields};

use crate::rule::ClockOptions;

/// Any more are not waited for. These take about 2 MiB.
const MAX_SOURCES: usize = 16_384;
/// Silent sources are swept out this often. No row depends on when.
const SWEEP_EVERY_MICROS: i64 = 1_000_000;

/// The source that a request came from.
#[derive(Debug, Clone, Copy)]
pub struct Sender {
    pub id: u64,
    /// It has said that it has more to send.
    pub has_lag: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Sources {
    uptime_micros: i64,
    by_id: BTreeMap<u64, Source>,
    /// By latest event, all those that are waited for. Others leave when they come first.
    by_time: BTreeSet<(i64, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Source {
    latest_micros: i64,
    /// The uptime when it last sent events, and when it last moved on without being far behind.
    heard_micros: i64,
    kept_up_micros: i64,
    has_lag: bool,
    /// The time of an outage that it has sent nothing since.
    cut_off_micros: Option<i64>,
}

stored_fields!(Source: latest_micros, heard_micros, kept_up_micros, has_lag, cut_off_micros);

impl Source {
    fn forgotten_at(&self, options: ClockOptions) -> i64 {
        let owes_events = self.has_lag || self.cut_off_micros.is_some();
        let wait = if owes_events { options.max_wait_micros } else { 0 };
        self.heard_micros.saturating_add(wait.max(options.idle_micros))
    }

    fn waited_for_until(&self, options: ClockOptions) -> i64 {
        self.forgotten_at(options).min(self.kept_up_micros.saturating_add(options.max_wait_micros))
    }
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn pass(&mut self, micros: i64, options: ClockOptions) {
        let before = self.uptime_micros;
        self.uptime_micros = before.saturating_add(micros);
        if self.uptime_micros / SWEEP_EVERY_MICROS > before / SWEEP_EVERY_MICROS {
            self.sweep(options);
        }
    }

    /// Forgets those that have fallen silent. Call it before the options change.
    pub fn sweep(&mut self, options: ClockOptions) {
        self.by_id.retain(|_, source| source.forgotten_at(options) > self.uptime_micros);
        self.by_time = self.by_id.iter().map(|(id, source)| (source.latest_micros, *id)).collect();
    }

    /// The latest event of the slowest source, or `i64::MAX` if none is waited for.
    pub fn slowest(&mut self, options: ClockOptions) -> i64 {
        while let Some(&(latest_micros, id)) = self.by_time.first() {
            if self.by_id[&id].waited_for_until(options) > self.uptime_micros {
                return latest_micros;
            }
            self.by_time.pop_first();
        }
        i64::MAX
    }

    /// How much longer the slowest is waited for.
    pub fn wait_left(&self, options: ClockOptions) -> Option<i64> {
        let (_, id) = self.by_time.first()?;
        Some(self.by_id[id].waited_for_until(options) - self.uptime_micros)
    }

    /// Leaves a source out of [`slowest`](Self::slowest), until it is [`heard`](Self::heard).
    pub fn set_aside(&mut self, id: u64, options: ClockOptions) {
        let Some(source) = self.by_id.get(&id) else { return };
        self.by_time.remove(&(source.latest_micros, id));
        if source.forgotten_at(options) <= self.uptime_micros {
            self.by_id.remove(&id);
        }
    }

    /// It has sent events up to `latest_micros`. A source is far behind until it has reached `near_micros`.
    pub fn heard(
        &mut self,
        sender: Sender,
        arrival_micros: i64,
        latest_micros: i64,
        near_micros: i64,
        options: ClockOptions,
    ) {
        let now = self.uptime_micros;
        if self.by_id.len() >= MAX_SOURCES && !self.by_id.contains_key(&sender.id) {
            let is_silent = |(_, it): &(&u64, &Source)| it.forgotten_at(options) <= now;
            let Some((&silent, _)) = self.by_id.iter().find(is_silent) else { return };
            self.set_aside(silent, options);
        }
        let source = self.by_id.entry(sender.id).or_insert(Source {
            latest_micros,
            heard_micros: now,
            kept_up_micros: now,
            has_lag: false,
            cut_off_micros: None,
        });
        if latest_micros > source.latest_micros && latest_micros >= near_micros {
            source.kept_up_micros = now;
        }
        (source.latest_micros, source.heard_micros) =
            (source.latest_micros.max(latest_micros), now);
        source.has_lag = sender.has_lag;
        // In a cluster, what it sent before the outage may reach the rule afterwards.
        source.cut_off_micros.take_if(|outage| *outage <= arrival_micros);
        self.by_time.insert((source.latest_micros, sender.id));
    }

    /// For a request with no events, which can still end a source's lag. False if it is not known.
    pub fn note(&mut self, sender: Sender, options: ClockOptions) -> bool {
        let (known, now) = (self.by_id.get_mut(&sender.id), self.uptime_micros);
        let Some(source) = known.filter(|it| it.forgotten_at(options) > now) else { return false };
        (source.has_lag, source.cut_off_micros) = (sender.has_lag, None);
        if sender.has_lag {
            source.heard_micros = now;
        }
        true
    }

    pub fn forget(&mut self, id: u64) {
        if let Some(source) = self.by_id.remove(&id) {
            self.by_time.remove(&(source.latest_micros, id));
        }
    }

    pub fn note_outage(&mut self, micros: i64, options: ClockOptions) {
        self.sweep(options);
        self.by_id.values_mut().for_each(|source| source.cut_off_micros = Some(micros));
    }

    /// Stops waiting for the slowest, until it next keeps up.
    pub fn give_up_slowest(&mut self) -> bool {
        let slowest = self.by_time.pop_first().and_then(|(_, id)| self.by_id.get_mut(&id));
        slowest.map(|source| source.kept_up_micros = i64::MIN).is_some()
    }

    /// With ages in place of uptimes, which differ between rules that began at different times.
    fn aged(&self) -> impl Iterator<Item = (u64, Source)> {
        let age = |micros| self.uptime_micros.saturating_sub(micros);
        self.by_id.iter().map(move |(id, source)| {
            let (heard_micros, kept_up_micros) =
                (age(source.heard_micros), age(source.kept_up_micros));
            (*id, Source { heard_micros, kept_up_micros, ..*source })
        })
    }
}

impl PartialEq for Sources {
    fn eq(&self, other: &Self) -> bool {
        self.by_id.len() == other.by_id.len() && self.aged().eq(other.aged())
    }
}

impl Stored for Sources {
    fn store(&self, out: &mut Vec<u8>) {
        (self.uptime_micros, Vec::from_iter(self.by_id.clone())).store(out);
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let (uptime_micros, all): (_, Vec<(u64, Source)>) = Stored::load(stored)?;
        let by_time = all.iter().map(|(id, source)| (source.latest_micros, *id)).collect();
        Ok(Self { uptime_micros, by_id: all.into_iter().collect(), by_time })
    }
}
