//! One operation as a tool. Its schema, its description and its checks all come from the request's type.

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Detail, Error, Result,
    error::IoContext,
    model::text::joined,
    ops::{Context, Operation, Who},
};

pub(super) struct Tool {
    pub name: &'static str,
    description: String,
    /// The schema of each argument.
    arguments: JsonObject,
    required: Vec<String>,
    /// The pairs of arguments that exclude each other.
    conflicts: Vec<(String, String)>,
    reads_only: bool,
    own_goal_only: bool,
    run: Box<Run>,
}

type Run = dyn Fn(JsonObject, &Context) -> Result<Value> + Send + Sync;

/// An operation whose request describes itself.
pub(super) trait Request: Operation + clap::Args + JsonSchema + DeserializeOwned + 'static {}

impl<O: Operation + clap::Args + JsonSchema + DeserializeOwned + 'static> Request for O {}

impl Tool {
    /// The tool that gives the operation's outcome.
    pub fn of<O: Request>(name: &'static str) -> Self {
        Self::finishing::<O, _>(name, Ok)
    }

    /// The tool that gives what `finish` makes of the operation's outcome.
    pub fn finishing<O: Request, T: Serialize + 'static>(
        name: &'static str,
        finish: fn(O::Outcome) -> Result<T>,
    ) -> Self {
        // Some clients follow no `$ref`.
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<O>().to_value();
        let mut arguments = schema["properties"].as_object().cloned().unwrap_or_default();

        // Serde fills in any field of a request that has a `Default`, and takes any two together.
        // The rules that say otherwise are clap's.
        let command = O::augment_args(clap::Command::new(name));
        let key_of = |flag: &clap::Arg| {
            let field = flag.get_id().as_str().replace('_', "");
            arguments.keys().find(|key| key.eq_ignore_ascii_case(&field)).cloned()
        };
        let (mut required, mut conflicts) = (Vec::new(), Vec::new());
        for flag in command.get_arguments() {
            required.extend(key_of(flag).filter(|_| flag.is_required_set()));
            let others = command.get_arg_conflicts_with(flag);
            conflicts.extend(others.into_iter().filter_map(|other| key_of(flag).zip(key_of(other))));
        }
        for key in &required {
            if let Value::Object(keywords) = &mut arguments[key] {
                keywords.shift_remove("default");
            }
        }

        let run = Box::new(move |arguments: JsonObject, context: &Context| {
            let outcome = parse::<O>(arguments)?.run(context)?;
            serde_json::to_value(finish(outcome)?).with_path("the result")
        });
        let description = schema["description"].as_str().unwrap_or(name).to_owned();
        Self {
            name,
            description,
            arguments,
            required,
            conflicts,
            reads_only: false,
            own_goal_only: false,
            run,
        }
    }

    /// Tells clients that it changes nothing, so that they need not ask the user.
    pub fn reading(self) -> Self {
        Self { reads_only: true, ..self }
    }

    /// Takes an argument away.
    pub fn without(mut self, argument: &str) -> Self {
        self.arguments.shift_remove(argument);
        self
    }

    /// Keeps it to the goal that the server was started for, if there is one.
    pub fn on_own_goal(self) -> Self {
        Self { own_goal_only: true, ..self }
    }

    pub fn definition(&self) -> model::Tool {
        let schema = [
            ("type", json!("object")),
            ("properties", json!(self.arguments)),
            ("required", json!(self.required)),
            ("additionalProperties", json!(false)),
        ];
        let schema = JsonObject::from_iter(schema.map(|(key, value)| (key.to_owned(), value)));
        model::Tool::new(self.name, self.description.clone(), schema)
            .with_annotations(ToolAnnotations::new().read_only(self.reads_only))
    }

    pub fn call(&self, mut arguments: JsonObject, context: &Context) -> Result<Value> {
        // Some models send every argument, with null for those that they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let refuse = |cause: String| {
            Error::usage(cause, format!("Its arguments are: {}.", joined(self.arguments.keys(), ", ")))
        };
        if let Some(unknown) = arguments.keys().find(|key| !self.arguments.contains_key(*key)) {
            return Err(refuse(format!("{} has no argument `{unknown}` here", self.name))
                .with_detail(Detail::Argument(unknown.to_string())));
        }
        if let Some(missing) = self.required.iter().find(|key| !arguments.contains_key(*key)) {
            return Err(refuse(format!("{} needs the argument `{missing}`", self.name))
                .with_detail(Detail::Argument(missing.to_string())));
        }
        let given = |key: &String| arguments.get(key).is_some_and(|value| value != false);
        if let Some((one, other)) = self.conflicts.iter().find(|(one, other)| given(one) && given(other)) {
            return Err(Error::usage(
                format!("`{one}` cannot be used with `{other}`"),
                "Leave one of them out.",
            ));
        }
        if self.own_goal_only {
            require_own_goal(&arguments, context)?;
        }
        (self.run)(arguments, context)
    }
}

fn parse<O: Request>(arguments: JsonObject) -> Result<O> {
    let hint = "Give each argument as the tool's schema describes it.";
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| Error::usage(error.to_string(), hint))
}

fn require_own_goal(arguments: &JsonObject, context: &Context) -> Result<()> {
    let Some((run, goal)) = context.goal_if_named(&Who::default())? else { return Ok(()) };
    let differs = |key: &str, own: &str| arguments.get(key).is_some_and(|named| named != own);
    if differs("run", run.as_str()) || differs("goal", goal.as_str()) {
        let cause = format!("this server acts on {run}/{goal}, and changes no other goal");
        return Err(Error::usage(cause, "Leave out `run` and `goal`."));
    }
    Ok(())
}
