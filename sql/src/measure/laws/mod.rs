//! The laws that every measure keeps, tried on every call that `FUNCTIONS` accepts.

mod calls;
mod edges;
mod model;

use calls::{Call, Row};
use fastrand::Rng;

use super::{Hit, SKIP, States};

const GROUPS: u32 = 4;

/// Runs `law` for each call on rows of several sizes, and names the case if it fails.
fn for_each_case(sizes: &[usize], law: impl Fn(&Call, &[Row], &mut Rng)) {
    for (index, call) in calls::all().iter().enumerate() {
        for &size in sizes {
            let seed = (index * 100_000 + size) as u64;
            println!("{call:?}, {size} rows, seed {seed}");
            let mut rng = Rng::with_seed(seed);
            law(call, &call.rows(size, GROUPS, &mut rng), &mut rng);
        }
    }
}

fn stored(states: &dyn States, groups: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let mut bytes = Vec::new();
    groups.into_iter().for_each(|group| states.store(group, &mut bytes));
    bytes
}

/// Merges `other` into `states`, directly or through its stored form. `targets` has a group of
/// `states` for each of `other`'s.
fn merge_either_way(states: &mut dyn States, other: &dyn States, targets: &[u32], rng: &mut Rng) {
    if rng.bool() {
        let hits: Vec<_> = (0..).zip(targets).map(|(row, &group)| Hit { row, group }).collect();
        states.merge(other, &hits);
    } else {
        states.merge_stored(&stored(other, 0..GROUPS), targets).unwrap();
    }
}

fn check_groups(call: &Call, states: &dyn States, rows: &[Row]) {
    for group in 0..GROUPS {
        let rows: Vec<_> = rows.iter().filter(|row| row.group == group).collect();
        model::check(call, &rows, &states.finish(group));
    }
}

#[test]
fn rows_split_anywhere_and_merged_in_any_order_keep_the_promise() {
    for_each_case(&[0, 1, 3, 12, 200, 3_000, 9_000], |call, rows, rng| {
        check_groups(call, &*call.states_of(rows, GROUPS), rows);

        let mut cuts: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.usize(..=rows.len())).collect();
        cuts.extend([0, rows.len()]);
        cuts.sort();
        let mut parts: Vec<_> =
            cuts.windows(2).map(|cut| call.states_of(&rows[cut[0]..cut[1]], GROUPS)).collect();
        while parts.len() > 1 {
            rng.shuffle(&mut parts);
            let other = parts.pop().unwrap();
            merge_either_way(&mut *parts[0], &*other, &Vec::from_iter(0..GROUPS), rng);
        }
        check_groups(call, &*parts[0], rows);

        let mut total = call.states_of(&[], 1);
        merge_either_way(&mut *total, &*parts[0], &[0; GROUPS as usize], rng);
        model::check(call, &Vec::from_iter(rows), &total.finish(0));
    });
}

#[test]
fn a_stored_state_reads_back_the_same_and_can_be_skipped() {
    for_each_case(&[0, 5, 2_500], |call, rows, _| {
        let states = call.states_of(rows, GROUPS);
        let bytes = stored(&*states, 0..GROUPS);
        for wanted in 0..GROUPS {
            let targets = (0..GROUPS).map(|group| if group == wanted { 0 } else { SKIP });
            let mut loaded = call.states_of(&[], 1);
            loaded.merge_stored(&bytes, &Vec::from_iter(targets)).unwrap();
            assert_eq!(loaded.finish(0), states.finish(wanted));
        }
    });
}

#[test]
fn damaged_bytes_are_refused_or_harmless() {
    for_each_case(&[1, 8, 300], |call, rows, rng| {
        let sound = stored(&*call.states_of(rows, GROUPS), [0]);
        for _ in 0..20 {
            let short = &sound[..rng.usize(..sound.len())];
            assert!(call.states_of(&[], 1).merge_stored(short, &[0]).is_err());
            assert!(call.states_of(&[], 1).merge_stored(short, &[SKIP]).is_err());

            let mut damaged = sound.clone();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..damaged.len());
                let run = at..damaged.len().min(at + rng.usize(1..10));
                match rng.u8(..3) {
                    0 => rng.fill(&mut damaged[run]),
                    1 => damaged[run].fill(0xff),
                    _ => drop(damaged.splice(at..at, [0xff; 9])),
                }
            }
            let mut states = call.states_of(&rows[..1], GROUPS);
            // Damage may happen to be readable; what counts is that the state stays usable.
            let _ = states.merge_stored(&damaged.repeat(3), &[0, 0, SKIP]);
            let again = stored(&*states, [0]);
            let _ = states.merge_stored(&again, &[0]);
            states.finish(0);
            assert!(states.heap_bytes() < 20_000 + 100 * damaged.len());
        }
    });
}

#[test]
fn memory_is_accounted_for_and_empty_states_are_small() {
    for_each_case(&[500], |call, rows, _| {
        let empty = call.states_of(&[], GROUPS);
        assert!(empty.heap_bytes() <= GROUPS as usize * 80);
        assert_eq!(stored(&*empty, [0]).len(), 1);

        let mut states = call.states_of(rows, GROUPS);
        assert!(states.heap_bytes() >= stored(&*states, 0..GROUPS).len() / 2);
        states.resize(0);
        states.resize(GROUPS as usize);
        assert_eq!(states.heap_bytes(), empty.heap_bytes());
        assert_eq!(states.finish(0), empty.finish(0));
    });
}

#[test]
fn a_state_of_integers_that_is_widened_merges_with_doubles() {
    use crate::value::{DataType, Value};
    for_each_case(&[0, 3, 400], |wide, later, rng| {
        let is_double = |at: &usize| wide.arguments[*at].data_type == DataType::Float;
        let is_column = |at: &usize| wide.arguments[*at].constant.is_none();
        let inputs = wide.aggregate.inputs();
        let widened = Vec::from_iter(
            inputs.iter().map(|at| is_double(at) && is_column(at) && rng.u8(..4) > 0),
        );
        if !widened.contains(&true) || wide.distinct || wide.name == "approx_count_distinct" {
            return;
        }
        let mut arguments = wide.arguments.clone();
        for (at, _) in inputs.iter().zip(&widened).filter(|(_, is_widened)| **is_widened) {
            arguments[*at].data_type = DataType::Int;
        }
        let narrow = Call::new(wide.name, wide.distinct, &arguments).unwrap();
        let mut rows = narrow.rows(later.len(), GROUPS, rng);
        // Above 2^53 the integers differ where their DOUBLEs do not.
        rows.retain(|row| row.values.iter().all(|it| it.as_f64().is_none_or(|it| it < 1e15)));
        let before = stored(&*narrow.states_of(&rows, GROUPS), 0..GROUPS);
        let mut states = wide.states_of(later, GROUPS);
        let after = wide.aggregate.widen(&widened, &before).unwrap();
        states.merge_stored(&after, &Vec::from_iter(0..GROUPS)).unwrap();
        for (value, is_widened) in rows.iter_mut().flat_map(|it| it.values.iter_mut().zip(&widened))
        {
            if let Some(number) = value.as_f64().filter(|_| *is_widened) {
                *value = Value::Float(number);
            }
        }
        rows.extend(later.iter().map(|row| Row { group: row.group, values: row.values.clone() }));
        check_groups(wide, &*states, &rows);
    });
}
