//! The outcomes of `pool` and `doctor`.

use super::text::{Render, Text, size};
use crate::{model::text::counted, ops::pool::Pooled};

impl Render for Pooled {
    fn render(&self, text: &mut Text) {
        text.line(format!(
            "{} in {}; `clean` keeps up to {}",
            counted(self.spares.len(), "spare"),
            size(self.bytes),
            self.limit
        ));
        self.spares
            .iter()
            .for_each(|spare| _ = text.field(&size(spare.bytes).to_string(), spare.path.display()));
    }
}
