//! The pages of the site, an outdoor shop with trail guides and a blog.

use fastrand::Rng;

use super::audience::weighted;

pub const POPULAR_POST: &str = "/blog/a-winter-on-the-divide";
pub const SEARCH: &str = "/search";
pub const MISSING: &str = "/shop/sale/summer";

const PAGES: [(&str, u32); 32] = [
    ("/", 150),
    ("/shop", 48),
    ("/shop/boots", 52),
    ("/shop/boots/ridge-mid", 44),
    ("/shop/boots/scree-low", 23),
    ("/shop/boots/glacier-pro", 9),
    ("/shop/tents", 36),
    ("/shop/tents/bivvy-1", 13),
    ("/shop/tents/meadow-2", 31),
    ("/shop/packs", 27),
    ("/shop/packs/daylight-22", 19),
    ("/shop/packs/longhaul-60", 12),
    (MISSING, 6),
    ("/trails", 34),
    ("/trails/alps/tour-du-mont-blanc", 58),
    ("/trails/alps/alta-via-1", 29),
    ("/trails/alps/haute-route", 14),
    ("/trails/rockies/skyline", 33),
    ("/trails/rockies/teton-crest", 21),
    ("/trails/nordics/kungsleden", 25),
    ("/trails/nordics/laugavegur", 17),
    ("/blog", 18),
    ("/blog/packing-for-a-week", 41),
    ("/blog/how-to-read-a-map", 22),
    ("/blog/blisters", 15),
    (SEARCH, 62),
    ("/cart", 36),
    ("/cart/checkout", 17),
    ("/help/returns", 14),
    ("/help/sizing", 19),
    ("/account/orders", 21),
    ("/about", 9),
];

const SEARCHES: [(&str, u32); 12] = [
    ("waterproof boots", 100),
    ("2 person tent", 71),
    ("mont blanc", 58),
    ("rain jacket", 44),
    ("ultralight pack", 37),
    ("gift card", 28),
    ("trekking poles", 23),
    ("sleeping bag", 19),
    ("kungsleden huts", 12),
    ("returns", 9),
    ("gaiters", 6),
    ("head torch", 5),
];

pub fn draw(random: &mut Rng) -> &'static str {
    weighted(random, &PAGES)
}

pub fn search(random: &mut Rng) -> &'static str {
    weighted(random, &SEARCHES)
}

/// The chance that a view of `page` leads to a click on an offer.
pub fn click_chance(page: &str) -> f64 {
    match page.split('/').nth(1) {
        Some("shop" | "cart") => 0.17,
        Some("search") => 0.24,
        Some("blog") => 0.03,
        _ => 0.07,
    }
}

pub fn usual_latency_ms(page: &str) -> f64 {
    match page.split('/').nth(1) {
        Some("search") => 190.0,
        Some("cart" | "account") => 130.0,
        Some("shop") => 80.0,
        _ => 45.0,
    }
}
