//! Adjusts the JSON Schema that is derived from the manifest's types.

use schemars::Schema;
use serde_json::{Value, json};

/// Makes a type's schema what it would be if the type, its fields and its variants had no docs.
pub fn omit_docs(schema: &mut Schema) {
    schema.remove("description");
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        for field in fields.values_mut() {
            remove_description(field);
        }
    }
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        insert_variants(schema, variants);
    }
}

/// schemars gives each documented variant a schema of its own. Without docs, it lists all the
/// variants that hold no data in one `enum`, and so does this.
fn insert_variants(schema: &mut Schema, variants: Vec<Value>) {
    let mut names = Vec::new();
    let mut alternatives = Vec::new();
    for mut variant in variants {
        if let Some(name) = variant.get("const") {
            names.push(name.clone());
        } else {
            remove_description(&mut variant);
            alternatives.push(variant);
        }
    }
    if alternatives.is_empty() {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), names.into());
    } else {
        alternatives.insert(0, json!({"type": "string", "enum": names}));
        schema.insert("oneOf".into(), alternatives.into());
    }
}

fn remove_description(schema: &mut Value) {
    if let Value::Object(keywords) = schema {
        keywords.remove("description");
    }
}

/// Makes `compute` and its fields required only in a manifest without `extends`, because a fragment
/// may supply them.
pub fn let_fragments_supply(schema: &mut Value) {
    let definitions = &mut schema["definitions"];
    let of_desired =
        std::mem::replace(&mut definitions["Desired"]["required"], json!(["metadata"]));
    let of_compute = std::mem::replace(&mut definitions["Compute"]["required"], json!([]));
    let desired =
        json!({"required": of_desired, "properties": {"compute": {"required": of_compute}}});
    schema["if"] = json!({"not": {"required": ["extends"]}});
    schema["then"] = json!({"properties": {"desired": desired}});
}
