//! A fast path for reading topics: Fetch requests of our own, whose replies are read in place.
//!
//! librdkafka allocates, queues and locks for every message, which costs about as much as all else that
//! a node does with a log line (docs/cluster.md has the figures). This path takes only the usual case:
//! no TLS or SASL, no transactions, and no errors. At anything else it gives up, and librdkafka reads on.

mod reply;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::ControlFlow;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::metadata::Metadata;

use self::reply::{Damaged, Fetched, MAX_BYTES};
pub use self::reply::{Fallback, Message};
use super::{CLIENT_ID, Kafka, QUICK_TIMEOUT, SLOW_TIMEOUT};

const FETCH: i16 = 1;
/// The first version with zstd, from Kafka 2.1.
const FETCH_VERSION: i16 = 10;
const READ_COMMITTED: u8 = 1;
/// The broker answers once it has this much, or has waited long enough.
const REPLY_BYTES: i32 = 1 << 20;
/// The most decompressed message bytes in one round of fetches. The rest of a reply is fetched again.
const ROUND_BYTES: usize = 8 << 20;
/// What the caller keeps for a message beside its value.
const MESSAGE_BYTES: usize = 25;

pub struct DirectFetcher {
    topic: String,
    client_id: String,
    wait: Duration,
    /// A broker had more messages after the last round, so the next round must not wait at an idle
    /// broker.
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

impl DirectFetcher {
    /// The operator's setting that only librdkafka can honour, if there is one.
    pub fn unsupported_setting(kafka: &Kafka) -> Option<&'static str> {
        let usual = [
            ("security.protocol", "plaintext"),
            ("isolation.level", "read_committed"),
            ("client.rack", ""),
        ];
        let given = |name| kafka.config.properties.get(name);
        let differs = |(name, usual): &(&'static str, &str)| {
            given(*name).is_some_and(|it| !it.eq_ignore_ascii_case(usual))
        };
        usual.into_iter().find(differs).map(|(name, _)| name)
    }

    pub fn connect(
        kafka: &Kafka,
        topic: &str,
        places: &[(u32, u64)],
        wait: Duration,
    ) -> Result<Self, Fallback> {
        let metadata = kafka
            .metadata_client
            .fetch_metadata(Some(topic), QUICK_TIMEOUT)
            .map_err(io::Error::other)?;
        let mut by_leader = BTreeMap::new();
        for place in places {
            by_leader.entry(leader_of(&metadata, place.0)).or_insert_with(Vec::new).push(*place);
        }
        let leaders = by_leader.into_iter().map(|(id, places)| {
            let broker = metadata.brokers().iter().find(|broker| Some(broker.id()) == id);
            let broker = broker.ok_or_else(|| io::Error::other("there is none at present"))?;
            let mut socket = Err(io::Error::other("its name has no address"));
            for address in (broker.host(), broker.port() as u16).to_socket_addrs()? {
                socket = socket.or_else(|_| TcpStream::connect_timeout(&address, QUICK_TIMEOUT));
            }
            let socket = socket?;
            socket.set_read_timeout(Some(SLOW_TIMEOUT))?;
            socket.set_write_timeout(Some(SLOW_TIMEOUT))?;
            Ok(Leader { id: broker.id(), socket, places })
        });
        Ok(Self {
            topic: topic.into(),
            // Brokers apply quotas by it.
            client_id: kafka.config.properties.get("client.id").map_or(CLIENT_ID, |it| it).into(),
            wait,
            is_behind: true,
            leaders: leaders.collect::<io::Result<_>>()?,
            reply: Vec::new(),
            unpacked: Vec::new(),
        })
    }

    /// Each partition, and the offset that comes next.
    pub fn places(&self) -> impl Iterator<Item = (u32, u64)> {
        self.leaders.iter().flat_map(|leader| leader.places.iter().copied())
    }

    /// Whether a partition's leader has changed. A leader that is cut off from its peers does not hear
    /// that it has been replaced, and keeps answering that there is nothing new.
    pub fn has_former_leader(&self, kafka: &Kafka) -> bool {
        kafka.metadata_client.fetch_metadata(Some(&self.topic), QUICK_TIMEOUT).is_ok_and(
            |metadata| {
                let has_lost =
                    |id, (partition, _): &(u32, u64)| leader_of(&metadata, *partition) != id;
                self.leaders
                    .iter()
                    .any(|it| it.places.iter().any(|place| has_lost(Some(it.id), place)))
            },
        )
    }

    /// Visits the next messages, each with its partition. After an error, drop the fetcher.
    pub fn fetch(&mut self, mut visit: impl FnMut(u32, Message<'_>)) -> Result<(), Fallback> {
        let wait = if std::mem::take(&mut self.is_behind) { Duration::ZERO } else { self.wait };
        // Only the first partition of a round is sure to make progress, so the order rotates.
        rotate(&mut self.leaders);
        for Leader { socket, places, .. } in &mut self.leaders {
            rotate(places);
            socket.write_all(&request(&self.client_id, &self.topic, places, wait))?;
        }
        let (mut bytes, mut got_further) = (0, false);
        for Leader { socket, places, .. } in &mut self.leaders {
            let mut length = [0; 4];
            socket.read_exact(&mut length)?;
            let length = Some(u32::from_be_bytes(length) as usize).filter(|it| *it <= MAX_BYTES);
            let length = length.ok_or(Fallback::TooLarge)?;
            self.reply.resize(self.reply.len().max(length), 0);
            socket.read_exact(&mut self.reply[..length])?;
            for Fetched { partition, end, batches } in reply::partitions(&self.reply[..length])? {
                let (_, next) =
                    places.iter_mut().find(|place| place.0 == partition).ok_or(Damaged)?;
                let from = *next;
                reply::read_batches(batches, next, &mut self.unpacked, |message| {
                    if bytes >= ROUND_BYTES {
                        return ControlFlow::Break(());
                    }
                    bytes += message.value.len() + MESSAGE_BYTES;
                    visit(partition, message);
                    ControlFlow::Continue(())
                })?;
                got_further |= *next > from;
                self.is_behind |= !batches.is_empty() && *next < end;
            }
        }
        // Releases the memory that one huge batch took.
        for buffer in [&mut self.reply, &mut self.unpacked] {
            buffer.truncate(ROUND_BYTES / 2);
            buffer.shrink_to(ROUND_BYTES / 2);
        }
        // Batches that lead nowhere would be fetched for ever.
        (got_further || !self.is_behind).then_some(()).ok_or(Fallback::NoProgress)
    }
}

fn rotate<T>(all: &mut [T]) {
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
    // No replica; the wait; the minimum and maximum bytes to send.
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
