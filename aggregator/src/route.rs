//! Works out what a batch adds to a view, and which shard takes which rows.
//!
//! This runs on the request's thread, before the log, so the shards are left with only the work that
//! needs their tables. Any shard may hold any group, since states merge: routing by key only keeps a
//! group from taking memory in all of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cougar_sql::batch::{Batch, Column, Values};
use cougar_sql::lookup::Tables;
use cougar_sql::measure::Hit;
use cougar_sql::value::{DataType, MAX_KEY_BYTES, MICROS_PER_SECOND};

use crate::catalog::{Catalog, View};
use crate::export::Totals;
use crate::key::{self, Keys};
use crate::span::Span;
use crate::table::{GroupHasher, Table};
use crate::unnest;

/// A batch is routed for only so much of its views at a time, however many they are.
const GROUP_BYTES: usize = 512 << 10;
/// The memory of an empty batch, for each view.
const OVERHEAD_BYTES: usize = 1 << 10;

/// One batch, ready for the tables of one view.
pub struct Routed {
    pub view: Arc<View>,
    /// The buckets that the rows fall in.
    pub span: Span,
    /// How many keys and top-k values were truncated.
    pub truncated: u64,
    /// What it adds to the running totals of a view that is exported.
    pub totals: Option<Totals>,
    groups: Keys,
    hashes: Vec<u64>,
    inputs: Vec<Input>,
    shares: Vec<Share>,
    heap_bytes: usize,
}

/// The columns that one state takes.
#[derive(Clone)]
struct Input {
    columns: Vec<Arc<Column>>,
    filter: Option<Arc<Column>>,
}

/// One shard's rows. A hit's `group` indexes `groups`, which in turn indexes the batch's groups.
struct Share {
    groups: Vec<u32>,
    hits: Vec<Hit>,
}

impl Routed {
    /// The whole batch in one part, unless an `unnest` would multiply it.
    pub fn parts(
        view: &Arc<View>,
        events: &Batch,
        tables: &Tables,
        shards: usize,
    ) -> impl Iterator<Item = Self> + use<> {
        let batch = view.join(events, tables);
        let eval = |expr: &cougar_sql::expr::Expr| expr.eval(&batch.columns, batch.rows());
        let rows: Vec<u32> = match view.filter.as_ref().map(eval) {
            Some(kept) => {
                (0..batch.rows() as u32).filter(|row| kept.is_true(*row as usize)).collect()
            }
            None => (0..batch.rows() as u32).collect(),
        };
        let keys: Vec<_> = view.keys.iter().map(|key| eval(&key.expr)).collect();
        let inputs: Vec<_> = (view.states.iter())
            .map(|state| {
                let times = state.aggregate.reads_time().then(|| batch.times.clone());
                let columns = state.inputs.iter().map(eval).chain(times).collect();
                Input { columns, filter: state.filter.as_ref().map(eval) }
            })
            .collect();
        let (view, times) =
            (view.clone(), Batch { times: batch.times.clone(), columns: Vec::new() });
        let (mut start, mut columns) = (0, Some((keys, inputs)));
        std::iter::from_fn(move || {
            let ((keys, inputs), rest) = (columns.take()?, &rows[start..]);
            let count =
                view.unnested_key().map_or(rest.len(), |it| unnest::fitting(&keys[it], rest));
            // The last part owns the columns, so that those which were computed count as its memory.
            columns = (count < rest.len()).then(|| (keys.clone(), inputs.clone()));
            start += count;
            Some(Self::new(&view, times.micros(), &rest[..count], (keys, inputs), shards))
        })
    }

