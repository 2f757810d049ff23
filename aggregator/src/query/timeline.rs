//! The time side of a query: its range, zone, steps and window.

use cougar_sql::suggest;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::instant::Instant;
use super::{MAX_ROWS, Parameters, QueryError};
use crate::calendar::{self, Length, Steps};
use crate::catalog::View;
use crate::span::{self, Span};

const MAX_WINDOW_STEPS: i64 = 100_000;

/// A client that writes the present as a time means `now`, though its query takes a moment to come.
pub const PRESENT_SECONDS: i64 = 10;

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub wall_micros: i64,
    /// What retention takes the time to be. It stays behind a wall clock that has jumped ahead.
    pub retention_micros: i64,
}

impl Now {
    pub fn at(micros: i64) -> Self {
        Self { wall_micros: micros, retention_micros: micros }
    }
}

#[derive(Debug)]
pub(super) struct Timeline {
    pub steps: Option<Steps>,
    /// How many steps each row merges.
    pub window: usize,
    /// The buckets to read: the range, widened by the window and narrowed by retention.
    pub read: Span,
    /// As asked. An open end is that of `Span::ALL`.
    asked: Span,
    /// An open end lies no earlier than this, even if the data does.
    least_end: Option<i64>,
    /// Whether each bound, `from` and `to`, lies inside a bucket and so was not read as asked.
    is_moved: [bool; 2],
    /// Where the buckets could not follow the bounds.
    bound_warnings: Vec<String>,
    retained: Span,
    zone: TimeZone,
    bucket_seconds: i64,
    now: i64,
}

impl Timeline {
    pub fn new(view: &View, asked: &Parameters, now: Now) -> Result<Self, QueryError> {
        let (retained, tiers) =
            (view.retained(now.retention_micros), view.tiers(now.retention_micros));
        let now = Timestamp::from_microsecond(now.wall_micros).unwrap_or_default();
        let zone = asked.tz.as_deref().map_or(Ok(TimeZone::UTC), zone)?;
        let steps =
            asked.step.as_deref().map(|step| Steps::new(step, zone.clone(), view.bucket_seconds));
        let steps = steps.transpose().map_err(|cause| QueryError::invalid("step", cause))?;
        if asked.fill && steps.is_none() {
            return Err(QueryError::invalid(
                "fill",
                "there are no steps to fill; add one, such as step=1h",
            ));
        }
        let window = asked.window.as_deref().map_or(Ok(1), |text| window(text, steps.as_ref()));
        let window = window.map_err(|cause| QueryError::invalid("window", cause))?;

        let instant = |name, text: &Option<String>| {
            let instant = text.as_deref().map(|text| Instant::parse(text, &zone, now));
            instant.transpose().map_err(|cause| QueryError::invalid(name, cause))
        };
        let (from, to) = (instant("from", &asked.from)?, instant("to", &asked.to)?);
        // Filling "the last hour" must show that its latest steps are empty.
        let fills_to_now =
            asked.fill && matches!(from, Some(Instant::Relative(..) | Instant::Now(_)));
        let least_end =
            steps.as_ref().filter(|_| fills_to_now).map(|it| it.at(now.as_second()).end);
        let bucket_start =
            |time: Timestamp| tiers.floor(span::floor(time.as_second(), view.bucket_seconds));
        let start = match (from, &steps) {
            (None | Some(Instant::Absolute(_)), _) => from.map_or(Span::ALL.start, Instant::second),
            (Some(relative), Some(steps)) => {
                steps.at(tiers.floor(relative.time().as_second())).start
            }
            (Some(relative), None) => bucket_start(relative.time()),
        };
        if to.is_some_and(|to| start > to.second()) {
            return Err(QueryError::invalid("from", "it is after `to`; swap them"));
        }
        let end = match to {
            // As `from` does, so that one range can end where the next begins.
            Some(Instant::Relative(time, _)) => bucket_start(time).max(start),
            to => to.map_or(Span::ALL.end, Instant::second),
        };

        let mut read = Span { start, end };
        if let (Some(steps), Some(_), Some(_)) = (&steps, &asked.window, &asked.from) {
            read.start =
                (1..window).fold(steps.at(start).start, |start, _| steps.at(start - 1).start);
        }
        let is_inside = |second: i64| second.rem_euclid(view.bucket_seconds) != 0;
        let is_moved = [
            matches!(from, Some(Instant::Absolute(_))) && is_inside(read.start),
            // What follows the present in an open bucket is empty, so leaving it in changes nothing.
            matches!(to, Some(Instant::Absolute(_)))
                && is_inside(end)
                && (span::ceil(end, view.bucket_seconds) <= now.as_second()
                    || end < now.as_second() - PRESENT_SECONDS),
        ];
        let bounds = [("from", &asked.from, from, start), ("to", &asked.to, to, end)];
        let bound_warnings = bounds.into_iter().zip(is_moved).filter_map(|((name, text, instant, second), is_moved)| {
            let (text, bucket) = (text.as_deref()?, calendar::spell(view.bucket_seconds));
            let read_as = calendar::write(span::ceil(second, view.bucket_seconds), &zone);
            match instant? {
                Instant::Relative(_, Length::Seconds(length)) if is_inside(length) => {
                    Some(format!("{name}={text} is not a whole number of the view's buckets of {bucket}, and was read as {read_as}"))
                }
                _ => is_moved.then(|| format!("{name}={text} is inside one of the view's buckets of {bucket}, and was read as {read_as}")),
            }
        });
        Ok(Self {
            bound_warnings: bound_warnings.collect(),
            is_moved,
            steps,
            window,
            read: read.intersection(retained),
            asked: Span { start, end },
            least_end,
            retained,
            zone,
            bucket_seconds: view.bucket_seconds,
            now: now.as_second(),
        })
    }

