//! Reads the files that a brief expects the work to produce.

use crate::formats::{
    markdown::{self, words},
    pattern::pattern,
};

/// The paths and globs under the heading "Expected files", which is where a plan's `expectedFiles` go.
///
/// The field may hold prose. So a line counts only if it is one word, or starts with a word that is in
/// backticks or has a slash or an extension.
pub fn expected_files(brief: &str) -> Vec<String> {
    let path_at_start = pattern!(r"^(`(?<code>[^`]+)`|(?<only>\S+)$|(?<first>\S*(/|\.\w)[^\s:,]*))");
    let lines = markdown::parse(brief).lines;
    let mut is_in_section = false;
    let mut paths = Vec::new();
    for line in &lines {
        if line.heading.is_some() {
            is_in_section = words(&line.text) == "expected files";
        } else if is_in_section
            && !matches!(&*words(&line.text), "none" | "n a")
            && let Some(found) = path_at_start.captures(&line.text)
            && let Some(path) = found.name("code").or(found.name("only")).or(found.name("first"))
        {
            paths.push(path.as_str().to_owned());
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_taken_from_the_section_and_prose_is_not() {
        let brief = "# T\n\nother.txt\n\n## Expected files\n\n- Makefile\n- src/a.rs (new)\n- `my b.md`: notes\n\
                     - A test for each route\n- None\n\n## Risk\n\nlow\n";
        assert_eq!(expected_files(brief), ["Makefile", "src/a.rs", "my b.md"]);
    }
}
