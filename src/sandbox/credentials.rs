//! Hides the user's credentials from a confined command, apart from the model provider's.

use std::{
    env,
    ffi::OsString,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    home::{UserPath, resolve},
    mounts::{Mount, Mounts, StandIns},
    settings::is_withheld,
};
use crate::{Result, error::IoContext, formats::secret, model::config::PassThrough, os::disk};

/// Files, directories and sockets that hold a login or give access to one.
const LOGINS: &[UserPath] = &[
    "~/.ssh",
    "~/.gnupg",
    "$GNUPGHOME",
    "~/.netrc",
    "$NETRC",
    "~/.pgpass",
    "~/.my.cnf",
    "~/.mylogin.cnf",
    "~/.password-store",
    "~/.1password",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_DATA_HOME/kwalletd",
    "$XDG_DATA_HOME/python_keyring",
    "$XDG_RUNTIME_DIR/bus",
    "$XDG_RUNTIME_DIR/gcr",
    "$XDG_RUNTIME_DIR/gnupg",
    "$XDG_RUNTIME_DIR/keyring",
    // Git and the forges
    "~/.git-credentials",
    "~/.git-credential-cache",
    "~/.gcm",
    "$XDG_CACHE_HOME/git/credential",
    "$XDG_CONFIG_HOME/git/credentials",
    "$XDG_CONFIG_HOME/gh",
    "$GH_CONFIG_DIR",
    "$XDG_CONFIG_HOME/glab-cli",
    "$GLAB_CONFIG_DIR",
    "$XDG_CONFIG_HOME/hub",
    "$XDG_CONFIG_HOME/tea",
    // Clouds
    "~/.aws",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "~/.azure",
    "$AZURE_CONFIG_DIR",
    "~/.config/gcloud",
    "$CLOUDSDK_CONFIG",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "~/.boto",
    "~/.s3cfg",
    "~/.oci",
    "~/.kube",
    "$KUBECONFIG",
    "~/.docker/config.json",
    "$DOCKER_CONFIG/config.json",
    "$XDG_CONFIG_HOME/containers/auth.json",
    "$XDG_RUNTIME_DIR/containers/auth.json",
    "~/.fly/config.yml",
    "~/.pulumi/credentials.json",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.vault-token",
    "$XDG_CONFIG_HOME/.wrangler",
    "$XDG_CONFIG_HOME/doctl",
    "$XDG_CONFIG_HOME/hcloud",
    "$XDG_CONFIG_HOME/netlify",
    "$XDG_CONFIG_HOME/rclone",
    "$XDG_DATA_HOME/com.vercel.cli",
    // Package registries
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "~/.gem/credentials",
    "$XDG_DATA_HOME/gem/credentials",
    "~/.pypirc",
    "$XDG_CONFIG_HOME/composer/auth.json",
    "$XDG_CONFIG_HOME/pypoetry/auth.toml",
    "$XDG_DATA_HOME/uv/credentials",
    "$XDG_CACHE_HOME/huggingface/token",
    "$XDG_CACHE_HOME/huggingface/stored_tokens",
];

/// Files that hold a registry's token among settings that are still needed, one to a line.
const MIXED_FILES: &[UserPath] = &[
    "~/.npmrc",
    "$NPM_CONFIG_USERCONFIG",
    "~/.yarnrc.yml",
    "~/.bunfig.toml",
    "$XDG_CONFIG_HOME/.bunfig.toml",
    "~/.bundle/config",
    "$XDG_CONFIG_HOME/pnpm/rc",
    "$XDG_CONFIG_HOME/pip/pip.conf",
    "$XDG_CONFIG_HOME/uv/uv.toml",
    "$CARGO_HOME/config.toml",
    "$GRADLE_USER_HOME/gradle.properties",
    "~/.m2/settings.xml",
];

/// Variables that lead to a login, and whose names do not say so.
const LOGIN_VARIABLES: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "GIT_ASKPASS",
    "GIT_CONFIG_PARAMETERS",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    SSH_AGENT,
    "VSCODE_GIT_IPC_HANDLE",
];
const SSH_AGENT: &str = "SSH_AUTH_SOCK";

