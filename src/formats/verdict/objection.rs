//! Detects prose that might be an objection, in a verdict whose two grades are PASS.
//!
//! Nothing here passes or fails a round. A false alarm only makes the reviewer restate the verdict, whereas
//! a missed objection lands bad work. So when in doubt, these patterns raise the alarm.
//!
//! Most patterns are matched against the output of [`words`], which is lower case and has no punctuation.
//! That is why "don't" is spelt `don t` and "N/A" is spelt `n a`.

use super::finding::{FINDING_WORDS, SEVERITY_WORDS, severity_of};
use crate::{
    formats::{markdown::words, pattern::pattern},
    model::verdict::Severity,
};

/// Words that retract or limit what came before them.
const CONTRAST_WORDS: &str =
    r"\b(but|except|however|although|though|besides|apart|aside|other than|unless|until)\b";
/// Words that make a statement conditional.
const CONDITION_WORDS: &str = r"\b(if|unless|once|provided|assuming|pending|conditional(ly)?|contingent|subject to|as long as|on condition)\b";

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"[.!?][*_]*\s").split(text)
}

/// Splits `text` at its punctuation, and normalises each part with [`words`].
fn clauses(text: &str) -> impl Iterator<Item = String> {
    pattern!(r"[.!?](\s|$)|[,;:()\[\]|—–]|\s-\s").split(text).map(words).filter(|clause| !clause.is_empty())
}

fn has_contrast(words: &str) -> bool {
    pattern!(CONTRAST_WORDS).is_match(words)
}

/// Whether the text starts by saying that there are no findings, with no "but" after it.
pub fn says_no_findings(text: &str) -> bool {
    let none = pattern!(
        "^((i|we) (found|see|have) |found |there are )?(n a|lgtm|0",
        "|(none|nothing)( (found|identified|noted|new|remaining|blocking|to report|that block|for this|at this)\\b.*)?",
        "|(no|zero|0) (\\S+ )?((",
        SEVERITY_WORDS,
        "|and|or|new|open|code|severity|priority|correctness|security) )*(",
        FINDING_WORDS,
        "|",
        SEVERITY_WORDS,
        "|changes)( (were |was )?(found|identified|noted|detected|introduced|remain\\w*|needed|required|in|to|that)\\b.*)?)$",
    );
    clauses(text).next().is_some_and(|first| none.is_match(&first)) && !has_contrast(&words(text))
}

/// Whether the text after a severity says that there are no such findings, as in "Critical: none".
///
/// The first sentence may have at most four words, because "BLOCKER No changes to the schema were made"
/// is a real finding.
pub fn is_short_denial(text: &str) -> bool {
    let first_sentence =
        pattern!(r"[.!](\s|$)|[(—–\n]|\s-\s").split(text).map(words).find(|part| !part.is_empty());
    first_sentence.is_some_and(|sentence| sentence.split(' ').count() <= 4 && says_no_findings(&sentence))
        && says_no_findings(text)
}

/// Whether the text is only a compliment.
pub fn is_praise(text: &str) -> bool {
    let is_ticked = pattern!(r"^[*_ ]*[✅✓✔]|[✅✓✔]$|\(PASS\)$").is_match(text);
    let text = words(text);
    let praise =
        pattern!(r"^(very |overall )?(nice|good|great|excellent|solid|clean|well done|looks (good|great))\b");
    (is_ticked || praise.is_match(&text)) && !has_contrast(&text)
}

/// Whether the text says, without hedging, that something has been fixed.
pub fn says_fixed(text: &str) -> bool {
    // This must not match "the path is resolved by guessing" or "the size is fixed at 10".
    let fixed = pattern!(
        r"(^|\b(is|are|was|were|been|now|and|all|both|\w+ly|f[0-9]+|",
        SEVERITY_WORDS,
        ") )",
        r"((fixed|resolved|addressed|closed)($| (in|now|and|as|correctly)\b)|(fixed|addressed) (by|with|for|via)\b)",
    );
    let hedge = pattern!(r"\b(not|[a-z]+n t|(must|should) (be|also|now)|needs?)\b|", CONTRAST_WORDS);
    let reports_fix = |sentence: &str| {
        clauses(sentence).any(|clause| fixed.is_match(&clause)) && !hedge.is_match(&words(sentence))
    };
    sentences(text).any(reports_fix) && !says_unfixed(text)
}

/// Whether the text has "fixed" or a similar word as a clause of its own, as in "It panics (fixed)".
pub fn has_fixed_status(text: &str) -> bool {
    clauses(text).any(|clause| ["fixed", "resolved", "addressed"].contains(&&*clause)) && says_fixed(text)
}

