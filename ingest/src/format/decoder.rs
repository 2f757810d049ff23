//! The one way from a body, of lines or of messages and with its labels, to batches.

use cougar_aggregator::catalog::{Stream, StreamColumn};
use cougar_sql::batch::Batch;
use cougar_sql::stream::Origin;
use regex::Regex;

use super::column::{BatchBuilder, ColumnPlan, Schema};
use super::names::Projection;
use super::pieces::SplitPoints;
use super::pipeline::Pipeline;
use super::rows::{Policy, Rows, UNUSED_SLOT};
use super::stage::{Stage, WINDOW_BYTES, Window};
use super::{
    Body, Decoded, DecoderState, Encoding, Format, Framing, HEAD_BYTES, Unreadable, ansi, messages,
    otlp, registry,
};

/// Offsets into a body's text are kept in 31 bits, and decoding can triple its size.
const MAX_BODY_BYTES: usize = 512 << 20;

/// Decodes one stream's bodies, on any number of threads at once.
pub struct Decoder {
    format: Box<dyn Format>,
    pipeline: Pipeline,
    schema: Schema,
    row_width: usize,
    keeps_unmatched: bool,
    /// No column reads a field and no record is refused, so parsing one would change nothing.
    needs_no_parsing: bool,
    skip: Option<Regex>,
    /// The indexes of the stream's dropped columns, which are not in `schema`.
    dropped: Vec<usize>,
}

impl Decoder {
    pub fn new(stream: &Stream) -> Result<Self, String> {
        let dropped =
            (0..stream.columns.len()).filter(|it| stream.columns[*it].is_dropped()).collect();
        let stream = &stream.without_dropped();
        let (options, build) = registry::find(stream)?;
        let (mut fields, mut labels) = (Projection::default(), Projection::default());
        for field in stream.columns.iter().filter_map(StreamColumn::field) {
            fields.add(field);
        }
        let reads_record = stream.columns.iter().any(|it| it.from == Some(Origin::Line {}));
        let (record_slot, has_fields) = (fields.width(), fields.iter().next().is_some());
        let plan = |column: &StreamColumn| {
            let (slot, label) = match (column.field(), &column.from) {
                (Some(field), _) => (fields.add(field), None),
                (_, Some(Origin::Label(label))) => (UNUSED_SLOT, Some(labels.add(label) - 1)),
                _ => (record_slot, None),
            };
            ColumnPlan { name: column.name.clone(), data_type: column.data_type, slot, label }
        };
        let columns = stream.columns.iter().map(plan).collect();
        let format = build(&options, &fields)?;
        let schema = Schema {
            columns,
            time: stream.time,
            record_slot: reads_record.then_some(record_slot),
            required: Vec::new(),
            nulls_bad_values: options.is_second("on_bad_value", ["reject", "null"])?,
            time_rules: options.time_rules(format.time_pattern())?,
            spelling: options.spelling()?,
        };
        // Where the time is a field, such a record has none, and the format's reason says more than that.
        let keeps_unmatched = options.is_second("unmatched", ["reject", "keep"])?
            && stream.time.is_none_or(|index| stream.columns[index].field().is_none());
        Ok(Self {
            format,
            pipeline: Pipeline::new(&options, labels.iter().map(|(it, _)| it.into()).collect())?,
            schema,
            row_width: record_slot + usize::from(reads_record),
            keeps_unmatched,
            needs_no_parsing: keeps_unmatched && !has_fields,
            skip: options.regex("skip")?,
            dropped,
        })
    }

    /// Rejects the lines that leave one of these columns NULL.
    pub(super) fn require(&mut self, columns: &[usize]) {
        self.schema.required = columns.into();
    }

    pub fn reads_label(&self, name: &str) -> bool {
        self.pipeline.labels.iter().any(|label| label == name)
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
        self.decode_body(Body::of_lines(&[body]), arrival_micros, decoder_state, emit)
    }

