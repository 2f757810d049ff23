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
        let examples = folder.path().join("examples");
        std::os::unix::fs::symlink(repository().join("examples"), examples).unwrap();
        let mut session = Self { node: None, address: "127.0.0.1:0".into(), folder };
        session.run(&commands("cougar serve")[0]).unwrap();
        session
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
        // A rule's webhook must not call whatever happens to be at the example's address.
        let own_webhook = format!("http://{}/healthz#", self.address);
        let text = text.split_inclusive("webhook").enumerate().map(|(index, part)| match index {
            0 => part.to_owned(),
            _ => part.replacen("https://", "http://", 1).replacen("http://", &own_webhook, 1),
        });
        let binary = cougar(&[]).get_program().to_owned();
        let folder = Path::new(&binary).parent().unwrap().display();
        let mut bash = process::Command::new("bash");
        bash.arg("-c").arg(format!("{PRELUDE}{}", String::from_iter(text)));
        bash.current_dir(&self.folder).stdin(process::Stdio::null()).env_clear();
        bash.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        bash.env("COUGAR_URL", &self.address).env("COUGAR_ONCE", "true");
        bash
    }
}
