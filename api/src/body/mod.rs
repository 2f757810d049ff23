//! Reads a request's body whole, within its size limit and the memory budget.
//!
//! A body holds memory only for what has arrived, so a slow one keeps nobody waiting.

mod unpack;

use std::borrow::Cow;
use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use cougar_aggregator::memory::Reservation;
use cougar_engine::{Error, ErrorKind, Status};
use parking_lot::Mutex;

pub(crate) use self::unpack::Encoding;
use crate::app::App;
use crate::buffer_pool::BufferPool;
use crate::error::ApiError;
use crate::intake::{READ_BYTES, socket_buffer_bytes};

/// How often a request that waits for memory tries again. Releasing a reservation wakes nobody.
const MEMORY_POLL: Duration = Duration::from_millis(5);

/// A body up to this size stays in the buffers that the socket filled. Whoever needs it in one
/// piece holds it twice, so a larger one is copied together as it comes.
const MAX_BYTES_IN_PIECES: usize = 4 << 20;

/// Outlasts the usual time between two scrapes of the metrics.
const REFUSAL_SHOWN_FOR: Duration = Duration::from_secs(15);

/// When a body was last refused for want of memory.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<Option<Instant>>);

impl Refusals {
    const CAUSE: &str = "other requests hold the memory for bodies; try again, send smaller \
        bodies, or raise --memory";

    /// Returns the error for the sender.
    fn note(&self) -> Error {
        if !Self::is_recent(self.0.lock().replace(Instant::now())) {
            tracing::warn!(error = Self::CAUSE, "refusing ingest");
        }
        Error::unavailable(Self::CAUSE)
    }

    /// Adds them to the service's own status, since it never sees those bodies.
    pub fn show_in(&self, status: &mut Status) {
        if Self::is_recent(*self.0.lock()) {
            status.refusing.get_or_insert_with(|| Self::CAUSE.into());
        }
    }

    fn is_recent(refusal: Option<Instant>) -> bool {
        refusal.is_some_and(|when| when.elapsed() < REFUSAL_SHOWN_FOR)
    }
}

/// A whole body. Its memory counts against the budget until it is dropped.
pub(crate) struct Payload {
    /// The body is these end to end, and then `buffer`.
    pieces: Vec<Bytes>,
    buffer: Vec<u8>,
    memory: Reservation,
    pool: Arc<BufferPool>,
}

impl Payload {
    fn new(memory: Reservation, pool: Arc<BufferPool>) -> Self {
        Self { pieces: Vec::new(), buffer: Vec::new(), memory, pool }
    }

    pub fn pieces(&self) -> Vec<&[u8]> {
        let pieces = self.pieces.iter().map(|piece| &piece[..]).chain([&self.buffer[..]]);
        pieces.filter(|piece| !piece.is_empty()).collect()
    }

    pub fn length(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.buffer.len()
    }

    pub fn joined(&self) -> Cow<'_, [u8]> {
        match self.pieces()[..] {
            [whole] => Cow::Borrowed(whole),
            ref pieces => Cow::Owned(pieces.concat()),
        }
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.pieces.iter().flatten().chain(&self.buffer).copied()
    }

    /// Moves to a buffer with room for `bytes`. Pages that it never touches cost nothing.
    fn grow(&mut self, bytes: usize) {
        let mut larger = self.pool.take(bytes);
        larger.extend_from_slice(&self.buffer);
        self.pool.give_back(std::mem::replace(&mut self.buffer, larger));
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        self.pool.give_back(std::mem::take(&mut self.buffer));
    }
}

pub(crate) async fn read(
    app: &App,
    mut body: Body,
    encoding: Encoding,
    limit: usize,
) -> Result<Payload, ApiError> {
    let service = app.service()?;
    let mut payload = Payload::new(service.reserve(), app.buffers.clone());
    let declared = body.size_hint().exact().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    let longest = declared.unwrap_or(limit);
    if longest > limit {
        return Err(too_large(limit).into());
    }
    // In a cluster a body may be forwarded, which takes it in one piece.
    let is_in_pieces = longest <= MAX_BYTES_IN_PIECES && service.member().is_none();
    let mut most_bytes = longest + socket_buffer_bytes(longest);
    most_bytes += if is_in_pieces { longest } else { 0 };
    let (mut length, mut unused_bytes) = (0, 0);
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        let Ok(chunk) = frame.map_err(broken)?.into_data() else { continue };
        if length == 0 {
            most_bytes += encoding.unpacking_bytes(&chunk, limit);
        }
        length += chunk.len();
        if length > limit {
            return Err(too_large(limit).into());
        }
        // A chunk pins the whole buffer that it was read into, so it is kept only if it fills a fair part.
        let rest_of_buffer = READ_BYTES.saturating_sub(chunk.len());
        let is_worth_keeping = is_in_pieces
            && chunk.len() >= READ_BYTES / 4
            && unused_bytes + rest_of_buffer <= longest;
        unused_bytes += if is_worth_keeping { rest_of_buffer } else { 0 };
        let is_kept = is_worth_keeping || declared == Some(chunk.len());
        let must_move = !is_kept && !is_in_pieces && length > payload.buffer.capacity();
        let moved_bytes = if must_move { payload.buffer.len() } else { 0 };
        let bytes = length + unused_bytes + moved_bytes + socket_buffer_bytes(length);
        let deadline = Instant::now() + app.limits.memory_wait;
        while !payload.memory.resize_towards(bytes, most_bytes) {
            if Instant::now() >= deadline {
                return Err(app.refusals.note().into());
            }
            tokio::time::sleep(MEMORY_POLL).await;
        }
        if is_kept {
            payload.pieces.extend([std::mem::take(&mut payload.buffer).into(), chunk]);
            continue;
        } else if must_move {
            payload.grow(next_capacity(length, longest));
        }
        payload.buffer.extend_from_slice(&chunk);
    }
    Ok(payload)
}

/// For a body that has reached `length`. Few, large steps keep the copying to a fraction of the body,
/// and none is so large that a slow body sits on much more than it has sent.
fn next_capacity(length: usize, longest: usize) -> usize {
    let steps = [64 << 10, 512 << 10, 4 << 20, 12 << 20];
    let step = steps.into_iter().find(|step| *step >= length);
    step.filter(|step| *step < longest / 2).unwrap_or(longest)
}

fn too_large(limit: usize) -> Error {
    let limit = match limit >> 20 {
        0 => format!("{limit} bytes"),
        mebibytes => format!("{mebibytes} MiB"),
    };
    ErrorKind::BodyTooLarge
        .because(format!("a body may hold {limit} once unpacked; send it in smaller parts"))
}

fn broken(error: axum::Error) -> ApiError {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut) {
        let message = "the body stalled or came too slowly, and nothing counted; send it again";
        return ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", message);
    }
    ApiError::invalid(format!("the body was cut short or malformed, and nothing counted: {error}"))
}
