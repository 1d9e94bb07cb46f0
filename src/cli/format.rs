//! The values of `--format`.

use clap::ValueEnum;

/// What `--format` accepts. Every command supports the first two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FormatFlag {
    /// One line of JSON
    Json,
    /// Text for people
    Text,
    /// Annotations for GitHub Actions (check, review)
    Github,
    /// A job summary (status)
    Markdown,
    /// A JUnit XML report (status)
    Junit,
}

impl FormatFlag {
    /// Looks for `--format` in arguments that clap has rejected, so that the usage error can still
    /// be printed in the format that the caller expects.
    pub fn guess_from_raw_arguments() -> Option<Self> {
        let mut words = Vec::new();
        for argument in std::env::args_os() {
            words.extend(argument.to_string_lossy().splitn(2, '=').map(str::to_owned));
        }
        let flag_and_value = words.windows(2).find(|pair| pair[0] == "--format")?;
        Self::from_str(&flag_and_value[1], false).ok()
    }
}

/// How an outcome or an error is printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Json,
    Text,
}

impl From<FormatFlag> for OutputFormat {
    /// Whatever is printed alongside a CI report is text.
    fn from(flag: FormatFlag) -> Self {
        match flag {
            FormatFlag::Json => Self::Json,
            FormatFlag::Text | FormatFlag::Github | FormatFlag::Markdown | FormatFlag::Junit => Self::Text,
        }
    }
}
