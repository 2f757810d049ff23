//! Turns bodies of log lines into batches of typed columns.
//!
//! A body becomes text (`encoding`), may come out of its envelopes (`unwrap`), and goes to one
//! [`Format`], which marks where each record's projected fields lie (`rows`). Those become values in
//! `column`. Every record is counted once: as accepted, rejected or skipped.
//!
//! A new format is one file that implements `Format`, and one line in `registry::FORMATS`.

mod access;
mod column;
mod compression;
pub(crate) mod csv;
mod encoding;
mod field;
mod hint;
pub(crate) mod json;
pub(crate) mod lines;
pub(crate) mod logfmt;
pub(crate) mod names;
pub(crate) mod number;
mod options;
mod pieces;
mod regex;
mod registry;
pub(crate) mod rows;
mod simd;
mod structural;
mod syslog;
mod table;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod time;
pub(crate) mod unwrap;

use std::collections::BTreeMap;

use cougar_aggregator::catalog::Stream;
use cougar_sql::batch::Batch;
use cougar_sql::value::DataType;
use serde::{Deserialize, Serialize};

use self::column::{BatchBuilder, ColumnPlan, Schema};
pub use self::compression::Compression;
pub use self::encoding::Encoding;
pub use self::hint::hint_for_empty;
use self::lines::Lines;
use self::names::Projection;
use self::pieces::SplitPoints;
pub use self::registry::{Formats, version_2_feature};
use self::rows::Rows;
pub use self::table::decode_table;
use self::unwrap::Envelope;

/// A longer line, CSV record or array element is rejected.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Offsets into a body's text are kept in 31 bits, and decoding can triple its size.
const MAX_BODY_BYTES: usize = 512 << 20;

/// Enough of a body to tell its encoding, and whether it is text at all.
const HEAD_BYTES: usize = 256;

/// How the records of a body were counted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decoded {
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// The first 100 rejected lines, in order.
    pub rejects: Vec<Reject>,
    /// By a column's index, how many values of accepted lines did not fit it and became NULL.
    pub nulled: BTreeMap<usize, u64>,
    /// The state to pass in with the next body of the same source.
    pub decoder_state: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// The line's number within the body, from 1.
    pub line: u64,
    pub reason: String,
    /// The line itself, cut to 1 KiB.
    pub text: String,
}

/// The body as a whole cannot be read, and no batch was emitted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "the body is msgpack; set the shipper to send JSON (Fluent Bit: `format json_lines`; \
         Fluentd: `@type json` in `<format>`)"
    )]
    Msgpack,
    #[error("{0}")]
    Other(String),
}

/// One way of writing events as text.
trait Format: Send + Sync {
    /// Reads every line into `rows`. An error comes before any row is accepted.
    fn read(
        &self,
        lines: &mut Lines,
        rows: &mut Rows,
        decoder_state: &mut DecoderState,
    ) -> Result<(), String>;

    /// The fields that every record has, if the format fixes them.
    fn fields(&self) -> Option<Vec<OwnField>> {
        None
    }

    /// The strftime pattern of its times, if the format knows it and they cannot be read without.
    fn time_pattern(&self) -> Option<&str> {
        None
    }

    /// Where a body that starts with `head` may be read in parts.
    fn split_points(&self, _head: &[u8], _state: &DecoderState) -> SplitPoints {
        SplitPoints::AfterLines
    }

    /// See [`Decoder::whole_records`].
    fn whole_records(&self, _head: &[u8], bytes: &[u8]) -> usize {
        lines::whole_lines(bytes)
    }

    /// See [`Decoder::first_record_end`].
    fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        lines::first_line_end(head)
    }
}

#[derive(Debug, Clone)]
struct OwnField {
    name: String,
    data_type: DataType,
    /// Whether a stream with no column list gets it.
    by_default: bool,
}

/// What the decoder has learned from a source's earlier bodies. It is stored as JSON with the source's
/// position.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct DecoderState {
    encoding: Encoding,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<csv::Table>,
    /// The last body ended between two elements of a JSON array.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_array: bool,
}

/// Decodes one stream's bodies, on any number of threads at once.
pub struct Decoder {
    format: Box<dyn Format>,
    envelope: Option<Envelope>,
    schema: Schema,
    row_width: usize,
    /// The indexes of the stream's dropped columns, which are not in `schema`.
    dropped: Vec<usize>,
}

impl Decoder {
    pub fn new(stream: &Stream) -> Result<Self, String> {
        let dropped =
            (0..stream.columns.len()).filter(|it| stream.columns[*it].is_dropped()).collect();
        let stream = &stream.without_dropped();
        let (options, build) = registry::find(stream)?;
        let mut projection = Projection::default();
        let columns = stream.columns.iter().map(|column| ColumnPlan {
            name: column.name.clone(),
            data_type: column.data_type,
            slot: projection.add(options::source(column)),
        });
        let columns = columns.collect();
        let format = build(&options, &projection)?;
        let schema = Schema {
            columns,
            time: stream.time,
            required: Vec::new(),
            nulls_bad_values: options.is_second("on_bad_value", ["reject", "null"])?,
            time_rules: options.time_rules(format.time_pattern())?,
            spelling: options.spelling()?,
        };
        Ok(Self {
            format,
            envelope: options.get("unwrap").map(Envelope::new).transpose()?,
            schema,
            row_width: projection.width(),
            dropped,
        })
    }

    /// A source's `decoder_state`, for going on in UTF-8. One that is damaged stays so.
    pub fn in_utf8(decoder_state: String) -> String {
        let change = |state| DecoderState { encoding: Encoding::Utf8, ..state };
        let state = serde_json::from_str(&decoder_state).map(change);
        state.and_then(|state| serde_json::to_string(&state)).unwrap_or(decoder_state)
    }

