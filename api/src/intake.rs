//! Tracks a connection's unread body and grown buffers, which decide whether it may be kept alive.

use cougar_aggregator::memory::Reservation;

/// The largest single read: a system call for every 1,000 lines or so, which fit the second-level cache.
pub(crate) const READ_BYTES: usize = 256 << 10;
/// The read buffer that every connection starts with, which is not counted.
const FIRST_BUFFER_BYTES: usize = 8 << 10;

/// How far hyper's read buffers grow for a body: one being filled, and one being copied out.
pub(crate) fn socket_buffer_bytes(body_bytes: usize) -> usize {
    if body_bytes <= FIRST_BUFFER_BYTES { 0 } else { 2 * body_bytes.min(READ_BYTES) }
}

pub(crate) struct Intake {
    /// A body has not been read to its end, so the client may still be sending.
    pub is_unread: bool,
    body_bytes: usize,
    /// An idle connection keeps its grown buffers, and only closing it frees them.
    kept_buffers: Reservation,
}

impl Intake {
    pub fn new(kept_buffers: Reservation) -> Self {
        Self { is_unread: false, body_bytes: 0, kept_buffers }
    }

    pub fn begin(&mut self, has_body: bool) {
        (self.is_unread, self.body_bytes) = (has_body, 0);
    }

    pub fn advance(&mut self, bytes: usize, is_end: bool) {
        (self.is_unread, self.body_bytes) = (!is_end, self.body_bytes.saturating_add(bytes));
    }

    /// Whether the connection may serve another request.
    pub fn try_keep_alive(&mut self) -> bool {
        let bytes = socket_buffer_bytes(self.body_bytes);
        !self.is_unread && (bytes <= self.kept_buffers.bytes() || self.kept_buffers.resize(bytes))
    }
}
