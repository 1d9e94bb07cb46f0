//! `mcp`: the commands as Model Context Protocol tools.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Stdio},
};

use clap::CommandFactory;
use serde_json::{Value, json};

use crate::harness::{BINARY, CommandOutput, TestRepo, as_path, as_str, field_of_each, read};

/// A minimal MCP client. It writes JSON-RPC itself, so that it shares no code with the server.
struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn start(repo: &TestRepo, dir: &Path, line: &str) -> Self {
        let mut server =
            repo.wp_command(dir, line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { replies: BufReader::new(server.stdout.take().unwrap()), server };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(client.request("initialize", hello)["result"]["serverInfo"]["name"], "work-package");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params}));
        self.receive()
    }

    fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["result"]["tools"].take()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value, fails: bool) -> Value {
        let mut reply = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], fails, "{name}: {reply}");
        reply["result"]["structuredContent"].take()
    }

    #[track_caller]
    fn ok(&mut self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments, false)
    }

    #[track_caller]
    fn refused(&mut self, name: &str, arguments: Value, code: &str) -> Value {
        let error = self.call(name, arguments, true)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        error
    }

    fn close(mut self) {
        assert!(self.server.wait().unwrap().success());
    }
}

#[test]
fn a_goal_goes_from_create_to_clean() {
    let repo = TestRepo::new();
    let mut client = Client::start(&repo, &repo.main, "mcp");
    let goal = || json!({"run": "r", "goal": "g"});
    let create =
        json!({"run": "r", "goal": "g", "brief": "../brief.md", "paths": ["src", "dosc"], "base": null});
    let created = client.ok("create", create);
    assert!(as_str(&created["warnings"][0]).contains("did you mean `docs`"));
    let worktree = as_path(&created["worktreePath"]);
    repo.sh_in(worktree, "echo new >> src/a.txt; echo x >> lib/o.txt");
    let refusal = client.refused("review", goal(), "out_of_scope");
    assert_eq!(refusal, repo.on_goal("g", "review").refused(3, "out_of_scope"));
    repo.sh_in(worktree, "git checkout -q lib");
    assert_eq!(client.ok("review", goal()), repo.on_goal("g", "review").ok());
    assert!(as_str(&client.ok("diff", goal())["patch"]).contains("+new"));
    client.ok("verdict", json!({"run": "r", "goal": "g", "spec": "pass", "quality": "pass"}));
    client.ok("record", json!({"run": "r", "goal": "g", "status": "verified", "verification": "ran"}));
    assert!(read(as_path(&client.ok("page", goal())["pagePath"])).contains("a.txt"));
    client.refused("doctor", json!({"repair": true, "removeRun": "r"}), "usage");
    client.ok("land", goal());
    client.ok("clean", goal());
    client.close();
    assert_eq!(repo.sh("git show HEAD:src/a.txt | tail -1").as_str(), "new");
    assert!(!worktree.exists());
}

#[test]
fn every_command_is_a_tool_with_its_flags() {
    let repo = TestRepo::new();
    let mut client = Client::start(&repo, &repo.main, "mcp");
    let tools = client.tools();
    let cli = work_package::cli::Cli::command();
    let local = ["completions", "drive", "exec", "hook", "init", "man", "mcp"];
    let commands =
        cli.get_subcommands().filter(|command| !command.is_hide_set()).map(|command| command.get_name());
    let expected: BTreeSet<_> = commands.filter(|name| !local.contains(name)).collect();
    assert_eq!(field_of_each(&tools, "name").into_iter().collect::<BTreeSet<_>>(), expected);
    let create = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "create").unwrap();
    assert_eq!(create["inputSchema"]["required"], json!(["brief"]));
    assert_eq!(create["inputSchema"]["properties"]["noStart"]["type"], "boolean");
    assert!(as_str(&create["description"]).contains("worktree"));
    for name in field_of_each(&tools, "name") {
        assert_eq!(client.refused(name, json!({"gaol": "g"}), "usage")["argument"], "gaol");
    }
    client.close();
}

#[test]
fn bad_arguments_are_named() {
    let repo = TestRepo::new();
    let mut client = Client::start(&repo, &repo.main, "mcp");
    for (tool, missing) in [("create", "brief"), ("plan", "file"), ("record", "status"), ("transfer", "to")] {
        assert_eq!(client.refused(tool, json!({"run": "r", "goal": "g"}), "usage")["argument"], missing);
    }
    for (arguments, named) in
        [(json!({"brief": "b", "paths": "src"}), "paths"), (json!({"brief": "b", "run": "../x"}), "../x")]
    {
        assert!(as_str(&client.refused("create", arguments, "usage")["message"]).contains(named));
    }
    client.close();
    let mut lost = Client::start(&repo, &repo.home, "mcp");
    lost.refused("status", json!({}), "no_repository");
    lost.close();
}

