//! Chooses a segment's roll-ups: copies with wider buckets, fewer keys, or both.
//!
//! Each set of keys at each width is both a kind of question and a roll-up that could be made. The choice
//! is greedy, after Harinarayan, Rajaraman and Ullman: take what saves the questions most for its price,
//! until nothing saves enough or the room is used. Counts and sums shrink with the rows while sketches
//! hardly do, so each sketch has to earn its own place in a roll-up.

use cougar_sql::measure::Growth;

use super::survey::{Sample, survey};
use super::{Index, ReadError, Segment, Shape};
use crate::catalog::View;

const WIDTHS: [i64; 2] = [3_600, 86_400];
/// Costs are in stored bytes of a sketch. Finding a row's group takes as long as merging this many.
const ROW_COST: u64 = 16;
/// A roll-up must be this many times cheaper to read than what it would be made from.
const MIN_GAIN: u64 = 4;
/// For the one sketch that a roll-up still lacks. Without it, a question for all the measures reads every row.
const MIN_GAIN_TO_COMPLETE: u64 = 2;
/// For a sketch in buckets under each of `WIDTHS`. Those are large, and seldom asked for over a long range.
const MIN_GAINS_OF_FINE_SKETCHES: [u64; 2] = [16, 8];
/// Reading this much to make a roll-up is priced as one byte stored.
const READ_PER_BYTE: u64 = 32;
const MAX_ROLL_UPS: usize = 18;

/// A roll-up that could be made, and the question that it would answer with no merging.
struct Node {
    shape: Shape,
    rows: u64,
    /// By part: all the states of fixed size are the first, and each sketch is another.
    bytes: Vec<u64>,
    is_chosen: Vec<bool>,
    /// Of answering the question from the best copy so far.
    cost: Vec<u64>,
}

/// Whether any roll-up could save `min_saving` on a segment of this size.
pub fn may_pay(rows: u64, bytes: u64, min_saving: u64) -> bool {
    rows.saturating_mul(ROW_COST).saturating_add(bytes) > min_saving
}

/// The roll-ups that a segment of version 2 should have, largest first. Together they take about as many
/// bytes as it does, at most. `check` can stop the work.
pub fn choose<E: From<ReadError>>(
    view: &View,
    segment: &dyn Segment,
    min_saving: u64,
    check: &mut dyn FnMut() -> Result<(), E>,
) -> Result<Vec<Shape>, E> {
    let is_coarser = |width: &i64| *width > view.bucket_seconds && width % view.bucket_seconds == 0;
    let widths = Vec::from_iter(
        [view.bucket_seconds].into_iter().chain(WIDTHS.into_iter().filter(is_coarser)),
    );
    let (key_sets, index) = (key_sets(view.keys.len()), segment.index()?);
    let sizes = Sizes::of(view, &index);
    let mut nodes = Vec::new();
    for (width, samples) in widths.iter().zip(survey(segment, &key_sets, &widths, check)?) {
        for (keys, sample) in key_sets.iter().zip(samples) {
            let shape = Shape { bucket_seconds: *width, keys: keys.clone(), left_out: Vec::new() };
            nodes.push(sizes.node(shape, &sample));
        }
    }
    // Values repeat within a merged sketch, so the estimates come to about twice the bytes really stored.
    let mut room = index.packed_bytes().saturating_mul(2);
    while let Some((at, part)) = best(&nodes, room, min_saving) {
        room -= nodes[at].added_bytes(part);
        for part in [0, part] {
            let (shape, cost) = (nodes[at].shape.clone(), nodes[at].own_cost(part));
            nodes[at].is_chosen[part] = true;
            let answered = nodes.iter_mut().filter(|node| shape.covers(&node.shape));
            answered.for_each(|node| node.cost[part] = node.cost[part].min(cost));
        }
    }
    nodes.retain(|node| node.is_chosen[0]);
    nodes.sort_by_key(|node| std::cmp::Reverse(node.rows));
    let shapes = nodes.into_iter().map(|node| {
        let left_out = sizes.sketches.iter().zip(&node.is_chosen[1..]).filter(|(_, it)| !**it);
        Shape { left_out: left_out.map(|(sketch, _)| sketch.id).collect(), ..node.shape }
    });
    Ok(shapes.collect())
}

/// Every set of a few keys. Of many: each one alone, each with the first, and the leading ones.
fn key_sets(keys: usize) -> Vec<Vec<usize>> {
    const FEW: usize = 4;
    const MANY: usize = 8;
    if keys <= FEW {
        let set = |bits: usize| (0..keys).filter(|key| bits >> key & 1 == 1).collect();
        return (0..1 << keys).map(set).collect();
    }
    let sets = (0..keys.min(MANY)).flat_map(|key| [vec![key], vec![0, key], (0..key).collect()]);
    let mut sets = Vec::from_iter(sets.chain([(0..keys).collect()]));
    sets.iter_mut().for_each(Vec::dedup);
    sets.sort();
    sets.dedup();
    sets
}

