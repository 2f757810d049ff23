//! Turns OTLP's JSON form into its protobuf form, which is never longer, so that one reader serves both.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use cougar_sql::codec::Put;
use jiter::{Jiter, JiterError, Peek};

use super::schema::*;
use super::value::MAX_DEPTH;
use super::wire::Tag;
use crate::format::Unreadable;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Request,
    ResourceLogs,
    Resource,
    ScopeLogs,
    Scope,
    Record,
    Pair,
    Value,
    Array,
    Map,
    Text,
    Bool,
    Integer,
    Nanos,
    Double,
    Hex,
    Base64,
    /// A number, though some senders write its name.
    Severity,
}

/// Each field's message, key, tag and kind. Other keys are ignored, as the protocol asks.
const FIELDS: [(Kind, &str, Tag, Kind); 26] = [
    (Kind::Request, "resourceLogs", RESOURCE_LOGS, Kind::ResourceLogs),
    (Kind::ResourceLogs, "resource", RESOURCE, Kind::Resource),
    (Kind::ResourceLogs, "scopeLogs", SCOPE_LOGS, Kind::ScopeLogs),
    (Kind::Resource, "attributes", RESOURCE_ATTRIBUTES, Kind::Pair),
    (Kind::ScopeLogs, "scope", SCOPE, Kind::Scope),
    (Kind::ScopeLogs, "logRecords", LOG_RECORDS, Kind::Record),
    (Kind::Scope, "name", SCOPE_NAME, Kind::Text),
    (Kind::Record, "timeUnixNano", TIME, Kind::Nanos),
    (Kind::Record, "observedTimeUnixNano", OBSERVED_TIME, Kind::Nanos),
    (Kind::Record, "severityNumber", SEVERITY_NUMBER, Kind::Severity),
    (Kind::Record, "severityText", SEVERITY_TEXT, Kind::Text),
    (Kind::Record, "body", BODY, Kind::Value),
    (Kind::Record, "attributes", ATTRIBUTES, Kind::Pair),
    (Kind::Record, "traceId", TRACE_ID, Kind::Hex),
    (Kind::Record, "spanId", SPAN_ID, Kind::Hex),
    (Kind::Pair, "key", KEY, Kind::Text),
    (Kind::Pair, "value", VALUE, Kind::Value),
    (Kind::Value, "stringValue", STRING, Kind::Text),
    (Kind::Value, "boolValue", BOOL, Kind::Bool),
    (Kind::Value, "intValue", INT, Kind::Integer),
    (Kind::Value, "doubleValue", DOUBLE, Kind::Double),
    (Kind::Value, "arrayValue", ARRAY, Kind::Array),
    (Kind::Value, "kvlistValue", MAP, Kind::Map),
    (Kind::Value, "bytesValue", BYTES, Kind::Base64),
    (Kind::Array, "values", VALUES, Kind::Value),
    (Kind::Map, "values", VALUES, Kind::Pair),
];

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Syntax(JiterError),
    #[error("{0} has a value of the wrong kind")]
    Value(&'static str),
    #[error("a value is nested over 32 deep")]
    TooDeep,
    /// Ignoring these keys would answer 200, and count nothing.
    #[error("its keys must be in lowerCamelCase, such as {0}")]
    SnakeCase(&'static str),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

pub fn protobuf_of_json(request: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut writer =
        Transcoder { json: Jiter::new(request), out: Vec::with_capacity(request.len()) };
    let written = writer.members(Kind::Request, 0).and_then(|()| Ok(writer.json.finish()?));
    written.map(|()| writer.out).map_err(super::unreadable)
}

struct Transcoder<'a> {
    json: Jiter<'a>,
    out: Vec<u8>,
}

impl Transcoder<'_> {
    fn members(&mut self, message: Kind, depth: usize) -> Result<(), Fault> {
        // A map takes three messages for each level, and a few lie above the first value.
        if depth > 3 * MAX_DEPTH + 8 {
            return Err(Fault::TooDeep);
        }
        let find = |key: &str| {
            let mut fields = FIELDS.iter().filter(|field| field.0 == message);
            fields.clone().find(|field| field.1 == key).map(Ok).or_else(|| {
                let letters = key.contains('_').then(|| key.replace('_', ""))?;
                let meant = fields.find(|field| field.1.eq_ignore_ascii_case(&letters))?;
                Some(Err(Fault::SnakeCase(meant.1)))
            })
        };
        let mut next = self.json.next_object()?.map(find);
        while let Some(field) = next {
            match (field.transpose()?, self.json.peek()?) {
                (None, peek) | (_, peek @ Peek::Null) => self.json.known_skip(peek)?,
                (Some(&(_, key, tag, kind)), Peek::Array) => {
                    let mut element = self.json.known_array()?;
                    while element.is_some() {
                        self.field(key, tag, kind, depth)?;
                        element = self.json.array_step()?;
                    }
                }
                (Some(&(_, key, tag, kind)), _) => self.field(key, tag, kind, depth)?,
            }
            next = self.json.next_key()?.map(find);
        }
        Ok(())
    }

    fn field(
        &mut self,
        key: &'static str,
        tag: Tag,
        kind: Kind,
        depth: usize,
    ) -> Result<(), Fault> {
        let Self { json, out } = self;
        out.put_varint(tag);
        let written = match kind {
            Kind::Text => json.next_str().map(|it| out.put_bytes(it.as_bytes())).map(Some)?,
            Kind::Bool => json.next_bool().map(|it| out.push(it.into())).map(Some)?,
            Kind::Integer => number(json)?.parse().ok().map(|it: i64| out.put_varint(it as u64)),
            Kind::Nanos => number(json)?.parse().ok().map(|it: u64| out.extend(it.to_le_bytes())),
            Kind::Double => number(json)?.parse().ok().map(|it| out.put_f64(it)),
            Kind::Severity => number(json).map(|it| out.put_varint(severity(it))).map(Some)?,
            Kind::Hex => id(json.next_str()?).map(|it| out.put_bytes(&it)),
            Kind::Base64 => {
                let bytes = STANDARD_NO_PAD.decode(json.next_str()?.trim_end_matches('='));
                bytes.ok().map(|it| out.put_bytes(&it))
            }
            message => return self.message(message, depth),
        };
        written.ok_or(Fault::Value(key))
    }

    /// The length goes before the message, which is moved if that takes more than one byte.
    fn message(&mut self, message: Kind, depth: usize) -> Result<(), Fault> {
        let at = self.out.len();
        self.out.push(0);
        self.members(message, depth + 1)?;
        match self.out.len() - at - 1 {
            short @ ..0x80 => self.out[at] = short as u8,
            long => {
                let mut length = Vec::new();
                length.put_varint(long as u64);
                self.out.splice(at..=at, length);
            }
        }
        Ok(())
    }
}

/// A number of 64 bits may be written as a string.
fn number<'a>(json: &'a mut Jiter) -> Result<&'a str, JiterError> {
    match json.peek()? {
        Peek::String => json.known_str(),
        _ => Ok(std::str::from_utf8(json.next_number_bytes()?).unwrap_or_default()),
    }
}

fn severity(text: &str) -> u64 {
    let named = || SEVERITIES.iter().position(|name| text.contains(name));
    text.parse().unwrap_or_else(|_| named().map_or(0, |index| 4 * index as u64 + 1))
}

fn id(hex: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    (0..hex.len()).step_by(2).map(byte).collect()
}
