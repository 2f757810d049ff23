//! Turns a request into a record. All the decoding happens here, on the request's own thread.

use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::memory::Reservation;
use cougar_aggregator::route::Routed;
use cougar_ingest::format::{Body, Decoded, Decoder, Reject, Unreadable};
use cougar_ingest::ledger::{Ledger, Outcome};
use cougar_ingest::record::{Entry, EventTimes, Events, Position, RecordBuilder, Token};
use cougar_sql::batch::{Batch, BatchVersion};

use crate::committer::{Committer, Write};
use crate::context::Context;
use crate::partition::{Effect, Head, Partition};
use crate::rules::RuleStatuses;
use crate::{
    Delivery, Done, Error, ErrorKind, LineError, Receipt, SourceRange, StoredFormat,
    parse_topic_source,
};

const MAX_ID_BYTES: usize = 1 << 10;
const MAX_NOTE_BYTES: usize = 8 << 10;
const MAX_SOURCES: usize = 1_000_000;
/// About what routing one batch for a few views takes, if the body is no smaller.
pub(crate) const ROUTING_BYTES: usize = 2 << 20;
/// A larger body's record starts with room for all of it, since growing would hold it twice.
const MAX_GROWN_BYTES: usize = 4 << 20;
/// Applying a small record takes far less. A longer wait means that something else has the partition.
const BRIEF_WAIT: Duration = Duration::from_micros(100);

pub(crate) struct Ingester {
    pub context: Arc<Context>,
    pub partition: Arc<Partition>,
    pub committer: Arc<Committer>,
    pub rules: Arc<RuleStatuses>,
}

enum Admission {
    /// A duplicate, which needs no record.
    Answered(Receipt),
    New(Box<Admitted>),
}

/// All that decoding a request needs from the partition.
struct Admitted {
    stream: u64,
    catalog: Arc<Catalog>,
    decoder: Arc<Decoder>,
    decoder_state: Option<String>,
    /// The columns that have never had a value.
    empty: Vec<usize>,
    token: Token,
    discard: Option<String>,
    arrival_micros: i64,
}

/// A request that is ready for the log.
struct Encoded {
    write: Write,
    /// What its sender gets if it counts.
    receipt: Receipt,
    memory: Reservation,
}

impl Ingester {
    pub fn ingest(&self, stream: &str, body: Body, delivery: &Delivery) -> Result<Receipt, Error> {
        match self.partition.read(|head| self.admit(head, stream, body, delivery))? {
            Admission::Answered(receipt) => Ok(receipt),
            Admission::New(admitted) => {
                let wait = |memory: &mut Reservation, bytes| {
                    memory.wait_for(bytes);
                    true
                };
                let Encoded { write, receipt, memory: _memory } =
                    self.decode(*admitted, body, wait)?.expect("waiting always gets the memory");
                answer(self.committer.submit(write)?, receipt)
            }
        }
    }

    /// See [`Service::start_ingest`](crate::Service::start_ingest).
    pub fn start(&self, stream: &str, body: &[u8], delivery: &Delivery, done: Done) -> bool {
        let pieces = [body];
        let body = Body::of_lines(&pieces);
        let admit =
            || self.partition.try_read(BRIEF_WAIT, |head| self.admit(head, stream, body, delivery));
        let Some(admission) = self.committer.has_room().then(admit).flatten() else { return false };
        match admission {
            Err(error) => done(Err(error)),
            Ok(Admission::Answered(receipt)) => done(Ok(receipt)),
            Ok(Admission::New(admitted)) => {
                match self.decode(*admitted, body, Reservation::resize) {
                    Err(error) => done(Err(error)),
                    Ok(None) => return false,
                    Ok(Some(Encoded { write, receipt, memory })) => {
                        let reply = move |effect: Result<Effect, Error>| {
                            drop(memory);
                            done(effect.and_then(|effect| answer(effect, receipt)));
                        };
                        return self.committer.try_submit(write, Box::new(reply));
                    }
                }
            }
        }
        true
    }

    pub fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error> {
        let (stream, sources) = self.partition.read(|head| {
            head.metadata
                .writable_stream(stream)
                .map(|(stream, ledger)| (stream.id, ledger.sources.clone()))
        })?;
        if sources.offset(source).is_none() {
            let known = Vec::from_iter(sources.iter().take(1_000).map(|(id, _)| id));
            return Err(Error::not_found("source", source, known.iter().map(String::as_str)));
        }
        self.committer
            .submit(Entry::ForgetSource { stream, source: source.into() }.into())
            .map(drop)
    }

    /// Fails with the reason, while ingest is refused for `stream`, or with `None` for any.
    pub fn check_room(&self, catalog: &Catalog, stream: Option<u64>) -> Result<(), Error> {
        self.context.check_room()?;
        self.rules.check_room(catalog, stream, self.context.config.log_bytes)
    }

