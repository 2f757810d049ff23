//! An error that points at its spot in the SQL.

use std::fmt;

use sqlparser::tokenizer::Location;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SqlError {
    message: String,
    position: Option<(u32, u32)>,
    /// The line, and a caret under it.
    excerpt: Option<String>,
}

impl SqlError {
    /// `message` names the cause and the remedy.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), position: None, excerpt: None }
    }

    pub fn at(location: Location, message: impl Into<String>) -> Self {
        let position =
            (location.line > 0).then_some((location.line as u32, location.column as u32));
        Self { position, ..Self::new(message) }
    }

    /// Without its place, for an error in text that the user has not just sent.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line and column, from 1.
    pub fn position(&self) -> Option<(u32, u32)> {
        self.position
    }

    /// Quotes the spot from `text`, and only the part near it if its line is long.
    pub(crate) fn quoting(mut self, text: &str) -> Self {
        const CONTEXT_CHARS: usize = 60;
        self.excerpt = self.position.and_then(|(line, column)| {
            let line = text.split('\n').nth(line as usize - 1)?;
            let before = (column as usize).saturating_sub(1);
            let excess = line.chars().count().saturating_sub(2 * CONTEXT_CHARS);
            let skipped = before.saturating_sub(CONTEXT_CHARS).min(excess);
            let near = line.chars().skip(skipped).take(2 * CONTEXT_CHARS);
            let near: String =
                near.map(|char| if char.is_control() { ' ' } else { char }).collect();
            Some(format!("  {}\n  {}^", near.trim_end(), " ".repeat(before - skipped)))
        });
        self
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        if let Some((line, column)) = self.position {
            write!(out, " (line {line}, column {column})")?;
        }
        self.excerpt.iter().try_for_each(|excerpt| write!(out, "\n{excerpt}"))
    }
}

impl std::error::Error for SqlError {}
