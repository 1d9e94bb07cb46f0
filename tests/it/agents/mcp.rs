use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Stdio},
};

use clap::CommandFactory;
use serde_json::{Value, json};

use crate::harness::{BINARY, Reply, Sandbox, path, read, text, texts};

/// A client that speaks JSON-RPC by hand.
struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn start(sandbox: &Sandbox, dir: &Path, line: &str) -> Self {
        let mut server =
            sandbox.prepare(dir, line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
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
    let sandbox = Sandbox::new();
    let mut client = Client::start(&sandbox, &sandbox.main, "mcp");
    let goal = || json!({"run": "r", "goal": "g"});
    let create =
        json!({"run": "r", "goal": "g", "brief": "../brief.md", "paths": ["src", "dosc"], "base": null});
    let created = client.ok("create", create);
    assert!(text(&created["warnings"][0]).contains("did you mean `docs`"));
    let worktree = path(&created["worktreePath"]);
    sandbox.sh_in(worktree, "echo new >> src/a.txt; echo x >> lib/o.txt");
    let refusal = client.refused("review", goal(), "out_of_scope");
    assert_eq!(refusal, sandbox.on("g", "review").refused(3, "out_of_scope"));
    sandbox.sh_in(worktree, "git checkout -q lib");
    assert_eq!(client.ok("review", goal()), sandbox.on("g", "review").ok());
    assert!(text(&client.ok("diff", goal())["patch"]).contains("+new"));
    client.ok("verdict", json!({"run": "r", "goal": "g", "spec": "pass", "quality": "pass"}));
    client.ok("record", json!({"run": "r", "goal": "g", "status": "verified", "verification": "ran"}));
    assert!(read(path(&client.ok("page", goal())["pagePath"])).contains("a.txt"));
    client.refused("doctor", json!({"repair": true, "removeRun": "r"}), "usage");
    client.ok("land", goal());
    client.ok("clean", goal());
    client.close();
    assert_eq!((sandbox.sh("git show HEAD:src/a.txt | tail -1").as_str(), worktree.exists()), ("new", false));
}

#[test]
fn every_command_is_a_tool_with_its_flags() {
    let sandbox = Sandbox::new();
    let mut client = Client::start(&sandbox, &sandbox.main, "mcp");
    let (tools, cli) = (client.tools(), work_package::cli::Cli::command());
    let local = ["completions", "drive", "exec", "hook", "init", "man", "mcp"];
    let commands =
        cli.get_subcommands().filter(|command| !command.is_hide_set()).map(|command| command.get_name());
    let wanted: BTreeSet<_> = commands.filter(|name| !local.contains(name)).collect();
    assert_eq!(texts(&tools, "name").into_iter().collect::<BTreeSet<_>>(), wanted);
    let create = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "create").unwrap();
    assert_eq!(create["inputSchema"]["required"], json!(["brief"]));
    assert_eq!(create["inputSchema"]["properties"]["noStart"]["type"], "boolean");
    assert!(text(&create["description"]).contains("worktree"));
    for name in texts(&tools, "name") {
        assert_eq!(client.refused(name, json!({"gaol": "g"}), "usage")["argument"], "gaol");
    }
    client.close();
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = Sandbox::new();
    let mut client = Client::start(&sandbox, &sandbox.main, "mcp");
    for (tool, missing) in [("create", "brief"), ("plan", "file"), ("record", "status"), ("transfer", "to")] {
        assert_eq!(client.refused(tool, json!({"run": "r", "goal": "g"}), "usage")["argument"], missing);
    }
    for (arguments, named) in
        [(json!({"brief": "b", "paths": "src"}), "paths"), (json!({"brief": "b", "run": "../x"}), "../x")]
    {
        assert!(text(&client.refused("create", arguments, "usage")["message"]).contains(named));
    }
    client.close();
    let mut lost = Client::start(&sandbox, &sandbox.home, "mcp");
    lost.refused("status", json!({}), "no_repository");
    lost.close();
}

#[test]
fn a_worker_is_offered_only_its_own_part() {
    let sandbox = Sandbox::new();
    let worktree = sandbox.work("g", "--path src", "echo x >> src/a.txt");
    sandbox.work("h", "--path lib", "echo x >> lib/o.txt");
    let mut client = Client::start(&sandbox, &worktree, "mcp --role worker");
    let offered = ["status", "check", "diff", "log", "handoff", "comment", "verify", "heartbeat", "review"];
    assert_eq!(texts(&client.tools(), "name"), offered);
    for name in ["scope", "verdict", "record", "land"] {
        assert_eq!(client.request("tools/call", json!({"name": name}))["error"]["code"], -32602);
    }
    client.refused("review", json!({"allowSecret": ["src/a.txt"]}), "usage");
    client.refused("review", json!({"goal": "h"}), "usage");
    assert_eq!(client.ok("review", json!({}))["goalId"], "g");
    client.close();
    assert_eq!(sandbox.status("h")["status"], "in-progress");
}

#[test]
fn a_worker_whose_own_goal_cannot_be_read_may_change_no_other() {
    let sandbox = Sandbox::new();
    let other = sandbox.wp("create --run other --goal h --path lib --brief ~/brief.md").ok();
    sandbox.sh_in(path(&other["worktreePath"]), "echo x >> lib/o.txt");
    sandbox.create("g", "--path src --in-place").ok();
    let mut client = Client::start(&sandbox, &sandbox.main, "mcp --role worker");
    sandbox.sh("git update-ref refs/work-package/seals/r HEAD");
    client.call("review", json!({"run": "other", "goal": "h"}), true);
    client.close();
    assert_eq!(sandbox.wp("status --run other --goal h").ok()["goals"][0]["status"], "in-progress");
}

#[test]
fn a_slow_call_holds_up_no_other() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkfifo ~/gate");
    let worktree = sandbox.work("g", "--path src --verify 'cat ~/gate'", "echo x >> src/a.txt");
    sandbox.on("g", "review").ok();
    let mut client = Client::start(&sandbox, &worktree, "mcp");
    client
        .send(json!({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": {"name": "verify"}}));
    assert_eq!(client.ok("status", json!({}))["goals"][0]["goalId"], "g");
    sandbox.sh("echo go > ~/gate");
    assert_eq!(client.receive()["result"]["structuredContent"]["passed"], true);
    client.close();
}

#[test]
#[ignore = "needs python3 with mcp and jsonschema"]
fn the_python_sdk_takes_a_goal_to_its_landing() {
    let sandbox = Sandbox::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/agents/mcp_client.py");
    let output = sandbox.command("python3", &sandbox.main).args([client, BINARY]).output().unwrap();
    let landed = Reply::of("the Python client".into(), output).ok();
    assert_eq!(landed["commit"], sandbox.sh("git rev-parse HEAD"));
    assert_eq!(sandbox.sh("cat src/new.txt"), "from Python");
}
