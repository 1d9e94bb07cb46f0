//! The operations as Model Context Protocol tools, over stdio. Like the command line, it decides nothing.

mod catalogue;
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
    ops::{Context, Options},
};

pub use self::catalogue::Audience;

const INSTRUCTIONS: &str = "Each tool is the work-package command of the same name, and its arguments are that \
    command's flags in camelCase. `status` gives each goal's next step. A refusal has error.code, error.message, \
    and the way out in error.hint. Pass agents the paths in a result, not the files' contents.";

/// Serves the repository that holds `dir` until the client closes stdin.
pub fn serve(dir: PathBuf, options: Options, audience: Audience) -> Result<()> {
    let server = Server { tools: audience.tools().into_iter().map(Arc::new).collect(), dir, options };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(broken)?;
    // Dropping the runtime waits for the operations under way, so none is cut short.
    runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(broken),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(broken(error)),
        }
    })
}

fn broken(cause: impl Display) -> Error {
    Error::new(Code::Io, format!("the MCP session failed: {cause}"), "Have an MCP client start this command.")
}

struct Server {
    tools: Vec<Arc<Tool>>,
    dir: PathBuf,
    options: Options,
}

impl ServerHandler for Server {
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
        let (dir, options) = (self.dir.clone(), self.options.clone());
        let call = move || answer(&tool, request.arguments.unwrap_or_default(), dir, options);
        let answered = tokio::task::spawn_blocking(call).await;
        answered.map(Into::into).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

/// Carries out one call. The repository is opened anew, since other processes change it too.
fn answer(tool: &Tool, arguments: JsonObject, dir: PathBuf, options: Options) -> CallToolResult {
    let warnings = Arc::new(Warnings::default());
    let options = Options { progress: warnings.clone(), ..options };
    let started = Instant::now();
    let result = Context::open(dir, options).and_then(|context| tool.call(arguments, &context));
    tracing::debug!(target: "work_package::time", ms = started.elapsed().as_millis(), "the tool {}", tool.name);
    match result {
        Ok(outcome) => CallToolResult::structured(warnings.added_to(outcome)),
        Err(error) => CallToolResult::structured_error(warnings.added_to(error.to_json())),
    }
}

/// The warnings of one call. A model does not see stderr, so they travel with the result.
#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Progress for Warnings {
    fn warn(&self, message: &str) {
        if let Ok(mut warnings) = self.0.lock() {
            warnings.push(message.to_owned());
        }
    }
}

impl Warnings {
    fn added_to(&self, mut document: Value) -> Value {
        if let (Ok(warnings), Some(keys)) = (self.0.lock(), document.as_object_mut())
            && !warnings.is_empty()
        {
            keys.insert("warnings".to_owned(), json!(*warnings));
        }
        document
    }
}
