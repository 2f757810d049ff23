//! Holds one call of a node at a chosen point, so that others overlap it in a way that can be repeated.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Point {
    /// The next reading of the clock.
    Clock,
    /// The store's call after this many more.
    Store(u32),
}

#[derive(Clone, Default)]
pub struct Pause {
    armed: Arc<Mutex<Option<Armed>>>,
    holding: Arc<AtomicBool>,
}

struct Armed {
    point: Point,
    held: Sender<()>,
    /// Ends when the call may go on.
    released: Receiver<()>,
}

impl Pause {
    pub fn is_holding(&self) -> bool {
        self.holding.load(Relaxed)
    }

    pub fn at_clock(&self) {
        self.hold_if(|point| *point == Point::Clock);
    }

    pub fn at_store(&self) {
        self.hold_if(|point| match point {
            Point::Store(0) => true,
            Point::Store(calls) => {
                *calls -= 1;
                false
            }
            Point::Clock => false,
        });
    }

    fn hold_if(&self, reached: impl FnOnce(&mut Point) -> bool) {
        let armed = self.armed.lock().take_if(|armed| reached(&mut armed.point));
        if let Some(Armed { held, released, .. }) = armed {
            held.send(()).unwrap();
            released.recv().unwrap_err();
        }
    }

    /// Runs `work`, and `meanwhile` while it is held at `point`, if it gets there.
    pub fn overlap<T: Send>(
        &self,
        point: Point,
        work: impl FnOnce() -> T + Send,
        meanwhile: impl FnOnce(),
    ) -> T {
        let ((held, is_held), (release, released)) = (channel::bounded(1), channel::bounded(0));
        *self.armed.lock() = Some(Armed { point, held, released });
        std::thread::scope(move |scope| {
            let worker = scope.spawn(|| {
                let _disarm = Disarm(self);
                work()
            });
            if is_held.recv().is_ok() {
                self.holding.store(true, Relaxed);
                meanwhile();
                self.holding.store(false, Relaxed);
            }
            drop(release);
            worker.join().unwrap()
        })
    }
}

struct Disarm<'a>(&'a Pause);

impl Drop for Disarm<'_> {
    fn drop(&mut self) {
        self.0.armed.lock().take();
    }
}
