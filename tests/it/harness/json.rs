//! Reads values out of JSON output. Each function panics if the value has another type.

use std::path::Path;

use serde_json::Value;

#[track_caller]
pub fn as_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn as_path(value: &Value) -> &Path {
    Path::new(as_str(value))
}

/// Returns the items of a list of strings.
#[track_caller]
pub fn strings(list: &Value) -> Vec<&str> {
    as_list(list).iter().map(as_str).collect()
}

/// Returns the string under `key` in each object of a list.
#[track_caller]
pub fn field_of_each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    as_list(list).iter().map(|item| as_str(&item[key])).collect()
}

#[track_caller]
fn as_list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}
