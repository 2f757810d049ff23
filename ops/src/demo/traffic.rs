//! Turns the site's rhythm into visits, and those into JSON lines in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::TAU;
use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use super::audience::{self, Visitor};
use super::pages;
use super::rhythm::Rhythm;

const SERVERS: [&str; 4] = ["web-1", "web-2", "web-3", "web-4"];
const FAILING_SERVER: &str = SERVERS[2];
const MAX_PAGES_IN_A_VISIT: usize = 12;
/// A real log has a few bad lines, and the console has a place for them.
const BAD_LINE_CHANCE: f64 = 0.00003;

pub struct Traffic {
    rhythm: Rhythm,
    random: Rng,
    /// The lines of the visits under way, by their time in milliseconds.
    coming: BinaryHeap<Reverse<(i64, String)>>,
}

impl Traffic {
    pub fn new(rhythm: Rhythm) -> Self {
        Self { rhythm, random: Rng::with_seed(1), coming: BinaryHeap::new() }
    }

    /// Each call takes up where the one before ended.
    pub fn lines(&mut self, seconds: Range<i64>) -> String {
        let mut lines = String::new();
        for second in seconds {
            // Neither rate comes near one visit a second.
            if self.chance(self.rhythm.visits_per_second(second)) {
                let (page, referrer) =
                    (pages::draw(&mut self.random), audience::referrer(&mut self.random));
                self.visit(second, page, referrer, 0.6);
            }
            if self.chance(self.rhythm.rush_per_second(second)) {
                self.visit(second, pages::POPULAR_POST, audience::FORUM, 0.35);
            }
            let is_due = |Reverse((millis, _)): &Reverse<(i64, String)>| millis / 1_000 <= second;
            while self.coming.peek().is_some_and(is_due) {
                lines.extend(self.coming.pop().map(|Reverse((_, line))| line));
            }
        }
        lines
    }

    fn visit(&mut self, second: i64, mut page: &'static str, referrer: &str, stay_chance: f64) {
        let visitor = Visitor::draw(&mut self.random);
        let Visitor { id, country, device, gender, age, .. } = visitor;
        let mut who = format!(
            r#""visitor":"v{id}","country":"{country}","device":"{device}","age":{age},"gender":"{gender}""#
        );
        if !referrer.is_empty() {
            let _ = write!(who, r#","referrer":"{referrer}""#);
        }
        let eagerness = if device == "desktop" { 1.25 } else { 0.85 };
        let mut millis = second * 1_000 + self.random.i64(0..1_000);
        for _ in 0..MAX_PAGES_IN_A_VISIT {
            let line = |millis, action, details: &str| {
                let url = format_args!("https://outdoors.example{page}");
                let line = format!(
                    r#"{{"ts":{millis},"action":"{action}","url":"{url}",{who}{details}}}"#
                );
                Reverse((millis, line + "\n"))
            };
            let (status, details) = self.serve(millis / 1_000, page, &visitor);
            self.coming.push(line(millis, "view", &details));
            millis += self.random.i64(3_000..45_000);
            if status == 200 && self.chance(pages::click_chance(page) * eagerness) {
                self.coming.push(line(millis, "click", ""));
            }
            if !self.chance(stay_chance) {
                break;
            }
            page = pages::draw(&mut self.random);
        }
    }

    /// A page view's status, and the fields that only views have.
    fn serve(&mut self, second: i64, page: &str, visitor: &Visitor) -> (u16, String) {
        let server = SERVERS[self.random.usize(..SERVERS.len())];
        let is_failing = server == FAILING_SERVER && self.rhythm.has_outage(second);
        let status = match page {
            _ if is_failing && self.chance(0.45) => 503,
            _ if self.chance(0.002) => 500,
            pages::MISSING => 404,
            _ if self.chance(0.09) => 304,
            _ => 200,
        };
        let bytes = if status == 200 { (48_000.0 * self.spread(0.5)) as u64 } else { 310 };
        let stall = if is_failing || self.chance(0.015) { 9.0 } else { 1.0 };
        let latency = pages::usual_latency_ms(page) * visitor.slowness * stall * self.spread(0.45);

        let mut details = format!(r#","server":"{server}","status":{status},"bytes":{bytes}"#);
        let _ = match self.chance(BAD_LINE_CHANCE) {
            true => write!(details, r#","latency_ms":"timeout""#),
            false => write!(details, r#","latency_ms":{}"#, latency.round() as u64),
        };
        if page == pages::SEARCH {
            let _ = write!(details, r#","search":"{}""#, pages::search(&mut self.random));
        }
        (status, details)
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    /// A log-normal factor with a median of 1, by the Box-Muller transform.
    fn spread(&mut self, sigma: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        (sigma * radius * (TAU * self.random.f64()).cos()).exp()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Wednesday, 2025-06-11, at midnight in UTC.
    const MIDNIGHT: i64 = 1_749_600_000;

    fn hour(from_midnight: i64) -> Vec<Value> {
        let start = MIDNIGHT + from_midnight * 3_600;
        let lines = Traffic::new(Rhythm::new(MIDNIGHT, 0)).lines(start..start + 3_600);
        let events: Vec<Value> =
            lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        let seconds = Vec::from_iter(events.iter().map(|it| it["ts"].as_i64().unwrap() / 1_000));
        assert!(seconds.is_sorted() && seconds[0] >= start);
        assert!(seconds[seconds.len() - 1] < start + 3_600);
        events
    }

    #[test]
    fn afternoons_are_busier_than_nights_and_weekdays_than_weekends() {
        let [night, afternoon, saturday] = [3, 14, 3 * 24 + 14].map(|at| hour(at).len());
        assert!(afternoon > 3 * night && afternoon > saturday, "{night} {afternoon} {saturday}");
    }

    #[test]
    fn the_past_has_a_popular_post_and_an_outage() {
        let count = |at, field: &str, value: Value| {
            hour(at).iter().filter(|event| event[field] == value).count()
        };
        let post = || Value::from(format!("https://outdoors.example{}", pages::POPULAR_POST));
        assert!(count(-48 + 14, "url", post()) > 500 && count(-72 + 14, "url", post()) == 0);
        assert!(count(-96 + 10, "status", 503.into()) > 30 && count(10, "status", 503.into()) == 0);
    }
}
