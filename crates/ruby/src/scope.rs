//! One event, as programs see it.

use std::cell::OnceCell;

use logchute_event::{Event, Record, Time};

use crate::Program;
use crate::budget::Budget;
use crate::error::Exception;
use crate::eval::Run;
use crate::object::{Map, Moment, Object};

/// An event that programs run on. They share its record and its time, and see each other's changes.
pub struct Scope<'a> {
    pub(crate) tag: &'a str,
    pub(crate) time: Time,
    pub(crate) record: Map<'a>,
    /// Without one, errors may quote what they are about, and indexing nil is one.
    pub(crate) has_event: bool,
    local_time: OnceCell<Object<'a>>,
    record_bytes: usize,
}

/// What a program gave. A hash, an array or a time in it still changes with later programs.
#[derive(Clone)]
pub struct Evaluated<'a>(Object<'a>);

impl<'a> Scope<'a> {
    /// Allocates nothing.
    pub fn new(tag: &'a str, event: Event<'a>) -> Self {
        Self {
            tag,
            time: event.time,
            record: Map::Packed(event.record),
            has_event: true,
            local_time: OnceCell::new(),
            record_bytes: event.record.bytes().len(),
        }
    }

    pub(crate) fn without_event() -> Self {
        let (time, record) = (Time::from_seconds(0), Record::new(&[]));
        Self {
            has_event: false,
            ..Self::new("", Event { time, record })
        }
    }

    /// Makes the record one that programs can change. Call it before any of them runs.
    pub fn unpack(&mut self) -> Result<(), Exception> {
        if let Map::Packed(_) = self.record {
            self.record = self.record.unpacked(&self.budget(), 0)?;
        }
        Ok(())
    }

    /// Runs a program.
    pub fn run(&self, program: &'a Program) -> Result<Evaluated<'a>, Exception> {
        Run::new(self, program).eval(&program.root).map(Evaluated)
    }

    /// Appends a value as MessagePack. A time or a symbol is written as its text.
    pub fn write(&self, value: &Evaluated<'a>, out: &mut Vec<u8>) -> Result<(), Exception> {
        value.0.pack(out, &self.budget(), 0)
    }

    /// The record itself.
    pub fn record(&self) -> Evaluated<'a> {
        Evaluated(Object::Hash(self.record.clone()))
    }

    /// Ruby's `record.dup`: later changes show only in what is nested.
    pub fn copy_of_record(&self) -> Result<Evaluated<'a>, Exception> {
        Ok(Evaluated(Object::Hash(self.record.copy(&self.budget())?)))
    }

    /// Sets a field of the record.
    pub fn set(&mut self, key: &'a str, value: Evaluated<'a>) -> Result<(), Exception> {
        let budget = self.budget();
        if let Map::Packed(_) = self.record {
            self.record = self.record.copy(&budget)?;
        }
        self.record.insert(key.into(), value.0, &budget)
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::for_record(self.record_bytes)
    }

    pub(crate) fn local_time(&self) -> Object<'a> {
        let make = || Moment::local(self.time).into();
        self.local_time.get_or_init(make).clone()
    }
}

impl<'a> From<logchute_event::Value<'a>> for Evaluated<'a> {
    fn from(value: logchute_event::Value<'a>) -> Self {
        Self(value.into())
    }
}