/// How the variables of the hosts and the model providers start.
const PROVIDERS: &[&str] = &[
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

/// A cloud whose login is the model provider's key, once a host is set to use it.
struct Cloud {
    /// The variables that set a host to use it.
    switches: &'static [&'static str],
    /// How its own variables start.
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

/// The hosts' settings, which may name a key's variable or choose a cloud.
const HOST_SETTINGS: &[UserPath] = &[
    "$CLAUDE_CONFIG_DIR/settings.json",
    "$CODEX_HOME/config.toml",
    "$GEMINI_CLI_HOME/.gemini/.env",
    "$XDG_CONFIG_HOME/opencode/opencode.json",
    "$XDG_CONFIG_HOME/opencode/opencode.jsonc",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The credentials that stay visible. All others are hidden.
#[derive(Debug, Clone, Default)]
pub struct Credentials {
    paths: Vec<PathBuf>,
    variables: Vec<String>,
    prefixes: Vec<&'static str>,
}

impl Credentials {
    /// Those of the model provider, and those that the configuration lets through.
    pub fn new(passed: &[PassThrough]) -> Result<Self> {
        let mut visible = Self { prefixes: PROVIDERS.to_vec(), ..Self::default() };
        for entry in passed {
            match entry {
                PassThrough::Variable(name) => visible.variables.push(name.clone()),
                PassThrough::Path(path) => visible.paths.push(disk::expand_home(path)),
            }
        }
        let mut settings = String::new();
        for path in HOST_SETTINGS.iter().filter_map(|path| resolve(path)) {
            settings.extend(read_text(&path)?);
            settings.push('\n');
        }
        // Codex has `env_key = "NAME"`, and OpenCode has `"apiKey": "{env:NAME}"`.
        static KEY_NAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?:\benv_key\s*=\s*["']|"apiKey"\s*:\s*"\{env:)(\w+)"#));
        visible.variables.extend(KEY_NAME.captures_iter(&settings).map(|found| found[1].to_owned()));
        let is_on = |switch: &&str| {
            let value = env::var(switch).ok().or_else(|| {
                let after = settings.split_once(switch)?.1.trim_start_matches(['"', ':', '=', ' ']);
                after.split(|c: char| !c.is_alphanumeric()).next().map(str::to_lowercase)
            });
            matches!(value.as_deref(), Some("1" | "true" | "True" | "TRUE"))
        };
        for cloud in CLOUDS.iter().filter(|cloud| cloud.switches.iter().any(is_on)) {
            visible.prefixes.push(cloud.prefix);
            visible.paths.extend(cloud.logins.iter().filter_map(|path| resolve(path)));
        }
        // What a variable that is let through points at is let through with it.
        let named = visible.variables.iter().filter_map(|name| resolve(&format!("${name}")));
        visible.paths =
            visible.paths.iter().cloned().chain(named).filter_map(|path| path.canonicalize().ok()).collect();
        Ok(visible)
    }

    /// Whether a file, named by its real path, is shown as it is.
    pub fn shows(&self, real: &Path) -> bool {
        self.paths.iter().any(|visible| real.starts_with(visible))
    }

    fn keeps(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
            || self.prefixes.iter().any(|prefix| variable.starts_with(prefix))
            || variable.to_uppercase().ends_with("_PROXY")
    }

    /// Mounts something empty over each login, and over `stores`, which are git's.
    pub fn hide_files(&self, mounts: &mut Mounts, stand_ins: &StandIns, stores: Vec<PathBuf>) -> Result<()> {
        let logins = LOGINS.iter().filter_map(|path| resolve(path)).chain(resolve(&format!("${SSH_AGENT}")));
        for path in logins.chain(stores) {
            let Some(real) = self.to_hide(&path)? else { continue };
            if real.is_dir() {
                mounts.set(real.clone(), Mount::Scratch);
                self.paths
                    .iter()
                    .filter(|path| path.starts_with(&real))
                    .for_each(|path| mounts.protect(path));
            } else {
                let empty = if real.extension().is_some_and(|ending| ending == "json") { "{}\n" } else { "" };
                mounts.set(real, stand_ins.holding(empty.as_bytes())?);
            }
        }
        for path in MIXED_FILES.iter().filter_map(|path| resolve(path)) {
            let Some(real) = self.to_hide(&path)? else { continue };
            let Some(text) = read_text(&real)? else { continue };
            let kept = text.split_inclusive('\n').filter(|line| !self.is_credential_line(line));
            let shown: String = kept.map(secret_free_urls).collect();
            if shown != text {
                mounts.set(real, stand_ins.holding(shown.as_bytes())?);
            }
        }
        Ok(())
    }

    /// The real path of a login, unless there is none that the command could reach, or it is let through.
    fn to_hide(&self, path: &Path) -> Result<Option<PathBuf>> {
        let real = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            found => found.if_exists(path)?,
        };
        // A variable may name the home directory itself as a program's directory, or /dev/null as its file.
        let is_more_than_a_login = |real: &Path| {
            real.starts_with("/dev") || env::home_dir().is_some_and(|home| home.starts_with(real))
        };
        Ok(real.filter(|real| !self.shows(real) && !is_more_than_a_login(real)))
    }

    /// Whether a line of settings gives a credential. One that only refers to a visible variable does not.
    fn is_credential_line(&self, line: &str) -> bool {
        static SETTING: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r#"(?i)(token|password|passphrase|secret|_auth|authident|key)"?\s*[=:>]\s*\S"#)
        });
        (SETTING.is_match(line) || is_bundler_login(line))
            && !self.variables.iter().any(|name| line.contains(&format!("{name}}}")))
    }

    /// The words that run a program without the credentials in our environment. They go before
    /// bubblewrap, whose own environment can be read from inside.
    pub fn environment_filter(&self) -> Vec<OsString> {
        let (mut unset, mut set) = (Vec::<OsString>::new(), Vec::new());
        for (raw_name, value) in env::vars_os() {
            let (name, value) = (raw_name.to_string_lossy(), value.to_string_lossy());
            if self.keeps(&name) {
                continue;
            }
            // Git wants each numbered setting to be there, so one that is withheld gets another key.
            if let Some(number) = name.strip_prefix("GIT_CONFIG_KEY_") {
                if is_withheld(&value) || secret_free_urls(&value) != value {
                    set.extend([
                        format!("{name}=work-package.hidden"),
                        format!("GIT_CONFIG_VALUE_{number}="),
                    ]);
                }
            } else if secret_free_urls(&value) != value && !is_credential_name(&name) {
                set.insert(0, format!("{name}={}", secret_free_urls(&value)));
            } else if is_credential_name(&name) || secret::is_in(value.as_bytes()) {
                unset.extend(["-u".into(), raw_name.clone()]);
            }
        }
        if unset.is_empty() && set.is_empty() {
            return Vec::new();
        }
        ["env".into()].into_iter().chain(unset).chain(set.into_iter().map(OsString::from)).collect()
    }
}

