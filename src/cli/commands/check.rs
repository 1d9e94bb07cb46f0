//! `check`, which on the command line also has `--print-digest`.

use std::process::ExitCode;

use crate::{
    Result,
    cli::{app::App, args::CheckArgs},
    model::ids::Digest,
    render::{Render, Text},
};

pub fn run(app: &App, args: CheckArgs) -> Result<ExitCode> {
    if !args.print_digest {
        return app.run_and_print(args.request);
    }
    let digest = PrintedDigest { scope_digest: args.request.digest(&app.open_context()?)? };
    if app.output.json_was_requested() {
        return app.output.print(&digest);
    }
    // The digest is printed bare in a pipe too, so that `$(…)` can capture it.
    app.output.print_text(&digest)
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct PrintedDigest {
    scope_digest: Digest,
}

impl Render for PrintedDigest {
    fn render(&self, text: &mut Text) {
        text.line(&self.scope_digest);
    }
}
