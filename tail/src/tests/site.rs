//! A folder of logs, a node, and a tailer between them.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::fake_node::FakeNode;
use crate::{Limits, Notice, Options, Step, TICK, Tailer};

pub const JSON: &str = "format = 'json'";
pub const CSV: &str = "format = 'csv'";
pub const HEADER: &str = "id,text\n";
pub const TINY: Limits = Limits { body_bytes: 200, max_body_bytes: 2000, kept_bytes: 2000 };

pub struct Site {
    pub folder: TempDir,
    pub node: FakeNode,
    pub options: Options,
    pub tailer: Tailer<FakeNode>,
    pub now: SystemTime,
    pub notices: Vec<Notice>,
}

impl Site {
    pub fn new(format: &str, pattern: &str) -> Self {
        let (folder, node) = (TempDir::new().unwrap(), FakeNode::new(format));
        let patterns = vec![folder.path().join(pattern)];
        let options = Options { patterns, host: "host".into(), once: false, open_files: 8 };
        let tailer = tailer(&node, &options);
        Self { folder, node, options, tailer, now: SystemTime::now(), notices: Vec::new() }
    }

    pub fn restart(&mut self) {
        self.tailer = tailer(&self.node, &self.options);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().append(true).create(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn step(&mut self) -> Step {
        let step = self.tailer.step(self.now).unwrap();
        self.notices.extend(self.tailer.take_notices());
        step
    }

    /// Lets this many seconds pass, in which the tailer keeps up.
    pub fn run(&mut self, seconds: f64) -> Step {
        let end = self.now + Duration::from_secs_f64(seconds);
        let mut step = Step::Idle;
        while self.now < end && step != Step::Done {
            self.now += TICK;
            let mut steps = std::iter::repeat_with(|| self.step()).take(100_000);
            step = steps.find(|step| *step != Step::Busy).expect("the tailer never rests");
        }
        step
    }

    /// A new tailer with `once`, run to its end. Gives its count of failures.
    pub fn run_once(&mut self) -> usize {
        self.options.once = true;
        self.restart();
        assert_eq!(self.run(5.0), Step::Done);
        self.tailer.failures()
    }

    #[track_caller]
    pub fn assert_counted(&self, ids: impl IntoIterator<Item = i128>) {
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        assert_eq!((self.node.ids(), self.node.rejects()), (ids, vec![]));
    }

    pub fn told(&self) -> Vec<String> {
        let folder = format!("{}/", self.folder.path().display());
        self.notices.iter().map(|notice| notice.to_string().replace(&folder, "")).collect()
    }
}

pub fn tailer(node: &FakeNode, options: &Options) -> Tailer<FakeNode> {
    let mut tailer = Tailer::new(node.clone(), options);
    tailer.limits = TINY;
    tailer
}

pub fn json(ids: Range<i128>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
