//! A fast path for reading topics: Fetch requests of our own, whose replies are read in place.
//!
//! librdkafka allocates, queues and locks for every message, which costs about as much as all else that
//! a node does with a log line (docs/cluster.md has the figures). This path takes only the usual case:
//! no TLS or SASL, no transactions, and no errors. At anything else it gives up, and librdkafka reads on.

mod batch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::ControlFlow;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::metadata::Metadata;

use self::batch::{Cursor, MAX_BYTES};
use super::{CLIENT_ID, Kafka, QUICK_TIMEOUT, SLOW_TIMEOUT};

const FETCH: i16 = 1;
/// The first version with zstd, from Kafka 2.1.
const FETCH_VERSION: i16 = 10;
const READ_COMMITTED: u8 = 1;
/// The broker answers once it has this much, or has waited long enough.
const REPLY_BYTES: i32 = 1 << 20;
/// Of messages in one round, once unpacked. What else a reply has is fetched again.
const ROUND_BYTES: usize = 8 << 20;
/// What the caller keeps for a message beside its value.
const MESSAGE_BYTES: usize = 17;

pub struct DirectFetcher {
    topic: String,
    client_id: String,
    wait: Duration,
    /// The last round left messages at a broker, so no other broker may keep the next one waiting.
    is_behind: bool,
    leaders: Vec<Leader>,
    reply: Vec<u8>,
    unpacked: Vec<u8>,
}

struct Leader {
    id: i32,
    socket: TcpStream,
    /// Each partition, and the offset that comes next.
    places: Vec<(u32, u64)>,
}

/// A partition's part of a reply.
struct Fetched<'a> {
    partition: u32,
    /// Of what is committed.
    end: u64,
    batches: &'a [u8],
}

impl DirectFetcher {
    /// Whether the operator's settings ask for nothing that only librdkafka does.
    pub fn suits(kafka: &Kafka) -> bool {
        let usual = [
            ("security.protocol", "plaintext"),
            ("isolation.level", "read_committed"),
            ("client.rack", ""),
        ];
        let given = |name| kafka.config.properties.get(name);
        usual
            .iter()
            .all(|(name, usual)| given(*name).is_none_or(|it| it.eq_ignore_ascii_case(usual)))
    }

    pub fn connect(
        kafka: &Kafka,
        topic: &str,
        places: &[(u32, u64)],
        wait: Duration,
    ) -> Option<Self> {
        let metadata = kafka.asker.fetch_metadata(Some(topic), QUICK_TIMEOUT).ok()?;
        let mut by_leader = BTreeMap::new();
        for place in places {
            by_leader.entry(leader_of(&metadata, place.0)?).or_insert_with(Vec::new).push(*place);
        }
        let leaders = by_leader.into_iter().map(|(id, places)| {
            let broker = metadata.brokers().iter().find(|broker| broker.id() == id)?;
            let mut addresses = (broker.host(), broker.port() as u16).to_socket_addrs().ok()?;
            let socket =
                addresses.find_map(|it| TcpStream::connect_timeout(&it, QUICK_TIMEOUT).ok())?;
            socket.set_read_timeout(Some(SLOW_TIMEOUT)).ok()?;
            socket.set_write_timeout(Some(SLOW_TIMEOUT)).ok()?;
            Some(Leader { id, socket, places })
        });
        Some(Self {
            topic: topic.into(),
            // Brokers apply quotas by it.
            client_id: kafka.config.properties.get("client.id").map_or(CLIENT_ID, |it| it).into(),
            wait,
            is_behind: true,
            leaders: leaders.collect::<Option<_>>()?,
            reply: Vec::new(),
            unpacked: Vec::new(),
        })
    }

    /// Each partition, and the offset that comes next.
    pub fn places(&self) -> impl Iterator<Item = (u32, u64)> {
        self.leaders.iter().flat_map(|leader| leader.places.iter().copied())
    }

    /// A leader that is cut off from its peers does not hear that it has been replaced, and goes on
    /// saying that there is nothing new.
    pub fn has_former_leader(&self, kafka: &Kafka) -> bool {
        kafka.asker.fetch_metadata(Some(&self.topic), QUICK_TIMEOUT).is_ok_and(|metadata| {
            let has_lost = |id, (partition, _): &(u32, u64)| leader_of(&metadata, *partition) != id;
            self.leaders.iter().any(|it| it.places.iter().any(|place| has_lost(Some(it.id), place)))
        })
    }

