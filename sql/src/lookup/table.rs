//! A lookup table's definition.

use std::sync::Arc;

use super::{Columns, Rows};
use crate::batch::Column;
use crate::expr::Expr;
use crate::stream::{Stream, StreamColumn};
use crate::syntax::statement::Statement;
use crate::syntax::table::{CreateTable, Delete, Insert};
use crate::value::{DataType, Field, Value};
use crate::{Fields, Name, Scope, SqlError, ast, bind, condition, each_statement, start};

const MAX_COLUMNS: usize = 1_000;
/// Those of a stream's options that say how a file is written.
const OPTIONS: [&str; 6] = ["format", "header", "delimiter", "decimal", "timezone", "time_format"];

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub id: u64,
    pub name: String,
    /// The definition, as a statement that would create it.
    pub sql: String,
    pub columns: Vec<StreamColumn>,
    /// The columns of the primary key.
    pub key: Vec<usize>,
    /// The columns that are never NULL, the key's among them.
    pub required: Vec<usize>,
    /// For reading a file.
    pub options: std::collections::BTreeMap<String, String>,
}

impl Table {
    /// The table that `definition` describes, with no id yet.
    pub fn new(definition: CreateTable) -> Result<Self, SqlError> {
        let CreateTable { name, columns, key, not_null, options, sql, .. } = definition;
        Name::all_different(columns.iter().map(|it| &it.name), "column", "remove or rename one")?;
        Name::all_different(&key, "column", "name it once in the key")?;
        if columns.len() > MAX_COLUMNS {
            return Err(name.error(format!("a table has at most {MAX_COLUMNS} columns")));
        }
        if key.is_empty() {
            return Err(name.error(
                "a table needs a key to be joined on; write PRIMARY KEY after a column's type",
            ));
        }
        if let Some(option) = options.iter().find(|it| !OPTIONS.contains(&&*it.name.text)) {
            return Err(option.name.unknown("table option", OPTIONS));
        }
        let mut table = Self {
            id: 0,
            name: name.text,
            sql,
            columns: columns.into_iter().map(StreamColumn::from).collect(),
            key: Vec::new(),
            required: Vec::new(),
            options: options.into_iter().map(|it| (it.name.text, it.value)).collect(),
        };
        for name in &key {
            let column = table.column(name)?;
            if table.columns[column].data_type == DataType::Float {
                return Err(name.error("a DOUBLE is too inexact for a key; use BIGINT or TEXT"));
            }
            table.key.push(column);
        }
        let is_required = |index: &usize| {
            key.iter().chain(&not_null).any(|name| name.text == table.columns[*index].name)
        };
        table.required = (0..table.columns.len()).filter(is_required).collect();
        Ok(table)
    }

    /// Reads a definition again from the SQL that was kept for it.
    pub fn from_sql(text: &str) -> Result<Self, SqlError> {
        let mut table = None;
        each_statement(text, |statement| {
            if let Statement::CreateTable(definition) = statement {
                table = Some(Self::new(definition)?);
            }
            Ok(())
        })?;
        table.ok_or_else(|| SqlError::new("expected CREATE TABLE"))
    }

    /// Whether the two mean the same, however they are written.
    pub fn matches(&self, other: &Self) -> bool {
        (&self.columns, &self.key, &self.required, &self.options)
            == (&other.columns, &other.key, &other.required, &other.options)
    }

    /// The columns, as a scope for expressions.
    pub fn fields(&self) -> Vec<Field> {
        let field = |it: &StreamColumn| Field { name: it.name.clone(), data_type: it.data_type };
        self.columns.iter().map(field).collect()
    }

    /// A stream whose lines are this table's rows, in `format` unless the table names its own.
    pub fn as_stream(&self, format: &str) -> Stream {
        let mut options = self.options.clone();
        options.entry("format".into()).or_insert_with(|| format.into());
        let (name, columns) = (self.name.clone(), self.columns.clone());
        Stream { name, columns, options, ..Stream::default() }
    }

    pub(super) fn column(&self, name: &Name) -> Result<usize, SqlError> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        names().position(|it| it == name.text).ok_or_else(|| name.unknown("column", names()))
    }

    /// The rows that an INSERT lists.
    pub fn inserted(&self, insert: &Insert) -> Result<Columns, SqlError> {
        Name::all_different(&insert.columns, "column", "remove one")?;
        let listed: Vec<usize> = match &insert.columns[..] {
            [] => (0..self.columns.len()).collect(),
            names => names.iter().map(|name| self.column(name)).collect::<Result<_, _>>()?,
        };
        let mut values = vec![vec![Value::Null; insert.rows.len()]; self.columns.len()];
        for (row, nodes) in insert.rows.iter().enumerate() {
            let error = |message: String| Err(SqlError::at(start(&nodes[0]), message));
            if nodes.len() != listed.len() {
                let names = Vec::from_iter(listed.iter().map(|it| &*self.columns[*it].name));
                return error(format!(
                    "this row has {} of {} values; give one for each of: {:.200}",
                    nodes.len(),
                    names.len(),
                    names.join(", ")
                ));
            }
            for (node, column) in nodes.iter().zip(&listed) {
                values[*column][row] = constant(node, &self.columns[*column])?;
            }
            if let Some(null) = self.required.iter().find(|it| values[**it][row].is_null()) {
                let name = &self.columns[*null].name;
                return error(format!("this row has no {name}, which cannot be NULL; give it one"));
            }
        }
        let column = |(it, values): (&StreamColumn, _)| Column::from_values(it.data_type, values);
        Ok(self.columns.iter().zip(values).map(column).map(Arc::new).collect())
    }

    /// Those of `rows` that a DELETE picks.
    pub fn deleted(&self, delete: &Delete, rows: &Rows) -> Result<Columns, SqlError> {
        let Some(filter) = &delete.filter else { return Ok(rows.columns()) };
        let mut scope = Fields { fields: &self.fields(), relation: Some(&self.name) };
        Ok(rows.matching(&condition(filter, &mut scope)?))
    }
}

/// What VALUES may have.
struct Constants;

impl Scope for Constants {
    fn column(
        &mut self,
        qualifier: Option<&ast::Ident>,
        name: &ast::Ident,
    ) -> Result<Expr, SqlError> {
        Fields { fields: &[], relation: None }.column(qualifier, name)
    }

    fn checks_casts(&self) -> bool {
        true
    }
}

fn constant(node: &ast::Expr, column: &StreamColumn) -> Result<Value, SqlError> {
    let error = |cause: String| SqlError::at(start(node), format!("{}: {cause}", column.name));
    if let ast::Expr::Identifier(word) = node {
        return Err(error(format!("text goes in single quotes: '{:.60}'", word.value)));
    }
    let bound = bind(node, &mut Constants)?;
    let bound = bound.coerce(column.data_type).map_err(error)?;
    match bound.eval_row(&[]) {
        Value::Int(number) if i64::try_from(number).is_err() => {
            Err(error(format!("{number} is too large for a BIGINT")))
        }
        value => Ok(value),
    }
}
