//! Turns one operation into a tool. The schema, the description and the checks on arguments all come
//! from the type of the operation's request.

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::schema;
use crate::{
    Detail, Error, Result,
    error::IoContext,
    model::text::joined,
    ops::{Context, Operation, Who},
};

pub(super) struct Tool {
    pub name: &'static str,
    description: String,
    /// The JSON schema of each argument, by name.
    arguments: JsonObject,
    rules: ArgumentRules,
    output_schema: fn() -> JsonObject,
    pub effect: Effect,
    own_goal_only: bool,
    run: Box<ToolFn>,
}

/// What a tool can do, which decides whether a client asks its user first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    /// It adds to the run's record, or makes files.
    Adds,
    /// It can overwrite or delete files, or change one of the user's branches.
    Overwrites,
}

type ToolFn = dyn Fn(JsonObject, &Context) -> Result<Value> + Send + Sync;

/// An operation that can become a tool, because its request type describes its own arguments.
pub(super) trait ToolRequest:
    Operation + clap::Args + JsonSchema + DeserializeOwned + 'static
{
}

impl<O: Operation + clap::Args + JsonSchema + DeserializeOwned + 'static> ToolRequest for O {}

/// The rules on arguments that only clap knows. Serde would fill in any missing field of a request
/// that has a `Default`, and would accept any two fields together.
#[derive(Default)]
struct ArgumentRules {
    required: Vec<String>,
    /// The pairs of arguments that exclude each other.
    conflicts: Vec<(String, String)>,
}

impl ArgumentRules {
    /// Copies the rules on `command`'s flags to the matching names in `arguments`.
    fn from_flags(command: &clap::Command, arguments: &JsonObject) -> Self {
        // A flag's id is in snake_case, and its argument is in camelCase.
        let argument_name = |flag: &clap::Arg| {
            let field = flag.get_id().as_str().replace('_', "");
            arguments.keys().find(|key| key.eq_ignore_ascii_case(&field)).cloned()
        };
        let mut rules = Self::default();
        for flag in command.get_arguments() {
            let Some(name) = argument_name(flag) else { continue };
            for other in command.get_arg_conflicts_with(flag).into_iter().filter_map(argument_name) {
                rules.conflicts.push((name.clone(), other));
            }
            if flag.is_required_set() {
                rules.required.push(name);
            }
        }
        rules
    }
}

impl Tool {
    /// Makes a tool that returns the operation's outcome.
    pub fn of<O: ToolRequest<Outcome: JsonSchema>>(name: &'static str, effect: Effect) -> Self {
        Self::with_final_step::<O, _>(name, effect, Ok)
    }

    /// Makes a tool that passes the operation's outcome to `final_step`, and returns that step's result.
    pub fn with_final_step<O: ToolRequest, T: Serialize + JsonSchema + 'static>(
        name: &'static str,
        effect: Effect,
        final_step: fn(O::Outcome) -> Result<T>,
    ) -> Self {
        let schema = Value::Object(schema::of_request::<O>());
        let description = schema["description"].as_str().unwrap_or(name).to_owned();
        let mut arguments = schema["properties"].as_object().cloned().unwrap_or_default();

        let rules = ArgumentRules::from_flags(&O::augment_args(clap::Command::new(name)), &arguments);
        for required in &rules.required {
            if let Value::Object(keywords) = &mut arguments[required] {
                keywords.shift_remove("default");
            }
        }

        let run = Box::new(move |arguments: JsonObject, context: &Context| {
            let outcome = parse_request::<O>(arguments)?.run(context)?;
            serde_json::to_value(final_step(outcome)?).with_path("the result")
        });
        let output_schema = schema::of_outcome::<T>;
        Self { name, description, arguments, rules, output_schema, effect, own_goal_only: false, run }
    }

    /// Removes an argument from the schema. A call that passes it anyway is refused.
    pub fn without_argument(mut self, argument: &str) -> Self {
        self.arguments.shift_remove(argument);
        self
    }

    /// If the server was started for one goal, makes the tool refuse to act on any other.
    pub fn own_goal_only(self) -> Self {
        Self { own_goal_only: true, ..self }
    }

    /// Describes the tool for `tools/list`.
    pub fn definition(&self) -> model::Tool {
        let schema = [
            ("type", json!("object")),
            ("properties", json!(self.arguments)),
            ("required", json!(self.rules.required)),
            ("additionalProperties", json!(false)),
        ];
        let schema = JsonObject::from_iter(schema.map(|(key, value)| (key.to_owned(), value)));
        // A hint that is left out means "destructive" and "open world", and `codex exec` declines such a call.
        let annotations = ToolAnnotations::new()
            .read_only(self.effect == Effect::Reads)
            .destructive(self.effect == Effect::Overwrites)
            .open_world(false);
        model::Tool::new(self.name, self.description.clone(), schema)
            .with_raw_output_schema((self.output_schema)().into())
            .with_annotations(annotations)
    }

    pub fn call(&self, mut arguments: JsonObject, context: &Context) -> Result<Value> {
        // Some models send every argument, with null for those that they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        self.check_arguments(&arguments)?;
        if self.own_goal_only {
            require_own_goal(&arguments, context)?;
        }
        (self.run)(arguments, context)
    }

    fn check_arguments(&self, arguments: &JsonObject) -> Result<()> {
        let refuse = |cause: String| {
            Error::usage(cause, format!("Its arguments are: {}.", joined(self.arguments.keys(), ", ")))
        };
        if let Some(unknown) = arguments.keys().find(|key| !self.arguments.contains_key(*key)) {
            return Err(refuse(format!("{} has no argument `{unknown}` here", self.name))
                .with_detail(Detail::Argument(unknown.to_string())));
        }
        if let Some(missing) = self.rules.required.iter().find(|key| !arguments.contains_key(*key)) {
            return Err(refuse(format!("{} needs the argument `{missing}`", self.name))
                .with_detail(Detail::Argument(missing.to_string())));
        }
        let is_set = |key: &String| arguments.get(key).is_some_and(|value| value != false);
        if let Some((one, other)) =
            self.rules.conflicts.iter().find(|(one, other)| is_set(one) && is_set(other))
        {
            return Err(Error::usage(
                format!("`{one}` cannot be used with `{other}`"),
                "Leave one of them out.",
            ));
        }
        Ok(())
    }
}

fn parse_request<O: ToolRequest>(arguments: JsonObject) -> Result<O> {
    let hint = "Give each argument as the tool's schema describes it.";
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| Error::usage(error.to_string(), hint))
}

fn require_own_goal(arguments: &JsonObject, context: &Context) -> Result<()> {
    let Some((run, goal)) = Who::default().goal_id_if_any(context)? else { return Ok(()) };
    let differs = |key: &str, own: &str| arguments.get(key).is_some_and(|named| named != own);
    if differs("run", run.as_str()) || differs("goal", goal.as_str()) {
        let cause = format!("this server acts on {run}/{goal}, and changes no other goal");
        return Err(Error::usage(cause, "Leave out `run` and `goal`."));
    }
    Ok(())
}
