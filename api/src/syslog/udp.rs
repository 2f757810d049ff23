//! Syslog's datagrams. Nothing slows their senders, so they are read even while the node takes none.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use cougar_ingest::format::{Arrival, Messages};
use socket2::SockRef;
use tokio::net::UdpSocket;

use super::{Listener, Loss, reservation};
use crate::app::App;

const MAX_DATAGRAM_BYTES: usize = 64 << 10;
/// What may wait in the kernel, if it allows as much, and in each of two bodies here.
const QUEUE_BYTES: usize = 4 << 20;

pub(crate) async fn bind(address: SocketAddr) -> io::Result<(UdpSocket, SocketAddr)> {
    let socket = UdpSocket::bind(address).await?;
    // The system's default size will do if this is refused.
    SockRef::from(&socket).set_recv_buffer_size(QUEUE_BYTES).ok();
    socket.local_addr().map(|address| (socket, address))
}

pub(crate) async fn receive(socket: UdpSocket, app: Arc<App>, listener: Arc<Listener>) {
    // A shutdown waits for every place, and so for the last messages.
    let _place = app.connections.clone().acquire_owned().await;
    let Some(mut memory) = reservation(&app).await else { return };
    // Datagrams cannot wait for memory, so they have a small part of it whatever others hold.
    let room = QUEUE_BYTES.min(memory.limit() / 16).max(2 * MAX_DATAGRAM_BYTES);
    let (mut datagram, mut waiting) = (vec![0; MAX_DATAGRAM_BYTES], Messages::default());
    while !app.is_stopping() || waiting.count > 0 {
        let sending = std::mem::take(&mut waiting);
        let (sending_bytes, mut is_sent) = (sending.body.capacity(), false);
        let mut delivery = pin!(listener.deliver(&app, sending));
        while !is_sent || waiting.count == 0 && !app.is_stopping() {
            memory.force(if is_sent { 0 } else { sending_bytes } + waiting.body.capacity());
            let received = tokio::select! {
                biased;
                () = &mut delivery, if !is_sent => { is_sent = true; continue }
                () = app.stopping(), if is_sent => continue,
                received = socket.recv_from(&mut datagram), if !app.is_stopping() => received,
            };
            match received.map(|(length, peer)| (length, listener.admit(peer))) {
                Ok((length, Some(_))) if waiting.body.len() + length > room => {
                    listener.lose(Loss::Overflow, 1, "they come faster than the stream takes them");
                }
                Ok((length, Some(peer))) => {
                    waiting.push(&peer.to_string(), &datagram[..length], Arrival::Whole)
                }
                Ok((_, None)) => {}
                Err(error) => listener.warn("cannot receive syslog", error),
            }
        }
    }
}