fn is_credential_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(token|secret|password|passwd|passphrase|credentials?|apikey|(access|private)_key)(_|$)|_(key|pat|pass|pwd|auth|auth_config|jwt|webhook|webhook_url)$",
        )
    });
    LOGIN_VARIABLES.contains(&name) || NAME.is_match(name) || is_bundler_login(name)
}

/// Bundler names a login after its host, as in `BUNDLE_GITHUB__COM`. Its other settings with a dot have a known start.
fn is_bundler_login(setting: &str) -> bool {
    let first =
        setting.strip_prefix("BUNDLE_").and_then(|rest| rest.split_once("__")).map(|(first, _)| first);
    first.is_some_and(|first| !first.contains(' ') && !["BUILD", "GEM", "LOCAL", "MIRROR"].contains(&first))
}

/// `text` without the logins in its URLs.
///
/// In an HTTP URL, a token often stands as the user name. In any other, such as a database's, only a
/// password counts, and not one for this machine or a container beside it, which tests need.
pub fn secret_free_urls(text: &str) -> String {
    static HTTP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(https?://)[^/\s"']+@"#));
    static REMOTE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(://[^:/\s"']*):[^/\s"']+(@([\w-]+\.)+[A-Za-z]+)"#));
    REMOTE.replace_all(&HTTP.replace_all(text, "$1"), "$1$2").into_owned()
}

/// A file of settings, if there is one that we may read.
fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        read => Ok(read.if_exists(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_says_it_holds_a_credential_is_told_from_one_that_only_looks_alike() {
        for name in [
            "GITHUB_TOKEN",
            "PGPASSWORD",
            "AWS_ACCESS_KEY_ID",
            "STRIPE_KEY",
            "npm_config__authToken",
            "AZURE_DEVOPS_EXT_PAT",
            "BUNDLE_GITHUB__COM",
        ] {
            assert!(is_credential_name(name), "{name}");
        }
        for name in [
            "PWD",
            "OLDPWD",
            "PATH",
            "TOKENIZERS_PARALLELISM",
            "MAX_THINKING_TOKENS",
            "GIT_AUTHOR_NAME",
            "KEYMAP",
            "BUNDLE_BUILD__NOKOGIRI",
        ] {
            assert!(!is_credential_name(name), "{name}");
        }
    }

    #[test]
    fn a_remote_databases_password_is_taken_out_and_a_local_ones_stays() {
        assert_eq!(
            secret_free_urls("postgres://app:pw@db.invalid:5432/x"),
            "postgres://app@db.invalid:5432/x"
        );
        for kept in ["postgres://app:pw@localhost/x", "redis://:pw@127.0.0.1", "ssh://git@forge.invalid/x"] {
            assert_eq!(secret_free_urls(kept), kept);
        }
    }
}
