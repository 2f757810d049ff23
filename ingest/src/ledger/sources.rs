//! The positions of a stream's sources. They are kept for ever, and nearly all belong to finished files.
//!
//! Those that have lately moved are in a map. The rest are packed into chunks, which clones share and a
//! checkpoint stores once. A source that moves leaves its chunk, so finished ones end up by themselves.
//!
//! ```text
//! chunk    = (id:bytes position:bytes)*
//! position = offset:varint updated_micros:signed has:byte size:varint? note:bytes? decoder_state:bytes?
//! ```

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cougar_sql::codec::{Corrupt, Put, Reader};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::parse_topic_source;
use crate::record::Position;

/// A chunk is closed at this size, which is about what a checkpoint writes again for one change.
const CHUNK_BYTES: usize = 32 << 10;
const MAX_RECENT_BYTES: usize = 256 << 10;
/// What a source takes beyond its text: in the map, and in the index.
const RECENT_OVERHEAD_BYTES: usize = 256;
const INDEX_OVERHEAD_BYTES: usize = 12;
/// The index is in parts, so that a change copies little of what a clone shares.
const INDEX_PARTS: usize = 256;

/// In version 1 it serializes as a map from id to position. In version 2 it is a list of summaries: see
/// [`chunks`](Self::chunks) and [`load`](Self::load). A source is either recent or packed, never both.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    recent: Arc<BTreeMap<String, Position>>,
    recent_bytes: usize,
    packed: Arc<Packed>,
    keeps_version_1: bool,
}

#[derive(Debug, Clone, Default)]
struct Packed {
    /// By a number of their own, oldest first.
    chunks: BTreeMap<u32, Arc<Chunk>>,
    /// Each part is sorted. An entry is 32 bits of an id's hash, then the number of its chunk.
    index: Vec<Arc<Vec<u64>>>,
    sources: usize,
    bytes: usize,
}

#[derive(Debug, Clone, Default)]
struct Chunk {
    bytes: Vec<u8>,
    summary: OnceLock<Summary>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Summary {
    /// Of the chunk's bytes, which it names.
    hash: u64,
    sources: u32,
    lag: u64,
    topic_lag: u64,
}

/// One source in a chunk.
struct Entry<'a> {
    id: &'a [u8],
    position: &'a [u8],
    range: Range<usize>,
}

impl Sources {
    pub fn len(&self) -> usize {
        self.recent.len() + self.packed.sources
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, id: &str) -> Option<Position> {
        self.recent.get(id).cloned().or_else(|| Some(self.packed.find(id)?.1.unpack().1))
    }

