//! The policy's `grant`: the paths that `drive` may add to a scope when a worker asks for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use crate::model::{
    overlap::{Footprint, ScopeIndex},
    path::RepoPath,
};

/// A list of entries in the syntax of a scope. Unlike a scope, it may be empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(inline, with = "Vec<String>")]
pub struct Grant(Scope);

impl TryFrom<Vec<String>> for Grant {
    type Error = crate::Error;

    fn try_from(entries: Vec<String>) -> crate::Result<Self> {
        if entries.is_empty() { Ok(Self::default()) } else { Scope::new(&entries).map(Self) }
    }
}

impl Grant {
    /// Whether nothing may be granted.
    pub fn is_empty(&self) -> bool {
        self.0.entries().is_empty()
    }

    /// Whether the scope entry `wanted` may be granted. That is so only if the grant has all that the entry
    /// would allow. `is_directory` says whether it names a directory, whose files would come with it.
    pub(crate) fn allows(&self, wanted: &str, is_directory: bool) -> bool {
        let Ok(as_scope) = Scope::new(&[wanted]) else { return false };
        if self.has_exclusion_in(&as_scope) {
            return false;
        }
        if self.0.inclusions().any(|entry| entry == wanted) {
            return true;
        }
        // Everything below a directory is in the grant if a file with an unlikely name, two levels down, is.
        let has_all_below =
            |directory: &str| self.0.contains(&RepoPath::new(format!("{directory}/\u{1}/\u{1}")));
        match wanted.find(['*', '?', '{']) {
            Some(wildcard) => {
                wanted[..wildcard].rsplit_once('/').is_some_and(|(above, _)| has_all_below(above))
            }
            None if is_directory => has_all_below(wanted),
            None => self.0.contains(&RepoPath::new(wanted)),
        }
    }

    fn has_exclusion_in(&self, scope: &Scope) -> bool {
        let exclusions: Vec<_> = self.0.exclusions().collect();
        let Ok(excluded) = Scope::new(&exclusions) else { return !exclusions.is_empty() };
        let mut index = ScopeIndex::default();
        index.insert(Footprint::of(&excluded), 0);
        !index.overlapping(&Footprint::of(scope)).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_granted_only_if_all_that_it_allows_is_in_the_grant() {
        let entries = ["docs", "!docs/private", "tests/**", "config/*", "*.json"];
        let grant = Grant::try_from(entries.map(str::to_owned).to_vec()).unwrap();
        let file = |wanted| grant.allows(wanted, false);
        let directory = |wanted| grant.allows(wanted, true);

        assert!(file("docs/guide.md") && file("tsconfig.json") && file("config/a.toml"));
        assert!(directory("docs/api") && directory("tests") && file("tests/**/*.rs") && file("config/*"));

        assert!(!file("src/a.json") && !file("docs/private/key.md") && !file("!docs/guide.md"));
        assert!(!directory("docs") && !directory("config/secrets") && !file("docs/**") && !file("**"));
        assert!(!file("{tests,src}/a.rs") && !Grant::default().allows("docs", false));
    }
}
