//! The tailer's copy of the node's sources: their ids, their notes, and which ones a file may continue.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Position;
use crate::cut::Remainder;
use crate::fingerprint::{Fingerprint, Mark, PrefixChecksums};

const NOTE_VERSION: u32 = 1;
/// What a 1 KiB note has left beside the longest list of prefix checksums.
const NOTE_PATH_BYTES: usize = 360;
/// A label should be whole, so a note that needs one may be longer.
const FIRST_PATH_BYTES: usize = 4096;

/// How a source begins: a hash of its bytes through its first record. Several may begin alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening {
    length: usize,
    /// Its low byte is the last byte of the record, so most openings are ruled out without hashing.
    hash: u64,
}

impl Opening {
    pub fn of(bytes: &[u8]) -> Self {
        let last = bytes.last().copied().unwrap_or(0);
        Self { length: bytes.len(), hash: xxh3_64(bytes) << 8 | u64::from(last) }
    }

    /// Reads `HASH-LENGTH`, which `.fFOLDER` and `.FORK` may follow.
    fn parse(text: &str) -> Option<Self> {
        let (hash, length) = text.split('.').next()?.split_once('-')?;
        let length = length.parse().ok().filter(|length| *length > 0)?;
        Some(Self { length, hash: u64::from_str_radix(hash, 16).ok()? })
    }
}

#[derive(Debug, Clone)]
pub struct Source {
    pub id: Arc<str>,
    pub end: Mark,
    pub prefixes: PrefixChecksums,
    pub remainder: Remainder,
    /// Where it was last read, as [`note_path`] gives it.
    pub path: String,
    /// Where it was first read, if that differs and a label needs it.
    first_path: Option<String>,
    /// Its note is missing or of a later version. To guess would risk counting it twice.
    pub opaque: bool,
}

/// What the tailer stores on the node with a position. Its JSON form must never change.
#[derive(Serialize, Deserialize)]
struct Note {
    v: u32,
    path: String,
    crc: u32,
    #[serde(rename = "ladder")]
    prefixes: String,
    #[serde(default, skip_serializing_if = "Remainder::is_none")]
    rest: Remainder,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first: Option<String>,
}

impl Source {
    pub fn new(id: Arc<str>, fingerprint: &Fingerprint, remainder: Remainder, path: &Path) -> Self {
        let (end, prefixes) = (fingerprint.end, fingerprint.prefixes.clone());
        Self {
            id,
            end,
            prefixes,
            remainder,
            path: note_path(path),
            first_path: None,
            opaque: false,
        }
    }

    /// The path for the labels of a file that is now at `path`, and continues `known` if any.
    pub fn first_path(known: Option<&Self>, path: &Path) -> String {
        let moved_from = known.map(|it| &it.path).filter(|last| **last != note_path(path));
        let earlier = known.and_then(|it| it.first_path.as_ref()).or(moved_from);
        earlier.cloned().unwrap_or_else(|| path_end(path, FIRST_PATH_BYTES))
    }

    pub fn remember_first_path(&mut self, first_path: &str) {
        self.first_path = (first_path != self.path).then(|| first_path.into());
    }

    fn from_position(position: Position) -> Self {
        let note = position.note.and_then(|note| serde_json::from_str::<Note>(&note).ok());
        let note = note.filter(|note| note.v == NOTE_VERSION);
        let prefixes = note.as_ref().and_then(|note| PrefixChecksums::from_hex(&note.prefixes));
        let (crc, remainder, path, first_path) =
            note.map(|note| (note.crc, note.rest, note.path, note.first)).unwrap_or_default();
        Self {
            id: position.source.into(),
            end: Mark { offset: position.offset, crc },
            opaque: prefixes.is_none(),
            prefixes: prefixes.unwrap_or_default(),
            remainder,
            path,
            first_path,
        }
    }

    pub fn note(&self) -> String {
        let note = Note {
            v: NOTE_VERSION,
            path: self.path.clone(),
            crc: self.end.crc,
            prefixes: self.prefixes.to_hex(),
            rest: self.remainder,
            first: self.first_path.clone(),
        };
        let json = serde_json::to_string(&note).expect("a note is plain data");
        // It travels in a header, so it must be ASCII.
        json.encode_utf16().fold(String::new(), |mut ascii, unit| {
            match unit {
                ..0x7f => ascii.push(char::from(unit as u8)),
                _ => write!(ascii, "\\u{unit:04x}").expect("a string takes any text"),
            }
            ascii
        })
    }
}

/// As much of a path's end as fits in a note.
pub fn note_path(path: &Path) -> String {
    path_end(path, NOTE_PATH_BYTES)
}

fn path_end(path: &Path, limit: usize) -> String {
    let path = path.to_string_lossy();
    let mut escaped_bytes = 0;
    let first_left_out = path.char_indices().rev().find(|(_, letter)| {
        escaped_bytes += match letter {
            '"' | '\\' => 2,
            ' '..='~' => 1,
            _ => 6 * letter.len_utf16(),
        };
        escaped_bytes > limit
    });
    match first_left_out {
        Some((at, letter)) => format!("...{}", &path[at + letter.len_utf8()..]),
        None => path.into_owned(),
    }
}

/// How the ids of one host's sources start: text that is safe in a header and in a URL's path.
pub fn id_prefix(host: &str) -> String {
    let safe = |byte: u8| match byte {
        b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("~{byte:02x}"),
    };
    host.bytes().map(safe).chain([":".to_owned()]).collect()
}