    fn admit(
        &self,
        head: &Head,
        stream: &str,
        body: Body,
        delivery: &Delivery,
    ) -> Result<Admission, Error> {
        self.context.tasks.check()?;
        let arrival_micros = self.context.now_micros();
        let (token, discard) = token(delivery.clone(), body.length(), arrival_micros)?;
        let (stream, ledger) = head.metadata.writable_stream(stream)?;
        // This spares most duplicates their decoding. The check that decides is made when the record is applied.
        match ledger.check(&token, arrival_micros) {
            Outcome::New => {}
            outcome => {
                return answer(Effect::Events(outcome), Receipt::default())
                    .map(Admission::Answered);
            }
        }
        Ok(Admission::New(Box::new(Admitted {
            stream: stream.id,
            catalog: head.metadata.catalog.clone(),
            decoder: head.decoders[&stream.id].clone(),
            decoder_state: self.decoder_state(head, ledger, &token)?,
            empty: ledger.empty.keys().copied().collect(),
            token,
            discard,
            arrival_micros,
        })))
    }

    /// What the source's previous body left for the decoder. A new source needs room for its position.
    fn decoder_state(
        &self,
        head: &Head,
        ledger: &Ledger,
        token: &Token,
    ) -> Result<Option<String>, Error> {
        let Token::Source { id, .. } = token else { return Ok(None) };
        if let Some(known) = ledger.sources.get(id) {
            let state = known.decoder_state.filter(|_| known.offset > 0);
            // A topic's reader sends UTF-8, whatever release 0.1.0 made of the partition's first message.
            return Ok(if parse_topic_source(id).is_some() {
                state.map(Decoder::in_utf8)
            } else {
                state
            });
        }
        let all = head.metadata.streams.values().map(|stream| stream.ledger.sources.heap_bytes());
        let limit = if ledger.sources.len() >= MAX_SOURCES {
            format!("the stream has {MAX_SOURCES} sources, which is the limit")
        } else if all.sum::<usize>() >= self.context.budget.sources_bytes {
            "the sources' positions take half of --memory, which is the limit".into()
        } else {
            return Ok(None);
        };
        Err(ErrorKind::Invalid.because(format!("{limit}; DELETE those that are finished")))
    }

    /// `reserve` is asked before each step that needs more memory. `None` if it has said no.
    fn decode(
        &self,
        admitted: Admitted,
        body: Body,
        reserve: impl Fn(&mut Reservation, usize) -> bool,
    ) -> Result<Option<Encoded>, Error> {
        let Admitted {
            stream,
            catalog,
            decoder,
            decoder_state,
            mut empty,
            mut token,
            discard,
            arrival_micros,
        } = admitted;
        self.check_room(&catalog, Some(stream))?;
        let Context { config, budget, formats, .. } = &*self.context;
        let body_bytes = body.length();
        let working_bytes = decoder.working_bytes(body) + body_bytes.min(ROUTING_BYTES);
        let (mut memory, mut has_room) = (budget.decoding.reservation(), true);
        let mut hold = |bytes: usize| {
            let bytes = working_bytes + bytes;
            has_room = has_room && (bytes <= memory.bytes() || reserve(&mut memory, bytes));
            has_room
        };
        // A record is seldom larger than its body, so most requests wait only here.
        if !hold(body_bytes) {
            return Ok(None);
        }
        let version = match formats.may_write(StoredFormat::BATCH_2) {
            true => BatchVersion::V2,
            false => BatchVersion::V1,
        };
        let capacity = if body_bytes > MAX_GROWN_BYTES { body_bytes } else { 0 };
        let (mut record, mut times) =
            (RecordBuilder::new(version, capacity), EventTimes::default());
        let (mut routed, mut routed_bytes) = (Some(Vec::new()), 0);
        let mut take = |batch: Batch| {
            let batch_bytes = batch.heap_bytes();
            if !hold(record.peak_bytes(batch_bytes) + routed_bytes) {
                return;
            }
            record.add(&batch);
            times.add(&batch, arrival_micros);
            empty.retain(|index| batch.columns.get(*index).is_none_or(|it| it.is_all_null()));
            let Some(all) = &mut routed else { return };
            routed_bytes += batch_bytes;
            for group in Routed::in_groups(&catalog, stream, &batch, config.shards) {
                routed_bytes += group.iter().map(Routed::heap_bytes).sum::<usize>();
                // Past this, the record is routed when it is applied, a batch and a few views at a time.
                if routed_bytes > budget.decoding.limit() / 4
                    || !hold(record.heap_bytes() + routed_bytes)
                {
                    return (routed, routed_bytes) = (None, 0);
                }
                all.push(group);
            }
        };
        let decoded = decode(&decoder, body, (discard, decoder_state), arrival_micros, &mut take)?;
        if !has_room {
            return Ok(None);
        }

        let receipt = receipt(&decoded, &mut token);
        let Decoded { accepted, rejected, skipped, rejects, nulled, .. } = decoded;
        let events = Events {
            stream,
            arrival_micros,
            latest_micros: times.latest_micros,
            seconds: times.seconds(),
            token,
            accepted,
            rejected,
            skipped,
            rejects,
            nulled,
            empty,
        };
        let mut write = Write::new(record, Entry::Events(events));
        write.prepared.routed = routed.map(|batches| (catalog.version(), batches));
        write.table_bytes = if write.prepared.routed.is_some() { routed_bytes } else { usize::MAX };
        memory.force(write.heap_bytes() + routed_bytes);
        Ok(Some(Encoded { write, receipt, memory }))
    }
}

