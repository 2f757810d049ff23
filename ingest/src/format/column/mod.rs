//! Converts chunks of fields to typed columns, and cuts those into batches.

mod dictionary;

use std::sync::Arc;

use cougar_sql::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use cougar_sql::value::DataType;

use self::dictionary::Dictionary;
use super::Decoded;
use super::field::Field;
use super::labels::Label;
use super::number::{self, Misfit, Spelling};
use super::rows::{CHUNK_ROWS, Chunk, Sink, Slot, quoted};
use crate::format::time::{self, TimeReader, TimeRules};

/// A batch is cut once its values take this much.
const BATCH_BYTES: usize = 2 << 20;
/// Or once its lines do. A dictionary holds a repeated value once, but a view's keys may spell it out.
const BATCH_LINE_BYTES: usize = 4 << 20;

/// A stream's columns, and the rules for their values.
pub struct Schema {
    pub columns: Vec<ColumnPlan>,
    pub time: Option<usize>,
    /// The slot for the whole record, if a column reads that.
    pub record_slot: Option<Slot>,
    /// A line that leaves one of these columns NULL is rejected.
    pub required: Vec<usize>,
    /// Whether a value that does not fit its column is NULL. A bad time always rejects its line.
    pub nulls_bad_values: bool,
    pub time_rules: TimeRules,
    pub spelling: Spelling,
}

impl Schema {
    /// About the most that a batch and its builders take, for a body of this size.
    pub fn working_bytes(&self, body_bytes: usize) -> usize {
        /// A value and its note as a NULL, in vectors that grow by doubling.
        const VALUE_BYTES: usize = 16;
        let rows = (body_bytes / 8).min(MAX_BATCH_ROWS);
        let values = (rows * self.columns.len() * VALUE_BYTES).min(3 * BATCH_BYTES);
        let chunk = CHUNK_ROWS * self.columns.len() * VALUE_BYTES;
        values + chunk + body_bytes.min(2 * BATCH_BYTES)
    }
}

pub struct ColumnPlan {
    pub name: String,
    pub data_type: DataType,
    /// Where a field or the whole record is.
    pub slot: Slot,
    /// The label that it reads instead, if any.
    pub label: Option<usize>,
}

pub struct BatchBuilder<'a> {
    schema: &'a Schema,
    arrival_micros: i64,
    /// The request's own labels.
    labels: Vec<Label<Field<'a>>>,
    builders: Vec<Builder<'a>>,
    rows: usize,
    line_bytes: usize,
    emit: &'a mut dyn FnMut(Batch),
}

struct Builder<'a> {
    values: Building<'a>,
    /// The rows that are NULL, ascending.
    nulls: Vec<u32>,
    /// How many of the latest chunk's values did not fit, and became NULL.
    nulled: u64,
}

enum Building<'a> {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Text(Dictionary),
    Time(Vec<i64>, TimeReader<'a>),
}

/// A row of the chunk, and what is wrong with one of its values.
type Fault = (usize, String);

impl<'a> BatchBuilder<'a> {
    pub fn new(
        schema: &'a Schema,
        arrival_micros: i64,
        labels: Vec<Label<Field<'a>>>,
        emit: &'a mut dyn FnMut(Batch),
    ) -> Self {
        let builder = |plan: &ColumnPlan| {
            let values = match plan.data_type {
                DataType::Bool | DataType::Top => Building::Bool(Vec::new()),
                DataType::Int => Building::Int(Vec::new()),
                DataType::Float => Building::Float(Vec::new()),
                DataType::Text => Building::Text(Dictionary::default()),
                DataType::Time => {
                    Building::Time(Vec::new(), TimeReader::new(&schema.time_rules, arrival_micros))
                }
            };
            Builder { values, nulls: Vec::new(), nulled: 0 }
        };
        let builders = schema.columns.iter().map(builder).collect();
        Self { schema, arrival_micros, labels, builders, rows: 0, line_bytes: 0, emit }
    }

    /// Emits the rows so far, if there are any.
    pub fn flush(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        self.line_bytes = 0;
        if rows == 0 {
            return;
        }
        let columns: Vec<_> =
            self.builders.iter_mut().map(|builder| Arc::new(builder.take(rows))).collect();
        let times = match self.schema.time {
            Some(index) => Arc::clone(&columns[index]),
            None => Arc::new(Values::Time(vec![self.arrival_micros; rows]).into()),
        };
        (self.emit)(Batch { times, columns });
    }

