//! The stages that a stream's options ask for, in their order, and where they let a file be cut.

use regex::Regex;

use super::ansi::{self, Strip};
use super::json::records::{Elements, RecordArray};
use super::multiline::{Join, Starts};
use super::options::Options;
use super::stage::{Output, Stage, Window};
use super::unwrap::{Envelope, MAX_SPLIT_BYTES, Unwrap};
use super::{Decoded, DecoderState, Encoding, Format};

/// How many of the last records' starts are tried for one at which no container line is split.
const STARTS_TRIED: usize = 8;

pub struct Pipeline {
    /// The names of the labels that columns read.
    pub labels: Vec<String>,
    pub envelope: Option<Envelope>,
    array: Option<RecordArray>,
    pub strips_ansi: bool,
    record_start: Option<Regex>,
}

impl Pipeline {
    pub fn new(options: &Options, labels: Vec<String>) -> Result<Self, String> {
        let pipeline = Self {
            envelope: Envelope::new(options, &labels)?,
            array: options.get("records").map(RecordArray::new).transpose()?,
            strips_ansi: options.is_second("ansi", ["keep", "strip"])?,
            record_start: options.regex("record_start")?,
            labels,
        };
        let is_table = options.is_spreadsheet() || options.format_name == "w3c";
        if pipeline.record_start.is_some() && (is_table || pipeline.array.is_some()) {
            return Err(
                "record_start is not for tables or arrays, which say where a record ends".into()
            );
        }
        Ok(pipeline)
    }

    pub fn stages(&self) -> usize {
        let stages = [
            self.envelope.is_some(),
            self.array.is_some(),
            self.strips_ansi,
            self.record_start.is_some(),
        ];
        stages.into_iter().filter(|is_used| *is_used).count()
    }

    /// The first stage, of those that lead to `last`. Messages are whole records, so none are joined.
    pub fn before<'a>(
        &'a self,
        mut last: Box<dyn Stage + 'a>,
        are_messages: bool,
        state: &'a mut DecoderState,
    ) -> Box<dyn Stage + 'a> {
        if let Some(start) = self.record_start.as_ref().filter(|_| !are_messages) {
            last = Box::new(Join::new(start, self.output(last)));
        }
        self.unwrapping(last, are_messages, state)
    }

    fn unwrapping<'a>(
        &'a self,
        mut next: Box<dyn Stage + 'a>,
        are_messages: bool,
        state: &'a mut DecoderState,
    ) -> Box<dyn Stage + 'a> {
        // A body of lines has lost its colours already, but for those that are escaped within it.
        if self.strips_ansi && (are_messages || self.envelope.is_some() || self.array.is_some()) {
            next = Box::new(Strip(self.output(next)));
        }
        if let Some(array) = self.array.as_ref().filter(|_| self.outer_array().is_none()) {
            next = Box::new(Elements::new(array, self.output(next)));
        }
        if let Some(envelope) = &self.envelope {
            next = Box::new(Unwrap::new(envelope, state, self.output(next)));
        }
        match self.outer_array() {
            Some(array) => Box::new(Elements::new(array, self.output(next))),
            None => next,
        }
    }

    pub fn output<'a>(&self, next: Box<dyn Stage + 'a>) -> Output<'a> {
        Output::new(self.labels.len(), next)
    }

    pub fn joins_lines(&self) -> bool {
        self.record_start.is_some()
    }

    /// A pointer's envelopes are the array's elements. Any other envelope is around the document.
    fn outer_array(&self) -> Option<&RecordArray> {
        self.array.as_ref().filter(|_| self.envelope.as_ref().is_none_or(Envelope::is_pointer))
    }

    /// See [`Decoder::whole_records`](super::Decoder::whole_records).
    pub fn whole_records(&self, format: &dyn Format, head: &[u8], bytes: &[u8]) -> usize {
        let encoding = Encoding::of(head);
        let ([head, narrow], unit) = (encoding.narrow([head, bytes]), encoding.newline().len());
        let whole = self.whole_lines(format, &head, &narrow);
        let Some(start) = &self.record_start else { return whole * unit };

        // The last record may yet grow, so the cut is where it starts.
        let text = encoding.decode(&bytes[..whole * unit]);
        let text = if self.strips_ansi { ansi::strip(&text) } else { text[..].into() };
        let (mut starts, mut state, mut counts) =
            (Starts::new(start), DecoderState::default(), Decoded::default());
        let mut stage = self.unwrapping(Box::new(&mut starts), false, &mut state);
        stage.read(Window::of_lines(&text), &mut counts);
        stage.finish(&mut counts);
        drop(stage);
        let newlines = || memchr::memchr_iter(b'\n', &narrow[..whole]);
        let lines = newlines().count();
        let offsets = starts.numbers.iter().rev().take(STARTS_TRIED).filter_map(|number| {
            Some(newlines().nth_back((lines + 1).checked_sub(*number as usize)?)? + 1)
        });
        let mut cuts = offsets.filter(|at| self.whole_lines(format, &head, &narrow[..*at]) == *at);
        let cut = cuts.next().unwrap_or(0);
        unit * if (whole - cut) * unit > MAX_SPLIT_BYTES { whole } else { cut }
    }

    /// See [`Decoder::may_be_whole`](super::Decoder::may_be_whole).
    pub fn may_be_whole(&self, format: &dyn Format, head: &[u8], bytes: &[u8]) -> bool {
        let [head, bytes] = Encoding::of(head).narrow([head, bytes]);
        match self.record_start {
            Some(_) => self.whole_lines(format, &head, &bytes) == bytes.len(),
            None => self.stages() == 0 && format.is_full_row(&head, &bytes),
        }
    }

    /// As [`Format::first_record_end`]. A joined record may grow, so only its first line counts.
    pub fn first_record_end(&self, format: &dyn Format, head: &[u8]) -> Option<usize> {
        match self.outer_array() {
            Some(array) => array.first_record_end(head),
            None => self.envelope.as_ref().map_or(format, Envelope::format).first_record_end(head),
        }
    }

    /// As [`Format::whole_records`], for records as they are before any joining.
    fn whole_lines(&self, format: &dyn Format, head: &[u8], bytes: &[u8]) -> usize {
        match (self.outer_array(), &self.envelope) {
            (Some(array), _) => array.whole_records(bytes),
            (None, Some(envelope)) => envelope.whole_records(head, bytes),
            (None, None) if self.record_start.is_some() => super::lines::whole_lines(bytes),
            (None, None) => format.whole_records(head, bytes),
        }
    }
}
