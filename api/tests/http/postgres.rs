//! PostgreSQL's protocol, message by message. Real clients are in `ops/tests`.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use cougar_api::{Auth, Limits, ServerConfig, StartError};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::extendedquery::{Bind, Describe, Execute, Parse, Sync};
use pgwire::messages::simplequery::Query;
use pgwire::messages::startup::{Authentication, Password, SecretKey, Startup};
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};

use crate::support::{Site, eventually};

const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 100000000000)";

pub struct Client {
    socket: TcpStream,
    input: BytesMut,
    key: (i32, SecretKey),
}

pub fn listen(site: &Site) -> SocketAddr {
    site.server.listen_for_postgres("127.0.0.1:0".parse().unwrap()).unwrap()
}

impl Client {
    fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { socket, input: BytesMut::new(), key: Default::default() }
    }

    /// With what it was told.
    pub fn log_in(address: SocketAddr, password: &str) -> (Self, String) {
        let mut client = Self::connect(address);
        let mut told = client.send(&Startup::new()).replies();
        if told == "password?" {
            told = client.send(&Password::new(password.into())).replies();
        }
        (client, told)
    }

    fn send(&mut self, message: &impl Message) -> &mut Self {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes).unwrap();
        self.socket.write_all(&bytes).unwrap();
        self
    }

    pub fn ask(&mut self, sql: &str) -> String {
        self.send(&Query::new(sql.into())).replies()
    }

    /// A summary of the messages until it is the client's turn, or the connection ends.
    fn replies(&mut self) -> String {
        let (context, mut all) = (DecodeContext::new(ProtocolVersion::PROTOCOL3_0), Vec::new());
        loop {
            let Some(reply) = Reply::decode(&mut self.input, &context).unwrap() else {
                let mut piece = [0; 4096];
                match self.socket.read(&mut piece) {
                    Ok(count @ 1..) => self.input.extend(&piece[..count]),
                    _ => return all.join(", ") + ", closed",
                }
                continue;
            };
            match reply {
                Reply::Authentication(Authentication::CleartextPassword) => {
                    return "password?".into();
                }
                Reply::BackendKeyData(it) => self.key = (it.pid, it.secret_key),
                Reply::ErrorResponse(it) => all.push(format!("error {}", it.fields[2].1)),
                Reply::NoticeResponse(it) => all.push(it.fields[0].1.clone()),
                Reply::ParameterDescription(it) => all.push(format!("{:?}", it.types)),
                Reply::DataRow(mut it) => {
                    let cells = (0..it.field_count).map(|_| {
                        let length = it.data.get_i32().max(0) as usize;
                        it.data.split_to(length).escape_ascii().to_string()
                    });
                    all.push(Vec::from_iter(cells).join(" | "));
                }
                Reply::CommandComplete(it) => all.push(it.tag),
                Reply::EmptyQueryResponse(_) => all.push("empty".into()),
                Reply::PortalSuspended(_) => all.push("more".into()),
                Reply::ReadyForQuery(it) => {
                    return [all, vec![format!("{:?}", it.status)]].concat().join(", ");
                }
                _ => {}
            }
        }
    }
}

fn parse(name: &str, sql: &str) -> Parse {
    Parse::new(Some(name.into()), sql.into(), Vec::new())
}

fn bind(statement: &str, parameters: &[&'static str]) -> Bind {
    let parameters = parameters.iter().map(|text| Some((*text).into())).collect();
    Bind::new(None, Some(statement.into()), Vec::new(), parameters, Vec::new())
}

#[test]
fn simple_queries_run_in_turn_until_one_fails() {
    let site = Site::new();
    let (mut client, _) = Client::log_in(listen(&site), "");
    for (sql, replies) in [
        ("-- ping", "empty, Idle"),
        (
            "SELECT ';'; SELECT 2; SELECT nothing; SELECT 4",
            ";, SELECT 1, 2, SELECT 1, error 42601, Idle",
        ),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "WARNING, BEGIN, Transaction"),
        ("SAVEPOINT a; ROLLBACK TO a", "SAVEPOINT, ROLLBACK, Transaction"),
        ("COMMIT", "COMMIT, Idle"),
        ("SET application_name = 'a''b'; SHOW application_name", r"SET, a\'b, SHOW, Idle"),
        (
            "BEGIN; SET LOCAL jit = on; SHOW jit; END; SHOW jit",
            "BEGIN, SET, on, SHOW, COMMIT, off, SHOW, Idle",
        ),
        ("SET TIME ZONE 'Etc/UTC'; SET timezone TO 'Europe/Paris'", "SET, error 0A000, Idle"),
        ("SET client_encoding = 'LATIN1'", "error 0A000, Idle"),
        ("SET role admin", "error 42704, Idle"),
        ("DISCARD ALL; SHOW application_name", "DISCARD ALL, , SHOW, Idle"),
        (
            "SELECT '2026-03-01 12:00:00.25Z'::timestamptz",
            "2026-03-01 12:00:00.25+00, SELECT 1, Idle",
        ),
        ("DROP VIEW totals", "error 42601, Idle"),
    ] {
        assert_eq!(client.ask(sql), replies, "{sql}");
    }
}

