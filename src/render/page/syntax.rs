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
    let removals_end = hunk.lines.iter().rposition(|line| line.kind == Kind::Removed).map_or(0, |at| at + 1);
    for (lines, absent) in [(&hunk.lines[..removals_end], Kind::Added), (&hunk.lines[..], Kind::Removed)] {
        let (mut parser, mut stack) = (ParseState::new(grammar), ScopeStack::new());
        for (line, colours) in lines.iter().zip(&mut colours).filter(|(line, _)| line.kind != absent) {
            if line.text.len() <= LONGEST_LINE {
                *colours = colour_line(&line.text, &mut parser, &mut stack)?;
            }
        }
    }
    Some(colours)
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
