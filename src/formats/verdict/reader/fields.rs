//! Reads the form's fields: `SPEC`, `QUALITY`, `Reviewer` and `Confidence`.

use super::{GRADE_HINT, VerdictReader};
use crate::{
    Result,
    formats::{
        markdown::MarkdownLine,
        pattern::pattern,
        verdict::{
            grade::{self, Axis, GradeText},
            objection,
        },
    },
    model::{
        ids::{Actor, Confidence},
        verdict::Grade,
    },
};

impl VerdictReader<'_> {
    /// Records the grades on the line. Returns false if the line is something other than a line of grades.
    pub(super) fn try_read_grades(&mut self, line: &MarkdownLine) -> Result<bool> {
        let text = line.text.replace("__", "");
        let mut grades = grade::parse_line(&text);
        if let Some(axis) = self.axis_awaiting_grade.take()
            && grades.is_empty()
        {
            grades.push((axis, grade::parse_value(&text)));
            // In a list of tick boxes, a later box may be ticked too, so keep reading for this axis.
            if line.is_item {
                self.axis_awaiting_grade = Some(axis);
            }
        }

        // Once both grades are known, "- Spec: fails to sort" under Findings is a finding.
        let has_both_grades = self.spec.is_some() && self.quality.is_some();
        let is_finding = line.is_item && self.is_in_findings_section() && has_both_grades;
        if is_finding || matches!(grades.first(), None | Some((_, GradeText::Prose))) {
            self.axis_awaiting_grade = None;
            return Ok(false);
        }
        if line.is_unticked {
            return Ok(true);
        }

        for (axis, text) in grades {
            match text {
                GradeText::Given { grade, rest } => {
                    self.set_grade(axis, grade, line)?;
                    if objection::qualifies_a_pass(rest) {
                        self.add_doubt(line);
                    }
                }
                GradeText::Doubtful => {
                    return Err(self.error_at(line.number, "leaves its grade in doubt", GRADE_HINT));
                }
                GradeText::Empty => {
                    self.axis_awaiting_grade = Some(axis);
                    // A heading such as "### Spec" may only group the findings below it, so it must
                    // not end the Findings section.
                    if line.heading.is_some() {
                        return Ok(false);
                    }
                }
                GradeText::NotFilledIn | GradeText::Prose => {}
            }
        }
        Ok(true)
    }

    /// A verdict may repeat a grade, but may not contradict it.
    fn set_grade(&mut self, axis: Axis, grade: Grade, line: &MarkdownLine) -> Result<()> {
        let earlier = match axis {
            Axis::Spec => self.spec.replace(grade),
            Axis::Quality => self.quality.replace(grade),
        };
        if earlier.is_some_and(|earlier| earlier != grade) {
            let cause = format!("contradicts an earlier {} grade", axis.name());
            return Err(self.error_at(line.number, &cause, GRADE_HINT));
        }
        Ok(())
    }

    /// Records a `Reviewer:` or `Confidence:` line. Returns false for any other line.
    pub(super) fn try_read_field(&mut self, line: &MarkdownLine) -> Result<bool> {
        let Some((key, value)) = line.field() else { return Ok(false) };
        match (key.as_str(), value.trim_matches('`')) {
            ("reviewer" | "confidence", "") => {}
            ("reviewer", name) => self.set_reviewer(name, line)?,
            // Some reviewers rate each finding. That is not their confidence in the whole verdict.
            ("confidence", value) if !self.is_nested_in_finding(line) => self.set_confidence(value, line)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn is_nested_in_finding(&self, line: &MarkdownLine) -> bool {
        let Some(finding) = &self.open_finding else { return false };
        finding.first_line.heading.is_some() || line.indent > finding.first_line.indent
    }

    fn set_reviewer(&mut self, name: &str, line: &MarkdownLine) -> Result<()> {
        match name.parse::<Actor>() {
            Ok(name) if self.reviewer.as_ref().is_none_or(|earlier| earlier.is(&name)) => {
                self.reviewer = Some(name);
                Ok(())
            }
            _ => Err(self.error_at(line.number, "is not the one reviewer's name", "Give one short name.")),
        }
    }

    /// If the verdict states several confidences, the lowest counts.
    fn set_confidence(&mut self, value: &str, line: &MarkdownLine) -> Result<()> {
        let Some(stated) = parse_confidence(value) else {
            let hint = "Write a number from 0 to 10, as in `Confidence: 8`.";
            return Err(self.error_at(line.number, "is no confidence", hint));
        };
        if self.confidence.is_none_or(|earlier| stated <= earlier) {
            self.confidence = Some(stated);
        }
        Ok(())
    }
}

/// Parses `9`, `8.5`, `9/10` or `9 (the tests are thorough)`. Any other scale, such as `5/5` or `9%`, is refused.
pub fn parse_confidence(value: &str) -> Option<Confidence> {
    let found =
        pattern!(r"^(?<number>[0-9]+([.,][0-9]+)?)\s*(?<scale>%|(/|out of)\s*[0-9]+)?").captures(value)?;
    let is_out_of_ten = found.name("scale").is_none_or(|scale| pattern!(r"\b10$").is_match(scale.as_str()));
    if !is_out_of_ten {
        return None;
    }
    found["number"].replace(',', ".").parse().ok()
}
