//! Reports for CI, recipes, help and the install.
