//! The times at which a tenant has rows. A reply's open bounds and filled steps follow its input's span, which
//! would otherwise tell when the others have.

use cougar_sql::expr::{Grain, Width};
use jiff::tz::TimeZone;

use super::{Allowance, Input, QueryError, Scan, Stream};
use crate::calendar::{DAY, Steps};
use crate::span::Span;

impl Input {
    /// Narrows `span` to the buckets in the scan's range that its caller may see.
    pub fn narrow(&mut self, scan: &Scan, memory: &mut Allowance<'_>) -> Result<(), QueryError> {
        // With any coarse bucket that a bound cuts, since the caller is warned if that has rows.
        let (bucket, mut range) =
            (scan.view.bucket_seconds, self.coverage.tiers.around(scan.range));
        if self.span.intersection(range).seconds() <= DAY {
            return self.extent(scan, range, bucket, memory).map(|span| self.span = span);
        }
        // Roll-ups give the first and last day, so that only those two are read bucket by bucket.
        range = range.intersection(self.extent(scan, range, DAY, memory)?);
        let mut span = Span::NONE;
        for second in
            [range.start, range.end.saturating_sub(1)].into_iter().filter(|it| range.contains(*it))
        {
            let day = range.intersection(Span::bucket(second, DAY));
            span = span.union(self.extent(scan, day, bucket, memory)?);
        }
        self.span = span;
        Ok(())
    }

    /// The least span that holds each step of `width` in which the caller has a row.
    fn extent(
        &self,
        scan: &Scan,
        range: Span,
        width: i64,
        memory: &mut Allowance<'_>,
    ) -> Result<Span, QueryError> {
        let scan = Scan {
            view: scan.view.clone(),
            visible: None,
            filter: scan.visible.clone(),
            group_by: Vec::new(),
            range,
            steps: Some(Steps::from(&Grain { width: Width::Seconds(width), zone: TimeZone::UTC })),
            states: Vec::new(),
        };
        let mut stream = Stream::open(&scan, &self.data, &self.coverage, memory.limit())?;
        let mut span = Span::NONE;
        while let Some(groups) = stream.next(|bytes| memory.hold(bytes))? {
            span =
                groups.ids().map(|id| Span::bucket(groups.step(id), width)).fold(span, Span::union);
        }
        Ok(span)
    }
}
