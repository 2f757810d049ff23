//! Turns a request into a record. All the decoding happens here, on the request's own thread.

use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::View;
use cougar_aggregator::memory::Reservation;
use cougar_aggregator::route::Routed;
use cougar_ingest::format::{Decoded, Reject, Unreadable};
use cougar_ingest::ledger::{Ledger, Outcome};
use cougar_ingest::record::{Entry, Events, Position, RecordBuilder, Token};
use cougar_sql::batch::Batch;
use parking_lot::MutexGuard;

use super::Core;
use super::apply::Prepared;
use super::state::State;
use super::writer::Committed;
use crate::{Delivery, Done, Error, ErrorKind, LineError, Receipt, SourceRange};

const MAX_ID_BYTES: usize = 1 << 10;
const MAX_NOTE_BYTES: usize = 8 << 10;
const MAX_SOURCES: usize = 1_000_000;
/// The writer applies a small record in far less. Beyond it, something else has the state.
const BRIEF_WAIT: Duration = Duration::from_micros(100);

enum Request {
    /// A repeat, which needs no record.
    Answered(Receipt),
    Decoded(Box<Unlogged>),
}

struct Unlogged {
    record: RecordBuilder,
    entry: Entry,
    prepared: Prepared,
    /// What the sender gets if the record counts.
    receipt: Receipt,
    memory: Reservation,
}

