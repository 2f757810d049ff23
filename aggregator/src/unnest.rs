//! A key that is `unnest` of a JSON array: an event counts once under each distinct element.

use std::collections::HashMap;
use std::sync::Arc;

use cougar_sql::batch::{Column, Texts, Values};
use cougar_sql::expr::function::json;

/// Each element of two bytes becomes a group of fifty or more, so lists are taken apart a few at a time.
const LIST_BYTES_AT_ONCE: usize = 64 << 10;

/// How many of `rows`, from the first, to expand at once.
pub(crate) fn fitting(lists: &Column, rows: &[u32]) -> usize {
    let Values::Text(texts) = &lists.values else { unreachable!("unnest takes text") };
    let mut bytes = 0;
    let fits = |row: &&u32| {
        let has_room = bytes < LIST_BYTES_AT_ONCE;
        bytes += texts.get(**row as usize).len();
        has_room
    };
    rows.iter().take_while(fits).count()
}

/// Repeats each of `rows` for each element of its list, and gives `keys` a row for each of the result.
///
/// An event with no elements counts under NULL, so that none is lost.
pub(crate) fn expand(keys: &mut [Arc<Column>], list: usize, rows: &[u32]) -> Vec<u32> {
    const NULL: u32 = 0;
    let lists = keys[list].clone();
    let Values::Text(texts) = &lists.values else { unreachable!("unnest takes text") };
    let (mut elements, mut codes) = (Texts::default(), HashMap::new());
    elements.dictionary.push("");
    // By entry of the lists' dictionary, so that each is parsed once.
    let mut parsed = vec![None; texts.dictionary.len()];
    let mut repeated = Vec::with_capacity(rows.len());
    for &row in rows {
        let entry = texts.codes[row as usize];
        let own: &[u32] = parsed[entry as usize].get_or_insert_with(|| {
            let all =
                json::elements(texts.dictionary.get(entry)).into_iter().filter_map(json::text);
            let mut own = Vec::from_iter(all.map(|text| {
                *codes.entry(text).or_insert_with_key(|text| elements.dictionary.push(text))
            }));
            own.sort_unstable();
            own.dedup();
            own
        });
        let own = if own.is_empty() || !lists.is_valid(row as usize) { &[NULL] } else { own };
        elements.codes.extend(own);
        repeated.resize(elements.codes.len(), row);
    }
    for (_, key) in keys.iter_mut().enumerate().filter(|(place, _)| *place != list) {
        *key = Arc::new(Column::clone(key).gather(&repeated));
    }
    let valid = Some(Vec::from_iter(elements.codes.iter().map(|code| *code != NULL)));
    keys[list] = Arc::new(Column { values: Values::Text(elements), valid });
    repeated
}
