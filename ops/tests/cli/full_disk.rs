//! A node on a small file system of its own, which fills up.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use cougar_api::Client;
use cougar_engine::Delivery;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, Process, SCHEMA, await_ready, eventually, line};

/// A `tmpfs` that only the children of one process see, and that goes with it.
struct SmallDisk {
    holder: Process,
    folder: TempDir,
}

impl SmallDisk {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let script = r#"mount -t tmpfs -o size=12m tmpfs "$0" && touch "$0/other" && exec cat"#;
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", script]).arg(folder.path()).stdin(Stdio::piped());
        let disk = Self { holder: Process::spawn(&mut command), folder };
        eventually("the disk is mounted", || disk.other_file().exists().then_some(()));
        disk
    }

    fn other_file(&self) -> PathBuf {
        format!("/proc/{}/root{}/other", self.holder.0.id(), self.folder.path().display()).into()
    }

    fn fill(&self) {
        let mut other = File::options().append(true).open(self.other_file()).unwrap();
        while other.write_all(&[0; 4096]).is_ok() {}
    }

    fn serve(&self) -> (Process, Client) {
        let log = self.folder.path().join("log");
        let mut command = Command::new("nsenter");
        command.args(["-U", "-m", "--preserve-credentials", "-t", &self.holder.0.id().to_string()]);
        command.args([BINARY, "serve", "--listen", "127.0.0.1:0", "--log-format", "json"]);
        command.args(["--checkpoint-every", "1h", "--data"]).arg(self.folder.path().join("data"));
        let mut process = Process::spawn(command.stderr(File::create(&log).unwrap()));
        let client = Client::new(&await_ready(&mut process, &log), None, None).unwrap();
        (process, client)
    }
}

#[test]
#[ignore = "needs util-linux, and leave to make a user namespace"]
fn a_start_an_append_and_a_checkpoint_take_the_room_of_saved_history() {
    let disk = SmallDisk::new();
    let body = String::from_iter((0..100).map(|key| line(&format!("{key:01000}"), 1)));
    let send = |client: &Client| client.ingest("s", body.as_bytes(), &Delivery::AtLeastOnce);
    let (node, client) = disk.serve();
    client.sql(SCHEMA).unwrap();
    (0..80).for_each(|_| drop(send(&client).unwrap()));
    client.checkpoint().unwrap();
    send(&client).unwrap();
    drop(node);

    disk.fill();
    let (_node, client) = disk.serve();
    disk.fill();
    send(&client).unwrap();
    disk.fill();
    client.checkpoint().unwrap();
    let answer: Value = client.query("totals", &[("select", "n"), ("read", "committed")]).unwrap();
    assert_eq!(answer["rows"][0]["n"], 8_200);
    assert!(client.status().unwrap().node.log.bytes > 3 << 20, "more went than had to");
    assert!(fs::read_to_string(disk.folder.path().join("log")).unwrap().contains("disk is full"));
}
