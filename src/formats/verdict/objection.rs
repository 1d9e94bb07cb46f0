//! Notices prose that might be an objection to work whose two grades are PASS.
//!
//! Nothing here passes or fails a round. A false alarm costs the reviewer one restatement, so when
//! these patterns are unsure they raise it.

use super::{
    finding::{FINDINGS, SEVERITY, severity_of},
    pattern,
};
use crate::{formats::markdown::words, model::verdict::Severity};

/// Words that take back or limit what came before.
const CONTRAST: &str =
    r"\b(but|except|however|although|though|besides|apart|aside|other than|unless|until)\b";
const CONDITION: &str = r"\b(if|unless|once|provided|assuming|pending|conditional(ly)?|contingent|subject to|as long as|on condition)\b";

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"[.!?][*_]*\s").split(text)
}

/// The parts of `text` between its punctuation, each as lower-case words.
fn clauses(text: &str) -> impl Iterator<Item = String> {
    pattern!(r"[.!?](\s|$)|[,;:()\[\]|—–]|\s-\s").split(text).map(words).filter(|clause| !clause.is_empty())
}

/// Whether the text says that there is no finding, and takes nothing of that back.
pub fn says_none(text: &str) -> bool {
    let none = pattern!(
        "^((i|we) (found|see|have) |found |there are )?(n a|lgtm|0",
        "|(none|nothing)( (found|identified|noted|new|remaining|blocking|to report|that block|for this|at this)\\b.*)?",
        "|(no|zero|0) (\\S+ )?((",
        SEVERITY,
        "|and|or|new|open|code|severity|priority|correctness|security) )*(",
        FINDINGS,
        "|",
        SEVERITY,
        "|changes)( (were |was )?(found|identified|noted|detected|introduced|remain\\w*|needed|required|in|to|that)\\b.*)?)$",
    );
    clauses(text).next().is_some_and(|first| none.is_match(&first))
        && !pattern!(CONTRAST).is_match(&words(text))
}

/// Whether what follows a severity says that there is none of it. Only a few words can: "BLOCKER No
/// changes to the schema were made" is a finding.
pub fn is_bare_denial(text: &str) -> bool {
    let first_sentence =
        pattern!(r"[.!](\s|$)|[(—–\n]|\s-\s").split(text).map(words).find(|part| !part.is_empty());
    first_sentence.is_some_and(|sentence| sentence.split(' ').count() <= 4 && says_none(&sentence))
        && says_none(text)
}

/// Whether the text is only a compliment.
pub fn is_praise(text: &str) -> bool {
    let is_ticked = pattern!(r"^[*_ ]*[✅✓✔]|[✅✓✔]$|\(PASS\)$").is_match(text);
    let text = words(text);
    let praise =
        pattern!(r"^(very |overall )?(nice|good|great|excellent|solid|clean|well done|looks (good|great))\b");
    (is_ticked || praise.is_match(&text)) && !pattern!(CONTRAST).is_match(&text)
}

/// Whether the text says that something is mended, and takes nothing of that back.
pub fn says_fixed(text: &str) -> bool {
    // "The path is resolved by guessing" and "the size is fixed at 10" say nothing of the kind.
    let fixed = pattern!(
        r"(^|\b(is|are|was|were|been|now|and|all|both|\w+ly|f[0-9]+|",
        SEVERITY,
        ") )",
        r"((fixed|resolved|addressed|closed)($| (in|now|and|as|correctly)\b)|(fixed|addressed) (by|with|for|via)\b)",
    );
    let hedge = pattern!(r"\b(not|[a-z]+n t|(must|should) (be|also|now)|needs?)\b|", CONTRAST);
    let says_so = |sentence: &str| {
        clauses(sentence).any(|clause| fixed.is_match(&clause)) && !hedge.is_match(&words(sentence))
    };
    sentences(text).any(says_so) && !says_unfixed(text)
}

