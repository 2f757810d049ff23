//! A process's CPU time and memory, as Linux tells them. Elsewhere they are unknown.

#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    /// User and system time of all its threads, ended ones too.
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
    pub peak_bytes: u64,
}

/// The unit of the times in `/proc`, whatever the kernel's own rate.
const TICK_SECONDS: f64 = 0.01;

impl Usage {
    pub fn of(process: u32) -> Option<Self> {
        let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        // The program's name comes first, in brackets, and may hold spaces.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?;
        let bytes = |label| {
            let kibibytes = status.split_once(label)?.1.split_whitespace().next()?;
            Some(kibibytes.parse::<u64>().ok()? << 10)
        };
        Some(Self {
            cpu_seconds: ticks as f64 * TICK_SECONDS,
            resident_bytes: bytes("VmRSS:")?,
            peak_bytes: bytes("VmHWM:")?,
        })
    }

    pub fn own() -> Option<Self> {
        Self::of(std::process::id())
    }

    /// At least a tick, so that a very short run gives a rate that is too low and not an infinite one.
    pub fn cpu_seconds_since(self, earlier: Self) -> f64 {
        (self.cpu_seconds - earlier.cpu_seconds).max(TICK_SECONDS)
    }
}
