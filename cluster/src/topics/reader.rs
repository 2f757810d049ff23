//! Reads one share of a topic's partitions into a stream, joining messages into bodies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Stream;
use cougar_engine::{Delivery, Error, ErrorKind, Node, Service, SourceRange, topic_source};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::error::RDKafkaErrorCode::{AutoOffsetReset, GroupAuthorizationFailed};
use rdkafka::{Message as _, Offset};

use super::partition::{MessageEnd, Note, TopicPartition};
use super::{Share, share_of};
use crate::kafka::{DirectFetcher, Fallback, Fetcher, Kafka, Message, list};
use crate::unavailable;

/// The bytes fetched in one round, over all partitions. Each body costs a record in the log, and a sync.
const BODY_BYTES: usize = 2 << 20;
const BODY_TIME: Duration = Duration::from_millis(100);
const FETCH_WAIT: Duration = Duration::from_millis(250);
/// How often to check for new partitions, their end offsets, and sources that a user has deleted.
const REFRESH_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const TRY_DIRECT_EVERY: Duration = Duration::from_secs(60);
/// The time that a topic's other readers are given to tell of their backlogs too.
const ANNOUNCE_WAIT: Duration = Duration::from_millis(500);
/// Long enough for an alert to fire.
const SHOW_LOSS_FOR: Duration = Duration::from_secs(600);

pub struct TopicReader {
    pub kafka: Arc<Kafka>,
    pub node: Arc<Node>,
    pub stream: Arc<Stream>,
    pub topic: String,
    pub share: Share,
    pub is_stopped: Arc<AtomicBool>,
}

type Sources = BTreeMap<u32, TopicPartition>;

