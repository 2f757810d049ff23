//! Plans JOIN, EXISTS and NOT EXISTS, which are one operator: each row of one side, the anchor, looks
//! for partners on the other that have its keys and lie within a span of its time.

use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;
use cougar_sql::{SqlError, bind, condition, conjuncts, interval_micros, time_gap};
use sqlparser::ast::{
    self, BinaryOperator as Operator, Expr as Node, JoinConstraint, JoinOperator,
};

use super::{Planner, is_grouped, plain_select, refusal};
use crate::plan::scope::{Relation, RowScope, require};
use crate::plan::{Input, OperatorPlan, Plan, Stage, TIME_COLUMN};

#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    /// The side whose order the output has.
    pub anchor: usize,
    /// Over each side's own columns. A NULL equals nothing.
    pub keys: [Vec<Expr>; 2],
    /// A partner's time less the anchor's lies between these, both included.
    pub from_micros: i64,
    pub to_micros: i64,
    /// What else a pair must meet, over the columns of both.
    pub residual: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Exists,
    NotExists,
}

impl Join {
    /// Anchors on the right side if the output is timed by it, so that the output is in time order.
    pub(super) fn follow_output_time(&mut self, stage: &Stage, relations: &[Relation]) {
        let (JoinKind::Inner, [left, right]) = (self.kind, relations) else { return };
        let time = stage.columns.iter().find(|column| column.name == TIME_COLUMN);
        let right_time = Vec::from_iter(right.time().map(|time| left.width + time));
        if time.is_some_and(|time| time.expr.columns() == right_time) {
            (self.anchor, self.from_micros, self.to_micros) =
                (1, -self.to_micros, -self.from_micros);
        }
    }
}

/// `None` if `select` has one relation. Takes from `conditions`, its WHERE, those that it deals with.
pub(super) fn plan<'a>(
    planner: Planner<'_>,
    select: &'a ast::Select,
    conditions: &mut Vec<&'a Node>,
) -> Result<Option<(Plan, Vec<Relation>)>, SqlError> {
    let Some((kind, right, mut on)) = other_side(select, conditions)? else { return Ok(None) };
    let (left_input, left) = planner.input(&select.from[0].relation)?;
    let (right_input, right_relation) = planner.input(right)?;
    let nested = matches!(kind, JoinKind::Exists | JoinKind::NotExists);
    if left.name.is_some() && left.name == right_relation.name {
        return Err(refusal(right, "both sides have the same name; give each an alias"));
    }
    let mut relations = vec![left, right_relation];
    let mut sides = Sides {
        row: RowScope { relations: &relations, nested },
        inputs: vec![left_input, right_input],
        join: Join {
            kind,
            anchor: 0,
            keys: Default::default(),
            from_micros: i64::MIN,
            to_micros: i64::MAX,
            residual: None,
        },
    };
    if kind == JoinKind::Inner {
        on.append(conditions);
    }
    on.into_iter().try_for_each(|node| sides.pair_on(node))?;
    let mut outer = RowScope::of(&relations[..if nested { 1 } else { 2 }]);
    for node in std::mem::take(conditions) {
        let bound = condition(node, &mut outer)?;
        match sides.side(&bound) {
            Some(0) => require(&mut sides.inputs[0].filter, bound)?,
            _ => conditions.push(node),
        }
    }
    let Sides { inputs, join, .. } = sides;
    if relations.iter().any(|relation| relation.time().is_none()) {
        return Err(refusal(
            right,
            "a join needs a time column on both sides; read streams that have one",
        ));
    }
    if join.from_micros == i64::MIN || join.to_micros == i64::MAX {
        return Err(refusal(
            right,
            "this would keep events for ever; bound one side's time by the other's in both directions, \
             as in b.ts BETWEEN a.ts - INTERVAL '1' MINUTE AND a.ts",
        ));
    }
    if join.from_micros > join.to_micros {
        return Err(refusal(
            right,
            "no two events can meet these bounds on time; check their signs",
        ));
    }
    relations.truncate(if nested { 1 } else { 2 });
    Ok(Some((Plan { inputs, operator: OperatorPlan::Join(join), stages: Vec::new() }, relations)))
}

