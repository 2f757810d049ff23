//! `ansi = 'strip'`: removes the escape sequences that colour a terminal's text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Decoded;
use super::stage::{Output, Stage, Window};

/// ECMA-48's control sequences, and the choice of a character set that `tput sgr0` adds.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-~])").expect("the pattern is fixed")
});

pub fn strip(text: &str) -> Cow<'_, str> {
    ESCAPES.replace_all(text, "")
}

/// For records that come out of an envelope or a message, where their colours may have been escaped.
pub struct Strip<'a>(pub Output<'a>);

impl Stage for Strip<'_> {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        for (index, line) in window.lines().enumerate() {
            window.copy_labels(index, &mut self.0.labels);
            self.0.push(line.number, &strip(&window.text[line.range()]), counts);
        }
    }

    fn finish(&mut self, counts: &mut Decoded) {
        self.0.finish(counts);
    }
}