#[test]
fn a_prepared_statement_is_described_read_in_pages_and_outlives_errors() {
    let site = Site::new();
    let (mut client, _) = Client::log_in(listen(&site), "");
    client.send(&parse("p", "SELECT n FROM generate_series(1, 9) n WHERE n <= $1"));
    client.send(&Describe::new(b'S', Some("p".into()))).send(&bind("p", &["3"]));
    client.send(&Execute::new(None, 2)).send(&Execute::new(None, 2));
    assert_eq!(client.send(&Sync::new()).replies(), "[20], 1, 2, more, 3, SELECT 1, Idle");

    client.send(&bind("p", &["3 OR true"])).send(&Execute::new(None, 0)).send(&bind("gone", &[]));
    assert_eq!(client.send(&Sync::new()).replies(), "error 42601, Idle");
    client.send(&parse("p", "SELECT 1"));
    assert_eq!(client.send(&Sync::new()).replies(), "error 42P05, Idle");
    client.send(&bind("p", &["1"])).send(&Execute::new(None, 0));
    assert_eq!(client.send(&Sync::new()).replies(), "1, SELECT 1, Idle");

    client
        .send(&parse("all", "SELECT * FROM totals"))
        .send(&Describe::new(b'S', Some("all".into())));
    client.send(&Sync::new()).replies();
    site.service.sql("DROP VIEW totals; CREATE VIEW totals AS SELECT avg(v) FROM s", true).unwrap();
    client.send(&bind("all", &[])).send(&Execute::new(None, 0));
    assert_eq!(client.send(&Sync::new()).replies(), "error 0A000, Idle");
}

#[test]
fn the_password_is_a_token_with_its_role() {
    let auth = Auth::Tokens("read r\nevents e\ningest i".parse().unwrap());
    let site = Site::with(ServerConfig { auth, ..ServerConfig::default() });
    let address = listen(&site);
    assert_eq!(Client::log_in(address, "").1, "error 28P01, closed");
    assert_eq!(Client::log_in(address, "i").1, "error 28000, closed");
    let sql = "SELECT count(*) FROM information_schema.tables; SELECT count(*) FROM s";
    assert_eq!(Client::log_in(address, "r").0.ask(sql), "1, SELECT 1, error 42501, Idle");
    assert_eq!(Client::log_in(address, "e").0.ask(sql), "2, SELECT 1, 0, SELECT 1, Idle");

    let mut skipper = Client::connect(address);
    assert_eq!(skipper.send(&Startup::new()).replies(), "password?");
    assert_eq!(skipper.ask("SELECT 1"), "error 08P01, closed");
    let refusal = Site::new().server.listen_for_postgres("0.0.0.0:0".parse().unwrap());
    assert!(matches!(refusal, Err(StartError::OpenByAccident(_))));
}

#[test]
fn only_its_own_key_cancels_a_statement_and_a_full_node_takes_it() {
    let site = Site::limited(Limits { connections: 8, ..Limits::default() });
    let address = listen(&site);
    let (mut client, _) = Client::log_in(address, "");
    assert_eq!(Client::log_in(address, "").1, "error 53300, closed");
    let (id, secret) = client.key.clone();
    let cancel = |secret| Client::connect(address).send(&CancelRequest::new(id, secret)).replies();

    client.send(&Query::new(format!("SET statement_timeout = 300; {ENDLESS}")));
    cancel(SecretKey::I32(!secret.as_i32().unwrap()));
    assert_eq!(client.replies(), "SET, error 57014, Idle");
    std::thread::scope(|scope| {
        let running = scope.spawn(|| client.ask(&format!("RESET ALL; {ENDLESS}")));
        eventually("it is cancelled", || {
            !cancel(secret.clone()).is_empty() && running.is_finished()
        });
        assert_eq!(running.join().unwrap(), "RESET, error 57014, Idle");
    });

    client.send(&Query::new(ENDLESS.into()));
    drop(client);
    eventually("its place is free", || Client::log_in(address, "").1 == "Idle");
}

#[test]
fn messages_and_statements_have_limits() {
    let stall_timeout = Duration::from_millis(500);
    let site =
        Site::limited(Limits { idle_buffer_bytes: 64 << 10, stall_timeout, ..Limits::default() });
    let address = listen(&site);
    let answer_to = |mut client: Client, bytes: &[u8]| {
        client.socket.write_all(bytes).unwrap();
        client.replies()
    };
    let session = || Client::log_in(address, "").0;
    assert_eq!(
        answer_to(Client::connect(address), b"POST / HTTP/1.1\r\n\r\n"),
        "error 08P01, closed"
    );
    assert_eq!(answer_to(session(), b"Q\x7f\0\0\0"), "error 08P01, closed");
    assert_eq!(answer_to(session(), b"Q\0\0\0\x01"), "error 08P01, closed");
    assert_eq!(answer_to(session(), b"B\0\0\0\x05\0"), "error 08P01, closed");
    assert_eq!(answer_to(session(), b"Q\0\0\0\x20SEL"), ", closed");

    let (mut client, long) = (session(), format!("SELECT '{}'", "x".repeat(10_000)));
    (0..7).for_each(|name| _ = client.send(&parse(&name.to_string(), &long)));
    assert_eq!(client.send(&Sync::new()).replies(), "error 53200, Idle");
    assert_eq!(answer_to(session(), b"Q\0\x01\0\0"), "error 53200, closed");
    assert_eq!(client.ask("DEALLOCATE ALL"), "DEALLOCATE ALL, Idle");
    assert_eq!(client.send(&parse("again", &long)).send(&Sync::new()).replies(), "Idle");
}
