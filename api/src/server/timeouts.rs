//! Time-outs for clients that stall: one on the socket's writes, one on a request's body.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use crate::Limits;
use crate::intake::Intake;

/// A socket whose writes fail once the peer has read nothing for `stall_timeout`.
pub(crate) struct TimedSocket {
    socket: TcpStream,
    stall_timeout: Duration,
    /// Runs only while a write is blocked.
    timer: Option<Pin<Box<Sleep>>>,
}

impl TimedSocket {
    pub fn new(socket: TcpStream, stall_timeout: Duration) -> Self {
        Self { socket, stall_timeout, timer: None }
    }
}

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.timer = None;
            return written;
        }
        let timeout = self.stall_timeout;
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(timeout))).as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

/// A request's body that fails with `TimedOut` if it stalls or trickles.
///
/// It is a token bucket of time, which holds at most `stall_timeout` and starts full. Waiting drains
/// it, and bytes refill it at the minimum rate allowed.
pub(super) struct PacedBody {
    body: Incoming,
    stall_timeout: Duration,
    min_bytes_per_second: u32,
    credit: Duration,
    /// Runs only while waiting, so time that the node itself takes is not held against the client.
    timer: Option<Pin<Box<Sleep>>>,
    intake: Arc<Mutex<Intake>>,
}

impl PacedBody {
    pub fn new(body: Incoming, limits: &Limits, intake: Arc<Mutex<Intake>>) -> Self {
        intake.lock().begin(!body.is_end_stream());
        Self {
            body,
            stall_timeout: limits.stall_timeout,
            min_bytes_per_second: limits.least_body_bytes_per_second.max(1),
            credit: limits.stall_timeout,
            timer: None,
            intake,
        }
    }
}

impl Body for PacedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            let credit = self.credit;
            let start = || Box::pin(sleep_until(Instant::now() + credit));
            ready!(self.timer.get_or_insert_with(start).as_mut().poll(context));
            return Poll::Ready(Some(Err(ErrorKind::TimedOut.into())));
        };
        if let Some(timer) = self.timer.take() {
            self.credit = timer.deadline().saturating_duration_since(Instant::now());
        }
        let bytes = match &frame {
            Some(Ok(frame)) => frame.data_ref().map_or(0, Bytes::len),
            _ => 0,
        };
        let earned = Duration::from_secs(bytes as u64) / self.min_bytes_per_second;
        self.credit = (self.credit + earned).min(self.stall_timeout);
        self.intake.lock().advance(bytes, frame.is_none() || self.body.is_end_stream());
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
