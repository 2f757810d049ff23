//! Reads one share of a topic's partitions into a stream, joining messages into bodies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Stream;
use cougar_engine::{Delivery, Error, ErrorKind, Node, Service, SourceRange};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::error::RDKafkaErrorCode::AutoOffsetReset;
use rdkafka::{Message, Offset};

use super::{Control, Share, share_of, source_id};
use crate::kafka::{DirectFetcher, Fallback, Fetcher, Kafka, list};
use crate::unavailable;

/// The bytes fetched in one round, over all partitions. Each body costs a record in the log, and a sync.
const BODY_BYTES: usize = 2 << 20;
const BODY_TIME: Duration = Duration::from_millis(100);
const FETCH_WAIT: Duration = Duration::from_millis(250);
/// How often to check for new partitions, their end offsets, and sources that a user has deleted.
const REFRESH_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const TRY_DIRECT_EVERY: Duration = Duration::from_secs(60);

pub struct TopicReader {
    pub kafka: Arc<Kafka>,
    pub node: Arc<Node>,
    pub stream: Arc<Stream>,
    pub topic: String,
    pub share: Share,
    pub control: Arc<Control>,
}

/// One of the topic's partitions.
#[derive(Default)]
struct TopicPartition {
    /// The next offset to read, as the stream's ledger has it.
    position: u64,
    /// Whether the ledger has a position for it at all.
    is_known: bool,
    /// Where the partition was last seen to end.
    size: u64,
    /// The messages after the position, each ending in a line break.
    body: Vec<u8>,
    /// For each of them: where it ends in `body`, and the offset after it.
    ends: Vec<(usize, u64)>,
    /// It ends before the position, so nothing can be read until someone has decided what to do.
    is_cut_short: bool,
}

impl TopicPartition {
    /// A tombstone becomes a blank line, which is skipped.
    fn add(&mut self, offset: u64, value: &[u8]) {
        self.body.extend_from_slice(value);
        if !value.ends_with(b"\n") {
            self.body.push(b'\n');
        }
        self.ends.push((self.body.len(), offset + 1));
    }
}

/// What a reader remembers when it starts again from the ledger's positions.
#[derive(Default)]
struct History {
    /// When the fast path last met something that it leaves to librdkafka.
    fell_back: Option<Instant>,
    /// A partition ends before its position, and the ledger has been told so.
    has_reported_truncation: bool,
}

#[derive(PartialEq)]
enum Next {
    Fetch,
    /// Start again from the ledger's positions, with a new client.
    Reconnect,
}

enum Client {
    Direct(DirectFetcher),
    Library(Fetcher),
}

impl Client {
    /// Each partition that it has got to, and the offset that comes next.
    fn places(&self) -> Result<Vec<(u32, u64)>, Error> {
        let list = match self {
            Self::Direct(direct) => return Ok(direct.places().collect()),
            Self::Library(fetcher) => fetcher.position().map_err(unavailable)?,
        };
        let places = list.elements().into_iter().filter_map(|entry| match entry.offset() {
            Offset::Offset(next @ 0..) => Some((entry.partition() as u32, next as u64)),
            _ => None,
        });
        Ok(places.collect())
    }
}

impl TopicReader {
    pub fn run(self) {
        if let Some(setting) = DirectFetcher::unsupported_setting(&self.kafka) {
            tracing::info!(topic = self.topic, setting, "a setting leaves a topic to librdkafka");
        }
        let mut history = History::default();
        while self.is_wanted() {
            match self.read(&mut history) {
                Ok(()) => {}
                // Another owner has read on, or the position has been forgotten.
                Err(Error { kind: ErrorKind::WrongOffset { .. }, .. }) => {}
                Err(error) => {
                    history.has_reported_truncation = false;
                    self.note(Some(error.message).filter(|_| self.is_wanted()));
                    std::thread::sleep(RETRY_AFTER);
                }
            }
        }
    }

    fn is_wanted(&self) -> bool {
        let is_defined = || self.node.catalog().streams().any(|each| each.id == self.stream.id);
        !self.control.is_stopped.load(Relaxed) && self.node.is_running() && is_defined()
    }

    fn note(&self, problem: Option<String>) {
        let (stream, mut known) = (&self.stream.name, self.control.problem.lock());
        if let (Some(problem), None) = (&problem, &*known) {
            tracing::warn!(stream, problem, "cannot read a topic");
        }
        *known = problem.map(|problem| format!("stream {stream}: {problem}"));
    }