#[test]
fn a_worker_is_offered_only_the_workers_tools() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "echo x >> src/a.txt");
    repo.create_and_edit("h", "--path lib", "echo x >> lib/o.txt");
    let mut client = Client::start(&repo, &worktree, "mcp --role worker");
    let offered = ["status", "check", "diff", "log", "handoff", "comment", "verify", "heartbeat", "review"];
    assert_eq!(field_of_each(&client.tools(), "name"), offered);
    for name in ["scope", "verdict", "record", "land"] {
        assert_eq!(client.request("tools/call", json!({"name": name}))["error"]["code"], -32602);
    }
    client.refused("review", json!({"allowSecret": ["src/a.txt"]}), "usage");
    client.refused("review", json!({"goal": "h"}), "usage");
    assert_eq!(client.ok("review", json!({}))["goalId"], "g");
    client.close();
    assert_eq!(repo.goal_status("h")["status"], "in-progress");
}

#[test]
fn a_worker_whose_own_goal_cannot_be_read_may_change_no_other() {
    let repo = TestRepo::new();
    let other = repo.wp("create --run other --goal h --path lib --brief ~/brief.md").ok();
    repo.sh_in(as_path(&other["worktreePath"]), "echo x >> lib/o.txt");
    repo.create("g", "--path src --in-place").ok();
    let mut client = Client::start(&repo, &repo.main, "mcp --role worker");
    repo.sh("git update-ref refs/work-package/seals/r HEAD");
    client.call("review", json!({"run": "other", "goal": "h"}), true);
    client.close();
    assert_eq!(repo.wp("status --run other --goal h").ok()["goals"][0]["status"], "in-progress");
}

#[test]
fn a_slow_call_holds_up_no_other() {
    let repo = TestRepo::new();
    repo.sh("mkfifo ~/gate");
    let worktree = repo.create_and_edit("g", "--path src --verify 'cat ~/gate'", "echo x >> src/a.txt");
    repo.on_goal("g", "review").ok();
    let mut client = Client::start(&repo, &worktree, "mcp");
    client
        .send(json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": {"name": "verify"}}));
    assert_eq!(client.ok("status", json!({}))["goals"][0]["goalId"], "g");
    repo.sh("echo go > ~/gate");
    assert_eq!(client.receive()["result"]["structuredContent"]["passed"], true);
    client.close();
}

#[test]
#[ignore = "needs python3 with mcp and jsonschema"]
fn the_python_sdk_takes_a_goal_to_its_landing() {
    let repo = TestRepo::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/agents/mcp_client.py");
    let output = repo.command("python3", &repo.main).args([client, BINARY]).output().unwrap();
    let landed = CommandOutput::new("the Python client".into(), output).ok();
    assert_eq!(landed["commit"], repo.sh("git rev-parse HEAD"));
    assert_eq!(repo.sh("cat src/new.txt"), "from Python");
}

#[test]
fn the_schemas_and_hints_are_those_that_gemini_and_codex_accept() {
    let repo = TestRepo::new();
    let mut client = Client::start(&repo, &repo.main, "mcp");
    let tools = client.tools();
    client.close();
    for keyword in [r#""const":"#, r#""oneOf":"#, r#""type":["#, r#""format":"#, r#""$ref":"#] {
        assert!(!tools.to_string().contains(keyword), "{keyword}");
    }
    let with_hint = |hint: &str| {
        let matching = tools.as_array().unwrap().iter().filter(|tool| tool["annotations"][hint] != false);
        matching.map(|tool| as_str(&tool["name"])).collect::<Vec<_>>()
    };
    assert_eq!(with_hint("destructiveHint"), ["land", "clean", "rebase", "pool", "doctor", "page"]);
    assert_eq!(with_hint("openWorldHint"), [""; 0]);
    let record = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "record").unwrap();
    assert_eq!(record["inputSchema"]["properties"]["backend"]["enum"], json!(["real", "mock"]));
    assert!(!record["inputSchema"].to_string().contains("null"), "{record}");
}