    /// As [`decode`](Self::decode), for a body that is in pieces, has labels, or is of messages.
    pub fn decode_body(
        &self,
        body: Body,
        arrival_micros: i64,
        decoder_state: Option<&str>,
        emit: &mut dyn FnMut(Batch),
    ) -> Result<Decoded, Unreadable> {
        if body.length() > MAX_BODY_BYTES {
            return Err(Unreadable::Other("the body is over 512 MiB; send it in parts".into()));
        }
        let head = Vec::from_iter(body.pieces.iter().copied().flatten().copied().take(HEAD_BYTES));
        let are_messages = !body.framing.is_lines();
        let state = match decoder_state {
            None if are_messages => DecoderState::default(),
            None => {
                DecoderState { encoding: Encoding::of_readable(&head)?, ..DecoderState::default() }
            }
            Some(decoder_state) => serde_json::from_str(decoder_state).map_err(|error| {
                Unreadable::Other(format!(
                    "what is remembered of this source is damaged ({error}); forget the source"
                ))
            })?,
        };
        let (encoding, split_points) = (state.encoding, self.split_points(body, &head, &state));
        let mut of_envelope = DecoderState { in_array: state.in_array, ..DecoderState::default() };
        let labels =
            self.pipeline.labels.iter().map(|it| body.labels.get(it).map(String::as_str).into());
        let emit = &mut |batch| emit(cougar_sql::stream::with_dropped(batch, &self.dropped));
        let mut parser = Parser {
            decoder: self,
            batches: BatchBuilder::new(&self.schema, arrival_micros, labels.collect(), emit),
            are_messages: are_messages && self.pipeline.envelope.is_none(),
            state,
            next_line: 1,
            refusal: None,
        };
        let mut counts = Decoded::default();
        let mut first = self.pipeline.before(Box::new(&mut parser), are_messages, &mut of_envelope);
        if are_messages {
            self.read_messages(body, first, &mut counts)?;
        } else {
            let read =
                |part: &[u8]| self.read_lines(part, body, encoding, &mut *first, &mut counts);
            split_points.each_part(body.pieces, read);
            first.finish(&mut counts);
            drop(first);
        }
        parser.refusal.map_or(Ok(()), |reason| Err(Unreadable::Other(reason)))?;
        parser.batches.flush();
        let among_all =
            |index| self.dropped.iter().fold(index, |at, it| at + usize::from(*it <= at));
        counts.nulled = counts.nulled.iter().map(|(index, it)| (among_all(*index), *it)).collect();
        if self.pipeline.envelope.is_some() {
            parser.state.in_array = of_envelope.in_array;
        }
        // Always set, so that junk at the start of a later body is never taken for a byte-order mark or
        // a magic number.
        counts.decoder_state = serde_json::to_string(&parser.state).ok();
        Ok(counts)
    }

    fn split_points(&self, body: Body, head: &[u8], state: &DecoderState) -> SplitPoints {
        // Whether a lone carriage return ends a line depends on the whole body.
        let ends_in_return =
            body.pieces.iter().rev().find_map(|piece| piece.last()) == Some(&b'\r');
        match self.pipeline.stages() == 0 && state.encoding == Encoding::Utf8 && !ends_in_return {
            true => self.format.split_points(head, state),
            false => SplitPoints::Nowhere,
        }
    }

    fn read_lines(
        &self,
        part: &[u8],
        body: Body,
        encoding: Encoding,
        first: &mut dyn Stage,
        counts: &mut Decoded,
    ) {
        let mended = self.pipeline.envelope.as_ref().and_then(|it| it.with_whole_characters(part));
        let bytes = mended.as_deref().unwrap_or(part);
        let text = match part.len() == body.length() {
            true => encoding.decode(bytes),
            false => encoding.decode_part(bytes),
        };
        let text = if self.pipeline.strips_ansi { ansi::strip(&text) } else { text[..].into() };
        first.read(Window::of_lines(&text), counts);
    }

