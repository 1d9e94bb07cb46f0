//! Makes a plan from a directory of issue pointers, and a scope file that lists the paths of each.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Packet, Plan, Prose, Syntax, document};
use crate::{
    Result,
    formats::brief::pointer_stem,
    model::{limits, plan::Fault},
};

impl Plan {
    /// Makes a goal for each Markdown file among `files`. `scope_file` is the text of a JSON object that
    /// maps each goal to its paths.
    pub fn from_pointers(files: Vec<PathBuf>, scope_file: &str, faults: &mut Vec<Fault>) -> Result<Self> {
        let mut scopes = parse_scope_file(scope_file, faults)?;
        let mut plan = Self::default();
        for file in files {
            let Some(id) = goal_id_of(&file) else { continue };
            let scope = scopes.swap_remove(&id);
            // A README or an editor's hidden file is not a pointer, unless the scope file lists it.
            if scope.is_none() && (id.eq_ignore_ascii_case("readme") || id.starts_with('.')) {
                continue;
            }
            let mut packet = Packet { brief: Some(file), ..Packet::default() };
            match scope.unwrap_or_else(|| Err("the scope file does not list it".into())) {
                Ok(paths) => packet.paths = paths,
                Err(cause) => {
                    faults.push(Fault::new(&id, "paths", cause));
                    packet.unreadable_fields.push("paths".into());
                }
            }
            plan.goals.push(Packet { id: Prose(vec![id]), ..packet });
        }
        limits::GOALS.check(plan.goals.len())?;
        for unmatched_key in scopes.into_keys() {
            faults.push(Fault::new(unmatched_key, "paths", "the scope file lists it, and it has no pointer"));
        }
        Ok(plan)
    }
}

fn goal_id_of(file: &Path) -> Option<String> {
    pointer_stem(&file.file_name()?.to_string_lossy()).map(str::to_owned)
}

/// Maps each goal's id to its paths, or to the reason why they cannot be read. A key in the file may be
/// the id or the pointer's file name.
fn parse_scope_file(text: &str, faults: &mut Vec<Fault>) -> Result<IndexMap<String, Result<Prose, String>>> {
    let expected = r#"the scopes of pointers are a JSON object such as {"api.md": ["src/api"]}"#;
    let mut scopes = IndexMap::new();
    for (key, paths) in document::parse_object(text, Syntax::Json, expected)? {
        let id = pointer_stem(key.trim()).unwrap_or(key.trim());
        let paths = Prose::deserialize(paths).map_err(|error| error.to_string());
        if scopes.insert(id.to_owned(), paths).is_some() {
            faults.push(Fault::new(id, "paths", "the scope file lists it twice"));
        }
    }
    Ok(scopes)
}