/// Whether a remark on an earlier finding suggests that the finding is still open.
pub fn says_unfixed(text: &str) -> bool {
    let still_open = pattern!(
        r"\b(still|un(resolved|fixed|addressed)|part(ial)?ly|mostly|remains)\b|^open$|\b(is|are) (not|open)$",
        r"|\b(not|[a-z]+n t) (\S+ )?(fixed|resolved|addressed|done)\b",
    );
    clauses(text).any(|clause| still_open.is_match(&clause))
}

/// Parses a line that only counts findings, such as "Critical 1, Minor 0". Returns the severities whose
/// count is not zero, or `None` if the line is anything else.
pub fn parse_tally(text: &str) -> Option<Vec<Severity>> {
    let text = words(text);
    let counts_only = pattern!(
        "^( ?(",
        SEVERITY_WORDS,
        "|",
        FINDING_WORDS,
        "|[0-9]+|no|none|zero|and|total|found|counts?)\\b)+$"
    );
    if !counts_only.is_match(&text) {
        return None;
    }
    let severity_or_count = pattern!(r"\b((?<severity>", SEVERITY_WORDS, r")|[0-9]+|no|none|zero)\b");
    let mut severities = Vec::new();
    let mut counts = Vec::new();
    for found in severity_or_count.captures_iter(&text) {
        match found.name("severity") {
            Some(word) => severities.push(severity_of(word.as_str())),
            None => counts.push(found.get_match().as_str()),
        }
    }
    // A total, such as "3 findings", has no severity. Otherwise each severity needs its own count.
    if counts.is_empty() || (!severities.is_empty() && severities.len() != counts.len()) {
        return None;
    }
    let non_zero = severities
        .into_iter()
        .zip(counts)
        .filter(|(_, count)| !matches!(*count, "0" | "no" | "none" | "zero"));
    Some(non_zero.map(|(severity, _)| severity).collect())
}

/// Whether `remark`, the rest of the line after a PASS, might attach a condition or a reservation to it.
pub fn qualifies_a_pass(remark: &str) -> bool {
    // In "PASS after the fix", the word PASS starts a sentence, and the sentence may change its meaning.
    let continues_sentence = pattern!(r"^[*_`\]]*\s+[[:alpha:]]").is_match(remark);
    let starts_with_time = pattern!(r"^(only |but )?(after|when|with|upon|for now)\b");
    let reservation = pattern!(
        CONDITION_WORDS,
        "|",
        CONTRAST_WORDS,
        r"|\b(must|needs?|reservations?|caveats?|barely|partial(ly)?|missing|before|first$)\b"
    );
    let text = words(remark);
    let with_minor_notes = pattern!(
        r"^with (\S+ )?(minor|nits?|notes?|suggestions?|remarks?)( (findings?|notes?|issues?|nits?))?$"
    );
    if with_minor_notes.is_match(&text) {
        return false;
    }
    (continues_sentence && !is_praise(remark))
        || starts_with_time.is_match(&text)
        || reservation.is_match(&text)
        || may_object(remark)
}

/// Whether a line of prose might reject the work, approve it on a condition, or report a blocking fault.
pub fn may_object(text: &str) -> bool {
    let rejection_mark = pattern!(
        r"[❌✗✘✖🔴⛔🚫]|\b(REJECT(ED)?|NACK|NO.GO)\b|(^|[:=>,.;|—–]|\b(now|but|is|be|to))[ *_]*FAIL(ED)?\b"
    );
    let text = without_harmless_parts(text);
    rejection_mark.is_match(&text) || withholds_approval(&text) || sentences(&text).any(sentence_may_object)
}

/// Removes the parts of a line that have alarming words but are not objections.
fn without_harmless_parts(text: &str) -> String {
    // Inline code is not the reviewer's opinion, unless it is all capitals like `FAIL`.
    let text = pattern!(r"`[^`]*[^`A-Z_ ][^`]*`").replace_all(text, "code");
    // In "No critical, important or minor issues", the "no" covers the whole list. Keep only the first
    // severity, which is next to it.
    let severity_list = pattern!(
        "(?i)(",
        SEVERITY_WORDS,
        r")[*_]*((, |, or |, and | or | and | ?/ ?)[*_]*",
        SEVERITY_WORDS,
        r"\b)+"
    );
    let text = severity_list.replace_all(&text, "$1");
    let zero_count = pattern!("(?i)", SEVERITY_WORDS, r"( \w+)?[*_]*[:=][*_ ]*(0|none)\b");
    zero_count.replace_all(&text, "").into_owned()
}

