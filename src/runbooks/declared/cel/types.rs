//! The type of an expression, where its form shows it. Kubernetes refuses to compare values of two such types.

use cel::common::ast::{Expr, LiteralValue, operators};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Type {
    Optional,
    Bool,
    Int,
    Double,
    String,
    List,
    Map,
    Null,
}

pub fn type_of(expr: &Expr) -> Option<Type> {
    let of_optional = |operand: &Expr| type_of(operand).filter(|it| *it == Type::Optional);
    match expr {
        Expr::Literal(LiteralValue::Boolean(_)) => Some(Type::Bool),
        Expr::Literal(LiteralValue::Int(_)) => Some(Type::Int),
        Expr::Literal(LiteralValue::Double(_)) => Some(Type::Double),
        Expr::Literal(LiteralValue::String(_)) => Some(Type::String),
        Expr::Literal(LiteralValue::Null) => Some(Type::Null),
        Expr::List(_) => Some(Type::List),
        Expr::Map(_) => Some(Type::Map),
        Expr::Select(select) if select.test => Some(Type::Bool),
        Expr::Select(select) => of_optional(&select.operand.expr),
        Expr::Call(call) => match call.func_name.as_str() {
            operators::OPT_SELECT | operators::OPT_INDEX | "or" | "of" | "ofNonZeroValue" | "none" => {
                Some(Type::Optional)
            }
            operators::INDEX => of_optional(&call.args.first()?.expr),
            "bool" | "hasValue" | "contains" | "startsWith" | "endsWith" | "matches" => Some(Type::Bool),
            "int" | "size" => Some(Type::Int),
            "double" => Some(Type::Double),
            "string" => Some(Type::String),
            _ => None,
        },
        _ => None,
    }
}

/// Whether it reads a field or an item, and is no optional.
fn is_plain_field(expr: &Expr) -> bool {
    let is_index = matches!(expr, Expr::Call(call) if call.func_name == operators::INDEX);
    (is_index || matches!(expr, Expr::Select(_))) && type_of(expr).is_none()
}

/// Why two operands of `==`, `!=` or `in` can never be equal.
pub fn mismatch(operator: &str, left: &Expr, right: &Expr) -> Option<String> {
    const OPTIONAL: &str = "an optional never equals a plain value; add .orValue(...), or use .hasValue()";
    let right = match (operator, right) {
        (operators::IN, Expr::List(list)) => &list.elements.first()?.expr,
        (operators::IN, _) => return (type_of(left)? == Type::Optional).then(|| OPTIONAL.to_owned()),
        (operators::EQUALS | operators::NOT_EQUALS, right) => right,
        _ => return None,
    };
    match (type_of(left), type_of(right)) {
        (left, right) if left == right => None,
        (Some(Type::Optional), Some(_)) | (Some(_), Some(Type::Optional)) => Some(OPTIONAL.to_owned()),
        (Some(Type::Optional), _) | (_, Some(Type::Optional)) => {
            (is_plain_field(left) || is_plain_field(right)).then(|| OPTIONAL.to_owned())
        }
        (left, right) => Some(format!("it compares values of the types {} and {}", left?, right?)),
    }
}
