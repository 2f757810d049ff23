//! What a User-Agent header says of its sender.
//!
//! Families are all that is wanted, so ordered lists of marks do the job of a database of patterns.
//! Browsers claim to be one another (Edge says Chrome, which says Safari), so the first match wins
//! and the most specific come first. Marks are in lower case.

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

fn lowered<'a>(arguments: Arguments<'_>, out: &'a mut String) -> Option<&'a str> {
    out.push_str(arguments.text(0)?);
    out.make_ascii_lowercase();
    Some(out.trim_start_matches([' ', '"', '\'']))
}

fn family(agent: &str, families: Families) -> &'static str {
    let found = families.iter().find(|(_, marks)| marks.iter().any(|mark| agent.contains(mark)));
    found.map_or("Other", |(name, _)| name)
}

fn automated(agent: &str) -> bool {
    // "Cubot" is a make of phone, not a bot.
    let says_bot = agent.match_indices("bot").any(|(at, _)| !agent[..at].ends_with("cu"));
    let person = PEOPLE.iter().any(|start| agent.starts_with(start))
        || [" cfnetwork/", "profile/midp"].iter().any(|mark| agent.contains(mark));
    // Of browsers, only these two call themselves compatible.
    let poses =
        agent.contains("(compatible") && !agent.contains("msie") && !agent.contains("konqueror");
    says_bot || poses || !person || BOTS.iter().any(|mark| agent.contains(mark))
}

/// A crawler is `Other`, whichever browser it imitates.
pub(super) fn browser<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    let agent = lowered(arguments, out)?;
    Some(Scalar::Text(if automated(agent) { "Other" } else { family(agent, BROWSERS) }))
}

pub(super) fn os<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Text(family(lowered(arguments, out)?, SYSTEMS)))
}

pub(super) fn is_bot<'a>(arguments: Arguments<'a>, out: &'a mut String) -> Option<Scalar<'a>> {
    Some(Scalar::Bool(automated(lowered(arguments, out)?)))
}
