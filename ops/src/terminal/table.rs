//! Aligned columns.

use std::io::{self, IsTerminal, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{bold, harmless, wants_colour};

/// One long key must not push every other column off the screen.
const MAX_CELL_WIDTH: usize = 72;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

pub struct Table {
    aligns: Vec<Align>,
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (heading, aligns) = columns.into_iter().map(|(name, align)| (fit(name), align)).unzip();
        Self { aligns, rows: vec![heading] }
    }

    /// Cells may hold any text.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| fit(cell.as_ref())).collect());
    }

    /// `out` leads to standard output, which decides on colour.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_styled(out, wants_colour(io::stdout().is_terminal()))
    }

    fn write_styled(&self, out: &mut impl Write, colour: bool) -> io::Result<()> {
        let mut widths = vec![0; self.aligns.len()];
        for (column, cell) in self.rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[column] = cell.width().max(widths[column]);
        }
        for (index, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for ((cell, width), align) in row.iter().zip(&widths).zip(&self.aligns) {
                let padding = " ".repeat(width - cell.width());
                match align {
                    Align::Left => line.extend([cell, &padding, "  "]),
                    Align::Right => line.extend([&padding, cell, "  "]),
                }
            }
            writeln!(out, "{}", bold(line.trim_end(), colour && index == 0))?;
        }
        Ok(())
    }
}

fn fit(text: &str) -> String {
    let text = harmless(text);
    if text.width() <= MAX_CELL_WIDTH {
        return text.into();
    }
    let mut width = 0;
    let fits = |letter: &char| {
        width += letter.width().unwrap_or(0);
        width < MAX_CELL_WIDTH
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_their_width_on_screen() {
        let mut table = Table::new([("city", Align::Left), ("n", Align::Right)]);
        table.row(["東京都", "7"]);
        table.row(["a\tb", "100"]);
        let mut out = Vec::new();
        table.write_styled(&mut out, false).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "city      n\n東京都    7\na\\tb    100\n");
        assert_eq!(fit(&"x".repeat(500)).width(), MAX_CELL_WIDTH);
    }
}
