//! The ways in which briefs and plans refer to a goal: by its id, by its pointer file, or by a link.

use crate::model::ids::GoalId;

/// The goal that `api`, `issues/api.md` or `[API](./api.md)` refers to.
pub fn parse_goal_reference(item: &str) -> Option<GoalId> {
    let target = link_target(item).unwrap_or(item);
    // Two references in one item must not be read as the last of them. For `[a](a.md) [b](b.md)`, the
    // target runs on to the end of the second link, and so contains brackets.
    let is_one_file =
        !target.contains([' ', '\t', ':', ';', '[', ']', '&', '+', '|']) && !target.contains(".md/");
    let id = match pointer_stem(target) {
        Some(stem) if is_one_file => stem,
        _ => target,
    };
    id.parse().ok()
}

fn link_target(text: &str) -> Option<&str> {
    let (_label, target) = text.strip_prefix('[')?.strip_suffix(')')?.split_once("](")?;
    Some(target)
}

/// The first word of each part of a list in prose, if it could be a goal's id. For
/// `db (for the schema) and auth.` these are `db` and `auth`.
pub fn goals_mentioned_in(text: &str) -> impl Iterator<Item = GoalId> {
    let parts = text.split([',', '&']).flat_map(|part| part.split(" and "));
    let first_words = parts.filter_map(|part| part.split_whitespace().next());
    first_words.filter_map(|word| parse_goal_reference(word.trim_matches(['`', '*', '"', '.', ':'])))
}

/// The name of a Markdown file, without its directory and extension. `None` for any other file.
pub fn pointer_stem(path: &str) -> Option<&str> {
    let file_name = path.rsplit(['/', '\\']).next()?;
    let (stem, extension) = file_name.rsplit_once('.')?;
    let is_markdown = extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown");
    is_markdown.then_some(stem)
}