#[test]
#[ignore = "needs python3 with jsonschema"]
fn the_result_of_every_tool_fits_its_output_schema() {
    let repo = TestRepo::with_planned_goal();
    repo.create_and_edit("g", "--path src --verify true", "echo x >> src/a.txt");
    let mut client = Client::start(&repo, &repo.main, "mcp");
    let tools = client.tools();
    let on_goal = |mut arguments: Value| {
        arguments["run"] = "r".into();
        arguments["goal"] = "g".into();
        arguments
    };
    let finding = json!({"severity": "MINOR", "path": "src/a.txt", "line": 1, "text": "Odd."});
    let contract =
        json!({"run": "r", "name": "C", "revision": "1", "readiness": "DRAFT", "baseline": "VALIDATED"});
    let calls = [
        ("plan", json!({"run": "r", "file": "../plan.yaml"})),
        ("create", json!({"run": "r", "goal": "h", "brief": "../brief.md", "paths": ["lib"]})),
        ("next", json!({"run": "r"})),
        ("start", json!({"run": "r", "goal": "a"})),
        ("transfer", on_goal(json!({"to": "ada"}))),
        ("heartbeat", on_goal(json!({}))),
        ("handoff", on_goal(json!({}))),
        ("scope", on_goal(json!({"add": ["docs"], "reason": "why"}))),
        ("comment", on_goal(json!({"text": "Hello."}))),
        ("check", on_goal(json!({}))),
        ("rebase", on_goal(json!({}))),
        ("review", on_goal(json!({}))),
        ("diff", on_goal(json!({}))),
        ("diff", on_goal(json!({"stat": true}))),
        ("verify", on_goal(json!({}))),
        ("verdict", on_goal(json!({"spec": "pass", "quality": "pass", "findings": [finding]}))),
        ("decide", on_goal(json!({"rounds": 1, "reason": "why"}))),
        ("record", json!({"run": "r", "status": "ready"})),
        ("record", json!({"run": "r", "goal": "a", "status": "blocked", "reason": "why"})),
        ("contract", contract),
        ("uat", json!({"run": "r", "defer": ["Later."]})),
        ("status", json!({})),
        ("status", json!({"run": "r"})),
        ("record", on_goal(json!({"status": "verified"}))),
        ("land", on_goal(json!({}))),
        ("clean", on_goal(json!({}))),
        ("log", json!({"run": "r"})),
        ("page", json!({"run": "r"})),
        ("pool", json!({})),
        ("doctor", json!({})),
    ];
    let mut results: Vec<_> =
        calls.iter().map(|(name, arguments)| (*name, client.ok(name, arguments.clone()))).collect();
    results.push(("status", client.call("status", json!({"run": "r", "requireComplete": true}), true)));
    client.close();

    let mut pairs = Vec::new();
    for tool in tools.as_array().unwrap() {
        let schema = &tool["outputSchema"];
        let own: Vec<_> = results.iter().filter(|(name, _)| tool["name"] == *name).collect();
        assert!(!own.is_empty(), "{} was not called", tool["name"]);
        for (name, result) in own {
            let undeclared =
                result.as_object().unwrap().keys().find(|key| schema["properties"][key].is_null());
            assert_eq!(undeclared, None, "{name}");
            pairs.push(json!([result, schema]));
        }
    }
    repo.write("pairs.json", json!(pairs).to_string());
    repo.sh("python3 -c 'import json, jsonschema, sys; [jsonschema.validate(*p) for p in json.load(sys.stdin)]' < ~/pairs.json");
}

#[test]
fn inside_a_goal_only_the_tools_that_work_there_are_offered() {
    let mut repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "true");
    let offered = |repo: &TestRepo, line: &str| {
        let mut client = Client::start(repo, &worktree, line);
        let names = field_of_each(&client.tools(), "name").join(" ");
        client.close();
        names
    };
    assert_eq!(offered(&repo, "mcp"), "status check diff log handoff comment verify heartbeat review");
    assert!(offered(&repo, "mcp --role scheduler").contains("land"));
    repo.set_env("WORK_PACKAGE_CONFINED", 1);
    assert_eq!(offered(&repo, "mcp"), "status check diff log handoff");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_server_in_the_sandbox_knows_that_without_our_variables() {
    let repo = TestRepo::new();
    let worktree = repo.create_and_edit("g", "--path src", "true");
    let mut client =
        Client::start(&repo, &worktree, &format!("exec -- env -i PATH=/usr/bin:/bin {BINARY} mcp"));
    assert_eq!(field_of_each(&client.tools(), "name"), ["status", "check", "diff", "log", "handoff"]);
    client.close();
}
