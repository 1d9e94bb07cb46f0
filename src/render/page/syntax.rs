//! Syntax colouring. Code is sorted into a few CSS classes, and each theme picks their colours.

use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::{
    model::path::RepoPath,
    render::diff::hunks::{Hunk, LineKind},
};

/// Longer lines get no colour, because with some grammars the time grows with the square of the
/// length, or faster.
pub const MAX_LINE_BYTES: usize = 1000;

/// The byte offset at which each CSS class starts in a line, in order. The empty class is plain text.
pub type LineColours = Vec<(usize, &'static str)>;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The CSS class for each of syntect's scopes. The first entry that matches is used.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment markup.quote"),
        ("string", "string markup.raw"),
        ("constant", "constant support.constant variable.language entity.other.attribute-name"),
        ("", "keyword.operator meta.interpolation meta.template.expression"),
        ("keyword", "keyword storage markup.heading"),
        ("function", "entity.name.function support.function support.macro variable.function"),
        ("type", "entity.name entity.other.inherited-class support.type support.class"),
    ];
    let mut scopes = Vec::new();
    for (class, names) in classes {
        for name in names.split(' ') {
            scopes.push((Scope::new(name).expect("the names are fixed"), class));
        }
    }
    scopes
});

/// Finds the grammar for a file by its name, or else by its extension.
pub fn grammar_of(path: &RepoPath) -> Option<&'static SyntaxReference> {
    let name = str::from_utf8(path.name()).ok()?;
    let found =
        [name, name.rsplit('.').next()?].into_iter().find_map(|key| GRAMMARS.find_syntax_by_extension(key));
    found.filter(|grammar| grammar.name != "Plain Text")
}

/// Returns the colours of each line of a hunk, or `None` if the parser fails. The old side and the
/// new side are parsed separately, because mixed together they are not valid code.
pub fn colour_hunk(hunk: &Hunk, grammar: &SyntaxReference) -> Option<Vec<LineColours>> {
    let mut colours = vec![LineColours::new(); hunk.lines.len()];
    let starts_mid_file = hunk.lines.first()?.old > Some(1);
    // After the last removed line, the old side has only context, which the new side colours too.
    let old_side_end =
        hunk.lines.iter().rposition(|line| line.kind == LineKind::Removed).map_or(0, |last| last + 1);
    for (lines, other_side) in
        [(&hunk.lines[..old_side_end], LineKind::Added), (&hunk.lines[..], LineKind::Removed)]
    {
        let mut parser = ParseState::new(grammar);
        let mut stack = ScopeStack::new();
        let side = lines.iter().filter(|line| line.kind != other_side).map(|line| line.text.trim());
        if starts_mid_file && let Some(opener) = missing_comment_opener(side, grammar) {
            colour_line(opener, &mut parser, &mut stack)?;
        }
        for (line, colours) in lines.iter().zip(&mut colours) {
            if line.kind != other_side && line.text.len() <= MAX_LINE_BYTES {
                *colours = colour_line(&line.text, &mut parser, &mut stack)?;
            }
        }
    }
    Some(colours)
}

/// If a hunk seems to start inside a block comment or a docstring, returns the delimiter that opened
/// it. The parser must see that delimiter first. Otherwise it would take the end of a docstring for
/// the start of one, and colour all the code after it as a string.
fn missing_comment_opener<'a>(
    lines: impl Iterator<Item = &'a str>,
    grammar: &SyntaxReference,
) -> Option<&'static str> {
    const QUOTES: &str = r#"""""#;
    let (opener, closer) = if grammar.name == "Python" { (QUOTES, QUOTES) } else { ("/*", "*/") };
    let mut previous_line = "";
    for line in lines {
        if !line.contains(opener) && !line.contains(closer) {
            previous_line = line;
            continue;
        }
        // The first delimiter decides. It must be a closer, at the end of its line.
        let before_closer = line.strip_suffix(closer)?;
        if before_closer.contains(opener) {
            return None;
        }
        // Python opens and closes with the same quotes, so the text before them must tell which it is.
        let preceding = if before_closer.is_empty() { previous_line } else { before_closer };
        let opens_string =
            opener == closer && preceding.trim_end_matches(['f', 'r', ' ']).ends_with([':', '=', '(', ',']);
        return if opens_string { None } else { Some(opener) };
    }
    None
}

fn colour_line(text: &str, parser: &mut ParseState, stack: &mut ScopeStack) -> Option<LineColours> {
    let mut colours = vec![(0, class_of(stack))];
    for (start, operation) in parser.parse_line(&format!("{text}\n"), &GRAMMARS).ok()? {
        stack.apply(&operation).ok()?;
        colours.pop_if(|(last_start, _)| *last_start == start);
        let class = class_of(stack);
        if start < text.len() && colours.last().is_none_or(|(_, last_class)| *last_class != class) {
            colours.push((start, class));
        }
    }
    Some(colours)
}

fn class_of(stack: &ScopeStack) -> &'static str {
    let class = |scope: &Scope| CLASSES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    stack.as_slice().iter().rev().find_map(class).map_or("", |(_, class)| class)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::diff::hunks::FileDiff;

    #[test]
    fn code_keeps_its_colour_when_a_hunk_starts_in_a_docstring() {
        let grammar = grammar_of(&RepoPath::new("a.py")).unwrap();
        for above in [" if it can.\n Q\n", " def f():\n Q\n Does it.\n Q\n", " x = Q\n Q\n"] {
            let text = format!("@@ -9 +9 @@\n{above}+return\n").replace('Q', &"\"".repeat(3));
            let colours = colour_hunk(&FileDiff::parse(text.as_bytes()).hunks[0], grammar).unwrap();
            assert_eq!(colours.last().unwrap(), &[(0, "keyword")], "{above}");
        }
    }
}
