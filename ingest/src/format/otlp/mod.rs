//! OpenTelemetry's log records. A record's body is the line, and all else about it is labels.

mod json;
mod schema;
mod value;
mod wire;

use std::fmt::Write;

use cougar_sql::codec::{Corrupt, Reader};

pub use self::json::protobuf_of_json;
use self::schema::*;
use super::labels::{Label, LabelTable};
use super::stage::Output;
use super::{Decoded, MAX_LINE_BYTES, Unreadable};

/// A record can be two bytes long, so the limit on a body's size does not bound the work.
const MAX_RECORDS: u32 = 1_000_000;
const TOO_MANY: Corrupt = Corrupt("it has over 1,000,000 log records, which is the limit");
const BUCKETS: usize = 128;
const LONG_ATTRIBUTE: &str = "an attribute is over the limit of 1 MiB";

/// `labels` names those that columns read.
pub(super) fn read(
    request: &[u8],
    labels: &[String],
    output: &mut Output,
    counts: &mut Decoded,
) -> Result<(), Unreadable> {
    let index = |name: &str| labels.iter().position(|it| it == name);
    let mut reader = LogReader {
        attributes: Attributes::new(labels),
        time: index("time"),
        severity: index("severity"),
        ids: [index("trace_id"), index("span_id")],
        scope: index("scope"),
        number: 0,
        output,
        counts,
    };
    wire::each(request, RESOURCE_LOGS, |logs| reader.resource_logs(logs)).map_err(unreadable)
}

fn unreadable(cause: impl std::fmt::Display) -> Unreadable {
    Unreadable::Other(format!("the body cannot be read as an OTLP request for logs: {cause}"))
}

struct Attributes<'a> {
    names: &'a [String],
    /// The indexes of `names`, by [`bucket`]. Most keys that no column reads meet an empty one.
    buckets: [Vec<usize>; BUCKETS],
    scratch: String,
}

#[inline(always)]
fn bucket(key: &[u8]) -> usize {
    let [first, last] = [key.first(), key.last()].map(|it| it.map_or(0, |it| usize::from(*it)));
    (31 * first + 7 * last + key.len()) % BUCKETS
}

impl<'a> Attributes<'a> {
    fn new(names: &'a [String]) -> Self {
        let mut buckets = [const { Vec::new() }; BUCKETS];
        for (index, name) in names.iter().enumerate() {
            buckets[bucket(name.as_bytes())].push(index);
        }
        Self { names, buckets, scratch: String::new() }
    }

    /// Makes a `KeyValue` a label of the last row, if a column reads it. False if it is too long.
    #[inline(always)]
    fn read(&mut self, message: &[u8], labels: &mut LabelTable) -> Result<bool, Corrupt> {
        let (key, value) = value::pair(message)?;
        let is_key = |index: &&usize| self.names[**index].as_bytes() == key;
        if let Some(&index) = self.buckets[bucket(key)].iter().find(is_key) {
            match value::read(value, &mut self.scratch)? {
                Label::Text(text) if text.length > MAX_LINE_BYTES => return Ok(false),
                value => labels.set(index, value),
            }
        }
        Ok(true)
    }
}

struct LogReader<'a, 'next> {
    attributes: Attributes<'a>,
    /// The indexes of the labels that are no attributes.
    time: Option<usize>,
    severity: Option<usize>,
    ids: [Option<usize>; 2],
    scope: Option<usize>,
    number: u32,
    output: &'a mut Output<'next>,
    counts: &'a mut Decoded,
}

impl LogReader<'_, '_> {
    fn resource_logs(&mut self, logs: &[u8]) -> Result<(), Corrupt> {
        let (mut resource, mut fits) = (LabelTable::new(self.attributes.names.len()), true);
        resource.begin_row();
        // Fields may come in any order, so the resource is looked for first.
        wire::each(logs, RESOURCE, |it| {
            wire::each(it, RESOURCE_ATTRIBUTES, |pair| {
                fits &= self.attributes.read(pair, &mut resource)?;
                Ok(())
            })
        })?;
        let sharing = if fits { resource.check_sharing(0) } else { Err(LONG_ATTRIBUTE) };
        wire::each(logs, SCOPE_LOGS, |logs| self.scope_logs(logs, sharing.map(|()| &resource)))
    }

