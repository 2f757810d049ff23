//! PostgreSQL's precedence for IN and BETWEEN, wherever it changes no stored definition.
//!
//! The parser reads `a = b IN (c)` as `(a = b) IN (c)`, and PostgreSQL as `a = (b IN (c))`. If `c` is a
//! BOOLEAN both have a meaning, and views may have keys that were stored under the first.

use sqlparser::ast::{Expr as Node, InTarget};

use super::{is_comparison, literal};
use crate::value::DataType;

/// `node` as PostgreSQL groups it, if the parser's grouping cannot have a meaning.
pub(super) fn comparison_last(node: &Node) -> Option<Node> {
    let (subject, has_no_meaning) = match node {
        Node::In { expr, target: InTarget::List(list), .. } => {
            (expr, list.iter().any(is_no_boolean))
        }
        Node::Between { expr, low, high, .. } => (expr, is_no_boolean(low) || is_no_boolean(high)),
        _ => return None,
    };
    let Node::BinaryOp { left, op, right } = &**subject else { return None };
    let mut test = (has_no_meaning && is_comparison(op)).then(|| node.clone())?;
    if let Node::In { expr, .. } | Node::Between { expr, .. } = &mut test {
        expr.clone_from(right);
    }
    Some(Node::BinaryOp { left: left.clone(), op: op.clone(), right: test.into() })
}

fn is_no_boolean(node: &Node) -> bool {
    matches!(node, Node::Value(written)
        if literal(&written.value).is_ok_and(|constant| constant.coerce(DataType::Bool).is_err()))
}