    /// Visits the next messages, each with its partition and offset. `None` once it has given up.
    pub fn fetch(&mut self, mut visit: impl FnMut(u32, u64, &[u8])) -> Option<()> {
        let wait = if std::mem::take(&mut self.is_behind) { Duration::ZERO } else { self.wait };
        // Whatever comes first in a round is sure to get further, so each takes its turn there.
        take_turns(&mut self.leaders);
        for Leader { socket, places, .. } in &mut self.leaders {
            take_turns(places);
            socket.write_all(&request(&self.client_id, &self.topic, places, wait)).ok()?;
        }
        let (mut bytes, mut got_further) = (0, false);
        for Leader { socket, places, .. } in &mut self.leaders {
            let mut length = [0; 4];
            socket.read_exact(&mut length).ok()?;
            let length = Some(u32::from_be_bytes(length) as usize).filter(|it| *it <= MAX_BYTES)?;
            self.reply.resize(self.reply.len().max(length), 0);
            socket.read_exact(&mut self.reply[..length]).ok()?;
            for Fetched { partition, end, batches } in read_reply(&self.reply[..length])? {
                let (_, next) = places.iter_mut().find(|place| place.0 == partition)?;
                let from = *next;
                batch::read(batches, next, &mut self.unpacked, |offset, value| {
                    if bytes >= ROUND_BYTES {
                        return ControlFlow::Break(());
                    }
                    bytes += value.len() + MESSAGE_BYTES;
                    visit(partition, offset, value);
                    ControlFlow::Continue(())
                })?;
                got_further |= *next > from;
                self.is_behind |= !batches.is_empty() && *next < end;
            }
        }
        // One huge batch must not cost its room for good.
        for buffer in [&mut self.reply, &mut self.unpacked] {
            buffer.truncate(ROUND_BYTES / 2);
            buffer.shrink_to(ROUND_BYTES / 2);
        }
        // Batches that lead nowhere would be fetched for ever.
        (got_further || !self.is_behind).then_some(())
    }
}

fn take_turns<T>(all: &mut [T]) {
    all.rotate_left(all.len().min(1));
}

fn leader_of(metadata: &Metadata, partition: u32) -> Option<i32> {
    let mut partitions = metadata.topics().first()?.partitions().iter();
    Some(partitions.find(|it| it.id() as u32 == partition)?.leader())
}

fn request(client_id: &str, topic: &str, places: &[(u32, u64)], wait: Duration) -> Vec<u8> {
    const NONE: i32 = -1;
    let ints = |values: &[i32]| Vec::from_iter(values.iter().flat_map(|it| it.to_be_bytes()));
    let text = |text: &str| [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat();
    let mut bytes = [FETCH.to_be_bytes(), FETCH_VERSION.to_be_bytes()].concat();
    // The correlation id and the client.
    bytes.extend(ints(&[0]).into_iter().chain(text(client_id)));
    // No replica; the wait; the least and the most to send.
    bytes.extend(ints(&[NONE, wait.as_millis() as i32, REPLY_BYTES / 2, 2 * REPLY_BYTES]));
    bytes.push(READ_COMMITTED);
    // No fetch session, and one topic.
    bytes.extend(ints(&[0, NONE, 1]).into_iter().chain(text(topic)));
    bytes.extend(ints(&[places.len() as i32]));
    for (partition, offset) in places {
        // Any leader's epoch; the offset; no follower's log start.
        bytes.extend(ints(&[*partition as i32, NONE]));
        bytes.extend([*offset as i64, NONE.into()].map(i64::to_be_bytes).concat());
        bytes.extend(ints(&[REPLY_BYTES]));
    }
    // No topics to forget.
    bytes.extend(ints(&[0]));
    [ints(&[bytes.len() as i32]), bytes].concat()
}

/// `None` if it has an error, or an aborted transaction.
fn read_reply(reply: &[u8]) -> Option<Vec<Fetched<'_>>> {
    let mut reply = Cursor(reply);
    let (_correlation_and_throttle, error) = (reply.take(8)?, reply.int::<2>()?);
    let (_session, topics, name_bytes) = (reply.take(4)?, reply.int::<4>()?, reply.int::<2>()?);
    reply.take(name_bytes).filter(|_| error == 0 && topics == 1)?;
    let partitions = (0..reply.int::<4>()?).map(|_| {
        let (partition, error) = (reply.int::<4>()?, reply.int::<2>()?);
        let (_high_watermark, end) = (reply.take(8)?, reply.int::<8>()?.max(0) as u64);
        let (_start, aborted) = (reply.take(8)?, reply.int::<4>()?);
        let length = reply.int::<4>().filter(|_| error == 0 && aborted <= 0)?;
        Some(Fetched { partition: partition as u32, end, batches: reply.take(length.max(0))? })
    });
    partitions.collect()
}