    fn scope_logs(
        &mut self,
        logs: &[u8],
        resource: Result<&LabelTable, &'static str>,
    ) -> Result<(), Corrupt> {
        let mut name = None;
        if self.scope.is_some() {
            wire::each(logs, SCOPE, |scope| {
                wire::each(scope, SCOPE_NAME, |it| {
                    name = Some(it);
                    Ok(())
                })
            })?;
        }
        // A scope with no records must cost nothing, so this waits for the first.
        let mut sharing = None;
        wire::each(logs, LOG_RECORDS, |record| {
            self.number += 1;
            if self.number > MAX_RECORDS {
                return Err(TOO_MANY);
            }
            match *sharing.get_or_insert_with(|| self.share(resource?, name)) {
                Ok(()) => return self.record(record),
                Err(reason) => self.counts.reject(self.number, "", reason.into()),
            }
            Ok(())
        })
    }

    fn share(&mut self, resource: &LabelTable, scope: Option<&[u8]>) -> Result<(), &'static str> {
        let mut shared = LabelTable::new(resource.width());
        shared.copy_row(resource, 0);
        if let Some((index, name)) = self.scope.zip(scope) {
            shared.set(index, Some(value::text(name, &mut self.attributes.scratch)).into());
        }
        shared.check_sharing(0).map(|()| self.output.labels.share(&shared))
    }

    fn record(&mut self, record: &[u8]) -> Result<(), Corrupt> {
        let (labels, mut fits) = (&mut self.output.labels, true);
        let (mut nanos, mut observed_nanos, mut level) = (0, 0, 0);
        let (mut body, mut severity, mut ids) = (&[][..], &[][..], [&[][..]; 2]);
        labels.begin_row();
        let mut reader = Reader::new(record);
        while !reader.is_empty() {
            if let Some(pair) = wire::next_if(&mut reader, ATTRIBUTES)? {
                fits &= self.attributes.read(pair, labels)?;
                continue;
            }
            let (tag, it) = wire::field(&mut reader)?;
            match tag {
                ATTRIBUTES => fits &= self.attributes.read(it.bytes, labels)?,
                TIME => nanos = it.number,
                OBSERVED_TIME => observed_nanos = it.number,
                SEVERITY_NUMBER => level = it.number,
                SEVERITY_TEXT => severity = it.bytes,
                BODY => body = it.bytes,
                TRACE_ID => ids[0] = it.bytes,
                SPAN_ID => ids[1] = it.bytes,
                _ => {}
            }
        }

        let scratch = &mut self.attributes.scratch;
        if let (Some(index), nanos @ 1..) =
            (self.time, if nanos > 0 { nanos } else { observed_nanos })
        {
            labels.set(index, Label::Time((nanos / 1_000) as i64));
        }
        if let Some(index) = self.severity {
            let of_level =
                || SEVERITIES.get(usize::try_from(level.checked_sub(1)? / 4).ok()?).copied();
            let text =
                if severity.is_empty() { of_level() } else { Some(value::text(severity, scratch)) };
            labels.set(index, text.into());
        }
        for (index, id) in self.ids.into_iter().zip(ids) {
            // An id of zeros, or of another length, is how a record says that it has none.
            if let Some(index) = index
                && matches!(id.len(), 8 | 16)
                && id.iter().any(|byte| *byte != 0)
            {
                let number = id.iter().fold(0, |all: u128, byte| all << 8 | u128::from(*byte));
                scratch.clear();
                write!(scratch, "{number:0digits$x}", digits = 2 * id.len()).unwrap_or_default();
                labels.set(index, Some(&scratch[..]).into());
            }
        }
        let written;
        let line = match value::read(body, scratch)? {
            Label::Text(text) => text.text(),
            other => {
                written = other.to_string();
                &written
            }
        };
        match fits {
            true => self.output.push(self.number, line, self.counts),
            false => self.output.reject(self.number, line, LONG_ATTRIBUTE.into(), self.counts),
        }
        Ok(())
    }
}
