//! An answer as one line of JSON: the bytes that `Answer` serializes to, a row at a time.

use std::io;

use cougar_aggregator::query::Answer;
use cougar_select::Selection;
use serde::Serialize;

use super::Pieces;

pub(crate) async fn write(answer: &Answer, out: &mut Pieces) -> io::Result<()> {
    put(out, "{\"from\":", &answer.from)?;
    put(out, ",\"to\":", &answer.to)?;
    put(out, ",\"step\":", &answer.step)?;
    put_rows(out, answer.rows()).await?;
    put(out, ",\"approximate\":", &answer.approximate)?;
    put(out, ",\"partial\":", &answer.partial)?;
    put(out, ",\"warnings\":", &answer.warnings)?;
    out.buffer.extend(b"}\n");
    Ok(())
}

pub(super) async fn write_selection(selection: &Selection, out: &mut Pieces) -> io::Result<()> {
    put(out, "{\"columns\":", &selection.columns)?;
    put_rows(out, selection.rows()).await?;
    put(out, ",\"approximate\":", &selection.approximate())?;
    put(out, ",\"warnings\":", &selection.warnings)?;
    out.buffer.extend(b"}\n");
    Ok(())
}

async fn put_rows(out: &mut Pieces, rows: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
    out.buffer.extend(b",\"rows\":[");
    for (index, row) in rows.enumerate() {
        put(out, if index == 0 { "" } else { "," }, &row)?;
        out.send_if_full().await?;
    }
    out.buffer.push(b']');
    Ok(())
}

fn put(out: &mut Pieces, before: &str, value: &impl Serialize) -> io::Result<()> {
    out.buffer.extend(before.as_bytes());
    Ok(serde_json::to_writer(&mut out.buffer, value)?)
}