fn sentence_may_object(sentence: &str) -> bool {
    let normalised = words(sentence);
    let none_except = pattern!(
        r"^no (\S+ )?(",
        SEVERITY_WORDS,
        "|",
        FINDING_WORDS,
        r") (except|other than|apart|aside|besides|but)\b"
    );
    if approves_on_condition(&normalised) || none_except.is_match(&normalised) {
        return true;
    }
    // A complaint about an earlier round is no objection to this one.
    let starts_with_earlier = pattern!(r"^(the )?(prior|previous|earlier)\b").is_match(&normalised);
    let is_about_the_past = says_fixed(sentence) || (starts_with_earlier && !says_unfixed(sentence));
    !is_about_the_past && clauses(sentence).any(|clause| complains(&clause))
}

/// Whether the text says explicitly that the work must not land.
pub fn forbids_landing(text: &str) -> bool {
    let do_not_merge = pattern!(
        r"\b((do|must|should|can) ?not|don t) (be )?(merged?|land|ship(ped)?)( (this|it))?( (until|before|yet|without|unless)\b|$)"
    );
    do_not_merge.is_match(&words(text))
}

/// Whether a line such as `Decision: …` or `Ready to merge? …` has any answer other than yes.
fn withholds_approval(text: &str) -> bool {
    let question = pattern!(
        r"(?i)^[^[:alnum:]]*((final|overall|review) )?(verdict|decision|approved|approval|(ready|safe|ok) to \w+|mergeable)[*_]*[:?|]",
    );
    let yes = pattern!(
        r"^$|^(pass|approve|accept|yes|lgtm|ready|ship|merge|go\b|looks good|clean|ok\b|spec\b|patch is correct)"
    );
    question.find(text).is_some_and(|asked| !yes.is_match(&words(&text[asked.end()..])))
}

/// Whether the sentence approves only on a condition, as in "approved once the migration is added".
fn approves_on_condition(sentence: &str) -> bool {
    let approval = pattern!(
        r"\b(approv(e|ed|ing|al)|lgtm|(to|can|then) (be )?(merged?|ship|land)|^merge|good to go|looks good|(a|my|this|i) pass)\b",
    );
    let condition = pattern!(
        CONDITION_WORDS,
        r"|\b(after|until|with (\S+ )?(fixes|changes|conditions)|then (merge|ship|land))\b"
    );
    let opens_with_condition =
        pattern!(r"^(but )?(only (if|after|once|when)|provided|pending|conditional|subject to|as long as)\b");
    opens_with_condition.is_match(sentence) || (approval.is_match(sentence) && condition.is_match(sentence))
}

/// Whether the clause refuses the work or reports a serious problem.
fn complains(clause: &str) -> bool {
    let refusal = pattern!(
        r"\b(not|cannot|[a-z]+n t) (yet |be |fully )?(ready|approved?|merged?|mergeable|ship(ped)?|land|accept(ed|able)?",
        r"|pass(ed)?$|compliant|met|fixed|resolved|addressed|implemented|work$|compile|sign off)\b",
    );
    let complaint = pattern!(
        r"^(rejected|reject(ing)?( this.*)?|failure|failed|blocked|hold|critical|important|major|p[0-2]|revise)$",
        r"|\b(blockers?|blocking( this|$)|is blocking|hold(ing)? off|withh[oe]ld\w*|another round|must fix|should fix|please (fix|add|change|remove|address)|with fixes",
        r"|(critical|important|major|serious|severe|blocking|high|medium|p[0-2]) (\S+ )?(severity|priority|flaws?|gaps?|",
        FINDING_WORDS,
        r")|request(ing|ed|s)? changes|changes (are )?(requested|required|needed)|needs (more )?(work|fix(es|ing)?|changes|rework|revision)",
        r"|(must|needs? to|has to|have to|should) be (fixed|addressed|resolved|changed|added|removed|reverted|corrected)",
        r"|before (this |it |we |you )?(can |is )?(be )?(merg|land|ship)\w*|i (must |would )?reject|send(ing)? (it|this) back",
        r"|still (open|broken|fails|panics|crashes|missing|wrong|stands)|(is|are|remains?) (broken|wrong|incorrect|unresolved|vulnerable))\b",
    );
    // A negation shortly before a complaint cancels it, as in "nothing here is a blocker".
    let negation =
        pattern!(r"\b(no|not|non|none|nothing|never|neither|nor|without|zero|0|[a-z]+n t)( \S+){0,5} $");
    // Each check of a negation reads the clause again, so the number of checks is limited to keep this linear.
    let mut complaints = complaint.find_iter(clause).take(20);
    refusal.is_match(clause) || complaints.any(|found| !negation.is_match(&clause[..found.start()]))
}
