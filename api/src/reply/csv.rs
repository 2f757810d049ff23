//! An answer as CSV that a spreadsheet can open safely, whatever the logs held.

use std::io::{self, Write};

use cougar_aggregator::query::Answer;
use cougar_select::Selection;
use cougar_sql::value::Value;

use super::Pieces;

pub(super) async fn write(answer: &Answer, out: &mut Pieces) -> io::Result<()> {
    let time = answer.step.as_ref().map(|_| "time");
    heading(time.into_iter().chain(answer.columns().iter().map(|it| &*it.name)), &mut out.buffer);
    for row in answer.rows() {
        if let Some(time) = row.time {
            write!(out.buffer, "{time},")?;
        }
        for value in row.values {
            cell(value, &mut out.buffer)?;
            out.buffer.push(b',');
        }
        end_row(&mut out.buffer);
        out.send_if_full().await?;
    }
    Ok(())
}

pub(super) async fn write_selection(selection: &Selection, out: &mut Pieces) -> io::Result<()> {
    heading(selection.columns.iter().map(|column| &*column.name), &mut out.buffer);
    for row in selection.rows() {
        for cell in row.cells() {
            match &cell.value {
                Value::Text(text) => text_cell(text, &mut out.buffer),
                _ => write!(out.buffer, "{cell}")?,
            }
            out.buffer.push(b',');
        }
        end_row(&mut out.buffer);
        out.send_if_full().await?;
    }
    Ok(())
}

fn heading<'a>(names: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) {
    for name in names {
        text_cell(name, out);
        out.push(b',');
    }
    end_row(out);
}

/// Replaces the comma after the last cell.
fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

fn cell(value: &Value, out: &mut Vec<u8>) -> io::Result<()> {
    match value {
        Value::Text(text) => text_cell(text, out),
        Value::Top(items) => text_cell(&serde_json::to_string(items)?, out),
        _ => write!(out, "{value}")?,
    }
    Ok(())
}

/// Empty text is quoted, to tell it from NULL. So are `;` and tabs, which some locales split on.
fn text_cell(text: &str, out: &mut Vec<u8>) {
    let is_formula = looks_like_formula(text);
    if !is_formula && !text.is_empty() && !text.contains([',', '"', '\n', '\r', ';', '\t']) {
        return out.extend(text.as_bytes());
    }
    out.extend(if is_formula { &b"\"'"[..] } else { b"\"" });
    out.extend(text.replace('"', "\"\"").as_bytes());
    out.push(b'"');
}

fn looks_like_formula(text: &str) -> bool {
    let is_negative_number =
        |rest: &str| rest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    if text.strip_prefix('-').is_some_and(is_negative_number) {
        return false;
    }
    // Spreadsheets for East Asian locales read the full-width forms as the plain ones.
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(value: Value) -> String {
        let mut out = Vec::new();
        cell(&value, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        let text = |text: &str| written(Value::Text(text.into()));
        for formula in ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\n=1", "\tx", "＝1"] {
            assert_eq!(text(formula), format!("\"'{formula}\""));
        }
        for plain in ["-", "-12.5", "a=b", "/path"] {
            assert_eq!(text(plain), plain);
        }
        assert_eq!(text("say \"a,b\""), "\"say \"\"a,b\"\"\"");
        assert_eq!([text(""), written(Value::Null)], ["\"\"", ""]);
        assert_eq!([written(Value::Int(-3)), written(Value::Float(-0.5))], ["-3", "-0.5"]);
    }
}
