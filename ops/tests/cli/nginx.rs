//! `cougar tail` behind a real nginx, whose log a real logrotate turns over; and that nginx's own syslog.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::senders::syslog_address;
use crate::support::{Node, Process, eventually, finish};

const SQL: &str = "CREATE STREAM web WITH (format = 'access');
    CREATE VIEW v AS SELECT count(*) AS hits, count(DISTINCT path) AS paths FROM web";

/// One process, with a socket and every file in `folder`.
fn start_nginx(folder: &Path, log: &str) -> Process {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|name| format!("{name}_temp_path {name};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ {temporary} access_log {log}; server {{ listen unix:{}/socket; return 204; }} }}",
        folder.display()
    );
    fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    let nginx = Process::spawn(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder));
    eventually("nginx listens", || UnixStream::connect(folder.join("socket")).ok());
    nginx
}

/// Returns once nginx has closed the connection, which it does after it has logged the request.
fn visit(folder: &Path, page: u64) {
    let mut socket = UnixStream::connect(folder.join("socket")).unwrap();
    write!(socket, "GET /{page} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 204"), "{reply}");
}

fn rotate(folder: &Path, directives: &str) {
    let config = folder.join("logrotate.conf");
    let log = folder.join("access.log");
    fs::write(&config, format!("{} {{\nrotate 20\ncompress\n{directives}\n}}\n", log.display()))
        .unwrap();
    let mut logrotate = Command::new("/usr/sbin/logrotate");
    finish(logrotate.args(["--force", "--state"]).arg(folder.join("state")).arg(config)).ok();
}

#[test]
#[ignore = "needs nginx and logrotate"]
fn every_request_counts_once_through_rotations_and_kills() {
    let (mut node, temporary) = (Node::start(&[]), TempDir::new().unwrap());
    let folder = temporary.path();
    node.client.sql(SQL).unwrap();
    let nginx = start_nginx(folder, "access.log");
    let reopen =
        format!("create\ndelaycompress\npostrotate\nkill -USR1 {}\nendscript", nginx.0.id());
    let mut command = node.command(&["tail", "--stream", "web"]);
    command.arg(folder.join("access.log*")).stderr(Stdio::null());
    let mut tail = Process::spawn(&mut command);

    let mut pages = 0;
    let mut visit_some = || {
        (pages..pages + 200).for_each(|page| visit(folder, page));
        pages += 200;
    };
    for round in 0..9 {
        visit_some();
        match round % 3 {
            1 => tail.kill(),
            2 => node.restart(&[]),
            _ => {}
        }
        // Requests go on during a rename. During copytruncate they would be lost to any reader.
        std::thread::scope(|scope| {
            let rotation = scope.spawn(|| rotate(folder, &reopen));
            while !rotation.is_finished() {
                visit_some();
            }
        });
        visit_some();
        rotate(folder, "copytruncate\ndelaycompress");
        if round % 3 == 1 {
            tail = Process::spawn(&mut command);
        }
    }
    visit_some();

    let has_all = || (node.client.stream("web").unwrap().accepted >= pages).then_some(());
    eventually("every request arrives", has_all);
    tail.kill();
    finish(command.arg("--once")).ok();
    assert_eq!(node.rows("v", &[]), json!([{"hits": pages, "paths": pages}]));
    assert_eq!(node.client.stream("web").unwrap().rejected, 0);
}

#[test]
#[ignore = "needs nginx"]
fn nginx_logs_straight_to_a_node() {
    let (node, folder) =
        (Node::start(&["--syslog", "udp://127.0.0.1:0=web"]), TempDir::new().unwrap());
    node.client.sql(&SQL.replace("'access'", "'access', unwrap = 'syslog'")).unwrap();
    let _nginx =
        start_nginx(folder.path(), &format!("syslog:server={}", syslog_address(&node, "Udp")));
    (0..50).for_each(|page| visit(folder.path(), page));
    let all = json!([{"hits": 50, "paths": 50}]);
    eventually("every request counts", || (node.rows("v", &[]) == all).then_some(()));
}
