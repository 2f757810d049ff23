//! How one node's answer travels to another: frames of a kind, a length and bytes.
//!
//! A node that is still working sends an empty frame every second. The caller can therefore wait as
//! long as the work takes, and still tell within seconds that the other has paused or been cut off.

use std::io::{self, Read};
use std::time::Duration;

use cougar_engine::Error;

pub(crate) const ASK_PATH: &str = "/v1/cluster/ask";
pub(crate) const FORWARD_PATH: &str = "/v1/cluster/forward";

pub(crate) const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(4);
pub(crate) const MAX_BULK_BYTES: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    Bulk(Vec<u8>),
    /// The last frame.
    Outcome(Result<Vec<u8>, Error>),
}

impl Frame {
    pub fn write(&self, out: &mut Vec<u8>) {
        let (kind, bytes) = match self {
            Self::Bulk(bytes) => (b'b', bytes),
            Self::Outcome(Ok(bytes)) => (b'o', bytes),
            Self::Outcome(Err(error)) => (b'e', &serde_json::to_vec(error).expect("plain data")),
        };
        out.push(kind);
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    }

    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let (mut head, mut bytes) = ([0; 5], Vec::new());
        from.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let length = u32::from_le_bytes(length);
        if from.take(length.into()).read_to_end(&mut bytes)? < length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match kind {
            b'b' => Ok(Self::Bulk(bytes)),
            b'o' => Ok(Self::Outcome(Ok(bytes))),
            b'e' => Ok(Self::Outcome(Err(serde_json::from_slice(&bytes)?))),
            _ => Err(io::Error::other("its answer is not a Cougar node's")),
        }
    }
}

#[cfg(test)]
mod tests {
    use cougar_engine::ErrorKind;

    use super::Frame;

    #[test]
    fn a_frame_is_read_whole_or_not_at_all() {
        let refusal = ErrorKind::WrongOffset { offset: 7 }.because("resume");
        for frame in
            [Frame::Bulk(vec![]), Frame::Outcome(Ok(b"12".into())), Frame::Outcome(Err(refusal))]
        {
            let mut bytes = Vec::new();
            frame.write(&mut bytes);
            assert_eq!(Frame::read(&mut &bytes[..]).unwrap(), frame);
            assert!((0..bytes.len()).all(|cut| Frame::read(&mut &bytes[..cut]).is_err()));
        }
    }
}
