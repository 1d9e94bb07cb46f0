//! Makes the tools' schemas from their types, in the subset of JSON Schema that every host accepts.
//!
//! Gemini's API knows no `const`, `oneOf`, `$ref` or list of types, and its CLI warns of `format: uint`.

use rmcp::model::JsonObject;
use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use crate::Error;

/// The schema of a tool's arguments. An optional one is simply not required, and has no `null` among its types.
pub(super) fn of_request<T: JsonSchema>() -> JsonObject {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12());
    for simplify in [without_null, with_portable_keywords] {
        RecursiveTransform(|schema: &mut Schema| simplify(schema.ensure_object())).transform(&mut schema);
    }
    schema.ensure_object().clone()
}

/// The schema of a tool's result.
///
/// Some clients check a refusal against it too, so no key is required, and `error` is among the keys.
pub(super) fn of_outcome<T: JsonSchema>() -> JsonObject {
    let [outcome, error] = [generate::<T>, generate::<Error>].map(|generate| {
        let mut schema = generate(SchemaSettings::draft2020_12().for_serialize());
        for simplify in [open_and_brief, with_portable_keywords] {
            RecursiveTransform(|schema: &mut Schema| simplify(schema.ensure_object())).transform(&mut schema);
        }
        schema.to_value()
    });
    // An outcome that has several shapes gets the keys of them all.
    let shapes = outcome["anyOf"].as_array().into_iter().flatten().chain([&outcome]);
    let mut properties: JsonObject =
        shapes.filter_map(|shape| shape["properties"].as_object()).flat_map(JsonObject::clone).collect();
    properties.insert("warnings".to_owned(), json!({"type": "array", "items": {"type": "string"}}));
    properties.insert("error".to_owned(), error);
    JsonObject::from_iter([
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), properties.into()),
    ])
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Schema {
    let settings = settings.with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>()
}

fn without_null(schema: &mut JsonObject) {
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if let [Value::Object(only)] = &branches.clone()[..] {
            schema.shift_remove("anyOf");
            for (key, value) in only {
                schema.entry(key).or_insert(value.clone());
            }
        }
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
}

/// A result may gain keys in a later release. Its descriptions would cost more tokens than its schema does.
fn open_and_brief(schema: &mut JsonObject) {
    schema.retain(|key, value| match key.as_str() {
        "description" | "default" | "minimum" | "maximum" => false,
        "additionalProperties" | "unevaluatedProperties" => *value != false,
        _ => true,
    });
}

fn with_portable_keywords(schema: &mut JsonObject) {
    schema.shift_remove("format");
    schema.shift_remove("title");
    if let Some(value) = schema.shift_remove("const") {
        schema.insert("enum".to_owned(), json!([value]));
    }
    if let Some(Value::Array(branches)) = schema.shift_remove("oneOf") {
        match branches.iter().map(|branch| branch["const"].as_str()).collect::<Option<Vec<_>>>() {
            Some(names) => {
                schema.extend([("type".to_owned(), json!("string")), ("enum".to_owned(), json!(names))])
            }
            None => schema.extend([("anyOf".to_owned(), json!(branches))]),
        }
    }
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        if let [only] = &types[..] {
            schema.insert("type".to_owned(), only.clone());
        } else {
            schema.shift_remove("type");
            schema.insert("anyOf".to_owned(), types.iter().map(|name| json!({"type": name})).collect());
        }
    }
}
