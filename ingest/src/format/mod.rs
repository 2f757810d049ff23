//! Turns bodies of log lines into batches of typed columns.
//!
//! The `decoder` makes a body text (`encoding`), or takes it apart into messages (`otlp`, `messages`). Its
//! records pass the stream's `pipeline`, which may unwrap and join them and give them `labels`, and go to
//! one [`Format`], which marks where each record's projected fields lie (`rows`). Those become values in
//! `column`. Every record is counted once: as accepted, rejected or skipped.
//!
//! A new format is one file that implements `Format`, and one line in `registry::FORMATS`.

mod access;
pub(crate) mod ansi;
mod column;
mod compression;
pub(crate) mod csv;
mod decoder;
mod encoding;
mod field;
mod hint;
pub(crate) mod json;
mod labels;
pub(crate) mod lines;
pub(crate) mod logfmt;
mod messages;
mod multiline;
pub(crate) mod names;
pub(crate) mod number;
mod options;
mod otlp;
mod pieces;
mod pipeline;
mod regex;
mod registry;
pub(crate) mod rows;
mod simd;
mod stage;
mod structural;
mod syslog;
mod table;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod time;
mod unwrap;
pub(crate) mod w3c;

use std::collections::BTreeMap;

use cougar_sql::value::DataType;
use serde::{Deserialize, Serialize};

pub use self::compression::{Compression, is_tar};
pub use self::decoder::Decoder;
pub use self::encoding::Encoding;
pub use self::hint::hint_for_empty;
pub use self::labels::Labels;
use self::lines::Lines;
pub use self::messages::{Arrival, Messages, SyslogFrames};
pub use self::otlp::protobuf_of_json;
use self::pieces::SplitPoints;
pub use self::registry::{Formats, version_2_feature};
use self::rows::Rows;
pub use self::table::decode_table;

/// A longer line, CSV record or array element is rejected.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Enough of a body to tell its encoding, and whether it is text at all.
const HEAD_BYTES: usize = 512;

/// A request's bytes, and what is known about them.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    /// The bytes are these, end to end.
    pub pieces: &'a [&'a [u8]],
    pub framing: Framing,
    pub labels: &'a Labels,
}

impl<'a> Body<'a> {
    /// With no labels.
    pub fn of_lines(pieces: &'a [&'a [u8]]) -> Self {
        static NONE: Labels = Labels::new();
        Self { pieces, framing: Framing::Lines, labels: &NONE }
    }

    pub fn length(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum()
    }
}

/// How a body's bytes divide into records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    /// As the stream's format says.
    #[default]
    Lines,
    /// As [`Messages`] writes them.
    Messages,
    /// An `ExportLogsServiceRequest`.
    OtlpProtobuf,
    OtlpJson,
}

impl Framing {
    pub fn is_lines(&self) -> bool {
        *self == Self::Lines
    }
}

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

/// The body as a whole cannot be read. Batches may have been emitted only if it is of messages.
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

    /// Whether `bytes` is a table's row with all its fields. See [`Decoder::may_be_whole`].
    fn is_full_row(&self, _head: &[u8], _bytes: &[u8]) -> bool {
        false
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
    #[serde(skip_serializing_if = "Option::is_none")]
    directives: Option<w3c::Directives>,
    /// The last body ended between two elements of a JSON array.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_array: bool,
}