    fn read_messages(
        &self,
        body: Body,
        first: Box<dyn Stage + '_>,
        counts: &mut Decoded,
    ) -> Result<(), Unreadable> {
        let (mut output, labels) = (self.pipeline.output(first), &self.pipeline.labels);
        let bytes = match body.pieces {
            [whole] => *whole,
            pieces => &pieces.concat(),
        };
        match body.framing {
            Framing::OtlpJson => {
                otlp::read(&otlp::protobuf_of_json(bytes)?, labels, &mut output, counts)
            }
            Framing::OtlpProtobuf => otlp::read(bytes, labels, &mut output, counts),
            _ => messages::read(bytes, labels, &mut output, counts)
                .map_err(|cause| Unreadable::Other(format!("the messages are damaged: {cause}"))),
        }?;
        output.finish(counts);
        Ok(())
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

    /// About the most memory that decoding `body` takes, with one batch at a time.
    pub fn working_bytes(&self, body: Body) -> usize {
        let (bytes, stages) = (body.length(), self.pipeline.stages());
        let windows = stages + usize::from(!body.framing.is_lines());
        // Some formats have to join the pieces, and a stage may rewrite the text or meet one long record.
        let copies = [body.pieces.len() > 1, windows > 0, body.framing == Framing::OtlpJson];
        let copies = copies.into_iter().filter(|is_made| *is_made).count();
        // A window's buffers grow by doubling, and a short record's labels take more than its text.
        let window_bytes = (16 * bytes).min(2 * WINDOW_BYTES);
        self.schema.working_bytes(bytes) + copies * bytes + windows * window_bytes
    }

    /// The length of the longest prefix of `bytes` that holds only whole records, 0 if none.
    /// `bytes` starts where a record does, and `head` is the start of its file, up to 64 KiB.
    pub fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        self.pipeline.whole_records(&*self.format, head, bytes)
    }

    /// Whether `bytes`, which [`whole_records`](Self::whole_records) holds back, looks complete: joined
    /// lines that no next record has closed, or a table's row with every field and no newline.
    pub fn may_be_whole(&self, head: &[u8], bytes: &[u8]) -> bool {
        !bytes.is_empty() && self.pipeline.may_be_whole(&*self.format, head, bytes)
    }

    /// The length of a file's start through its first complete data record, past any byte-order
    /// mark, title, header and blank lines; `None` if it has none yet.
    pub fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        let encoding = Encoding::of(head);
        let [head, _] = encoding.narrow([head, &[]]);
        Some(self.pipeline.first_record_end(&*self.format, &head)? * encoding.newline().len())
    }
}

/// The last stage: the stream's format, and the columns.
struct Parser<'a> {
    decoder: &'a Decoder,
    batches: BatchBuilder<'a>,
    are_messages: bool,
    state: DecoderState,
    next_line: u32,
    /// Why the format has refused the whole body.
    refusal: Option<String>,
}

impl Stage for Parser<'_> {
    fn read(&mut self, window: Window, counts: &mut Decoded) {
        let Decoder { format, row_width, keeps_unmatched, needs_no_parsing, skip, .. } =
            self.decoder;
        if self.refusal.is_some() {
            return;
        }
        let mut lines = window.lines().numbered_from(self.next_line);
        let mut rows = Rows::of_window(window, *row_width, &mut self.batches, counts);
        let (are_messages, skip) = (self.are_messages, skip.as_ref());
        let (keeps_unmatched, are_joined) = (*keeps_unmatched, self.decoder.pipeline.joins_lines());
        rows.policy = Policy { keeps_unmatched, are_messages, are_joined, skip };
        if *needs_no_parsing && lines.is_listed() {
            rows.read_lines(&mut lines, |_, _| Ok(()));
        } else {
            self.refusal = format.read(&mut lines, &mut rows, &mut self.state).err();
        }
        rows.flush();
        self.next_line = lines.number();
    }
}
