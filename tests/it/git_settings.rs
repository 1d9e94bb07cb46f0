//! Settings that git interprets in a special way, where the tool has to behave as git does.

use crate::harness::{BINARY, TestRepo, as_str};

fn assert_a_goal_lands(repo: &TestRepo) {
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.on_goal("g", "land").ok();
    assert_eq!(repo.sh("git status --porcelain; tail -1 src/a.txt"), "x");
}

#[test]
#[ignore = "needs root or sudo"]
fn another_users_checkout_is_refused_or_followed_as_safe_directory_says() {
    let repo = TestRepo::new();
    let sudo = "$(test $(id -u) = 0 || echo sudo)";
    repo.sh(&format!("chmod -R a+rwX .; {sudo} chown -R 65534 ."));
    assert!(as_str(&repo.create("g", "--path src").refused(1, "git")["hint"]).contains("safe.directory"));
    repo.sh("git config --global safe.directory $PWD");
    assert_a_goal_lands(&repo);
}

#[test]
fn hooks_in_the_configuration_do_not_run() {
    let repo = TestRepo::new();
    repo.sh(r#"for event in reference-transaction post-index-change post-checkout; do
        git config hook.my-$event.event $event; git config hook.my-$event.command 'test -z "$GIT_OPTIONAL_LOCKS" || touch ~/ran; :'
    done"#);
    assert_a_goal_lands(&repo);
    assert!(!repo.home.join("ran").exists());
}

#[test]
fn a_conditional_include_matches_the_path_as_it_was_typed() {
    let mut repo = TestRepo::new();
    repo.sh(r"ln -s ~ ~/job; printf '[user]\nemail=me@work.invalid\n' > ~/job.inc
              git config --global 'includeIf.gitdir:~/job/.path' ~/job.inc");
    repo.main = repo.home.join("job/repo");
    repo.set_env("PWD", repo.main.display().to_string());
    assert_a_goal_lands(&repo);
    assert_eq!(repo.sh("git log -1 --format=%ae"), "me@work.invalid");
}

#[test]
#[ignore = "needs script, of util-linux"]
fn git_can_ask_for_a_password_on_the_terminal() {
    let repo = TestRepo::with_files("echo 'a.txt filter=asks' > .gitattributes");
    repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.approve("g");
    repo.sh("git config filter.asks.smudge 'read answer < /dev/tty; echo $answer > ~/answer; cat'");
    let land =
        format!("echo typed | timeout 20 script -qec '{BINARY} land --run r --goal g' /dev/null > /dev/null");
    assert_eq!(repo.sh(&format!("{land}; cat ~/answer")), "typed");
}
