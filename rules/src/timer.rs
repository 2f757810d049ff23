//! `timer('5 * * * *')`: a stream of the times that a cron pattern names.
//!
//! The node writes these ticks into its log, so a replay meets them in the same places.

use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, Values};
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use xxhash_rust::xxh3::xxh3_64;

/// No id that a catalog gives has this bit.
const ID_BIT: u64 = 1 << 63;
const MAX_PATTERN_BYTES: usize = 256;

#[derive(Debug, Clone)]
pub struct Timer {
    /// Stands in for a stream's. Rules with the same pattern and zone share their ticks.
    pub id: u64,
    cron: Arc<Cron>,
    zone: TimeZone,
}

impl PartialEq for Timer {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Timer {
    pub(crate) fn new(pattern: &str, zone: &TimeZone) -> Result<Self, String> {
        let refusal = |cause: &dyn std::fmt::Display| {
            format!(
                "this is not a cron pattern ({:.100}); write minute, hour, day, month and weekday, \
                 as in '5 * * * *'",
                cause.to_string()
            )
        };
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(refusal(&"it is too long"));
        }
        let cron = Arc::new(pattern.parse().map_err(|cause| refusal(&cause))?);
        let name = format!("{pattern} {}", zone.iana_name().unwrap_or_default());
        let timer = Self { id: xxh3_64(name.as_bytes()) | ID_BIT, cron, zone: zone.clone() };
        timer.next_after(0).map(|_| timer).ok_or_else(|| refusal(&"no date matches it"))
    }

    pub fn is_id(stream: u64) -> bool {
        stream & ID_BIT != 0
    }

    pub fn next_after(&self, micros: i64) -> Option<i64> {
        let next = self.cron.find_next_occurrence(&self.second_of(micros)?, false).ok()?;
        Some(next.timestamp().as_microsecond())
    }

    /// Its ticks after one time and up to another. If they are over `max_ticks`, the latest of them.
    pub fn ticks(&self, after_micros: i64, until_micros: i64, max_ticks: usize) -> Batch {
        let previous =
            |time: &_, is_inclusive| self.cron.find_previous_occurrence(time, is_inclusive);
        let latest = self.second_of(until_micros).and_then(|time| previous(&time, true).ok());
        let ticks = std::iter::successors(latest, |time| previous(time, false).ok())
            .map(|time| time.timestamp().as_microsecond());
        let mut ticks = Vec::from_iter(ticks.take_while(|it| *it > after_micros).take(max_ticks));
        ticks.reverse();
        Self::batch(ticks)
    }

    pub fn batch(ticks: Vec<i64>) -> Batch {
        let times = Arc::new(Column::from(Values::Time(ticks)));
        Batch { columns: vec![times.clone()], times }
    }

    fn second_of(&self, micros: i64) -> Option<ZonedDateTime> {
        let second = cougar_sql::span::Span::of_micros(micros).start;
        Some(Timestamp::from_second(second).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}
