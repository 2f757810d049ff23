//! Labels: what is known about a record that is not in it.
//!
//! A request's labels hold for all its records. An envelope or an OTLP message gives each record its own,
//! which win. Only the labels that some column reads are kept, and each is known by its index.

use std::collections::BTreeMap;
use std::fmt;

use cougar_sql::value::Value;

use super::field::Field;

/// A request's labels, by name.
pub type Labels = BTreeMap<String, String>;

/// A label's value. OTLP's numbers reach their columns without passing through text.
#[derive(Clone, Copy)]
pub enum Label<Text> {
    Missing,
    Text(Text),
    Int(i64),
    Float(f64),
    Time(i64),
}

impl<Text> Label<Text> {
    #[inline(always)]
    fn map<Other>(self, change: impl FnOnce(Text) -> Other) -> Label<Other> {
        match self {
            Self::Missing => Label::Missing,
            Self::Text(text) => Label::Text(change(text)),
            Self::Int(number) => Label::Int(number),
            Self::Float(number) => Label::Float(number),
            Self::Time(micros) => Label::Time(micros),
        }
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        if matches!(self, Self::Missing) { other } else { self }
    }
}

impl<'a> From<Option<&'a str>> for Label<Field<'a>> {
    #[inline(always)]
    fn from(text: Option<&'a str>) -> Self {
        text.map_or(Self::Missing, |text| Self::Text(Field::whole(text)))
    }
}

impl fmt::Display for Label<Field<'_>> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Missing => Ok(()),
            Self::Text(field) => out.write_str(field.text()),
            Self::Int(number) => number.fmt(out),
            Self::Float(number) => number.fmt(out),
            Self::Time(micros) => Value::Time(micros).fmt(out),
        }
    }
}

/// The labels of some records, a row for each.
#[derive(Default)]
pub struct LabelTable {
    text: String,
    /// Text is a start and a length in `text`.
    values: Vec<Label<[u32; 2]>>,
    /// What each new row starts as.
    shared: Vec<Label<[u32; 2]>>,
}

impl LabelTable {
    pub fn new(width: usize) -> Self {
        Self { shared: vec![Label::Missing; width], ..Self::default() }
    }

    pub fn width(&self) -> usize {
        self.shared.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.values[..])
    }

    /// Whether many records may have this row's labels. A long one would make a small body a large record.
    pub fn check_sharing(&self, row: usize) -> Result<(), &'static str> {
        let is_long =
            |index| matches!(self.get(row, index), Label::Text(it) if it.length > 8 << 10);
        match (0..self.width()).any(is_long) {
            true => Err("a label that several records share is over the limit of 8 KiB"),
            false => Ok(()),
        }
    }

    /// Has later rows start with the labels of the first row of `other`, whose text is stored once.
    pub fn share(&mut self, other: &Self) {
        for index in 0..self.width() {
            self.shared[index] = self.store(other.get(0, index));
        }
    }

    #[inline(always)]
    pub fn begin_row(&mut self) {
        self.values.extend_from_slice(&self.shared);
    }

    /// Begins a row as a copy of one in `other`.
    pub fn copy_row(&mut self, other: &Self, row: usize) {
        self.begin_row();
        (0..self.width()).for_each(|index| self.set(index, other.get(row, index)));
    }

    pub fn drop_row(&mut self) {
        self.values.truncate(self.values.len() - self.width());
    }

    /// Sets a label of the last row, unless `value` is missing.
    #[inline(always)]
    pub fn set(&mut self, index: usize, value: Label<Field>) {
        let (at, value) = (self.values.len() - self.width() + index, self.store(value));
        self.values[at] = value.or(self.values[at]);
    }

    #[inline(always)]
    pub fn get(&self, row: usize, index: usize) -> Label<Field<'_>> {
        self.values[row * self.width() + index].map(|text| field(&self.text, text))
    }

    /// Removes every row. What they shared stays.
    pub fn clear(&mut self) {
        let shared =
            self.shared.iter().map(|it| it.map(|text| field(&self.text, text).text().to_owned()));
        let shared = Vec::from_iter(shared);
        self.values.clear();
        self.text.clear();
        for (index, value) in shared.into_iter().enumerate() {
            self.shared[index] = value.map(|text| self.append(&text));
        }
    }

    #[inline(always)]
    fn store(&mut self, value: Label<Field>) -> Label<[u32; 2]> {
        value.map(|field| self.append(field.text()))
    }

    #[inline(always)]
    fn append(&mut self, text: &str) -> [u32; 2] {
        let start = self.text.len();
        self.text.push_str(text);
        [start as u32, text.len() as u32]
    }
}

#[inline(always)]
fn field(source: &str, [start, length]: [u32; 2]) -> Field<'_> {
    Field { source, start: start as usize, length: length as usize }
}
