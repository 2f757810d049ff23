//! PostgreSQL's protocol and SQL, against PostgreSQL's own clients and server.

mod clients;
mod differential;
mod statements;

use std::process::Command;

use serde_json::Value;

use crate::support::Node;

/// A node that speaks the protocol, and the address at which it does.
fn start(flags: &[&str]) -> (Node, String) {
    let node = Node::start(&[&["--postgres", "127.0.0.1:0"], flags].concat());
    let lines = Vec::from_iter(node.log().lines().filter_map(|it| it.parse::<Value>().ok()));
    let logged = lines.iter().find(|it| it["message"] == "listening for PostgreSQL's clients");
    let address = logged.unwrap()["address"].as_str().unwrap().to_owned();
    (node, address)
}

/// Prints rows with `|` between values, and no heading.
fn psql(address: &str) -> Command {
    let mut psql = Command::new("psql");
    psql.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    psql.args(["-XAt", "--no-password", &format!("postgresql://postgres@{address}/postgres")]);
    psql
}
