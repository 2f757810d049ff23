//! A rule's watermark: its inputs' latest event time, plus how long they have been idle since, less
//! its allowed lateness.

use cougar_sql::stored::stored_fields;

/// Where and when some events entered the log.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub micros: i64,
    /// Any number that grows along the log.
    pub position: u64,
}

/// How long a rule's inputs must be idle for it to emit what it holds. All lengths count uptime only.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IdleTimeout {
    /// The position of the rule's last event.
    pub after: u64,
    /// The rule's `idle` option: a shorter pause does not move the watermark.
    pub idle_micros: i64,
    /// The idle time that the watermark includes so far, and that which it needs, both since `after`.
    pub passed_micros: i64,
    pub needed_micros: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct WatermarkGenerator {
    latest_micros: i64,
    pub last_position: u64,
    pub idle_for_micros: i64,
}

stored_fields!(WatermarkGenerator: latest_micros, last_position, idle_for_micros);

impl WatermarkGenerator {
    pub const UNSET: Self = Self { latest_micros: i64::MIN, last_position: 0, idle_for_micros: 0 };

    /// `None` until the first event.
    pub fn event_time(self) -> Option<i64> {
        (self.latest_micros > i64::MIN)
            .then(|| self.latest_micros.saturating_add(self.idle_for_micros))
    }

    /// Any event that is still to come, and is earlier than this, is late.
    pub fn watermark(self, lateness_micros: i64) -> i64 {
        self.event_time().unwrap_or(i64::MIN).saturating_sub(lateness_micros)
    }

    /// Moves on through some events, and returns the rows of those that are late.
    pub fn observe(&mut self, times: &[i64], arrival: Arrival, lateness_micros: i64) -> Vec<u32> {
        let (mut now, mut late) = (self.watermark(0), Vec::new());
        for (row, &time) in (0..).zip(times) {
            if time.saturating_add(lateness_micros) < now {
                late.push(row);
            }
            // One sender with a wrong clock must not make everyone else's events late.
            now = now.max(time.min(arrival.micros));
        }
        *self = Self { latest_micros: now, last_position: arrival.position, idle_for_micros: 0 };
        late
    }
}
