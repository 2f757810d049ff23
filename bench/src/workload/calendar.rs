//! Event times as text. They start on a fixed day, so that a workload does not depend on the clock.

use anyhow::{Context, Result};
use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::Format;

const FIRST_DAY: Date = date(2015, 1, 1);
const FIRST_SECOND: u64 = 1_420_070_400;
/// All in the past, since a node rejects what is dated ahead.
const DAYS: usize = 3_650;

/// The time of a minute, counted from the calendar's start.
pub(crate) fn epoch_seconds(minute: u64) -> u64 {
    FIRST_SECOND + minute * 60
}

/// Each day's text, up to where the hour goes.
pub(crate) struct Calendar(Vec<String>);

impl Calendar {
    pub fn new(format: Format) -> Self {
        let pattern = if format == Format::Access { "%d/%b/%Y:" } else { "%Y-%m-%dT" };
        let days = FIRST_DAY.series(1.day()).take(DAYS);
        Self(days.map(|day| day.strftime(pattern).to_string()).collect())
    }

    /// The length of what `stamp` writes.
    pub fn width(&self) -> usize {
        self.0[0].len() + "00:00".len()
    }

    /// Writes a time, down to its minute, over the start of `out`.
    pub fn stamp(&self, minute: u64, out: &mut [u8]) -> Result<()> {
        let day = self.0.get((minute / 1_440) as usize);
        let day =
            day.context("the events have run through ten years; lower --span or raise --lap")?;
        let (hour, minute) = ((minute / 60 % 24) as u8, (minute % 60) as u8);
        let clock =
            [b'0' + hour / 10, b'0' + hour % 10, b':', b'0' + minute / 10, b'0' + minute % 10];
        out[..day.len()].copy_from_slice(day.as_bytes());
        out[day.len()..][..clock.len()].copy_from_slice(&clock);
        Ok(())
    }
}
