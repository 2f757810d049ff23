//! Slow, idle and surplus clients; recovery and shutdown.

use std::time::Duration;

use cougar_api::{ClientError, Limits, ServerConfig};

use crate::support::{INGEST, LINE, Site, eventually, lines};

const TINY: Duration = Duration::from_millis(100);

#[test]
fn during_recovery_a_node_is_alive_but_not_ready() {
    let site = Site::recovering(ServerConfig::default());
    site.client().alive().unwrap();
    for request in ["GET /readyz", "GET /metrics", "GET /v1/query/totals", INGEST, "POST /v1/sql"] {
        site.call(request, &[], LINE).refused(503, "recovering");
    }
    assert!(matches!(site.client().ready(), Err(ClientError::Unavailable { .. })));
    site.server.attach(site.service.clone());
    site.client().ready().unwrap();
}

#[test]
fn slow_headers_and_idle_connections_are_closed() {
    let site = Site::limited(Limits { header_timeout: TINY * 5, ..Limits::default() });
    let (silent, mut slow, mut idle) = (site.connect(), site.connect(), site.connect());
    slow.send("GET /healthz HTTP/1.1\r\nHo");
    idle.head("GET /healthz", &[]);
    idle.reply().ok();
    for socket in [silent, slow, idle] {
        assert_eq!(socket.rest(), b"");
    }
}

#[test]
fn a_stalled_body_gets_408_and_gives_its_memory_back() {
    let site = Site::limited(Limits { stall_timeout: TINY, ..Limits::default() });
    let mut socket = site.connect();
    socket.head(INGEST, &["Content-Length: 100000"]);
    socket.send(LINE);
    socket.reply().refused(408, "stalled");
    assert_eq!((site.accepted(), site.service.status().memory.requests_bytes), (0, 0));
}

#[test]
fn a_body_that_trickles_gets_408_though_it_never_stalls() {
    let site = Site::limited(Limits { stall_timeout: TINY * 5, ..Limits::default() });
    let mut socket = site.connect();
    socket.head(INGEST, &["Content-Length: 14"]);
    for _ in 0..14 {
        std::thread::sleep(TINY / 2);
        socket.send("\n");
    }
    socket.reply().refused(408, "too slowly");
}

#[test]
fn a_body_cut_short_counts_nothing() {
    let site = Site::new();
    let mut socket = site.connect();
    socket.head(INGEST, &["Content-Length: 100000"]);
    socket.send(LINE);
    eventually("the body is begun", || site.service.status().memory.requests_bytes > 0);
    drop(socket);
    eventually("the body is dropped", || site.service.status().memory.requests_bytes == 0);
    assert_eq!(site.accepted(), 0);
}

#[test]
fn a_reader_that_stalls_is_cut_off_and_its_answer_freed() {
    let site = Site::limited(Limits { stall_timeout: TINY * 5, ..Limits::default() });
    // Each key is returned eight times: more than the sockets' buffers hold.
    let keys = lines((0..400).map(|key| format!("{key:08000}")));
    site.service.ingest("s", keys.as_bytes(), cougar_engine::Delivery::AtLeastOnce).unwrap();
    let copies: Vec<String> = (0..8).map(|copy| format!("k+AS+k{copy}")).collect();
    let mut socket = site.connect();
    socket.head(&format!("GET /v1/query/totals?by={}", copies.join(",")), &[]);
    assert_eq!(socket.line(), "HTTP/1.1 200 OK");
    eventually("the answer is freed", || site.service.status().memory.queries_bytes == 0);
    assert!(socket.rest().len() < 400 * 8000 * 8);
}

#[test]
fn a_connection_past_the_limit_gets_503() {
    let site = Site::limited(Limits { connections: 2, ..Limits::default() });
    let held = [site.connect(), site.connect()];
    site.get("/healthz").refused(503, "limit of 2 connections");
    drop(held);
    eventually("a place is free", || site.get("/healthz").status == 200);
}

#[test]
fn only_so_many_idle_connections_keep_a_grown_buffer() {
    let site = Site::limited(Limits { idle_buffer_bytes: 900 << 10, ..Limits::default() });
    let mut kept = Vec::new();
    let closed = [200_000, 200_000, 200_000, 100].map(|bytes| {
        let mut socket = site.connect();
        socket.head(INGEST, &[&format!("Content-Length: {bytes}")]);
        socket.send("\n".repeat(bytes));
        let reply = socket.reply();
        assert_eq!(reply.ok()["skipped"], bytes);
        kept.push(socket);
        reply.headers.contains_key("connection")
    });
    assert_eq!(closed, [false, false, true, false]);
}

#[test]
fn shutdown_finishes_a_request_in_flight_and_ends_the_rest() {
    let site = Site::new();
    let mut events = site.client().live("totals", &[("where", "k = 'none'")]).unwrap();
    events.next().unwrap().unwrap();
    let (idle, mut sending) = (site.connect(), site.connect());
    sending.head(INGEST, &[&format!("Content-Length: {}", LINE.len()), "Expect: 100-continue"]);
    assert_eq!(sending.reply().status, 100);
    std::thread::scope(|scope| {
        scope.spawn(|| drop(site.server));
        assert_eq!((events.next(), idle.rest()), (None, vec![]));
        sending.send(LINE);
        assert_eq!(sending.reply().ok()["accepted"], 1);
    });
}