/// What a reader remembers when it starts again from the ledger's positions.
#[derive(Default)]
struct History {
    /// When the fast path last met something that it leaves to librdkafka.
    fell_back: Option<Instant>,
    /// The latest loss of messages, and when it was found.
    loss: Option<(Instant, String)>,
    /// The ids of the rules that have been told of its backlog.
    rules_told: Vec<u64>,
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
                    self.note(Some(error.message).filter(|_| self.is_wanted()));
                    std::thread::sleep(RETRY_AFTER);
                }
            }
        }
        self.note(None);
    }

    fn is_wanted(&self) -> bool {
        let is_defined = || self.node.catalog().streams().any(|each| each.id == self.stream.id);
        !self.is_stopped.load(Relaxed) && self.node.is_running() && is_defined()
    }

    fn note(&self, problem: Option<String>) {
        let had = self.node.topic_problems.set(self.stream.id, self.share.index, problem.clone());
        if let (Some(problem), None) = (problem, had) {
            tracing::warn!(stream = self.stream.name, problem, "a topic is in trouble");
        }
    }

    /// Notes what is amiss while Kafka itself answers.
    fn note_losses(&self, sources: &Sources, history: &History) {
        let cut_short = sources.iter().find(|(_, source)| source.is_cut_short());
        let recent = history.loss.clone().filter(|(when, _)| when.elapsed() < SHOW_LOSS_FOR);
        let cut_short = cut_short.map(|(partition, source)| self.cut_short(*partition, source));
        self.note(cut_short.or(recent.map(|(_, loss)| loss)));
    }

    fn cut_short(&self, partition: u32, source: &TopicPartition) -> String {
        format!(
            "{} now ends before offset {}, which had been reached; to read it from its start, DELETE \
             that source",
            topic_source(&self.topic, partition),
            source.position
        )
    }

    /// Reads from the ledger's positions, until there is a reason to start from those again.
    fn read(&self, history: &mut History) -> Result<(), Error> {
        let mut sources = self.positions()?;
        self.look_at_ends(&mut sources)?;
        self.pass_over_losses(&mut sources, history)?;
        self.note_losses(&sources, history);
        let readable = |sources: &Sources| {
            Vec::from_iter(sources.keys().copied().filter(|it| !sources[it].is_cut_short()))
        };
        let partitions = readable(&sources);
        let places = Vec::from_iter(partitions.iter().map(|it| (*it, sources[it].first_offset())));
        if places.is_empty() {
            std::thread::sleep(REFRESH_EVERY);
            return Ok(());
        }
        let mut client = self.connect(&places, history)?;
        let (began, mut looked) = (Instant::now(), Instant::now());
        loop {
            let round_began = Instant::now();
            let add = |partition, message: Message<'_>| {
                sources.entry(partition).and_modify(|source| source.add(message));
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
            self.announce_backlog(&mut sources, history)?;
            sources
                .iter_mut()
                .try_for_each(|(partition, source)| self.deliver(*partition, source, history))?;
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
                if readable(&sources) != partitions {
                    return Ok(());
                }
                self.note_losses(&sources, history);
                self.pass_over_gaps(&client, &mut sources)?;
                if matches!(&client, Client::Direct(it) if it.has_former_leader(&self.kafka)) {
                    return Ok(());
                }
                looked = Instant::now();
            }
            // After a stall, the topic may have been replaced with no fetch there to fail.
            if round_began.elapsed() > REFRESH_EVERY {
                return Ok(());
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

    fn positions(&self) -> Result<Sources, Error> {
        let Share { index, of } = self.share;
        let partitions = 0..self.kafka.partitions(&self.topic)?;
        let own = partitions.filter(|partition| share_of(&self.topic, *partition, of) == index);
        let known = |it| self.node.source(self.stream.id, &topic_source(&self.topic, it));
        Ok(own.map(|partition| (partition, TopicPartition::new(known(partition)))).collect())
    }

    fn offsets(&self, sources: &Sources, at: Offset) -> Result<Vec<u64>, Error> {
        self.kafka.offsets(&self.topic, &Vec::from_iter(sources.keys().copied()), at)
    }

    fn look_at_ends(&self, sources: &mut Sources) -> Result<(), Error> {
        let ends = self.offsets(sources, Offset::End)?;
        sources.values_mut().zip(ends).for_each(|(source, end)| source.size = end);
        Ok(())
    }

    /// Records in the ledger any unread offsets that the topic has deleted, and moves past them.
    fn pass_over_losses(&self, sources: &mut Sources, history: &mut History) -> Result<(), Error> {
        let starts = self.offsets(sources, Offset::Beginning)?;
        for ((&partition, source), start) in sources.iter_mut().zip(starts) {
            let (position, note) = (source.position, source.note);
            // The partition may have moved on since its end was looked at.
            (source.start, source.size) = (start, source.size.max(start));
            if !source.is_known {
                // Offsets deleted before the stream first saw the partition are no loss. Even an empty
                // partition gets a position, so that later deletions are reported.
                self.send(partition, source, &[], (start, note), Some(String::new()))?;
            } else if position < start {
                let loss =
                    format!("lost offsets {position} to {} before they were read", start - 1);
                self.enter_loss(partition, source, start, &loss, history)?;
            } else if source.is_cut_short() && !note.cut_short {
                let (loss, note) =
                    (self.cut_short(partition, source), Note { cut_short: true, ..note });
                self.send(partition, source, &[], (position, note), Some(loss))?;
            }
        }
        Ok(())
    }

    /// Enters messages that will never be counted as one rejected line, and moves the source to `end`.
    fn enter_loss(
        &self,
        partition: u32,
        source: &mut TopicPartition,
        end: u64,
        loss: &str,
        history: &mut History,
    ) -> Result<(), Error> {
        let loss = format!("{} {loss}", topic_source(&self.topic, partition));
        self.send(partition, source, &[], (end, Note::default()), Some(loss.clone()))?;
        tracing::error!(stream = self.stream.name, "{loss}");
        self.note(Some(loss.clone()));
        history.loss = Some((Instant::now(), loss));
        Ok(())
    }

    /// Has a rule that is new to this reader wait for every partition that has messages to come.
    /// Otherwise the first to be read would make the others' backlogs late.
    fn announce_backlog(&self, sources: &mut Sources, history: &mut History) -> Result<(), Error> {
        let catalog = self.node.catalog();
        let rules = catalog.rules().filter(|rule| rule.streams().contains(&self.stream.id));
        let rules = Vec::from_iter(rules.map(|rule| rule.id));
        if rules.iter().any(|rule| !history.rules_told.contains(rule)) {
            let mut has_backlog = false;
            for (partition, source) in sources.iter_mut().filter(|(_, it)| it.position < it.size) {
                let place = (source.position, source.note);
                self.send(*partition, source, &[], place, Some(String::new()))?;
                has_backlog = true;
            }
            if has_backlog {
                std::thread::sleep(ANNOUNCE_WAIT);
            }
        }
        history.rules_told = rules;
        Ok(())
    }

    /// Transaction markers, aborted messages and compacted ones take offsets too, and would show as lag.
    fn pass_over_gaps(&self, client: &Client, sources: &mut Sources) -> Result<(), Error> {
        for (partition, next) in client.places()? {
            if let Some(source) = sources.get_mut(&partition).filter(|it| it.position < next) {
                self.send(partition, source, &[], (next, source.note), Some(String::new()))?;
            }
        }
        Ok(())
    }

    fn deliver(
        &self,
        partition: u32,
        source: &mut TopicPartition,
        history: &mut History,
    ) -> Result<(), Error> {
        if std::mem::take(&mut source.is_rewritten) {
            let position = source.position;
            let loss = format!(
                "has other messages before offset {position} than those that were counted, as when a \
                 topic is made again; reading goes on from there, without them"
            );
            self.enter_loss(partition, source, position, &loss, history)?;
        }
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
        ends: &[MessageEnd],
    ) -> Result<(), Error> {
        use ErrorKind::{BodyTooLarge, Unreadable, Unsupported};
        let Some((&last, others)) = ends.split_last() else { return Ok(()) };
        let last_text = &body[others.last().map_or(start, |it| it.byte)..last.byte];
        let (text, to) = (&body[start..last.byte], (last.offset + 1, Note::after(last, last_text)));
        match self.send(partition, source, text, to, None) {
            Err(Error { kind: BodyTooLarge | Unreadable | Unsupported, mut message }) => {
                let (first, second) = ends.split_at(ends.len() / 2);
                let Some(middle) = first.last() else {
                    message.truncate(message.floor_char_boundary(1 << 10));
                    return self.send(partition, source, text, to, Some(message));
                };
                self.deliver_messages(partition, source, body, start, first)?;
                self.deliver_messages(partition, source, body, middle.byte, second)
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
        (end, note): (u64, Note),
        discard: Option<String>,
    ) -> Result<(), Error> {
        let range = SourceRange {
            id: topic_source(&self.topic, partition),
            offset: source.position,
            end: Some(end),
            note: serde_json::to_string(&note).ok(),
            size: Some(source.size.max(end)),
            discard,
        };
        let receipt = self.node.ingest(&self.stream.name, body, Delivery::Source(range))?;
        match receipt.offset {
            Some(offset) if offset != end => Err(ErrorKind::WrongOffset { offset }.because("")),
            _ => {
                (source.position, source.note, source.is_known) = (end, note, true);
                Ok(())
            }
        }
    }
}

/// Visits a body's worth of messages.
fn fetch(fetcher: &Fetcher, mut visit: impl FnMut(u32, Message<'_>)) -> Result<Next, Error> {
    let (deadline, mut bytes) = (Instant::now() + BODY_TIME, 0);
    while bytes < BODY_BYTES {
        match fetcher.poll(deadline.saturating_duration_since(Instant::now())) {
            None => break,
            Some(Ok(message)) => {
                let value = message.payload().unwrap_or_default();
                let (offset, millis) =
                    (message.offset() as u64, message.timestamp().to_millis().unwrap_or(-1));
                visit(message.partition() as u32, Message { offset, millis, value });
                bytes += value.len() + 1;
            }
            Some(Err(KafkaError::PartitionEOF(_))) => {}
            // librdkafka looks up the group's coordinator, although a fetcher has no use for it.
            Some(Err(cause)) if cause.rdkafka_error_code() == Some(GroupAuthorizationFailed) => {}
            // A partition no longer has the offset that comes next.
            Some(Err(cause)) if cause.rdkafka_error_code() == Some(AutoOffsetReset) => {
                return Ok(Next::Reconnect);
            }
            Some(Err(cause)) => return Err(unavailable(cause)),
        }
    }
    Ok(Next::Fetch)
}
