//! A command that is stopped leaves the old state or the new, and succeeds when it is repeated.

use std::{os::unix::process::CommandExt, process::Stdio, time::Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{
    harness::{CommandOutput, FAIL, PASS, TestRepo, field_of_each, scaled},
    stored_formats::restore_fixture,
};

/// A command, and the stage that it starts from.
struct Scene {
    line: &'static str,
    stage: fn(&TestRepo),
}

fn edited(repo: &TestRepo) {
    repo.create_and_edit(
        "g",
        "--path src",
        "echo x >> src/a.txt; rm src/b.txt; for n in $(seq 12); do echo $n > src/$n; done; echo mine > .env",
    );
}

fn verified(repo: &TestRepo) {
    edited(repo);
    repo.approve("g");
}

fn behind(repo: &TestRepo) {
    verified(repo);
    repo.sh("sed -i 1itheirs src/a.txt; git commit -qam later");
}

fn landed(repo: &TestRepo) {
    verified(repo);
    repo.on_goal("g", "land").ok();
}

macro_rules! scenes {
    ($($name:ident: $line:literal from $stage:expr;)+) => {
        const SCENES: &[Scene] = &[$(Scene { line: $line, stage: $stage },)+];

        $(#[test]
        fn $name() {
            stop_at_each_step(&Scene { line: $line, stage: $stage });
        })+
    };
}

scenes! {
    create: "create --run r --goal g --brief ~/brief.md --path src" from |_| {};
    create_from_a_spare: "create --run r --goal h --brief ~/brief.md --path src" from |repo| {
        landed(repo);
        repo.on_goal("g", "clean").ok();
    };
    start: "start --run r --goal g --worker w" from |repo| drop(repo.create("g", "--path src --no-start").ok());
    plan: "plan --run r --file ~/plan.yaml" from |repo| drop(repo.write("plan.yaml", "goals: [{id: g, objective: a, paths: a}, {id: h, objective: b, paths: b}]"));
    scope: "scope --run r --goal g --add lib --reason why" from edited;
    transfer: "transfer --run r --goal g --to other" from edited;
    uat: "uat --run r --fix-now item" from edited;
    contract: "contract --run r --name shop --revision 1" from edited;
    review: "review --run r --goal g" from edited;
    verdict: "verdict --run r --goal g" from |repo| {
        edited(repo);
        repo.review_with_verdict("g", FAIL);
    };
    decide: "decide --run r --goal g --accept --reason why" from |repo| {
        edited(repo);
        repo.review_with_verdict("g", FAIL);
        repo.on_goal("g", "verdict").ok();
    };
    record: "record --run r --goal g --status verified --verification ok" from |repo| {
        edited(repo);
        repo.review_with_verdict("g", PASS);
    };
    verify: "verify --run r --goal g --clean" from |repo| {
        repo.create_and_edit("g", "--path src --verify true", "echo x >> src/a.txt");
        repo.on_goal("g", "review").ok();
    };
    rebase: "rebase --run r --goal g" from behind;
    land: "land --run r --goal g" from behind;
    clean: "clean --run r --goal g" from landed;
    clean_by_force: "clean --run r --goal g --force" from edited;
    restore: "status --run r" from |repo| {
        verified(repo);
        repo.sh("git clean -qffdx");
    };
    migrate: "status --run r" from |repo| restore_fixture(repo, "v1");
    repair: "doctor --repair" from |repo| {
        verified(repo);
        repo.sh("truncate -s 10 .scratch/work-packages/r/g/events.jsonl");
    };
    remove_run: "doctor --remove-run r" from |repo| {
        landed(repo);
        repo.on_goal("g", "clean").ok();
    };
    pool_fill: "pool fill 1" from |_| {};
}

/// The events on the record. The note that a rebase has begun is neither the old state nor the new.
fn events(repo: &TestRepo) -> Vec<String> {
    let reply = repo.wp("log --run r");
    if reply.exit != Some(0) {
        reply.refused(2, "unknown_run");
        return Vec::new();
    }
    let log = reply.ok();
    let mut events: Vec<_> = field_of_each(&log["events"], "event")
        .into_iter()
        .filter(|event| *event != "rebase-began")
        .map(str::to_owned)
        .collect();
    // Each run of the tests is an event of its own.
    events.dedup_by(|a, b| a == b && a == "tested");
    events
}

/// What the user has: the target, the checkouts' contents, and all the work that was put aside.
const POSSESSIONS: &str = r#"
git log --format='%T %s' main; git status --porcelain; git branch --format='%(refname)'; git worktree list | wc -l
for w in ~/repo.worktrees/r/*/; do test ! -d $w || (cd $w; git status --porcelain; cat src/*); done
git for-each-ref --format='%(tree)' refs/work-package-saved | sort -u
find .git/work-package -name .env | xargs -r cat | sort -u
"#;

/// What comes of a scene that nothing stops.
struct Course {
    old: Vec<String>,
    new: Vec<String>,
    possessions: String,
    time: std::time::Duration,
}

impl Scene {
    fn staged(&self) -> TestRepo {
        let repo = TestRepo::new();
        (self.stage)(&repo);
        repo
    }

    fn course(&self) -> Course {
        let repo = self.staged();
        let (old, started) = (events(&repo), Instant::now());
        repo.wp(self.line).ok();
        Course { time: started.elapsed(), old, new: events(&repo), possessions: repo.sh(POSSESSIONS) }
    }

    /// Checks a repository in which the command was stopped. With `look` the state is read first,
    /// which finishes an interrupted change; otherwise the repeat has to.
    fn assert_recovers(&self, repo: &TestRepo, course: &Course, look: bool, how: &str) {
        println!("`{}` stopped by {how}", self.line);
        if look {
            let between = events(repo);
            assert!(between == course.old || between == course.new, "{between:?}");
        }
        repo.wp(self.line).ok();
        assert_eq!(events(repo), course.new);
        repo.assert_healthy();
        // This also clears away a pristine checkout that was in use.
        repo.wp("doctor --repair").ok();
        assert_eq!(repo.sh(POSSESSIONS), course.possessions);
    }
}

fn stop_at_each_step(scene: &Scene) {
    let (course, mut stops) = (scene.course(), 0);
    let stride = scaled(5, 1);
    for (fault, first) in [("kill", 1), ("full", scaled(3, 1))] {
        for step in (first..).step_by(stride) {
            let (repo, order) = (scene.staged(), format!("{fault}:{step}"));
            let output =
                repo.wp_command(&repo.main, scene.line).env("WORK_PACKAGE_FAIL", &order).output().unwrap();
            let reply = CommandOutput::new(order.clone(), output);
            // A full disk at a step that only makes a spare is no failure, so the kills say where the steps end.
            if reply.exit == Some(0) && (fault == "kill" || step > stops * stride) {
                break;
            }
            match fault {
                "kill" => {
                    assert_eq!(reply.exit, None, "{reply:?}");
                    stops += 1;
                }
                _ => assert!(reply.exit == Some(0) || reply.stderr.contains("No space left"), "{reply:?}"),
            }
            scene.assert_recovers(&repo, &course, step % 2 == 0, &order);
        }
    }
    assert!(stops > 0, "`{}` has no fail point", scene.line);
}

#[test]
fn killed_at_random_moments() {
    let mut rng = fastrand::Rng::with_seed(8);
    for scene in SCENES {
        let (course, mut kills) = (scene.course(), 0);
        while kills < scaled(1, 48) {
            let repo = scene.staged();
            let mut command = repo.wp_command(&repo.main, scene.line);
            let mut child =
                command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            let delay = course.time.mul_f64(rng.f64());
            std::thread::sleep(delay);
            // Every other kill takes the whole group, as a cancelled CI job does.
            if rng.bool() {
                child.kill().unwrap()
            } else {
                kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap_or(())
            }
            if child.wait().unwrap().code().is_none() {
                kills += 1;
                scene.assert_recovers(&repo, &course, rng.bool(), &format!("SIGKILL after {delay:?}"));
            }
        }
    }
}

#[test]
fn a_checkout_that_outlives_its_command_is_waited_for() {
    let repo = TestRepo::with_files("echo 'a.txt filter=slow' > .gitattributes");
    // The filter kills the command, which is its git's parent, and that git goes on.
    repo.write("slow", "mkdir ~/once && kill -9 $(cat ~/pid) && sleep 1 && touch ~/ended; cat");
    repo.sh("git config filter.slow.smudge 'sh ~/slow'");
    repo.sh("sh -c 'echo $$ > ~/pid; exec work-package create --run r --goal g --brief ~/brief.md --path src' >/dev/null 2>&1 || true");
    repo.create("g", "--path src").ok();
    assert!(repo.home.join("ended").exists());
}

#[test]
fn a_power_cut_that_leaves_a_lock_on_the_seal_blocks_nobody() {
    let repo = TestRepo::new();
    edited(&repo);
    repo.sh(
        "draft=.git/work-package/drafts/$(printf refs/work-package/seals/r | sha256sum | cut -c1-64)
             git rev-parse refs/work-package/seals/r > $draft; ln $draft .git/refs/work-package/seals/r.lock",
    );
    repo.on_goal("g", "review").ok();
}

#[test]
fn a_lock_that_another_process_made_on_the_seal_is_left_alone() {
    let repo = TestRepo::new();
    edited(&repo);
    repo.sh("git rev-parse HEAD > .git/refs/work-package/seals/r.lock; touch -d '1 minute ago' .git/refs/work-package/seals/r.lock");
    assert!(repo.on_goal("g", "review").refused(1, "git")["message"].as_str().unwrap().contains("r.lock"));
    repo.sh("rm .git/refs/work-package/seals/r.lock");
    repo.on_goal("g", "review").ok();
}

/// Each command first meets a disk with no room, and then gets a page more at a time until it succeeds.
const ON_A_FULL_DISK: &str = r#"
mkdir ~/disk; mount -t tmpfs -o size=16m tmpfs ~/disk; git clone -q ~/repo ~/disk/repo; cd ~/disk/repo
squeeze() {
  for pages in $(seq 0 200); do
    dd if=/dev/zero of=../ballast bs=4k 2>/dev/null || true
    truncate -s -$((pages * 4096)) ../ballast
    if work-package "$@" --run r --goal g >~/out 2>&1; then rm ../ballast; return; fi
    grep -qE '"code":"(io|git|bad_worktree)"' ~/out || break
    echo refused
  done
  cat ~/out >&2; exit 1
}
squeeze create --brief ~/brief.md --path src
echo x >> ../repo.worktrees/r/g/src/a.txt; echo mine > ../repo.worktrees/r/g/.env
squeeze review
squeeze verdict --spec pass --quality pass
squeeze record --status verified --verification ok
squeeze land
squeeze clean
test "$(git rev-list --count main; tail -n1 src/a.txt; git status --porcelain; cat .git/work-package/rescued/r/g/*/.env | sort -u)" = $'2\nx\nmine'
git fsck --no-dangling; work-package doctor | grep -q '"healthy":true'
"#;

#[test]
#[ignore = "needs a mount namespace"]
fn a_disk_that_is_really_full() {
    let repo = TestRepo::new();
    repo.write("script", ON_A_FULL_DISK);
    let refusals = repo.sh("unshare --map-root-user --mount bash -eu ~/script").lines().count();
    println!("{refusals} refusals");
    assert!(refusals > 20);
}
