//! One connection to one gateway, on which nothing outlasts a deadline.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hbase_thrift::hbase::{AlreadyExists, HbaseSyncClient, IOError, IllegalArgument};
use parking_lot::Mutex;
use thrift::protocol::{TBinaryOutputProtocol, TCompactOutputProtocol, TOutputProtocol};
use thrift::transport::TFramedWriteTransport;

use super::address::Dialect;
use super::bounded::BoundedInput;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const BUFFER_BYTES: usize = 64 << 10;
const MAX_CAUSE_CHARS: usize = 300;

pub type Client = HbaseSyncClient<BoundedInput, Box<dyn TOutputProtocol + Send>>;

pub fn client(
    replies: impl Read + Send + 'static,
    requests: impl Write + Send + 'static,
    dialect: Dialect,
) -> Client {
    let mut requests: Box<dyn Write + Send> =
        Box::new(BufWriter::with_capacity(BUFFER_BYTES, requests));
    if dialect.framed {
        requests = Box::new(TFramedWriteTransport::new(requests));
    }
    let output: Box<dyn TOutputProtocol + Send> = if dialect.compact {
        Box::new(TCompactOutputProtocol::new(requests))
    } else {
        Box::new(TBinaryOutputProtocol::new(requests, true))
    };
    HbaseSyncClient::new(BoundedInput::new(replies, dialect), output)
}

pub enum Failure {
    /// HBase answered with an error. The connection is still good.
    Refused(String),
    TimedOut,
    /// The connection ended, or did not carry Thrift.
    Broken(String),
}

pub struct Connection {
    client: Client,
    socket: Socket,
}

impl Connection {
    pub fn open(gateway: &str, dialect: Dialect) -> io::Result<Connection> {
        let mut connected = Err(io::Error::other("the host has no address"));
        for address in gateway.to_socket_addrs()? {
            connected =
                connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = connected?;
        stream.set_nodelay(true)?;
        let socket =
            Socket { stream: Arc::new(stream), deadline: Arc::new(Mutex::new(Instant::now())) };
        Ok(Connection { client: client(socket.clone(), socket.clone(), dialect), socket })
    }

    /// After any failure but [`Failure::Refused`] a late reply may follow, so drop the connection.
    pub fn run<T>(
        &mut self,
        timeout: Duration,
        calls: impl FnOnce(&mut Client) -> thrift::Result<T>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + timeout;
        *self.socket.deadline.lock() = deadline;
        let result = calls(&mut self.client);
        // Otherwise dropping the buffer of a half-sent request would wait to send the rest.
        *self.socket.deadline.lock() = Instant::now();
        result.map_err(|error| match error {
            thrift::Error::User(error) => Failure::Refused(first_line(&remote_message(&*error))),
            _ if Instant::now() >= deadline => Failure::TimedOut,
            thrift::Error::Transport(error)
                if error.kind == thrift::TransportErrorKind::EndOfFile =>
            {
                Failure::Broken("it closed the connection".to_owned())
            }
            thrift::Error::Transport(error) => Failure::Broken(first_line(&error.message)),
            thrift::Error::Protocol(error) => Failure::Broken(first_line(&error.message)),
            thrift::Error::Application(error) => Failure::Broken(first_line(&error.message)),
        })
    }
}

/// HBase's errors display only their type's name.
fn remote_message(error: &(dyn std::error::Error + 'static)) -> String {
    let message = (error.downcast_ref::<IOError>().map(|error| &error.message))
        .or_else(|| error.downcast_ref::<IllegalArgument>().map(|error| &error.message))
        .or_else(|| error.downcast_ref::<AlreadyExists>().map(|error| &error.message));
    message.cloned().flatten().unwrap_or_else(|| error.to_string())
}

/// Messages come with whole Java stack traces.
fn first_line(message: &str) -> String {
    message
        .trim_start()
        .chars()
        .take_while(|character| !character.is_control())
        .take(MAX_CAUSE_CHARS)
        .collect()
}

/// A plain socket time-out starts again with each byte, so a trickle could go on for ever.
#[derive(Clone)]
struct Socket {
    stream: Arc<TcpStream>,
    deadline: Arc<Mutex<Instant>>,
}

impl Socket {
    fn before_deadline(
        &self,
        mut step: impl FnMut(&TcpStream, Duration) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let left = self.deadline.lock().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(ErrorKind::TimedOut.into());
            }
            match step(&self.stream, left) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                result => return result,
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.before_deadline(|mut stream, left| {
            stream.set_read_timeout(Some(left)).and_then(|()| stream.read(buffer))
        })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.before_deadline(|mut stream, left| {
            stream.set_write_timeout(Some(left)).and_then(|()| stream.write(bytes))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
