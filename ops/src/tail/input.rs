//! Standard input, read on a thread of its own so that waiting for it stops nothing else.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use cougar_tail::{Destination, Pipe, decompressed};

/// Together, about one body: the next is read while this one is sent.
const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 64;

pub struct Input {
    chunks: Receiver<io::Result<Vec<u8>>>,
    sampled: VecDeque<Vec<u8>>,
    /// How it ended, once it has.
    ending: Option<io::Result<()>>,
}

impl Input {
    pub(super) fn start() -> Self {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        std::thread::spawn(move || read(&sender).or_else(|error| sender.send(Err(error))));
        Self { chunks, sampled: VecDeque::new(), ending: None }
    }

    fn receive(&mut self, timeout: Duration) -> Option<Vec<u8>> {
        match self.chunks.recv_timeout(timeout) {
            Ok(Ok(chunk)) => return Some(chunk),
            Ok(Err(error)) => self.ending = Some(Err(error)),
            Err(RecvTimeoutError::Disconnected) => drop(self.ending.get_or_insert(Ok(()))),
            Err(RecvTimeoutError::Timeout) => {}
        }
        None
    }

    /// What has come by the end of `timeout`, up to about `limit` bytes, and whether that is all
    /// that a sample will ever hold. It is still delivered later.
    pub fn sample(&mut self, limit: usize, timeout: Duration) -> (Vec<u8>, bool) {
        let deadline = Instant::now() + timeout;
        let mut sample = self.sampled.make_contiguous().concat();
        while sample.len() < limit
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Some(chunk) = self.receive(left)
        {
            sample.extend_from_slice(&chunk);
            self.sampled.push_back(chunk);
        }
        let is_final = sample.len() >= limit || self.ending.is_some();
        (sample, is_final)
    }

    /// Fills the pipe with what has come, waiting up to `timeout` for the first of it.
    pub(super) fn feed(&mut self, pipe: &mut Pipe<impl Destination>, mut timeout: Duration) {
        while pipe.has_room() {
            match self.sampled.pop_front().or_else(|| self.receive(timeout)) {
                Some(chunk) => pipe.push(&chunk),
                None if self.ending.is_some() => pipe.end(),
                None => return,
            }
            timeout = Duration::ZERO;
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.ending.unwrap_or(Ok(()))
    }
}

fn read(chunks: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut input = decompressed(io::stdin())?;
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) if chunks.send(Ok(buffer[..count].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}
