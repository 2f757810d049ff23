//! A node in a temporary folder, with a clock and upkeep that the test drives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use cougar_aggregator::query::{Answer, Parameters};
use cougar_checkpoint::store;
use cougar_engine::{
    Config, Delivery, Error, Node, Parts, Receipt, SelectError, Service, StoredFormats, Uptime,
};
use cougar_ingest::log::{FolderDisk, LocalLog};
use cougar_select::{Request, Selection};

pub struct Rig {
    node: Option<Node>,
    pub config: Config,
    /// For a log that has to be made anew.
    pub log_id: u128,
    /// Without it, the clock is believed however it jumps.
    pub uptime: Option<Uptime>,
    /// While it is set, the node stores only what the first release reads.
    pub has_old_peer: Arc<AtomicBool>,
    now_micros: Arc<AtomicI64>,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::new(folder.path());
        configure(&mut config);
        let mut rig = Self {
            node: None,
            config,
            log_id: 1,
            uptime: None,
            has_old_peer: Arc::default(),
            now_micros: Arc::default(),
            _folder: folder,
        };
        rig.set_clock("2026-06-01T00:00:00Z");
        rig.restart();
        rig
    }

    /// Stops the node without a checkpoint, and starts it again.
    pub fn restart(&mut self) {
        self.node = None;
        let disk = Arc::new(FolderDisk::open(&self.config.data.join("log")).unwrap());
        let log = Arc::new(LocalLog::open(disk, self.config.log_bytes, self.log_id).unwrap());
        let mut parts = Parts::new(log, store::open("embedded", &self.config.data).unwrap());
        let now_micros = self.now_micros.clone();
        parts.clock = Arc::new(move || now_micros.load(Relaxed));
        parts.uptime.clone_from(&self.uptime);
        let has_old_peer = self.has_old_peer.clone();
        parts.formats = StoredFormats::new(move |_| !has_old_peer.load(Relaxed));
        (parts.upkeep_threads, parts.small_segment_bytes) = (false, 256);
        self.node = Some(Node::assemble(self.config.clone(), parts).unwrap());
    }

    pub fn set_clock(&self, time: &str) {
        self.now_micros.store(time.parse::<jiff::Timestamp>().unwrap().as_microsecond(), Relaxed);
    }

    pub fn node(&self) -> &Node {
        self.node.as_ref().unwrap()
    }

    pub fn sql(&self, statements: &str) {
        self.node().sql(statements, true).unwrap();
    }

    pub fn send(&self, stream: &str, lines: &str) -> Receipt {
        self.node().ingest(stream, lines.as_bytes(), Delivery::AtLeastOnce).unwrap()
    }

    /// `question` is `VIEW?name=value&...`, with nothing escaped.
    pub fn ask(&self, question: &str) -> Result<Answer, Error> {
        ask(self.node(), question)
    }

    pub fn rows(&self, question: &str) -> Vec<String> {
        lines(&self.ask(question).unwrap_or_else(|error| panic!("{question}: {error}")))
    }
}

pub fn ask(service: &dyn Service, question: &str) -> Result<Answer, Error> {
    let (view, parameters) = question.split_once('?').unwrap_or((question, ""));
    let pairs = parameters.split('&').filter_map(|pair| pair.split_once('='));
    service.query(view, &Parameters::parse(pairs)?)
}

pub fn lines(answer: &Answer) -> Vec<String> {
    let rows = answer.rows().map(|row| {
        let values = row
            .values
            .iter()
            .map(|value| if value.is_null() { "null".into() } else { value.to_string() });
        row.time.map(str::to_owned).into_iter().chain(values).collect::<Vec<_>>().join(" | ")
    });
    rows.collect()
}

pub fn select(service: &dyn Service, sql: &str) -> Result<Selection, Error> {
    service.select(&Request::new(sql), &Default::default()).map_err(|error| match error {
        SelectError::Failed(error) => error,
        SelectError::Forbidden(cause) => panic!("{cause}"),
    })
}

/// As [`lines`] writes an answer's.
pub fn cells(selection: &Selection) -> Vec<String> {
    let rows = selection.rows().map(|row| {
        let cells =
            row.cells().map(|it| if it.value.is_null() { "null".into() } else { it.to_string() });
        Vec::from_iter(cells).join(" | ")
    });
    rows.collect()
}