/// Whether the text has "Fixed" or the like as a clause of its own, as a status is written.
pub fn is_marked_fixed(text: &str) -> bool {
    clauses(text).any(|clause| ["fixed", "resolved", "addressed"].contains(&&*clause)) && says_fixed(text)
}

/// Whether a remark on an earlier finding suggests that it still stands.
pub fn says_unfixed(text: &str) -> bool {
    let stands = pattern!(
        r"\b(still|un(resolved|fixed|addressed)|part(ial)?ly|mostly|remains)\b|^open$|\b(is|are) (not|open)$",
        r"|\b(not|[a-z]+n t) (\S+ )?(fixed|resolved|addressed|done)\b",
    );
    clauses(text).any(|clause| stands.is_match(&clause))
}

/// If the text only counts findings, the severities of which it counts more than none.
pub fn tally(text: &str) -> Option<Vec<Severity>> {
    let text = words(text);
    let counts_only =
        pattern!("^( ?(", SEVERITY, "|", FINDINGS, "|[0-9]+|no|none|zero|and|total|found|counts?)\\b)+$");
    if !counts_only.is_match(&text) {
        return None;
    }
    let token = pattern!(r"\b((?<severity>", SEVERITY, r")|[0-9]+|no|none|zero)\b");

    let (severities, counts): (Vec<_>, Vec<_>) =
        token.captures_iter(&text).partition(|found| found.name("severity").is_some());
    let counted =
        severities.iter().zip(&counts).filter(|(_, count)| !["0", "no", "none", "zero"].contains(&&count[0]));
    (!counts.is_empty() && (severities.is_empty() || severities.len() == counts.len()))
        .then(|| counted.map(|(severity, _)| severity_of(&severity[0])).collect())
}

/// Whether what follows a PASS on its line might limit that grade.
pub fn limits_a_pass(remark: &str) -> bool {
    // In "PASS after the fix" the sentence runs on, and so the word PASS is not all of the grade.
    let runs_on = pattern!(r"^[*_`\]]*\s+[[:alpha:]]").is_match(remark);
    let opens_with_time = pattern!(r"^(only |but )?(after|when|with|upon|for now)\b");
    let limit = pattern!(
        CONDITION,
        "|",
        CONTRAST,
        r"|\b(must|needs?|reservations?|caveats?|barely|partial(ly)?|missing|before|first$)\b"
    );
    let text = words(remark);
    if pattern!(
        r"^with (\S+ )?(minor|nits?|notes?|suggestions?|remarks?)( (findings?|notes?|issues?|nits?))?$"
    )
    .is_match(&text)
    {
        return false;
    }
    (runs_on && !is_praise(remark))
        || opens_with_time.is_match(&text)
        || limit.is_match(&text)
        || is_in(remark)
}

/// Whether a line of prose might reject the work, approve it on a condition, or report a blocking fault.
pub fn is_in(text: &str) -> bool {
    let shouted = pattern!(
        r"[❌✗✘✖🔴⛔🚫]|\b(REJECT(ED)?|NACK|NO.GO)\b|(^|[:=>,.;|—–]|\b(now|but|is|be|to))[ *_]*FAIL(ED)?\b"
    );
    let in_prose = pattern!(r"`[^`]*[^`A-Z_ ][^`]*`").replace_all(text, "code");
    // "No critical, important or minor issues" is one denial.
    let list =
        pattern!("(?i)(", SEVERITY, r")[*_]*((, |, or |, and | or | and | ?/ ?)[*_]*", SEVERITY, r"\b)+");
    let in_prose = list.replace_all(&in_prose, "$1");
    let in_prose = pattern!("(?i)", SEVERITY, r"( \w+)?[*_]*[:=][*_ ]*(0|none)\b").replace_all(&in_prose, "");
    shouted.is_match(&in_prose)
        || withholds_approval(&in_prose)
        || sentences(&in_prose).any(|sentence| {
            let looks_back = pattern!(r"^(the )?(prior|previous|earlier)\b").is_match(&words(sentence));
            let is_of_the_past = says_fixed(sentence) || (looks_back && !says_unfixed(sentence));
            approves_on_condition(&words(sentence))
                || pattern!(
                    r"^no (\S+ )?(",
                    SEVERITY,
                    "|",
                    FINDINGS,
                    r") (except|other than|apart|aside|besides|but)\b"
                )
                .is_match(&words(sentence))
                || (!is_of_the_past && clauses(sentence).any(|clause| complains(&clause)))
        })
}

