//! `completions`: the script for each shell.

use crate::harness::TestRepo;

#[test]
fn bash_completes_commands_flags_and_values() {
    let repo = TestRepo::empty();
    let complete = |words: &str| {
        repo.sh(&format!(
            r#"set +u; eval "$(work-package completions bash)"
            COMP_WORDS=(work-package {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            function=$(complete -p work-package | sed 's/.*-F \([^ ]*\).*/\1/')
            $function work-package "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[*]}}""#
        ))
    };
    assert_eq!(complete("revi"), "review");
    assert_eq!(complete("check --sc"), "--scope-digest");
    assert_eq!(complete("record --status ver"), "verified");
}

#[test]
fn the_other_shells_have_a_script_and_a_closed_pipe_is_no_failure() {
    let repo = TestRepo::empty();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(repo.sh(&format!("work-package completions {shell}")).contains("scope-digest"));
    }
    repo.sh("set -o pipefail; work-package completions zsh | true");
    repo.wp("completions dos").refused(2, "usage");
}