    pub fn offset(&self, id: &str) -> Option<u64> {
        match self.recent.get(id) {
            Some(position) => Some(position.offset),
            None => Reader::new(self.packed.find(id)?.1.position).varint().ok(),
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (String, Position)> {
        let packed = self.packed.chunks.values().flat_map(|chunk| chunk.entries());
        let recent = self.recent.iter().map(|(id, position)| (id.clone(), position.clone()));
        recent.chain(packed.map(|entry| entry.unpack()))
    }

    /// How far behind they are together.
    pub fn lag(&self) -> u64 {
        let packed = self.packed.chunks.values().map(|chunk| chunk.summary().lag);
        packed.fold(total_lag(self.recent.values()), u64::saturating_add)
    }

    /// The part of [`lag`](Self::lag) that is of a topic's partitions.
    pub fn topic_lag(&self) -> u64 {
        let packed = self.packed.chunks.values().map(|chunk| chunk.summary().topic_lag);
        packed.fold(topic_lag(self.recent.iter()), u64::saturating_add)
    }

    pub fn heap_bytes(&self) -> usize {
        self.recent_bytes + self.packed.bytes + self.packed.sources * INDEX_OVERHEAD_BYTES
    }

    pub(super) fn insert(&mut self, id: String, position: Position) {
        self.remove(&id);
        self.add_recent(id, position);
        if self.recent_bytes > MAX_RECENT_BYTES {
            self.pack();
        }
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, id: &str) -> bool {
        if let Some(position) = Arc::make_mut(&mut self.recent).remove(id) {
            self.recent_bytes -= recent_bytes(id, &position);
            return true;
        }
        let Some((number, Entry { range, .. })) = self.packed.find(id) else { return false };
        for (id, position) in Arc::make_mut(&mut self.packed).remove(id, number, range) {
            self.add_recent(id, position);
        }
        true
    }

    fn add_recent(&mut self, id: String, position: Position) {
        self.recent_bytes += recent_bytes(&id, &position);
        Arc::make_mut(&mut self.recent).insert(id, position);
    }

    /// Moves the recent ones into chunks, as version 2 needs.
    pub fn pack(&mut self) {
        self.recent_bytes = 0;
        for (id, position) in std::mem::take(&mut self.recent).iter() {
            Arc::make_mut(&mut self.packed).push(id, position);
        }
    }

    /// Has it serialize whole, as the first release reads it.
    pub fn keep_version_1(&mut self) {
        self.keeps_version_1 = true;
    }

    fn is_version_2(&self) -> bool {
        !self.keeps_version_1 && self.recent.is_empty() && !self.packed.chunks.is_empty()
    }

    /// What has to be stored beside its serialized form: each chunk's hash and bytes.
    pub fn chunks(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let chunks = self.packed.chunks.values().filter(|_| self.is_version_2());
        chunks.map(|chunk| (chunk.summary().hash, &chunk.bytes[..]))
    }

    /// Fills in the chunks after deserializing, by their hashes. Until then it knows only its length
    /// and lag.
    pub fn load<E: From<Corrupt>>(
        &mut self,
        mut read: impl FnMut(u64) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let Packed { chunks, index, bytes, .. } = Arc::make_mut(&mut self.packed);
        for (number, chunk) in chunks.iter_mut().filter(|(_, chunk)| chunk.bytes.is_empty()) {
            let (hash, chunk) = (chunk.summary().hash, Arc::make_mut(chunk));
            chunk.bytes = read(hash)?;
            if xxh3_64(&chunk.bytes) != hash {
                return Err(Corrupt("a blob of positions is not the one that is named").into());
            }
            *bytes += chunk.bytes.len();
            for entry in chunk.entries() {
                let (part, key) = index_entry(index, entry.id, *number);
                part.push(key);
            }
        }
        index.iter_mut().for_each(|part| Arc::make_mut(part).sort_unstable());
        Ok(())
    }
}

fn total_lag<'a>(positions: impl Iterator<Item = &'a Position>) -> u64 {
    positions.filter_map(Position::lag).fold(0, u64::saturating_add)
}

fn topic_lag<'a>(sources: impl Iterator<Item = (&'a String, &'a Position)>) -> u64 {
    total_lag(sources.filter_map(|(id, position)| parse_topic_source(id).and(Some(position))))
}

fn recent_bytes(id: &str, Position { note, decoder_state, .. }: &Position) -> usize {
    let texts = note.iter().chain(decoder_state).map(String::len);
    RECENT_OVERHEAD_BYTES + id.len() + texts.sum::<usize>()
}

/// The part of the index for `id`, and its entry there if it is in chunk 0.
fn index_place(id: &[u8]) -> (usize, u64) {
    let hash = xxh3_64(id);
    (hash as usize % INDEX_PARTS, hash >> 32 << 32)
}

fn index_entry<'a>(
    index: &'a mut Vec<Arc<Vec<u64>>>,
    id: &[u8],
    chunk: u32,
) -> (&'a mut Vec<u64>, u64) {
    if index.is_empty() {
        index.resize(INDEX_PARTS, Arc::default());
    }
    let (part, key) = index_place(id);
    (Arc::make_mut(&mut index[part]), key | u64::from(chunk))
}

impl Packed {
    /// With the number of its chunk.
    fn find(&self, id: &str) -> Option<(u32, Entry<'_>)> {
        let (part, first) = index_place(id.as_bytes());
        let keys = self.index.get(part)?;
        let from = keys.partition_point(|key| *key < first);
        keys[from..].iter().take_while(|key| *key >> 32 == first >> 32).find_map(|key| {
            let mut entries = self.chunks[&(*key as u32)].entries();
            Some((*key as u32, entries.find(|entry| entry.id == id.as_bytes())?))
        })
    }

