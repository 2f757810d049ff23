//! Makes one column of rows that are picked from several.

use std::sync::Arc;

use hashbrown::HashTable;

use super::{Columns, Table};
use crate::batch::{Column, Strings, Texts, Values};
use crate::value::DataType;

/// A row of one of several sources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pick {
    pub source: u32,
    pub row: u32,
}

impl Pick {
    /// Gives NULL.
    pub const NONE: Self = Self { source: u32::MAX, row: 0 };

    pub fn new(source: usize, row: usize) -> Self {
        Self { source: source as u32, row: row as u32 }
    }
}

/// What becomes of equal texts from different entries of the sources' dictionaries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    Keep,
    Merge,
}

/// Every column of `table`.
pub(super) fn gather_rows(
    table: &Table,
    sources: &[&[Arc<Column>]],
    picks: &[Pick],
    repeats: Repeats,
) -> Columns {
    let columns = table.columns.iter().enumerate().map(|(index, column)| {
        let sources = Vec::from_iter(sources.iter().map(|source| &*source[index]));
        Arc::new(gather(column.data_type, &sources, picks, repeats))
    });
    columns.collect()
}

/// Each step is a short loop of independent loads, so that their cache misses overlap.
pub(super) fn gather(
    data_type: DataType,
    sources: &[&Column],
    picks: &[Pick],
    repeats: Repeats,
) -> Column {
    macro_rules! typed {
        ($variant:ident) => {{
            let all = sources.iter().map(|source| match &source.values {
                Values::$variant(all) => all.as_slice(),
                _ => &[],
            });
            Values::$variant(values(&Vec::from_iter(all), picks))
        }};
    }
    let values = match data_type {
        DataType::Bool | DataType::Top => typed!(Bool),
        DataType::Int => typed!(Int),
        DataType::Float => typed!(Float),
        DataType::Time => typed!(Time),
        DataType::Text => Values::Text(texts(sources, picks, repeats)),
    };
    let is_valid = |pick: &Pick| {
        sources.get(pick.source as usize).is_some_and(|it| it.is_valid(pick.row as usize))
    };
    let may_have_nulls = picks.contains(&Pick::NONE) || sources.iter().any(|it| it.valid.is_some());
    let valid = may_have_nulls.then(|| Vec::from_iter(picks.iter().map(is_valid)));
    Column { values, valid: valid.filter(|valid| valid.contains(&false)) }
}

fn values<T: Copy + Default>(sources: &[&[T]], picks: &[Pick]) -> Vec<T> {
    let value = |pick: &Pick| Some(sources.get(pick.source as usize)?[pick.row as usize]);
    picks.iter().map(|pick| value(pick).unwrap_or_default()).collect()
}

fn texts(sources: &[&Column], picks: &[Pick], repeats: Repeats) -> Texts {
    const UNSEEN: u32 = u32::MAX;
    let sources = Vec::from_iter(sources.iter().map(|source| match &source.values {
        Values::Text(texts) => texts,
        _ => unreachable!("a table's runs have its types"),
    }));
    let mut codes = values(&Vec::from_iter(sources.iter().map(|it| &it.codes[..])), picks);
    // By source, each entry's place in `wanted`. Empty where clearing it would cost more than it saves.
    let mut places = Vec::from_iter(sources.iter().map(|source| {
        let entries = source.dictionary.len();
        vec![UNSEEN; if entries <= 4 * picks.len() { entries } else { 0 }]
    }));
    // NULL rows name the first entry, whatever it is.
    let mut wanted = Vec::new();
    for (code, pick) in codes.iter_mut().zip(picks).filter(|(_, pick)| **pick != Pick::NONE) {
        let mut unlisted = UNSEEN;
        let place = places[pick.source as usize].get_mut(*code as usize).unwrap_or(&mut unlisted);
        if *place == UNSEEN {
            *place = wanted.len() as u32;
            wanted.push(sources[pick.source as usize].dictionary.get(*code));
        }
        *code = *place;
    }
    if wanted.is_empty() {
        wanted.push("");
    }
    if repeats == Repeats::Merge {
        let (hasher, mut known) = (ahash::RandomState::new(), HashTable::<u32>::new());
        let mut distinct = Vec::new();
        let merged = Vec::from_iter(wanted.iter().map(|text| {
            let is_it = |code: &u32| distinct[*code as usize] == *text;
            let rehash = |code: &u32| hasher.hash_one(distinct[*code as usize]);
            let entry = known.entry(hasher.hash_one(*text), is_it, rehash);
            let code = *entry.or_insert(distinct.len() as u32).get();
            distinct.extend((code as usize == distinct.len()).then_some(*text));
            code
        }));
        codes.iter_mut().for_each(|code| *code = merged[*code as usize]);
        wanted = distinct;
    }
    let mut dictionary =
        Strings::with_capacity(wanted.len(), wanted.iter().map(|it| it.len()).sum());
    for text in wanted {
        dictionary.push(text);
    }
    Texts { dictionary, codes }
}
