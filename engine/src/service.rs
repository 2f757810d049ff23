//! What a node, or a cluster of them, does for its clients.

use std::sync::Arc;

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::{Answer, Parameters};
use cougar_aggregator::scan::Cancellation;
use cougar_ingest::format::Body;
use cougar_select::{Description, Request, Selection};
use serde::{Deserialize, Serialize};

use crate::{
    AlertsReport, BackfillReport, BackfillRequest, Error, ErrorKind, ExportedView, LoadReport,
    Receipt, RejectedLine, RowsFrom, RuleReport, RuleRows, SelectError, SourceReport, SqlReport,
    Status, StreamReport, TableReport, Tenant, ViewReport,
};

/// Is told how a request ended. It may run on the log's thread, so it must not block.
pub type Done = Box<dyn FnOnce(Result<Receipt, Error>) + Send>;

/// Every call may block, except where it says otherwise.
pub trait Service: Send + Sync {
    /// Applies statements, all or none, and says what each did. Without `allow_data_loss`,
    /// statements that would drop data are refused.
    fn sql(&self, statements: &str, allow_data_loss: bool) -> Result<Vec<String>, Error>;

    /// As [`sql`](Self::sql), and also says what history is destroyed.
    ///
    /// The default is for a service that has only `sql`: it lists no losses, and refuses a dry run.
    fn execute(&self, statements: &str, options: SqlOptions) -> Result<SqlReport, Error> {
        if options.dry_run {
            return Err(ErrorKind::Invalid.because("this service cannot make a dry run"));
        }
        let results = self.sql(statements, options.allow_data_loss)?;
        Ok(SqlReport { results, losses: Vec::new() })
    }

    /// An empty claim on the memory for request bodies, to be resized as one arrives. Does not block.
    fn reserve(&self) -> Reservation;

