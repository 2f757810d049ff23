//! The aggregate functions of views, windows and patterns, a file for each.
//!
//! Each has a merging form, a `Measure`, which views use. It may also have a [`sliding`] form for
//! windows and a [`Running`] form for patterns; a rule refuses an aggregate that lacks the form it
//! needs. To add one, write its file, give it a line in `FUNCTIONS`, and state its promise in
//! `laws/model.rs`.

mod approx_count_distinct;
mod approx_quantile;
mod arg_min_max;
mod avg;
mod count;
mod count_distinct;
mod encoded;
mod histogram;
mod hyperloglog;
mod input;
#[cfg(test)]
mod laws;
mod min_max;
mod number;
mod sets;
pub mod sliding;
mod states;
mod stddev;
mod sum;
mod topk;
mod value_list;

use std::any::Any;
use std::sync::Arc;

pub use sets::{HashRange, Sets};
use sliding::Sliding;
use states::{AnyMeasure, Measure, Widened};

use crate::batch::Column;
use crate::codec::Corrupt;
use crate::suggest;
use crate::value::{DataType, Value};

/// Checks a call's arguments. The error gives the cause; [`bind`] adds the usage.
type Bind = fn(&[Argument]) -> Result<Aggregate, String>;

struct Function {
    name: &'static str,
    /// Whether this is the form with DISTINCT before its argument.
    distinct: bool,
    usage: &'static str,
    bind: Bind,
    running: Option<&'static Running>,
}

const fn function(name: &'static str, usage: &'static str, bind: Bind) -> Function {
    Function { name, distinct: false, usage, bind, running: None }
}

impl Function {
    const fn in_patterns(self, running: &'static Running) -> Self {
        Self { running: Some(running), ..self }
    }
}

const FUNCTIONS: &[Function] = &[
    function("count", "count(*) or count(x)", count::bind).in_patterns(&count::RUNNING),
    function("sum", "sum(number)", sum::bind).in_patterns(&sum::RUNNING),
    function("avg", "avg(number)", avg::bind).in_patterns(&avg::RUNNING),
    function("min", "min(x)", min_max::bind::<false>).in_patterns(&min_max::RUNNING_MIN),
    function("max", "max(x)", min_max::bind::<true>).in_patterns(&min_max::RUNNING_MAX),
    function("stddev", "stddev(number)", stddev::bind),
    Function { distinct: true, ..function("count", "count(DISTINCT x)", count_distinct::bind) },
    function("approx_count_distinct", "approx_count_distinct(x)", approx_count_distinct::bind),
    function("approx_quantile", "approx_quantile(number, 0.99)", approx_quantile::bind),
    function("topk", "topk(x, 10) or topk(x, 10, weight)", topk::bind),
    function("median", "median(number)", approx_quantile::bind_median),
    function("histogram", "histogram(number, 0.1, 0.5, 1)", histogram::bind),
    function("bool_and", "bool_and(condition)", min_max::bind_boolean::<false>),
    function("bool_or", "bool_or(condition)", min_max::bind_boolean::<true>),
    function("arg_min", "arg_min(x, by)", arg_min_max::bind::<false>),
    function("arg_max", "arg_max(x, by)", arg_min_max::bind::<true>),
    function("first", "first(x)", arg_min_max::bind_by_time::<false>),
    function("last", "last(x)", arg_min_max::bind_by_time::<true>),
];

/// One argument of a call. `count(*)` has none.
#[derive(Debug, Clone, PartialEq)]
pub struct Argument {
    pub data_type: DataType,
    /// The value, if it is the same in every row.
    pub constant: Option<Value>,
}

/// The names that [`bind`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().filter(|function| !function.distinct).map(|function| function.name)
}

/// The functions that a pattern can use, by name.
pub fn running_forms() -> impl Iterator<Item = (&'static str, &'static Running)> {
    FUNCTIONS.iter().filter_map(|function| Some((function.name, function.running?)))
}

/// Resolves a call. The error names the cause and the right way to write the call.
pub fn bind(name: &str, distinct: bool, arguments: &[Argument]) -> Result<Aggregate, String> {
    let named = || FUNCTIONS.iter().filter(|function| function.name.eq_ignore_ascii_case(name));
    let Some(function) = named().find(|function| function.distinct == distinct) else {
        return Err(match named().next() {
            Some(_) => format!("{name} does not take DISTINCT; only count does"),
            None => format!("{name} is not a measure{}", suggest::hint(name, names())),
        });
    };
    let bound = if arguments.iter().any(|argument| argument.data_type == DataType::Top) {
        Err("cannot take a list".to_owned())
    } else {
        (function.bind)(arguments)
    };
    let bound =
        bound.map_err(|cause| format!("{} {cause}; write {}", function.name, function.usage))?;
    Ok(Aggregate { input_type: bound.inputs.first().map(|at| arguments[*at].data_type), ..bound })
}

/// The arguments of a function that takes exactly `N`.
fn exactly<const N: usize>(arguments: &[Argument]) -> Result<&[Argument; N], String> {
    arguments.try_into().map_err(|_| wrong_count(arguments))
}

fn wrong_count(arguments: &[Argument]) -> String {
    match arguments.len() {
        0 => "needs an argument".to_owned(),
        1 => "needs more than one argument".to_owned(),
        count => format!("cannot take {count} arguments"),
    }
}

