//! What `record_modifier` does to a record: it sets fields in turn, then removes, replaces and converts.

use logchute_conf::{Declaration, Invalid, Parameters, Section, parameters};
use logchute_core::Context;
use logchute_core::field::Field;
use logchute_core::regexp::Regexp;
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Value};
use logchute_ruby::{Compiler, Evaluated, Exception, Place, Program, Scope, Substitution};

use super::Failure;
use super::compile::{distinct, parameters_of};
use super::encoding::Conversion;

pub(crate) const DECLARATIONS: [Declaration; 2] = [Settings::DECLARATION, Replace::DECLARATION];

parameters! {
    /// What happens besides.
    struct Settings {
        /// Ruby that runs at the start, and sets `@names` for the fields.
        prepare_value: Option<String>,
        /// Fields to remove, by name or as `$.a.b`.
        remove_keys: Option<Vec<Field>>,
        /// The only fields to keep, in this order. Those of `<record>` follow them.
        whitelist_keys: Option<Vec<String>>,
        /// The encoding that the record's strings are in. They are converted to UTF-8.
        char_encoding: Option<Conversion>,
    }

    /// A `gsub` on one field. A number or a boolean is matched as its text.
    struct Replace in "<replace>" {
        /// The field.
        key: String,
        /// What to look for.
        expression: Regexp,
        /// What to put there, with `\1` or `\k<name>` for a group.
        replace: String,
    }
}

/// Appends a changed copy of a record.
type Step<'s, 'a> = &'s dyn Fn(Record<'_>, &mut Vec<u8>) -> Result<(), Failure<'a>>;

/// A value of the conf.
pub(crate) enum Expression {
    /// `None` for `use_nil`.
    Literal(Option<String>),
    Ruby(Program),
}

impl Expression {
    fn program(&self) -> Option<&Program> {
        match self {
            Self::Ruby(program) => Some(program),
            Self::Literal(_) => None,
        }
    }

    pub(crate) fn changes_record(&self) -> bool {
        self.program().is_some_and(Program::changes_containers)
    }

    pub(crate) fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<Evaluated<'a>, Exception> {
        match self {
            Self::Literal(text) => Ok(text
                .as_ref()
                .map_or(Value::Nil, |it| Value::Str(it.as_bytes()))
                .into()),
            Self::Ruby(program) => scope.run(program),
        }
    }
}

/// What the filter and the output of this name do to a record.
pub(crate) struct Modifier {
    settings: Settings,
    compiler: Compiler,
    fields: Vec<(String, Expression)>,
    replacements: Vec<(String, Substitution)>,
    changes_record: bool,
    /// Whether a field may see an earlier one. If not, the record need not be unpacked.
    sees_own_fields: bool,
}

impl Modifier {
    pub(crate) fn read(section: &Section, context: &Context) -> Result<Self, Invalid> {
        let records = section.sections("record");
        let names = distinct(parameters_of(&records));
        let replacements: Vec<_> = section
            .sections("replace")
            .iter()
            .map(Replace::read)
            .collect();
        let mut settings = Settings::read(section)?;
        if settings.remove_keys.is_some() && settings.whitelist_keys.is_some() {
            return Err(section.error("whitelist_keys", "keep either this or remove_keys"));
        }
        if settings.char_encoding.is_some_and(|it| it.has_other_target) {
            section.warn(
                "char_encoding",
                "events are kept in UTF-8, so the strings are converted to that; write FROM:utf-8",
            );
        }
        if let Some(kept) = &mut settings.whitelist_keys {
            let all = kept
                .iter()
                .map(|name| (section, name.as_str()))
                .chain(names.iter().copied());
            *kept = distinct(all)
                .into_iter()
                .map(|it| it.1.to_owned())
                .collect();
        }
        let mut compiler = Compiler::new(Place::Modifier, context.hostname());
        if let Some(code) = &settings.prepare_value {
            let prepared = compiler.prepare(code);
            prepared.map_err(|error| {
                section.error_within("prepare_value", code, error.span, error.message)
            })?;
        }
        let field =
            |&(record, name): &(_, &str)| Ok((name.to_owned(), compile(&compiler, record, name)?));
        let fields: Vec<_> = names.iter().map(field).collect();
        let fields = fields.into_iter().collect::<Result<Vec<_>, _>>()?;
        let substitution = |it: Replace| {
            (
                it.key,
                Substitution {
                    pattern: it.expression,
                    replacement: it.replace,
                },
            )
        };
        let changes_record = fields.iter().any(|it| it.1.changes_record());
        let mut later = fields.iter().skip(1).filter_map(|it| it.1.program());
        Ok(Self {
            replacements: replacements
                .into_iter()
                .map(|it| it.map(substitution))
                .collect::<Result<_, _>>()?,
            sees_own_fields: changes_record || later.any(Program::reads_record),
            changes_record,
            settings,
            compiler,
            fields,
        })
    }

