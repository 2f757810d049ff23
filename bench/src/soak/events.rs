//! The soak's events, and its own count of them.

use std::collections::HashSet;
use std::fmt::Write;

use fastrand::Rng;

use crate::workload::epoch_seconds;

pub(super) const TENANTS: usize = 1_000;
const PAGES: usize = 100_000;
const USERS: u32 = 1_000_000;

pub(super) struct Body {
    pub text: String,
    events: Vec<Event>,
    /// Lines that are not JSON.
    rejected: u64,
}

struct Event {
    tenant: usize,
    page: usize,
    bytes: u64,
}

impl Body {
    /// `lines` events, and in one body of ten a bad line too. Event time runs a minute to each of the
    /// run's `seconds`, so that ten minutes fill many buckets.
    pub fn draw(random: &mut Rng, lines: u32, seconds: f64) -> Self {
        let ts = epoch_seconds(0) + (seconds * 60.0) as u64;
        let (mut text, mut events) = (String::new(), Vec::new());
        for _ in 0..lines {
            let (tenant, page) = (skewed(random, TENANTS), skewed(random, PAGES));
            let (user, bytes, ms) = (random.u32(..USERS), random.u64(..100_000), random.u16(..));
            let _ = writeln!(
                text,
                r#"{{"ts":{ts},"tenant":{tenant},"user_id":"u{user}","url":"/page/{page}","bytes":{bytes},"ms":{ms}.5}}"#
            );
            events.push(Event { tenant, page, bytes });
        }
        let rejected = u64::from(random.u8(..10) == 0);
        text += &"not an event\n".repeat(rejected as usize);
        Self { text, events, rejected }
    }
}

/// A number under `count`, with about Zipf's distribution.
fn skewed(random: &mut Rng, count: usize) -> usize {
    ((count as f64 + 1.0).powf(random.f64()) as usize - 1).min(count - 1)
}

/// What the views' `n` and `bytes` must be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sums {
    pub n: u64,
    pub bytes: u64,
}

/// All the bodies of one stream, up to some point.
pub(super) struct Tally {
    pub all: Sums,
    pub tenants: Vec<Sums>,
    pub pages: HashSet<usize>,
    pub rejected: u64,
}

impl Tally {
    pub fn new() -> Self {
        let tenants = vec![Sums::default(); TENANTS];
        Self { all: Sums::default(), tenants, pages: HashSet::new(), rejected: 0 }
    }

    pub fn add(&mut self, body: &Body) {
        self.rejected += body.rejected;
        for event in &body.events {
            self.pages.insert(event.page);
            for sums in [&mut self.all, &mut self.tenants[event.tenant]] {
                sums.n += 1;
                sums.bytes += event.bytes;
            }
        }
    }

    /// The sums of one tenant, or of all.
    pub fn of(&self, tenant: Option<usize>) -> Sums {
        tenant.map_or(self.all, |tenant| self.tenants[tenant])
    }
}
