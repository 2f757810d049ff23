//! Saves what has changed since the last checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::catalog::View;
use cougar_aggregator::segment::{MemorySegment, Merge, Segment};
use cougar_aggregator::span::Span;
use cougar_checkpoint::{StoredSegment, Upload};

use super::Core;
use super::state::{Capture, State};
use super::unsaved::Piece;
use crate::Error;

/// Bounds the time that a restart spends in replay to a few seconds.
const MAX_REPLAY_BYTES: u64 = 512 << 20;

/// Pieces below this are merged before they are stored. Larger ones are not worth the delay.
const SMALL_PIECE_BYTES: usize = 1 << 20;

impl Core {
    /// Returns once every record that was applied before the call is in the store. With nothing to
    /// save, it still checks that the store is this node's.
    pub(super) fn checkpoint(&self) -> Result<(), Error> {
        let _alone = self.checkpointing.lock();
        self.check_alive()?;
        let began_micros = self.now_micros();
        let saved = self.save();
        let in_doubt = self.checkpoints.in_doubt();

        let mut state = self.state.lock();
        state.observe(&self.checkpoints);
        if !in_doubt {
            state.abandon_capture();
        }
        let released = self.release_log(&state);
        drop(state);
        let saved =
            saved.and_then(|bytes| released.map(|()| bytes)).map_err(|error| self.noting(error));
        self.health.lock().note_checkpoint(&saved, began_micros, self.now_micros());
        saved.map(drop)
    }

    /// Whether memory or the log calls for a checkpoint before its time.
    pub(super) fn needs_checkpoint(&self) -> bool {
        let unsaved_bytes = self.log.bytes_after(self.checkpoints.current().log().position);
        unsaved_bytes > MAX_REPLAY_BYTES.min(self.config.log_bytes / 4)
            || self.budget.sealed.used() > self.budget.sealed.limit() / 2
            || (unsaved_bytes > 0 && self.health.lock().log_full.is_some())
            || self.state.lock().overflowed
    }

    /// Lets the log reuse what neither recovery, a backfill nor a rule needs.
    pub(super) fn release_log(&self, state: &State) -> Result<(), Error> {
        let saved = self.checkpoints.current().log().position;
        let saved = saved.min(state.rules_pin).min(state.books.rules.needed_from());
        Ok(self.log.trim(state.pin.map_or(saved, |pin| pin.min(saved)))?)
    }

    /// The bytes written, if there was anything to save.
    fn save(&self) -> Result<Option<u64>, Error> {
        self.checkpoints.settle()?;
        let runner = self.hold_runner();
        let mut state = self.state.lock();
        let previous = state.observe(&self.checkpoints);
        if state.position == previous.log().position && state.rules_pin >= state.position {
            return Ok(None);
        }
        state.books.forget_log(self.log.start());
        let Capture { position, mut books, pieces } = state.capture()?;
        drop(state);
        let rules = runner.capture(position, &mut books, &previous.contents.state);

        let mut upload = self.checkpoints.upload();
        let rules =
            rules.map(|blob| blob.upload(&mut upload, &previous.contents.state)).transpose()?;
        let mut segments = BTreeMap::new();
        for view in books.catalog.views() {
            segments.insert(view.id, self.upload_pieces(&mut upload, view, &pieces[&view.id])?);
        }
        let stored_books = books.store(&mut upload, &previous.contents.state)?;
        let bytes = self.checkpoints.commit(upload, |contents, saved_position| {
            *saved_position = position;
            contents.state = stored_books;
            contents.state.extend(rules);
            contents.views.retain(|view, _| segments.contains_key(view));
            for (view, new) in segments {
                contents.views.entry(view).or_default().extend(new);
            }
        })?;
        self.state.lock().rules_pin = books.rules.needed_from();
        self.changes.fetch_add(1, Relaxed);
        self.bells.compact.ring();
        Ok(Some(bytes))
    }

    fn upload_pieces(
        &self,
        upload: &mut Upload<'_>,
        view: &View,
        pieces: &[Piece],
    ) -> Result<Vec<StoredSegment>, Error> {
        let (mut stored, mut in_memory) = (Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Uploaded(segment) => stored.push(segment.clone()),
                Piece::Frozen(frozen) => in_memory.push(frozen.seal()?),
            }
        }
        let is_small = |segment: &Arc<MemorySegment>| segment.bytes().len() < SMALL_PIECE_BYTES;
        if in_memory.iter().filter(|segment| is_small(segment)).count() > 1 {
            let small: Vec<_> = in_memory.extract_if(.., |segment| is_small(segment)).collect();
            in_memory.push(Arc::new(self.merge_in_memory(view, &small)?));
        }
        for segment in in_memory.iter().filter(|segment| segment.summary().rows > 0) {
            stored.push(upload.segment(segment)?);
        }
        Ok(stored)
    }

    pub(super) fn merge_in_memory(
        &self,
        view: &View,
        segments: &[Arc<MemorySegment>],
    ) -> Result<MemorySegment, Error> {
        let segments: Vec<&dyn Segment> =
            segments.iter().map(|segment| segment.as_ref() as _).collect();
        let merge = Merge {
            states: &view.states,
            bucket_seconds: view.bucket_seconds,
            keep: Span::ALL,
            table_bytes: self.budget.merge_bytes,
        };
        Ok(merge.in_memory(&segments, &self.budget.sealed)?)
    }
}