    fn new(
        view: &Arc<View>,
        micros: &[i64],
        rows: &[u32],
        (mut keys, inputs): (Vec<Arc<Column>>, Vec<Input>),
        shards: usize,
    ) -> Self {
        let repeated = view.unnested_key().map(|list| unnest::expand(&mut keys, list, rows));
        let in_order = repeated.as_ref().map(|all| Vec::from_iter(0..all.len() as u32));
        // For each time that an event counts: its row in the batch, and its row in the keys.
        let (rows, key_rows) =
            (repeated.as_deref().unwrap_or(rows), in_order.as_deref().unwrap_or(rows));

        let lists = view.states.iter().zip(&inputs);
        let listed = lists.filter(|(state, _)| state.aggregate.data_type() == DataType::Top);
        let listed = listed.filter_map(|(_, input)| Some((input.columns.first()?, rows)));
        let cut = keys.iter().map(|key| (key, key_rows)).chain(listed);
        let truncated = cut.map(|(column, rows)| count_too_long(column, rows)).sum();

        let (buckets, span) = buckets(micros, rows, view.bucket_seconds);
        let (groups, group_of_row) =
            name_groups(&keys, key_rows, &buckets, span, view.bucket_seconds);
        let hasher = GroupHasher::new();
        let hashes: Vec<u64> = groups.iter().map(|group| hasher.hash(group)).collect();
        let shares = share_out(rows, &group_of_row, &hashes, shards);
        let totals = view.export.then(|| {
            let hits = rows.iter().copied().zip(group_of_row.iter().copied());
            let input_of =
                |place: usize| (inputs[place].columns.first(), inputs[place].filter.as_ref());
            Totals::of_batch(view, &groups, hits, input_of)
        });
        let heap_bytes =
            own_bytes(&groups, &inputs, &shares) + totals.as_ref().map_or(0, Totals::heap_bytes);
        Self {
            view: view.clone(),
            span,
            truncated,
            totals,
            groups,
            hashes,
            inputs,
            shares,
            heap_bytes,
        }
    }

    /// Routes a batch for the views that read `stream`, a few at a time as they are asked for.
    pub fn in_groups(
        catalog: &Catalog,
        stream: u64,
        batch: &Batch,
        shards: usize,
    ) -> impl Iterator<Item = Arc<[Self]>> {
        let views = catalog.views().filter(move |view| view.stream == stream);
        let mut parts =
            views.flat_map(move |view| Self::parts(view, batch, catalog.rows(), shards));
        std::iter::from_fn(move || {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while bytes < GROUP_BYTES
                && let Some(routed) = parts.next()
            {
                bytes += routed.heap_bytes;
                group.push(routed);
            }
            (!group.is_empty()).then(|| group.into())
        })
    }

    /// How many events this shard takes.
    pub(crate) fn events(&self, shard: usize) -> usize {
        self.shares[shard].hits.len()
    }

    /// Adds one shard's share of each batch to its table: first every group's id, then one loop
    /// for each state.
    pub(crate) fn add_all(batches: &[&Self], table: &mut Table, shard: usize) {
        let hits = Vec::from_iter(batches.iter().map(|batch| {
            let share = &batch.shares[shard];
            let ids = table.ids(&share.groups, &batch.groups, &batch.hashes);
            let in_table = |hit: &Hit| Hit { row: hit.row, group: ids[hit.group as usize] };
            Vec::from_iter(share.hits.iter().map(in_table))
        }));
        table.grow_states();
        let mut filtered = Vec::new();
        for (state, states) in table.states.iter_mut().enumerate() {
            for (batch, hits) in batches.iter().zip(&hits) {
                let Input { columns, filter } = &batch.inputs[state];
                let Some(filter) = filter else {
                    states.update(hits, columns);
                    continue;
                };
                filtered.clear();
                filtered.extend(hits.iter().filter(|hit| filter.is_true(hit.row as usize)));
                states.update(&filtered, columns);
            }
        }
    }

    /// Columns that are shared with the batch are not counted.
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// An upper bound on the memory that `group` keeps alive, shared columns included.
    pub(crate) fn pinned_bytes(group: &[Self]) -> usize {
        let inputs = group.iter().flat_map(|routed| &routed.inputs);
        let mut columns = Vec::from_iter(inputs.flat_map(|input| &input.columns));
        columns.sort_unstable_by_key(|column| Arc::as_ptr(column));
        columns.dedup_by_key(|column| Arc::as_ptr(column));
        let own = group.iter().map(|routed| routed.heap_bytes);
        own.chain(columns.iter().map(|column| column.heap_bytes())).sum()
    }
}

