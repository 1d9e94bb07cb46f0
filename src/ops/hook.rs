//! `hook`: judges an edit before an agent makes it.
