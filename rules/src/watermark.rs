//! A rule's clock, and its watermark, which is the clock less the allowed lateness.
//!
//! The clock follows the inputs' latest event time, plus how long they have been idle since, but not
//! past the slowest source that it waits for. Neither it nor the watermark ever goes back.

use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::stored::Stored;

use crate::Version;
use crate::rule::ClockOptions;
use crate::sources::{Sender, Sources};

/// Requests enter the log a little out of order. One further back shows that the wall clock was reset.
const MAX_ARRIVAL_DISORDER_MICROS: i64 = 60_000_000;

/// Where and when some events entered the log.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub micros: i64,
    /// Any number that grows along the log.
    pub position: u64,
    /// `None` for a request that is never waited for.
    pub sender: Option<Sender>,
}

/// How long a rule's inputs must be idle for something to come of it. All lengths count uptime only.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IdleTimeout {
    /// The position of the rule's last event.
    pub after: u64,
    /// Whether the clock is to run on. If not, only the wait for a source ends.
    pub runs_clock: bool,
    /// A shorter pause does not count.
    pub idle_micros: i64,
    /// The idle time that the rule has been told of, and that which it needs, both since `after`.
    pub passed_micros: i64,
    pub needed_micros: i64,
}

#[derive(Clone, PartialEq)]
pub(crate) struct WatermarkGenerator {
    latest_micros: i64,
    last_position: u64,
    last_arrival_micros: i64,
    /// The silence since the last event, and how much of it the clock has run on by.
    silent_micros: i64,
    idle_for_micros: i64,
    clock_micros: i64,
    /// The watermark from before the lateness was raised, until it has been passed.
    floor_micros: i64,
    /// While a replacement is warmed, the clock of the definition that it replaces.
    pub ceiling_micros: i64,
    sources: Sources,
}

impl Default for WatermarkGenerator {
    fn default() -> Self {
        Self {
            latest_micros: i64::MIN,
            last_position: 0,
            last_arrival_micros: i64::MIN,
            silent_micros: 0,
            idle_for_micros: 0,
            clock_micros: i64::MIN,
            floor_micros: i64::MIN,
            ceiling_micros: i64::MAX,
            sources: Sources::default(),
        }
    }
}

impl WatermarkGenerator {
    /// `None` until the first event.
    pub fn event_time(&self) -> Option<i64> {
        (self.clock_micros > i64::MIN).then_some(self.clock_micros)
    }