fn own_bytes(groups: &Keys, inputs: &[Input], shares: &[Share]) -> usize {
    let hits: usize = shares.iter().map(|share| share.hits.capacity()).sum();
    let columns = inputs.iter().flat_map(|input| input.columns.iter().chain(&input.filter));
    let computed = columns.filter(|column| Arc::strong_count(column) == 1);
    OVERHEAD_BYTES
        + size_of_val(inputs)
        + size_of_val(shares)
        + groups.heap_bytes()
        + groups.len() * (size_of::<u64>() + size_of::<u32>())
        + hits * size_of::<Hit>()
        + computed.map(|column| column.heap_bytes()).sum::<usize>()
}

fn count_too_long(column: &Column, rows: &[u32]) -> u64 {
    let Values::Text(texts) = &column.values else { return 0 };
    let (_, ends) = texts.dictionary.parts();
    let lengths = ends.iter().zip([0].iter().chain(ends)).map(|(end, start)| end - start);
    if lengths.max().unwrap_or(0) as usize <= MAX_KEY_BYTES {
        return 0;
    }
    let too_long = |row: &usize| column.is_valid(*row) && texts.get(*row).len() > MAX_KEY_BYTES;
    rows.iter().map(|row| *row as usize).filter(too_long).count() as u64
}

/// The start of each row's bucket, and the span of them all.
fn buckets(micros: &[i64], rows: &[u32], width: i64) -> (Vec<i64>, Span) {
    let (mut starts, mut span) = (vec![0; rows.len()], Span::NONE);
    let (mut last_start, mut last_micros) = (0, 0..0);
    for (start, row) in starts.iter_mut().zip(rows) {
        let time = micros[*row as usize];
        // Neighbours mostly share a bucket, which saves the divisions.
        if !last_micros.contains(&time) {
            let bucket = Span::bucket(time.div_euclid(MICROS_PER_SECOND), width);
            let in_micros = |second: i64| second.saturating_mul(MICROS_PER_SECOND);
            (last_start, last_micros) =
                (bucket.start, in_micros(bucket.start)..in_micros(bucket.end));
            span = span.union(bucket);
        }
        *start = last_start;
    }
    (starts, span)
}

/// The batch's groups as bytes, and the place of each row's group among them.
///
/// Where the keys have few enough combinations, rows are first matched by number, so that a group is
/// encoded, hashed and looked up once for the batch. Otherwise every row is listed by itself.
fn name_groups(
    keys: &[Arc<Column>],
    rows: &[u32],
    buckets: &[i64],
    span: Span,
    width: i64,
) -> (Keys, Vec<u32>) {
    let name = |groups: &mut Keys, place: usize| {
        key::encode(keys, rows[place] as usize, &mut groups.bytes);
        key::encode_bucket(buckets[place], &mut groups.bytes);
        groups.finish()
    };
    let Some((mut numbers, combinations)) = number_rows(keys, rows, buckets, span, width) else {
        let mut groups = Keys::with_capacity(rows.len(), rows.len() * 32);
        let places = (0..rows.len()).map(|place| name(&mut groups, place)).collect();
        return (groups, places);
    };
    const UNSEEN: u32 = u32::MAX;
    let (mut groups, mut known) = (Keys::default(), vec![UNSEEN; combinations]);
    for (place, number) in numbers.iter_mut().enumerate() {
        let group = &mut known[*number as usize];
        if *group == UNSEEN {
            *group = name(&mut groups, place);
        }
        *number = *group;
    }
    (groups, numbers)
}

