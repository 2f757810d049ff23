//! Output for people: tables, small charts, and users' text made safe to print.

mod chart;
mod table;

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

pub use self::chart::{bar, sparkline};
pub use self::table::{Align, Table};

/// `text` on one line, with whatever could command a terminal or reorder the line written as an
/// escape. Logs hold what strangers typed.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut safe = String::new();
    for letter in text.chars() {
        if is_harmful(letter) { safe.extend(letter.escape_default()) } else { safe.push(letter) }
    }
    safe.into()
}

pub fn wants_colour(is_terminal: bool) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    is_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

/// Writes `label: message` to standard error. The message may have several lines.
pub fn note(label: &str, message: &str) {
    let lines: Vec<_> =
        message.lines().map(|line| harmless(&line.replace('\t', " ")).into_owned()).collect();
    let label = bold(label, wants_colour(io::stderr().is_terminal()));
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n"));
}

fn bold(text: &str, colour: bool) -> Cow<'_, str> {
    if colour { format!("\x1b[1m{text}\x1b[0m").into() } else { text.into() }
}

/// `1234567` as `1,234,567`. A sign and a fraction are kept.
pub fn thousands(number: impl ToString) -> String {
    let mut text = number.to_string();
    let start = usize::from(text.starts_with('-'));
    let mut end = start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
    while end > start + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{harmless, thousands};

    #[test]
    fn control_characters_are_shown_and_not_sent() {
        assert_eq!(harmless("é\x1b[2J\r\n\u{9b}\u{202e}"), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }

    #[test]
    fn digits_are_grouped() {
        let grouped = ["-123456.78901", "999", "1000"].map(thousands);
        assert_eq!(grouped, ["-123,456.78901", "999", "1,000"]);
    }
}
