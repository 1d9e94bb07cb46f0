//! A plan of three goals, taken to its end by hand and by `drive`.

use super::{Transcript, sample_repo};
use crate::harness::APPROVING_REVIEWER;

const PLAN: &str = "
goals:
  - {id: schema, objective: Write the schema., paths: [schema], verify: [test -s schema]}
  - {id: guide, objective: Write the guide., paths: [guide]}
  - {id: api, objective: Write the API., paths: [api], after: [schema], verify: [test -s api]}
";

#[test]
fn plan_run_by_hand() {
    let repo = sample_repo();
    repo.write("plan.yaml", PLAN);
    let mut transcript = Transcript::new(&repo);
    transcript.show("plan --run r --file ~/plan.yaml --dry-run");
    transcript.show("plan --run r --file ~/plan.yaml");
    transcript.show("next --run r");
    transcript.show("start --run r --goal api");
    transcript.show("status --run r --require-complete");

    for id in ["schema", "guide", "api"] {
        repo.start_and_approve(id);
    }
    transcript.note("Each goal is started, edited, reviewed and verified.");
    transcript.show("status --run r");
    transcript.show("verify --run r");
    transcript.show("land --run r");
    transcript.show("clean --run r");
    transcript.show("next --run r");
    transcript.show("status --run r --require-complete");
    transcript.assert_snapshot("plan_run_by_hand");
}

#[test]
fn plan_run_by_drive() {
    let repo = sample_repo();
    repo.import_plan(PLAN, "").ok();
    repo.write("worker.sh", "echo work > $WORK_PACKAGE_GOAL");
    repo.write("reviewer.sh", APPROVING_REVIEWER);
    let mut transcript = Transcript::new(&repo);
    // With one job, the progress lines come in a fixed order.
    transcript.show(
        "drive --run r --jobs 1 --no-sandbox --land --worker 'sh ~/worker.sh' --reviewer 'sh ~/reviewer.sh'",
    );
    transcript.assert_snapshot("plan_run_by_drive");
}

#[test]
fn plan_whose_worker_fails() {
    let repo = sample_repo();
    repo.import_plan(PLAN, "").ok();
    let mut transcript = Transcript::new(&repo);
    transcript.show("drive --run r --jobs 1 --no-sandbox --backoff 10ms --worker 'exit 3' --reviewer true");
    transcript.assert_snapshot("plan_whose_worker_fails");
}

#[test]
fn plan_with_a_contract_and_user_testing() {
    let repo = sample_repo();
    let plan = "goals: [{id: cart, objective: Show the cart., paths: [cart], \
                uiDeliveryRole: FIRST_VERTICAL_SLICE, contractRefs: SHOP@1}]";
    repo.import_plan(plan, "").ok();
    let mut transcript = Transcript::new(&repo);
    transcript.show("next --run r");
    transcript.show("contract --run r --name SHOP --revision 1 --readiness READY_FOR_SLICE");
    transcript.show("contract --run r");
    transcript.show("uat --run r");
    transcript.show("uat --run r --fix-now 'The total is wrong' --defer 'Add a dark theme'");
    transcript.show("status --run r");
    transcript.show("uat --run r --resolve U1 --reason Fixed --followup");
    transcript.show("log --run r");
    transcript.assert_snapshot("plan_with_a_contract_and_user_testing");
}