    /// Returns once the events are synced to the log and every later query counts them.
    fn ingest(&self, stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error>;

    /// As [`ingest`](Self::ingest), for the body that `pieces` make end to end.
    fn ingest_pieces(
        &self,
        stream: &str,
        pieces: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Receipt, Error> {
        if let [body] = pieces {
            return self.ingest(stream, body, delivery);
        }
        let (body, mut memory) = (pieces.concat(), self.reserve());
        memory.force(body.len());
        self.ingest(stream, &body, delivery)
    }

    /// As [`ingest`](Self::ingest), for a body that has labels or is of messages.
    ///
    /// The default is for a service that knows no labels: it leaves them out, and refuses messages.
    fn ingest_body(&self, stream: &str, body: Body, delivery: Delivery) -> Result<Receipt, Error> {
        if !body.framing.is_lines() {
            return Err(ErrorKind::Unsupported.because("this service takes only lines"));
        }
        self.ingest_pieces(stream, body.pieces, delivery)
    }

    /// As [`ingest`](Self::ingest), but it only decodes, and leaves the wait for the log to `done`.
    /// Where it would have to wait for anything else, it does nothing and returns false.
    fn start_ingest(&self, _stream: &str, _body: &[u8], _delivery: &Delivery, _done: Done) -> bool {
        false
    }

    fn query(&self, view: &str, parameters: &Parameters) -> Result<Answer, Error>;

    /// As [`query`](Self::query), but it soon gives up once it is cancelled.
    fn query_until(
        &self,
        view: &str,
        parameters: &Parameters,
        _: &Cancellation,
    ) -> Result<Answer, Error> {
        self.query(view, parameters)
    }

    /// Runs one statement that only reads. It soon gives up once it is cancelled.
    fn select(&self, _request: &Request, _: &Cancellation) -> Result<Selection, SelectError> {
        Err(no_select())
    }

    /// What [`select`](Self::select) would take and give. The parameters need no values.
    fn describe_select(&self, _request: &Request) -> Result<Description, SelectError> {
        Err(no_select())
    }

    /// Returns once all that was acknowledged before the call is in the store.
    fn checkpoint(&self) -> Result<(), Error>;

    fn streams(&self) -> Result<Vec<StreamReport>, Error>;

    fn views(&self) -> Result<Vec<ViewReport>, Error>;

    /// Those that a tenant may read, with only what it may know of them.
    fn views_open_to(&self, _: &Arc<Tenant>, _: &Cancellation) -> Result<Vec<ViewReport>, Error> {
        Ok(Vec::new())
    }

    /// The running totals of the views that have `export = true`.
    fn exports(&self) -> Result<Vec<ExportedView>, Error> {
        Ok(Vec::new())
    }

    /// The receivers' addresses are whole, secrets and all.
    fn alerts(&self) -> Result<AlertsReport, Error> {
        Ok(AlertsReport::default())
    }

    /// The lookup tables.
    fn tables(&self) -> Result<Vec<TableReport>, Error> {
        Ok(Vec::new())
    }

    /// Replaces all of a lookup table's rows with those of `file`, which is CSV with a header or JSON
    /// lines. If any line does not fit, or in a `dry_run`, nothing changes.
    fn load_table(&self, table: &str, _file: &[u8], _dry_run: bool) -> Result<LoadReport, Error> {
        Err(Error::not_found("table", table, []))
    }

    /// Replacing a range of history with what files say of it.
    fn backfills(&self) -> Result<&dyn Backfills, Error> {
        Err(ErrorKind::Invalid.because("this service takes no backfills"))
    }

    fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error>;

    fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error>;

    /// The latest rejected lines, newest first.
    fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error>;

    fn rules(&self) -> Result<Vec<RuleReport>, Error>;

    /// Some of a rule's rows, in order. It does not wait for any.
    fn rule_rows(&self, rule: &str, from: &RowsFrom) -> Result<RuleRows, Error>;

    fn status(&self) -> Status;

    /// A number that moves whenever events arrive, definitions change or a checkpoint is made. An
    /// answer can also change with the clock alone. Does not block.
    fn changes(&self) -> u64;

    /// Why the service has stopped for good, if it has. Does not block.
    fn failure(&self) -> Option<Error>;

    /// Finishes the requests in hand, refuses new ones, and makes a last checkpoint.
    fn close(&self) -> Result<(), Error>;

    /// The node's part in a cluster, if it is in one. Does not block.
    fn member(&self) -> Option<&dyn crate::Member> {
        None
    }
}

/// A backfill reads lines aside, and then replaces a range of some views with them in one step. It lasts until it
/// is committed or cancelled, its node restarts, or it has been left alone for ten minutes.
pub trait Backfills {
    fn begin(&self, request: &BackfillRequest) -> Result<BackfillReport, Error>;

    /// What it has read so far.
    fn report(&self, id: &str) -> Result<BackfillReport, Error>;

    /// The positions of its own sources, which are not the stream's.
    fn positions(&self, id: &str) -> Result<Vec<SourceReport>, Error>;

    /// As [`Service::ingest_body`], but no query counts the events until the commit.
    fn add(&self, id: &str, body: Body, delivery: Delivery) -> Result<Receipt, Error>;

    /// Returns once every later query has the new range. After an error, it has changed all or nothing.
    fn commit(&self, id: &str) -> Result<BackfillReport, Error>;

    fn cancel(&self, id: &str) -> Result<(), Error>;
}

fn no_select() -> SelectError {
    ErrorKind::Invalid.because("this service does not run SELECT").into()
}

/// How [`Service::execute`] treats statements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SqlOptions {
    /// Without it, statements that would destroy history are refused.
    pub allow_data_loss: bool,
    /// Reports what the statements would do, and applies nothing.
    pub dry_run: bool,
}

/// How a request is told from a repeat of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    AtLeastOnce,
    IdempotencyKey(String),
    Source(SourceRange),
}

/// Where a body lies in its source.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRange {
    pub id: String,
    pub offset: u64,
    /// The position after the body, for a source that does not count in bytes.
    pub end: Option<u64>,
    /// Kept with the position for the sender, which then needs no state of its own.
    pub note: Option<String>,
    /// Where the source ends at present, which gives its lag.
    pub size: Option<u64>,
    /// Passes over the body unread. It counts as one line rejected for this reason, unless the
    /// reason is empty.
    pub discard: Option<String>,
}
