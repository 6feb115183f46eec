//! A model's JSON settings, read one field at a time so that every fault names its field.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use lawgrad_ops::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};

use crate::{
    code,
    error::{located, system},
};

/// The most bytes in a file of text. The largest tokenizers have a fifth of this.
const MOST_BYTES: u64 = 200_000_000;

/// The most of any size, so that the product of two cannot overflow.
const MOST_SIZE: usize = 1 << (usize::BITS / 2 - 1);

const MOST_LAYERS: usize = 1024;

/// A UTF-8 file, without its byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|error| system(path, "read", error))? as u64 > MOST_BYTES {
        let rule = format_args!("{} has more than {MOST_BYTES} bytes", path.display());
        return Err(Error::new(code::CONFIG, rule));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The fields of a `config.json`, or of a file like it.
///
/// A field that changes the mathematics is honoured or refused by name. One that is left out has the
/// default that transformers gives it, but a model's sizes must be stated.
#[derive(Clone, Debug, Default)]
pub struct Config {
    file: String,
    /// The path of this object within the file, with a dot after each key.
    place: String,
    fields: Map<String, Json>,
}

fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::new(code::CONFIG, format_args!("{file} is malformed: {error}")))
}

impl Config {
    /// The config that `json` spells.
    #[track_caller]
    pub fn parse(json: &str) -> Result<Self> {
        let file = "the config".to_owned();
        located(|| Ok(Self { fields: parse(&file, json)?, file, place: String::new() }))
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = path.display().to_string();
        Ok(Self { fields: parse(&file, &read_text(path)?)?, file, place: String::new() })
    }

    /// The objects of a file that holds a list of them.
    pub(crate) fn read_list(path: &Path) -> Result<Vec<Self>> {
        let file = path.display().to_string();
        let objects = parse::<Vec<_>>(&file, &read_text(path)?)?.into_iter().enumerate();
        let config = |(at, fields)| Self { file: file.clone(), place: format!("{at}."), fields };
        Ok(objects.map(config).collect())
    }

    /// The field `name`, unless it is absent or null.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = self.field(name).map(T::deserialize).transpose();
        located(|| read.map_err(|error| self.invalid(name, format_args!("has an {error}"))))
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Json> {
        self.fields.get(name).filter(|field| !field.is_null())
    }

    /// Whether the field is there, even as null.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The object `name`, which is empty if it is absent.
    pub(crate) fn section(&self, name: &str) -> Result<Self> {
        let (file, place) = (self.file.clone(), format!("{}{name}.", self.place));
        Ok(Self { file, place, fields: self.get(name)?.unwrap_or_default() })
    }