    /// Appends the chunk to every column whose conversion can fail, which is all but the text columns.
    fn convert(&mut self, chunk: &Chunk) -> Vec<Fault> {
        let mut spelling = self.schema.spelling;
        spelling.mark = spelling.mark.or(chunk.decimal_mark);
        let mut faults = Vec::new();
        for (index, plan) in self.schema.columns.iter().enumerate() {
            let builder = &mut self.builders[index];
            builder.truncate(self.rows);
            let nulls_before = builder.nulls.len();
            let Builder { values, nulls, nulled } = builder;
            *nulled = 0;
            let is_lenient = self.schema.nulls_bad_values && self.schema.time != Some(index);
            let nulled = is_lenient.then_some(nulled);
            let mut pass =
                Pass { chunk, plan, labels: &self.labels, nulls, nulled, faults: &mut faults };
            pass.run(values, spelling);
            if self.schema.required.contains(&index) {
                pass.check_present();
            }
            if let (true, Building::Time(times, _)) = (self.schema.time == Some(index), values) {
                pass.check_event_times(&times[self.rows..], self.arrival_micros);
                for row in nulls_before..pass.nulls.len() {
                    let row = pass.nulls[row] as usize - self.rows;
                    pass.fault(row, "the line has no time".into());
                }
            }
        }
        faults
    }
}

impl Sink for BatchBuilder<'_> {
    fn take(&mut self, chunk: &mut Chunk, counts: &mut Decoded) {
        if let Some(slot) = self.schema.record_slot {
            chunk.mark_records(slot);
        }
        let mut faults = self.convert(chunk);
        if !faults.is_empty() {
            // Faults are rare, so the chunk is simply converted again without those rows.
            faults.sort_by_key(|(row, _)| *row);
            faults.dedup_by_key(|(row, _)| *row);
            let mut is_faulty = [false; CHUNK_ROWS];
            for (row, reason) in faults {
                let line = chunk.lines[row];
                counts.reject(line.number, &chunk.text[line.range()], reason);
                is_faulty[row] = true;
            }
            chunk.remove_rows(|row| is_faulty[row]);
            self.convert(chunk);
        }
        self.rows += chunk.lines.len();
        counts.accepted += chunk.lines.len() as u64;
        let row_bytes = self.builders.len().max(1) * size_of::<i64>();
        let mut bytes = self.rows * row_bytes;
        for (index, plan) in self.schema.columns.iter().enumerate() {
            let builder = &mut self.builders[index];
            if builder.nulled > 0 {
                *counts.nulled.entry(index).or_default() += builder.nulled;
            }
            if let Building::Text(dictionary) = &mut builder.values {
                match plan.label {
                    None => dictionary.extend(chunk, plan.slot, &mut builder.nulls),
                    Some(label) => {
                        let (of_request, nulls) = (self.labels[label], &mut builder.nulls);
                        self.line_bytes +=
                            dictionary.extend_labels(chunk, label, of_request, nulls);
                    }
                }
                bytes += dictionary.text_bytes();
            }
        }
        if let (Some(first), Some(last)) = (chunk.lines.first(), chunk.lines.last()) {
            self.line_bytes += last.range().end.saturating_sub(first.range().start);
        }
        if self.rows + CHUNK_ROWS > MAX_BATCH_ROWS
            || bytes > BATCH_BYTES
            || self.line_bytes > BATCH_LINE_BYTES
        {
            self.flush();
        }
    }
}

impl Builder<'_> {
    fn truncate(&mut self, rows: usize) {
        match &mut self.values {
            Building::Bool(all) => all.truncate(rows),
            Building::Int(all) | Building::Time(all, _) => all.truncate(rows),
            Building::Float(all) => all.truncate(rows),
            Building::Text(_) => {}
        }
        self.nulls.truncate(self.nulls.partition_point(|row| (*row as usize) < rows));
    }

    fn take(&mut self, rows: usize) -> Column {
        use std::mem::take;
        let values = match &mut self.values {
            Building::Bool(all) => Values::Bool(take(all)),
            Building::Int(all) => Values::Int(take(all)),
            Building::Float(all) => Values::Float(take(all)),
            Building::Text(dictionary) => Values::Text(dictionary.take()),
            Building::Time(all, _) => Values::Time(take(all)),
        };
        let valid = (!self.nulls.is_empty()).then(|| {
            let mut valid = vec![true; rows];
            self.nulls.drain(..).for_each(|row| valid[row as usize] = false);
            valid
        });
        Column { values, valid }
    }
}

/// One column's pass over one chunk.
struct Pass<'a> {
    chunk: &'a Chunk<'a>,
    plan: &'a ColumnPlan,
    labels: &'a [Label<Field<'a>>],
    nulls: &'a mut Vec<u32>,
    /// Counts the values that do not fit, if they are to be NULL.
    nulled: Option<&'a mut u64>,
    faults: &'a mut Vec<Fault>,
}

