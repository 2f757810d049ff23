//! Rows against a map, through seeded changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::gather::Pick;
use super::{Columns, Delta, Rows, Table};
use crate::batch::Column;
use crate::codec::Corrupt;
use crate::value::Value;

type Model = BTreeMap<String, Vec<Value>>;

const KEYS: [&str; 3] = ["n", "t", "t, n"];

fn row(rng: &mut fastrand::Rng, keys: i128) -> Vec<Value> {
    let key = rng.i128(0..keys);
    let note =
        if rng.u8(..4) == 0 { Value::Null } else { Value::Text("é".repeat(rng.usize(..3))) };
    vec![Value::Int(key), Value::Text(format!("k{key}")), note, Value::Float(rng.u8(..2).into())]
}

fn columns(table: &Table, rows: &[Vec<Value>]) -> Columns {
    let column = |index: usize| {
        Column::from_values(table.columns[index].data_type, rows.iter().map(|it| it[index].clone()))
    };
    (0..table.columns.len()).map(column).map(Arc::new).collect()
}

fn model_of(columns: &Columns) -> Model {
    let row = |row| Vec::from_iter(columns.iter().map(|column| column.value(row)));
    let model = Model::from_iter((0..columns[0].len()).map(row).map(|it| (it[1].to_string(), it)));
    assert_eq!(model.len(), columns[0].len(), "a key appears twice");
    model
}

fn delta(from: &Rows, to: &Rows) -> Delta {
    Delta { removed: from.lacking_in(to).collect(), added: to.lacking_in(from).collect() }
}

fn stored_and_loaded(rows: &Rows) -> Rows {
    let ids = Vec::from_iter(rows.runs().iter().map(|run| run.id().to_owned()));
    let read = |id: &str| {
        let run = rows.runs().iter().find(|run| run.id() == id).unwrap();
        Ok::<_, Corrupt>(run.write(rows.table()))
    };
    Rows::load(rows.table(), &ids, rows.len(), None, read).unwrap()
}

#[test]
fn rows_follow_a_map_and_a_delta_leads_both_ways() {
    let mut most_runs = 0;
    for seed in 0..6 {
        let (mut rng, key) = (fastrand::Rng::with_seed(seed), KEYS[seed as usize % KEYS.len()]);
        let sql =
            format!("CREATE TABLE t (n BIGINT, t TEXT, note TEXT, x DOUBLE, PRIMARY KEY ({key}))");
        let (table, keys) =
            (Arc::new(Table::from_sql(&sql).unwrap()), [20, 5_000][seed as usize / 3]);
        let (mut rows, mut model) = (Rows::empty(&table), Model::new());
        for step in 0..25 {
            let most = if step == 0 { keys as usize } else { [2, 2, 2, 150][rng.usize(..4)] };
            let mut some = |count| Vec::from_iter((0..count).map(|_| row(&mut rng, keys)));
            let (removed, added, asked) = (some(most / 3), some(most), some(40));
            let (before, model_before) = (rows.clone(), model.clone());
            rows = rows.changed(&[columns(&table, &removed)], &[columns(&table, &added)], step);
            removed.iter().for_each(|row| drop(model.remove(&row[1].to_string())));
            model.extend(added.into_iter().map(|row| (row[1].to_string(), row)));
            most_runs = most_runs.max(rows.runs().len());
            assert_eq!((rows.len(), &model_of(&rows.columns())), (model.len(), &model), "{seed}");

            let picks = rows.find(&table.key_of(&columns(&table, &asked)));
            let notes = rows.gather(2, &picks);
            for (place, row) in asked.iter().enumerate() {
                let found = (picks[place] != Pick::NONE).then(|| notes.value(place));
                assert_eq!(found, model.get(&row[1].to_string()).map(|it| it[2].clone()), "{seed}");
            }
            if step % 6 == 0 {
                let changed = model.iter().filter(|(key, row)| model_before.get(*key) != Some(row));
                assert_eq!(
                    rows.lacking_in(&before).map(|it| it.rows()).sum::<usize>(),
                    changed.count()
                );
                let redone = before.apply(delta(&before, &rows), step).unwrap();
                let undone = rows.apply(delta(&before, &rows).reversed(), step).unwrap();
                assert_eq!(model_of(&undone.columns()), model_before, "{seed}");
                assert_eq!(model_of(&stored_and_loaded(&redone).columns()), model, "{seed}");
            }
        }
    }
    assert_eq!(most_runs, 3);
}

#[test]
fn one_more_row_leaves_a_large_run_alone() {
    let table = Arc::new(Table::from_sql("CREATE TABLE t (n BIGINT PRIMARY KEY)").unwrap());
    let numbers = |range: std::ops::Range<i128>| {
        [columns(&table, &Vec::from_iter(range.map(|it| vec![Value::Int(it)])))]
    };
    let large = Rows::empty(&table).changed(&[], &numbers(0..20_000), 1);
    let mut rows = stored_and_loaded(&large);
    for number in 20_000..20_300 {
        rows = rows.changed(&[], &numbers(number..number + 1), 2);
        assert!(rows.runs()[0].id() == large.runs()[0].id() && rows.runs().len() <= 3);
    }
    assert_eq!(rows.len(), 20_300);
}
