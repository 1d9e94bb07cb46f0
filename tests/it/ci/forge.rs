//! A repository with a pull request, as a forge keeps it.

use std::path::PathBuf;

use crate::harness::Sandbox;

/// The scope in `scope.json` is `src`. The branch `topic` has an edit in scope and then what
/// `script` does. Since it branched, `main` has changed `lib` twice, and once more after
/// `refs/pull/1/merge` was made.
pub fn pull_request(script: &str) -> Sandbox {
    let forge = Sandbox::with(r#"echo '["src"]' > scope.json"#);
    forge.sh(&format!(
        "git switch -qc topic; echo more >> src/a.txt; git commit -qam first
        {script}
        git add -A; git commit -q --allow-empty -m second
        git switch -q main
        for n in 1 2; do echo $n >> lib/o.txt; git commit -qam $n; done
        git switch -q --detach; git merge -q --no-ff --no-edit topic; git update-ref refs/pull/1/merge HEAD
        git switch -q main; echo 3 >> lib/o.txt; git commit -qam 3"
    ));
    forge
}

/// A job's checkout in `~/job`: `reference` on a detached HEAD, and every branch under `origin/`.
pub fn checkout(forge: &Sandbox, reference: &str, flags: &str) -> PathBuf {
    forge.sh(&format!(
        r#"rm -rf ~/job; git init -q ~/job; cd ~/job; git remote add origin "file://$HOME/repo"
        git fetch -q {flags} origin '+refs/heads/*:refs/remotes/origin/*' '+{reference}:refs/job'
        git checkout -q --detach refs/job"#
    ));
    forge.home.join("job")
}