    /// Reads from the ledger's positions, until there is a reason to start from those again.
    fn read(&self, history: &mut History) -> Result<(), Error> {
        let mut sources = self.positions()?;
        self.look_at_ends(&mut sources)?;
        self.pass_over_losses(&mut sources, history)?;
        let readable = sources.iter().filter(|(_, source)| !source.is_cut_short);
        let places = Vec::from_iter(readable.map(|(partition, it)| (*partition, it.position)));
        if places.is_empty() {
            std::thread::sleep(REFRESH_EVERY);
            return Ok(());
        }
        let mut client = self.connect(&places, history)?;
        let (began, mut looked) = (Instant::now(), Instant::now());
        loop {
            let add = |partition, offset, value: &[u8]| {
                sources.entry(partition).and_modify(|source| source.add(offset, value));
            };
            let fetched = match &mut client {
                Client::Direct(direct) => {
                    history.fell_back = direct.fetch(add).err().map(|it| self.fall_back(&it));
                    Ok(if history.fell_back.is_some() { Next::Reconnect } else { Next::Fetch })
                }
                Client::Library(fetcher) => fetch(fetcher, add),
            };
            if !self.is_wanted() {
                return Ok(());
            }
            sources
                .iter_mut()
                .try_for_each(|(partition, source)| self.deliver(*partition, source))?;
            if fetched? == Next::Reconnect
                || (history.fell_back.is_some() && began.elapsed() > TRY_DIRECT_EVERY)
            {
                return Ok(());
            }
            if looked.elapsed() >= REFRESH_EVERY {
                let position =
                    |(number, it): (&u32, &TopicPartition)| (*number, it.position, it.is_known);
                if !self.positions()?.iter().map(position).eq(sources.iter().map(position)) {
                    return Ok(());
                }
                self.look_at_ends(&mut sources)?;
                self.pass_over_gaps(&client, &mut sources)?;
                if matches!(&client, Client::Direct(it) if it.has_former_leader(&self.kafka)) {
                    return Ok(());
                }
                looked = Instant::now();
            }
        }
    }

    fn connect(&self, places: &[(u32, u64)], history: &mut History) -> Result<Client, Error> {
        if DirectFetcher::unsupported_setting(&self.kafka).is_none()
            && history.fell_back.is_none_or(|when| when.elapsed() > TRY_DIRECT_EVERY)
        {
            match DirectFetcher::connect(&self.kafka, &self.topic, places, BODY_TIME) {
                Ok(direct) => return Ok(Client::Direct(direct)),
                Err(reason) => history.fell_back = Some(self.fall_back(&reason)),
            }
        }
        let places = places.iter().map(|(it, offset)| (*it, Offset::Offset(*offset as i64)));
        let fetcher = self.kafka.fetcher(FETCH_WAIT)?;
        fetcher.assign(&list(&self.topic, places)).map_err(unavailable)?;
        Ok(Client::Library(fetcher))
    }

    /// Logs why the fast path has given up, and returns the time.
    fn fall_back(&self, reason: &Fallback) -> Instant {
        tracing::info!(topic = self.topic, %reason, "falling back to librdkafka for a minute");
        Instant::now()
    }

    fn positions(&self) -> Result<BTreeMap<u32, TopicPartition>, Error> {
        let Share { index, of } = self.share;
        let partitions = 0..self.kafka.partitions(&self.topic)?;
        let own = partitions.filter(|partition| share_of(&self.topic, *partition, of) == index);
        let source = |partition| {
            let known = self.node.position(self.stream.id, &source_id(&self.topic, partition));
            let (position, is_known) = (known.unwrap_or(0), known.is_some());
            (partition, TopicPartition { position, is_known, ..TopicPartition::default() })
        };
        Ok(own.map(source).collect())
    }

    fn offsets(
        &self,
        sources: &BTreeMap<u32, TopicPartition>,
        at: Offset,
    ) -> Result<Vec<u64>, Error> {
        self.kafka.offsets(&self.topic, &Vec::from_iter(sources.keys().copied()), at)
    }

    fn look_at_ends(&self, sources: &mut BTreeMap<u32, TopicPartition>) -> Result<(), Error> {
        let ends = self.offsets(sources, Offset::End)?;
        sources.values_mut().zip(ends).for_each(|(source, end)| source.size = end);
        Ok(())
    }

