//! What the tailer says on standard error: notices, a progress bar, and its totals.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use cougar_tail::{Notice, TICK, Totals};
use indicatif::{ProgressBar, ProgressStyle};

use crate::logging;
use crate::terminal::{harmless, thousands};

/// A file in the wrong format must not fill a disk with reasons.
const REJECTS_PER_WINDOW: u64 = 20;
const WINDOW: Duration = Duration::from_secs(60);
/// A smaller backlog is sent before anyone could read a progress bar.
const BAR_FROM_BYTES: u64 = 32 << 20;
const BAR: &str = "sending {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

pub struct Report {
    wants_bar: bool,
    bar: Option<ProgressBar>,
    drawn: Instant,
    window_start: Instant,
    rejects_shown: u64,
    rejects_before: u64,
}

impl Report {
    pub fn new() -> Self {
        let (wants_bar, now) = (io::stderr().is_terminal() && !logging::is_json(), Instant::now());
        Self {
            wants_bar,
            bar: None,
            drawn: now,
            window_start: now,
            rejects_shown: 0,
            rejects_before: 0,
        }
    }

    /// `totals` are those of the whole run.
    pub fn notices(&mut self, notices: Vec<Notice>, totals: Totals) {
        for notice in notices {
            match notice {
                Notice::Rejected { .. } if self.rejects_shown == REJECTS_PER_WINDOW => {}
                Notice::NodeBack | Notice::TakenForCopy { .. } | Notice::Unfinished { .. } => {
                    self.beside_bar(|| tracing::info!("{}", harmless(&notice.to_string())));
                }
                _ => {
                    self.rejects_shown += u64::from(matches!(notice, Notice::Rejected { .. }));
                    self.warn(&notice.to_string());
                }
            }
        }
        if self.window_start.elapsed() >= WINDOW {
            self.close_window(totals);
        }
    }

    fn close_window(&mut self, Totals { rejected, .. }: Totals) {
        if let hidden @ 1.. = rejected.saturating_sub(self.rejects_before + self.rejects_shown) {
            let lines = thousands(hidden);
            self.warn(&format!(
                "{lines} more rejected; the stream's /rejects route has the latest"
            ));
        }
        (self.window_start, self.rejects_shown, self.rejects_before) =
            (Instant::now(), 0, rejected);
    }

    fn warn(&self, message: &str) {
        self.beside_bar(|| tracing::warn!("{}", harmless(message)));
    }

    fn beside_bar(&self, log: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(log),
            None => log(),
        }
    }

    pub fn progress(&mut self, is_busy: bool, unread_bytes: impl FnOnce() -> u64) {
        let is_due = self.wants_bar && self.drawn.elapsed() >= TICK;
        if !is_due || !(is_busy || self.bar.is_some()) {
            return;
        }
        self.drawn = Instant::now();
        match (unread_bytes(), &self.bar) {
            (0, _) => self.clear_bar(),
            (unread, Some(bar)) => {
                let total = bar.length().unwrap_or(0).max(unread);
                bar.set_length(total);
                bar.set_position(total - unread);
            }
            (unread @ BAR_FROM_BYTES.., None) => {
                let style = ProgressStyle::with_template(BAR).expect("the template is fixed");
                self.bar = Some(ProgressBar::new(unread).with_style(style));
            }
            _ => {}
        }
    }

    fn clear_bar(&mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    pub fn finish(mut self, totals: Totals) {
        self.clear_bar();
        self.close_window(totals);
        let [accepted, rejected] = [totals.accepted, totals.rejected].map(thousands);
        tracing::info!("sent {}: {accepted} accepted, {rejected} rejected", ByteSize(totals.bytes));
    }
}
