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
        let plan = |view| Query::plan(view, parameters, self.now_micros());
        let view = self.state.lock().books.view(name)?.clone();
        let planned = plan(view).ok();
        let Snapshot { view, sources, coverage } =
            self.snapshot(name, parameters.committed(), planned.as_ref())?;
        // The view may have changed meanwhile, or differ in the checkpoint.
        let query = planned.filter(|query| query.is_of(&view)).map_or_else(|| plan(view), Ok)?;
        Ok(query.run(&sources, &coverage, self.budget.queries.reservation())?)
    }

    /// For a `query` of the present view, it may leave out keys that the query cannot read.
    pub(super) fn snapshot(
        &self,
        name: &str,
        committed: bool,
        query: Option<&Query>,
    ) -> Result<Snapshot, Error> {
        self.check_alive()?;
        let mut state = self.state.lock();
        let checkpoint = state.observe(&self.checkpoints);
        let mut view = state.books.view(name)?.clone();
        let mut copied = None;
        let (coverage, pieces) = if committed {
            view = state.saved.view_by_id(view.id).cloned().unwrap_or(view);
            let book = state.saved.views.get(&view.id);
            (book.map_or_else(Coverage::default, |book| book.coverage.clone()), Vec::new())
        } else {
            if let Some(query) = query {
                copied = state.look_up(&view, query)?;
            }
            if copied.is_none() {
                state.freeze(view.id)?;
            }
            (state.books.views[&view.id].coverage.clone(), state.unsaved.of(view.id))
        };
        drop(state);

        let unsaved = pieces.iter().map(|piece| piece.source(&self.checkpoints));
        let mut sources = unsaved.collect::<Result<Vec<_>, _>>()?;
        if let Some((groups, span)) = copied {
            let Some(segment) = groups.seal()? else { return self.snapshot(name, committed, None) };
            sources.push(Source { span, segment: Arc::new(segment), roll_ups: Vec::new() });
        }
        let saved = checkpoint.contents.views.get(&view.id).into_iter().flatten();
        sources.extend(saved.map(|segment| self.checkpoints.source(segment)));
        self.bells.tidy.ring();
        Ok(Snapshot { view, sources, coverage })
    }
}
