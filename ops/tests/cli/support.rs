//! Runs the real binary: a command to its end, or a node on loopback.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use cougar_api::{Client, ClientError};
use cougar_engine::{Delivery, Receipt};
use serde_json::Value;
use tempfile::TempDir;

/// Long enough for a busy machine. Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub const BINARY: &str = env!("CARGO_BIN_EXE_cougar");

pub const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW totals AS SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k";

/// An event for `SCHEMA`.
pub fn line(key: &str, value: i64) -> String {
    format!("{}\n", serde_json::json!({"ts": 1_700_000_000, "k": key, "v": value}))
}

/// `cougar ARGS`, untouched by any `COUGAR_` variable of whoever runs the tests.
pub fn cougar(args: &[&str]) -> Command {
    command_of(BINARY.as_ref(), args)
}

fn command_of(binary: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(binary);
    let inherited = std::env::vars_os().map(|(name, _)| name);
    for name in inherited.filter(|name| name.to_string_lossy().starts_with("COUGAR_")) {
        command.env_remove(name);
    }
    command.args(args).stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed_with(&self, code: i32, cause: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(cause), "{self:#?}");
    }
}

/// Runs `command` to its end. One that does not end is killed, and fails the test.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let folder = TempDir::new().unwrap();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
    command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
    let code = Process::spawn(command).wait().code();
    Finished { code, stdout: read(&stdout), stderr: read(&stderr) }
}

/// Polls until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A loopback address for a server that must be told its port.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// The body of the reply, if one comes and it is a 200.
pub fn http_get(address: &str, path: &str) -> Option<String> {
    let (mut socket, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    socket.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.into())
}

/// A temporary folder of files that flags name.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// A child that is killed when dropped, so that a failing test leaves nothing running.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// `name` is such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.0.try_wait().unwrap())
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A ready node with a temporary folder of its own. A failing test prints its log.
pub struct Node {
    pub process: Process,
    /// Plain HTTP, with no token.
    pub client: Client,
    /// `HOST:PORT`.
    pub address: String,
    binary: PathBuf,
    folder: TempDir,
}

impl Node {
    /// `cougar serve FLAGS` on a free port.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_command(&[&["serve"], flags].concat())
    }

    /// For any command that takes `serve`'s flags. `args` starts with its name.
    pub fn start_command(args: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", args)
    }

    pub fn start_at(listen: &str, args: &[&str]) -> Self {
        Self::start_binary(BINARY.into(), listen, args)
    }

    /// The node keeps to `binary` when it is restarted.
    pub fn start_binary(binary: PathBuf, listen: &str, args: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let (process, address) = launch(&binary, args, listen, folder.path());
        let client = Client::new(&address, None, None).unwrap();
        Self { process, client, address, binary, folder }
    }

    /// Kills the node if it still runs, and starts `cougar serve FLAGS` on its data and port.
    pub fn restart(&mut self, flags: &[&str]) {
        self.restart_command(&[&["serve"], flags].concat());
    }

    pub fn restart_command(&mut self, args: &[&str]) {
        self.process.kill();
        (self.process, _) = launch(&self.binary, args, &self.address, self.folder.path());
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.wait()
    }

    /// Sends SIGHUP, and gives the errors that the node logs for it.
    pub fn reload(&self) -> String {
        self.reload_by(|| self.process.signal("HUP"))
    }

    pub fn reload_by(&self, signal: impl FnOnce()) -> String {
        let before = self.log().len();
        signal();
        let logged = eventually("the node has reloaded", || {
            Some(self.log().split_off(before)).filter(|it| it.contains("reloaded"))
        });
        logged.lines().filter(|line| line.contains("ERROR")).collect()
    }

    /// The folder given as `--data`.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// What the latest run has logged: a JSON object on each line.
    pub fn log(&self) -> String {
        read(&self.folder.path().join("log"))
    }

    /// A client command, aimed at this node.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = cougar(args);
        command.env("COUGAR_URL", self.client.url());
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        finish(&mut self.command(args))
    }

    /// Sends `body` once, waiting out any 503.
    #[track_caller]
    pub fn ingest(&self, stream: &str, body: &str) -> Receipt {
        let send = || match self.client.ingest(stream, body.as_bytes(), &Delivery::AtLeastOnce) {
            Err(ClientError::Unavailable { .. }) => None,
            outcome => Some(outcome.unwrap()),
        };
        eventually("the node takes the body", send)
    }

    /// Each series of `/metrics`, by its name and labels.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let page = self.client.metrics().unwrap();
        let samples =
            page.lines().filter(|it| !it.starts_with('#')).filter_map(|it| it.rsplit_once(' '));
        samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
    }

    /// The `rows` of a query's reply.
    #[track_caller]
    pub fn rows(&self, view: &str, parameters: &[(&str, &str)]) -> Value {
        self.client.query::<Value>(view, parameters).unwrap()["rows"].take()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill();
        if std::thread::panicking() {
            eprintln!("the node's log:\n{}", self.log());
        }
    }
}

/// Returns once the node has logged that it is ready, with the address that it logged.
fn launch(binary: &Path, args: &[&str], listen: &str, folder: &Path) -> (Process, String) {
    let log = folder.join("log");
    let mut command = command_of(binary, args);
    command.args(["--listen", listen, "--log-format", "json", "--data"]).arg(folder.join("data"));
    let mut process =
        Process::spawn(command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()));
    let address = await_ready(&mut process, &log);
    (process, address)
}

/// `log` is the node's standard error, in JSON.
pub fn await_ready(process: &mut Process, log: &Path) -> String {
    eventually("the node is ready", || {
        let exit = process.0.try_wait().unwrap();
        let text = read(log);
        assert!(exit.is_none(), "the node ended with {exit:?}:\n{text}");
        let lines: Vec<Value> =
            text.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
        let logged = |message: &str| lines.iter().find(|line| line["message"] == message);
        logged("ready").and(logged("listening")?["address"].as_str().map(String::from))
    })
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into()
}
