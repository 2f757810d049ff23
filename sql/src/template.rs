//! The text of a notification, with `{column}` where a row's values go.

use crate::syntax::statement::Setting;
use crate::{SqlError, suggest};

const MAX_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(String);

impl Template {
    pub fn new(Setting { name, value }: &Setting) -> Result<Self, SqlError> {
        if value.len() > MAX_BYTES {
            return Err(name.error("a message has at most 1 KiB; shorten it"));
        }
        Ok(Self(value.clone()))
    }

    /// Fails if it names something other than these columns.
    pub fn check(&self, columns: &[&str]) -> Result<(), String> {
        let mut named = self.pieces().filter_map(|(_, name)| name);
        let Some(name) = named.find(|name| !columns.contains(name)) else { return Ok(()) };
        let hint = suggest::hint(name, columns.iter().copied());
        Err(format!("the message has {{{name}}}, but there is no such column{hint}"))
    }

    /// A value is never read for further names.
    pub fn fill(&self, value_of: impl Fn(&str) -> String) -> String {
        let filled = |(text, name): (&str, Option<&str>)| {
            text.to_owned() + &name.map(&value_of).unwrap_or_default()
        };
        self.pieces().map(filled).collect()
    }

    /// Plain text, and then any name. Braces around anything but a name are plain text.
    fn pieces(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let is_name = |text: &str| {
            !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || it == '_')
        };
        self.0.split_inclusive('}').map(move |piece| {
            match piece.strip_suffix('}').and_then(|it| it.rsplit_once('{')) {
                Some((text, name)) if is_name(name) => (text, Some(name)),
                _ => (piece, None),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Template;

    #[test]
    fn only_names_in_braces_are_filled_and_only_once() {
        let template = Template("{a} {} {{b}} { c } {d".into());
        assert_eq!(template.fill(|name| format!("<{{{name}}}>")), "<{a}> {} {<{b}>} { c } {d");
    }
}
