//! A Kafka partition as a [`Log`]. A position is the offset after a record's last piece.
//!
//! Kafka itself drops the oldest records beyond the topic's `retention.bytes`. An append is refused
//! before that could reach what the latest checkpoint lacks.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cougar_engine::Error;
use cougar_ingest::log::{Log, LogError, Span};
use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode::AutoOffsetReset;
use rdkafka::{Message, Offset};

use super::log_setup::{LogSettings, LogSetup};
use super::pieces::{Joined, Joiner, Label, PIECE_BYTES};
use super::producer::{Producer, Sent};
use super::{Fetcher, Kafka, SLOW_TIMEOUT, list};

const IDLE_FETCHERS: usize = 4;
/// A fetcher that has reached the end waits this long at the broker before it can be used again.
const FETCH_WAIT: Duration = Duration::from_millis(10);
/// Most scans stop after about a megabyte, and what was fetched beyond that is thrown away.
const AHEAD_BYTES: usize = 256 << 10;
/// More than Kafka stores beside a piece: its label, and the headers of a record and a batch.
const PIECE_OVERHEAD_BYTES: usize = 128;

/// What the logs of one topic share.
pub struct LogTopic {
    pub kafka: Arc<Kafka>,
    pub name: String,
    /// The topic's `retention.bytes`, which applies to each partition.
    pub kept_bytes: u64,
    /// The ways in which its settings could lose records.
    pub warnings: Vec<String>,
    cluster_id: String,
    producer: Producer,
    idle: Mutex<Vec<Fetcher>>,
}

impl LogTopic {
    /// Makes the topic if it is missing.
    pub async fn open(
        kafka: Arc<Kafka>,
        name: String,
        partitions: u32,
        kept_bytes: u64,
    ) -> Result<Self, Error> {
        let LogSettings { kept_bytes, warnings } =
            LogSetup::new(&kafka, &name, partitions)?.ensure(kept_bytes).await?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self {
            kept_bytes,
            warnings,
            cluster_id: kafka.cluster_id()?,
            producer: Producer::new(&kafka.config)?,
            idle: Mutex::default(),
            kafka,
            name,
        })
    }

    /// Refreshes the logs' end or start offsets, with one request to each broker.
    pub fn refresh(&self, logs: &[&KafkaLog], at: Offset) -> Result<(), Error> {
        let partitions = Vec::from_iter(logs.iter().map(|log| log.partition));
        for (log, offset) in logs.iter().zip(self.kafka.offsets(&self.name, &partitions, at)?) {
            if at == Offset::End { &log.end } else { &log.start }.fetch_max(offset, SeqCst);
        }
        Ok(())
    }
}

pub struct KafkaLog {
    topic: Arc<LogTopic>,
    partition: u32,
    start: AtomicU64,
    end: AtomicU64,
    sizes: Mutex<Sizes>,
}

/// The sizes of the records that this process has appended or replayed. Kafka does not report the size
/// of the others.
#[derive(Default)]
struct Sizes {
    total: u64,
    latest_end: u64,
    /// For each record that no checkpoint covers yet: its end, and the total bytes before it.
    needed: VecDeque<(u64, u64)>,
}

impl Sizes {
    fn note(&mut self, end: u64, record: &[u8]) {
        if end > self.latest_end {
            self.needed.push_back((end, self.total));
            (self.latest_end, self.total) = (end, self.total + stored_bytes(record));
        }
    }

    fn after(&self, position: u64) -> u64 {
        let first = self.needed.partition_point(|(end, _)| *end <= position);
        self.needed.get(first).map_or(0, |(_, before)| self.total - before)
    }
}

fn stored_bytes(record: &[u8]) -> u64 {
    (record.len() + record.len().div_ceil(PIECE_BYTES) * PIECE_OVERHEAD_BYTES) as u64
}

impl KafkaLog {
    pub fn open(topic: &Arc<LogTopic>, partition: u32) -> Result<Self, Error> {
        let (start, end, sizes) = Default::default();
        let log = Self { topic: topic.clone(), partition, start, end, sizes };
        topic.refresh(&[&log], Offset::Beginning)?;
        topic.refresh(&[&log], Offset::End).map(|()| log)
    }

