//! Syslog's listeners.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use cougar_api::{Limits, ServerConfig, StartError, Syslog, Transport};
use serde_json::json;

use crate::support::{Site, eventually};

const SQL: &str =
    "CREATE STREAM logs (app TEXT, peer TEXT FROM LABEL 'peer') WITH (format = 'syslog');
    CREATE VIEW apps AS SELECT app, peer, count(*) AS n FROM logs GROUP BY app, peer";

fn message(app: &str) -> String {
    format!("<14>1 2024-03-05T10:00:00Z web {app} - - - hello")
}

fn listen(site: &Site, transport: Transport, allowed: &[&str]) -> SocketAddr {
    let config = Syslog { transport, address: ([127, 0, 0, 1], 0).into(), stream: "logs".into() };
    let allowed = Vec::from_iter(allowed.iter().map(|it| it.parse().unwrap()));
    site.server.listen_for_syslog(&config, &allowed).unwrap()
}

fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

fn send_datagram(address: SocketAddr, text: &str) {
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(text.as_bytes(), address).unwrap();
}

fn dropped(site: &Site, cause: &str) -> u64 {
    let (metrics, label) = (site.client().metrics().unwrap(), format!("cause=\"{cause}\"}} "));
    metrics.lines().filter_map(|line| line.split_once(&label)?.1.parse::<u64>().ok()).sum()
}

#[test]
fn messages_wait_for_recovery_and_for_their_stream() {
    let site = Site::recovering(ServerConfig::default());
    let (tcp, udp) =
        (listen(&site, Transport::Tcp, &[]), listen(&site, Transport::Udp, &["127.0.0.0/8"]));
    let counted = message("counted") + "\nmore";
    send(tcp, &format!("{} {counted}{}\n{}", counted.len(), message("line"), message("line")));
    send_datagram(udp, &(message("datagram") + "\nmore\0"));
    site.server.attach(site.service.clone());
    site.client().sql(SQL).unwrap();
    send(tcp, &(message("line") + "\n").repeat(20_000));
    eventually("all arrive", || site.accepted() == 20_004);
    let row = |app, n| json!({"app": app, "peer": "127.0.0.1", "n": n});
    let wanted = json!([row("counted", 1), row("datagram", 1), row("line", 20_002)]);
    assert_eq!(site.get("/v1/query/apps?by=app,peer").ok()["rows"], wanted);
}

#[test]
fn a_long_or_stalled_message_is_in_the_ledger() {
    let site = Site::limited(Limits { stall_timeout: Duration::from_secs(2), ..Limits::default() });
    site.client().sql(SQL).unwrap();
    let tcp = listen(&site, Transport::Tcp, &[]);
    let _open = send(tcp, &format!("{}\n{}\n{}", "x".repeat(3 << 20), message("a"), message("b")));
    eventually("both are rejected", || site.client().rejects("logs").unwrap().len() == 2);
    let rejects = site.client().rejects("logs").unwrap();
    assert!(rejects[0].reason.contains("ended within") && rejects[1].reason.contains("1 MiB"));
    assert_eq!(site.accepted(), 1);
}

#[test]
fn only_allowed_peers_may_send() {
    let site = Site::new();
    site.client().sql(SQL).unwrap();
    let open = Syslog {
        transport: Transport::Udp,
        address: ([0, 0, 0, 0], 0).into(),
        stream: "logs".into(),
    };
    assert!(matches!(
        site.server.listen_for_syslog(&open, &[]),
        Err(StartError::SyslogOpenByAccident(_))
    ));

    let others = ["127.0.0.2/32"];
    send_datagram(listen(&site, Transport::Udp, &others), &message("a"));
    let mut refused = send(listen(&site, Transport::Tcp, &others), "");
    assert_eq!(refused.read(&mut [0]).unwrap(), 0);
    send(
        listen(&site, Transport::Tcp, &[]),
        &format!("POST / HTTP/1.1\r\n\r\n{}\n", message("page")),
    );
    eventually("each is counted", || dropped(&site, "denied") == 3);
    assert_eq!(site.accepted(), 0);
}

#[test]
fn datagrams_that_find_no_room_are_counted() {
    let site = Site::with_memory(ServerConfig::default(), 16 << 20);
    let (udp, long) = (listen(&site, Transport::Udp, &[]), message("a") + &"x".repeat(30_000));
    eventually("the queue overflows", || {
        send_datagram(udp, &long);
        dropped(&site, "overflow") > 0
    });
    site.client().sql(SQL).unwrap();
    eventually("those that were held arrive", || site.accepted() >= 5);
}

#[test]
fn a_shutdown_takes_what_a_connection_has_sent() {
    let site = Site::new();
    site.client().sql(SQL).unwrap();
    let mut socket = send(listen(&site, Transport::Tcp, &[]), &(message("a") + "\n"));
    eventually("it is being read", || site.accepted() == 1);
    socket.write_all((message("a") + "\n").repeat(99).as_bytes()).unwrap();
    drop(site.server);
    assert_eq!(site.service.streams().unwrap().iter().map(|it| it.accepted).sum::<u64>(), 100);
}
