//! A partition's metadata in a checkpoint, and what a checkpoint can say without its node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_checkpoint::tools::Reader;
use cougar_checkpoint::{Blob, Checkpoint, Checkpoints, LogPosition, Upload};
use cougar_ingest::ledger::Ledger;
use cougar_sql::lookup::Tables;

use crate::partition::alerts::AlertMetadata;
use crate::partition::{Metadata, Snapshot, reports};
use crate::{
    Error, ErrorKind, RejectedLine, StoredFormat, StoredFormats, StreamReport, ViewReport,
};

const METADATA_BLOB: &str = "books";

fn keys_blob(stream: u64, version: u64) -> String {
    format!("keys-{stream}-{version}")
}

fn sources_blob(stream: u64, hash: u64) -> String {
    format!("sources-{stream}-{hash:x}")
}

fn run_blob(id: &str) -> String {
    format!("rows-{id}")
}

pub fn blob<'a>(checkpoint: &'a Checkpoint, name: &str) -> Result<&'a Blob, Error> {
    let missing = || ErrorKind::Damaged.because(format!("the checkpoint lacks {name}"));
    checkpoint.contents.state.get(name).ok_or_else(missing)
}

/// The current checkpoint's metadata, for the node that has taken the store over. Those of its tables'
/// runs that are `known` already are not read.
pub fn load_metadata(checkpoints: &Checkpoints, known: &Tables) -> Result<Metadata, Error> {
    let checkpoint = checkpoints.current();
    let stored = checkpoint.contents.state.get(METADATA_BLOB);
    let mut metadata: Metadata =
        stored.map(|it| checkpoints.read_json(it)).transpose()?.unwrap_or_default();
    load_ledgers(&mut metadata, &checkpoint, |blob| checkpoints.read_bytes(blob))?;
    let read =
        |id: &str| Ok::<_, Error>(checkpoints.read_bytes(blob(&checkpoint, &run_blob(id))?)?);
    Arc::make_mut(&mut metadata.catalog).load_rows(known, read)?;
    if metadata.log != checkpoint.log().id {
        metadata.tables.values_mut().for_each(|positions| *positions = Default::default());
        metadata.log.clone_from(&checkpoint.log().id);
        metadata.forget_log(u64::MAX);
        // What they were to read has gone, so their gaps stay.
        metadata.views.values_mut().for_each(|view| view.filling = None);
        metadata.rules.change_log(checkpoint.log().position);
    }
    // The first release also saved where to warm from for a statement that had not been logged yet.
    metadata.rules.warming.retain(|version, _| *version <= metadata.catalog.version());
    Ok(metadata)
}

/// Idempotency keys and positions are in blobs of their own, so that old ones are not written again.
fn load_ledgers(
    metadata: &mut Metadata,
    checkpoint: &Checkpoint,
    read: impl Fn(&Blob) -> Result<Vec<u8>, cougar_checkpoint::Error>,
) -> Result<(), Error> {
    metadata.streams.iter_mut().try_for_each(|(id, stream)| {
        let read = |name: String| Ok::<_, Error>(read(blob(checkpoint, &name)?)?);
        stream.ledger.keys.load(|version| read(keys_blob(*id, version)))?;
        stream.ledger.sources.load(|hash| read(sources_blob(*id, hash)))
    })
}

/// Returns the blobs by name. Those that are `stored` already are not written again.
pub fn store_metadata(
    mut metadata: Metadata,
    formats: &StoredFormats,
    upload: &mut Upload<'_>,
    stored: &BTreeMap<String, Blob>,
) -> Result<BTreeMap<String, Blob>, Error> {
    if !formats.may_write(StoredFormat::SOURCES_2) {
        metadata.streams.values_mut().for_each(|stream| stream.ledger.sources.keep_version_1());
    }
    let mut blobs = BTreeMap::from([(METADATA_BLOB.to_owned(), upload.json(&metadata)?)]);
    for (id, stream) in &metadata.streams {
        for (version, bytes) in stream.ledger.keys.chunks() {
            let name = keys_blob(*id, version);
            let blob = stored.get(&name).cloned().map_or_else(|| upload.bytes(&bytes()), Ok)?;
            blobs.insert(name, blob);
        }
        for (hash, bytes) in stream.ledger.sources.chunks() {
            let name = sources_blob(*id, hash);
            let blob = stored.get(&name).cloned().map_or_else(|| upload.bytes(bytes), Ok)?;
            blobs.insert(name, blob);
        }
    }
    for (table, run) in metadata.catalog.runs() {
        let name = run_blob(run.id());
        let blob =
            stored.get(&name).cloned().map_or_else(|| upload.bytes(&run.write(table)), Ok)?;
        blobs.insert(name, blob);
    }
    Ok(blobs)
}

