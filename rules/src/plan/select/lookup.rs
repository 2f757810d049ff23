//! Plans joins to lookup tables. They belong to the input, so each event is joined when it is read from the
//! log, and not when the watermark releases it.

use cougar_sql::lookup::{Lookup, MAX_JOINS};
use cougar_sql::syntax::table::{Join, JoinOn};
use cougar_sql::value::{DataType, Field};
use cougar_sql::{Name, SqlError};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::{Planner, refusal};
use crate::plan::Plan;
use crate::plan::scope::{Relation, RowScope, require};

/// `None` unless the FROM of `select` joins a table.
pub(super) fn plan(
    planner: Planner<'_>,
    select: &ast::Select,
) -> Result<Option<(Plan, Vec<Relation>)>, SqlError> {
    let table = |factor: &TableFactor| {
        let TableFactor::Table { name, alias, args: None, sample: None, .. } = factor else {
            return None;
        };
        let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] else { return None };
        let (name, alias) = (Name::from(name), alias.as_ref().map(|it| Name::from(&it.name)));
        let is_subquery =
            planner.named.iter().any(|it| Name::from(&it.alias.name).text == name.text);
        Some(((planner.inputs.tables)(&name.text).filter(|_| !is_subquery)?, name, alias))
    };
    let first = &select.from[0];
    if first.joins.iter().all(|join| table(&join.relation).is_none()) {
        return Ok(None);
    }
    let mixed = "tables are joined to one stream; to join a second stream, put the first and its \
                 tables in parentheses, as (SELECT columns FROM stream JOIN table ON ...) alias";
    if let Some(second) = select.from.get(1) {
        return Err(refusal(second, mixed));
    }
    let (mut input, events) = planner.input(&first.relation)?;
    let mut relations = vec![events];
    for written in &first.joins {
        let refuse = |message: &str| refusal(&written.relation, message);
        let (table, name, alias) = table(&written.relation).ok_or_else(|| refuse(mixed))?;
        let (is_left, on) = how(&written.join_operator).ok_or_else(|| {
            refuse("a table is joined by JOIN or LEFT JOIN, with ON or USING for its key")
        })?;
        let join = Join { table: name, alias, is_left, on };
        if relations.iter().any(|it| it.name.as_ref() == Some(&join.name().text)) {
            return Err(refuse("this name is taken; give it an alias"));
        }
        if input.lookups.len() == MAX_JOINS {
            return Err(refuse(&format!("a rule joins at most {MAX_JOINS} tables")));
        }
        relations.push(Relation {
            name: Some(join.name().text.clone()),
            width: Lookup::width(&table),
            merged: Some(join.merged()),
            ..Relation::new(table.fields(), Vec::new())
        });
        let lookup =
            Lookup::plan(&join, &table, input.fields.len(), &mut RowScope::of(&relations))?;
        input.fields.extend(table.fields());
        input.fields.push(Field { name: String::new(), data_type: DataType::Bool });
        if !is_left {
            require(&mut input.filter, lookup.found())?;
        }
        input.lookups.push(lookup);
    }
    Ok(Some((Plan::of(input), relations)))
}

/// Whether it is a LEFT JOIN, and what it is on.
fn how(operator: &JoinOperator) -> Option<(bool, JoinOn)> {
    let (is_left, constraint) = match operator {
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (false, constraint),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (true, constraint),
        _ => return None,
    };
    let ident = |name: &ast::ObjectName| name.0.last()?.as_ident().cloned();
    let on = match constraint {
        JoinConstraint::On(on) => JoinOn::Condition(Box::new(on.clone())),
        JoinConstraint::Using(names) => {
            JoinOn::Using(names.iter().map(ident).collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some((is_left, on))
}