/// What the request is deduplicated by, and its reason to be discarded if it has one.
pub(crate) fn token(
    delivery: Delivery,
    body_bytes: usize,
    updated_micros: i64,
) -> Result<(Token, Option<String>), Error> {
    let within =
        |what: &str, text: Option<&String>, bytes: std::ops::RangeInclusive<usize>| match text {
            Some(text) if !bytes.contains(&text.len()) => Err(ErrorKind::Invalid.because(format!(
                "{what} must have from {} to {} bytes",
                bytes.start(),
                bytes.end()
            ))),
            _ => Ok(()),
        };
    match delivery {
        Delivery::AtLeastOnce => Ok((Token::None, None)),
        Delivery::IdempotencyKey(key) => {
            within("an idempotency key", Some(&key), 1..=MAX_ID_BYTES)?;
            Ok((Token::Key(key), None))
        }
        Delivery::Source(SourceRange { id, offset: from, end, note, size, discard }) => {
            within("a source's id", Some(&id), 1..=MAX_ID_BYTES)?;
            within("a source's note", note.as_ref(), 0..=MAX_NOTE_BYTES)?;
            within("a reason to discard", discard.as_ref(), 0..=MAX_ID_BYTES)?;
            let offset = end
                .or(from.checked_add(body_bytes as u64))
                .filter(|end| *end > from || (*end == from && body_bytes == 0));
            let offset = offset.ok_or(
                ErrorKind::Invalid.because("a body must end after its offset, within 64 bits"),
            )?;
            let to = Position { offset, size, note, decoder_state: None, updated_micros };
            Ok((Token::Source { id, from, to }, discard))
        }
    }
}

/// Hands a body's events to `take`, unless it has a reason to be discarded.
pub(crate) fn decode(
    decoder: &Decoder,
    body: Body,
    (discard, decoder_state): (Option<String>, Option<String>),
    arrival_micros: i64,
    take: &mut dyn FnMut(Batch),
) -> Result<Decoded, Error> {
    match discard {
        Some(reason) => Ok(discarded(reason, body.pieces, decoder_state)),
        None => decoder
            .decode_body(body, arrival_micros, decoder_state.as_deref(), take)
            .map_err(unreadable),
    }
}

/// What the sender gets if the body counts. A source's `token` is given what its next body will need.
pub(crate) fn receipt(decoded: &Decoded, token: &mut Token) -> Receipt {
    let &Decoded { accepted, rejected, skipped, .. } = decoded;
    let errors =
        decoded.rejects.iter().map(|it| LineError { line: it.line, reason: it.reason.clone() });
    let mut receipt =
        Receipt { accepted, rejected, skipped, errors: errors.collect(), ..Receipt::default() };
    if let Token::Source { to, .. } = token {
        (to.decoder_state, receipt.offset) = (decoded.decoder_state.clone(), Some(to.offset));
    }
    receipt
}

fn discarded(reason: String, pieces: &[&[u8]], decoder_state: Option<String>) -> Decoded {
    let head = Vec::from_iter(pieces.iter().copied().flatten().copied().take(1 << 10));
    let text = String::from_utf8_lossy(&head).into_owned();
    let rejects = Vec::from_iter((!reason.is_empty()).then_some(Reject { line: 1, reason, text }));
    Decoded { rejected: rejects.len() as u64, rejects, decoder_state, ..Decoded::default() }
}

fn unreadable(cause: Unreadable) -> Error {
    match cause {
        Unreadable::Msgpack => ErrorKind::Unsupported.because(cause),
        Unreadable::Other(_) => ErrorKind::Unreadable.because(cause),
    }
}

pub(crate) fn answer(effect: Effect, receipt: Receipt) -> Result<Receipt, Error> {
    match effect {
        Effect::Events(Outcome::New) | Effect::Other => Ok(receipt),
        Effect::Events(Outcome::Duplicate { offset }) => {
            Ok(Receipt { duplicate: true, offset, ..Receipt::default() })
        }
        Effect::Events(Outcome::Misplaced { offset }) => Err(ErrorKind::WrongOffset { offset }
            .because(format!("the source stands at offset {offset}; send from there"))),
        Effect::StreamDropped => {
            Err(ErrorKind::NotFound
                .because("the stream was dropped while the request was being read"))
        }
    }
}
