//! What stays writable in the home directory: the agent hosts' own state, and the package caches.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use super::mounts::Mounts;
use crate::{Result, error::IoContext, os::disk};

/// A path in the user's directories. It starts with `~`, or with `$NAME`, a variable that [`resolve`] knows a default for or that may be unset.
pub(super) type UserPath = &'static str;

/// Where a directory is while its variable is not set.
const DEFAULTS: &[(&str, UserPath)] = &[
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CODEX_HOME", "~/.codex"),
    ("COPILOT_HOME", "~/.copilot"),
    ("GEMINI_CLI_HOME", "~"),
    ("BUN_INSTALL", "~/.bun"),
    ("CARGO_HOME", "~/.cargo"),
    ("GOMODCACHE", "$GOPATH/pkg/mod"),
    ("GOPATH", "~/go"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm"),
    ("PUB_CACHE", "~/.pub-cache"),
    ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python"),
];

/// Where `path` is for this user. There is no answer if its variable is unset and has no default.
pub(super) fn resolve(path: &str) -> Option<PathBuf> {
    let (start, rest) = path.split_once('/').unwrap_or((path, ""));
    let base = match start.strip_prefix('$') {
        None => env::home_dir()?,
        // GOPATH is a list, of which Go writes to the first.
        Some(name) => match env::var_os(name).and_then(|value| env::split_paths(&value).next()) {
            Some(named) if named.is_absolute() => named,
            _ => resolve(DEFAULTS.iter().find(|(known, _)| *known == name)?.1)?,
        },
    };
    Some(base.iter().chain(Path::new(rest)).collect())
}

/// What is made where a path is missing, since only what exists can be mounted.
#[derive(Clone, Copy)]
enum Missing {
    Nothing,
    Directory,
    File(&'static str),
}

/// Something that a program has to write.
struct State {
    /// A missing path is made only if this program is installed.
    program: &'static str,
    path: UserPath,
    missing: Missing,
    /// The entries in it that make the program run commands later. They stay read-only.
    settings: &'static [(&'static str, Missing)],
}

impl State {
    const fn directory(program: &'static str, path: UserPath) -> Self {
        Self { program, path, missing: Missing::Directory, settings: &[] }
    }

    const fn lock_file(program: &'static str, path: UserPath) -> Self {
        Self { program, path, missing: Missing::File(""), settings: &[] }
    }

    const fn except(self, settings: &'static [(&'static str, Missing)]) -> Self {
        Self { settings, ..self }
    }
}

const EMPTY_JSON: Missing = Missing::File("{}\n");

const HOSTS: &[State] = &[
    State::directory("claude", "$CLAUDE_CONFIG_DIR").except(&[
        ("settings.json", EMPTY_JSON),
        ("settings.local.json", Missing::Nothing),
        (".claude.json", Missing::Nothing),
        ("CLAUDE.md", Missing::Nothing),
        ("agents", Missing::Directory),
        ("commands", Missing::Directory),
        ("hooks", Missing::Nothing),
        ("local", Missing::Nothing),
        ("plugins", Missing::Directory),
        ("skills", Missing::Directory),
    ]),
    State::directory("codex", "$CODEX_HOME").except(&[
        ("config.toml", Missing::File("")),
        ("hooks.json", Missing::File("{\"hooks\": {}}\n")),
        (".env", Missing::Nothing),
        ("AGENTS.md", Missing::Nothing),
        ("hooks", Missing::Nothing),
        ("packages", Missing::Nothing),
        ("plugins", Missing::Nothing),
        ("rules", Missing::Directory),
    ]),
    State::directory("gemini", "$GEMINI_CLI_HOME/.gemini").except(&[
        ("settings.json", EMPTY_JSON),
        ("trustedFolders.json", Missing::Nothing),
        (".env", Missing::Nothing),
        ("GEMINI.md", Missing::Nothing),
        ("commands", Missing::Directory),
        ("extensions", Missing::Directory),
        ("hooks", Missing::Nothing),
        ("policies", Missing::Directory),
        ("skills", Missing::Nothing),
    ]),
    State::directory("opencode", "$XDG_CONFIG_HOME/opencode").except(&[
        ("opencode.json", Missing::File("{\"$schema\": \"https://opencode.ai/config.json\"}\n")),
        ("opencode.jsonc", Missing::Nothing),
        ("config.json", Missing::Nothing),
        ("AGENTS.md", Missing::Nothing),
        ("plugin", Missing::Nothing),
        ("plugins", Missing::Directory),
        ("tool", Missing::Nothing),
        ("tools", Missing::Directory),
    ]),
    State::directory("opencode", "$XDG_DATA_HOME/opencode"),
    State::directory("opencode", "$XDG_STATE_HOME/opencode"),
    State::directory("copilot", "$COPILOT_HOME").except(&[
        ("mcp-config.json", Missing::File("{\"mcpServers\": {}}\n")),
        ("settings.json", Missing::Nothing),
        ("lsp-config.json", Missing::Nothing),
        ("extensions", Missing::Nothing),
        ("hooks", Missing::Directory),
        ("installed-plugins", Missing::Nothing),
    ]),
    State::directory("cursor-agent", "~/.cursor").except(&[
        ("hooks.json", Missing::File("{\"version\": 1, \"hooks\": {}}\n")),
        ("mcp.json", Missing::File("{\"mcpServers\": {}}\n")),
        ("extensions", Missing::Nothing),
        ("hooks", Missing::Nothing),
    ]),
    State::directory("cursor-agent", "$XDG_CONFIG_HOME/cursor"),
];

