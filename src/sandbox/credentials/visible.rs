//! Decides which credentials a confined command may still see.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::read_settings_file;
use crate::{
    Result,
    formats::pattern::pattern,
    model::config::PassThrough,
    os::disk,
    sandbox::user_path::{UserPath, resolve, resolve_all},
};

/// The prefixes of the variables that belong to agent hosts and model providers.
const PROVIDER_PREFIXES: &[&str] = &[
    "ANTHROPIC_",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_",
    "CEREBRAS_",
    "CLAUDE_",
    "CODEX_",
    "COPILOT_",
    "CURSOR_",
    "DASHSCOPE_",
    "DEEPSEEK_",
    "FIREWORKS_",
    "GEMINI_",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_",
    "GROQ_",
    "MISTRAL_",
    "MOONSHOT_",
    "OLLAMA_",
    "OPENAI_",
    "OPENCODE_",
    "OPENROUTER_",
    "TOGETHER_",
    "XAI_",
];

/// A cloud that can serve the model. When a host is set to use it, the cloud's login is the model provider's key.
struct Cloud {
    /// The variables that tell a host to use this cloud.
    switches: &'static [&'static str],
    /// The prefix of the cloud's own variables.
    prefix: &'static str,
    logins: &'static [UserPath],
}

const CLOUDS: &[Cloud] = &[
    Cloud {
        switches: &["CLAUDE_CODE_USE_BEDROCK"],
        prefix: "AWS_",
        logins: &["~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE"],
    },
    Cloud {
        switches: &["CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI"],
        prefix: "GOOGLE_",
        logins: &["~/.config/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS"],
    },
    Cloud {
        switches: &["CLAUDE_CODE_USE_FOUNDRY"],
        prefix: "AZURE_",
        logins: &["~/.azure", "$AZURE_CONFIG_DIR"],
    },
];

/// The hosts' settings files, which may name the variable that holds a key, or choose a cloud.
const HOST_SETTINGS: &[UserPath] = &[
    "$CLAUDE_CONFIG_DIR/settings.json",
    "$CODEX_HOME/config.toml",
    "$GEMINI_CLI_HOME/.gemini/.env",
    "$XDG_CONFIG_HOME/opencode/opencode.json",
    "$XDG_CONFIG_HOME/opencode/opencode.jsonc",
];

/// The credentials that stay visible to a confined command. All others are hidden.
#[derive(Debug, Clone)]
pub(in crate::sandbox) struct VisibleCredentials {
    /// The canonical paths of files and directories.
    paths: Vec<PathBuf>,
    /// The full names of variables.
    variables: Vec<String>,
    variable_prefixes: Vec<&'static str>,
}

impl VisibleCredentials {
    /// Collects the model provider's credentials, and those that the configuration passes through.
    pub fn new(pass_through: &[PassThrough]) -> Result<Self> {
        let mut paths = Vec::new();
        let mut variables = Vec::new();
        for entry in pass_through {
            match entry {
                PassThrough::Variable(name) => variables.push(name.clone()),
                PassThrough::Path(path) => paths.push(disk::expand_home(path)),
            }
        }

        let host_settings = read_host_settings()?;
        variables.extend(key_variables_in(&host_settings));
        let mut variable_prefixes = PROVIDER_PREFIXES.to_vec();
        for cloud in CLOUDS {
            if cloud.switches.iter().any(|switch| is_switched_on(switch, &host_settings)) {
                variable_prefixes.push(cloud.prefix);
                paths.extend(resolve_all(cloud.logins));
            }
        }

        // If a visible variable holds a path, the file at that path is visible too.
        paths.extend(variables.iter().filter_map(|name| resolve(&format!("${name}"))));
        let paths = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Ok(Self { paths, variables, variable_prefixes })
    }

    /// Whether the command sees this file unchanged.
    pub fn includes_path(&self, canonical: &Path) -> bool {
        self.paths.iter().any(|visible| canonical.starts_with(visible))
    }

    /// Lists the visible paths inside a directory.
    pub(super) fn paths_in(&self, dir: &Path) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(move |path| path.starts_with(dir))
    }

    /// Whether the command sees this variable unchanged.
    pub(super) fn includes_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|visible| visible == name)
            || self.variable_prefixes.iter().any(|prefix| name.starts_with(prefix))
            || name.to_uppercase().ends_with("_PROXY")
    }

    /// Whether a line of a settings file refers to a visible variable, as `${NPM_TOKEN}` does.
    pub(super) fn is_referenced_in(&self, line: &str) -> bool {
        self.variables.iter().any(|name| line.contains(&format!("{name}}}")))
    }
}

/// Returns the text of all the hosts' settings files, one after another.
fn read_host_settings() -> Result<String> {
    let mut all = String::new();
    for path in resolve_all(HOST_SETTINGS) {
        if let Some(text) = read_settings_file(&path)? {
            all.push_str(&text);
        }
        all.push('\n');
    }
    Ok(all)
}

/// Lists the variables from which the hosts are set to read an API key. Codex writes
/// `env_key = "NAME"`, and OpenCode writes `"apiKey": "{env:NAME}"`.
fn key_variables_in(host_settings: &str) -> impl Iterator<Item = String> {
    let key_variable = pattern!(r#"(?:\benv_key\s*=\s*["']|"apiKey"\s*:\s*"\{env:)(\w+)"#);
    key_variable.captures_iter(host_settings).map(|captures| captures[1].to_owned())
}

/// Whether a variable is set to true, in our environment or else in the hosts' settings.
fn is_switched_on(variable: &str, host_settings: &str) -> bool {
    let value = env::var(variable).ok().or_else(|| value_in_settings(variable, host_settings));
    matches!(value.as_deref(), Some("1" | "true" | "True" | "TRUE"))
}

/// Returns the word after the first mention of `variable`, in lower case. This works for JSON, TOML and `.env` alike.
fn value_in_settings(variable: &str, host_settings: &str) -> Option<String> {
    let (_, after_name) = host_settings.split_once(variable)?;
    let from_value = after_name.trim_start_matches(['"', ':', '=', ' ']);
    from_value.split(|c: char| !c.is_alphanumeric()).next().map(str::to_lowercase)
}
