//! Messages on a socket, within the limits on their size, memory and pace.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use cougar_aggregator::memory::Reservation;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::Shared;
use super::failure::{OUT_OF_MEMORY, PROTOCOL_VIOLATION, fields};

/// A message up to this long needs no reservation. Before a client has logged in, none may be longer.
pub(super) const SMALL_BYTES: usize = 16 << 10;
/// Replies are sent when this much has gathered, or when the client must have them.
const SEND_BYTES: usize = 32 << 10;

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for S {}

pub(super) struct Wire {
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    pub context: DecodeContext,
    pub max_message_bytes: usize,
    /// For the latest message.
    memory: Reservation,
    message_timeout: Duration,
}

impl Wire {
    pub fn new(socket: impl Socket + 'static, shared: &Shared) -> Self {
        Self {
            socket: Box::new(socket),
            input: BytesMut::new(),
            output: BytesMut::new(),
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            max_message_bytes: SMALL_BYTES,
            memory: shared.memory.reservation(),
            message_timeout: shared.app.limits.stall_timeout,
        }
    }

    /// Fails if more has been read, which would otherwise pass for something that was sent encrypted.
    pub fn into_socket(self) -> io::Result<Box<dyn Socket>> {
        match self.input.is_empty() {
            true => Ok(self.socket),
            false => Err(io::Error::other("the client did not wait for TLS")),
        }
    }

    /// Waits for the start of a message, and is false if the client has left. It can be dropped unfinished.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        self.memory.force(0);
        Ok(!self.input.is_empty() || self.fill().await? > 0)
    }

    /// Resolves if the client leaves. What it sends meanwhile is kept, up to a point.
    pub async fn left(&mut self) -> io::Error {
        while self.input.len() < SMALL_BYTES {
            if !matches!(self.fill().await, Ok(1..)) {
                return io::ErrorKind::UnexpectedEof.into();
            }
        }
        std::future::pending().await
    }

    async fn fill(&mut self) -> io::Result<usize> {
        self.input.reserve(SMALL_BYTES / 2);
        self.socket.read_buf(&mut self.input).await
    }

    async fn fill_to(&mut self, bytes: usize) -> io::Result<()> {
        while self.input.len() < bytes {
            if self.fill().await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    pub async fn read(&mut self) -> io::Result<PgWireFrontendMessage> {
        timeout(self.message_timeout, self.read_whole()).await?
    }

    async fn read_whole(&mut self) -> io::Result<PgWireFrontendMessage> {
        // The messages before a session have no byte for their type.
        let start = usize::from(!self.context.awaiting_frontend_startup);
        self.fill_to(start + 4).await?;
        let length = u32::from_be_bytes(std::array::from_fn(|at| self.input[start + at])) as usize;
        if length > self.max_message_bytes {
            let limit = self.max_message_bytes >> 10;
            let message = format!(
                "a message may have at most {limit} KiB, or this is not PostgreSQL's protocol"
            );
            return Err(self.end(PROTOCOL_VIOLATION, &message).await);
        }
        let is_large = length > SMALL_BYTES;
        // As much again for what it is decoded to.
        if is_large && !self.memory.resize(2 * length) {
            let message =
                "the node has no memory for so large a message now; try again, or raise --memory";
            return Err(self.end(OUT_OF_MEMORY, message).await);
        }
        self.input.reserve((start + length).saturating_sub(self.input.len()));
        self.fill_to(start + length).await?;
        let decoded = PgWireFrontendMessage::decode(&mut self.input, &self.context);
        if is_large {
            self.input = BytesMut::from(&self.input[..]);
        }
        match decoded {
            Ok(Some(message)) => Ok(message),
            Ok(None) => Err(self.end(PROTOCOL_VIOLATION, "a message is too short").await),
            Err(error) => Err(self.end(PROTOCOL_VIOLATION, &error.to_string()).await),
        }
    }

    pub fn send(&mut self, message: &impl Message) -> io::Result<()> {
        message.encode(&mut self.output).map_err(io::Error::other)
    }

    pub fn warn(&mut self, message: &str) -> io::Result<()> {
        self.send(&NoticeResponse::new(fields("WARNING", "01000", message)))
    }

    pub async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() >= SEND_BYTES { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&std::mem::take(&mut self.output)).await?;
        self.socket.flush().await
    }

    /// Tells the client why its connection ends, and gives that as an error.
    pub async fn end(&mut self, code: &str, message: &str) -> io::Error {
        if self.send(&ErrorResponse::new(fields("FATAL", code, message))).is_ok()
            && self.flush().await.is_ok()
        {
            let _ = self.socket.shutdown().await;
        }
        io::Error::other(message)
    }
}
