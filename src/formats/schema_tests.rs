//! The JSON Schemas and the configuration page match the types.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use schemars::schema_for;

use super::{plan::Plan, verdict::VerdictFile};
use crate::{
    model::config::Config,
    test_support::{project_file, read_project_file},
};

#[test]
fn the_schemas_are_those_of_the_types() {
    for (name, schema) in
        [("plan", schema_for!(Plan)), ("config", schema_for!(Config)), ("verdict", schema_for!(VerdictFile))]
    {
        let file = format!("docs/schemas/{name}.schema.json");
        let generated = format!("{:#}\n", schema.as_value());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(project_file(&file), &generated).unwrap();
        }
        assert!(read_project_file(&file) == generated, "{file} is out of date; run UPDATE_DOCS=1 cargo test");
    }
}

/// The language and the content of each fenced block of a page.
fn blocks(page: &str) -> Vec<(String, String)> {
    let (mut blocks, mut inside) = (Vec::<(String, String)>::new(), false);
    for event in Parser::new(&read_project_file(page)) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                blocks.push((language.to_string(), String::new()));
                inside = true;
            }
            Event::End(TagEnd::CodeBlock) => inside = false,
            Event::Text(content) if inside => blocks.last_mut().unwrap().1 += &content,
            _ => {}
        }
    }
    blocks
}

#[test]
fn the_configuration_page_has_every_key_and_an_example_that_reads() {
    let page = "docs/configuration.md";
    let schema = schemars::schema_for!(Config).to_value();
    for key in schema["properties"].as_object().unwrap().keys() {
        assert!(read_project_file(page).contains(&format!("\n| `{key}` |")), "{page} lacks {key}");
    }
    Config::parse(&blocks(page)[0].1).unwrap();
}
