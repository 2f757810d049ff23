//! The long jobs that a node has under way, for its status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::JobReport;

#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<BTreeMap<u64, (Instant, JobReport)>>>);

/// A job is listed for as long as this lives.
pub struct Job {
    jobs: Jobs,
    number: u64,
}

impl Jobs {
    pub fn start(&self, kind: &str, subject: String) -> Job {
        let mut jobs = self.0.lock();
        let number = jobs.last_key_value().map_or(0, |(last, _)| last + 1);
        jobs.insert(
            number,
            (Instant::now(), JobReport { kind: kind.into(), subject, ..JobReport::default() }),
        );
        Job { jobs: self.clone(), number }
    }

    pub fn reports(&self) -> Vec<JobReport> {
        let report = |(began, job): &(Instant, JobReport)| JobReport {
            seconds: began.elapsed().as_secs_f64(),
            ..job.clone()
        };
        self.0.lock().values().map(report).collect()
    }
}

impl Job {
    /// Notes that it has done so much of its work, in any unit.
    pub fn advance(&self, done: u64, total: u64) {
        self.reach(done as f64 / total.max(1) as f64);
    }

    /// Notes that it has done this share of its work.
    pub fn reach(&self, share: f64) {
        if let Some((_, job)) = self.jobs.0.lock().get_mut(&self.number) {
            job.progress = Some(share.min(1.0));
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.jobs.0.lock().remove(&self.number);
    }
}
