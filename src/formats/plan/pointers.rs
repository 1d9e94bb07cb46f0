//! The plan that a directory of issue pointers and their scope file make.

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
    /// A goal for each pointer among `files`, with the scope that the JSON text `scopes` gives it.
    pub fn of_pointers(files: Vec<PathBuf>, scopes: &str, faults: &mut Vec<Fault>) -> Result<Self> {
        let mut scopes = scopes_by_goal(scopes, faults)?;
        let mut plan = Self::default();
        for file in files {
            let Some(id) = goal_of(&file) else { continue };
            let scope = scopes.swap_remove(&id);
            // An index of the pointers, or an editor's hidden file, is not one of them.
            if scope.is_none() && (id.eq_ignore_ascii_case("readme") || id.starts_with('.')) {
                continue;
            }
            let mut packet = Packet { brief: Some(file), ..Packet::default() };
            match scope.unwrap_or_else(|| Err("the scope file does not list it".into())) {
                Ok(paths) => packet.paths = paths,
                Err(cause) => {
                    faults.push(Fault::new(&id, "paths", cause));
                    packet.faulty.push("paths".into());
                }
            }
            plan.goals.push(Packet { id: Prose(vec![id]), ..packet });
        }
        limits::GOALS.check(plan.goals.len())?;
        let strays = scopes.into_keys();
        faults.extend(
            strays.map(|id| Fault::new(id, "paths", "the scope file lists it, and it has no pointer")),
        );
        Ok(plan)
    }
}

fn goal_of(file: &Path) -> Option<String> {
    pointer_stem(&file.file_name()?.to_string_lossy()).map(str::to_owned)
}

/// Each goal's scope, or why that cannot be read. A key is a goal's id or its pointer's file.
fn scopes_by_goal(text: &str, faults: &mut Vec<Fault>) -> Result<IndexMap<String, Result<Prose, String>>> {
    let shape = r#"the scopes of pointers are a JSON object such as {"api.md": ["src/api"]}"#;
    let mut scopes = IndexMap::new();
    for (key, paths) in document::fields(text, Syntax::Json, shape)? {
        let id = pointer_stem(key.trim()).unwrap_or(key.trim());
        let paths = Prose::deserialize(paths).map_err(|error| error.to_string());
        if scopes.insert(id.to_owned(), paths).is_some() {
            faults.push(Fault::new(id, "paths", "the scope file lists it twice"));
        }
    }
    Ok(scopes)
}
