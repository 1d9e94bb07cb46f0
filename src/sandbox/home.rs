//! What stays writable in the home directory: the agent hosts' own state, and the package caches.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use super::{
    mounts::Mounts,
    user_path::{UserPath, resolve},
};
use crate::{
    Result,
    error::IoContext,
    os::{disk, process},
};

/// What to do about a missing path. A path has to exist before it can be mounted.
#[derive(Clone, Copy)]
enum IfMissing {
    Skip,
    CreateDir,
    /// Create a file with this content.
    CreateFile(&'static str),
}

const CREATE_EMPTY_JSON: IfMissing = IfMissing::CreateFile("{}\n");

/// A directory or file that a program has to be able to write.
struct ToolState {
    /// If `path` is missing, it is created only when this program is installed.
    program: &'static str,
    path: UserPath,
    if_missing: IfMissing,
    /// The entries in the directory that can make the program run commands later. They stay read-only.
    settings: &'static [(&'static str, IfMissing)],
}

impl ToolState {
    const fn directory(program: &'static str, path: UserPath) -> Self {
        Self { program, path, if_missing: IfMissing::CreateDir, settings: &[] }
    }

    const fn lock_file(program: &'static str, path: UserPath) -> Self {
        Self { program, path, if_missing: IfMissing::CreateFile(""), settings: &[] }
    }

    const fn with_read_only(self, settings: &'static [(&'static str, IfMissing)]) -> Self {
        Self { settings, ..self }
    }
}

const HOSTS: &[ToolState] = &[
    ToolState::directory("claude", "$CLAUDE_CONFIG_DIR").with_read_only(&[
        ("settings.json", CREATE_EMPTY_JSON),
        ("settings.local.json", IfMissing::Skip),
        (".claude.json", IfMissing::Skip),
        ("CLAUDE.md", IfMissing::Skip),
        ("agents", IfMissing::CreateDir),
        ("commands", IfMissing::CreateDir),
        ("hooks", IfMissing::Skip),
        ("local", IfMissing::Skip),
        ("plugins", IfMissing::CreateDir),
        ("skills", IfMissing::CreateDir),
    ]),
    ToolState::directory("codex", "$CODEX_HOME").with_read_only(&[
        ("config.toml", IfMissing::CreateFile("")),
        ("hooks.json", IfMissing::CreateFile("{\"hooks\": {}}\n")),
        (".env", IfMissing::Skip),
        ("AGENTS.md", IfMissing::Skip),
        ("hooks", IfMissing::Skip),
        ("packages", IfMissing::Skip),
        ("plugins", IfMissing::Skip),
        ("rules", IfMissing::CreateDir),
    ]),
    ToolState::directory("gemini", "$GEMINI_CLI_HOME/.gemini").with_read_only(&[
        ("settings.json", CREATE_EMPTY_JSON),
        ("trustedFolders.json", IfMissing::Skip),
        (".env", IfMissing::Skip),
        ("GEMINI.md", IfMissing::Skip),
        ("commands", IfMissing::CreateDir),
        ("extensions", IfMissing::CreateDir),
        ("hooks", IfMissing::Skip),
        ("policies", IfMissing::CreateDir),
        ("skills", IfMissing::Skip),
    ]),
    ToolState::directory("opencode", "$XDG_CONFIG_HOME/opencode").with_read_only(&[
        ("opencode.json", IfMissing::CreateFile("{\"$schema\": \"https://opencode.ai/config.json\"}\n")),
        ("opencode.jsonc", IfMissing::Skip),
        ("config.json", IfMissing::Skip),
        ("AGENTS.md", IfMissing::Skip),
        ("plugin", IfMissing::Skip),
        ("plugins", IfMissing::CreateDir),
        ("tool", IfMissing::Skip),
        ("tools", IfMissing::CreateDir),
    ]),
    ToolState::directory("opencode", "$XDG_DATA_HOME/opencode"),
    ToolState::directory("opencode", "$XDG_STATE_HOME/opencode"),
    ToolState::directory("copilot", "$COPILOT_HOME").with_read_only(&[
        ("mcp-config.json", IfMissing::CreateFile("{\"mcpServers\": {}}\n")),
        ("settings.json", IfMissing::Skip),
        ("lsp-config.json", IfMissing::Skip),
        ("extensions", IfMissing::Skip),
        ("hooks", IfMissing::CreateDir),
        ("installed-plugins", IfMissing::Skip),
    ]),
    ToolState::directory("cursor-agent", "~/.cursor").with_read_only(&[
        ("hooks.json", IfMissing::CreateFile("{\"version\": 1, \"hooks\": {}}\n")),
        ("mcp.json", IfMissing::CreateFile("{\"mcpServers\": {}}\n")),
        ("extensions", IfMissing::Skip),
        ("hooks", IfMissing::Skip),
    ]),
    ToolState::directory("cursor-agent", "$XDG_CONFIG_HOME/cursor"),
];

