//! Request bodies, all made before the clock starts.
//!
//! A run that outlasts them goes round again. Each generated line is then moved a lap later by
//! overwriting the minute of its time, which costs far less than writing it, or than reading it does.

use std::ops::AddAssign;

use anyhow::Result;

use crate::workload::{Calendar, Lines};
use crate::{Harness, Workload, short};

/// What a node should count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub accepted: u64,
    pub rejected: u64,
    /// The sum of the events' `bytes`. Zero for a replayed file.
    pub bytes_field: u64,
}

impl Totals {
    pub fn lines(&self) -> u64 {
        self.accepted + self.rejected
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.rejected += other.rejected;
        self.bytes_field += other.bytes_field;
    }
}

struct Body {
    text: Vec<u8>,
    totals: Totals,
    stamps: Vec<Stamp>,
    /// The number of lines in all earlier bodies.
    lines_before: u64,
}

/// Where a line's time is, and its minute in the first lap.
struct Stamp {
    at: u32,
    minute: u32,
}

#[derive(Default)]
pub(crate) struct Bodies {
    bodies: Vec<Body>,
    /// The calendar, and the minutes in a lap. `None` for a replayed file, whose lines keep their
    /// times.
    calendar: Option<(Calendar, u64)>,
}

impl Bodies {
    /// A lap of `workload`, or its start if the run sends `max_events` and no more.
    pub fn generate(
        harness: &Harness,
        workload: &Workload,
        max_events: Option<u64>,
    ) -> Result<Self> {
        let calendar = Some((Calendar::new(workload.format), workload.lap_minutes()));
        let (mut bodies, mut lines) =
            (Self { calendar, ..Self::default() }, Lines::new(workload, 0)?);
        let (events, mut text) = (workload.lap.min(max_events.unwrap_or(u64::MAX)), Vec::new());
        while bodies.lines() < events {
            harness.proceed()?;
            harness.say(&format!("making events: {}", short(bodies.lines() as f64)));
            let (mut totals, mut stamps) = (Totals::default(), Vec::new());
            text.clear();
            text.extend(workload.format.header().bytes());
            for _ in 0..u64::from(workload.batch).min(events - bodies.lines()) {
                let (event, at) = lines.write_next(&mut text)?;
                stamps.push(Stamp { at: at as u32, minute: (event.millis / 60_000) as u32 });
                totals += Totals { accepted: 1, rejected: 0, bytes_field: event.bytes.into() };
            }
            let lines_before = bodies.lines();
            bodies.bodies.push(Body { text: text.clone(), totals, stamps, lines_before });
        }
        Ok(bodies)
    }

    /// Adds a body that is the same in every lap.
    pub fn push(&mut self, text: Vec<u8>, totals: Totals) {
        self.bodies.push(Body { text, totals, stamps: Vec::new(), lines_before: self.lines() });
    }

    /// The number of lines in one lap, which is one pass through all the bodies.
    pub fn lines(&self) -> u64 {
        self.bodies.last().map_or(0, |last| last.lines_before + last.totals.lines())
    }

    /// The number of requests in one lap.
    pub fn requests(&self) -> u64 {
        self.bodies.len() as u64
    }

    pub fn lines_before(&self, request: u64) -> u64 {
        let (lap, body) = self.find(request);
        lap * self.lines() + body.lines_before
    }

    /// The fewest requests that hold this many lines.
    pub fn requests_for(&self, lines: u64) -> u64 {
        let (laps, rest) = (lines / self.lines(), lines % self.lines());
        laps * self.requests() + self.bodies.partition_point(|body| body.lines_before < rest) as u64
    }

    /// The body of the request with this number, which may be written in `scratch`.
    pub fn get<'a>(&'a self, request: u64, scratch: &'a mut Vec<u8>) -> Result<(&'a [u8], Totals)> {
        let (lap, body) = self.find(request);
        let Some((calendar, lap_minutes)) = self.calendar.as_ref().filter(|_| lap > 0) else {
            return Ok((&body.text, body.totals));
        };
        scratch.clone_from(&body.text);
        for Stamp { at, minute } in &body.stamps {
            calendar.stamp(u64::from(*minute) + lap * lap_minutes, &mut scratch[*at as usize..])?;
        }
        Ok((scratch, body.totals))
    }

    fn find(&self, request: u64) -> (u64, &Body) {
        (request / self.requests(), &self.bodies[(request % self.requests()) as usize])
    }
}
