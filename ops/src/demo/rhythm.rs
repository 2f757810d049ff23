//! How busy the site is at each moment, with a traffic spike and an outage in its past.

use std::f64::consts::TAU;

pub const DAY: i64 = 24 * HOUR;
const HOUR: i64 = 3_600;

const USUAL_VISITS_PER_SECOND: f64 = 0.115;
/// From midnight, local time.
const BY_HOUR: [f64; 24] = [
    0.50, 0.36, 0.28, 0.25, 0.27, 0.36, 0.55, 0.85, 1.18, 1.45, 1.60, 1.62, //
    1.48, 1.55, 1.66, 1.62, 1.48, 1.28, 1.14, 1.12, 1.18, 1.12, 0.92, 0.68,
];
/// From Monday.
const BY_WEEKDAY: [f64; 7] = [1.02, 1.10, 1.12, 1.06, 0.96, 0.66, 0.72];

pub struct Rhythm {
    began: i64,
    utc_offset_seconds: i64,
    post_published: i64,
    outage_began: i64,
}

impl Rhythm {
    pub fn new(now: i64, utc_offset_seconds: i32) -> Self {
        let utc_offset_seconds = i64::from(utc_offset_seconds);
        let midnight = now - (now + utc_offset_seconds).rem_euclid(DAY);
        Self {
            began: now,
            utc_offset_seconds,
            post_published: midnight - 2 * DAY + 13 * HOUR,
            outage_began: midnight - 4 * DAY + 10 * HOUR,
        }
    }

    pub fn visits_per_second(&self, second: i64) -> f64 {
        let local = second + self.utc_offset_seconds;
        let hours = local.rem_euclid(DAY) as f64 / HOUR as f64;
        let (before, after) = (BY_HOUR[hours as usize], BY_HOUR[(hours as usize + 1) % 24]);
        // A day's level holds until the small hours. The epoch began on a Thursday.
        let weekday = ((local - 3 * HOUR).div_euclid(DAY) + 3).rem_euclid(7);
        let growth = 1.0 + 0.012 * ((second - self.began).min(0) / HOUR) as f64 / 24.0;
        let drift = 1.0 + 0.06 * (TAU * second as f64 / (31 * HOUR) as f64).sin();
        let level = (before + (after - before) * hours.fract()) * BY_WEEKDAY[weekday as usize];
        USUAL_VISITS_PER_SECOND * level * growth * drift
    }

    /// Further visits, to a post that reached a forum's front page: a steep rise and a long tail.
    pub fn rush_per_second(&self, second: i64) -> f64 {
        let hours = (second - self.post_published) as f64 / HOUR as f64;
        if hours < 0.0 {
            return 0.0;
        }
        (1.0 - (-hours).exp()) * (0.52 * (-hours / 3.5).exp() + 0.03 * (-hours / 30.0).exp())
    }

    /// Whether one of the servers is slow and failing.
    pub fn has_outage(&self, second: i64) -> bool {
        (0..2 * HOUR).contains(&(second - self.outage_began))
    }
}
