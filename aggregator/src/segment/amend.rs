//! Repairs that are in force at once, and are written into the segments later.
//!
//! Every segment is as of some version of the catalog. Whoever reads it does so through the amendments that
//! have come since: rows that a DELETE or a backfill has erased, and keys and states whose form has changed.
//! Compaction is such a reader, so what it writes needs them no more.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cougar_sql::batch::Column;
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::measure::Aggregate;
use cougar_sql::value::{DataType, Value};
use serde::{Deserialize, Serialize};

use super::block::{Block, KeyColumn};
use super::slice::Slice;
use super::{Index, ReadError, RollUp, Segment, Source};
use crate::catalog::View;
use crate::erasure::Erasure;
use crate::key::{self, Keys};
use crate::span::Span;

/// No span holds this bucket, so a row that is given it joins no group.
const HIDDEN: i64 = i64::MIN;

/// Those of one view, oldest first. Each has the version of the catalog that brought it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Amendments {
    erasures: Vec<(u64, Arc<Erasure>)>,
    /// The form that the view had until then.
    forms: Vec<(u64, Arc<Form>)>,
}

/// The types on which the bytes of a view's groups depend.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    keys: Vec<DataType>,
    /// By state.
    inputs: BTreeMap<u64, Vec<DataType>>,
}

impl Form {
    pub fn of(view: &View) -> Self {
        let inputs = view.states.iter().map(|state| {
            (state.id, state.call().inputs().iter().map(|it| it.data_type()).collect())
        });
        Self { keys: view.key_types(), inputs: inputs.collect() }
    }
}

impl Amendments {
    pub fn is_empty(&self) -> bool {
        self.erasures.is_empty() && self.forms.is_empty()
    }

    pub fn erase(&mut self, version: u64, erasure: Erasure) {
        self.erasures.push((version, Arc::new(erasure)));
    }

    /// Notes that the view has gone from `old` to `new`, if that changes the form of its groups.
    pub fn redefine(&mut self, version: u64, old: &View, new: &View) {
        let form = Form::of(old);
        if Retyping::new(&form, new).is_some() {
            self.forms.push((version, Arc::new(form)));
        }
    }

    /// Forgets those that a segment as of this version has had.
    pub fn forget_up_to(&mut self, as_of: u64) {
        self.erasures.retain(|(version, _)| *version > as_of);
        self.forms.retain(|(version, _)| *version > as_of);
    }

    /// For reading the segments of `own` as those of `wanted`, which may be a later definition.
    pub fn amender(&self, own: &View, wanted: &View) -> Amender {
        let is_other = own.lineage.amended != wanted.lineage.amended;
        let last = is_other.then(|| (u64::MAX, Arc::new(Form::of(own))));
        let retypings = self.forms.iter().chain(&last);
        let retypings =
            retypings.map(|(version, form)| (*version, Retyping::new(form, wanted).map(Arc::new)));
        Amender { erasures: self.erasures.clone(), retypings: retypings.collect() }
    }
}

#[derive(Default)]
pub struct Amender {
    erasures: Vec<(u64, Arc<Erasure>)>,
    retypings: Vec<(u64, Option<Arc<Retyping>>)>,
}

impl Amender {
    /// Whether a segment as of this version lacks any amendment.
    pub fn is_due(&self, as_of: u64) -> bool {
        self.erasures(as_of).next().is_some() || self.retypings.iter().any(|(it, _)| *it > as_of)
    }

    fn erasures(&self, as_of: u64) -> impl Iterator<Item = &Arc<Erasure>> {
        self.erasures.iter().filter(move |(version, _)| *version > as_of).map(|(_, it)| it)
    }

    /// The least span that holds what is left of a segment's.
    pub fn span(&self, as_of: u64, span: Span) -> Span {
        self.erasures(as_of).fold(span, |span, erasure| erasure.leaves_of(span))
    }

    pub fn segment(&self, as_of: u64, stored: Arc<dyn Segment>) -> Arc<dyn Segment> {
        let erasures = Vec::from_iter(self.erasures(as_of).cloned());
        let retyping = self.retypings.iter().find(|(version, _)| *version > as_of);
        let retyping = retyping.and_then(|(_, it)| it.clone());
        if erasures.is_empty() && retyping.is_none() {
            return stored;
        }
        Arc::new(Amended { stored, amendment: Amendment { erasures, retyping } })
    }

