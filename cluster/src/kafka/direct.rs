//! A fast path for reading topics: Fetch requests of our own, whose replies are read in place.
//!
//! librdkafka allocates, queues and locks for every message, which costs about as much as all else that
//! a node does with a log line (docs/cluster.md has the figures). This path takes only the usual case:
//! no TLS or SASL, no transactions, and no errors. At anything else it gives up, and librdkafka reads on.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::ControlFlow;
use std::time::Duration;

use rdkafka::consumer::Consumer;

use super::batch::{self, Cursor, MOST_BYTES};
use super::{Kafka, QUICK_TIMEOUT, SLOW_TIMEOUT};

const FETCH: i16 = 1;
/// The first version with zstd, from Kafka 2.1.
const FETCH_VERSION: i16 = 10;
const READ_COMMITTED: u8 = 1;
/// The broker answers once it has this much, or has waited long enough.
const REPLY_BYTES: i32 = 1 << 20;
/// Of messages in one round, once unpacked. What else a reply has is fetched again.
const ROUND_BYTES: usize = 8 << 20;

pub struct DirectFetcher {
    topic: String,
    wait: Duration,
    leaders: Vec<Leader>,
    reply: Vec<u8>,
    unpacked: Vec<u8>,
}

struct Leader {
    socket: TcpStream,
    /// Each partition, and the offset that comes next.
    places: Vec<(u32, u64)>,
}

impl DirectFetcher {
    pub fn connect(
        kafka: &Kafka,
        topic: &str,
        places: &[(u32, u64)],
        wait: Duration,
    ) -> Option<Self> {
        let is = |name: &str, usual: &str| {
            kafka.config.properties.get(name).is_none_or(|it| it.eq_ignore_ascii_case(usual))
        };
        if !is("security.protocol", "plaintext") || !is("isolation.level", "read_committed") {
            return None;
        }
        let metadata = kafka.asker.fetch_metadata(Some(topic), QUICK_TIMEOUT).ok()?;
        let (partitions, mut by_leader) =
            (metadata.topics().first()?.partitions(), BTreeMap::new());
        for place in places {
            let leader = partitions.iter().find(|it| it.id() as u32 == place.0)?.leader();
            by_leader.entry(leader).or_insert_with(Vec::new).push(*place);
        }
        let leaders = by_leader.into_iter().map(|(id, places)| {
            let broker = metadata.brokers().iter().find(|broker| broker.id() == id)?;
            let mut addresses = (broker.host(), broker.port() as u16).to_socket_addrs().ok()?;
            let socket =
                addresses.find_map(|it| TcpStream::connect_timeout(&it, QUICK_TIMEOUT).ok())?;
            socket.set_read_timeout(Some(SLOW_TIMEOUT)).ok()?;
            socket.set_write_timeout(Some(SLOW_TIMEOUT)).ok()?;
            Some(Leader { socket, places })
        });
        let leaders = leaders.collect::<Option<_>>()?;
        Some(Self { topic: topic.into(), wait, leaders, reply: Vec::new(), unpacked: Vec::new() })
    }

    /// Visits the next messages, each with its partition and offset. `None` once it has given up.
    pub fn fetch(&mut self, mut visit: impl FnMut(u32, u64, &[u8])) -> Option<()> {
        // Whatever comes first in a round is sure to get further, so each takes its turn there.
        self.leaders.rotate_left(1);
        for leader in &mut self.leaders {
            leader.places.rotate_left(1);
            leader.socket.write_all(&request(&self.topic, &leader.places, self.wait)).ok()?;
        }
        let mut bytes = 0;
        for Leader { socket, places } in &mut self.leaders {
            let mut length = [0; 4];
            socket.read_exact(&mut length).ok()?;
            let length =
                Some(u32::from_be_bytes(length) as usize).filter(|it| *it <= MOST_BYTES)?;
            self.reply.resize(self.reply.len().max(length), 0);
            socket.read_exact(&mut self.reply[..length]).ok()?;
            for (partition, batches) in read_reply(&self.reply[..length])? {
                let (_, next) = places.iter_mut().find(|place| place.0 == partition)?;
                batch::read(batches, next, &mut self.unpacked, |offset, value| {
                    if bytes >= ROUND_BYTES {
                        return ControlFlow::Break(());
                    }
                    bytes += value.len() + 1;
                    visit(partition, offset, value);
                    ControlFlow::Continue(())
                })?;
            }
        }
        Some(())
    }
}

fn request(topic: &str, places: &[(u32, u64)], wait: Duration) -> Vec<u8> {
    const NONE: i32 = -1;
    let ints = |values: &[i32]| Vec::from_iter(values.iter().flat_map(|it| it.to_be_bytes()));
    let text = |text: &str| [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat();
    let mut bytes = [FETCH.to_be_bytes(), FETCH_VERSION.to_be_bytes()].concat();
    // The correlation id and the client.
    bytes.extend(ints(&[0]).into_iter().chain(text("cougar")));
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

/// Each partition's record batches.
fn read_reply(reply: &[u8]) -> Option<Vec<(u32, &[u8])>> {
    let mut reply = Cursor(reply);
    let (_correlation_and_throttle, error) = (reply.take(8)?, reply.int::<2>()?);
    let (_session, topics, name_bytes) = (reply.take(4)?, reply.int::<4>()?, reply.int::<2>()?);
    reply.take(name_bytes).filter(|_| error == 0 && topics == 1)?;
    let partitions = (0..reply.int::<4>()?).map(|_| {
        let (partition, error) = (reply.int::<4>()?, reply.int::<2>()?);
        let (_watermarks, aborted) = (reply.take(24)?, reply.int::<4>()?);
        let length = reply.int::<4>().filter(|_| error == 0 && aborted <= 0)?;
        Some((partition as u32, reply.take(length.max(0))?))
    });
    partitions.collect()
}
