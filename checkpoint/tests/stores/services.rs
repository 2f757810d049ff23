//! The servers that `ops/services` starts have no passwords, so no other machine may reach them.

use std::net::SocketAddr;
use std::process::Command;

fn output(program: &str, arguments: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(arguments).output().expect(program).stdout)
        .unwrap()
}

/// Checks Kafka and ZooKeeper too, if they are running.
#[test]
#[ignore = "needs HBase"]
fn every_service_listens_on_loopback_only() {
    let status = output(concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/services"), &["status"]);
    assert!(
        status.contains(&crate::hbase::gateway()),
        "is COUGAR_SERVICES_DIR that of the running HBase?\n{status}"
    );
    let sockets =
        output("ss", &["--no-header", "--listening", "--tcp", "--udp", "--numeric", "--processes"]);
    for line in status.lines() {
        let [service, "running", "pid", pid, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let own = sockets.lines().filter(|socket| socket.contains(&format!("pid={pid},")));
        let addresses: Vec<&str> =
            own.map(|socket| socket.split_whitespace().nth(4).unwrap()).collect();
        let is_loopback = |address: &&str| {
            address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
        };
        assert!(
            !addresses.is_empty() && addresses.iter().all(is_loopback),
            "{service} listens on {addresses:?}"
        );
    }
}
