//! Any text is either a program that gives a value or raises, or is refused at a place in it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use logchute_event::{Event, Record, Time, json, value_len};
use logchute_ruby::{Compiler, Place, Scope};

const RECORD: &str = r#"{"text":"a=1 é","n":7,"x":2.5,"list":[3,"b",null],"pod":{"name":"web"}}"#;

fuzz_target!(|code: &str| {
    let mut record = Vec::new();
    json::to_msgpack(RECORD.as_bytes(), 8, &mut record).unwrap();
    let (time, record) = (Time::from_seconds(9), Record::new(&record));
    let compiler = Compiler::new(Place::Reformer, "host");
    for compiled in [compiler.code(code), compiler.template(code, true)] {
        let program = match compiled {
            Ok(program) => program,
            Err(error) => {
                assert!(code.get(error.span).is_some());
                continue;
            }
        };
        let (mut scope, mut out) = (Scope::new("a.b", Event { time, record }), Vec::new());
        if program.changes_containers() {
            scope.unpack().unwrap();
        }
        if scope
            .run(&program)
            .and_then(|it| scope.write(&it, &mut out))
            .is_ok()
        {
            assert_eq!(value_len(&out), Some(out.len()));
        }
    }
});
