//! Finds the calls that the functions accept, and makes up rows for them.

use std::fmt;
use std::sync::Arc;

use fastrand::Rng;

use crate::batch::Column;
use crate::measure::{Aggregate, Argument, FUNCTIONS, Hit, States, bind};
use crate::value::{DataType, Value};

pub struct Call {
    pub name: &'static str,
    pub distinct: bool,
    pub arguments: Vec<Argument>,
    pub aggregate: Aggregate,
}

pub struct Row {
    pub group: u32,
    /// One for each of the aggregate's inputs.
    pub values: Vec<Value>,
}

pub fn column(data_type: DataType) -> Argument {
    Argument { data_type, constant: None }
}

pub fn integer(value: i128) -> Argument {
    Argument { data_type: DataType::Int, constant: Some(Value::Int(value)) }
}

pub fn fraction(value: f64) -> Argument {
    Argument { data_type: DataType::Float, constant: Some(Value::Float(value)) }
}

/// Every call that binds, of the shape `f([column [, constant [, column]]])` or a few others.
pub fn all() -> Vec<Call> {
    use DataType::{Bool, Float, Int, Text, Time};
    let mut shapes = vec![vec![]];
    for x in [Bool, Int, Float, Text, Time].map(column) {
        shapes.push(vec![x.clone()]);
        shapes.extend(
            [integer(2), fraction(0.0), fraction(0.3), fraction(0.99)]
                .map(|constant| vec![x.clone(), constant]),
        );
        shapes.extend([Int, Float].map(|last| vec![x.clone(), integer(1), column(last)]));
        shapes.extend([Bool, Text].map(|by| vec![x.clone(), column(by)]));
        shapes.push(vec![x.clone(), integer(-1), fraction(0.5), integer(3), integer(70_000)]);
    }
    let calls_of = |name, distinct| {
        let bound = shapes.iter().filter_map(|arguments| Call::new(name, distinct, arguments).ok());
        let calls: Vec<_> = bound.collect();
        assert!(!calls.is_empty(), "no shape of call suits {name}");
        calls
    };
    FUNCTIONS.iter().flat_map(|function| calls_of(function.name, function.distinct)).collect()
}

impl Call {
    pub fn new(name: &'static str, distinct: bool, arguments: &[Argument]) -> Result<Self, String> {
        let aggregate = bind(name, distinct, arguments)?;
        Ok(Self { name, distinct, arguments: arguments.to_vec(), aggregate })
    }

    fn input_types(&self) -> impl Iterator<Item = DataType> {
        let own = self.aggregate.inputs().iter().map(|input| self.arguments[*input].data_type);
        own.chain(self.aggregate.reads_time().then_some(DataType::Time))
    }

    /// Most rows go to group 0, and their values have a heavy head and a long tail.
    pub fn rows(&self, count: usize, groups: u32, rng: &mut Rng) -> Vec<Row> {
        let row = |_| Row {
            group: if rng.u8(..10) > 0 { 0 } else { rng.u32(..groups) },
            values: self.input_types().map(|data_type| any_value(data_type, rng)).collect(),
        };
        (0..count).map(row).collect()
    }

    pub fn states_of(&self, rows: &[Row], groups: u32) -> Box<dyn States> {
        let column = |(index, data_type)| {
            let values = rows.iter().map(|row| Value::clone(&row.values[index]));
            Arc::new(Column::from_values(data_type, values))
        };
        let columns: Vec<_> = self.input_types().enumerate().map(column).collect();
        let hits: Vec<_> = (0..).zip(rows).map(|(row, of)| Hit { row, group: of.group }).collect();
        let mut states = self.aggregate.states();
        states.resize(groups as usize);
        // As on a shard, one update sees only some of the rows.
        let (first, second) = hits.split_at(hits.len() / 3);
        states.update(second, &columns);
        states.update(first, &columns);
        states
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} (distinct: {}) of {:?}", self.name, self.distinct, self.arguments)
    }
}

fn any_value(data_type: DataType, rng: &mut Rng) -> Value {
    let number = match rng.u8(..20) {
        0 => return Value::Null,
        1 if data_type == DataType::Int => i64::MAX - rng.i64(0..3),
        1..=5 => rng.i64(-1..4),
        6..=8 => rng.i64(-40..40),
        _ => rng.i64(-200_000..1_000_000),
    };
    match data_type {
        DataType::Bool | DataType::Top => Value::Bool(number > 0),
        DataType::Int => Value::Int(number.into()),
        DataType::Float => Value::Float(number as f64 / 7.0),
        DataType::Time => Value::Time(number),
        DataType::Text if number == 0 => Value::Text(String::new()),
        DataType::Text => Value::Text(format!("/é/{number}")),
    }
}