    /// Leaves out the roll-ups in which erased rows have been merged with others.
    pub fn source(&self, as_of: u64, source: Source) -> Source {
        if !self.is_due(as_of) {
            return source;
        }
        let Source { span, segment, roll_ups } = source;
        let can_follow = |RollUp { bucket_seconds: width, shape, .. }: &RollUp| {
            let (held, has) =
                (span.in_buckets(*width), |key| shape.iter().all(|it| it.keys.contains(key)));
            self.erasures(as_of).filter(|it| it.span.overlaps(held)).all(|erasure| {
                let erased = erasure.span.intersection(held);
                erased == erased.in_buckets(*width) && erasure.keys.iter().all(|(key, _)| has(key))
            })
        };
        let roll_ups = roll_ups.into_iter().filter(can_follow);
        let roll_ups = roll_ups.map(|it| RollUp { segment: self.segment(as_of, it.segment), ..it });
        let (span, segment) = (self.span(as_of, span), self.segment(as_of, segment));
        Source { span, segment, roll_ups: roll_ups.collect() }
    }
}

/// From one form to a view's.
struct Retyping {
    from: Vec<DataType>,
    to: Vec<DataType>,
    /// By id, the states whose inputs have other types now, and which of those have gone to DOUBLE.
    states: BTreeMap<u64, (Aggregate, Vec<bool>)>,
    /// A reader's view may be older than a checkpoint.
    is_forwards: bool,
}

impl Retyping {
    /// `None` if there is nothing to do.
    fn new(form: &Form, view: &View) -> Option<Self> {
        let (Form { keys: to, inputs }, mut states) = (Form::of(view), BTreeMap::new());
        let is_forwards = |(from, to): (&DataType, &DataType)| {
            from == to || *to == DataType::Text || (*from, *to) == (DataType::Int, DataType::Float)
        };
        let mut types = Vec::from_iter(form.keys.iter().zip(&to));
        for state in &view.states {
            let now = &inputs[&state.id];
            if let Some(was) = form.inputs.get(&state.id).filter(|was| *was != now) {
                types.extend(was.iter().zip(now));
                let widened = was.iter().zip(now).map(|(was, now)| was != now && now.is_number());
                states.insert(state.id, (state.aggregate.clone(), widened.collect()));
            }
        }
        let is_forwards = form.keys.len() <= to.len() && types.into_iter().all(is_forwards);
        (form.keys != to || !states.is_empty()).then(|| Self {
            from: form.keys.clone(),
            to,
            states,
            is_forwards,
        })
    }

    fn index(&self, stored: &Index) -> Result<Index, Corrupt> {
        let (mut index, mut places) = (stored.clone(), stored.key_places(self.from.len()));
        if places.iter().any(|place| *place >= self.from.len()) {
            return Err(Corrupt("it has a key that the view never had"));
        }
        let stored_keys = places.len();
        if stored_keys == self.from.len() {
            places.extend(stored_keys..self.to.len());
        }
        if let Some(header) = &mut index.header {
            header.keys = places.iter().map(|place| (*place, self.to[*place])).collect();
            for (id, input_type) in index.state_ids.iter().zip(&mut header.input_types) {
                *input_type = self.states.get(id).map_or(*input_type, |(it, _)| it.input_type());
            }
        }
        index.rewrite_edges(|edge, is_last, out| self.edge(edge, is_last, &places, out))?;
        Ok(index)
    }

    /// Where a key's new type sorts otherwise than its old, the edge stops short and so takes in any value.
    fn edge(
        &self,
        edge: &[u8],
        is_last: bool,
        places: &[usize],
        out: &mut Vec<u8>,
    ) -> Result<(), Corrupt> {
        let (mut cells, mut value) = (Reader::new(edge), Vec::new());
        for place in places {
            let (Some(&from), to) = (self.from.get(*place), self.to[*place]) else {
                out.push(key::NULL);
                continue;
            };
            let cell = key::cell(&mut cells, from)?;
            key::decode(cell, &[from], &mut value)?;
            match value.pop() {
                _ if from == to => out.extend_from_slice(cell),
                Some(exact @ Value::Int(number))
                    if to == DataType::Float && number.abs() < 1 << f64::MANTISSA_DIGITS =>
                {
                    key::encode(&[Arc::new(Column::from_values(to, [exact]))], 0, out);
                }
                _ => {
                    out.extend(std::iter::repeat_n(
                        key::NULL,
                        usize::from(is_last) * (places.len() + 1),
                    ));
                    break;
                }
            }
        }
        Ok(())
    }

    /// `places` may have more keys than the block, which gains them as NULL.
    fn keys(&self, block: &mut Block, places: &[usize]) -> Result<(), Corrupt> {
        for (column, place) in block.columns.iter_mut().zip(places) {
            if self.from[*place] != self.to[*place] {
                let cast = [Column::cast(&dictionary(column, self.from[*place])?, self.to[*place])];
                column.cells = Keys::default();
                for row in 0..cast[0].len() {
                    key::encode(&cast, row, &mut column.cells.bytes);
                    column.cells.finish();
                }
            }
        }
        let keys = block.key_count();
        block.columns.resize_with(places.len(), || {
            let mut nulls = KeyColumn { codes: vec![0; keys], ..KeyColumn::default() };
            nulls.cells.push(&[key::NULL]);
            nulls
        });
        Ok(())
    }
}

