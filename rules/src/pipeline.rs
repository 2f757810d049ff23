//! One rule: its events are filtered, held until the watermark passes them, and put through its plan.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use cougar_sql::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::span::{Span, SpanSet};
use cougar_sql::value::MICROS_PER_SECOND;

use crate::gaps::{Gaps, between};
use crate::grouping::OpenWindows;
use crate::intake::{Events, Intake};
use crate::join::Partners;
use crate::operator::Emit;
use crate::output::{Output, Outputs};
use crate::pattern::Matcher;
use crate::plan::{OperatorPlan, Plan};
use crate::reorder::Reorder;
use crate::rows;
use crate::stage::Selection;
use crate::{Rule, Version};
use cougar_sql::stored::{Stored, stored_fields};

/// Counts since the rule was created, through every replacement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// All its inputs' events, including the late ones and those that fail its WHERE.
    pub events: u64,
    pub late: u64,
    pub emitted: u64,
}

stored_fields!(Counts: events, late, emitted);

/// How far a rule's output has come.
#[derive(Clone, Copy)]
struct Progress {
    rows: u64,
    /// The time of the last row, emitted or not.
    latest_micros: i64,
    /// Rows up to this time were an earlier definition's to emit.
    muted_micros: i64,
}

stored_fields!(Progress: rows, latest_micros, muted_micros);

pub(crate) struct Pipeline {
    pub rule: Arc<Rule>,
    pub counts: Counts,
    pub gaps: Arc<Gaps>,
    /// How long it has worked since the rules began to be timed.
    pub busy: Duration,
    /// The watermark at which something that it holds may be emitted.
    pub due: Option<i64>,
    /// Whether it has taken events since it last advanced.
    pub has_new_events: bool,
    pub memory_bytes: usize,
    /// `Some` while it is being warmed: the size of its output so far, which is held until that ends.
    warming_bytes: Option<usize>,
    /// The latest event that its warming has had to do without.
    lacks_micros: Option<i64>,
    /// While it is warmed: the events up to this time are in windows that the old definition has emitted.
    cut_micros: Option<i64>,
    progress: Progress,
    /// An error says why the rule has stopped.
    state: Result<Box<State>, String>,
}

struct State {
    inputs: Vec<Inlet>,
    operator: Operator,
    stages: Vec<Selection>,
}

struct Inlet {
    intake: Intake,
    waiting: Reorder,
}

enum Operator {
    None,
    Join(Box<Partners>),
    Pattern(Box<Matcher>),
    Grouping(Box<OpenWindows>),
}

impl Pipeline {
    pub fn new(rule: &Arc<Rule>) -> Self {
        Self {
            rule: rule.clone(),
            counts: Counts::default(),
            gaps: Arc::default(),
            busy: Duration::ZERO,
            lacks_micros: None,
            cut_micros: None,
            due: None,
            has_new_events: false,
            memory_bytes: 0,
            warming_bytes: None,
            progress: Progress { rows: 0, latest_micros: i64::MIN, muted_micros: i64::MIN },
            state: Ok(Box::new(State::new(&rule.plan))),
        }
    }

    /// Its replacement by `rule`, ready to be warmed. `watermark` is its own.
    pub fn successor(&self, rule: &Arc<Rule>, watermark: i64, outputs: &mut Outputs) -> Self {
        let done_micros = self.done_micros(watermark).max(self.progress.muted_micros);
        let mut gaps = Gaps { whole_from_micros: None, ..Gaps::clone(&self.gaps) };
        if self.state.is_err() {
            gaps.stopped.insert(between(self.progress.latest_micros, done_micros));
        }
        // The rows that it has emitted stay short, however little its successor looks back.
        let [old, new] = [&self.rule, rule].map(|it| it.plan.reach_micros().unwrap_or(i64::MAX));
        if new < old {
            let spoilt = self.gaps.late.iter().map(|late| {
                let last = (late.end * MICROS_PER_SECOND - 1).saturating_add(old).min(done_micros);
                late.union(between(late.start * MICROS_PER_SECOND, last))
            });
            gaps.late.extend(spoilt);
        }
        let (counts, gaps) = (self.counts, Arc::new(gaps));
        let mut next = Self { counts, gaps, warming_bytes: Some(0), ..Self::new(rule) };
        let is_related = self.rule.streams().iter().any(|it| rule.streams().contains(it));
        if !is_related || !self.rule.plan.has_windows_of(&rule.plan) {
            next.cut_windows_of(self, (watermark, done_micros), outputs);
        }
        next.progress.muted_micros = if is_related { done_micros } else { i64::MAX };
        next
    }

