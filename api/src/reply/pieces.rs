//! A reply that is written as the client reads it, so that only a few pieces are ever in memory.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use hyper::body::Frame;
use tokio::sync::{mpsc, oneshot};

const PIECE_BYTES: usize = 64 << 10;

struct Piece {
    bytes: Bytes,
    is_last: bool,
}

/// Bytes whose end somebody waits for.
struct Watched {
    bytes: Vec<u8>,
    _held: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Write to `buffer`, and call `send_if_full` after each row.
pub(crate) struct Pieces {
    pub buffer: Vec<u8>,
    sender: mpsc::Sender<Piece>,
}

impl Pieces {
    /// Runs `write` as a task. A reply of one piece gets a `Content-Length`.
    pub async fn body<Written>(write: impl FnOnce(Self) -> Written) -> Body
    where
        Written: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(write(Self { buffer: Vec::new(), sender }));
        match receiver.recv().await {
            Some(Piece { bytes, is_last: true }) => Body::from(bytes),
            first => Body::new(Receiver { first, receiver, ended: false }),
        }
    }

    pub async fn send_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < PIECE_BYTES { Ok(()) } else { self.send().await }
    }

    /// Fails if the client has gone.
    pub async fn send(&mut self) -> io::Result<()> {
        self.send_piece(false).await
    }

    /// Sends the buffer, and returns once the connection has let go of it.
    pub async fn flush(&mut self) -> io::Result<()> {
        let (held, released) = oneshot::channel();
        let bytes =
            Bytes::from_owner(Watched { bytes: std::mem::take(&mut self.buffer), _held: held });
        let piece = Piece { bytes, is_last: false };
        self.sender.send(piece).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        released.await.ok();
        Ok(())
    }

    /// Ends the reply. Dropping without this call aborts it, so that a client cannot mistake a partial
    /// reply for a whole one.
    pub async fn finish(mut self) -> io::Result<()> {
        self.send_piece(true).await
    }

    /// Resolves when the client has gone.
    pub async fn abandoned(&self) {
        self.sender.closed().await;
    }

    async fn send_piece(&mut self, is_last: bool) -> io::Result<()> {
        let piece = Piece { bytes: std::mem::take(&mut self.buffer).into(), is_last };
        self.sender.send(piece).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

struct Receiver {
    first: Option<Piece>,
    receiver: mpsc::Receiver<Piece>,
    ended: bool,
}

impl HttpBody for Receiver {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let piece = match self.first.take() {
            None => ready!(self.receiver.poll_recv(context)),
            first => first,
        };
        self.ended = piece.as_ref().is_none_or(|piece| piece.is_last);
        let frame = piece.map(|piece| Frame::data(piece.bytes));
        Poll::Ready(Some(frame.ok_or_else(|| io::Error::other("the reply was broken off"))))
    }
}