    /// Hands the events of `body` to `emit`, in order. `decoder_state` is what the previous body of the
    /// same source left: `None` at offset 0, or with no source.
    pub fn decode(
        &self,
        body: &[u8],
        arrival_micros: i64,
        decoder_state: Option<&str>,
        emit: &mut dyn FnMut(Batch),
    ) -> Result<Decoded, Unreadable> {
        self.decode_pieces(&[body], arrival_micros, decoder_state, emit)
    }

    /// As [`decode`](Self::decode), for the body that `pieces` make end to end.
    pub fn decode_pieces(
        &self,
        pieces: &[&[u8]],
        arrival_micros: i64,
        decoder_state: Option<&str>,
        emit: &mut dyn FnMut(Batch),
    ) -> Result<Decoded, Unreadable> {
        let body_bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        if body_bytes > MAX_BODY_BYTES {
            return Err(Unreadable::Other("the body is over 512 MiB; send it in parts".into()));
        }
        let head = Vec::from_iter(pieces.iter().copied().flatten().copied().take(HEAD_BYTES));
        let mut decoder_state = match decoder_state {
            None => {
                DecoderState { encoding: Encoding::of_readable(&head)?, ..DecoderState::default() }
            }
            Some(decoder_state) => serde_json::from_str(decoder_state).map_err(|error| {
                Unreadable::Other(format!(
                    "what is remembered of this source is damaged ({error}); forget the source"
                ))
            })?,
        };
        // Whether a lone carriage return ends a line depends on the whole body, so such a body is not
        // split.
        let ends_in_return = pieces.iter().rev().find_map(|piece| piece.last()) == Some(&b'\r');
        let split_points = match (&self.envelope, decoder_state.encoding) {
            (None, Encoding::Utf8) if !ends_in_return => {
                self.format.split_points(&head, &decoder_state)
            }
            _ => SplitPoints::Nowhere,
        };
        let (mut counts, mut next_line) = (Decoded::default(), 1);
        let emit = &mut |batch| emit(cougar_sql::stream::with_dropped(batch, &self.dropped));
        let mut batches = BatchBuilder::new(&self.schema, arrival_micros, emit);
        let read = |part: &[u8]| {
            let mended = self.envelope.as_ref().and_then(|it| it.with_whole_characters(part));
            let is_whole = part.len() == body_bytes;
            let part = mended.as_deref().unwrap_or(part);
            let text = match is_whole {
                true => decoder_state.encoding.decode(part),
                false => decoder_state.encoding.decode_part(part),
            };
            let unwrapped =
                self.envelope.as_ref().map(|it| it.open(&text, &mut decoder_state, &mut counts));
            let unwrapped = unwrapped.transpose()?;
            let (text, mut lines) = match &unwrapped {
                Some(it) => (&it.text[..], Lines::listed(it.text.as_bytes(), &it.lines)),
                None => (&text[..], Lines::new(text.as_bytes()).numbered_from(next_line)),
            };
            let mut rows = Rows::new(text, self.row_width, &mut batches, &mut counts);
            self.format.read(&mut lines, &mut rows, &mut decoder_state)?;
            rows.flush();
            next_line = lines.number();
            Ok(())
        };
        split_points.each_part(pieces, read).map_err(Unreadable::Other)?;
        batches.flush();
        let among_all =
            |index| self.dropped.iter().fold(index, |at, it| at + usize::from(*it <= at));
        counts.nulled = counts.nulled.iter().map(|(index, it)| (among_all(*index), *it)).collect();
        // Always set, so that junk at the start of a later body is never taken for a byte-order mark or
        // a magic number.
        counts.decoder_state = serde_json::to_string(&decoder_state).ok();
        Ok(counts)
    }

    /// When the first event in `head`, the start of a file, happened. `None` if it has no event, or if the
    /// stream dates events by their arrival.
    pub fn first_event_micros(&self, head: &[u8], now_micros: i64) -> Option<i64> {
        self.schema.time?;
        let mut first = None;
        let emit = &mut |batch: Batch| first = first.or(batch.micros().first().copied());
        self.decode(head, now_micros, None, emit).ok()?;
        first
    }

    /// About the most memory that decoding `pieces` takes, with one batch at a time.
    pub fn working_bytes(&self, pieces: &[&[u8]]) -> usize {
        let body_bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        // Some formats have to join the pieces, and an envelope's contents are copied out.
        let copies = usize::from(pieces.len() > 1) + usize::from(self.envelope.is_some());
        self.schema.working_bytes(body_bytes) + copies * body_bytes
    }

    /// The length of the longest prefix of `bytes` that holds only whole records, 0 if none.
    /// `bytes` starts where a record does, and `head` is the start of its file, up to 64 KiB.
    pub fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        let encoding = Encoding::of(head);
        let [head, bytes] = encoding.narrow([head, bytes]);
        let units = match &self.envelope {
            Some(envelope) => envelope.whole_records(&head, &bytes),
            None => self.format.whole_records(&head, &bytes),
        };
        units * encoding.newline().len()
    }

    /// The length of a file's start through its first complete data record, past any byte-order
    /// mark, title, header and blank lines; `None` if it has none yet.
    pub fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        let encoding = Encoding::of(head);
        let format = self.envelope.as_ref().map_or(&*self.format, Envelope::format);
        let [head, _] = encoding.narrow([head, &[]]);
        Some(format.first_record_end(&head)? * encoding.newline().len())
    }
}