type OtherSide<'a> = (JoinKind, &'a ast::TableFactor, Vec<&'a Node>);

/// The kind of join, its right side, and the conditions on a pair.
fn other_side<'a>(
    select: &'a ast::Select,
    conditions: &mut Vec<&'a Node>,
) -> Result<Option<OtherSide<'a>>, SqlError> {
    let first = &select.from[0];
    match (&first.joins[..], &select.from[1..]) {
        ([], []) => {}
        ([], [second]) if second.joins.is_empty() => {
            return Ok(Some((JoinKind::Inner, &second.relation, Vec::new())));
        }
        ([join], []) => {
            use JoinOperator::{CrossJoin, Inner, Join, Left, LeftOuter};
            let (kind, constraint) = match &join.join_operator {
                Join(constraint) | Inner(constraint) | CrossJoin(constraint) => {
                    (JoinKind::Inner, constraint)
                }
                Left(constraint) | LeftOuter(constraint) => (JoinKind::Left, constraint),
                _ => {
                    return Err(refusal(
                        &join.relation,
                        "a rule has JOIN and LEFT JOIN; write one of those",
                    ));
                }
            };
            let on = match constraint {
                JoinConstraint::On(on) => Some(on),
                JoinConstraint::None => None,
                _ => return Err(refusal(&join.relation, "write the join's conditions with ON")),
            };
            return Ok(Some((kind, &join.relation, conjuncts(on))));
        }
        _ => {
            return Err(refusal(
                first,
                "a rule joins two streams; join the third in a rule that reads this one",
            ));
        }
    }
    let found =
        conditions.iter().enumerate().find_map(|(index, node)| Some((index, exists(node)?)));
    let Some((index, (subquery, negated))) = found else { return Ok(None) };
    conditions.remove(index);
    let inner = plain_select(subquery)?;
    let is_plain = |item: &ast::SelectItem| {
        use ast::SelectItem::{UnnamedExpr, Wildcard};
        matches!(
            item,
            Wildcard(_)
                | UnnamedExpr(Node::Value(_) | Node::Identifier(_) | Node::CompoundIdentifier(_))
        )
    };
    match &inner.from[..] {
        [only]
            if only.joins.is_empty()
                && inner.qualify.is_none()
                && !is_grouped(inner)
                && inner.projection.iter().all(is_plain) =>
        {
            let kind = if negated { JoinKind::NotExists } else { JoinKind::Exists };
            Ok(Some((kind, &only.relation, conjuncts(inner.selection.as_ref()))))
        }
        _ => Err(refusal(inner, "write this subquery as SELECT 1 FROM stream WHERE ...")),
    }
}

/// The subquery of an EXISTS, and whether it is negated.
fn exists(node: &Node) -> Option<(&ast::Query, bool)> {
    match node {
        Node::Exists { subquery, negated } => Some((subquery, *negated)),
        Node::Nested(inner) => exists(inner),
        Node::UnaryOp { op: ast::UnaryOperator::Not, expr } => {
            exists(expr).map(|(subquery, negated)| (subquery, !negated))
        }
        _ => None,
    }
}

struct Sides<'a> {
    row: RowScope<'a>,
    inputs: Vec<Input>,
    join: Join,
}

