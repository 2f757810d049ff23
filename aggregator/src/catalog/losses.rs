//! The data that one catalog keeps and a later one does not.

use super::{Catalog, View};

pub(super) fn between(before: &Catalog, after: &Catalog) -> Vec<String> {
    let mut losses = Vec::new();
    for old in before.streams() {
        if after.stream(&old.name).is_none_or(|new| new.id != old.id) {
            losses.push(match before.rule(&old.name) {
                Some(_) => format!("rule {}, with its windows and its rows", old.name),
                None => format!("stream {}, with its events and its sources' positions", old.name),
            });
        }
    }
    for old in before.views() {
        match after.view(&old.name).filter(|new| new.id == old.id) {
            Some(new) => losses.extend(within_view(old, new)),
            None => losses.push(format!("view {}, with its history", old.name)),
        }
    }
    losses
}

fn within_view(old: &View, new: &View) -> Vec<String> {
    let gone = |index: &usize| new.states.iter().all(|state| state.id != old.states[*index].id);
    let mut losses: Vec<String> = (old.measures.iter())
        .filter(|measure| measure.expr.columns().iter().any(gone))
        .map(|measure| format!("the history of measure {} in view {}", measure.name, old.name))
        .collect();
    if new.retention_seconds.unwrap_or(i64::MAX) < old.retention_seconds.unwrap_or(i64::MAX) {
        losses.push(format!("the history of view {} beyond its shorter retention", old.name));
    }
    losses
}
