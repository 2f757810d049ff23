//! Seeded page events: what they hold (`events`), how they are written (`lines`, `calendar`), and
//! what is counted of them (`views`).

mod calendar;
mod events;
mod lines;
#[cfg(test)]
mod tests;
mod views;

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use cougar_sql::parse_duration;

pub(crate) use self::calendar::{Calendar, epoch_seconds};
pub use self::lines::Format;
pub(crate) use self::lines::Lines;
pub use self::views::Shape;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// The same settings always give the same bytes.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Workload")]
pub struct Workload {
    /// How events are written
    #[arg(long, default_value = "json")]
    pub format: Format,

    /// The view that counts them
    #[arg(long, default_value = "counters")]
    pub view: Shape,

    /// Views on the stream. Those after the first are counters by other keys
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1_000))]
    pub views: u16,

    /// Distinct domains
    #[arg(long, value_name = "N", default_value_t = 1_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=50_000_000))]
    pub keys: u32,

    /// The Zipf exponent of domains and pages; 0 is uniform
    #[arg(long, value_name = "EXPONENT", default_value_t = 1.0)]
    pub skew: f64,

    /// The share of events, from 0 to 1, that go to one domain; for the wide view, to one user
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    pub hot: f64,

    /// Distinct users, all equally likely
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub users: u32,

    /// How far out of order events may be
    #[arg(long, value_name = "SPAN", default_value = "2s", value_parser = parse_duration)]
    pub lateness: Duration,

    /// Events that are made ahead, at about 300 bytes each. A longer run repeats them with later times
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=50_000_000))]
    pub lap: u64,

    /// The event time that a lap covers, in whole minutes
    #[arg(long, value_name = "SPAN", default_value = "5m", value_parser = parse_duration)]
    pub span: Duration,

    /// Lines in a request
    #[arg(long, value_name = "LINES", default_value_t = 4_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=200_000))]
    pub batch: u32,

    /// Picks the events
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,

    /// How long after the calendar's start the first lap begins, in whole minutes.
    #[arg(skip)]
    pub(crate) delay: Duration,
}

impl Default for Workload {
    fn default() -> Self {
        defaults()
    }
}

/// What a set of flags holds when none is given.
pub(crate) fn defaults<T: clap::Args>() -> T {
    let matches = T::augment_args(clap::Command::default()).get_matches_from([""]);
    T::from_arg_matches(&matches).expect("every flag has a default")
}

impl Workload {
    /// Writes the lines that a run would send, as one file.
    pub fn write(&self, events: u64, out: &mut impl Write) -> Result<()> {
        out.write_all(self.format.header().as_bytes())?;
        let mut line = Vec::new();
        for lap in 0..events.div_ceil(self.lap) {
            let mut lines = Lines::new(self, lap)?;
            for _ in 0..self.lap.min(events - lap * self.lap) {
                line.clear();
                lines.write_next(&mut line)?;
                out.write_all(&line)?;
            }
        }
        Ok(())
    }

    pub(crate) fn lap_minutes(&self) -> u64 {
        self.span.as_secs() / 60
    }

    fn check(&self) -> Result<()> {
        ensure!((0.0..=10.0).contains(&self.skew), "--skew must be from 0 to 10");
        ensure!((0.0..=1.0).contains(&self.hot), "--hot must be from 0 to 1");
        ensure!(self.lateness <= 365 * DAY, "--lateness must be at most 365d");
        let is_whole = self.span == Duration::from_secs(self.lap_minutes().max(1) * 60);
        ensure!(
            is_whole && self.span <= 365 * DAY,
            "--span must be whole minutes, from 1m to 365d"
        );
        Ok(())
    }
}