/// All that it takes to tell which of a partition's records count.
#[derive(Default)]
pub struct Deduplication {
    /// The ends of the duplicates up to the checkpoint's position.
    pub duplicates: BTreeSet<u64>,
    /// By stream id, as of that position.
    pub ledgers: BTreeMap<u64, Ledger>,
}

/// A store's newest checkpoint, read without taking the store over.
pub struct Saved {
    reader: Arc<Reader>,
    checkpoint: Checkpoint,
    metadata: Metadata,
}

impl Saved {
    /// `None` if no node has ever started on the store.
    pub fn read(reader: &Arc<Reader>) -> Result<Option<Self>, Error> {
        Self::with_newest(reader, Ok)
    }

    /// As [`read`](Self::read), for work that reads segments. It starts again from a newer checkpoint
    /// if the store's owner cleans up some of this one meanwhile.
    pub fn with_newest<T>(
        reader: &Arc<Reader>,
        mut work: impl FnMut(Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let done = reader.with_newest(|checkpoint| {
            let metadata = checkpoint
                .contents
                .state
                .get(METADATA_BLOB)
                .map(|blob| reader.read_json(blob))
                .transpose()?
                .unwrap_or_default();
            match work(Self { reader: reader.clone(), checkpoint: checkpoint.clone(), metadata }) {
                Err(Error { kind: ErrorKind::Damaged, message }) => {
                    Err(cougar_checkpoint::Error::Damaged(message))
                }
                done => Ok(done),
            }
        });
        match done {
            Err(cougar_checkpoint::Error::Refused(_)) => Ok(None),
            done => done?.map(Some),
        }
    }

    /// Without the rows of its tables.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.metadata.catalog
    }

    pub fn catalog_with_rows(&self) -> Result<Catalog, Error> {
        let mut catalog = Catalog::clone(self.catalog());
        let read = |id: &str| Ok(self.reader.read_bytes(blob(&self.checkpoint, &run_blob(id))?)?);
        catalog.load_rows(&Tables::new(), read).map(|()| catalog)
    }

    pub fn log(&self) -> &LogPosition {
        self.checkpoint.log()
    }

    /// A start from this checkpoint needs the records after this position.
    pub fn log_needed_from(&self) -> u64 {
        self.log().position.min(self.metadata.rules.needed_from())
    }

    pub fn deduplication(mut self) -> Result<Deduplication, Error> {
        load_ledgers(&mut self.metadata, &self.checkpoint, |blob| self.reader.read_bytes(blob))?;
        let ledgers = self.metadata.streams.into_iter().map(|(id, stream)| (id, stream.ledger));
        Ok(Deduplication { duplicates: self.metadata.duplicates, ledgers: ledgers.collect() })
    }

    pub fn streams(&self) -> Vec<StreamReport> {
        reports::streams(&self.metadata, self.checkpoint.writer_id())
    }

    pub fn views(&self, now_micros: i64) -> Vec<ViewReport> {
        reports::views(&self.metadata, &self.checkpoint.contents, &BTreeMap::new(), now_micros)
    }

    pub(crate) fn alerts(&self) -> Arc<AlertMetadata> {
        self.metadata.alerts.clone()
    }

    pub fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        Ok(reports::rejects(self.metadata.stream(stream)?.1))
    }

    /// `None` if the view is newer than the checkpoint.
    pub fn snapshot(&self, view: &Arc<View>) -> Option<Snapshot> {
        let (metadata, contents) = (&self.metadata, &self.checkpoint.contents);
        let is_known = metadata.views.contains_key(&view.id);
        is_known.then(|| Snapshot::new(view, metadata, contents, |it| self.reader.source(it)).0)
    }
}