    fn push(&mut self, id: &str, position: &Position) {
        let number = self
            .chunks
            .last_key_value()
            .map_or(0, |(number, last)| number + u32::from(last.bytes.len() >= CHUNK_BYTES));
        let bytes = Chunk::edit(self.chunks.entry(number).or_default());
        let length = bytes.len();
        bytes.put_bytes(id.as_bytes());
        bytes.put_bytes(&encode(position));
        if bytes.len() >= CHUNK_BYTES {
            bytes.shrink_to_fit();
        }
        (self.sources, self.bytes) = (self.sources + 1, self.bytes + bytes.len() - length);
        let (part, key) = index_entry(&mut self.index, id.as_bytes(), number);
        part.insert(part.partition_point(|other| *other < key), key);
    }

    /// If that leaves little of a closed chunk, the rest is taken out too and returned, so that chunks
    /// stay few.
    fn remove(&mut self, id: &str, number: u32, range: Range<usize>) -> Vec<(String, Position)> {
        let Some(mut chunk) = self.chunks.remove(&number) else { return Vec::new() };
        self.uncount(id, number, range.len());
        let bytes = Chunk::edit(&mut chunk);
        bytes.drain(range);
        bytes.shrink_to_fit();
        let is_closed = self.chunks.range(number..).next().is_some();
        if bytes.len() > if is_closed { CHUNK_BYTES / 4 } else { 0 } {
            self.chunks.insert(number, chunk);
            return Vec::new();
        }
        let rest = chunk.entries().map(|entry| {
            let (id, position) = entry.unpack();
            self.uncount(&id, number, entry.range.len());
            (id, position)
        });
        rest.collect()
    }

    fn uncount(&mut self, id: &str, number: u32, bytes: usize) {
        (self.sources, self.bytes) = (self.sources - 1, self.bytes - bytes);
        let (part, key) = index_entry(&mut self.index, id.as_bytes(), number);
        part.remove(part.partition_point(|other| *other < key));
    }
}

impl Chunk {
    fn edit(chunk: &mut Arc<Self>) -> &mut Vec<u8> {
        let Self { bytes, summary } = Arc::make_mut(chunk);
        summary.take();
        bytes
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut reader = Reader::new(&self.bytes);
        std::iter::from_fn(move || {
            let start = self.bytes.len() - reader.rest().len();
            let (id, position) = (reader.bytes().ok()?, reader.bytes().ok()?);
            Some(Entry { id, position, range: start..self.bytes.len() - reader.rest().len() })
        })
    }

    fn summary(&self) -> Summary {
        *self.summary.get_or_init(|| {
            let all = BTreeMap::from_iter(self.entries().map(|entry| entry.unpack()));
            let (lag, topic_lag) = (total_lag(all.values()), topic_lag(all.iter()));
            Summary { hash: xxh3_64(&self.bytes), sources: all.len() as u32, lag, topic_lag }
        })
    }
}

impl Entry<'_> {
    fn unpack(&self) -> (String, Position) {
        let position = decode(self.position).expect("a chunk's hash shows that it is as written");
        (String::from_utf8_lossy(self.id).into(), position)
    }
}

fn encode(Position { offset, size, note, decoder_state, updated_micros }: &Position) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_varint(*offset);
    out.put_signed(*updated_micros);
    let has = [size.is_some(), note.is_some(), decoder_state.is_some()];
    out.push(has.into_iter().rfold(0, |bits, bit| bits << 1 | u8::from(bit)));
    size.iter().for_each(|size| out.put_varint(*size));
    note.iter().chain(decoder_state).for_each(|text| out.put_bytes(text.as_bytes()));
    out
}