/// Whether the text says in so many words that the work must not land.
pub fn forbids_landing(text: &str) -> bool {
    pattern!(r"\b((do|must|should|can) ?not|don t) (be )?(merged?|land|ship(ped)?)( (this|it))?( (until|before|yet|without|unless)\b|$)").is_match(&words(text))
}

/// Whether a line such as `Recommendation: …` or `Ready to merge? …` gives any answer but yes.
fn withholds_approval(text: &str) -> bool {
    let question = pattern!(
        r"(?i)^[^[:alnum:]]*((final|overall|review) )?(verdict|decision|approved|approval|(ready|safe|ok) to \w+|mergeable)[*_]*[:?|]",
    );
    let yes = pattern!(
        r"^$|^(pass|approve|accept|yes|lgtm|ready|ship|merge|go\b|looks good|clean|ok\b|spec\b|patch is correct)"
    );
    question.find(text).is_some_and(|asked| !yes.is_match(&words(&text[asked.end()..])))
}

fn approves_on_condition(sentence: &str) -> bool {
    let approval = pattern!(
        r"\b(approv(e|ed|ing|al)|lgtm|(to|can|then) (be )?(merged?|ship|land)|^merge|good to go|looks good|(a|my|this|i) pass)\b",
    );
    let condition = pattern!(
        CONDITION,
        r"|\b(after|until|with (\S+ )?(fixes|changes|conditions)|then (merge|ship|land))\b"
    );
    let opens_with_condition =
        pattern!(r"^(but )?(only (if|after|once|when)|provided|pending|conditional|subject to|as long as)\b");
    opens_with_condition.is_match(sentence) || (approval.is_match(sentence) && condition.is_match(sentence))
}

fn complains(clause: &str) -> bool {
    let refusal = pattern!(
        r"\b(not|cannot|[a-z]+n t) (yet |be |fully )?(ready|approved?|merged?|mergeable|ship(ped)?|land|accept(ed|able)?",
        r"|pass(ed)?$|compliant|met|fixed|resolved|addressed|implemented|work$|compile|sign off)\b",
    );
    let complaint = pattern!(
        r"^(rejected|reject(ing)?( this.*)?|failure|failed|blocked|hold|critical|important|major|p[0-2]|revise)$",
        r"|\b(blockers?|blocking( this|$)|is blocking|hold(ing)? off|withh[oe]ld\w*|another round|must fix|should fix|please (fix|add|change|remove|address)|with fixes",
        r"|(critical|important|major|serious|severe|blocking|high|medium|p[0-2]) (\S+ )?(severity|priority|flaws?|gaps?|",
        FINDINGS,
        r")|request(ing|ed|s)? changes|changes (are )?(requested|required|needed)|needs (more )?(work|fix(es|ing)?|changes|rework|revision)",
        r"|(must|needs? to|has to|have to|should) be (fixed|addressed|resolved|changed|added|removed|reverted|corrected)",
        r"|before (this |it |we |you )?(can |is )?(be )?(merg|land|ship)\w*|i (must |would )?reject|send(ing)? (it|this) back",
        r"|still (open|broken|fails|panics|crashes|missing|wrong|stands)|(is|are|remains?) (broken|wrong|incorrect|unresolved|vulnerable))\b",
    );
    let denial =
        pattern!(r"\b(no|not|non|none|nothing|never|neither|nor|without|zero|0|[a-z]+n t)( \S+){0,5} $");
    refusal.is_match(clause)
        || complaint.find_iter(clause).take(20).any(|found| !denial.is_match(&clause[..found.start()]))
}
