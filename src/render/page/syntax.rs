//! Syntax colour, as a few classes that each theme gives its own colours.

use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::{
    model::path::RepoPath,
    render::diff::hunks::{Hunk, Kind},
};

/// Some grammars take the square of a line's length, or worse.
pub const LONGEST_LINE: usize = 1000;

/// Where each colour of a line starts, in order. The empty class is plain text.
pub type Colours = Vec<(usize, &'static str)>;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first scope that matches decides.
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
    let each = classes.into_iter().flat_map(|(class, names)| names.split(' ').map(move |name| (name, class)));
    each.map(|(name, class)| (Scope::new(name).expect("the names are fixed"), class)).collect()
});

/// The grammar for a file, by its name or its extension.
pub fn grammar_of(path: &RepoPath) -> Option<&'static SyntaxReference> {
    let name = str::from_utf8(path.name()).ok()?;
    let found =
        [name, name.rsplit('.').next()?].into_iter().find_map(|key| GRAMMARS.find_syntax_by_extension(key));
    found.filter(|grammar| grammar.name != "Plain Text")
}

/// The colours of each line of a hunk. Each side is read apart, as the two never were one file.
pub fn colour(hunk: &Hunk, grammar: &SyntaxReference) -> Option<Vec<Colours>> {
    let mut colours = vec![Colours::new(); hunk.lines.len()];
    let starts_midway = hunk.lines.first()?.old > Some(1);
    let removals_end = hunk.lines.iter().rposition(|line| line.kind == Kind::Removed).map_or(0, |at| at + 1);
    for (lines, absent) in [(&hunk.lines[..removals_end], Kind::Added), (&hunk.lines[..], Kind::Removed)] {
        let (mut parser, mut stack) = (ParseState::new(grammar), ScopeStack::new());
        let side = lines.iter().filter(|line| line.kind != absent).map(|line| line.text.trim());
        if let Some(opening) = unseen_opening(side, grammar).filter(|_| starts_midway) {
            colour_line(opening, &mut parser, &mut stack)?;
        }
        for (line, colours) in lines.iter().zip(&mut colours).filter(|(line, _)| line.kind != absent) {
            if line.text.len() <= LONGEST_LINE {
                *colours = colour_line(&line.text, &mut parser, &mut stack)?;
            }
        }
    }
    Some(colours)
}

/// What opened the comment or docstring that a hunk seems to start in. Without it, the end of a
/// docstring would read as the start of one, and all the code after it as a string.
fn unseen_opening<'a>(
    lines: impl Iterator<Item = &'a str>,
    grammar: &SyntaxReference,
) -> Option<&'static str> {
    const QUOTES: &str = r#"""""#;
    let (opening, closing) = if grammar.name == "Python" { (QUOTES, QUOTES) } else { ("/*", "*/") };
    let mut above = "";
    for line in lines {
        if line.contains(opening) || line.contains(closing) {
            let before = line.strip_suffix(closing).filter(|before| !before.contains(opening))?;
            let lead_in = if before.is_empty() { above } else { before };
            let opens = opening == closing
                && lead_in.trim_end_matches(['f', 'r', ' ']).ends_with([':', '=', '(', ',']);
            return (!opens).then_some(opening);
        }
        above = line;
    }
    None
}

fn colour_line(text: &str, parser: &mut ParseState, stack: &mut ScopeStack) -> Option<Colours> {
    let mut colours = vec![(0, class_of(stack))];
    for (start, step) in parser.parse_line(&format!("{text}\n"), &GRAMMARS).ok()? {
        stack.apply(&step).ok()?;
        colours.pop_if(|last| last.0 == start);
        let class = class_of(stack);
        if start < text.len() && colours.last().is_none_or(|last| last.1 != class) {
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
            let colours = colour(&FileDiff::parse(text.as_bytes()).hunks[0], grammar).unwrap();
            assert_eq!(colours.last().unwrap(), &[(0, "keyword")], "{above}");
        }
    }
}