impl Sides<'_> {
    /// The one side that `expr` reads.
    fn side(&self, expr: &Expr) -> Option<usize> {
        let side = |column: &usize| usize::from(*column >= self.inputs[0].fields.len());
        let columns = expr.columns();
        columns.first().map(side).filter(|first| Some(*first) == columns.last().map(side))
    }

    /// `expr` over its own side's columns alone.
    fn own(&self, expr: Expr, side: usize) -> Expr {
        expr.renumbered(|column| column - side * self.inputs[0].fields.len())
    }

    /// Puts a condition where it costs least: in a side's filter, the keys or the span if it can be.
    fn pair_on(&mut self, node: &Node) -> Result<(), SqlError> {
        let bound = condition(node, &mut self.row)?;
        // An anchor that fails the condition may still be emitted, for having no partner.
        let filters = |side: &usize| {
            *side == 1 || matches!(self.join.kind, JoinKind::Inner | JoinKind::Exists)
        };
        if let Some(side) = self.side(&bound).filter(filters) {
            let own = self.own(bound, side);
            return require(&mut self.inputs[side].filter, own);
        }
        let absorbed = match node {
            Node::Between { expr, negated: false, low, high } => {
                self.narrow(expr, &Operator::GtEq, low) & self.narrow(expr, &Operator::LtEq, high)
            }
            Node::BinaryOp { left, op, right } => {
                self.narrow(left, op, right)
                    || (*op == Operator::Eq && self.add_key(left, right)?)
            }
            _ => false,
        };
        if absorbed { Ok(()) } else { require(&mut self.join.residual, bound) }
    }

    /// Narrows the span, if this compares the two sides' times.
    fn narrow(&mut self, left: &Node, operator: &Operator, right: &Node) -> bool {
        let (left, right, length) = match (time_gap(left, right), time_gap(right, left)) {
            (Some((later, earlier, length)), _) => (later, earlier, interval_micros(length)),
            (_, Some((later, earlier, length))) => {
                (earlier, later, interval_micros(length).map(|length| -length))
            }
            _ => (left, right, Ok(0)),
        };
        let (Some((side, shift)), Some((other, other_shift)), Ok(length)) =
            (self.time(left), self.time(right), length)
        else {
            return false;
        };
        // Bounds on the time on the left of the operator less the time on its right.
        let gap = other_shift + length - shift;
        let (low, high) = match operator {
            _ if side == other => return false,
            Operator::Gt => (Some(gap + 1), None),
            Operator::GtEq => (Some(gap), None),
            Operator::Lt => (None, Some(gap - 1)),
            Operator::LtEq => (None, Some(gap)),
            Operator::Eq => (Some(gap), Some(gap)),
            _ => return false,
        };
        let (low, high) =
            if side == 1 { (low, high) } else { (high.map(|gap| -gap), low.map(|gap| -gap)) };
        self.join.from_micros = self.join.from_micros.max(low.unwrap_or(i64::MIN));
        self.join.to_micros = self.join.to_micros.min(high.unwrap_or(i64::MAX));
        true
    }

    /// The side and the shift, if `node` is a side's time plus or minus intervals.
    fn time(&mut self, node: &Node) -> Option<(usize, i64)> {
        /// Far past any time, and far from overflow.
        const MAX_SHIFT_MICROS: i64 = 1 << 58;
        let (time, by) = match node {
            Node::Nested(inner) => return self.time(inner),
            Node::BinaryOp { left, op, right } => match (&**left, op, &**right) {
                (time, Operator::Plus, Node::Interval(by))
                | (Node::Interval(by), Operator::Plus, time) => (time, interval_micros(by).ok()?),
                (time, Operator::Minus, Node::Interval(by)) => (time, -interval_micros(by).ok()?),
                _ => return None,
            },
            _ => {
                let column = bind(node, &mut self.row).ok()?.as_column()?;
                let mut times = self.row.placed().map(|(offset, side)| Some(offset + side.time()?));
                return times.position(|time| time == Some(column)).map(|side| (side, 0));
            }
        };
        let (side, shift) = self.time(time)?;
        Some((side, shift + by)).filter(|(_, shift)| shift.abs() < MAX_SHIFT_MICROS)
    }

    fn add_key(&mut self, left: &Node, right: &Node) -> Result<bool, SqlError> {
        let mut pair = [bind(left, &mut self.row)?, bind(right, &mut self.row)?];
        match pair.each_ref().map(|key| self.side(key)) {
            [Some(0), Some(1)] => {}
            [Some(1), Some(0)] => pair.reverse(),
            _ => return Ok(false),
        }
        // The comparison has been bound, so types that differ are both numbers.
        let [one, other] = pair.each_ref().map(Expr::data_type);
        let data_type = if one == other { one } else { DataType::Float };
        for (side, key) in pair.into_iter().enumerate() {
            let key = self.own(key, side).coerce(data_type).map_err(SqlError::new)?;
            self.join.keys[side].push(key);
        }
        Ok(true)
    }
}
