//! Posts to one address, one at a time and in order, until each is taken or has been refused for long enough.
//!
//! An endpoint with work has a thread of its own, so one that hangs delays no other. The thread knows nothing of
//! the node, which can stop without waiting for it.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Notifier;
use crate::notifier::Failure;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const MAX_RETRY: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// These take about eight seconds, which sees out a deployment that answers 404 for a moment.
const MAX_REFUSALS: u32 = 6;
/// How long a sender keeps its thread, so that others get a turn.
const TURN: Duration = Duration::from_secs(1);

pub struct Post {
    /// How far its queue has come once it is taken.
    pub done: u64,
    pub id: String,
    pub body: Vec<u8>,
}

/// What has come of the posts since the last look.
#[derive(Debug, Default)]
pub struct Progress {
    /// The `done` of the last that was taken.
    pub taken: Option<u64>,
    /// That of a later one which has been given up, and why.
    pub given_up: Option<(u64, String)>,
    pub has_failed: bool,
}

pub struct Endpoint {
    url: String,
    sender: Option<Sender>,
    /// When it may be tried again, and how long the last wait was.
    retry: Option<(Instant, Duration)>,
    /// In a row.
    refusals: u32,
    error: Option<String>,
}

struct Sender {
    /// It fails with the `done` of the post that it stopped at.
    thread: Option<JoinHandle<Result<(), (u64, Failure)>>>,
    /// The thread stops once it is the only one that holds this.
    taken: Arc<Mutex<Option<u64>>>,
}

impl Endpoint {
    pub fn new(url: String) -> Self {
        Self { url, sender: None, retry: None, refusals: 0, error: None }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The latest failure, until a post is taken again.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub fn is_sending(&self) -> bool {
        self.sender.is_some()
    }

    pub fn is_free(&self) -> bool {
        self.sender.is_none() && self.retry.is_none_or(|(when, _)| when <= Instant::now())
    }

    /// Starts to send some of these. Call it only while it [`is_free`](Self::is_free).
    pub fn send(
        &mut self,
        notifier: &Notifier,
        posts: impl Iterator<Item = Post> + Send + 'static,
    ) {
        let (notifier, url, began) = (notifier.clone(), self.url.clone(), Instant::now());
        let taken = Arc::new(Mutex::new(None));
        let shared = taken.clone();
        let thread = std::thread::Builder::new().name("webhook".into()).spawn(move || {
            let may_go_on = |_: &Post| Arc::strong_count(&shared) > 1 && began.elapsed() <= TURN;
            posts.take_while(may_go_on).try_for_each(|Post { done, id, body }| {
                notifier.post(&url, &id, &body).map_err(|failure| (done, failure))?;
                *shared.lock() = Some(done);
                Ok(())
            })
        });
        self.sender = Some(Sender { thread: thread.ok(), taken });
    }

    pub fn look(&mut self) -> Progress {
        let Some(sender) = &mut self.sender else { return Progress::default() };
        let has_ended = sender.thread.as_ref().is_none_or(JoinHandle::is_finished);
        let mut progress = Progress { taken: sender.taken.lock().take(), ..Progress::default() };
        if progress.taken.is_some() {
            (self.error, self.retry, self.refusals) = (None, None, 0);
        }
        let Some(Sender { thread, .. }) = self.sender.take_if(|_| has_ended) else {
            return progress;
        };
        let outcome = thread.and_then(|thread| thread.join().ok());
        let Err((done, Failure { cause, is_refusal, retry_after })) =
            outcome.unwrap_or_else(|| Err((0, Failure::new("its thread could not run"))))
        else {
            return progress;
        };
        self.refusals = if is_refusal { self.refusals + 1 } else { 0 };
        if self.refusals == MAX_REFUSALS {
            (self.retry, self.refusals, progress.given_up) = (None, 0, Some((done, cause.clone())));
        } else {
            let wait = self.retry.map_or(FIRST_RETRY, |(_, wait)| MAX_RETRY.min(wait * 2));
            self.retry = Some((Instant::now() + wait.max(retry_after.min(MAX_RETRY_AFTER)), wait));
        }
        self.error = Some(cause);
        Progress { has_failed: true, ..progress }
    }
}