/// The node and part that save most for their price.
fn best(nodes: &[Node], room: u64, min_saving: u64) -> Option<(usize, usize)> {
    let may_add = nodes.iter().filter(|node| node.is_chosen[0]).count() < MAX_ROLL_UPS;
    let all = nodes
        .iter()
        .enumerate()
        .flat_map(|(at, it)| (0..it.bytes.len()).map(move |part| (at, part)));
    let worthy = all.filter(|&(at, part)| {
        let (node, cost) = (&nodes[at], nodes[at].own_cost(part));
        (may_add || node.is_chosen[0])
            && !node.is_chosen[part]
            && node.added_bytes(part) <= room
            && node.cost[part]
                >= cost.saturating_mul(node.min_gain(part)).max(cost.saturating_add(min_saving))
    });
    let valued = worthy.map(|(at, part)| {
        let (node, cost) = (&nodes[at], nodes[at].own_cost(part));
        // People feel by what factor a wait shrinks, and ask by few keys more often than by many.
        let saving = |question: &Node| {
            let doublings = question.cost[part].max(1).ilog2().saturating_sub(cost.max(1).ilog2());
            f64::from(doublings) / (1 << question.shape.keys.len().min(16)) as f64
        };
        let saved: f64 = nodes.iter().filter(|it| node.shape.covers(&it.shape)).map(saving).sum();
        let price = 1 + node.added_bytes(part) + node.cost[part] / READ_PER_BYTE;
        (saved / price as f64, (at, part))
    });
    valued.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

impl Node {
    fn min_gain(&self, part: usize) -> u64 {
        let lacking = self.is_chosen.iter().filter(|is_chosen| !**is_chosen).count();
        match part {
            0 => MIN_GAIN,
            _ if self.shape.bucket_seconds < WIDTHS[0] => MIN_GAINS_OF_FINE_SKETCHES[0],
            _ if lacking == 1 => MIN_GAIN_TO_COMPLETE,
            _ if self.shape.bucket_seconds < WIDTHS[1] => MIN_GAINS_OF_FINE_SKETCHES[1],
            _ => MIN_GAIN,
        }
    }

    fn own_cost(&self, part: usize) -> u64 {
        self.rows.saturating_mul(ROW_COST).saturating_add(self.bytes[part])
    }

    /// Every roll-up has the first part.
    fn added_bytes(&self, part: usize) -> u64 {
        let first = if part > 0 && !self.is_chosen[0] { self.bytes[0] } else { 0 };
        self.bytes[part].saturating_add(first)
    }
}

/// Where a segment's bytes go.
struct Sizes {
    rows: u64,
    /// The keys, the buckets, and the states of fixed size.
    fixed_bytes: u64,
    sketches: Vec<Sketch>,
}

struct Sketch {
    id: u64,
    bytes: u64,
    full_bytes: u64,
}

impl Sizes {
    fn of(view: &View, index: &Index) -> Self {
        let bytes_of = |column| {
            let ranges = (0..index.blocks.len()).map(|block| index.column(block, column).0);
            ranges.map(|range| range.end - range.start).sum::<u64>()
        };
        let rows = index.blocks.iter().filter(|it| !it.is_overflow).map(|block| block.rows);
        let rows = rows.fold(0, u64::saturating_add).max(1);
        let mut sizes = Self { rows, fixed_bytes: bytes_of(0), sketches: Vec::new() };
        let stored = index.state_ids.iter().filter(|_| index.header.is_some()).zip(1..);
        for (id, bytes) in stored.map(|(id, column)| (*id, bytes_of(column))) {
            let state = view.states.iter().find(|state| state.id == id);
            let mut add = |full_bytes| sizes.sketches.push(Sketch { id, bytes, full_bytes });
            match state.map(|state| state.aggregate.growth()) {
                Some(Growth::Fixed) => sizes.fixed_bytes += bytes,
                Some(Growth::UpTo(full_bytes)) => add(full_bytes.max(bytes / rows)),
                Some(Growth::Unbounded) => add(u64::MAX),
                None => {}
            }
        }
        sizes
    }

    /// A group's sketch is taken to be the sum of its rows' until it is full.
    fn node(&self, shape: Shape, sample: &Sample) -> Node {
        let share =
            |bytes: u64, rows: u64| (bytes as f64 * rows as f64 / self.rows as f64).ceil() as u64;
        let rows = sample.total(|_| 1);
        // Sums of more events take more digits.
        let mut bytes = vec![share(self.fixed_bytes, rows.saturating_mul(3) / 2)];
        bytes.extend(self.sketches.iter().map(|sketch| {
            sample.total(|rows| share(sketch.bytes, rows).min(sketch.full_bytes)).min(sketch.bytes)
        }));
        let own = [self.fixed_bytes].into_iter().chain(self.sketches.iter().map(|it| it.bytes));
        let cost = own.map(|it| it.saturating_add(self.rows.saturating_mul(ROW_COST))).collect();
        Node { shape, rows, is_chosen: vec![false; bytes.len()], bytes, cost }
    }
}