fn decode(bytes: &[u8]) -> Result<Position, Corrupt> {
    let mut reader = Reader::new(bytes);
    let (offset, updated_micros, has) = (reader.varint()?, reader.signed()?, reader.byte()?);
    let size = (has & 1 != 0).then(|| reader.varint()).transpose()?;
    let mut text = |bit: u8| (has & bit != 0).then(|| reader.text().map(String::from)).transpose();
    Ok(Position { offset, size, note: text(2)?, decoder_state: text(4)?, updated_micros })
}

impl Serialize for Sources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.is_version_2() {
            true => serializer.collect_seq(self.packed.chunks.values().map(|it| it.summary())),
            false => serializer.collect_map(self.iter()),
        }
    }
}

impl<'de> Deserialize<'de> for Sources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherVersion)
    }
}

struct EitherVersion;

impl<'de> Visitor<'de> for EitherVersion {
    type Value = Sources;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("positions by source, or a list of chunks")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Sources, A::Error> {
        let mut sources = Sources::default();
        while let Some((id, position)) = map.next_entry()? {
            sources.insert(id, position);
        }
        Ok(sources)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Sources, A::Error> {
        let mut packed = Packed::default();
        while let Some(summary) = list.next_element::<Summary>()? {
            let chunk = Chunk { bytes: Vec::new(), summary: summary.into() };
            packed.chunks.insert(packed.chunks.len() as u32, chunk.into());
            packed.sources += summary.sources as usize;
        }
        Ok(Sources { packed: packed.into(), ..Sources::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored_and_loaded(sources: &Sources) -> Sources {
        let blobs = BTreeMap::from_iter(sources.chunks());
        let mut loaded: Sources =
            serde_json::from_slice(&serde_json::to_vec(sources).unwrap()).unwrap();
        assert_eq!((loaded.len(), loaded.lag()), (sources.len(), sources.lag()));
        loaded.load(|hash| Ok::<_, Corrupt>(blobs[&hash].to_vec())).unwrap();
        loaded
    }

    #[test]
    fn it_is_a_map_through_packing_cloning_and_storing_in_either_version() {
        for seed in 0..6 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut sources, mut model) = (Sources::default(), BTreeMap::new());
            let mut earlier = (sources.clone(), model.clone());
            for step in 1..=3_000 {
                let number = random.u32(..50 << seed);
                let id = format!("{}/{number}", ["kafka:t", "é"][number as usize % 2]);
                assert_eq!(sources.get(&id).as_ref(), model.get(&id), "seed {seed}");
                assert_eq!(sources.offset(&id), model.get(&id).map(|it| it.offset));
                if random.u8(..5) == 0 {
                    assert_eq!(sources.remove(&id), model.remove(&id).is_some());
                } else {
                    let position = Position {
                        offset: random.u64(..) >> random.u32(..64),
                        size: random.bool().then(|| random.u64(..1 << 40)),
                        note: random.bool().then(|| "n".repeat(random.usize(..3_000))),
                        decoder_state: random.bool().then(String::new),
                        updated_micros: random.i64(..),
                    };
                    model.insert(id.clone(), position.clone());
                    sources.insert(id, position);
                }
                if step % 500 == 0 {
                    sources.pack();
                    let (mut saved, saved_model) =
                        std::mem::replace(&mut earlier, (sources.clone(), model.clone()));
                    saved.keep_version_1();
                    assert!(BTreeMap::from_iter(stored_and_loaded(&saved).iter()) == saved_model);
                    let chunks = sources.chunks().map(|(_, bytes)| bytes.len());
                    assert_eq!(chunks.sum::<usize>(), sources.packed.bytes);
                    assert!(sources.chunks().count() <= sources.packed.bytes * 4 / CHUNK_BYTES + 1);
                    sources = stored_and_loaded(&sources);
                    let lag = model.values().filter_map(Position::lag).sum();
                    assert_eq!((sources.len(), sources.lag()), (model.len(), lag));
                    let of_topic = model.iter().filter(|(id, _)| id.starts_with("kafka:"));
                    let lag: u64 = of_topic.filter_map(|(_, position)| position.lag()).sum();
                    assert_eq!(sources.topic_lag(), lag);
                }
            }
        }
    }
}
