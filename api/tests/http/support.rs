//! A node behind a server, and a bare HTTP client that can misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_api::{Client, Limits, Server, ServerConfig};
use cougar_engine::{Config, Node, Service};
use serde_json::Value;
use tempfile::TempDir;

/// Long enough for a busy machine. Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(30);

pub const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW totals WITH (bucket = '1h') AS
    SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k";
pub const LINE: &str = "{\"ts\":1700000000,\"k\":\"a\",\"v\":1}\n";
pub const INGEST: &str = "POST /v1/ingest/s";

pub struct Site {
    pub server: Server,
    pub service: Arc<dyn Service>,
    _folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self::with(ServerConfig::default())
    }

    pub fn limited(limits: Limits) -> Self {
        Self::with(ServerConfig { limits, ..ServerConfig::default() })
    }

    pub fn with(config: ServerConfig) -> Self {
        Self::with_memory(config, 1 << 30)
    }

    pub fn with_memory(config: ServerConfig, memory_bytes: u64) -> Self {
        let site = Self::start(config, memory_bytes);
        site.server.attach(site.service.clone());
        site
    }

    /// A node that has `SCHEMA`, and that its server has not been given yet.
    pub fn recovering(config: ServerConfig) -> Self {
        Self::start(config, 1 << 30)
    }

    fn start(config: ServerConfig, memory_bytes: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let mut node = Config::new(folder.path());
        node.memory_bytes = memory_bytes;
        let service = Arc::new(Node::open(node).unwrap());
        service.sql(SCHEMA, false).unwrap();
        Self { server: Server::start(config).unwrap(), service, _folder: folder }
    }

    pub fn client(&self) -> Client {
        Client::new(&self.server.url(), None, None).unwrap()
    }

    pub fn connect(&self) -> Socket {
        let stream = TcpStream::connect(self.server.address()).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        Socket(BufReader::new(stream))
    }

    /// `request` is such as `GET /healthz`. The whole body is sent before the reply is read.
    pub fn call(&self, request: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Reply {
        let mut socket = self.connect();
        let length = format!("Content-Length: {}", body.as_ref().len());
        socket.head(request, &[headers, &[&length]].concat());
        socket.send(body);
        socket.reply()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), &[], "")
    }

    pub fn accepted(&self) -> u64 {
        self.service.streams().unwrap().iter().map(|stream| stream.accepted).sum()
    }
}

pub struct Socket(BufReader<TcpStream>);

impl Socket {
    pub fn head(&mut self, request: &str, headers: &[&str]) {
        let has_host = headers.iter().any(|header| header.starts_with("Host:"));
        let host = if has_host { "" } else { "Host: 127.0.0.1\r\n" };
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        self.send(format!("{request} HTTP/1.1\r\n{host}{headers}\r\n"));
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send_chunk(&mut self, chunk: &str) {
        self.send(format!("{:x}\r\n{chunk}\r\n", chunk.len()));
    }

    pub fn reply(&mut self) -> Reply {
        let status = self.line().split(' ').nth(1).expect("a status line").parse().unwrap();
        let headers: BTreeMap<String, String> = std::iter::from_fn(|| {
            let line = self.line();
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            (&mut self.0).take(length.parse().unwrap()).read_to_end(&mut body).unwrap();
        } else if headers.contains_key("transfer-encoding") {
            while let length @ 1.. = u64::from_str_radix(&self.line(), 16).unwrap() {
                (&mut self.0).take(length).read_to_end(&mut body).unwrap();
                self.line();
            }
        }
        if headers.get("content-encoding").is_some_and(|it| it == "gzip") {
            let packed = std::mem::take(&mut body);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut body).unwrap();
        }
        Reply { status, headers, body: String::from_utf8(body).unwrap() }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// What arrives before the node closes the connection.
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json", "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:#?}");
        self.json()
    }

    /// Checks the error's shape too, and returns the whole of it.
    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        let json = self.json();
        assert!(json["error"]["code"].is_string(), "{json}");
        assert!(json["error"]["message"].as_str().unwrap().contains(cause), "{json}");
        assert_eq!(self.headers.contains_key("retry-after"), status == 503, "{self:#?}");
        json
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A line for each key.
pub fn lines<Key: serde::Serialize>(keys: impl IntoIterator<Item = Key>) -> String {
    let line = |key| format!("{}\n", serde_json::json!({"ts": 1_700_000_000, "k": key, "v": -2}));
    keys.into_iter().map(line).collect()
}
