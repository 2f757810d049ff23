//! The time that retention goes by. Deleting is for ever, so a wall clock that jumps ahead is not believed.

use parking_lot::Mutex;

/// Microseconds since some fixed moment, which never jump.
pub type Uptime = std::sync::Arc<dyn Fn() -> i64 + Send + Sync>;

/// After a jump that was right, as when a machine wakes, retention catches up at this many times uptime.
const MAX_SPEED: i64 = 2;
/// For so long after a start, the wall clock may still be on its way to being set.
const SETTLING_MICROS: i64 = 600_000_000;
/// A smaller difference from the wall clock is allowed after a start, and is not worth a warning.
const TOLERANCE_MICROS: i64 = 60_000_000;

pub fn system_uptime() -> Uptime {
    let started = std::time::Instant::now();
    std::sync::Arc::new(move || started.elapsed().as_micros() as i64)
}

pub struct RetentionClock {
    /// Without it, the wall clock is believed.
    uptime: Option<Uptime>,
    started_at: i64,
    /// The last time that is known from before the start.
    known_micros: Option<i64>,
    state: Mutex<State>,
}

struct State {
    micros: i64,
    read_at: i64,
    is_behind: bool,
}

impl RetentionClock {
    pub fn new(uptime: Option<Uptime>, wall_micros: i64, known_micros: Option<i64>) -> Self {
        let started_at = uptime.as_ref().map_or(0, |uptime| uptime());
        let micros = wall_micros.max(known_micros.unwrap_or(wall_micros));
        let state = Mutex::new(State { micros, read_at: started_at, is_behind: false });
        Self { uptime, started_at, known_micros, state }
    }

    /// The time, when the wall clock says `wall_micros`. It is never later than that.
    pub fn at(&self, wall_micros: i64) -> i64 {
        let Some(uptime) = &self.uptime else { return wall_micros };
        let mut state = self.state.lock();
        let now = uptime().max(state.read_at);
        let (passed, age) =
            (now - std::mem::replace(&mut state.read_at, now), now - self.started_at);
        // It does not follow the wall clock back, or that clock's return would look like a jump ahead.
        state.micros = wall_micros.clamp(state.micros + passed, state.micros + passed * MAX_SPEED);
        let is_behind = wall_micros - state.micros > TOLERANCE_MICROS;
        if !std::mem::replace(&mut state.is_behind, is_behind) && is_behind {
            tracing::warn!(
                seconds = (wall_micros - state.micros) / 1_000_000,
                "the clock has jumped ahead, and retention follows it only slowly; if it is right, restart the node"
            );
        }
        let settling = self.known_micros.filter(|_| age < SETTLING_MICROS);
        let latest = settling.map_or(i64::MAX, |known| known + TOLERANCE_MICROS + age * MAX_SPEED);
        wall_micros.min(state.micros).min(latest)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

    use super::*;

    const YEAR: i64 = 31_536_000;

    /// Its readings at each uptime and wall time, all in seconds.
    fn readings<const N: usize>(known: Option<i64>, at: [(i64, i64); N]) -> [i64; N] {
        let (uptime, micros) = (Arc::new(AtomicI64::new(0)), |seconds: i64| seconds * 1_000_000);
        let read = uptime.clone();
        let clock = RetentionClock::new(
            Some(Arc::new(move || read.load(Relaxed))),
            micros(at[0].1),
            known.map(micros),
        );
        at.map(|(up, wall)| {
            uptime.store(micros(up), Relaxed);
            clock.at(micros(wall)) / 1_000_000
        })
    }

    #[test]
    fn a_jump_is_followed_no_faster_than_uptime_allows() {
        assert_eq!(readings(None, [(0, 0), (9, 9), (13, YEAR), (14, 14)]), [0, 9, 17, 14]);
        assert_eq!(readings(None, [(0, 0), (1, 101), (51, 151), (200, 300)]), [0, 2, 102, 300]);
    }

    #[test]
    fn a_jump_back_and_its_return_change_nothing_after() {
        assert_eq!(readings(None, [(0, YEAR), (4, 0), (8, YEAR + 8)]), [YEAR, 0, YEAR + 8]);
    }

    #[test]
    fn after_a_start_the_wall_clock_is_believed_once_it_has_had_time_to_be_set() {
        assert_eq!(readings(Some(0), [(0, YEAR), (4, 30)]), [60, 30]);
        assert_eq!(readings(Some(0), [(0, YEAR), (600, YEAR + 600)]), [60, YEAR + 600]);
    }
}
