//! Draws the events of one lap.

use std::collections::HashSet;
use std::fmt::{self, Display};

use fastrand::Rng;

use super::{Shape, Workload};

pub(super) const COUNTRIES: usize = 20;
const PAGES: u32 = 5_000;

/// Categories are indexes, which each format names in its own way.
pub(crate) struct Event {
    /// Milliseconds since the calendar's start.
    pub millis: u64,
    pub domain: Domain,
    pub page: u32,
    pub user: User,
    pub action: usize,
    pub gender: usize,
    pub age: u8,
    pub country: usize,
    pub bytes: u32,
    pub latency_hundredths: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Domain(pub u32);

impl Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "site{}.example", self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct User(pub u32);

impl User {
    /// An odd multiplier scatters the ids and keeps them distinct.
    pub(super) fn scattered(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e_3779_b97f) % (1 << 40)
    }
}

impl Display for User {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "u{:010x}", self.scattered())
    }
}

/// Picks indexes in proportion to their weights. It holds the running sums.
struct Weighted(Vec<f64>);

impl Weighted {
    fn new(weights: impl IntoIterator<Item = f64>) -> Self {
        let mut sum = 0.0;
        let add = |weight| {
            sum += weight;
            sum
        };
        Self(weights.into_iter().map(add).collect())
    }

    fn zipf(values: u32, exponent: f64) -> Self {
        Self::new((1..=values).map(|rank| f64::from(rank).powf(-exponent)))
    }

    fn pick(&self, random: &mut Rng) -> usize {
        let point = random.f64() * self.0[self.0.len() - 1];
        self.0.partition_point(|sum| *sum < point)
    }
}

pub(crate) struct Events<'a> {
    workload: &'a Workload,
    random: Rng,
    drawn: u64,
    domains: Weighted,
    pages: Weighted,
    actions: Weighted,
    genders: Weighted,
    countries: Weighted,
}

impl Workload {
    pub(crate) fn events(&self) -> Events<'_> {
        Events {
            workload: self,
            random: Rng::with_seed(self.seed),
            drawn: 0,
            domains: Weighted::zipf(self.keys, self.skew),
            pages: Weighted::zipf(PAGES, self.skew),
            actions: Weighted::new([80.0, 12.0, 6.0, 2.0]),
            genders: Weighted::new([49.0, 49.0, 2.0]),
            countries: Weighted::zipf(COUNTRIES as u32, 1.0),
        }
    }

    /// The number of distinct users among the first `events`.
    pub(crate) fn distinct_users(&self, events: u64) -> usize {
        let mut drawn = self.events();
        (0..events).map(|_| drawn.draw().user).collect::<HashSet<_>>().len()
    }

    /// When the event of this number would be, were it in order.
    pub(super) fn millis_of(&self, event: u64) -> u64 {
        let since_first = self.span.as_millis() * u128::from(event) / u128::from(self.lap);
        (self.delay.as_millis() + since_first) as u64
    }
}

impl Events<'_> {
    pub fn draw(&mut self) -> Event {
        let (workload, random) = (self.workload, &mut self.random);
        let disorder_millis = random.u64(..=workload.lateness.as_millis() as u64);
        let mut event = Event {
            millis: workload.millis_of(self.drawn) + disorder_millis,
            domain: Domain(self.domains.pick(random) as u32),
            page: self.pages.pick(random) as u32,
            user: User(random.u32(..workload.users)),
            action: self.actions.pick(random),
            gender: self.genders.pick(random),
            age: random.u8(13..80),
            country: self.countries.pick(random),
            bytes: random.u32(200..90_000),
            latency_hundredths: ((3.5 + 0.9 * normal(random)).exp() * 100.0) as u32,
        };
        if random.f64() < workload.hot {
            match workload.view {
                Shape::Wide => event.user = User(0),
                _ => event.domain = Domain(0),
            }
        }
        self.drawn += 1;
        event
    }
}

/// A standard normal sample, by the Box-Muller transform.
fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
