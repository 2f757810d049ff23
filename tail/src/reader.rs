//! One turn of one file: find its place among the sources, then cut its next body.
//!
//! A file can be truncated and written again between any two reads. So bytes are used only if,
//! after they were read, the file still has its old start and the old bytes before them.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cougar_ingest::format::{Compression, Decoder, is_tar};

use crate::archive::{Archive, Survey};
use crate::content::{Content, Plain};
use crate::cut::{Beyond, Cut, Remainder, cut};
use crate::disk::{HEAD_BYTES, Stamp};
use crate::fingerprint::{Fingerprint, Mark};
use crate::search::{Finding, Search};
use crate::sources::{Opening, Scope, Source, Sources, note_path};
use crate::timeouts::{ROTATED_SETTLE_AFTER, WHOLE_AFTER};
use crate::{Limits, Parcel, compression, labels};

/// A source, and an offset in it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub source: Arc<str>,
    pub offset: u64,
}

/// Why a file has nothing to send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wait {
    CaughtUp,
    /// It ends in a record that may be unfinished, or may be taken once it has been still for `patience`.
    LastLine {
        place: Place,
        bytes: u64,
        patience: Option<Duration>,
    },
    /// It has taken the name of this source's file, whose last lines go first.
    Succeeds(Arc<str>),
    /// It ends before this source's position, and no prefix checksum covers its last bytes.
    Behind(Arc<str>),
    /// It is a truncated archive.
    CutShort,
    /// No pattern names it, and it continues no source.
    Stranger,
    /// It is not where it was last seen. The next scan will tell.
    Misplaced,
    Failed {
        reason: String,
        retry: bool,
    },
}

#[derive(PartialEq)]
pub enum Comparison {
    Same,
    Different,
    /// The file that was to be compared with has changed meanwhile.
    Unknown,
}

pub enum Turn {
    Send(Box<Shipment>),
    /// It needs another turn to read further.
    Again,
    Rest(Wait),
}

pub struct Shipment {
    pub parcel: Parcel,
    /// What the source and the file's fingerprint become if the parcel counts.
    pub source: Source,
    pub fingerprint: Fingerprint,
    pub lines_before: u64,
    /// What the file waits for then, unless it has more to send.
    pub then: Option<Wait>,
}

pub struct Context<'a> {
    pub decoder: &'a Decoder,
    pub sources: &'a Sources,
    pub limits: Limits,
    pub path: &'a Path,
    pub scope: &'a Scope,
    /// Whether the file may start a source.
    pub wanted: bool,
    pub may_be_export: bool,
    /// Permission to send an unfinished record that starts here.
    pub finish: Option<&'a Place>,
    /// A buffer to read into.
    pub spare: &'a Cell<Vec<u8>>,
}

#[derive(Default)]
pub struct FileReader {
    pub search: Search,
    form: Form,
}

/// What is kept of a file between turns.
#[derive(Default)]
enum Form {
    #[default]
    Unknown,
    Plain {
        start: u64,
        head: Mark,
    },
    Archive {
        kind: Compression,
        stamp: Stamp,
        survey: Option<Survey>,
        /// Only while the file is being worked through.
        open: Option<Box<Archive>>,
        /// The source that the gzip trailer matches, in which case the whole archive has been sent.
        whole: Option<Place>,
    },
}

impl FileReader {
    pub fn turn(&mut self, file: &Arc<File>, stamp: Stamp, context: &Context) -> io::Result<Turn> {
        let mut content = self.open(file, stamp)?;
        if is_tar(content.head()) {
            return Err(io::Error::other("it is a tar archive; unpack it, or leave it out"));
        }
        let turn = match self.survey(&mut content, context)? {
            Some(turn) => turn,
            None => self.advance(&mut content, context)?,
        };
        if let (Content::Archive(archive), Form::Archive { open, .. }) = (content, &mut self.form) {
            *open = Some(archive);
        }
        Ok(turn)
    }