const CACHES: &[State] = &[
    // Most programs keep their cache here, among them pip, uv, Yarn 1, Go's builds and several hosts.
    State::directory("sh", "$XDG_CACHE_HOME"),
    State::directory("npm", "~/.npm"),
    State::directory("npm", "$npm_config_cache"),
    State::directory("npm", "$NPM_CONFIG_CACHE"),
    State::directory("pnpm", "$PNPM_HOME/store"),
    State::directory("pnpm", "$PNPM_HOME/.tools"),
    State::directory("pnpm", "$XDG_STATE_HOME/pnpm"),
    State::directory("yarn", "~/.yarn/berry"),
    State::directory("yarn", "$YARN_CACHE_FOLDER"),
    State::directory("corepack", "$COREPACK_HOME"),
    State::directory("bun", "$BUN_INSTALL/install/cache"),
    State::directory("deno", "$DENO_DIR"),
    State::directory("pip", "$PIP_CACHE_DIR"),
    State::directory("poetry", "$POETRY_CACHE_DIR"),
    State::directory("uv", "$UV_CACHE_DIR"),
    State::directory("uv", "$UV_PYTHON_INSTALL_DIR"),
    State::directory("cargo", "$CARGO_HOME/registry"),
    State::directory("cargo", "$CARGO_HOME/git"),
    State::lock_file("cargo", "$CARGO_HOME/.package-cache"),
    State::lock_file("cargo", "$CARGO_HOME/.package-cache-mutate"),
    State::directory("cargo", "$CARGO_TARGET_DIR"),
    State::directory("sccache", "$SCCACHE_DIR"),
    State::directory("ccache", "$CCACHE_DIR"),
    State::directory("go", "$GOMODCACHE"),
    State::directory("go", "$GOPATH/pkg/sumdb"),
    State::directory("go", "$GOCACHE"),
    // Gradle and Maven usually come with the project, as a wrapper script.
    State::directory("java", "$GRADLE_USER_HOME").except(&[
        ("gradle.properties", Missing::Nothing),
        ("init.d", Missing::Directory),
        ("init.gradle", Missing::Nothing),
        ("init.gradle.kts", Missing::Nothing),
    ]),
    State::directory("java", "~/.m2/repository"),
    State::directory("java", "~/.m2/wrapper"),
    State::directory("sbt", "~/.ivy2/cache"),
    State::directory("sbt", "~/.sbt/boot"),
    State::directory("dotnet", "$NUGET_PACKAGES"),
    State::directory("dotnet", "$XDG_DATA_HOME/NuGet"),
    State::directory("bundle", "~/.bundle/cache"),
    State::directory("mix", "~/.hex/packages"),
    State::directory("dart", "$PUB_CACHE/hosted"),
];

/// The settings file that `command` is asked to write, and fails without: `codex --trust` records the trust there.
pub(super) fn settings_written_by(command: &[OsString]) -> Option<PathBuf> {
    // Under `drive`, one argument is the whole shell line.
    let line = command.join(" ".as_ref());
    let line = line.to_string_lossy();
    let mut after_codex = line.split_whitespace().skip_while(|word| !Path::new(word).ends_with("codex"));
    if after_codex.any(|word| word == "--trust") { resolve("$CODEX_HOME/config.toml") } else { None }
}

/// Opens the hosts' directories and the caches, apart from those that `is_allowed` turns down.
/// In a directory that the user has named as `writable`, the settings are open too.
pub(super) fn open_state(
    mounts: &mut Mounts,
    writable: &[PathBuf],
    is_allowed: impl Fn(&Path) -> bool,
) -> Result<()> {
    let search: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
    for state in HOSTS.iter().chain(CACHES) {
        let Some(path) = resolve(state.path).filter(|path| is_allowed(path)) else { continue };
        if !path.exists() && search.iter().any(|dir| dir.join(state.program).is_file()) {
            make(&path, state.missing)?;
        }
        let Ok(real) = path.canonicalize() else { continue };
        if !is_allowed(&real) {
            continue;
        }
        mounts.open(&real);
        if writable.contains(&real) {
            continue;
        }
        for (name, missing) in state.settings {
            make(&real.join(name), *missing)?;
            mounts.protect(real.join(name));
        }
    }
    Ok(())
}

/// Makes `path` if it is missing. What we have no right to make, a confined command cannot make either.
fn make(path: &Path, missing: Missing) -> Result<()> {
    let made = match missing {
        Missing::Nothing => return Ok(()),
        Missing::Directory => fs::create_dir_all(path),
        Missing::File(text) => fs::create_dir_all(disk::parent(path))
            .and_then(|()| fs::File::create_new(path))
            .and_then(|mut file| file.write_all(text.as_bytes())),
    };
    match made.as_ref().map_err(std::io::Error::kind) {
        Err(
            ErrorKind::AlreadyExists
            | ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory,
        ) => Ok(()),
        _ => made.with_path(path),
    }
}
