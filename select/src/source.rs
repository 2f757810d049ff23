//! What a statement reads, and what the caller brings for each.

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::Stream;
use cougar_aggregator::scan::{Input, QueryError, Scan};
use cougar_sql::batch::Batch;
use cougar_sql::span::{Span, SpanSet};

pub enum Source {
    View(Scan),
    /// No event outside `range` is wanted.
    Events {
        stream: Arc<Stream>,
        range: Span,
    },
}

/// All of one statement's must be from one position in the log.
#[allow(clippy::large_enum_variant, reason = "a statement has a few, and never moves them")]
pub enum SourceInput<'a> {
    View(Input),
    Events(Box<dyn EventLog + 'a>),
}

/// The events of one stream that the log holds.
pub trait EventLog {
    /// It may be called more than once.
    fn read(&self, visit: &mut dyn FnMut(Batch) -> ControlFlow<()>) -> Result<(), QueryError>;

    /// Holds the second of each event that had left the log before it could be read.
    fn lost(&self) -> SpanSet;

    /// How else it falls short of all that has been acknowledged.
    fn warnings(&self) -> Vec<String>;
}