    /// Frees what is needed only between turns that follow each other. Says whether the file has
    /// changed since the archive that those turns read.
    pub fn pause(&mut self, present: Stamp) -> bool {
        let Form::Archive { open, stamp, .. } = &mut self.form else { return false };
        open.take().is_some() && *stamp != present
    }

    pub fn is_archive(&self) -> bool {
        matches!(self.form, Form::Archive { .. })
    }

    /// About how much of the file on disk has been dealt with.
    pub fn disk_offset(&self) -> u64 {
        match &self.form {
            Form::Plain { start, .. } => start + self.search.fingerprint.end.offset,
            // An archive is inflated twice: to survey it, and to send it.
            Form::Archive { open: Some(archive), survey, stamp, .. } => {
                (archive.disk_offset() + survey.map_or(0, |_| stamp.size)) / 2
            }
            _ => 0,
        }
    }

    /// A source, and how many of its bytes the file is known to hold.
    pub fn holds(&self) -> Option<(&Arc<str>, u64)> {
        match &self.form {
            Form::Archive { whole: Some(place), .. } => Some((&place.source, place.offset)),
            _ => self.search.holds(),
        }
    }

    fn open(&mut self, file: &Arc<File>, present: Stamp) -> io::Result<Content> {
        match &mut self.form {
            Form::Archive { kind, open, stamp, survey, .. } => {
                if let Some(archive) = open.take() {
                    return Ok(Content::Archive(archive));
                } else if *stamp == present {
                    return Ok(Content::Archive(
                        Archive::open(file.clone(), *kind, stamp.size, *survey)?.into(),
                    ));
                }
            }
            Form::Plain { start, head } => {
                let content =
                    Content::Plain(Plain::open(file.clone(), present.size, Some(*start))?);
                let old_head = content.head().get(..head.offset as usize);
                if old_head.is_some_and(|bytes| Mark::default().after(bytes) == *head) {
                    *head = head.after(&content.head()[head.offset as usize..]);
                    return Ok(content);
                }
            }
            Form::Unknown => {}
        }
        *self = Self::default();
        if let Some(kind) = compression::of_file(file)? {
            self.form =
                Form::Archive { kind, stamp: present, survey: None, open: None, whole: None };
            return Ok(Content::Archive(
                Archive::open(file.clone(), kind, present.size, None)?.into(),
            ));
        }
        let plain = Plain::open(file.clone(), present.size, None)?;
        let start = plain.start;
        let content = Content::Plain(plain);
        // A shorter file may yet turn out to start with a magic number.
        if content.head().len() >= Compression::MAGIC_BYTES {
            self.form = Form::Plain { start, head: Mark::default().after(content.head()) };
        }
        Ok(content)
    }

    /// Ends the turn early if the file needs no search, or is an archive that is not yet verified.
    fn survey(&mut self, content: &mut Content, context: &Context) -> io::Result<Option<Turn>> {
        if !context.wanted && context.sources.candidates(content.head(), context.scope).is_empty() {
            return Ok(Some(Turn::Rest(Wait::Stranger)));
        }
        let (Content::Archive(archive), Form::Archive { survey, whole, .. }) =
            (content, &mut self.form)
        else {
            return Ok(None);
        };
        let candidates = context.sources.candidates(archive.head(), context.scope);
        *whole = archive.ends_at(candidates.iter().map(|source| source.end))?.map(|index| Place {
            source: candidates[index].id.clone(),
            offset: candidates[index].end.offset,
        });
        if whole.is_some() {
            return Ok(Some(Turn::Rest(Wait::CaughtUp)));
        }
        *survey = archive.survey(context.limits.body_bytes)?;
        Ok(survey.is_none().then_some(Turn::Again))
    }

