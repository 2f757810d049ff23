//! The rule engine alone on one thread, over ticks that are already decoded.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cougar_aggregator::catalog::Catalog;
use cougar_ingest::format::Formats;
use cougar_rules::{Arrival, Rules};

use super::finding::figure;
use super::ticks::{BATCH_TICKS, Frame, Measure, Ticks, Watch};
use super::{Finding, Suite, Target};
use crate::process::Usage;

impl Suite<'_> {
    pub(super) fn rules(&self) -> Result<Vec<Finding>> {
        let ticks = Ticks::new(self.events(1_000_000));
        let measure = |(label, watch)| {
            let mut engine = self.warm(&ticks, watch)?;
            self.median(|| {
                Ok(Finding::plain(figure(label, self.speed(&mut engine)?, "events/CPU-s")))
            })
        };
        let watches = [
            ("each symbol's mean over 30 s", Watch::Window(Measure::Mean, Frame::Seconds(30))),
            ("each symbol's mean over 100 ticks", Watch::Window(Measure::Mean, Frame::Ticks(100))),
            ("1,000 filters, one for each symbol", Watch::Filters),
        ];
        watches.into_iter().map(measure).collect()
    }

    pub(super) fn window_length(&self) -> Result<Vec<Finding>> {
        let ticks = Ticks::new(self.events(1_000_000));
        let compare = |(name, measure, frames): (&str, _, [Frame; 2])| {
            let [short, long] =
                frames.map(|frame| self.warm(&ticks, Watch::Window(measure, frame)));
            let (mut short, mut long) = (short?, long?);
            let cost = |frame: Frame, engine: &mut Engine| -> Result<_> {
                Ok(figure(frame.to_string(), 1e9 / self.speed(engine)?, "CPU-ns/event"))
            };
            let label = format!("cost of a {name} over 100 times the window");
            self.median(|| {
                let (long, short) = (cost(frames[1], &mut long)?, cost(frames[0], &mut short)?);
                Ok(Finding::ratio(&label, long, short, Target::Under(1.5)))
            })
        };
        let (times, counts) = ([3, 300].map(Frame::Seconds), [100, 10_000].map(Frame::Ticks));
        let cases = [
            ("mean", Measure::Mean, times),
            ("mean", Measure::Mean, counts),
            ("maximum", Measure::Maximum, times),
        ];
        cases.into_iter().map(compare).collect()
    }

    /// Fills the windows, and checks the rows of that stretch against a plain model.
    fn warm<'a>(&self, ticks: &'a Ticks, watch: Watch) -> Result<Engine<'a>> {
        self.harness.say("filling the windows");
        let mut engine = Engine::new(ticks, watch)?;
        while engine.sent() < self.events(watch.ticks_held() + 2_000_000) {
            self.harness.proceed()?;
            engine.feed();
        }
        // A rule holds its latest event until time moves on, since another may yet tie with it.
        let [min, max] = ticks.rows_before_and_after_last(watch, engine.sent());
        let emitted = engine.emitted;
        ensure!(
            (min..=max).contains(&emitted),
            "wrong total: the rules emitted {emitted} rows, not {max}"
        );
        Ok(engine)
    }

    /// In events per CPU-second.
    fn speed(&self, engine: &mut Engine) -> Result<f64> {
        self.harness.say("running the rules");
        let usage = || Usage::own().context("CPU time is read from Linux's /proc");
        let (before, sent_before, began) = (usage()?, engine.sent(), Instant::now());
        while began.elapsed() < self.seconds(1.5) {
            self.harness.proceed()?;
            engine.feed();
        }
        let cpu_seconds = usage()?.cpu_seconds_since(before);
        engine.check()?;
        Ok((engine.sent() - sent_before) as f64 / cpu_seconds)
    }
}

struct Engine<'a> {
    ticks: &'a Ticks,
    rules: Rules,
    stream: u64,
    batches: u64,
    emitted: u64,
}

impl<'a> Engine<'a> {
    fn new(ticks: &'a Ticks, watch: Watch) -> Result<Self> {
        let catalog = Catalog::default().apply(&watch.sql(), &Formats)?.catalog;
        let mut rules = Rules::new(usize::MAX);
        catalog.rules().for_each(|rule| rules.add(rule));
        let stream = catalog.stream("ticks").context("the stream is missing")?.id;
        Ok(Self { ticks, rules, stream, batches: 0, emitted: 0 })
    }

    fn sent(&self) -> u64 {
        self.batches * BATCH_TICKS
    }

    fn feed(&mut self) {
        let batch = self.ticks.batch(self.batches);
        self.batches += 1;
        self.rules.push(
            self.stream,
            &batch,
            Arrival { micros: i64::MAX, position: self.batches, sender: None },
        );
        let output = self.rules.take_output();
        self.emitted += output.iter().map(|rows| rows.batch.rows() as u64).sum::<u64>();
    }

    /// A rule that has stopped, or that drops events as late, would be very fast.
    fn check(&self) -> Result<()> {
        for standing in self.rules.statuses() {
            if let Some(cause) = standing.stopped {
                bail!("a rule stopped: {cause}");
            }
            let (seen, late, sent) = (standing.counts.events, standing.counts.late, self.sent());
            ensure!(
                (seen, late) == (sent, 0),
                "wrong total: a rule saw {seen} of {sent} events, {late} of them late"
            );
        }
        Ok(())
    }
}