/// Each of a key column's cells as a row.
fn dictionary(column: &KeyColumn, data_type: DataType) -> Result<Arc<Column>, Corrupt> {
    let all = Vec::from_iter(0..column.cells.len() as u32);
    key::to_column(&column.cells, &all, data_type).map(Arc::new)
}

/// What is left to do to one segment as its blocks are read.
pub struct Amendment {
    erasures: Vec<Arc<Erasure>>,
    retyping: Option<Arc<Retyping>>,
}

impl Amendment {
    /// The types of the view's keys when the segment was written, if its form has changed since.
    pub(super) fn stored_key_types(&self) -> Option<&[DataType]> {
        self.retyping.as_ref().map(|it| it.from.as_slice())
    }

    /// Whether the segment's rows may be out of order now.
    pub(super) fn reorders(&self) -> bool {
        self.retyping.as_ref().is_some_and(|it| !it.to.starts_with(&it.from))
    }

    pub(super) fn may_erase_in(&self, span: Span) -> bool {
        self.erasures.iter().any(|erasure| erasure.span.overlaps(span))
    }

    /// The rows to leave out of a block as it was stored. `places` says which keys it has, and `types` are
    /// those of all the view's keys then.
    pub(super) fn erased_rows(
        &self,
        block: &Block,
        places: &[usize],
        types: &[DataType],
    ) -> Result<Vec<usize>, Corrupt> {
        let mut erased = Vec::new();
        for Erasure { span, keys } in self.erasures.iter().map(Arc::as_ref) {
            let mut picked = Vec::from_iter(0..block.key_count());
            for (place, values) in keys {
                // A key that was added later is NULL in here.
                match places.iter().zip(&block.columns).find(|(own, _)| *own == place) {
                    Some((_, column)) if !picked.is_empty() => {
                        let matches = values.matches(&dictionary(column, types[*place])?);
                        picked.retain(|key| matches[column.codes[*key] as usize]);
                    }
                    _ => picked.clear(),
                }
            }
            let rows = picked.into_iter().flat_map(|key| block.rows_of(key));
            erased.extend(rows.filter(|row| span.contains(block.buckets[*row])));
        }
        Ok(erased)
    }

    /// Brings a block up to date, and returns the rows that may be in `slice`. Any that are not are hidden.
    pub(super) fn apply(
        &self,
        block: &mut Block,
        (places, types): (&[usize], &[DataType]),
        slice: Option<&Slice>,
    ) -> Result<Range<usize>, Corrupt> {
        let mut hidden = self.erased_rows(block, places, types)?;
        if let Some(retyping) = &self.retyping {
            retyping.keys(block, places)?;
        }
        let rows = block.rows_in(slice.filter(|_| !self.reorders()));
        if let Some(slice) = slice.filter(|_| self.reorders()) {
            let mut name = Vec::new();
            for key in 0..block.key_count() {
                block.name(key, &mut name);
                hidden.extend(
                    block.rows_of(key).filter(|row| !slice.contains((&name, block.buckets[*row]))),
                );
            }
        }
        hidden.into_iter().for_each(|row| block.buckets[row] = HIDDEN);
        Ok(rows)
    }

    /// A block's states of this id, as the view now stores them.
    pub(super) fn states<'a>(&self, id: u64, stored: &'a [u8]) -> Result<Cow<'a, [u8]>, Corrupt> {
        match self.retyping.as_ref().and_then(|it| it.states.get(&id)) {
            Some((aggregate, widened)) => aggregate.widen(widened, stored).map(Cow::Owned),
            None => Ok(stored.into()),
        }
    }
}

struct Amended {
    stored: Arc<dyn Segment>,
    amendment: Amendment,
}

impl Segment for Amended {
    fn name(&self) -> &str {
        self.stored.name()
    }

    fn index(&self) -> Result<Arc<Index>, ReadError> {
        let stored = self.stored.index()?;
        let Some(retyping) = &self.amendment.retyping else { return Ok(stored) };
        if !retyping.is_forwards {
            return Err(ReadError::Unavailable("the view has just changed; try again".into()));
        }
        retyping.index(&stored).map(Arc::new).map_err(|it| ReadError::corrupt(self.name(), it))
    }

    fn read(&self, bytes: Range<u64>) -> Result<Cow<'_, [u8]>, ReadError> {
        self.stored.read(bytes)
    }

    fn amendment(&self) -> Option<&Amendment> {
        Some(&self.amendment)
    }
}
