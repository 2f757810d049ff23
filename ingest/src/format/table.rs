//! Reads a file of a lookup table's rows: CSV with a header, or JSON.

use cougar_aggregator::catalog::Table;
use cougar_sql::lookup::Columns;

use super::{Decoded, Decoder, Encoding, HEAD_BYTES, Unreadable};

/// Hands the rows of `body` to `emit`, in order. A row that lacks its key is rejected.
pub fn decode_table(
    table: &Table,
    body: &[u8],
    now_micros: i64,
    emit: &mut dyn FnMut(Columns),
) -> Result<Decoded, Unreadable> {
    let head = &body[..body.len().min(HEAD_BYTES)];
    let text = Encoding::of_readable(head)?.decode(body);
    let is_padding = |char: char| char.is_whitespace() || char == '\u{feff}';
    let format = match text.trim_start_matches(is_padding).chars().next() {
        Some('{' | '[') => "json",
        Some(_) => "csv",
        // Most likely whatever should have made the file has failed.
        None => {
            let message =
                "the file is empty; to empty the table, send just a header, or use DELETE";
            return Err(Unreadable::Other(message.into()));
        }
    };
    drop(text);
    let mut stream = table.as_stream(format);
    if stream.options["format"] == "json" {
        stream.options.retain(|name, _| !matches!(name.as_str(), "header" | "delimiter"));
    }
    let mut decoder = Decoder::new(&stream).map_err(Unreadable::Other)?;
    decoder.require(&table.required);
    decoder.decode(body, now_micros, None, &mut |batch| emit(batch.columns))
}