/// Numbers each row by its bucket and keys as mixed-radix digits, and counts the possible numbers.
fn number_rows(
    keys: &[Arc<Column>],
    rows: &[u32],
    buckets: &[i64],
    span: Span,
    width: i64,
) -> Option<(Vec<u32>, usize)> {
    // Clearing a slot costs about a hundredth of looking up a group.
    const MAX_COMBINATIONS_PER_ROW: u64 = 32;
    let max_combinations = rows.len() as u64 * MAX_COMBINATIONS_PER_ROW;
    let mut combinations =
        Some((span.seconds() / width) as u64).filter(|count| *count <= max_combinations)?;
    let mut numbers: Vec<u32> = match combinations {
        1 => vec![0; rows.len()],
        _ => buckets.iter().map(|bucket| ((bucket - span.start) / width) as u32).collect(),
    };
    for column in keys {
        let mut digits = Digits {
            numbers: &mut numbers,
            rows,
            column,
            room: max_combinations / combinations.max(1),
        };
        combinations *= match &column.values {
            Values::Bool(all) => digits.append(2, |row| all[row].into()),
            Values::Text(all) => digits.append(all.dictionary.len() as u64, |row| all.codes[row]),
            Values::Int(all) | Values::Time(all) => {
                let (low, high) = (*all.iter().min()?, *all.iter().max()?);
                digits.append(high.abs_diff(low).saturating_add(1), |row| (all[row] - low) as u32)
            }
            Values::Float(_) => None,
        }?;
    }
    Some((numbers, combinations as usize))
}

struct Digits<'a> {
    numbers: &'a mut [u32],
    rows: &'a [u32],
    column: &'a Column,
    /// The largest radix that still fits.
    room: u64,
}

impl Digits<'_> {
    /// Appends a digit below `values` to each number, with one more for NULL. Returns the radix.
    fn append(&mut self, values: u64, digit: impl Fn(usize) -> u32) -> Option<u64> {
        let radix = values.saturating_add(self.column.valid.is_some().into());
        if radix > self.room {
            return None;
        }
        for (number, row) in self.numbers.iter_mut().zip(self.rows) {
            let row = *row as usize;
            let digit = if self.column.is_valid(row) { digit(row) } else { values as u32 };
            *number = *number * radix as u32 + digit;
        }
        Some(radix)
    }
}

fn share_out(rows: &[u32], group_of_row: &[u32], hashes: &[u64], shards: usize) -> Vec<Share> {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let hot = hot_hashes(group_of_row, hashes);
    let turn = if hot.is_empty() { 0 } else { TURN.fetch_add(1, Relaxed) };
    let roomy = |count: usize| count / shards + count / 8;
    let mut shares: Vec<Share> = (0..shards)
        .map(|_| Share {
            groups: Vec::with_capacity(roomy(hashes.len())),
            hits: Vec::with_capacity(roomy(rows.len())),
        })
        .collect();
    let homes: Vec<(u32, u32)> = (0..)
        .zip(hashes)
        .map(|(group, hash)| {
            let mut shard = (((hash >> 32) * shards as u64) >> 32) as usize;
            if hot.contains(hash) {
                // A hot group goes to another shard with each batch, so that no one shard is hot.
                shard = shard.wrapping_add(turn) % shards;
            }
            shares[shard].groups.push(group);
            (shard as u32, shares[shard].groups.len() as u32 - 1)
        })
        .collect();
    for (row, group) in rows.iter().zip(group_of_row) {
        let (shard, group) = homes[*group as usize];
        shares[shard as usize].hits.push(Hit { row: *row, group });
    }
    shares
}

/// The groups that take over a third of a sample of the rows.
fn hot_hashes(group_of_row: &[u32], hashes: &[u64]) -> Vec<u64> {
    const SAMPLE: usize = 48;
    let stride = group_of_row.len() / SAMPLE;
    if stride == 0 {
        return Vec::new();
    }
    let mut sample: [u64; SAMPLE] =
        std::array::from_fn(|place| hashes[group_of_row[place * stride] as usize]);
    sample.sort_unstable();
    sample.chunk_by(u64::eq).filter(|run| run.len() > SAMPLE / 3).map(|run| run[0]).collect()
}
