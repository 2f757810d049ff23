//! A query is a barrier between requests: it takes immutable pieces under the lock, and merges them
//! on its own thread.

use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_aggregator::query::{Answer, Coverage, Parameters, Query, Source};

use super::Core;
use crate::Error;

/// All of a view's data at one position in the log.
pub struct Snapshot {
    pub view: Arc<View>,
    pub sources: Vec<Source>,
    pub coverage: Coverage,
}

impl Core {
    pub(super) fn query(&self, name: &str, parameters: &Parameters) -> Result<Answer, Error> {
        let Snapshot { view, sources, coverage } = self.snapshot(name, parameters.committed())?;
        let query = Query::plan(view, parameters, self.now_micros())?;
        Ok(query.run(&sources, &coverage, self.budget.queries.reservation())?)
    }

    pub(super) fn snapshot(&self, name: &str, committed: bool) -> Result<Snapshot, Error> {
        self.check_alive()?;
        let mut state = self.state.lock();
        let checkpoint = state.observe(&self.checkpoints);
        let mut view = state.books.view(name)?.clone();
        let (coverage, pieces) = if committed {
            view = state.saved.view_by_id(view.id).cloned().unwrap_or(view);
            let book = state.saved.views.get(&view.id);
            (book.map_or_else(Coverage::default, |book| book.coverage.clone()), Vec::new())
        } else {
            state.freeze(view.id)?;
            (state.books.views[&view.id].coverage.clone(), state.unsaved.of(view.id))
        };
        drop(state);

        let unsaved = pieces.iter().map(|piece| piece.source(&self.checkpoints));
        let mut sources = unsaved.collect::<Result<Vec<_>, _>>()?;
        let saved = checkpoint.contents.views.get(&view.id).into_iter().flatten();
        sources.extend(saved.map(|segment| self.checkpoints.source(segment)));
        self.bells.tidy.ring();
        Ok(Snapshot { view, sources, coverage })
    }
}
