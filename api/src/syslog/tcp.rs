//! Syslog's connections. Each sends on what it has read before it reads more, which keeps its order.

use std::io::{self, ErrorKind, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::memory::Reservation;
use cougar_ingest::format::{MAX_LINE_BYTES, Messages, SyslogFrames};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::{Listener, Loss, reservation};
use crate::app::App;
use crate::server::accept_until_stopped;

/// What is read at once shares one sync of the log.
const READ_BYTES: usize = 256 << 10;
/// The frames' bytes, a copy of them as messages, and a peer's address for each.
const COPIES: usize = 4;
const MOST_BYTES: usize = COPIES * (MAX_LINE_BYTES + READ_BYTES);
/// Enough to empty the kernel's buffer.
const READS_AT_SHUTDOWN: usize = 32;
const MEMORY_POLL: Duration = Duration::from_millis(20);

pub(crate) async fn accept(socket: TcpListener, app: Arc<App>, listener: Arc<Listener>) {
    let share = &app.syslog_connections;
    let accept_one = || async {
        let (socket, peer) = socket.accept().await?;
        let Some(peer) = listener.admit(peer) else { return Ok(()) };
        if share.available_permits() == 0 {
            listener.warn("syslog senders are waiting", "they have half of the node's connections");
        }
        let turn = share.clone().acquire_owned().await;
        let place = app.connections.clone().acquire_owned().await;
        let (app, listener) = (app.clone(), listener.clone());
        tokio::spawn(async move {
            if let Some(memory) = reservation(&app).await {
                let frames = SyslogFrames::default();
                Connection { socket, peer, frames, memory, is_new: true }
                    .serve(&app, &listener)
                    .await;
            }
            drop((turn, place));
        });
        Ok(())
    };
    accept_until_stopped(&app, accept_one).await;
}

struct Connection {
    socket: TcpStream,
    peer: IpAddr,
    frames: SyslogFrames,
    memory: Reservation,
    is_new: bool,
}

impl Connection {
    async fn serve(mut self, app: &App, listener: &Listener) {
        // A host that has died would otherwise keep its place for ever.
        SockRef::from(&self.socket).set_keepalive(true).ok();
        let (peer, mut last_reads) = (self.peer.to_string(), READS_AT_SHUTDOWN);
        let is_orderly = loop {
            let has_half_a_frame = !self.frames.pending.is_empty();
            tokio::select! {
                biased;
                () = app.stopping() => last_reads -= 1,
                _ = self.socket.readable() => {}
                () = sleep(app.limits.stall_timeout), if has_half_a_frame => break false,
            }
            match self.read(app).await {
                Ok(0) => break true,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock && !app.is_stopping() => {}
                Err(_) => break false,
            }
            // Any web page can have a browser send lines to a port of this machine.
            if self.frames.pending.starts_with(b"POST /") && self.is_new {
                return listener.lose(Loss::Denied, 1, format_args!("{peer} speaks HTTP"));
            }
            self.is_new &= self.frames.pending.is_empty();
            let mut messages = Messages::default();
            self.frames.split(|message, arrival| messages.push(&peer, message, arrival));
            self.frames.pending.shrink_to_fit();
            self.memory.force(self.frames.pending.len() + messages.body.capacity());
            listener.deliver(app, messages).await;
            self.memory.force(self.frames.pending.len());
            if last_reads == 0 {
                break false;
            }
        };
        let mut messages = Messages::default();
        self.frames.finish(is_orderly, |message, arrival| messages.push(&peer, message, arrival));
        listener.deliver(app, messages).await;
    }

    /// Adds to the frames what the kernel has, once there is memory for it.
    async fn read(&mut self, app: &App) -> io::Result<usize> {
        let pending = &mut self.frames.pending;
        while !self.memory.resize_towards(COPIES * (pending.len() + READ_BYTES), MOST_BYTES) {
            sleep(MEMORY_POLL).await;
        }
        pending.reserve_exact(READ_BYTES);
        if !app.is_stopping() {
            return self.socket.try_read_buf(pending);
        }
        // The runtime may not have heard yet of the last bytes, so the kernel is asked directly.
        let before = pending.len();
        let read = (&*SockRef::from(&self.socket)).take(READ_BYTES as u64).read_to_end(pending);
        read.or_else(|error| Some(pending.len() - before).filter(|count| *count > 0).ok_or(error))
    }
}
