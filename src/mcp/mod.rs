//! Serves the operations as Model Context Protocol tools, over stdio. All decisions are made in the
//! operations.

mod catalogue;
mod schema;
mod tool;

use std::{
    fmt::Display,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::{Value, json};

use self::tool::Tool;
use crate::{
    Code, Error, Progress, Result,
    model::event::AgentRole,
    ops::{Context, Options},
};

pub use self::catalogue::Audience;

const INSTRUCTIONS: &str = "Each tool is the work-package command of the same name, and its arguments are that \
    command's flags in camelCase. `status` gives each goal's next step. A refusal has error.code, error.message, \
    and the way out in error.hint. Pass agents the paths in a result, not the files' contents.";

/// Serves the repository that contains `dir`, until the client closes stdin.
///
/// `audience` is the one that the user has asked for, and `role` the one that `exec` has given the client.
pub fn serve(
    dir: PathBuf,
    options: Options,
    audience: Option<Audience>,
    role: Option<AgentRole>,
) -> Result<()> {
    let tools = catalogue::tools_for(&dir, &options, audience, role);
    let server = McpServer { tools: tools.into_iter().map(Arc::new).collect(), dir, options };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(session_error)?;
    // Dropping the runtime waits for the operations that are still running, so none is cut short.
    runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => {
                running.waiting().await.map_err(session_error)?;
                Ok(())
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(session_error(error)),
        }
    })
}

fn session_error(cause: impl Display) -> Error {
    Error::new(Code::Io, format!("the MCP session failed: {cause}"), "Have an MCP client start this command.")
}

struct McpServer {
    tools: Vec<Arc<Tool>>,
    dir: PathBuf,
    options: Options,
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|tool| tool.definition()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.name == request.name).cloned() else {
            return Err(ErrorData::invalid_params(
                format!("this server offers no tool `{}`", request.name),
                None,
            ));
        };
        let arguments = request.arguments.unwrap_or_default();
        let dir = self.dir.clone();
        let options = self.options.clone();
        let result = tokio::task::spawn_blocking(move || run_tool(&tool, arguments, dir, options)).await;
        result.map(Into::into).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

/// Runs one call. Each call opens the repository again, because other processes change it too.
fn run_tool(tool: &Tool, arguments: JsonObject, dir: PathBuf, options: Options) -> CallToolResult {
    let warnings = Arc::new(CallWarnings::default());
    let options = Options { progress: warnings.clone(), ..options };
    let started = Instant::now();
    let result = Context::open(dir, options).and_then(|context| tool.call(arguments, &context));
    tracing::debug!(target: "work_package::time", ms = started.elapsed().as_millis(), "the tool {}", tool.name);
    match result {
        Ok(outcome) => CallToolResult::structured(warnings.add_to(outcome)),
        Err(error) => CallToolResult::structured_error(warnings.add_to(error.to_json())),
    }
}

/// Collects the warnings of one call. A model does not see stderr, so they are added to the result.
#[derive(Default)]
struct CallWarnings(Mutex<Vec<String>>);

impl Progress for CallWarnings {
    fn warn(&self, message: &str) {
        if let Ok(mut warnings) = self.0.lock() {
            warnings.push(message.to_owned());
        }
    }
}

impl CallWarnings {
    fn add_to(&self, mut document: Value) -> Value {
        if let Ok(warnings) = self.0.lock()
            && let Some(keys) = document.as_object_mut()
            && !warnings.is_empty()
        {
            keys.insert("warnings".to_owned(), json!(*warnings));
        }
        document
    }
}
