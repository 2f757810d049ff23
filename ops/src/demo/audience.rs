//! Who visits the site, and from where.

use fastrand::Rng;

const PEOPLE: f64 = 250_000.0;

/// Each country with its latency relative to the nearest one, then its weight.
const COUNTRIES: [((&str, f64), u32); 14] = [
    (("United States", 1.0), 290),
    (("Germany", 1.2), 135),
    (("United Kingdom", 1.1), 110),
    (("Canada", 1.0), 84),
    (("France", 1.2), 72),
    (("Japan", 1.7), 58),
    (("Australia", 2.1), 51),
    (("India", 2.3), 46),
    (("Brazil", 1.9), 38),
    (("Netherlands", 1.1), 33),
    (("Norway", 1.2), 29),
    (("Spain", 1.3), 24),
    (("New Zealand", 2.2), 18),
    (("South Africa", 2.4), 12),
];
const DEVICES: [(&str, u32); 3] = [("phone", 56), ("desktop", 37), ("tablet", 7)];
const GENDERS_AND_DECADES: [((&str, u32), u32); 14] = [
    (("female", 10), 22),
    (("female", 20), 141),
    (("female", 30), 158),
    (("female", 40), 96),
    (("female", 50), 55),
    (("female", 60), 27),
    (("female", 70), 9),
    (("male", 10), 26),
    (("male", 20), 104),
    (("male", 30), 131),
    (("male", 40), 112),
    (("male", 50), 71),
    (("male", 60), 36),
    (("male", 70), 12),
];

pub const FORUM: &str = "https://forum.example/";
/// Empty for a visit that came by no link.
const REFERRERS: [(&str, u32); 9] = [
    ("https://search.example/", 380),
    ("", 235),
    ("https://social.example/", 140),
    ("https://newsletter.example/", 85),
    ("https://video.example/", 60),
    ("https://maps.example/", 38),
    ("https://wiki.example/", 27),
    (FORUM, 20),
    ("https://hiking-club.example/", 15),
];

/// The same id is always the same person.
pub struct Visitor {
    pub id: u32,
    pub country: &'static str,
    pub slowness: f64,
    pub device: &'static str,
    pub gender: &'static str,
    pub age: u32,
}

impl Visitor {
    /// Low ids are the regulars, who come back often.
    pub fn draw(random: &mut Rng) -> Self {
        let id = (PEOPLE * random.f64().powi(3)) as u32;
        let mut person = Rng::with_seed(id.into());
        let (country, slowness) = weighted(&mut person, &COUNTRIES);
        let (gender, decade) = weighted(&mut person, &GENDERS_AND_DECADES);
        let (device, age) = (weighted(&mut person, &DEVICES), decade + person.u32(..10));
        Self { id, country, slowness, device, gender, age: age.max(16) }
    }
}

pub fn referrer(random: &mut Rng) -> &'static str {
    weighted(random, &REFERRERS)
}

pub fn weighted<T: Copy>(random: &mut Rng, choices: &[(T, u32)]) -> T {
    let mut left = random.u32(..choices.iter().map(|(_, weight)| weight).sum::<u32>());
    for (choice, weight) in choices {
        if left < *weight {
            return *choice;
        }
        left -= weight;
    }
    unreachable!("the draw is less than the sum of the weights")
}