    /// Emits the tumbling or session windows that `old` has open. No row of its own could stand in for them.
    fn cut_windows_of(
        &mut self,
        old: &Self,
        (watermark, micros): (i64, i64),
        outputs: &mut Outputs,
    ) {
        let (Some(grouping), Ok(_)) = (old.rule.plan.grouping(), &old.state) else { return };
        if old.counts.events == 0 {
            return;
        }
        let own = self.rule.plan.grouping().map(|own| own.length_micros);
        let spoilt = between(
            micros.saturating_sub(grouping.length_micros),
            micros.saturating_add(own.unwrap_or(0)),
        );
        Arc::make_mut(&mut self.gaps).unfilled.insert(spoilt);
        self.cut_micros = own.map(|_| micros);
        // On a copy, since the old definition goes on if the replacement is cancelled.
        let mut stored = Vec::new();
        old.store(&mut stored, Version::Two);
        let copy = Self::load(&old.rule, &mut Reader::new(&stored), Version::Two, watermark);
        let Ok(Self { state: Ok(mut copy), .. }) = copy else { return };
        self.run(outputs, |_, _, emit| {
            if let Operator::Grouping(windows) = &mut copy.operator {
                windows.cut(watermark);
            }
            copy.advance(&old.rule.plan, watermark, emit)
        });
    }

    /// Goes on, with all that it holds, under a definition that has the same plan.
    pub fn redefine(&mut self, rule: &Arc<Rule>) {
        (self.rule, self.progress.rows) = (rule.clone(), 0);
    }

    /// While it is warmed: the earliest event that any of its rows can depend on, if there is a bound.
    pub fn needs_from(&self) -> Option<i64> {
        let done_micros = Some(self.progress.muted_micros).filter(|done| *done < i64::MAX)?;
        Some(done_micros.saturating_sub(self.rule.plan.reach_micros()?))
    }

    /// While it is warmed: notes that it does not get all the events up to this time.
    pub fn lack(&mut self, micros: i64) {
        self.lacks_micros = self.lacks_micros.max(Some(micros));
        let muted_micros = self.progress.muted_micros;
        let from = if muted_micros == i64::MAX { i64::MIN } else { muted_micros };
        Arc::make_mut(&mut self.gaps).whole_from_micros = self.whole_from(from);
    }

    /// The first time whose rows need none of the events that it lacks, if that is after `done_micros`.
    fn whole_from(&self, done_micros: i64) -> Option<i64> {
        let (lacks_micros, plan) = (self.lacks_micros?, &self.rule.plan);
        let last_short = lacks_micros.saturating_add(plan.timed_reach_micros());
        let counts_rows = plan.reach_micros().is_none();
        (counts_rows || last_short > done_micros)
            .then(|| last_short.max(done_micros).saturating_add(1))
    }

    /// Stops muting rows if it has caught up with the old definition, since any further row is new
    /// even if it has the old one's last time.
    pub fn finish_warming(&mut self, watermark: i64) {
        (self.warming_bytes, self.cut_micros) = (None, None);
        let muted_micros = self.progress.muted_micros;
        let from = if muted_micros == i64::MAX { watermark } else { muted_micros };
        let (whole_from, gaps) = (self.whole_from(from), Arc::make_mut(&mut self.gaps));
        gaps.whole_from_micros = whole_from;
        gaps.unfilled.extend(whole_from.map(|micros| between(from, micros - 1)));
        if muted_micros == i64::MAX || self.done_micros(watermark) >= muted_micros {
            self.progress.muted_micros = i64::MIN;
        }
    }

