//! What a reader knows of one of a topic's partitions, and the messages that it has yet to deliver. No I/O.
//!
//! An offset does not name a message for good: a topic that is made again, or a leader that lacks the
//! latest messages, uses it for another. So the position is stored with a fingerprint of the last message,
//! which a reader fetches again whenever it starts. Leader epochs could not do that, since a new topic
//! repeats them too.

use cougar_ingest::format::Encoding;
use cougar_ingest::record::Position;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kafka::Message;

#[derive(Default)]
pub struct TopicPartition {
    /// The next offset to read, as the stream's ledger has it.
    pub position: u64,
    /// Whether the ledger has a position for it at all.
    pub is_known: bool,
    pub note: Note,
    /// Where the partition was last seen to start and to end.
    pub start: u64,
    pub size: u64,
    /// The messages after the position, in UTF-8, each ending in a line break.
    pub body: Vec<u8>,
    pub ends: Vec<MessageEnd>,
    /// The offset of the last message that was counted now holds another.
    pub is_rewritten: bool,
}

/// Stored with the position, as JSON.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// The offset and fingerprint of the last message that was counted.
    pub last: Option<(u64, u64)>,
    /// The ledger has been told that the partition ends before the position.
    pub cut_short: bool,
}

#[derive(Clone, Copy)]
pub struct MessageEnd {
    /// Where it ends in the body.
    pub byte: usize,
    pub offset: u64,
    millis: i64,
}

impl Note {
    /// For a position after the message that has this text.
    pub fn after(end: MessageEnd, text: &[u8]) -> Self {
        let fingerprint = xxh3_64_with_seed(text, end.millis as u64);
        Self { last: Some((end.offset, fingerprint)), cut_short: false }
    }
}

impl TopicPartition {
    pub fn new(known: Option<Position>) -> Self {
        let Some(Position { offset, note, .. }) = known else { return Self::default() };
        let note = note.and_then(|note| serde_json::from_str(&note).ok()).unwrap_or_default();
        Self { position: offset, is_known: true, note, ..Self::default() }
    }

    /// Nothing can be read of it until it has grown back, or its source has been deleted.
    pub fn is_cut_short(&self) -> bool {
        self.position > self.size
    }

    /// Where to start fetching: at the last message that was counted, unless Kafka has dropped it.
    pub fn first_offset(&self) -> u64 {
        let last = self.note.last.map(|(offset, _)| offset);
        last.filter(|offset| (self.start..self.position).contains(offset)).unwrap_or(self.position)
    }

    /// A tombstone becomes a blank line, which is skipped.
    pub fn add(&mut self, Message { offset, millis, value }: Message<'_>) {
        let from = self.body.len();
        // A byte-order mark speaks for its own message alone.
        match Encoding::of(value) {
            Encoding::Utf8 => {
                self.body.extend_from_slice(value.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(value))
            }
            utf16 => self.body.extend_from_slice(utf16.decode(&value[2..]).as_bytes()),
        }
        if !self.body[from..].ends_with(b"\n") {
            self.body.push(b'\n');
        }
        let end = MessageEnd { byte: self.body.len(), offset, millis };
        if offset >= self.position {
            return self.ends.push(end);
        }
        if self.note.last.is_some_and(|(last, _)| last == offset) {
            self.is_rewritten = Note::after(end, &self.body[from..]).last != self.note.last;
        }
        self.body.truncate(from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The note is stored, so neither its names nor the fingerprint may change.
    #[test]
    fn a_stored_note_knows_its_message_by_text_and_time() {
        let note = Some(r#"{"last":[6,15668465664458066680],"cut_short":true}"#.into());
        let mut source = TopicPartition::new(Some(Position { offset: 9, note, ..<_>::default() }));
        assert!(source.note.cut_short && source.first_offset() == 6);
        for (millis, value, is_other) in [(1, b"a", false), (2, b"a", true), (1, b"b", true)] {
            source.add(Message { offset: 6, millis, value });
            assert_eq!((source.is_rewritten, &source.body[..]), (is_other, &[][..]));
        }
        source.start = 7;
        assert_eq!(source.first_offset(), 9);
    }
}
