//! A verdict that a reviewer gives as its final answer, in place of filling in the form.

use serde_json::{Value, json};

use crate::formats::pattern::pattern;

/// Which keys a schema demands.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Grades,
    /// OpenAI's API takes only a schema that requires every key. One that does not apply is then `null`.
    EveryKey,
}

/// The JSON Schema for a host to hold the answer to. Every answer that fits it is a
/// [`VerdictFile`](super::VerdictFile).
pub fn schema(demand: Demand) -> Value {
    let object = |properties: Value, essential: [&str; 2]| {
        let every_key: Vec<_> = properties.as_object().into_iter().flat_map(|keys| keys.keys()).collect();
        let required = if demand == Demand::EveryKey { json!(every_key) } else { json!(essential) };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    let grade = |description| json!({"type": "string", "enum": ["pass", "fail"], "description": description});
    let finding = json!({
        "severity": {"type": "string", "enum": ["BLOCKER", "IMPORTANT", "MINOR"]},
        "path": {"type": ["string", "null"], "description": "The file, relative to the repository's root."},
        "line": {"type": ["integer", "null"], "description": "The line in that file."},
        "text": {"type": "string", "description": "What is wrong."},
    });
    let verdict = json!({
        "spec": grade("Whether the work does what the brief asks, and no more."),
        "quality": grade("Whether the work is well made."),
        "confidence": {"type": "number", "description": "How sure you are, from 0 to 10."},
        "findings": {"type": "array", "items": object(finding, ["severity", "text"])},
        "notes": {"type": ["string", "null"], "description": "Anything else for the worker to read."},
    });
    object(verdict, ["spec", "quality"])
}

/// The part of a final answer that is meant as a verdict. An answer such as "Done." has none.
///
/// Models like to put a verdict in a code fence, where the reader would skip it. The fence is taken off
/// only if it is all of the answer, apart from one line that introduces it.
pub fn verdict_in(answer: &str) -> Option<&str> {
    let fenced = pattern!(r"^\s*([^\n]*:\s*\n)?```\w*\n(?<body>(?s:.*))\n```\s*$");
    let body = fenced.captures(answer).and_then(|found| found.name("body")).map(|body| body.as_str());
    let text = body.filter(|body| !body.contains("\n```")).unwrap_or(answer);
    pattern!(r"(?i)\b(spec|quality)\W{1,8}(pass|fail)").is_match(text).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::verdict::Submission;

    fn passes(answer: &str) -> Option<bool> {
        Some(Submission::parse(verdict_in(answer)?, &[]).ok()?.verdict.passes(&[]))
    }

    #[test]
    fn an_answer_counts_as_json_or_as_the_form_with_or_without_a_fence() {
        let json = r#"{"spec":"pass","quality":"fail","confidence":8,"notes":null,
            "findings":[{"severity":"MINOR","path":null,"line":null,"text":"Odd."}]}"#;
        assert_eq!(passes(json), Some(false));
        assert_eq!(passes(&format!("Here is my verdict:\n\n```json\n{json}\n```\n")), Some(false));
        assert_eq!(passes("**SPEC:** PASS\n**QUALITY:** PASS"), Some(true));
        assert_eq!(passes("Done."), None);
    }

    #[test]
    fn a_verdict_that_the_answer_only_quotes_does_not_count() {
        let quoted = "The report says:\n```\nSPEC: PASS\nQUALITY: PASS\n```\nI could not check that.";
        assert_eq!(passes(quoted), None);
    }
}