impl Pass<'_> {
    fn run(&mut self, values: &mut Building, spelling: Spelling) {
        let data_type = self.plan.data_type;
        let explain = |misfit| match misfit {
            Misfit::Other => format!("is not a {data_type}"),
            Misfit::Ambiguous => format!(
                "is not a {data_type} until the stream's options say which mark is the decimal \
                 one: decimal = '.' or decimal = ','"
            ),
        };
        match values {
            Building::Bool(all) => self.fill(
                all,
                (),
                |_| None,
                |(), field| number::boolean(field.text()),
                |(), text| number::boolean(text).ok_or_else(|| explain(Misfit::Other)),
            ),
            Building::Int(all) => self.fill(
                all,
                (),
                |label| if let Label::Int(number) = label { Some(number) } else { None },
                #[inline(always)]
                |(), field| number::short_int(field),
                |(), text| number::int(text, spelling).map_err(explain),
            ),
            Building::Float(all) => self.fill(
                all,
                spelling.mark.map_or(b'.', number::DecimalMark::byte),
                |label| match label {
                    Label::Int(number) => Some(number as f64),
                    Label::Float(number) => number.is_finite().then_some(number),
                    _ => None,
                },
                #[inline(always)]
                |mark, field| number::usual_float(field, *mark),
                |_, text| number::float(text, spelling).map_err(explain),
            ),
            Building::Time(all, reader) => self.fill(
                all,
                reader,
                |label| if let Label::Time(micros) = label { Some(micros) } else { None },
                #[inline(always)]
                |reader, field| reader.read_usual(field),
                |reader, text| reader.read(text),
            ),
            Building::Text(_) => {}
        }
    }

    /// Appends a value for each row: by `usual` if it can, else by `general` from trimmed text. A label
    /// that already has the column's type goes by `typed`.
    #[inline(never)]
    fn fill<T: Default, State>(
        &mut self,
        values: &mut Vec<T>,
        mut state: State,
        typed: impl Fn(Label<Field>) -> Option<T>,
        usual: impl Fn(&State, Field) -> Option<T>,
        general: impl Fn(&mut State, &str) -> Result<T, String>,
    ) {
        let before = values.len();
        let (chunk, slot) = (self.chunk, self.plan.slot);
        values.resize_with(before + chunk.lines.len(), T::default);
        if let Some(index) = self.plan.label {
            for (row, value) in values[before..].iter_mut().enumerate() {
                let label = chunk.label(row, index).or(self.labels[index]);
                let quick = if let Label::Text(field) = label {
                    usual(&state, field)
                } else {
                    typed(label)
                };
                *value = quick.unwrap_or_else(|| {
                    let text = label.to_string();
                    self.unusual(before, row, Some(Field::whole(&text)), &mut |it| {
                        general(&mut state, it)
                    })
                });
            }
            return;
        }
        chunk.convert(
            slot,
            &mut values[before..],
            &mut state,
            #[inline(always)]
            |state, field| usual(state, field),
            #[cold]
            #[inline(never)]
            |state, row| {
                let field = chunk.field(row, slot);
                field.and_then(|field| usual(state, field)).unwrap_or_else(|| {
                    self.unusual(before, row, field, &mut |text| general(state, text))
                })
            },
        );
    }

    fn unusual<T: Default>(
        &mut self,
        before: usize,
        row: usize,
        field: Option<Field>,
        general: &mut dyn FnMut(&str) -> Result<T, String>,
    ) -> T {
        let text = field.map_or("", |field| field.text().trim());
        if number::is_null(text) {
            self.nulls.push((before + row) as u32);
            return T::default();
        }
        general(text).unwrap_or_else(|problem| {
            match &mut self.nulled {
                Some(count) => {
                    **count += 1;
                    self.nulls.push((before + row) as u32);
                }
                None => self.fault(row, format!("{} {problem}", quoted(text))),
            }
            T::default()
        })
    }

    fn check_present(&mut self) {
        let (chunk, ColumnPlan { slot, data_type, .. }) = (self.chunk, self.plan);
        let is_null = |it: Field| *data_type != DataType::Text && number::is_null(it.text().trim());
        for row in (0..chunk.lines.len()).filter(|row| chunk.field(*row, *slot).is_none_or(is_null))
        {
            self.fault(row, "there is no value, and it cannot be NULL".into());
        }
    }

    fn check_event_times(&mut self, times: &[i64], arrival_micros: i64) {
        let latest = arrival_micros.saturating_add(time::MICROS_PER_DAY);
        for row in (0..times.len()).filter(|row| times[*row] > latest) {
            let text = match self.plan.label {
                Some(index) => self.chunk.label(row, index).or(self.labels[index]).to_string(),
                None => self.chunk.field(row, self.plan.slot).map_or("", Field::text).to_owned(),
            };
            self.fault(row, format!("{} is over a day in the future", quoted(&text)));
        }
    }

    fn fault(&mut self, row: usize, problem: String) {
        self.faults.push((row, format!("{}: {problem}", self.plan.name)));
    }
}
