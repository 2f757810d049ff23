//! A reader's terminal: a folder with the files that the manual speaks of, and a node.

use std::fs::{self, File};
use std::path::Path;
use std::process;

use cougar_api::Client;
use tempfile::TempDir;

use super::shell::{Command, DEFAULT_ADDRESSES, LOG_FOLDER, commands};
use crate::examples::ACCESS_LOG;
use crate::support::{Process, await_ready, cougar, eventually, finish, repository};

/// Makes a refusal a failure, and ends a live stream once it has had time to start.
const PRELUDE: &str = r#"set -euo pipefail
curl() {
  local options=(-q --silent --show-error --noproxy '*' --fail-with-body)
  [[ $* == *-N* ]] || { command curl "${options[@]}" "$@"; return; }
  command curl "${options[@]}" --max-time 1 "$@" || (($? == 28))
}
"#;

const ORDERS: &str = "ts,shop,cents\n2026-03-01T09:30:00Z,quay,450\n";

pub struct Session {
    node: Option<Process>,
    address: String,
    folder: TempDir,
}

impl Session {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in [
            ("access.log", ACCESS_LOG),
            ("access.log.2.gz", ACCESS_LOG),
            ("var/log/nginx/access.log", ACCESS_LOG),
            ("orders.csv", ORDERS),
            ("exports/orders.csv", ORDERS),
        ] {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mut session = Self { node: None, address: "127.0.0.1:0".into(), folder };
        session.run(&commands("cougar serve")[0]).unwrap();
        session.copy(&repository().join("examples"), &session.folder.path().join("examples"));
        session
    }

    fn copy(&self, from: &Path, to: &Path) {
        if from.is_file() {
            let text = fs::read_to_string(from).unwrap();
            return fs::write(to, calling_only(&self.address, &text)).unwrap();
        }
        fs::create_dir(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), &to.join(entry.file_name()));
        }
    }

    /// The error is what the command printed. One that runs a node replaces the session's.
    pub fn run(&mut self, command: &Command) -> Result<(), String> {
        let Some(kind) = command.node_kind() else {
            let ended = finish(&mut self.bash(&command.text));
            return if ended.code == Some(0) { Ok(()) } else { Err(ended.stdout + &ended.stderr) };
        };
        self.node = None;
        let (text, log) = (command.text.replace(" &", ""), self.folder.path().join("node.log"));
        let mut bash = self.bash(&format!("exec {text}"));
        bash.env("COUGAR_LISTEN", &self.address).env("COUGAR_LOG_FORMAT", "json");
        bash.stdout(process::Stdio::null()).stderr(File::create(&log).unwrap());
        self.address = await_ready(self.node.insert(Process::spawn(&mut bash)), &log);
        let client = Client::new(&self.address, None, None).unwrap();
        let has_views = || client.views().is_ok_and(|views| !views.is_empty());
        eventually("it has made its views", || (kind == "serve" || has_views()).then_some(()));
        Ok(())
    }

    fn bash(&self, text: &str) -> process::Command {
        let mut text = text.replace(LOG_FOLDER, &LOG_FOLDER[1..]);
        for address in DEFAULT_ADDRESSES {
            text = text.replace(address, &self.address);
        }
        let text = calling_only(&self.address, &text);
        let binary = cougar(&[]).get_program().to_owned();
        let folder = Path::new(&binary).parent().unwrap().display();
        let mut bash = process::Command::new("bash");
        bash.arg("-c").arg(format!("{PRELUDE}{text}"));
        bash.current_dir(&self.folder).stdin(process::Stdio::null()).env_clear();
        bash.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        bash.env("COUGAR_URL", &self.address).env("COUGAR_ONCE", "true");
        bash
    }
}

/// `text` with each webhook and receiver aimed at this node, and not at whatever happens to have the
/// example's address. That becomes a fragment.
fn calling_only(node: &str, text: &str) -> String {
    let mut done = String::new();
    for part in text.split_inclusive("://") {
        let before = part.strip_suffix("https://").or(part.strip_suffix("http://"));
        // The words since the last address, which may be in an earlier statement.
        let is_called = |before: &&str| {
            let words = before.to_lowercase();
            let last = words.trim_end_matches(|it: char| !it.is_alphanumeric());
            words.contains("webhook") || words.contains("receiver") && last.ends_with("url")
        };
        match before.filter(is_called) {
            Some(before) => done.extend([before, "http://", node, "/healthz#"]),
            None => done.push_str(part),
        }
    }
    done
}

#[test]
fn webhooks_and_receivers_are_aimed_at_the_session() {
    let sql = "CREATE RECEIVER a WITH (type = 'slack', url = 'https://a.example/x');
        CREATE RECEIVER b WITH (URL='http://b.example', type = 'webhook');
        CREATE RULE r WITH (webhook = 'https://c.example') AS SELECT 1 FROM s WHERE url = 'https://kept.example'";
    for text in [sql, &Command::applying(sql).text] {
        let aimed = calling_only("node", text);
        let hosts = aimed.split("://").skip(1).map(|it| it.split(['/', '\'']).next().unwrap());
        assert_eq!(Vec::from_iter(hosts), ["node", "node", "node", "kept.example"]);
    }
}