    /// Refuses a zone whose steps would split the view's buckets where it has `data`.
    pub fn check_zone(&self, data: Span) -> Result<(), QueryError> {
        let data = data.intersection(self.read);
        if data.is_empty()
            || self.steps.as_ref().is_none_or(|it| it.cut_cleanly(self.bucket_seconds, data))
        {
            return Ok(());
        }
        let cause = format!(
            "steps in {} would cut through the view's buckets of {}; use a zone whose offset is a \
             multiple of that, or a view with a smaller bucket, such as 15m",
            self.zone.iana_name().unwrap_or("this zone"),
            calendar::spell(self.bucket_seconds),
        );
        Err(QueryError::invalid("tz", cause))
    }

    /// The range as asked, with its open ends closed around the steps that hold `data`.
    pub fn range(&self, data: Span) -> (Option<i64>, Option<i64>) {
        let data = Some(data.intersection(self.read)).filter(|data| !data.is_empty());
        let around = |second| match &self.steps {
            Some(steps) => steps.at(second),
            None => Span::bucket(second, self.bucket_seconds),
        };
        let from = Some(self.asked.start).filter(|start| *start != Span::ALL.start);
        let to = Some(self.asked.end).filter(|end| *end != Span::ALL.end);
        let from = from.or(data.map(|data| around(data.start).start));
        let to = to.or(data.map(|data| around(data.end - 1).end).max(self.least_end));
        (from.map(|from| from.min(to.unwrap_or(from))), to.map(|to| to.max(from.unwrap_or(to))))
    }

    /// The starts of the steps that may have rows, after those that only windows reach back to,
    /// and how many of the latter there are.
    pub fn list_steps(&self, data: Span, fill: bool) -> Result<(Vec<i64>, usize), QueryError> {
        let (Some(steps), (Some(from), Some(to))) = (&self.steps, self.range(data)) else {
            return Ok((Vec::new(), 0));
        };
        let data = data.intersection(self.read);
        let start = if fill { from.min(data.start) } else { data.start };
        let mut past_the_data = 0;
        let wanted = steps.over(Span { start, end: to }).take_while(|step| {
            past_the_data += usize::from(step.start >= data.end);
            fill || past_the_data < self.window
        });
        let starts: Vec<i64> = wanted.take(MAX_ROWS + 1).map(|step| step.start).collect();
        if starts.len() > MAX_ROWS {
            return Err(QueryError::TooLarge(format!(
                "the range has more than {MAX_ROWS} steps; shorten it, or use a longer step"
            )));
        }
        let first = steps.at(from).start;
        let lead = starts.partition_point(|start| *start < first);
        Ok((starts, lead))
    }