    fn done_micros(&self, watermark: i64) -> i64 {
        let through = match &self.state {
            Ok(state) => state.done_micros(&self.rule.plan, watermark),
            // A stopped rule's replacement starts from now, rather than emit a stale backlog.
            Err(_) => watermark,
        };
        through.max(self.progress.latest_micros)
    }

    pub fn stopped(&self) -> Option<&str> {
        self.state.as_ref().err().map(String::as_str)
    }

    pub fn stop(&mut self, cause: &str) {
        if self.state.is_ok() {
            (self.state, self.due, self.has_new_events, self.memory_bytes) =
                (Err(cause.into()), None, false, 0);
        }
    }

    pub fn count(&mut self, events: usize, late: usize) {
        if self.state.is_ok() && self.warming_bytes.is_none() {
            self.counts.events += events as u64;
            self.counts.late += late as u64;
        }
    }

    pub fn note_late(&mut self, times: &SpanSet) {
        let is_known = |span: &Span| self.gaps.late.within(*span).next() == Some(*span);
        let Some(last) = times.iter().rfind(|span| !is_known(span)) else { return };
        if self.warming_bytes.is_some() {
            // The old definition had it, since it did not find it late.
            self.lack(last.end.saturating_mul(MICROS_PER_SECOND) - 1);
        } else if self.state.is_ok() {
            Arc::make_mut(&mut self.gaps).late.extend(times.iter());
        }
    }

    /// The memory of the events that wait for the watermark, as a replay would reckon it too.
    pub fn nominal_waiting_bytes(&self) -> usize {
        let inputs = self.state.iter().flat_map(|state| &state.inputs);
        inputs.map(|input| input.waiting.nominal_bytes(input.intake.kept.len())).sum()
    }

    /// Takes those of the events that pass the input's filter.
    pub fn accept(&mut self, input: usize, events: Events<'_>) {
        let Ok(state) = &mut self.state else { return };
        let Inlet { intake, waiting } = &mut state.inputs[input];
        let uncounted = |batch: Batch| match self.cut_micros {
            Some(cut) => Some(batch.clone().retain(|row| batch.micros()[row] > cut))
                .filter(|it| it.rows() > 0),
            None => Some(batch),
        };
        if let Some(batch) = intake.rows(&self.rule.plan.inputs[input], events).and_then(uncounted)
        {
            waiting.push(batch);
            self.has_new_events = true;
        }
    }

    /// Emits all that no event at or after `watermark` could change.
    pub fn advance(&mut self, watermark: i64, outputs: &mut Outputs) {
        self.run(outputs, |state, plan, emit| state.advance(plan, watermark, emit));
    }