    pub(crate) fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| self.invalid(name, "is missing"))
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// A positive number, which must be there unless it has a `default`.
    pub(crate) fn positive(&self, name: &str, default: impl Into<Option<f64>>) -> Result<f64> {
        match self.get(name)?.or(default.into()) {
            Some(number) if number > 0.0 => Ok(number),
            Some(number) => Err(self.invalid(name, format_args!("must be positive, not {number}"))),
            None => Err(self.invalid(name, "is missing")),
        }
    }

    pub(crate) fn size(&self, name: &str) -> Result<usize> {
        self.counted(name, self.required(name)?, MOST_SIZE)
    }

    pub(crate) fn size_or(&self, name: &str, default: usize) -> Result<usize> {
        self.counted(name, self.get(name)?.unwrap_or(default), MOST_SIZE)
    }

    pub(crate) fn layers(&self, name: &str) -> Result<usize> {
        self.counted(name, self.required(name)?, MOST_LAYERS)
    }

    pub(crate) fn counted(&self, name: &str, count: usize, most: usize) -> Result<usize> {
        if (1..=most).contains(&count) {
            return Ok(count);
        }
        Err(self.invalid(name, format_args!("must be from 1 to {most}, not {count}")))
    }

    /// Refuses `parts`, the value of the field `name`, unless it divides the field `whole`.
    pub(crate) fn dividing(&self, name: &str, parts: usize, whole: &str) -> Result<usize> {
        match self.size(whole)? {
            size if size.is_multiple_of(parts) => Ok(parts),
            size => {
                Err(self.invalid(name, format_args!("must divide {whole}, {size}, not be {parts}")))
            }
        }
    }

    /// What `options` pairs with the text of the field `name`, or with `default` in its absence.
    pub(crate) fn choice<T: Copy>(
        &self,
        name: &str,
        default: &str,
        options: &[(&str, T)],
    ) -> Result<T> {
        self.look_up(name, &self.get(name)?.unwrap_or_else(|| default.to_owned()), options)
    }

    /// What `options` pairs with `text`, which was found in the field `name`.
    pub(crate) fn look_up<T: Copy>(
        &self,
        name: &str,
        text: &str,
        options: &[(&str, T)],
    ) -> Result<T> {
        let found = options.iter().find(|option| option.0 == text).map(|option| option.1);
        let known = || Vec::from_iter(options.iter().map(|option| option.0)).join(", ");
        found.ok_or_else(|| self.unsupported(name).note("supported", known()))
    }

    /// Whether the field `name` is there and is not `usual`.
    pub(crate) fn departs(&self, name: &str, usual: &Json) -> bool {
        let same = |field: &Json| {
            field == usual || (usual.is_number() && field.as_f64() == usual.as_f64())
        };
        self.field(name).is_some_and(|field| !same(field))
    }

    /// Refuses the field `name` unless it is absent or `usual`.
    pub(crate) fn only(&self, name: &str, usual: impl Into<Json>) -> Result<()> {
        let usual = usual.into();
        match self.departs(name, &usual) {
            true => Err(self.unsupported(name).note("supported", usual)),
            false => Ok(()),
        }
    }

    /// Refuses any field that is not null and not one of `known`.
    pub(crate) fn only_known(&self, known: &[&str]) -> Result<()> {
        let unknown = self.names().find(|name| !known.contains(name) && self.field(name).is_some());
        unknown.map_or(Ok(()), |name| Err(self.unsupported(name)))
    }

    /// The architecture's name, which is one of `known`. `job` says what those are.
    pub(crate) fn architecture<'k>(&self, job: &str, known: &[&'k str]) -> Result<&'k str> {
        // The second is timm's.
        let field = ["model_type", "architecture"].into_iter().find(|name| self.mentions(name));
        let name: String = self.required(field.unwrap_or("model_type"))?;
        let Some(found) = known.iter().find(|known| **known == name) else {
            let rule = format_args!("the architecture {name:?} is not {job} that lawgrad knows");
            let help = format_args!("choose a model whose type is one of {}", known.join(", "));
            let error = Error::new(code::ARCHITECTURE, rule).note("config", &self.file);
            return Err(error.note("help", help));
        };
        if self.field("quantization_config").is_some() {
            let error = self.unsupported("quantization_config");
            return Err(error.note("help", "choose the model's f32, bf16 or f16 weights"));
        }
        Ok(found)
    }

    /// The row of an embedding table of `count` rows that stands for padding.
    pub(crate) fn padding(&self, count: usize) -> Result<Option<usize>> {
        let id = self.get::<i64>("pad_token_id")?.and_then(|id| usize::try_from(id).ok());
        Ok(id.filter(|&id| id < count))
    }

    pub(crate) fn invalid(&self, name: &str, fault: impl Display) -> Error {
        Error::new(code::CONFIG, format_args!("{}{name} {fault}", self.place))
            .note("config", &self.file)
    }

    pub(crate) fn unsupported(&self, name: &str) -> Error {
        let value = self.fields.get(name).unwrap_or(&json!(null)).to_string();
        let rule = format_args!("{}{name} is {value:.200}, which is not supported", self.place);
        Error::new(code::UNSUPPORTED, rule).note("config", &self.file)
    }
}