const CACHES: &[ToolState] = &[
    // Most programs keep their cache here, among them pip, uv, Yarn 1, Go's builds and several hosts.
    ToolState::directory("sh", "$XDG_CACHE_HOME"),
    ToolState::directory("npm", "~/.npm"),
    ToolState::directory("npm", "$npm_config_cache"),
    ToolState::directory("npm", "$NPM_CONFIG_CACHE"),
    ToolState::directory("pnpm", "$PNPM_HOME/store"),
    ToolState::directory("pnpm", "$PNPM_HOME/.tools"),
    ToolState::directory("pnpm", "$XDG_STATE_HOME/pnpm"),
    ToolState::directory("yarn", "~/.yarn/berry"),
    ToolState::directory("yarn", "$YARN_CACHE_FOLDER"),
    ToolState::directory("corepack", "$COREPACK_HOME"),
    ToolState::directory("bun", "$BUN_INSTALL/install/cache"),
    ToolState::directory("deno", "$DENO_DIR"),
    ToolState::directory("pip", "$PIP_CACHE_DIR"),
    ToolState::directory("poetry", "$POETRY_CACHE_DIR"),
    ToolState::directory("uv", "$UV_CACHE_DIR"),
    ToolState::directory("uv", "$UV_PYTHON_INSTALL_DIR"),
    ToolState::directory("cargo", "$CARGO_HOME/registry"),
    ToolState::directory("cargo", "$CARGO_HOME/git"),
    ToolState::lock_file("cargo", "$CARGO_HOME/.package-cache"),
    ToolState::lock_file("cargo", "$CARGO_HOME/.package-cache-mutate"),
    ToolState::directory("cargo", "$CARGO_TARGET_DIR"),
    ToolState::directory("sccache", "$SCCACHE_DIR"),
    ToolState::directory("ccache", "$CCACHE_DIR"),
    ToolState::directory("go", "$GOMODCACHE"),
    ToolState::directory("go", "$GOPATH/pkg/sumdb"),
    ToolState::directory("go", "$GOCACHE"),
    // Gradle and Maven usually come with the project, as a wrapper script.
    ToolState::directory("java", "$GRADLE_USER_HOME").with_read_only(&[
        ("gradle.properties", IfMissing::Skip),
        ("init.d", IfMissing::CreateDir),
        ("init.gradle", IfMissing::Skip),
        ("init.gradle.kts", IfMissing::Skip),
    ]),
    ToolState::directory("java", "~/.m2/repository"),
    ToolState::directory("java", "~/.m2/wrapper"),
    ToolState::directory("sbt", "~/.ivy2/cache"),
    ToolState::directory("sbt", "~/.sbt/boot"),
    ToolState::directory("dotnet", "$NUGET_PACKAGES"),
    ToolState::directory("dotnet", "$XDG_DATA_HOME/NuGet"),
    ToolState::directory("bundle", "~/.bundle/cache"),
    ToolState::directory("mix", "~/.hex/packages"),
    ToolState::directory("dart", "$PUB_CACHE/hosted"),
];

/// Makes the hosts' directories and the caches writable, except where `may_be_writable` says no.
///
/// The settings in them stay read-only, unless the user has named that very directory in `user_writable`.
pub(super) fn make_state_writable(
    mounts: &mut Mounts,
    user_writable: &[PathBuf],
    may_be_writable: impl Fn(&Path) -> bool,
) -> Result<()> {
    for state in HOSTS.iter().chain(CACHES) {
        let Some(path) = resolve(state.path) else { continue };
        if !may_be_writable(&path) {
            continue;
        }
        if !path.exists() && process::find_program(state.program).is_some() {
            create_if_missing(&path, state.if_missing)?;
        }
        // Ask again, because a symbolic link may lead somewhere that has to stay read-only.
        let Ok(canonical) = path.canonicalize() else { continue };
        if !may_be_writable(&canonical) {
            continue;
        }
        mounts.make_writable(&canonical);
        if user_writable.contains(&canonical) {
            continue;
        }
        for (name, if_missing) in state.settings {
            let setting = canonical.join(name);
            create_if_missing(&setting, *if_missing)?;
            mounts.make_read_only(setting);
        }
    }
    Ok(())
}

fn create_if_missing(path: &Path, if_missing: IfMissing) -> Result<()> {
    let created = match if_missing {
        IfMissing::Skip => return Ok(()),
        IfMissing::CreateDir => fs::create_dir_all(path),
        IfMissing::CreateFile(content) => create_new_file(path, content),
    };
    match created.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::AlreadyExists) => Ok(()),
        // If we cannot create the path, a confined command cannot create it either.
        Err(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::NotADirectory) => Ok(()),
        _ => created.with_path(path),
    }
}

fn create_new_file(path: &Path, content: &str) -> io::Result<()> {
    fs::create_dir_all(disk::parent(path))?;
    fs::File::create_new(path)?.write_all(content.as_bytes())
}

/// Returns the settings file that `command` has to write in order to succeed, if there is one.
/// The only such command is `codex --trust`, which records the trust in its `config.toml`.
pub(super) fn settings_file_written_by(command: &[OsString]) -> Option<PathBuf> {
    // Under `drive`, a single argument holds the whole shell line, so split the arguments again.
    let line = command.join(" ".as_ref());
    let line = line.to_string_lossy();
    let mut from_codex = line.split_whitespace().skip_while(|word| !Path::new(word).ends_with("codex"));
    if from_codex.any(|word| word == "--trust") { resolve("$CODEX_HOME/config.toml") } else { None }
}