impl Core {
    pub(super) fn ingest(
        &self,
        stream: &str,
        pieces: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Receipt, Error> {
        match self.decode(self.state.lock(), stream, pieces, delivery)? {
            Request::Answered(receipt) => Ok(receipt),
            Request::Decoded(request) => {
                let Unlogged { record, entry, prepared, receipt, memory: _memory } = *request;
                answer(self.submit(record, entry, prepared), receipt)
            }
        }
    }

    pub(super) fn start_ingest(
        &self,
        stream: &str,
        body: &[u8],
        delivery: &Delivery,
        done: Done,
    ) -> bool {
        let Some(state) = self.state.try_lock_for(BRIEF_WAIT) else { return false };
        match self.decode(state, stream, &[body], delivery.clone()) {
            Err(error) => done(Err(error)),
            Ok(Request::Answered(receipt)) => done(Ok(receipt)),
            Ok(Request::Decoded(request)) => {
                let Unlogged { record, entry, prepared, receipt, memory } = *request;
                return self.try_submit(record, entry, prepared, move |outcome| {
                    drop(memory);
                    done(answer(outcome, receipt));
                });
            }
        }
        true
    }

    fn decode(
        &self,
        state: MutexGuard<'_, State>,
        stream: &str,
        pieces: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Request, Error> {
        self.check_alive()?;
        let arrival_micros = self.now_micros();
        let body_bytes = pieces.iter().map(|piece| piece.len()).sum();
        let (mut token, discard) = token(delivery, body_bytes, arrival_micros)?;
        let (stream, ledger) = state.books.writable_stream(stream)?;
        // Most repeats are turned away here, before any work. Applying the record has the last word.
        match ledger.check(&token, arrival_micros) {
            Outcome::New => {}
            outcome => return not_counted(outcome).map(Request::Answered),
        }
        let decoder_state = decoder_state(ledger, &token)?;
        let (stream, catalog) = (stream.id, state.books.catalog.clone());
        let decoder = state.decoders[&stream].clone();
        drop(state);
        self.check_room()?;
        self.check_rules_keep_up()?;

        let (mut record, mut latest_micros) = (RecordBuilder::default(), None);
        let (mut routed, mut routed_bytes) = (Some(Vec::new()), 0);
        let mut memory = self.budget.requests.reservation();
        // Some formats have to join the pieces.
        let joined_bytes = if pieces.len() > 1 { body_bytes } else { 0 };
        let mut take = |batch: Batch| {
            record.add(&batch);
            latest_micros = latest_micros.max(batch.micros().iter().max().copied());
            if let Some(all) = &mut routed {
                let one = route(catalog.views(), stream, &batch, self.config.shards);
                routed_bytes +=
                    batch.heap_bytes() + one.iter().map(Routed::heap_bytes).sum::<usize>();
                all.push(one);
                // A very large request is read back from its record instead, a batch at a time.
                if routed_bytes > memory.limit() / 8 {
                    (routed, routed_bytes) = (None, 0);
                }
            }
            memory.force(joined_bytes + record.heap_bytes() + routed_bytes);
        };
        let decoded = match discard {
            Some(reason) => discarded(reason, pieces, decoder_state),
            None => decoder
                .decode_pieces(pieces, arrival_micros, decoder_state.as_deref(), &mut take)
                .map_err(unreadable)?,
        };

        let Decoded { accepted, rejected, skipped, rejects, decoder_state } = decoded;
        let mut receipt = Receipt { accepted, rejected, skipped, ..Receipt::default() };
        receipt.errors.extend(
            rejects
                .iter()
                .map(|reject| LineError { line: reject.line, reason: reject.reason.clone() }),
        );
        if let Token::Source { to, .. } = &mut token {
            (to.decoder_state, receipt.offset) = (decoder_state, Some(to.offset));
        }
        let events = Events {
            stream,
            arrival_micros,
            latest_micros,
            token,
            accepted,
            rejected,
            skipped,
            rejects,
        };
        let prepared = routed.map_or(Prepared::Nothing, |batches| Prepared::Routed {
            catalog_version: catalog.version(),
            batches,
        });
        let entry = Entry::Events(events);
        Ok(Request::Decoded(Box::new(Unlogged { record, entry, prepared, receipt, memory })))
    }

    pub(super) fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error> {
        let state = self.state.lock();
        let (stream, ledger) = state.books.writable_stream(stream)?;
        let (stream, sources) = (stream.id, ledger.sources.clone());
        drop(state);
        if !sources.contains_key(source) {
            return Err(Error::not_found(
                "source",
                source,
                sources.keys().map(String::as_str).take(1_000),
            ));
        }
        let entry = Entry::ForgetSource { stream, source: source.into() };
        self.submit(RecordBuilder::default(), entry, Prepared::Nothing).map(drop)
    }

    /// Refuses while the aggregates that wait for the store have used up their memory.
    pub(super) fn check_room(&self) -> Result<(), Error> {
        if self.budget.sealed.used() <= self.budget.sealed.limit() {
            return Ok(());
        }
        self.bells.checkpoint.ring();
        let error =
            self.waiting_for_the_store("--memory is full of aggregates that wait for a checkpoint");
        self.health.lock().note_memory_full(&error);
        Err(error)
    }

    pub(super) fn waiting_for_the_store(&self, what: &str) -> Error {
        ErrorKind::Unavailable.because(match &self.health.lock().store_error {
            Some(cause) => format!("{what}; checkpoints are failing: {cause}"),
            None => what.to_owned(),
        })
    }
}

/// Readies a batch for those of `views` that read `stream`.
pub(super) fn route<'a>(
    views: impl Iterator<Item = &'a Arc<View>>,
    stream: u64,
    batch: &Batch,
    shards: usize,
) -> Arc<[Routed]> {
    views
        .filter(|view| view.stream == stream)
        .map(|view| Routed::new(view, batch, shards))
        .collect()
}

/// What the request claims, and its reason to be discarded if it has one.
fn token(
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

/// What the source's previous body left for the decoder.
fn decoder_state(ledger: &Ledger, token: &Token) -> Result<Option<String>, Error> {
    let Token::Source { id, .. } = token else { return Ok(None) };
    match ledger.sources.get(id) {
        None if ledger.sources.len() >= MAX_SOURCES => Err(ErrorKind::Invalid.because(format!(
            "the stream has {MAX_SOURCES} sources, which is the limit; DELETE those that are finished"
        ))),
        known => Ok(known.filter(|known| known.offset > 0).and_then(|known| known.decoder_state.clone())),
    }
}

fn discarded(reason: String, pieces: &[&[u8]], decoder_state: Option<String>) -> Decoded {
    let head = Vec::from_iter(pieces.iter().copied().flatten().copied().take(1 << 10));
    let text = String::from_utf8_lossy(&head).into_owned();
    let rejects = Vec::from_iter((!reason.is_empty()).then_some(Reject { line: 1, reason, text }));
    Decoded { accepted: 0, rejected: rejects.len() as u64, skipped: 0, rejects, decoder_state }
}

fn unreadable(cause: Unreadable) -> Error {
    match cause {
        Unreadable::Msgpack => ErrorKind::Unsupported.because(cause),
        Unreadable::Other(_) => ErrorKind::Unreadable.because(cause),
    }
}

fn answer(outcome: Committed, receipt: Receipt) -> Result<Receipt, Error> {
    match outcome? {
        Some(Outcome::New) => Ok(receipt),
        Some(outcome) => not_counted(outcome),
        None => {
            Err(ErrorKind::NotFound
                .because("the stream was dropped while the request was being read"))
        }
    }
}

fn not_counted(outcome: Outcome) -> Result<Receipt, Error> {
    match outcome {
        Outcome::Misplaced { offset } => Err(ErrorKind::WrongOffset { offset }
            .because(format!("the source stands at offset {offset}; send from there"))),
        Outcome::Duplicate { offset } => {
            Ok(Receipt { duplicate: true, offset, ..Receipt::default() })
        }
        Outcome::New => Ok(Receipt::default()),
    }
}