    /// Records in the ledger any unread offsets that the topic has deleted, and moves past them.
    fn pass_over_losses(
        &self,
        sources: &mut BTreeMap<u32, TopicPartition>,
        history: &mut History,
    ) -> Result<(), Error> {
        let (starts, mut problem) = (self.offsets(sources, Offset::Beginning)?, None);
        for ((&partition, source), start) in sources.iter_mut().zip(starts) {
            let (id, position) = (source_id(&self.topic, partition), source.position);
            if !source.is_known {
                // Offsets deleted before the stream first saw the partition are no loss. Even an empty
                // partition gets a position, so that later deletions are reported.
                self.send(partition, source, &[], start, Some(String::new()))?;
            } else if position < start {
                let last = start - 1;
                let loss = format!("{id} lost offsets {position} to {last} before they were read");
                self.send(partition, source, &[], start, Some(loss.clone()))?;
                tracing::error!(stream = self.stream.name, "{loss}");
            } else if position > source.size {
                source.is_cut_short = true;
                let loss = format!(
                    "{id} now ends before offset {position}, which had been reached; to read it from \
                     its start, DELETE that source"
                );
                if !history.has_reported_truncation {
                    self.send(partition, source, &[], position, Some(loss.clone()))?;
                }
                problem = Some(loss);
            }
        }
        history.has_reported_truncation = problem.is_some();
        self.note(problem);
        Ok(())
    }

    /// Transaction markers, aborted messages and compacted ones take offsets too, and would show as lag.
    fn pass_over_gaps(
        &self,
        client: &Client,
        sources: &mut BTreeMap<u32, TopicPartition>,
    ) -> Result<(), Error> {
        for (partition, next) in client.places()? {
            if let Some(source) = sources.get_mut(&partition).filter(|it| it.position < next) {
                self.send(partition, source, &[], next, Some(String::new()))?;
            }
        }
        Ok(())
    }

    fn deliver(&self, partition: u32, source: &mut TopicPartition) -> Result<(), Error> {
        let (mut body, mut ends) =
            (std::mem::take(&mut source.body), std::mem::take(&mut source.ends));
        self.deliver_messages(partition, source, &body, 0, &ends)?;
        // Only a well-used buffer is kept, or every partition would hold on to its largest.
        if body.len() >= body.capacity() / 4 {
            body.clear();
            ends.clear();
            (source.body, source.ends) = (body, ends);
        }
        Ok(())
    }

    /// Halves a body that cannot be taken whole, so that one bad message is rejected by itself.
    fn deliver_messages(
        &self,
        partition: u32,
        source: &mut TopicPartition,
        body: &[u8],
        start: usize,
        ends: &[(usize, u64)],
    ) -> Result<(), Error> {
        use ErrorKind::{BodyTooLarge, Unreadable, Unsupported};
        let Some(&(end, offset)) = ends.last() else { return Ok(()) };
        match self.send(partition, source, &body[start..end], offset, None) {
            Err(Error { kind: BodyTooLarge | Unreadable | Unsupported, mut message }) => {
                let (first, second) = ends.split_at(ends.len() / 2);
                let Some(&(middle, _)) = first.last() else {
                    message.truncate(message.floor_char_boundary(1 << 10));
                    return self.send(partition, source, &body[start..end], offset, Some(message));
                };
                self.deliver_messages(partition, source, body, start, first)?;
                self.deliver_messages(partition, source, body, middle, second)
            }
            outcome => outcome,
        }
    }

    /// Moves the source to `end`.
    fn send(
        &self,
        partition: u32,
        source: &mut TopicPartition,
        body: &[u8],
        end: u64,
        discard: Option<String>,
    ) -> Result<(), Error> {
        let range = SourceRange {
            id: source_id(&self.topic, partition),
            offset: source.position,
            end: Some(end),
            note: None,
            size: Some(source.size.max(end)),
            discard,
        };
        let receipt = self.node.ingest(&self.stream.name, body, Delivery::Source(range))?;
        match receipt.offset {
            Some(offset) if offset != end => Err(ErrorKind::WrongOffset { offset }.because("")),
            _ => {
                (source.position, source.is_known) = (end, true);
                Ok(())
            }
        }
    }
}

/// Visits a body's worth of messages.
fn fetch(fetcher: &Fetcher, mut visit: impl FnMut(u32, u64, &[u8])) -> Result<Next, Error> {
    let (deadline, mut bytes) = (Instant::now() + BODY_TIME, 0);
    while bytes < BODY_BYTES {
        match fetcher.poll(deadline.saturating_duration_since(Instant::now())) {
            None => break,
            Some(Ok(message)) => {
                let value = message.payload().unwrap_or_default();
                visit(message.partition() as u32, message.offset() as u64, value);
                bytes += value.len() + 1;
            }
            Some(Err(KafkaError::PartitionEOF(_))) => {}
            // A partition no longer has the offset that comes next.
            Some(Err(cause)) if cause.rdkafka_error_code() == Some(AutoOffsetReset) => {
                return Ok(Next::Reconnect);
            }
            Some(Err(cause)) => return Err(unavailable(cause)),
        }
    }
    Ok(Next::Fetch)
}
