//! The Jinja template with which a chat model spells a conversation.

use std::collections::BTreeMap;

use lawgrad_ops::{Error, Result};
use minijinja::{
    Environment, ErrorKind, Value, context, filters, syntax::SyntaxConfig, value::Kwargs,
};
use minijinja_contrib::pycompat;

use crate::{Config, Repository, code, config::read_text, error::located};

/// The most instructions that a template may run, since it comes from a stranger.
const FUEL: u64 = 10_000_000;

/// A model's chat template, rendered as transformers renders it.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    source: String,
    /// `bos_token` and its kin, each with its text.
    tokens: BTreeMap<String, String>,
}

/// The filter `tojson`, without the escapes that would make it safe in HTML.
fn to_json(
    value: &Value,
    indent: Option<Value>,
    options: Kwargs,
) -> Result<String, minijinja::Error> {
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(minijinja::Error::new(
            ErrorKind::InvalidOperation,
            "ensure_ascii is not supported",
        ));
    }
    let unescape = |text: &str| {
        let escapes = [(r"\u003c", "<"), (r"\u003e", ">"), (r"\u0026", "&"), (r"\u0027", "'")];
        escapes.iter().fold(text.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
    };
    let json = filters::tojson(value, indent, options)?.to_string();
    Ok(Vec::from_iter(json.split(r"\\").map(unescape)).join(r"\\"))
}

/// The template in a `tokenizer_config.json`, which may hold several by name.
fn listed(config: &Config) -> Result<Option<String>> {
    const FIELD: &str = "chat_template";
    if !config.field(FIELD).is_some_and(|field| field.is_array()) {
        return config.get(FIELD);
    }
    let templates: Vec<BTreeMap<String, String>> = config.required(FIELD)?;
    let default =
        templates.into_iter().find(|x| x.get("name").is_some_and(|name| name == "default"));
    Ok(default.and_then(|mut default| default.remove("template")))
}

impl ChatTemplate {
    /// That of the model in `repository`: `chat_template.jinja`, or the one in `tokenizer_config.json`.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let config = repository.settings("tokenizer_config.json")?.unwrap_or_default();
            let own =
                repository.find("chat_template.jinja")?.map(|path| read_text(&path)).transpose()?;
            let Some(source) = own.or(listed(&config)?) else {
                let error = Error::new(
                    code::CHAT_TEMPLATE,
                    format_args!("{repository} has no chat template"),
                );
                return Err(error.note(
                    "help",
                    "give it plain text to continue, or choose a model tuned for chat",
                ));
            };
            let older = repository.settings("special_tokens_map.json")?.unwrap_or_default();
            let mut tokens = BTreeMap::new();
            for config in [&older, &config] {
                for name in config.names().filter(|name| name.ends_with("_token")) {
                    let text =
                        config.field(name).and_then(|x| x.get("content").unwrap_or(x).as_str());
                    tokens.extend(text.map(|text| (name.to_owned(), text.to_owned())));
                }
            }
            Ok(Self { source, tokens })
        })
    }

    /// The text of the token that ends the model's turn.
    pub fn end_of_turn(&self) -> Option<&str> {
        self.tokens.get("eos_token").map(String::as_str)
    }

    /// The text of `messages`, up to where the assistant's answer begins. Each is a role, such as
    /// `system`, `user` or `assistant`, and what was said.
    #[track_caller]
    pub fn render(&self, messages: &[(&str, &str)]) -> Result<String> {
        let failure = |error| {
            Error::new(code::CHAT_TEMPLATE, format_args!("the chat template fails: {error}"))
        };
        located(|| self.rendered(messages).map_err(failure))
    }

    fn rendered(&self, messages: &[(&str, &str)]) -> Result<String, minijinja::Error> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(pycompat::unknown_method_callback);
        jinja.add_filter("tojson", to_json);
        jinja.add_function("raise_exception", |message: String| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        for (name, text) in &self.tokens {
            jinja.add_global(name.as_str(), text.as_str());
        }
        let messages =
            Value::from_iter(messages.iter().map(|&(role, content)| context! { role, content }));
        let variables =
            context! { messages, add_generation_prompt => true, tools => (), documents => () };
        // Jinja reads any end of line as a line feed.
        jinja.render_str(&self.source.replace("\r\n", "\n"), variables)
    }
}
