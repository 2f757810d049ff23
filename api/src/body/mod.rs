//! Reads a request's body whole, within its size limit and the memory budget.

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
use cougar_engine::{Error, ErrorKind};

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

    pub fn joined(&self) -> Cow<'_, [u8]> {
        match self.pieces()[..] {
            [whole] => Cow::Borrowed(whole),
            ref pieces => Cow::Owned(pieces.concat()),
        }
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.pieces.iter().flatten().chain(&self.buffer).copied()
    }

    /// A chunk pins the whole buffer that it was read into, so it is kept only if it fills a fair
    /// part of that and the budget has room for the rest.
    fn add_piece(&mut self, chunk: Bytes) {
        let pinned = self.memory.bytes() + READ_BYTES.saturating_sub(chunk.len());
        if chunk.len() < READ_BYTES / 4 || !self.memory.resize(pinned) {
            return self.buffer.extend_from_slice(&chunk);
        }
        self.pieces.extend([std::mem::take(&mut self.buffer).into(), chunk]);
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

pub(crate) async fn read(app: &App, mut body: Body, limit: usize) -> Result<Payload, ApiError> {
    let mut payload = Payload::new(app.service()?.reserve(), app.buffers.clone());
    let declared = body.size_hint().exact().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    if let Some(bytes) = declared {
        if bytes > limit {
            return Err(too_large(limit).into());
        }
        // Reserved all at once: bodies that each held a part could all fail waiting for the rest.
        reserve(app, &mut payload.memory, bytes).await?;
    }
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        let Ok(chunk) = frame.map_err(broken)?.into_data() else { continue };
        if declared == Some(chunk.len()) {
            payload.pieces.push(chunk);
            break;
        } else if declared.is_some_and(|bytes| bytes <= MAX_BYTES_IN_PIECES) {
            payload.add_piece(chunk);
            continue;
        }
        let length = payload.buffer.len() + chunk.len();
        if length > limit {
            return Err(too_large(limit).into());
        }
        if declared.is_none() {
            reserve(app, &mut payload.memory, length).await?;
        }
        if length > payload.buffer.capacity() {
            payload.grow(declared.unwrap_or_else(|| next_capacity(length, limit)));
        }
        payload.buffer.extend_from_slice(&chunk);
    }
    Ok(payload)
}

/// For a body of unknown length that has reached `length`. Few, large steps keep the copying to a
/// fraction of the body, and the last of them to a quarter of the limit.
fn next_capacity(length: usize, limit: usize) -> usize {
    let steps = [64 << 10, 4 << 20, 12 << 20];
    steps.into_iter().find(|step| *step >= length).map_or(limit, |step| step.min(limit))
}

async fn reserve(app: &App, memory: &mut Reservation, body_bytes: usize) -> Result<(), Error> {
    let bytes = body_bytes + socket_buffer_bytes(body_bytes);
    let deadline = Instant::now() + app.limits.memory_wait;
    while !memory.resize(bytes) {
        if Instant::now() >= deadline {
            return Err(no_memory());
        }
        tokio::time::sleep(MEMORY_POLL).await;
    }
    Ok(())
}

fn no_memory() -> Error {
    ErrorKind::Unavailable.because(
        "other requests hold the memory for bodies; try again, send smaller bodies, or raise --memory",
    )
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