    /// Sends a record. Returns its last piece, and the offsets of the others.
    fn send(&self, record: &[u8]) -> Result<(Sent, Vec<u64>), String> {
        let LogTopic { producer, name, .. } = &*self.topic;
        let count = record.len().div_ceil(PIECE_BYTES).max(1);
        let (leading, last) = record.split_at((count - 1) * PIECE_BYTES);
        let (record, count) = (fastrand::u64(..), count as u32);
        let send = |index, first_offset, piece| {
            producer.send(name, self.partition, Label { record, index, count, first_offset }, piece)
        };
        let sent = (0..).zip(leading.chunks(PIECE_BYTES)).map(|(index, it)| send(index, 0, it));
        let sent = sent.collect::<Result<Vec<_>, _>>()?;
        let offsets = sent.into_iter().map(Sent::offset).collect::<Result<Vec<_>, _>>()?;
        Ok((send(count - 1, offsets.first().copied().unwrap_or(0), last)?, offsets))
    }

    fn check_room(&self, records: &[&[u8]]) -> Result<(), LogError> {
        // Leaves a margin for uncounted pieces from a former owner or a failed append.
        let room = self.topic.kept_bytes / 8 * 7;
        let bytes: u64 = records.iter().map(|record| stored_bytes(record)).sum();
        let limit = || format!("the retention.bytes of the topic {}", self.topic.name);
        if bytes > room {
            let cause = format!("the request does not fit in {}; send smaller ones", limit());
            Err(LogError::TooLarge(cause))
        } else if self.sizes.lock().after(0) + bytes > room {
            Err(LogError::Full(format!("records that wait for a checkpoint fill {}", limit())))
        } else {
            Ok(())
        }
    }

    /// Visits Cougar's pieces at these offsets.
    fn scan(
        &self,
        offsets: Range<u64>,
        mut visit: impl FnMut(u64, Label, &[u8]) -> Result<ControlFlow<()>, LogError>,
    ) -> Result<(), LogError> {
        let LogTopic { kafka, name, idle, .. } = &*self.topic;
        let fetcher =
            idle.lock().pop().map_or_else(|| kafka.fetcher_ahead(FETCH_WAIT, AHEAD_BYTES), Ok);
        let fetcher = fetcher.map_err(|cause| self.unavailable(cause))?;
        let place = (self.partition, Offset::Offset(offsets.start as i64));
        fetcher.assign(&list(name, [place])).map_err(|cause| self.unavailable(cause))?;
        let (mut next, mut heard) = (offsets.start, Instant::now());
        while next < offsets.end {
            let message = match fetcher.poll(Duration::from_millis(500)) {
                Some(Ok(message)) => message,
                Some(Err(cause)) if cause.rdkafka_error_code() == Some(AutoOffsetReset) => {
                    return Err(self.lost(next));
                }
                _ if heard.elapsed() > SLOW_TIMEOUT => return Err(self.unavailable("no answer")),
                _ => continue,
            };
            // Only compaction or a transaction leaves a gap, and the log has neither.
            if message.offset() as u64 != next {
                return Err(self.lost(next));
            }
            let label = Label::read(message.key().unwrap_or_default()).transpose();
            match label.map_err(|cause| self.damaged(next, &cause))? {
                Some(label) => {
                    if visit(next, label, message.payload().unwrap_or_default())?.is_break() {
                        break;
                    }
                }
                None => {
                    tracing::warn!(topic = name, offset = next, "passing over a stranger's record")
                }
            }
            (next, heard) = (next + 1, Instant::now());
        }
        if fetcher.unassign().is_ok() && idle.lock().len() < IDLE_FETCHERS {
            idle.lock().push(fetcher);
        }
        Ok(())
    }

    /// The record whose last piece has this label, and ends at `end`.
    fn collect(&self, last: Label, end: u64) -> Result<Vec<u8>, LogError> {
        let (mut joiner, mut whole) = (Joiner::default(), None);
        let scanned = self.scan(last.first_offset..end, |_, label, piece| {
            if label.record == last.record
                && let Joined::Whole(record) = joiner.add(label, piece)
            {
                whole = Some(record.to_vec());
            }
            Ok(ControlFlow::Continue(()))
        });
        if scanned.is_err() && last.first_offset < self.start() {
            self.start.fetch_max(end, SeqCst);
        }
        scanned?;
        whole.ok_or_else(|| self.damaged(end - 1, "the record that ends there lacks a piece"))
    }