    fn advance(&mut self, content: &mut Content, context: &Context) -> io::Result<Turn> {
        let mut budget = context.limits.body_bytes;
        let source = loop {
            let here = self.search.fingerprint.end.offset;
            if here > content.length() {
                return Ok(self.start_over());
            }
            match self.search.find(context.sources, context.scope, content.head(), content.length())
            {
                Finding::At(source) => break Some(source),
                Finding::New if context.wanted => break None,
                Finding::New => return Ok(Turn::Rest(Wait::Stranger)),
                Finding::ReadTo(_) if budget == 0 => return Ok(Turn::Again),
                Finding::ReadTo(offset) => {
                    let limit =
                        (offset - self.search.fingerprint.end.offset).min(budget as u64) as usize;
                    let Some(bytes) = self.read(content, limit, context)? else {
                        return Ok(self.start_over());
                    };
                    self.search.fingerprint.extend(&bytes);
                    context.spare.set(bytes);
                    budget -= limit;
                }
                Finding::Behind(source) => {
                    let fingerprint = &self.search.fingerprint;
                    let wait = match fingerprint.end == fingerprint.last_prefix {
                        true => Wait::CaughtUp,
                        false => Wait::Behind(source.id.clone()),
                    };
                    let intact = self.intact(content)?;
                    return Ok(if intact { Turn::Rest(wait) } else { self.start_over() });
                }
                Finding::Opaque(source) => {
                    return Err(io::Error::other(format!(
                        "its source {} has a note that this version cannot read; upgrade cougar, \
                         or delete that source to count the file again",
                        source.id
                    )));
                }
            }
        };
        self.next_body(content, source, context)
    }

    fn next_body(
        &mut self,
        content: &mut Content,
        source: Option<&Source>,
        context: &Context,
    ) -> io::Result<Turn> {
        let Context { decoder, sources, limits, .. } = *context;
        let (head, offset) = (content.head(), self.search.fingerprint.end.offset);
        let (id, has_record) = match source {
            Some(source) => (source.id.clone(), true),
            None => {
                let end = decoder.first_record_end(head);
                let opening = Opening::of(&head[..end.unwrap_or(head.len())]);
                (
                    sources.unused_id(opening, context.scope),
                    end.is_some() || head.len() == HEAD_BYTES,
                )
            }
        };
        let place = Place { source: id, offset };
        let finish = context.finish == Some(&place);
        let remainder = source.map_or(Remainder::None, |source| source.remainder);
        let (left, mut patience) = (content.length() - offset, None);
        let patience_with = |content: &Content, rest: &[u8]| {
            // A writer's buffer is flushed in whole blocks, wherever in a row that falls.
            let is_saved =
                (offset == 0 || context.may_be_export) && !content.length().is_multiple_of(4096);
            let patience = match rest.ends_with(b"\n") {
                true => Some(WHOLE_AFTER),
                false => is_saved.then_some(ROTATED_SETTLE_AFTER),
            };
            patience.filter(|_| decoder.may_be_whole(content.head(), rest))
        };

        for limit in [limits.body_bytes, limits.max_body_bytes] {
            let Some(bytes) = self.read(content, limit, context)? else {
                return Ok(self.start_over());
            };
            let is_all = bytes.len() as u64 == left;
            let beyond = match is_all {
                true if finish => Beyond::Nothing,
                false if limit == limits.max_body_bytes => Beyond::TooMuch,
                _ => Beyond::More,
            };
            if !has_record && !holds_a_record(decoder, content.head()) {
                return Ok(Turn::Rest(self.wait_at(place, 0, None)));
            }
            if (has_record || finish)
                && let Some(cut) = cut(decoder, content.head(), &bytes, remainder, beyond)
            {
                // After a discard or before padding, the bytes that were read may hold more records.
                let is_last = is_all && !bytes[cut.length..].contains(&b'\n');
                let patience =
                    is_last.then(|| patience_with(content, &bytes[cut.length..])).flatten();
                let mut shipment = self.ship(place, bytes, &cut, content.length(), context);
                let end = Place {
                    source: shipment.source.id.clone(),
                    offset: offset + cut.length as u64,
                };
                shipment.then =
                    is_last.then(|| self.wait_at(end, left - cut.length as u64, patience));
                return Ok(Turn::Send(shipment));
            }
            if is_all {
                patience = patience_with(content, &bytes);
                break;
            }
        }
        let moved = source.is_some_and(|source| source.path != note_path(context.path));
        Ok(Turn::Rest(self.wait_at(
            place,
            left,
            patience.or(moved.then_some(ROTATED_SETTLE_AFTER)),
        )))
    }