    /// Another parameter that may hold Ruby.
    pub(crate) fn expression(&self, section: &Section, name: &str) -> Result<Expression, Invalid> {
        compile(&self.compiler, section, name)
    }

    /// Appends the new record. After a failure `out` may have a part of one.
    pub(crate) fn write<'a>(
        &'a self,
        tag: &'a str,
        event: Event<'a>,
        out: &mut Vec<u8>,
    ) -> Result<(), Failure<'a>> {
        let (start, mut scope, mut scratch) = (out.len(), Scope::new(tag, event), Vec::new());
        if self.sees_own_fields {
            self.set_fields(&mut scope)?;
            scope.write(&scope.record(), out).map_err(|cause| Failure {
                name: "record",
                cause,
            })?;
        } else {
            pack::map(&mut scratch, self.fields.len());
            for (name, expression) in &self.fields {
                pack::str(&mut scratch, name);
                let written = expression
                    .value(&scope)
                    .and_then(|it| scope.write(&it, &mut scratch));
                written.map_err(|cause| Failure { name, cause })?;
            }
            pack::merged(out, event.record, Record::new(&scratch));
        }
        let mut rewrite = |step: Step<'_, 'a>| {
            scratch.clear();
            step(Record::new(&out[start..]), &mut scratch)?;
            out.truncate(start);
            out.extend_from_slice(&scratch);
            Ok(())
        };
        for field in self.settings.remove_keys.iter().flatten() {
            rewrite(&|record, out| {
                field.write_without(record, out);
                Ok(())
            })?;
        }
        if let Some(keys) = &self.settings.whitelist_keys {
            rewrite(&|record, out| {
                let kept = keys
                    .iter()
                    .filter_map(|key| Some((Value::Str(key.as_bytes()), record.get(key)?)));
                pack::entries(out, kept);
                Ok(())
            })?;
        }
        for (name, substitution) in &self.replacements {
            rewrite(&|record, out| {
                replace(record, name, substitution, out).map_err(|cause| Failure { name, cause })
            })?;
        }
        self.settings.char_encoding.map_or(Ok(()), |conversion| {
            rewrite(&|record, out| {
                conversion.write(record.bytes(), out);
                Ok(())
            })
        })
    }

    /// The record with the fields that were set before a failure.
    pub(crate) fn partly_modified(&self, tag: &str, event: Event<'_>) -> Option<Vec<u8>> {
        let (mut scope, mut record) = (Scope::new(tag, event), Vec::new());
        // The failure is known already. What counts here is how far the fields got.
        let _ = self.set_fields(&mut scope);
        scope
            .write(&scope.record(), &mut record)
            .ok()
            .map(|()| record)
    }

    fn set_fields<'a>(&'a self, scope: &mut Scope<'a>) -> Result<(), Failure<'a>> {
        if self.changes_record {
            scope.unpack().map_err(|cause| Failure {
                name: "record",
                cause,
            })?;
        }
        self.fields.iter().try_for_each(|(name, expression)| {
            let set = expression
                .value(scope)
                .and_then(|value| scope.set(name, value));
            set.map_err(|cause| Failure { name, cause })
        })
    }
}

fn compile(compiler: &Compiler, section: &Section, name: &str) -> Result<Expression, Invalid> {
    let Some(text) = section.get(name).filter(|it| it.contains("${")) else {
        return Ok(Expression::Literal(section.get(name).map(str::to_owned)));
    };
    let program = compiler.template(text, true).map(Expression::Ruby);
    program.map_err(|error| section.error_within(name, text, error.span, error.message))
}

fn replace(
    record: Record<'_>,
    name: &str,
    substitution: &Substitution,
    out: &mut Vec<u8>,
) -> Result<(), Exception> {
    let mut map = MapWriter::new(out);
    for (key, value) in record.fields() {
        match key.as_bytes() == Some(name.as_bytes()) {
            true => substitution.write(value, map.key(key))?,
            false => pack::value(map.key(key), value),
        }
    }
    Ok(())
}
