//! What a confined command can reach of the user's home directory and logins.
//! All credentials here are made up.

use serde_json::json;

use crate::harness::{TestRepo, as_str, fake_token};

fn with_started_goal() -> TestRepo {
    let repo = TestRepo::new();
    repo.create("g", "--path src").ok();
    repo
}

/// Tries to write each of `paths` as a confined worker, and returns those that worked. The paths are
/// separated by spaces, and are relative to the home directory.
fn writable_among(repo: &TestRepo, paths: &str) -> String {
    let script = format!("cd; for file in {paths}; do if touch $file 2>/dev/null; then echo $file; fi; done");
    repo.exec_ok("", &script).stdout_text().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_home_directory_is_read_only_apart_from_hosts_state_and_caches() {
    let repo = with_started_goal();
    repo.sh("cd; touch .bashrc .claude.json; mkdir -p bin .claude .codex .npm .cargo/bin .cargo/registry go/pkg/mod");
    let read_only = ".bashrc new bin/x .claude.json .claude/settings.json .claude/plugins/x .codex/config.toml \
                .codex/hooks.json .cargo/bin/x .cargo/config.toml";
    assert_eq!(writable_among(&repo, read_only), "");
    let open = ".claude/history .codex/auth.json .cache/x .npm/x .cargo/registry/x go/pkg/mod/x";
    assert_eq!(writable_among(&repo, open), open);
    assert!(!repo.home.join(".hex").exists(), "a cache was made for a program that is not installed");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_hosts_settings_can_be_replaced_only_when_the_user_asks_for_that() {
    let repo = with_started_goal();
    repo.sh("mkdir ~/.codex");
    let replace = "cd ~/.codex; echo x > new; mv new config.toml";
    assert_ne!(repo.exec("", &format!(": codex exec; {replace}")).exit, Some(0));
    repo.exec_ok("", &format!(": /bin/codex exec --trust -; {replace}; ! touch hooks.json"));
    repo.exec_ok("--writable ~/.codex", &format!("{replace}; touch hooks.json"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_cache_variable_is_followed_and_cannot_open_the_whole_home_directory() {
    let mut repo = with_started_goal();
    repo.sh("mkdir ~/elsewhere");
    let home = repo.home.display().to_string();
    repo.set_env("GOMODCACHE", format!("{home}/elsewhere"));
    repo.set_env("XDG_CACHE_HOME", &home);
    assert_eq!(writable_among(&repo, "elsewhere/x new"), "elsewhere/x");
}

#[test]
#[ignore = "needs bubblewrap"]
fn logins_are_hidden_and_the_settings_beside_them_stay() {
    let mut repo = with_started_goal();
    repo.sh(
        r#"for file in .ssh/id .aws/credentials .config/gh/hosts.yml .netrc .git-credentials .cargo/credentials.toml agent store; do
               mkdir -p "$(dirname ~/$file)"; echo hunter2 > ~/$file
           done
           printf 'fund=false\n//registry.invalid/:_authToken=hunter2\n' > ~/.npmrc
           git config --global credential.helper 'store --file ~/store'
           git config --global url.https://hunter2@forge.invalid/.insteadOf forge:
           git config --global alias.odd '!echo "a\b" # ;'
           git config http.https://forge.invalid/.extraHeader 'Authorization: hunter2'
           git remote add origin https://me:hunter2@forge.invalid/x"#,
    );
    let agent = repo.home.join("agent").display().to_string();
    repo.set_env("GITHUB_TOKEN", "hunter2");
    repo.set_env("AWS_SECRET_ACCESS_KEY", "hunter2");
    repo.set_env("ODD", fake_token());
    repo.set_env("SSH_AUTH_SOCK", &agent);
    repo.set_env("PIP_INDEX_URL", "https://me:hunter2@index.invalid");
    repo.set_env("GIT_CONFIG_COUNT", "1");
    repo.set_env("GIT_CONFIG_KEY_0", "http.extraHeader");
    repo.set_env("GIT_CONFIG_VALUE_0", "hunter2");
    let script = "env; cat /proc/1/environ; git config --list; grep -rs hunter2 ~ || true; cat ~/.npmrc";
    for role in ["", "--role reviewer"] {
        let seen = repo.exec_ok(role, script).stdout_text();
        for hidden in ["hunter2", "credential.helper", "SSH_AUTH_SOCK", "ODD="] {
            assert!(!seen.contains(hidden), "{hidden} in {seen}");
        }
        for kept in [
            "fund=false",
            "user.name=Test",
            "=https://forge.invalid/x",
            r#"alias.odd=!echo "a\b" # ;"#,
            "=https://index.invalid",
        ] {
            assert!(seen.contains(kept), "no {kept} in {seen}");
        }
        if role.is_empty() {
            repo.exec_ok("", "echo x >> src/a.txt");
            repo.on_goal("g", "review").ok();
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_variable_with_a_token_beside_a_url_login_is_removed() {
    let mut repo = with_started_goal();
    let token = fake_token();
    repo.set_env("BESIDE_LOGIN", format!("https://me:hunter2@index.invalid/?t={token}"));
    repo.set_env("AS_LOGIN", format!("https://{token}@index.invalid/"));
    let seen = repo.exec_ok("", "echo ${BESIDE_LOGIN-unset} $AS_LOGIN").stdout_text();
    assert_eq!(seen, "unset https://index.invalid/\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_token_under_a_harmless_key_or_in_a_comment_is_hidden() {
    let repo = with_started_goal();
    let token = fake_token();
    repo.sh(&format!(
        "printf 'fund=false\\nnote={token}\\n' > ~/.npmrc; echo '# was {token}' >> ~/.gitconfig
         git config alias.api '!curl -H {token}'; git config alias.st status"
    ));
    let seen = repo.exec_ok("", "cat ~/.npmrc ~/.gitconfig; git config --list").stdout_text();
    assert!(seen.contains("fund=false") && seen.contains("alias.st=status"), "{seen}");
    assert!(!seen.contains(&token), "{seen}");
}

/// Passes git a setting through the environment, between two harmless ones. Checks that a confined git
/// still works and sees those two, and that it sees neither the setting nor the token in it.
fn assert_git_setting_is_hidden(key: &str, value: &str) {
    let mut repo = with_started_goal();
    repo.set_env("GIT_CONFIG_COUNT", "3");
    let settings = [("demo.first", "1"), (key, value), ("demo.last", "https://me:hunter2@forge.invalid/")];
    for (number, (key, value)) in settings.into_iter().enumerate() {
        repo.set_env(&format!("GIT_CONFIG_KEY_{number}"), key);
        repo.set_env(&format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    let seen = repo.exec_ok("", "git config --get-regexp '^demo[.]'").stdout_text();
    assert_eq!(seen, "demo.first 1\ndemo.last https://forge.invalid/\n");
    assert!(!repo.exec_ok("", "env").stdout_text().contains(&fake_token()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_git_setting_with_a_token_in_its_value_is_hidden_and_git_still_works() {
    assert_git_setting_is_hidden("demo.note", &fake_token());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_git_setting_with_a_token_beside_a_url_login_is_hidden() {
    assert_git_setting_is_hidden("demo.url", &format!("https://me:pw@forge.invalid/?t={}", fake_token()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_git_setting_with_a_token_in_its_key_is_hidden() {
    assert_git_setting_is_hidden(&format!("demo.{}.note", fake_token()), "harmless");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_model_providers_key_stays() {
    let mut repo = with_started_goal();
    repo.write(".codex/config.toml", "[model_providers.own]\nenv_key = \"OWN_KEY\"\n");
    repo.write(".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
    repo.write(".aws/credentials", "d");
    repo.set_env("ANTHROPIC_API_KEY", "a");
    repo.set_env("OWN_KEY", "b");
    repo.set_env("AWS_SESSION_TOKEN", "c");
    repo.set_env("OTHER_KEY", "x");
    let script =
        "printf %s $ANTHROPIC_API_KEY $OWN_KEY $AWS_SESSION_TOKEN $OTHER_KEY; cat ~/.aws/credentials";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "abcd");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_configuration_opens_a_directory_and_lets_a_credential_through_once_it_is_approved() {
    let mut repo = with_started_goal();
    repo.sh("mkdir ~/.ssh; echo hosts > ~/.ssh/known_hosts; echo key > ~/.ssh/id; echo '_authToken=${NPM_TOKEN}' > ~/.npmrc");
    repo.set_env("NPM_TOKEN", "npm");
    repo.set_env("GITHUB_TOKEN", "forge");
    repo.configure(json!({"writable": ["~/data"], "passThrough": ["NPM_TOKEN", "~/.ssh/known_hosts"]}));
    assert!(as_str(&repo.exec("", "true").refused(4, "untrusted")["message"]).contains("writable: ~/data"));
    repo.wp("init --trust").ok();
    let script = "touch ~/data/x; echo $NPM_TOKEN $GITHUB_TOKEN; cat ~/.ssh/* ~/.npmrc";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "npm\nhosts\n_authToken=${NPM_TOKEN}\n");
    assert!(repo.home.join("data/x").exists());

    repo.configure(json!({"passThrough": [".npmrc"]}));
    assert!(as_str(&repo.wp("init --trust").json()["error"]["message"]).contains("passThrough"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_push_fails_even_to_a_writable_path_but_not_from_a_test_suites_own_repository() {
    let repo = with_started_goal();
    repo.sh(
        "git init -q --bare ~/.cache/origin; git remote add origin ~/.cache/origin; git remote add two ~/nowhere
         git config remote.two.pushurl ~/.cache/origin; git config --global url.$HOME/.cache/.pushInsteadOf $HOME/.cache/",
    );
    for remote in ["origin", "two", "~/.cache/origin", "file://$HOME/.cache/origin"] {
        let output = repo.exec("", &format!("git push {remote} HEAD:refs/heads/main"));
        assert!(output.exit != Some(0), "{remote}: {}", output.stderr);
        assert!(output.stderr.contains("push is turned off"), "{remote}: {}", output.stderr);
    }
    assert_eq!(repo.sh("git -C ~/.cache/origin for-each-ref"), "");
    repo.exec_ok(
        "",
        "git clone -q . ~/.cache/own; git -C ~/.cache/own push -q ~/.cache/origin HEAD:refs/heads/own",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn signing_and_automatic_maintenance_are_off() {
    let repo = with_started_goal();
    repo.sh("git config --global commit.gpgSign true; git config gpg.program false; git config gc.auto 1");
    let script = "git commit -q --allow-empty -m one; git config gc.auto; git config maintenance.auto";
    assert_eq!(repo.exec_ok("", script).stdout_text(), "0\nfalse\n");
}
