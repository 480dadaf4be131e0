//! The fields of `<record>`, as they are made for each event.

use std::fmt;

use logchute_event::{Event, Value, Zone, pack, text};
use logchute_ruby::{Evaluated, Exception, Program, Scope, TagList};

/// A value to be made for each event.
pub(super) enum Template {
    /// A number, a boolean or nil.
    Fixed(Value<'static>),
    /// The value of a placeholder, with its type.
    Typed(Part),
    Text(Vec<Part>),
    /// The value of one of [`Fields::programs`].
    Ruby(usize),
    Array(Vec<Template>),
    Map(Vec<(Template, Template)>),
}

pub(super) enum Part {
    Literal(Vec<u8>),
    Tag,
    TagItem(TagList, i64),
    /// The event's time as Ruby prints it.
    Time(Zone),
    Field(String),
    Unknown,
}

/// An expression that raised. It quotes nothing of the event.
pub(crate) struct Failure<'a> {
    /// The parameter that has the expression.
    pub(crate) name: &'a str,
    pub(crate) cause: Exception,
}

impl fmt::Display for Failure<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "cannot work out `{}`: {}", self.name, self.cause)
    }
}

/// Decides whether a failure ends the event, or leaves nil in its field.
pub(crate) type OnFailure<'f> = &'f dyn for<'a> Fn(Failure<'a>) -> Result<(), Failure<'a>>;

/// A template, and the Ruby that it runs.
pub(crate) struct Fields {
    root: Template,
    /// Each with the name of its parameter, in the order in which they run.
    programs: Vec<(String, Program)>,
    changes_record: bool,
    /// Whether a program may change what an earlier one gave, so that all must run before any is written.
    runs_ahead: bool,
}

/// What the templates of one event are filled from.
struct Sources<'a, 's> {
    tag: &'a str,
    event: Event<'a>,
    scope: &'s Scope<'a>,
    values: Vec<Evaluated<'a>>,
    on_failure: OnFailure<'s>,
}

impl Fields {
    pub(super) fn new(root: Template, programs: Vec<(String, Program)>) -> Self {
        let changes_record = programs.iter().any(|it| it.1.changes_containers());
        Self {
            runs_ahead: changes_record || programs.iter().any(|it| it.1.changes_time()),
            changes_record,
            root,
            programs,
        }
    }

    /// Whether [`Fields::write`] may change the record of its scope.
    pub(crate) fn changes_record(&self) -> bool {
        self.changes_record
    }

    /// Appends the value. If the Ruby may have changed the record, this gives what Fluentd goes on
    /// with: a shallow copy from before, which so has only the changes to what is nested.
    pub(crate) fn write<'a>(
        &'a self,
        (tag, event): (&'a str, Event<'a>),
        scope: &mut Scope<'a>,
        on_failure: OnFailure<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Vec<u8>>, Failure<'a>> {
        let of_record = |cause| Failure {
            name: "record",
            cause,
        };
        let copy = self
            .changes_record
            .then(|| scope.unpack().and_then(|()| scope.copy_of_record()));
        let copy = copy.transpose().map_err(of_record)?;
        let mut sources = Sources {
            tag,
            event,
            scope,
            values: Vec::new(),
            on_failure,
        };
        if self.runs_ahead {
            let values = (0..self.programs.len()).map(|index| self.run(index, &sources));
            sources.values = values.collect::<Result<_, _>>()?;
        }
        self.fill(&self.root, &sources, out)?;
        let Some(copy) = copy else {
            return Ok(None);
        };
        let mut base = Vec::new();
        scope.write(&copy, &mut base).map_err(of_record)?;
        Ok(Some(base))
    }

    fn run<'a>(
        &'a self,
        index: usize,
        sources: &Sources<'a, '_>,
    ) -> Result<Evaluated<'a>, Failure<'a>> {
        let (name, program) = &self.programs[index];
        let recover =
            |cause| (sources.on_failure)(Failure { name, cause }).map(|()| Value::Nil.into());
        sources.scope.run(program).or_else(recover)
    }

    fn fill<'a>(
        &'a self,
        template: &Template,
        sources: &Sources<'a, '_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure<'a>> {
        let Sources { tag, event, .. } = *sources;
        match template {
            Template::Fixed(value) => pack::value(out, *value),
            Template::Typed(part) => pack::value(out, part.value(tag, event, &mut Vec::new())),
            Template::Text(parts) if let [Part::Literal(text)] = &parts[..] => pack::str(out, text),
            Template::Text(parts) => {
                let mut text = Vec::new();
                for part in parts {
                    text::to_s(part.value(tag, event, &mut Vec::new()), &mut text);
                }
                pack::str(out, text);
            }
            Template::Ruby(index) => {
                let value = sources.values.get(*index).cloned();
                let (value, start) = (
                    value.map_or_else(|| self.run(*index, sources), Ok)?,
                    out.len(),
                );
                if let Err(cause) = sources.scope.write(&value, out) {
                    let name = &self.programs[*index].0;
                    (sources.on_failure)(Failure { name, cause })?;
                    out.truncate(start);
                    pack::value(out, Value::Nil);
                }
            }
            Template::Array(items) => {
                pack::array(out, items.len());
                items
                    .iter()
                    .try_for_each(|item| self.fill(item, sources, out))?;
            }
            Template::Map(fields) => {
                pack::map(out, fields.len());
                let mut members = fields.iter().flat_map(|(key, value)| [key, value]);
                members.try_for_each(|member| self.fill(member, sources, out))?;
            }
        }
        Ok(())
    }
}

impl Part {
    fn value<'a>(&'a self, tag: &'a str, event: Event<'a>, scratch: &'a mut Vec<u8>) -> Value<'a> {
        let text = |text: &'a str| Value::Str(text.as_bytes());
        let value = match self {
            Self::Literal(literal) => Some(Value::Str(literal)),
            Self::Tag => Some(text(tag)),
            Self::TagItem(list, index) => list.get(tag, *index).map(text),
            Self::Time(zone) => {
                zone.at(event.time).strftime("%F %T %z", scratch);
                Some(Value::Str(scratch))
            }
            Self::Field(key) => event.record.get(key),
            Self::Unknown => None,
        };
        value.unwrap_or(Value::Nil)
    }
}