/// The part of an id that keeps a source to the files of one folder. It is empty for any folder.
#[derive(Clone, Default)]
pub struct Scope(String);

impl Scope {
    const MARK: &str = ".f";

    pub fn of(folder: &Path) -> Self {
        Self(format!("{}{:016x}", Self::MARK, xxh3_64(folder.as_os_str().as_encoded_bytes())))
    }

    /// A source from before the stream read paths may be any folder's.
    fn admits(&self, id: &str) -> bool {
        let own = id.rsplit(':').next().unwrap_or(id);
        own.contains(&self.0) || !own.contains(Self::MARK)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    Longer,
    MovedBack,
}

type IdsByHash = HashMap<u64, Vec<Arc<str>>>;

pub struct Sources {
    prefix: String,
    by_id: HashMap<Arc<str>, Source>,
    /// By the opening's length and last byte.
    by_opening: BTreeMap<(usize, u8), IdsByHash>,
    /// The source that moved last, of those that were last read at each path.
    by_path: HashMap<String, Arc<str>>,
}

impl Sources {
    pub fn new(host: &str) -> Self {
        let (by_id, by_opening, by_path) = Default::default();
        Self { prefix: id_prefix(host), by_id, by_opening, by_path }
    }

    /// Replaces all sources, and returns the most serious change to any that was known.
    pub fn replace(&mut self, positions: Vec<Position>) -> Change {
        let before = std::mem::take(&mut self.by_id);
        self.by_opening.clear();
        self.by_path.clear();
        positions.into_iter().for_each(|position| self.insert(Source::from_position(position)));
        let change = |old: &Source| match self.get(&old.id) {
            Some(new) if new.end == old.end => Change::None,
            Some(new)
                if new.end.offset > old.end.offset && new.prefixes.agrees_with(&old.prefixes) =>
            {
                Change::Longer
            }
            _ => Change::MovedBack,
        };
        before.values().map(change).max().unwrap_or(Change::None)
    }

    /// Other senders' sources are left out.
    pub fn insert(&mut self, source: Source) {
        let Some(opening) = source.id.strip_prefix(&self.prefix).and_then(Opening::parse) else {
            return;
        };
        let id = source.id.clone();
        self.by_path.insert(source.path.clone(), id.clone());
        if self.by_id.insert(id.clone(), source).is_none() {
            let alike = self.by_opening.entry((opening.length, opening.hash as u8)).or_default();
            alike.entry(opening.hash).or_default().push(id);
        }
    }

    pub fn get(&self, id: &str) -> Option<&Source> {
        self.by_id.get(id)
    }

    /// What the file at `path` last held, unless that has since been read under another name.
    pub fn last_at(&self, path: &Path) -> Option<&Arc<str>> {
        let path = note_path(path);
        self.by_path.get(&path).filter(|id| self.by_id[*id].path == path)
    }

    /// The sources that begin as this file does. Every known length is tried, and not just that of
    /// the file's first record: that record may have been taken unfinished, or found by other rules.
    pub fn candidates(&self, head: &[u8], scope: &Scope) -> Vec<&Source> {
        self.by_opening
            .range(..=(head.len(), u8::MAX))
            .filter(|((length, last), _)| head[length - 1] == *last)
            .filter_map(|((length, _), alike)| alike.get(&Opening::of(&head[..*length]).hash))
            .flatten()
            .filter(|id| scope.admits(id))
            .filter_map(|id| self.get(id))
            .collect()
    }

    pub fn start_alike(&self, one: &str, other: &str) -> bool {
        let opening = |id: &str| Opening::parse(id.strip_prefix(&self.prefix)?).map(|it| it.hash);
        opening(one) == opening(other)
    }

    /// Tailers that know the same sources choose the same id, so the node lets only one have it.
    pub fn unused_id(&self, opening: Opening, Scope(scope): &Scope) -> Arc<str> {
        let first = format!("{}{:016x}-{}{scope}", self.prefix, opening.hash, opening.length);
        let mut id = first.clone();
        let mut fork = 0;
        while self.by_id.contains_key(id.as_str()) {
            fork += 1;
            id = format!("{first}.{fork}");
        }
        id.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_id_and_note_never_change() {
        let mut fingerprint = Fingerprint::default();
        fingerprint.extend(b"one\ntw");
        let id = Sources::new("web 1").unused_id(Opening::of(b"one\n"), &Scope::default());
        let source = Source::new(id, &fingerprint, Remainder::Unwanted, Path::new("/logs/é.log"));
        assert_eq!(&*source.id, "web~201:eaafaffddac41e0a-4");
        assert_eq!(
            source.note(),
            r#"{"v":1,"path":"/logs/\u00e9.log","crc":3930001290,"ladder":"f817a89f","rest":"unwanted"}"#
        );
    }

    #[test]
    fn the_longest_note_fits_and_reads_back() {
        let mut fingerprint = Fingerprint::default();
        fingerprint.prefixes = PrefixChecksums::from_hex(&"feedbeef".repeat(72)).unwrap();
        fingerprint.end.crc = u32::MAX;
        for letter in ["a", "\"", "\n", "\u{7f}", "é", "🐈"] {
            let path = letter.repeat(2000);
            let source =
                Source::new("id".into(), &fingerprint, Remainder::Unwanted, Path::new(&path));
            let note = source.note();
            assert!(note.len() <= 1024 && note.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            let read = Source::from_position(Position {
                source: "id".into(),
                offset: 0,
                note: Some(note),
            });
            assert_eq!((read.path, read.end, read.opaque), (source.path, source.end, false));
        }
    }
}