    /// Numbers and counts the rows that `work` emits, and stops the rule if it fails.
    fn run(
        &mut self,
        outputs: &mut Outputs,
        work: impl FnOnce(&mut State, &Plan, Emit<'_>) -> Result<(), String>,
    ) {
        let Ok(state) = &mut self.state else { return };
        let (rule, mut progress, mut emitted, mut bytes) =
            (&self.rule, self.progress, Vec::new(), self.warming_bytes.unwrap_or(0));
        let mut emit = |batch: Batch| {
            let times = batch.micros();
            progress.latest_micros = times.last().copied().unwrap_or(progress.latest_micros);
            let muted = times.partition_point(|time| *time <= progress.muted_micros);
            for start in (muted..times.len()).step_by(MAX_BATCH_ROWS) {
                let rows = rows::slice(&batch, start..times.len().min(start + MAX_BATCH_ROWS));
                let batch = timed(rows, rule.plan.time());
                let output = Output {
                    rule: rule.id,
                    revision: rule.revision,
                    first_row: progress.rows,
                    batch,
                };
                (progress.rows, bytes) = (output.end_row(), bytes + output.memory_bytes());
                emitted.push(output);
            }
            if bytes > outputs.limit_bytes {
                return Err("it gave more rows at once than the rules' share of --memory holds; replace it with one that matches less".into());
            }
            Ok(())
        };
        // A panic that ended the process would do so again at each replay, and keep the views down.
        let advanced = catch_unwind(AssertUnwindSafe(|| work(state, &rule.plan, &mut emit)));
        let fault = |_| {
            Err("it met a fault in Cougar itself; please report it, with the node's log".into())
        };
        if let Err(cause) = advanced.unwrap_or_else(fault) {
            return self.stop(&cause);
        }
        self.counts.emitted += progress.rows - self.progress.rows;
        (self.progress, self.has_new_events) = (progress, false);
        self.warming_bytes = self.warming_bytes.and(Some(bytes));
        outputs.append(emitted);
        self.update_status();
    }

    fn update_status(&mut self) {
        if let Ok(state) = &self.state {
            (self.due, self.memory_bytes) = (state.due(&self.rule.plan), state.memory_bytes());
        }
    }

    pub fn store(&self, out: &mut Vec<u8>, version: Version) {
        if version >= Version::Two {
            self.gaps.store(out);
        }
        ((self.counts, self.progress), self.stopped().map(str::to_owned)).store(out);
        let Ok(state) = &self.state else { return };
        state.inputs.iter().for_each(|input| input.waiting.store(out));
        match &state.operator {
            Operator::None => {}
            Operator::Join(partners) => partners.store(out),
            Operator::Pattern(matcher) => matcher.store(out),
            Operator::Grouping(windows) => windows.store(out),
        }
        state.stages.iter().for_each(|stage| stage.store(out));
    }

    pub fn load(
        rule: &Arc<Rule>,
        stored: &mut Reader<'_>,
        version: Version,
        watermark: i64,
    ) -> Result<Self, Corrupt> {
        let mut gaps = if version >= Version::Two { Gaps::load(stored)? } else { Gaps::default() };
        let ((counts, progress), stopped): ((Counts, _), Option<String>) = Stored::load(stored)?;
        if version == Version::One && counts.late > 0 {
            // It counted its late events, but did not keep their times.
            gaps.late.insert(between(i64::MIN, watermark));
        }
        let mut pipeline = Self { counts, progress, gaps: Arc::new(gaps), ..Self::new(rule) };
        stopped.iter().for_each(|cause| pipeline.stop(cause));
        let Ok(state) = &mut pipeline.state else { return Ok(pipeline) };
        for input in &mut state.inputs {
            input.waiting = Reorder::load(stored)?;
        }
        match &mut state.operator {
            Operator::None => {}
            Operator::Join(partners) => partners.load(stored)?,
            Operator::Pattern(matcher) => matcher.load(stored)?,
            Operator::Grouping(windows) => windows.load(stored)?,
        }
        state.stages.iter_mut().try_for_each(|stage| stage.load(stored))?;
        pipeline.update_status();
        Ok(pipeline)
    }
}

/// Times the rows by their own time column. Where that is NULL they keep their event's time.
fn timed(mut batch: Batch, time: Option<usize>) -> Batch {
    let Some(column) = time.map(|time| batch.columns[time].clone()) else { return batch };
    batch.times = match (&column.values, &column.valid) {
        (Values::Time(own), Some(valid)) => {
            let time = |row: usize| if valid[row] { own[row] } else { batch.micros()[row] };
            Arc::new(Column::from(Values::Time((0..own.len()).map(time).collect())))
        }
        _ => column,
    };
    batch
}

impl State {
    fn new(plan: &Plan) -> Self {
        let inputs = plan.inputs.iter().enumerate().map(|(index, input)| Inlet {
            intake: Intake::new(input, plan.needed(index)),
            waiting: Reorder::default(),
        });
        let operator = match &plan.operator {
            OperatorPlan::Events => Operator::None,
            OperatorPlan::Join(join) => Operator::Join(Box::new(Partners::new(plan, join))),
            OperatorPlan::Pattern(pattern) => Operator::Pattern(Box::new(Matcher::new(pattern))),
            OperatorPlan::Grouping(grouping) => {
                Operator::Grouping(Box::new(OpenWindows::new(grouping)))
            }
        };
        Self {
            inputs: inputs.collect(),
            operator,
            stages: plan.stages.iter().map(Selection::new).collect(),
        }
    }

