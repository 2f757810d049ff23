//! Syslog on the wire: cuts a connection's bytes into messages, and makes a body of messages.
//!
//! The body holds, for each message, its [`Arrival`] in a byte, then its peer and its text with their
//! lengths. It passes between the nodes of a cluster, and is never stored.

use cougar_sql::codec::{Corrupt, Put, Reader};

use super::rows::too_long;
use super::stage::Output;
use super::{Decoded, MAX_LINE_BYTES};

/// What is kept of a message that will be rejected.
const EXCERPT_BYTES: usize = 1 << 10;
/// The digits of a counted frame's length. Longer numbers are text.
const MAX_DIGITS: usize = 9;

/// How a message came. All but whole ones are rejected, so that the ledger shows them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Whole,
    TooLong,
    CutOff,
}

/// A body in [`Framing::Messages`](super::Framing::Messages).
#[derive(Default)]
pub struct Messages {
    pub body: Vec<u8>,
    pub count: u64,
}

impl Messages {
    /// Senders end a message with any of newline, CRLF and NUL, even where nothing needs to.
    pub fn push(&mut self, peer: &str, message: &[u8], arrival: Arrival) {
        let Some(last) = message.iter().rposition(|byte| !b"\r\n\0".contains(byte)) else { return };
        let kept = if arrival == Arrival::Whole { last + 1 } else { EXCERPT_BYTES.min(last + 1) };
        self.body.push(arrival as u8);
        self.body.put_bytes(peer.as_bytes());
        self.body.put_bytes(&message[..kept]);
        self.count += 1;
    }
}

/// `labels` names those that columns read.
pub(super) fn read(
    body: &[u8],
    labels: &[String],
    output: &mut Output,
    counts: &mut Decoded,
) -> Result<(), Corrupt> {
    let (mut reader, peer_index) = (Reader::new(body), labels.iter().position(|it| it == "peer"));
    for number in 1.. {
        let Ok(arrival) = reader.byte() else { break };
        let (peer, text) = (reader.text()?, String::from_utf8_lossy(reader.bytes()?));
        output.labels.begin_row();
        peer_index.inspect(|index| output.labels.set(*index, Some(peer).into()));
        if arrival == Arrival::Whole as u8 {
            output.push(number, &text, counts);
        } else if arrival == Arrival::TooLong as u8 {
            output.reject(number, &text, too_long(), counts);
        } else {
            let reason = format!("the connection from {peer} ended within this message");
            output.reject(number, &text, reason, counts);
        }
    }
    Ok(())
}

/// Cuts one TCP connection by RFC 6587. Each frame either starts with its length, or ends with a newline.
#[derive(Default)]
pub struct SyslogFrames {
    /// The start of a frame, which the caller adds to. `split` leaves at most about 1 MiB here.
    pub pending: Vec<u8>,
    /// How much of that is known to hold no line end.
    searched: usize,
    discarding: Option<Discard>,
}

/// The rest of a frame that is too long.
#[derive(Clone, Copy)]
enum Discard {
    Bytes(usize),
    Line,
}

impl SyslogFrames {
    /// Takes the whole frames out of `pending`.
    pub fn split(&mut self, mut found: impl FnMut(&[u8], Arrival)) {
        let mut rest = &self.pending[..];
        while !rest.is_empty() {
            let line_end = |from| Some(from + memchr::memchr2(b'\n', 0, &rest[from..])? + 1);
            let taken = match (self.discarding.take(), counted(rest)) {
                (Some(Discard::Bytes(bytes)), _) => {
                    let left = bytes.saturating_sub(rest.len());
                    self.discarding = (left > 0).then_some(Discard::Bytes(left));
                    bytes - left
                }
                (Some(Discard::Line), _) => line_end(0).unwrap_or_else(|| {
                    self.discarding = Some(Discard::Line);
                    rest.len()
                }),
                (None, Some((start, length))) if length > MAX_LINE_BYTES => {
                    found(&rest[start..rest.len().min(start + length)], Arrival::TooLong);
                    self.discarding = Some(Discard::Bytes(length));
                    start
                }
                (None, Some((start, length))) => {
                    let Some(message) = rest.get(start..start + length) else { break };
                    found(message, Arrival::Whole);
                    start + length
                }
                (None, None) => match line_end(self.searched) {
                    Some(end) => {
                        found(&rest[..end], Arrival::Whole);
                        end
                    }
                    None if rest.len() > MAX_LINE_BYTES + "\r".len() => {
                        found(rest, Arrival::TooLong);
                        self.discarding = Some(Discard::Line);
                        rest.len()
                    }
                    None => {
                        self.searched = rest.len();
                        break;
                    }
                },
            };
            (rest, self.searched) = (&rest[taken..], 0);
        }
        self.pending.drain(..self.pending.len() - rest.len());
    }

    /// What is left when the connection ends. A last line needs no newline if its sender closed in order.
    pub fn finish(self, is_orderly: bool, found: impl FnOnce(&[u8], Arrival)) {
        let is_whole = is_orderly && counted(&self.pending).is_none();
        found(&self.pending, if is_whole { Arrival::Whole } else { Arrival::CutOff });
    }
}

/// Where the message starts and how long it is, if `bytes` opens with a length and a priority.
fn counted(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    bytes[digits..].starts_with(b" <").then_some(())?;
    let length = std::str::from_utf8(&bytes[..digits]).ok()?.parse().ok();
    Some((digits + 1, length.filter(|length| *length > 0)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(bytes: &[u8], piece_bytes: usize, is_orderly: bool) -> Vec<(String, Arrival)> {
        let (mut frames, mut all) = (SyslogFrames::default(), Vec::new());
        let mut found = |message: &[u8], arrival| {
            let shown =
                &message[..message.len().min(if arrival == Arrival::TooLong { 1 } else { 40 })];
            all.push((String::from_utf8_lossy(shown).into_owned(), arrival));
        };
        for piece in bytes.chunks(piece_bytes) {
            frames.pending.extend_from_slice(piece);
            frames.split(&mut found);
            assert!(frames.pending.len() <= MAX_LINE_BYTES + 16);
        }
        frames.finish(is_orderly, found);
        all
    }

    #[test]
    fn both_framings_mix_however_the_bytes_arrive() {
        let bytes = b"<1>a\n7 <2>b\ncd<3>e\r\n12 o'clock\n<4>f\x004 <5>g<6>last";
        let wanted =
            ["<1>a\n", "<2>b\ncd", "<3>e\r\n", "12 o'clock\n", "<4>f\0", "<5>g", "<6>last"];
        for piece_bytes in 1..=bytes.len() {
            assert_eq!(
                frames(bytes, piece_bytes, true),
                wanted.map(|it| (it.into(), Arrival::Whole))
            );
        }
    }

    #[test]
    fn a_frame_that_is_too_long_or_cut_off_is_one_bad_message() {
        let long = format!("<1>{}", "x".repeat(2 * MAX_LINE_BYTES));
        let bytes = format!("{long}\n{} {long}<2>a\n9 <3>b", long.len());
        let wanted = [
            ("<", Arrival::TooLong),
            ("<", Arrival::TooLong),
            ("<2>a\n", Arrival::Whole),
            ("9 <3>b", Arrival::CutOff),
        ];
        assert_eq!(frames(bytes.as_bytes(), 60_000, true), wanted.map(|(a, b)| (a.into(), b)));
        assert_eq!(frames(b"<1>a", 9, false), [("<1>a".into(), Arrival::CutOff)]);
    }
}
