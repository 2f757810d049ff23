//! What a User-Agent header says of its sender.
//!
//! Families are all that is wanted, so ordered lists of marks do the job of a database of patterns.
//! Browsers claim to be one another (Edge says Chrome, which says Safari), so the first match wins
//! and the most specific come first. Letter case is ignored.
//!
//! One automaton finds all the marks in one pass.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{Arguments, Scalar};

type Families = &'static [(&'static str, &'static [&'static str])];

const BROWSERS: Families = &[
    ("Edge", &["edg/", "edge/", "edga/", "edgios/"]),
    ("Opera", &["opr/", "opera", "opios/", " opt/", " opx/"]),
    ("Samsung Internet", &["samsungbrowser/"]),
    ("Yandex Browser", &["yabrowser/"]),
    ("Vivaldi", &["vivaldi/"]),
    ("UC Browser", &["ucbrowser", "ucweb"]),
    ("DuckDuckGo", &["duckduckgo/", " ddg/"]),
    ("Silk", &["silk/"]),
    ("Instagram", &["instagram "]),
    ("Facebook", &["fban/", "fbav/"]),
    ("WeChat", &["micromessenger/"]),
    ("Google App", &[" gsa/"]),
    ("Internet Explorer", &["msie ", "trident/", "iemobile"]),
    ("Firefox", &["firefox/", "fxios/", "iceweasel/"]),
    ("Chrome", &["chrome/", "crios/", "chromium/"]),
    ("Android Browser", &["; android "]),
    ("Safari", &["safari/", "(iphone", "(ipad"]),
];

const SYSTEMS: Families = &[
    ("Windows Phone", &["windows phone"]),
    ("Windows", &["windows", "win64", "win32", "winnt", "win98"]),
    ("Android", &["android"]),
    ("iOS", &["iphone", "ipad", "ipod", " ios ", "(ios "]),
    ("ChromeOS", &["; cros "]),
    ("macOS", &["macintosh", "mac os x", "macos"]),
    ("BSD", &["freebsd", "openbsd", "netbsd"]),
    ("Linux", &["linux", "ubuntu", "x11"]),
];

/// Marks of programs that otherwise pass for a browser. Most give an address to complain to.
#[rustfmt::skip]
const BOTS: &[&str] = &[
    "crawl", "spider", "slurp", "scrap", "archiver", "fetch", "feed", "scan", "monitor", "check",
    "preview", "validator", "http:", "https:", "www.", "@", "headless", "phantomjs", "lighthouse",
    "pagespeed", "google-", "-google", "googleother", "googleimageproxy", "google favicon",
    "externalhit", "pingdom", "statuscake", "synthetics", "site24x7", "gtmetrix", "nmap", "nikto",
    "zgrab", "nuclei", "powershell", "httrack",
];

/// How the headers of browsers and of people's apps begin. Tools such as curl give their own name.
#[rustfmt::skip]
const PEOPLE: &[&str] = &[
    "mozilla/", "opera", "ucweb", "lynx", "links", "elinks", "w3m", "dillo", "netsurf",
    "blackberry", "nokia", "samsung", "dalvik/", "safari/", "mobilesafari/", "midori/",
    "instagram ",
];

/// A bit for each list of marks: these, then `BROWSERS`, then `SYSTEMS`.
const SAYS_BOT: u32 = 1;
const IS_BOT: u32 = 1 << 1;
const IS_APP: u32 = 1 << 2;
const COMPATIBLE: u32 = 1 << 3;
/// Of browsers, only two call themselves compatible.
const MAY_BE_COMPATIBLE: u32 = 1 << 4;
const SIGNS: [&[&str]; 5] =
    [&["bot"], BOTS, &[" cfnetwork/", "profile/midp"], &["(compatible"], &["msie", "konqueror"]];
const _: () = assert!(SIGNS.len() + BROWSERS.len() + SYSTEMS.len() <= u32::BITS as usize);

/// The automaton, and the bit of each of its patterns.
static MARKS: LazyLock<(AhoCorasick, Vec<u32>)> = LazyLock::new(|| {
    let lists = SIGNS.into_iter().chain(BROWSERS.iter().chain(SYSTEMS).map(|(_, marks)| *marks));
    let marks =
        lists.enumerate().flat_map(|(list, marks)| marks.iter().map(move |it| (*it, 1 << list)));
    let (marks, bits): (Vec<_>, _) = marks.unzip();
    let mut builder = AhoCorasick::builder();
    builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).prefilter(false);
    (builder.build(marks).expect("the marks are few and short"), bits)
});

struct Agent<'a> {
    text: &'a [u8],
    /// The lists that it has a mark of.
    lists: u32,
}

impl<'a> Agent<'a> {
    fn of(arguments: Arguments<'a>) -> Option<Self> {
        // Caddy logs a header as a JSON array.
        let text = arguments.text(0)?.trim_start_matches([' ', '"', '\'', '[']).as_bytes();
        let (automaton, bits) = &*MARKS;
        let lists = automaton.find_overlapping_iter(text).map(|found| {
            // "Cubot" is a make of phone, not a bot.
            let follows_cu =
                || text[found.start().saturating_sub(2)..found.start()].eq_ignore_ascii_case(b"cu");
            Some(bits[found.pattern()]).filter(|bit| *bit != SAYS_BOT || !follows_cu()).unwrap_or(0)
        });
        Some(Self { text, lists: lists.fold(0, |all, bit| all | bit) })
    }

    fn family(&self, families: Families, first_bit: usize) -> &'static str {
        let first = (self.lists >> first_bit).trailing_zeros() as usize;
        families.get(first).map_or("Other", |(name, _)| name)
    }

    fn is_automated(&self) -> bool {
        let starts = |start: &&str| {
            self.text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        };
        let is_person = self.lists & IS_APP != 0 || PEOPLE.iter().any(starts);
        let poses = self.lists & (COMPATIBLE | MAY_BE_COMPATIBLE) == COMPATIBLE;
        self.lists & (SAYS_BOT | IS_BOT) != 0 || poses || !is_person
    }
}

/// A crawler is `Other`, whichever browser it imitates.
pub(super) fn browser<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    let agent = Agent::of(arguments)?;
    Some(Scalar::Text(if agent.is_automated() {
        "Other"
    } else {
        agent.family(BROWSERS, SIGNS.len())
    }))
}

pub(super) fn os<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Text(Agent::of(arguments)?.family(SYSTEMS, SIGNS.len() + BROWSERS.len())))
}

pub(super) fn is_bot<'a>(arguments: Arguments<'a>, _: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Bool(Agent::of(arguments)?.is_automated()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_automaton_finds_what_a_search_for_each_mark_does() {
        let families = BROWSERS.iter().chain(SYSTEMS).map(|(_, marks)| *marks);
        let lists = Vec::from_iter(SIGNS.into_iter().chain(families));
        let (marks, mut random) = (lists.concat(), fastrand::Rng::with_seed(1));
        for _ in 0..2_000 {
            let mut text = String::from("é");
            for _ in 0..4 {
                // Without its last letter, a mark may end in the start of the next.
                let mark = random.choice(&marks).unwrap();
                text += &mark[..mark.len() - random.usize(..2)];
            }
            let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
            let wanted = lists.iter().rfold(0, |all, marks| all << 1 | u32::from(has(marks)));
            let values = [Scalar::Text(&text.to_uppercase())];
            assert_eq!(
                Agent::of(Arguments { values: &values, regex: None, zone: None }).unwrap().lists,
                wanted,
                "{text}"
            );
        }
    }
}
