//! A webhook's endpoint, which keeps the calls that it gets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use crate::support::TIMEOUT;

pub struct Endpoint {
    pub url: String,
    calls: Receiver<(String, Value)>,
    status: Arc<AtomicU16>,
}

impl Endpoint {
    /// It gives these statuses, and then 200.
    pub fn start(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let ((report, calls), elsewhere) = (mpsc::channel(), format!("{url}/elsewhere"));
        let status = Arc::new(AtomicU16::new(200));
        let later = status.clone();
        std::thread::spawn(move || {
            let mut statuses = statuses.iter().copied();
            for mut socket in listener.incoming().flatten() {
                let Some(call) = read_call(&socket) else { continue };
                let status = statuses.next().unwrap_or_else(|| later.load(SeqCst));
                // First, so that a test has every call that the node counts as delivered.
                if report.send(call).is_err() {
                    return;
                }
                write!(socket, "HTTP/1.1 {status} X\r\nLocation: {elsewhere}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").ok();
            }
        });
        Self { url, calls, status }
    }

    /// Gives this in place of 200 from now on.
    pub fn answer(&self, status: u16) {
        self.status.store(status, SeqCst);
    }

    /// The next call's body, which came to the right path with any id of its own in a header.
    #[track_caller]
    pub fn next(&self) -> Value {
        checked(self.calls.recv_timeout(TIMEOUT).expect("a call of the webhook"))
    }

    /// The bodies that have come and not been taken.
    pub fn rest(&self) -> Vec<Value> {
        self.calls.try_iter().map(checked).collect()
    }
}

fn checked((head, body): (String, Value)) -> Value {
    let key = body.get("id").map(|id| format!("idempotency-key: {}\r\n", id.as_str().unwrap()));
    assert!(head.starts_with("post /hook ") && key.is_none_or(|key| head.contains(&key)), "{head}");
    body
}

fn read_call(socket: &TcpStream) -> Option<(String, Value)> {
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let head = head.to_lowercase();
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
    Some((head, serde_json::from_reader(reader.take(length)).ok()?))
}
