//! After any sequence of file and git operations, the scan agrees with a full rehash and with git.

use fastrand::Rng;

use crate::harness::{TestRepo, as_str, field_of_each, random_edit, scaled};

#[test]
fn the_scan_equals_a_rehash_and_git_and_its_patch_gives_the_tree() {
    let mut compared = 0;
    for seed in 0..scaled(6, 200) {
        // Touching the large file makes the scan write its stat cache again.
        let repo = TestRepo::with_files("seq 300000 > big");
        let mut rng = Rng::with_seed(seed);
        let worktree =
            repo.create_and_edit("g", "--path .", "echo x > marker; git add marker; git commit -qm x");
        let mut history = String::new();
        for _ in 0..6 {
            let script: String = (0..rng.usize(1..7)).map(|_| random_edit(&mut rng)).collect();
            history += &script;
            repo.sh_in(&worktree, &script);
            let frozen = repo.on_goal("g", "review").ok();
            assert_eq!(repo.on_goal("g", "review --rehash").ok(), frozen, "seed {seed}:\n{history}");
            // `git add -A` into a fresh index would skip the ignored files that the worker force-added.
            let added = repo.sh_in(&worktree, "git ls-files -ci --exclude-standard | while read -r f; do if test -f $f -o -L $f; then echo $f; fi; done");
            let base = as_str(&frozen["baseCommit"]);
            let patch = as_str(&frozen["patchPath"]);
            let expected = repo.tree_after(
                &worktree,
                base,
                &format!("git add -A; git add -f marker {}", added.replace('\n', " ")),
            );
            assert_eq!(frozen["tree"], expected, "seed {seed}:\n{history}");
            assert_eq!(
                repo.tree_after(&worktree, base, &format!("git apply --cached --whitespace=nowarn {patch}")),
                expected,
                "seed {seed}:\n{history}"
            );
            compared += 1;
        }
    }
    println!("{compared} states compared");
}

#[test]
fn whatever_git_sees_outside_the_scope_is_a_violation() {
    for seed in 1000..scaled(1006, 1200) {
        let repo = TestRepo::new();
        let mut rng = Rng::with_seed(seed);
        let script: String = (0..12).map(|_| random_edit(&mut rng)).collect();
        let worktree = repo.create_and_edit("g", "--path src", &format!("{script}echo x > stray"));
        let tree = repo.tree_after(&worktree, "main", "git add -A");
        let seen = repo.sh_in(
            &worktree,
            &format!(
                "for other in {tree} HEAD --cached; do git diff --name-only --no-renames main $other; done"
            ),
        );
        let error = repo.on_goal("g", "review").refused(3, "out_of_scope");
        let named = field_of_each(&error["violations"], "path");
        for path in seen.lines() {
            assert_eq!(named.contains(&path), !path.starts_with("src/"), "{path}, seed {seed}:\n{script}");
        }
    }
}