/// A function with its types and parameters.
#[derive(Debug, Clone)]
pub struct Aggregate {
    measure: Arc<dyn AnyMeasure>,
    sliding: Option<Arc<dyn Sliding>>,
    inputs: &'static [usize],
    reads_time: bool,
    input_type: Option<DataType>,
    growth: Growth,
    data_type: DataType,
    relative_error: Option<f64>,
    filled: Value,
}

/// How a stored state grows with the events in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    Fixed,
    /// A sketch, which usually takes about this many bytes when it is full and compressed.
    UpTo(u64),
    /// Its states are [`Sets`].
    Unbounded,
}

impl Aggregate {
    /// An exact measure of its first argument, which is NULL in an empty step.
    fn new(measure: impl Measure, data_type: DataType) -> Self {
        Self {
            measure: Arc::new(measure),
            sliding: None,
            inputs: &[0],
            reads_time: false,
            input_type: None,
            growth: Growth::Fixed,
            data_type,
            relative_error: None,
            filled: Value::Null,
        }
    }

    fn slides(self, accumulator: impl Sliding) -> Self {
        Self { sliding: Some(Arc::new(accumulator)), ..self }
    }

    /// Its form for a rule's windows, if it has one.
    pub fn sliding(&self) -> Option<Arc<dyn Sliding>> {
        self.sliding.clone()
    }

    /// Which arguments are per-row columns, in the order that [`States::update`] takes them.
    pub fn inputs(&self) -> &[usize] {
        self.inputs
    }

    /// Whether it takes each event's time as one more column, after its [`inputs`](Self::inputs).
    pub fn reads_time(&self) -> bool {
        self.reads_time
    }

    /// The type of its first input, on which the form of a stored state depends.
    pub fn input_type(&self) -> Option<DataType> {
        self.input_type
    }

    pub fn growth(&self) -> Growth {
        self.growth
    }

    /// The type of the result.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// `Some` for an approximate measure. For `topk` it is a share of the row's total weight.
    pub fn relative_error(&self) -> Option<f64> {
        self.relative_error
    }

    /// The result for an empty step under `fill=true`.
    pub fn filled(&self) -> Value {
        self.filled.clone()
    }

    /// States for no groups yet.
    pub fn states(&self) -> Box<dyn States> {
        self.measure.states()
    }

    /// Rewrites states that were stored end to end while the inputs that are `widened` were BIGINT, for the
    /// DOUBLEs that they are now. A distinct count stays as it is, and is fed
    /// [identities](crate::expr::Expr::into_identity) from then on.
    pub fn widen(&self, widened: &[bool], stored: &[u8]) -> Result<Vec<u8>, Corrupt> {
        self.measure.widen_all(widened, stored)
    }
}

/// An aggregate's form for patterns, which take one value at a time and copy the state whenever a
/// match can go on in two ways.
#[derive(Debug)]
pub struct Running {
    /// Takes a row's argument, which is NULL only if the call has none, as in `count(*)`.
    pub add: fn(&mut Tally, &Value),
    pub finish: fn(&Tally) -> Value,
}

/// Each is a static, so its address identifies it.
impl PartialEq for Running {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The state of a [`Running`] aggregate. Partial matches with equal states are merged, so an
/// aggregate leaves alone what its result does not need.
#[derive(Clone, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub value: Value,
}

/// A row that counts in a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    pub row: u32,
    pub group: u32,
}

/// A table of fewer groups fits in the CPU cache, and needs no prefetching.
pub const MIN_FETCHED_GROUPS: usize = 4_096;

/// Given in place of a group, makes [`States::merge_stored`] skip a state.
pub const SKIP: u32 = u32::MAX;

/// One measure's states, for groups `0..n`.
pub trait States: Any + Send + Sync {
    /// New groups are empty.
    fn resize(&mut self, groups: usize);
    /// Empties a group, so that it can be used again.
    fn clear(&mut self, group: u32);
    /// Adds each hit's row of `inputs` to its group. FILTER is already applied; NULLs are not.
    fn update(&mut self, hits: &[Hit], inputs: &[Arc<Column>]);
    /// Merges `other`'s group `row` into own `group`.
    ///
    /// # Panics
    /// If `other` comes from another kind of [`Aggregate`].
    fn merge(&mut self, other: &dyn States, hits: &[Hit]);
    /// Starts to bring these groups into the cache.
    fn prefetch(&self, groups: &[u32]);
    /// Appends a self-delimiting form that reads back on any CPU.
    fn store(&self, group: u32, out: &mut Vec<u8>);
    /// Merges states stored end to end, one per entry of `groups`. Bytes after them are not read.
    /// After an error, the groups hold an unknown part of `stored`.
    fn merge_stored(&mut self, stored: &[u8], groups: &[u32]) -> Result<(), Corrupt>;
    /// How many of these bytes their first stored state takes.
    fn stored_length(&self, stored: &[u8]) -> Result<usize, Corrupt>;
    fn finish(&self, group: u32) -> Value;
    /// All the memory that the states hold. It takes constant time.
    fn heap_bytes(&self) -> usize;

    /// The memory of one group's state.
    fn group_bytes(&self, group: u32) -> usize;
}

impl dyn States {
    pub fn sets(&self) -> Option<&dyn Sets> {
        Some((self as &dyn Any).downcast_ref::<count_distinct::AllSets>()?)
    }

    pub fn sets_mut(&mut self) -> Option<&mut dyn Sets> {
        Some((self as &mut dyn Any).downcast_mut::<count_distinct::AllSets>()?)
    }
}
