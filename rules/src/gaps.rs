//! The times for which a rule's rows may be short.

use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::span::{Span, SpanSet};
use cougar_sql::stored::Stored;

/// In event time, since the rule was created and through every replacement.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gaps {
    /// The times of the events that it dropped as late.
    pub late: SpanSet,
    /// Those that it passed over while it was stopped.
    pub stopped: SpanSet,
    /// Those for which a replacement lacked some of the events that its state should have held.
    pub unfilled: SpanSet,
    /// Where that ends for the present definition, if it lacked any.
    pub whole_from_micros: Option<i64>,
}

/// The seconds that hold these times and all between them.
pub(crate) fn between(first_micros: i64, last_micros: i64) -> Span {
    Span { start: Span::of_micros(first_micros).start, end: Span::of_micros(last_micros).end }
}

impl Stored for Gaps {
    fn store(&self, out: &mut Vec<u8>) {
        for set in [&self.late, &self.stopped, &self.unfilled] {
            Vec::from_iter(set.iter().map(|span| (span.start, span.end))).store(out);
        }
        self.whole_from_micros.store(out);
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let mut set = || {
            let spans = Vec::<(i64, i64)>::load(stored)?;
            Ok(spans.into_iter().map(|(start, end)| Span { start, end }).collect())
        };
        let (late, stopped, unfilled) = (set()?, set()?, set()?);
        Ok(Self { late, stopped, unfilled, whole_from_micros: Stored::load(stored)? })
    }
}
