//! A command that reports success has synced what it wrote.

use crate::harness::{TestRepo, read};

/// The files that hold state. A worktree's own are git's and the worker's, and scan records are a cache.
const STATE: &str = r#"find "$PWD"/.scratch "$PWD"/.git/{objects,refs,work-package/kept,work-package/rescued} -type f -printf '%p %i\n' 2>/dev/null || true"#;

#[test]
#[ignore = "needs strace"]
fn every_new_file_of_state_and_its_directory_are_synced() {
    let repo = TestRepo::new();
    let work = "cd ~/repo.worktrees/r/g; echo x >> src/a.txt; printf 'a\\r\\n' > src/crlf; for n in $(seq 12); do echo $n > src/$n; done; echo x > .env";
    for (line, then) in [
        ("create --brief ~/brief.md --path src --verify true", work),
        ("review", ""),
        ("verdict --spec pass --quality pass", ""),
        ("record --status verified", "sed -i 1ix src/a.txt; git commit -qam later"),
        ("land", "echo late > ~/repo.worktrees/r/g/late"),
        ("clean --force", ""),
    ] {
        let before = repo.sh(STATE);
        repo.sh(&format!("strace -f -y -e trace=fsync -o ~/trace work-package {line} --run r --goal g"));
        let (trace, after) = (read(repo.home.join("trace")), repo.sh(STATE));
        let synced = |path: &str| trace.contains(&format!("<{path}>"));
        let written: Vec<_> = after
            .lines()
            .filter(|file| !before.lines().any(|old| old == *file))
            .filter_map(|file| Some(file.rsplit_once(' ')?.0))
            .collect();
        assert!(written.len() > 3, "{line}");
        for file in written {
            // A pack is synced under the name that it has until it is whole.
            assert!(
                synced(file) || (file.contains("/pack-") && trace.matches("/tmp_pack_").count() >= 2),
                "{line}: {file}"
            );
            assert!(synced(file.rsplit_once('/').unwrap().0), "{line}: the directory of {file}");
        }
        repo.sh(then);
    }
}
