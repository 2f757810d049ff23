//! A rule's clock: its inputs' latest time, plus the silence since.

use cougar_sql::stored::stored_fields;

/// Where and when some events entered the log.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub micros: i64,
    /// Any number that grows along the log.
    pub position: u64,
}

/// A silence that some rule waits for. All its lengths are of uptime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IdleTimeout {
    /// The position of the rule's last event.
    pub after: u64,
    /// Silence does not count until there has been this much on end.
    pub idle_micros: i64,
    /// How much the clock has been told of, and how much it needs, both in all.
    pub passed_micros: i64,
    pub needed_micros: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Clock {
    latest_micros: i64,
    pub last_position: u64,
    pub silent_micros: i64,
}

stored_fields!(Clock: latest_micros, last_position, silent_micros);

impl Clock {
    pub const UNSET: Self = Self { latest_micros: i64::MIN, last_position: 0, silent_micros: 0 };

    pub fn now(self) -> Option<i64> {
        (self.latest_micros > i64::MIN)
            .then(|| self.latest_micros.saturating_add(self.silent_micros))
    }

    /// Any event that is still to come, and is earlier than this, is late.
    pub fn watermark(self, lateness_micros: i64) -> i64 {
        self.now().unwrap_or(i64::MIN).saturating_sub(lateness_micros)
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
        *self = Self { latest_micros: now, last_position: arrival.position, silent_micros: 0 };
        late
    }
}
