//! Picks the paths out of a sentence such as "write access to a.json and b/, because they list the modules".

use super::pattern::pattern;

/// Words that people put around a path. One of them alone names no path.
const FILLERS: &str = "a access also an change create dir directory edit file files folder modify permission \
                       the update write";
/// After a path, these begin the reason. Before one, they are fillers.
const LINKING_WORDS: &str = "as for in of on to";

/// A word, a path or a comma.
#[derive(Clone, Copy)]
struct Token<'t> {
    text: &'t str,
    /// Whether it is surely a path: it is quoted or linked, or has a slash, a dot or a star.
    is_path: bool,
}

impl Token<'_> {
    fn is_one_of(&self, words: &str) -> bool {
        !self.is_path && words.split(' ').any(|word| word.eq_ignore_ascii_case(self.text))
    }
}

/// The paths that `sentence` names before it gives a reason. An ordinary word counts only if it stands alone.
pub fn read(sentence: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for phrase in tokens_before_reason(sentence).split(|token| token.is_one_of(", and")) {
        let mut words: Vec<&Token> = Vec::new();
        let mut has_reached_reason = false;
        for token in phrase.iter().filter(|token| !token.is_one_of(FILLERS)) {
            if !token.is_one_of(LINKING_WORDS) {
                words.push(token);
            } else if !paths.is_empty() || words.iter().any(|word| word.is_path) || is_one_name(&words) {
                has_reached_reason = true;
                break;
            }
        }
        let is_prose = words.len() > 1 && words.iter().any(|word| !word.is_path);
        if is_prose && !paths.is_empty() {
            break;
        }
        paths.extend(words.iter().filter(|word| word.is_path || !is_prose).map(|word| word.text.to_owned()));
        if has_reached_reason {
            break;
        }
    }
    paths
}

/// Whether `sentence` names something that is surely a path, before it gives a reason.
pub fn has_path(sentence: &str) -> bool {
    tokens_before_reason(sentence).iter().any(|token| token.is_path)
}

/// As in "Makefile to add a target", and unlike "I have to change a.json".
fn is_one_name(words: &[&Token]) -> bool {
    matches!(words, [only] if !only.is_one_of("need needs want have"))
}

fn tokens_before_reason(sentence: &str) -> Vec<Token<'_>> {
    let token_or_reason = pattern!(
        r#"(?i)`(?<code>[^`]+)`|"(?<quoted>[^"]+)"|\[[^\]]*\]\((?<link>[^)]+)\)"#,
        r"|(?<reason>\b(because|since|so that)(\s|$)|\s([-–—]\s|\())",
        r"|(?<plain>,|(\{[^}]*\}|[^\s,`])+)",
    );
    let line_numbers = pattern!(r"(:[0-9][-:0-9]*|#L[0-9][-L0-9]*)$");

    let mut tokens = Vec::new();
    for found in token_or_reason.captures_iter(sentence) {
        let marked = found.name("code").or(found.name("quoted")).or(found.name("link"));
        let Some(whole) = marked.or(found.name("plain")).map(|token| token.as_str()) else { break };
        let text = if marked.is_some() { whole } else { whole.trim_end_matches(['.', ':', ';']) };
        let ends_sentence = text.len() < whole.len();
        let text = &text[..line_numbers.find(text).map_or(text.len(), |numbers| numbers.start())];
        if !text.is_empty() {
            tokens.push(Token { text, is_path: marked.is_some() || text.contains(['/', '.', '*']) });
        }
        if ends_sentence {
            break;
        }
    }
    tokens
}
