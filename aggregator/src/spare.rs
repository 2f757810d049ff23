//! Lets threads give back the free memory that the allocator keeps for each of them.
//!
//! That is 2 to 3 MiB after a job, and only the thread itself can release it. A cluster's node has ten
//! threads for each partition, most of them asleep, so it would come to more than a small budget.

use std::sync::OnceLock;

static RELEASE: OnceLock<fn()> = OnceLock::new();

/// Names the call that releases the calling thread's free memory. Until then, none is released.
pub fn release_with(release: fn()) {
    RELEASE.get_or_init(|| release);
}

/// For a thread that lives long to call between its jobs.
pub fn release() {
    RELEASE.get().inspect(|release| release());
}
