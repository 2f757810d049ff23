//! Standard input as a source: exactly once within one run.
//!
//! A pipe cannot be read again, so what was sent is kept a while, in case the node loses it.

use std::collections::VecDeque;
use std::path::Path;
use std::time::SystemTime;

use crate::cut::{Beyond, Remainder, cut};
use crate::disk::HEAD_BYTES;
use crate::link::{Check, Link, Origin, Outcome};
use crate::sources::id_prefix;
use crate::timeouts::WHOLE_AFTER;
use crate::{Destination, Failure, Limits, Notice, Parcel, Step, Totals, elapsed};

const NAME: &str = "standard input";
/// What a kept piece costs beside its body.
const PIECE_OVERHEAD_BYTES: usize = 256;

pub struct Pipe<D> {
    link: Link<D>,
    source: String,
    head: Vec<u8>,
    uncut: Vec<u8>,
    /// All of `uncut` was found to be one unfinished record.
    starved: bool,
    /// The first step since any bytes came.
    still_since: Option<SystemTime>,
    ended: bool,
    remainder: Remainder,
    lines: u64,
    /// The first piece stays for good, since it has the header. Those after it go, oldest first.
    pieces: VecDeque<Piece>,
    kept_bytes: usize,
    /// The source's position on the node.
    position: u64,
    lost_bytes: u64,
    pub(crate) limits: Limits,
}

struct Piece {
    parcel: Parcel,
    lines_before: u64,
}

impl<D: Destination> Pipe<D> {
    /// `run` is random: it keeps this run's source apart from every other's.
    pub fn new(destination: D, host: &str, run: u64) -> Self {
        Self {
            link: Link::new(destination),
            source: format!("{}stdin-{run:016x}", id_prefix(host)),
            head: Vec::new(),
            uncut: Vec::new(),
            starved: false,
            still_since: None,
            ended: false,
            remainder: Remainder::None,
            lines: 0,
            pieces: VecDeque::new(),
            kept_bytes: 0,
            position: 0,
            lost_bytes: 0,
            limits: Limits::default(),
        }
    }

    /// While this is false, the caller must leave the input unread.
    pub fn has_room(&self) -> bool {
        let Limits { body_bytes, max_body_bytes, .. } = self.limits;
        !self.ended && self.uncut.len() < if self.starved { max_body_bytes } else { body_bytes }
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        if self.head.is_empty() {
            bytes = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
        }
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.uncut.extend_from_slice(bytes);
        self.still_since.take_if(|_| !bytes.is_empty());
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Sends one body at most. `now` must never go back.
    pub fn step(&mut self, now: SystemTime) -> Result<Step, Failure> {
        match self.link.check(now)? {
            Check::Down => return Ok(Step::Idle),
            Check::Unchanged => {}
            Check::Positions { positions, .. } => {
                let ours = positions.iter().find(|position| position.source == self.source);
                let position = ours.map_or(0, |position| position.offset);
                if std::mem::replace(&mut self.position, position) > position {
                    self.link.notices.push(Notice::MovedBack);
                }
            }
        }
        let next = self.pieces.partition_point(|piece| piece.parcel.offset < self.position);
        if next == self.pieces.len() && !self.cut_piece(now) {
            return Ok(if self.ended { Step::Done } else { Step::Idle });
        }
        if let gap @ 1.. = self.pieces[next].parcel.offset - self.position {
            for Piece { parcel, .. } in self.pieces.range_mut(next..) {
                (parcel.offset, parcel.size) = (parcel.offset - gap, parcel.size - gap);
            }
            self.lost_bytes += gap;
            self.link.notices.push(Notice::Lost { bytes: gap });
        }
        let Piece { parcel, lines_before } = &self.pieces[next];
        let origin = Origin { path: Path::new(NAME), lines_before: *lines_before };
        match self.link.send(&[(parcel, origin)], now)?.pop() {
            Some(Outcome::Counted) => self.position += parcel.body.len() as u64,
            Some(Outcome::Refused(reason)) => {
                return Err(Failure::Refused(format!("{NAME}: {reason}")));
            }
            _ => {}
        }
        while self.kept_bytes > self.limits.kept_bytes
            && self.pieces.get(2).is_some_and(|after| after.parcel.offset <= self.position)
            && let Some(piece) = self.pieces.remove(1)
        {
            self.kept_bytes -= piece.parcel.body.len() + PIECE_OVERHEAD_BYTES;
        }
        Ok(Step::Busy)
    }

    fn cut_piece(&mut self, now: SystemTime) -> bool {
        let decoder = self.link.decoder().expect("the link was checked");
        let largest = self.limits.max_body_bytes;
        let is_whole = elapsed(*self.still_since.get_or_insert(now), now) >= WHOLE_AFTER
            && self.uncut.ends_with(b"\n")
            && decoder.may_be_whole(&self.head, &self.uncut);
        let beyond = match self.uncut.len() {
            length if length >= largest => Beyond::TooMuch,
            _ if self.ended || is_whole => Beyond::Nothing,
            _ => Beyond::More,
        };
        // The node learns the header from the first body, so that must reach a record.
        let is_ready = !self.pieces.is_empty()
            || beyond != Beyond::More
            || self.head.len() == HEAD_BYTES
            || decoder.first_record_end(&self.head).is_some();
        let bytes = &self.uncut[..self.uncut.len().min(largest)];
        let cut = cut(decoder, &self.head, bytes, self.remainder, beyond).filter(|_| is_ready);
        self.starved = cut.is_none();
        let Some(cut) = cut else { return false };

        let size = self.position + self.uncut.len() as u64;
        let body: Vec<_> = self.uncut.drain(..cut.length).collect();
        let lines_before = self.lines;
        self.lines += memchr::memchr_iter(b'\n', &body).count() as u64;
        self.kept_bytes += body.len() + PIECE_OVERHEAD_BYTES;
        self.remainder = cut.remainder;
        let (source, offset, note) =
            (self.source.clone(), self.position, format!(r#"{{"path":"{NAME}"}}"#));
        let labels = Default::default();
        let parcel = Parcel { source, offset, body, note, labels, size, discard: cut.discard };
        self.pieces.push_back(Piece { parcel, lines_before });
        true
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.link.notices)
    }

    pub fn totals(&self) -> Totals {
        self.link.totals
    }

    /// How much the node lost that could not be sent again.
    pub fn lost_bytes(&self) -> u64 {
        self.lost_bytes
    }
}
