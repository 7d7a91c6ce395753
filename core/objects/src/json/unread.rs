//! The fields that a view passes over.

use serde_json::Value;

/// Returns the path of each value in the object's `spec` that is missing from `read`, which is its view written back.
pub(crate) fn unread_fields(read: &Value, json: &str) -> Vec<String> {
    let (whole, mut paths) = (json.parse::<Value>().unwrap_or_default(), Vec::new());
    missing_from(&read["spec"], &whole["spec"], "spec", &mut paths);
    paths
}

fn missing_from(part: &Value, whole: &Value, path: &str, found: &mut Vec<String>) {
    match whole {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| missing_from(&part[name], field, &format!("{path}.{name}"), found));
        }
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(index, item)| missing_from(&part[index], item, &format!("{path}[{index}]"), found)),
        _ if part.is_null() && !whole.is_null() && whole != "" => found.push(path.into()),
        _ => {}
    }
}
