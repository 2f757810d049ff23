//! Advice for a column that no line fills, which is most often a field's name written wrongly.

use cougar_aggregator::catalog::{Stream, StreamColumn};
use cougar_sql::stream::Origin;

use super::registry;
use super::rows::quoted;

pub fn hint_for_empty(stream: &Stream, column: &StreamColumn) -> String {
    let is_json = registry::find(stream).is_ok_and(|(options, _)| options.format_name == "json");
    let advice = match (&column.from, column.field().unwrap_or_default()) {
        (Some(Origin::Label(label)), _) => {
            format!("check that senders give the label {}", quoted(label))
        }
        (Some(Origin::Line {}), _) => "a whole line fits only a TEXT column".into(),
        (_, field) if is_json && field.contains('.') && !field.starts_with('/') => {
            let pointer = field.replace('~', "~0").replace('/', "~1").replace('.', "/");
            format!("for a field inside an object, write FROM '/{}'", pointer.replace('\'', "''"))
        }
        (_, field) => format!("check that the lines have the field {}", quoted(field)),
    };
    format!("column {} has been NULL in every event so far; {advice}", column.name)
}
