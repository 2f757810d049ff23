//! Plans UNION ALL, and any SELECT that works on one row at a time, as an input.

use cougar_sql::expr::Expr;
use cougar_sql::value::Field;
use cougar_sql::{Named, SqlError};
use sqlparser::ast::{self, Ident, SelectItem, SetExpr, SetOperator, SetQuantifier};

use super::{Planner, refusal};
use crate::plan::scope::{Relation, Sorted, require};
use crate::plan::{Branch, Input, OperatorPlan, Plan, Source};

const MAX_STREAMS: usize = 64;

pub(super) fn plan(planner: Planner<'_>, query: &ast::Query) -> Result<(Plan, Relation), SqlError> {
    let (mut branches, mut relations, mut streams) = (Vec::new(), Vec::<Relation>::new(), 0);
    for select in selects(query)? {
        let body = Box::new(if branches.is_empty() { select.clone() } else { numbered(select) });
        let (plan, relation) = planner.query(&ast::Query { body, ..query.clone() })?;
        let branch = branch(plan)?.ok_or_else(|| {
            refusal(
                select,
                "each SELECT of a union works on one event at a time; put windows, joins and patterns \
                 around the union, or in a rule of their own",
            )
        })?;
        streams += branch.input.parts().filter_map(Input::stream).count();
        if streams > MAX_STREAMS {
            return Err(refusal(select, format!("a union reads at most {MAX_STREAMS} streams")));
        } else if let Some(first) = relations.first().filter(|it| it.width != relation.width) {
            let counts =
                format!("this has {} columns, and the first {}", relation.width, first.width);
            return Err(refusal(
                select,
                format!("{counts}; select the same in each part of a union"),
            ));
        }
        branches.push(branch);
        relations.push(relation);
    }
    let mut fields = relations[0].fields.clone();
    for (index, Field { name, data_type }) in fields.iter_mut().enumerate() {
        let mismatch = |cause| refusal(query, format!("the union's column {name}: {cause}"));
        *data_type =
            Expr::common_type(branches.iter().map(|it| &it.columns[index])).map_err(mismatch)?;
        for Branch { columns, .. } in &mut branches {
            columns[index] = columns[index].clone().coerce(*data_type).map_err(mismatch)?;
        }
    }
    let mut sorted = Vec::from_iter((0..fields.len()).map(|index| (index, Sorted::ByTime)));
    sorted.retain(|time| relations.iter().all(|relation| relation.sorted.contains(time)));
    Ok((
        Plan::of(Input::new(Source::Union(branches), fields.clone())),
        Relation::new(fields, sorted),
    ))
}

/// A union's columns are named by its first SELECT, so the others need no names of their own.
fn numbered(later: &SetExpr) -> SetExpr {
    let mut later = later.clone();
    if let SetExpr::Select(select) = &mut later {
        for (number, item) in (1..).zip(&mut select.projection) {
            if let SelectItem::UnnamedExpr(expr) = item {
                let alias = Ident::new(format!("column_{number}"));
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
    }
    later
}

/// From left to right.
fn selects(query: &ast::Query) -> Result<Vec<&SetExpr>, SqlError> {
    let (mut unread, mut found) = (vec![&*query.body], Vec::new());
    while let Some(next) = unread.pop() {
        match next {
            SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, left, right }
                if *set_quantifier == SetQuantifier::All =>
            {
                unread.extend([&**right, left]);
            }
            SetExpr::SetOperation { .. } => {
                return Err(refusal(next, "this would keep every row for ever; write UNION ALL"));
            }
            select if found.len() == MAX_STREAMS => {
                return Err(refusal(
                    select,
                    format!("a union reads at most {MAX_STREAMS} streams"),
                ));
            }
            select => found.push(select),
        }
    }
    Ok(found)
}

/// The plan's rows as an input, if it has no state.
pub(super) fn computed(plan: Plan) -> Result<Option<Input>, SqlError> {
    if plan.operator != OperatorPlan::Events || plan.stages.iter().any(|it| !it.calls.is_empty()) {
        return Ok(None);
    }
    let mut input = plan.inputs.into_iter().next().expect("a plan has an input");
    for stage in plan.stages {
        stage
            .filter
            .into_iter()
            .chain(stage.qualify)
            .try_for_each(|it| require(&mut input.filter, it))?;
        let fields = stage.columns.iter().map(Named::field).collect();
        let columns = stage.columns.into_iter().map(|column| column.expr).collect();
        input = Input::new(Source::Union(vec![Branch { input, columns }]), fields);
    }
    Ok(Some(input))
}

fn branch(plan: Plan) -> Result<Option<Branch>, SqlError> {
    Ok(computed(plan)?.map(|input| match input.source {
        Source::Union(mut only) if only.len() == 1 => only.remove(0),
        _ => {
            let column = |(index, field): (usize, &Field)| Expr::column(index, field.data_type);
            Branch { columns: input.fields.iter().enumerate().map(column).collect(), input }
        }
    }))
}