    fn advance(&mut self, plan: &Plan, watermark: i64, emit: Emit<'_>) -> Result<(), String> {
        let (driver, delay) = driver(plan);
        let Self { inputs, operator, stages } = self;
        let mut select = |batch: Batch| {
            let mut stages = stages.iter_mut().zip(&plan.stages);
            let selected =
                stages.try_fold(batch, |batch, (state, stage)| state.apply(stage, batch));
            selected.map_or(Ok(()), &mut *emit)
        };
        if let Operator::Join(partners) = operator {
            while let Some(batch) = inputs[1 - driver].waiting.pop(watermark, false) {
                partners.add(batch);
            }
        }
        let waiting = &mut inputs[driver].waiting;
        while let Some(batch) = waiting.pop(watermark.saturating_sub(delay), plan.waits_for_peers())
        {
            match operator {
                Operator::None => select(batch)?,
                Operator::Join(partners) => partners.probe(&batch, &mut select)?,
                Operator::Pattern(matcher) => matcher.push(&batch)?,
                Operator::Grouping(windows) => windows.push(&batch, &mut select)?,
            }
        }
        match operator {
            Operator::None => {}
            Operator::Join(partners) => {
                partners.forget(waiting.earliest().unwrap_or(i64::MAX).min(watermark))
            }
            Operator::Pattern(matcher) => matcher.advance(watermark, &mut select)?,
            Operator::Grouping(windows) => windows.close(watermark, &mut select)?,
        }
        let through = watermark.saturating_sub(delay);
        let expired =
            stages.iter_mut().zip(&plan.stages).fold(None, |batch, (state, stage)| match batch {
                Some(batch) => state.apply(stage, batch),
                None => state.expire(stage, through),
            });
        expired.map_or(Ok(()), emit)
    }

    fn due(&self, plan: &Plan) -> Option<i64> {
        let (driver, delay) = driver(plan);
        let expiries = self.stages.iter().filter_map(Selection::next_expiry);
        let waiting = expiries.chain(self.inputs[driver].waiting.earliest());
        let open = match &self.operator {
            Operator::Pattern(matcher) => matcher.due(),
            Operator::Grouping(windows) => windows.due(),
            Operator::None | Operator::Join(_) => None,
        };
        waiting.map(|time| time.saturating_add(delay)).chain(open).min()
    }

    fn done_micros(&self, plan: &Plan, watermark: i64) -> i64 {
        let held = if let Operator::Pattern(matcher) = &self.operator {
            matcher.held_from()
        } else {
            None
        };
        watermark.saturating_sub(driver(plan).1).min(held.map_or(i64::MAX, |time| time - 1))
    }

    fn memory_bytes(&self) -> usize {
        let operator = match &self.operator {
            Operator::None => 0,
            Operator::Join(partners) => partners.memory_bytes(),
            Operator::Pattern(matcher) => matcher.memory_bytes(),
            Operator::Grouping(windows) => windows.memory_bytes(),
        };
        let waiting = self.inputs.iter().map(|input| input.waiting.memory_bytes());
        operator + waiting.chain(self.stages.iter().map(Selection::memory_bytes)).sum::<usize>()
    }
}

/// The input whose events give rise to rows, and how long past its time each must wait. An event
/// exactly at the watermark is still on time, so whatever needs all of some time waits a microsecond more.
fn driver(plan: &Plan) -> (usize, i64) {
    match &plan.operator {
        OperatorPlan::Join(join) => (join.anchor, (join.to_micros + 1).max(0)),
        _ => (0, plan.waits_for_peers().into()),
    }
}