    /// Any event that is still to come, and is earlier than this, is late.
    pub fn watermark(&self, options: ClockOptions) -> i64 {
        self.clock_micros.saturating_sub(options.lateness_micros).max(self.floor_micros)
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether a source is keeping the clock back.
    pub fn is_held(&self) -> bool {
        self.has_sources() && self.clock_micros < self.front()
    }

    /// How far sources are keeping the clock back.
    pub fn held_micros(&self) -> i64 {
        if self.is_held() { self.front().saturating_sub(self.clock_micros) } else { 0 }
    }

    /// Moves on through some events, and returns the rows of those that are late.
    pub fn observe(&mut self, times: &[i64], arrival: Arrival, options: ClockOptions) -> Vec<u32> {
        self.arrive(arrival, options);
        if let Some(sender) = arrival.sender {
            self.sources.set_aside(sender.id, options);
        }
        // One sender with a wrong clock must not make everyone else's events late.
        let limit = self.sources.slowest(options).min(arrival.micros).min(self.ceiling_micros);
        let (mut watermark, mut latest, mut late) = (self.watermark(options), i64::MIN, Vec::new());
        for (row, &time) in (0..).zip(times) {
            if time > latest {
                latest = time;
                watermark = watermark.max(time.min(limit).saturating_sub(options.lateness_micros));
            }
            if time < watermark {
                late.push(row);
            }
        }
        let latest = latest.min(arrival.micros);
        self.latest_micros = self.latest_micros.max(latest);
        if let Some(sender) = arrival.sender {
            let near = self.latest_micros.saturating_sub(options.max_wait_micros);
            self.sources.heard(sender, arrival.micros, latest, near, options);
        }
        self.settle(options);
        late
    }

    /// Ends a silence. If no time-out has told of a long one, the node was frozen or refusing ingest,
    /// so that no source is forgotten for it.
    fn arrive(&mut self, arrival: Arrival, options: ClockOptions) {
        let gap = arrival.micros.saturating_sub(self.last_arrival_micros);
        if self.has_sources() {
            let untold = gap.min(options.idle_micros / 2).saturating_sub(self.silent_micros);
            self.sources.pass(untold.max(0), options);
        }
        if !(-MAX_ARRIVAL_DISORDER_MICROS..0).contains(&gap) {
            self.last_arrival_micros = arrival.micros;
        }
        (self.latest_micros, self.last_position) = (self.front(), arrival.position);
        (self.silent_micros, self.idle_for_micros) = (0, 0);
    }

    /// For a request with no events. A new source that has lag holds the clock until its first come.
    pub fn note_sender(&mut self, arrival: Arrival, options: ClockOptions) {
        let Some(sender) = arrival.sender else { return };
        if !self.sources.note(sender, options) && sender.has_lag {
            self.arrive(arrival, options);
            self.sources.set_aside(sender.id, options);
            self.sources.heard(sender, arrival.micros, i64::MIN, i64::MAX, options);
        }
        self.settle(options);
    }

    pub fn forget_source(&mut self, id: u64, options: ClockOptions) {
        self.sources.forget(id);
        self.settle(options);
    }

    pub fn note_outage(&mut self, micros: i64, options: ClockOptions) {
        self.sources.note_outage(micros, options);
        self.settle(options);
    }

    /// False if no source was waited for.
    pub fn give_up_slowest(&mut self, options: ClockOptions) -> bool {
        let had_one = self.sources.give_up_slowest();
        self.settle(options);
        had_one
    }

    /// The time-out at which the watermark would reach `due` if no source held it, and the one at
    /// which a source is next given up.
    pub fn idle_timeouts(
        &self,
        due: Option<i64>,
        options: ClockOptions,
    ) -> impl Iterator<Item = IdleTimeout> + use<> {
        let timeout = |runs_clock, idle_micros, needed_micros: i64| IdleTimeout {
            after: self.last_position,
            runs_clock,
            idle_micros,
            passed_micros: self.silent_micros,
            needed_micros: needed_micros.max(self.silent_micros.saturating_add(1)),
        };
        let to_reach = |due: i64| {
            let micros = due.saturating_add(options.lateness_micros);
            micros.saturating_sub(self.latest_micros).max(options.idle_micros)
        };
        let clock = due.map(to_reach).filter(|needed| *needed > self.idle_for_micros);
        let source =
            self.sources.wait_left(options).map(|it| it.saturating_add(self.silent_micros));
        // The others must be forgotten too, or a start would take them to have been sending.
        let others = (self.has_sources() && self.silent_micros < options.idle_micros)
            .then_some(options.idle_micros);
        let source = source.into_iter().chain(others).min().map(|it| timeout(false, 0, it));
        clock.map(|it| timeout(true, options.idle_micros, it)).into_iter().chain(source)
    }

    pub fn pass_time(&mut self, after: u64, micros: i64, runs_clock: bool, options: ClockOptions) {
        let has_events = self.latest_micros > i64::MIN;
        if !(has_events || self.has_sources()) || self.last_position != after {
            return;
        }
        if has_events && runs_clock && micros >= options.idle_micros {
            self.idle_for_micros = self.idle_for_micros.max(micros);
        }
        if micros > self.silent_micros {
            self.sources.pass(micros - self.silent_micros, options);
            self.sources.sweep(options);
            self.silent_micros = micros;
        }
        self.settle(options);
    }

    pub fn change_options(&mut self, old: ClockOptions, new: ClockOptions) {
        (self.floor_micros, self.ceiling_micros) = (self.watermark(old), i64::MAX);
        self.sources.sweep(old);
        self.settle(new);
    }

    /// Where the clock would be if it waited for nobody.
    fn front(&self) -> i64 {
        self.latest_micros.saturating_add(self.idle_for_micros)
    }

    /// Moves the clock as far as the sources let it.
    pub fn settle(&mut self, options: ClockOptions) {
        let limit = self.sources.slowest(options).min(self.ceiling_micros);
        self.clock_micros = self.clock_micros.max(self.front().min(limit));
        if self.clock_micros.saturating_sub(options.lateness_micros) >= self.floor_micros {
            self.floor_micros = i64::MIN;
        }
    }

    pub fn store(&self, out: &mut Vec<u8>, version: Version) {
        ((self.latest_micros, self.last_position), self.idle_for_micros).store(out);
        if version >= Version::Two {
            (self.last_arrival_micros, self.silent_micros).store(out);
            (self.clock_micros, self.floor_micros).store(out);
            self.sources.store(out);
        }
    }

    pub fn load(stored: &mut Reader<'_>, version: Version) -> Result<Self, Corrupt> {
        let ((latest_micros, last_position), idle_for_micros) = Stored::load(stored)?;
        let mut loaded = Self { latest_micros, last_position, idle_for_micros, ..Self::default() };
        (loaded.silent_micros, loaded.clock_micros) = (idle_for_micros, loaded.front());
        if version >= Version::Two {
            (loaded.last_arrival_micros, loaded.silent_micros) = Stored::load(stored)?;
            (loaded.clock_micros, loaded.floor_micros) = Stored::load(stored)?;
            loaded.sources = Sources::load(stored)?;
        }
        Ok(loaded)
    }
}