    /// The steps that are cut short or still open, among those with rows and those at the range's edges.
    pub fn partial(&self, data: Span, with_rows: impl Iterator<Item = i64>) -> Vec<String> {
        let (Some(steps), (Some(from), Some(to))) = (&self.steps, self.range(data)) else {
            return Vec::new();
        };
        let whole = |second| span::ceil(second, self.bucket_seconds);
        let read = Span { start: whole(self.read.start), end: whole(self.read.end) };
        let edges =
            [from, self.now, to - 1].into_iter().filter(|second| (from..to).contains(second));
        let candidates = edges.chain(with_rows).map(|second| steps.at(second));
        let partial =
            candidates.filter(|step| step.start < read.start || step.end > read.end.min(self.now));
        let starts: std::collections::BTreeSet<i64> = partial.map(|step| step.start).collect();
        starts.into_iter().map(|start| self.write(start)).collect()
    }

    /// [`range`](Self::range) as it was really read, in text.
    pub fn bounds(&self, data: Span) -> [Option<String>; 2] {
        let (from, to) = self.range(data);
        let read = |second, is_moved| {
            if is_moved { span::ceil(second, self.bucket_seconds) } else { second }
        };
        let from = from.map(|from| read(from, self.is_moved[0]));
        let to = to.map(|to| read(to, self.is_moved[1]).max(from.unwrap_or(to)));
        [from, to].map(|second| second.map(|second| self.write(second)))
    }

    /// How the range that is read differs from the one that was asked for.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.retention_warning().into_iter().chain(self.bound_warnings.iter().cloned())
    }

    fn retention_warning(&self) -> Option<String> {
        let reaches = self.asked.start != Span::ALL.start && self.read.start == self.retained.start;
        (reaches && (self.window > 1 || self.asked.start < self.retained.start)).then(|| {
            format!("the view's retention keeps nothing before {}", self.write(self.retained.start))
        })
    }

    pub fn write(&self, second: i64) -> String {
        calendar::write(second, &self.zone)
    }
}

fn zone(name: &str) -> Result<TimeZone, QueryError> {
    // A `+` that was not escaped in the address arrives as a space, and is trimmed away.
    let sign = if name.starts_with(['+', '-']) { "" } else { "+" };
    let offset = |_| DateTimeParser::new().parse_time_zone(format!("{sign}{name}"));
    TimeZone::get(name).or_else(offset).map_err(|_| {
        let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let city = format!("/{}", name.to_lowercase().replace(' ', "_"));
        let hint = match known.iter().find(|known| known.to_lowercase().ends_with(&city)) {
            Some(known) => format!("; did you mean \"{known}\"?"),
            None => suggest::hint(name, known.iter().map(String::as_str)),
        };
        QueryError::invalid(
            "tz",
            format!("\"{name}\" is not an IANA zone such as America/New_York{hint}"),
        )
    })
}

fn window(text: &str, steps: Option<&Steps>) -> Result<usize, String> {
    let steps = steps.ok_or("it needs a step to move by, as in step=1d&window=28d")?;
    match Length::parse(text)?.multiple_of(steps.length) {
        Some(count) if count <= MAX_WINDOW_STEPS => Ok(count as usize),
        Some(_) => Err(format!("{text} is more than {MAX_WINDOW_STEPS} steps; use a longer step")),
        None => Err(format!("{text} is not a whole number of steps; use a multiple of the step")),
    }
}