    fn lost(&self, offset: u64) -> LogError {
        // Refreshes the log's start, so that a backfill that retention has overtaken retries from
        // there.
        let _ = self.topic.refresh(&[self], Offset::Beginning);
        self.damaged(offset, "Kafka no longer has it")
    }

    fn damaged(&self, offset: u64, cause: &str) -> LogError {
        let (name, partition) = (&self.topic.name, self.partition);
        LogError::Damaged(format!("cannot read offset {offset} of {name}/{partition}: {cause}"))
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> LogError {
        let (name, partition) = (&self.topic.name, self.partition);
        LogError::Unavailable(format!("Kafka is not available for {name}/{partition}: {cause}"))
    }
}

impl Log for KafkaLog {
    fn id(&self) -> String {
        format!("kafka:{}/{}/{}", self.topic.cluster_id, self.topic.name, self.partition)
    }

    fn start(&self) -> u64 {
        self.start.load(SeqCst)
    }

    fn end(&self) -> u64 {
        self.end.load(SeqCst)
    }

    fn look_for_end(&self) -> Result<(), LogError> {
        self.topic.refresh(&[self], Offset::End).map_err(|it| LogError::Unavailable(it.message))
    }

    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError> {
        self.check_room(records)?;
        let undecided = |cause| self.unavailable(format!("{cause}; the request may yet count"));
        let mut earliest = self.end();
        let sent: Result<Vec<_>, _> = records.iter().map(|record| self.send(record)).collect();
        let mut spans = Vec::new();
        for ((last, leading), record) in sent.map_err(undecided)?.into_iter().zip(records) {
            let last = last.offset().map_err(undecided)?;
            if last < earliest {
                let cause = self.damaged(last, "Kafka has lost records, and used the offset again");
                return Err(LogError::Failed(cause.to_string()));
            }
            // If our pieces run up to the last without a gap, no other writer's record ends among them.
            let unbroken =
                leading.iter().rev().zip(1..).take_while(|(it, back)| **it + back == last);
            spans.push(Span { after: last - unbroken.count() as u64, end: last + 1 });
            earliest = last + 1;
            self.end.fetch_max(last + 1, SeqCst);
            self.sizes.lock().note(last + 1, record);
        }
        Ok(spans)
    }

    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        if from >= to {
            return Ok(());
        }
        let mut joiner = Joiner::default();
        let mut visit = |end, record: &[u8]| {
            self.sizes.lock().note(end, record);
            visit(end, record)
        };
        self.scan(from..to, |offset, label, piece| match joiner.add(label, piece) {
            Joined::Unfinished => Ok(ControlFlow::Continue(())),
            Joined::Whole(record) => Ok(visit(offset + 1, record)),
            Joined::Scattered => Ok(visit(offset + 1, &self.collect(label, offset + 1)?)),
        })
    }

    fn trim(&self, needed_from: u64) -> Result<(), LogError> {
        let mut sizes = self.sizes.lock();
        let free = sizes.needed.partition_point(|(end, _)| *end <= needed_from);
        sizes.needed.drain(..free);
        // Old records that a backfill reads must not be counted as needed again.
        sizes.latest_end = sizes.latest_end.max(needed_from);
        Ok(())
    }

    fn discard(&self, position: u64) -> Result<(), LogError> {
        let LogTopic { kafka, name, .. } = &*self.topic;
        let setup = LogSetup::new(kafka, name, 0).map_err(|cause| self.unavailable(cause))?;
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.map_err(|cause| self.unavailable(cause))?;
        let deleted = runtime.block_on(setup.delete_before(self.partition, position));
        deleted
            .map_err(|cause| self.unavailable(format!("it did not delete old records: {cause}")))?;
        self.start.fetch_max(position, SeqCst);
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.sizes.lock().total.min(self.topic.kept_bytes)
    }

    fn bytes_after(&self, position: u64) -> u64 {
        self.sizes.lock().after(position)
    }
}