    fn ship(
        &self,
        place: Place,
        mut body: Vec<u8>,
        cut: &Cut,
        size: u64,
        &Context { decoder, sources, path, .. }: &Context,
    ) -> Box<Shipment> {
        body.truncate(cut.length);
        let mut fingerprint = self.search.fingerprint.clone();
        fingerprint.extend(&body);
        let first_path = Source::first_path(sources.get(&place.source), path);
        let mut source = Source::new(place.source, &fingerprint, cut.remainder, path);
        if labels::reads_paths(decoder) {
            source.remember_first_path(&first_path);
        }
        let parcel = Parcel {
            source: source.id.to_string(),
            offset: place.offset,
            body,
            note: source.note(),
            labels: labels::of_path(&first_path),
            size,
            discard: cut.discard,
        };
        Box::new(Shipment {
            parcel,
            source,
            fingerprint,
            lines_before: self.search.fingerprint.lines,
            then: None,
        })
    }

    fn wait_at(&self, place: Place, bytes: u64, patience: Option<Duration>) -> Wait {
        match self.form {
            Form::Archive { survey: Some(Survey { cut_short: true, .. }), .. } => Wait::CutShort,
            _ if bytes == 0 => Wait::CaughtUp,
            _ => Wait::LastLine { place, bytes, patience },
        }
    }

    /// The bytes after the fingerprint's end, unless the file has been rewritten.
    fn read(
        &self,
        content: &mut Content,
        limit: usize,
        context: &Context,
    ) -> io::Result<Option<Vec<u8>>> {
        let offset = self.search.fingerprint.end.offset;
        let bytes = content.read_into(context.spare.take(), offset, limit)?;
        let whole = bytes.len() as u64 == (content.length() - offset).min(limit as u64);
        Ok((whole && self.intact(content)?).then_some(bytes))
    }

    fn intact(&self, content: &Content) -> io::Result<bool> {
        let Content::Plain(plain) = content else { return Ok(true) };
        let Fingerprint { seam, end, .. } = self.search.fingerprint;
        let before = plain.read(seam.offset, (end.offset - seam.offset) as usize)?;
        Ok(seam.after(&before) == end && plain.read(0, content.head().len())? == content.head())
    }

    fn start_over(&mut self) -> Turn {
        *self = Self::default();
        Turn::Again
    }

    /// Whether this file has the last bytes of another's fingerprint.
    pub fn compare(
        &self,
        file: &Arc<File>,
        present: Stamp,
        other: &Fingerprint,
    ) -> io::Result<Comparison> {
        let mut content = match self.form {
            Form::Plain { start, .. } => {
                Content::Plain(Plain::open(file.clone(), present.size, Some(start))?)
            }
            Form::Archive { kind, stamp, .. } if stamp == present => {
                let survey = Survey { length: other.end.offset, cut_short: false };
                Content::Archive(
                    Archive::open(file.clone(), kind, stamp.size, Some(survey))?.into(),
                )
            }
            _ => return Ok(Comparison::Unknown),
        };
        let mut mark = other.last_prefix;
        while mark.offset < other.end.offset {
            let limit = (other.end.offset - mark.offset).min(1 << 20) as usize;
            match content.read(mark.offset, limit)?.as_slice() {
                [] => return Ok(Comparison::Unknown),
                bytes => mark = mark.after(bytes),
            }
        }
        Ok(match self.intact(&content)? {
            false => Comparison::Unknown,
            true if mark == other.end => Comparison::Same,
            true => Comparison::Different,
        })
    }
}

/// A header alone must not become a source, since other files share it.
fn holds_a_record(decoder: &Decoder, text: &[u8]) -> bool {
    let decoded = decoder.decode(text, 0, None, &mut |_| {});
    !text.is_empty() && !decoded.is_ok_and(|decoded| decoded.accepted + decoded.rejected == 0)
}
