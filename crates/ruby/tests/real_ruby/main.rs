//! Generated expressions give what Ruby 3.4 gives, or raise where it does.

mod generate;

use std::io::{Seek, Write};
use std::process::Command;

use logchute_event::{Event, Record, Time, Value};
use logchute_ruby::{Compiler, Place, Scope};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real_ruby");

/// A zone with summer time that needs no database.
const TZ: &str = "EST5EDT,M3.2.0,M11.1.0";

const RECORDED: usize = 600;

/// Whether this process is in that zone. If not, the test is run in one that is.
fn is_in_zone(test: &str) -> bool {
    if std::env::var("TZ").as_deref() == Ok(TZ) {
        return true;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let again = again
        .args([test, "--exact", "--include-ignored"])
        .env("TZ", TZ)
        .output()
        .unwrap();
    let output = String::from_utf8_lossy(&again.stdout);
    assert!(
        again.status.success() && output.contains(" 1 passed"),
        "{output}"
    );
    false
}

fn packed(code: &str, record: &[u8]) -> Result<Vec<u8>, String> {
    let program = Compiler::new(Place::Transformer, "host").code(code);
    let program = program.map_err(|error| format!("refused: {error}"))?;
    let time = Time {
        seconds: 1_715_938_867,
        nanos: 123_456_789,
    };
    let mut scope = Scope::new(
        "app.web.eu",
        Event {
            time,
            record: Record::new(record),
        },
    );
    if program.changes_containers() {
        scope.unpack().unwrap();
    }
    let (value, mut out) = (scope.run(&program).map_err(|_| "raises")?, Vec::new());
    scope.write(&value, &mut out).unwrap();
    Ok(out)
}

/// Compares each expression with what Ruby printed for it.
fn compare(cases: &[(&str, &str)]) {
    let record = packed(include_str!("record.rb"), &[]).unwrap();
    let mut differences = Vec::new();
    for (code, expected) in cases {
        let text = |packed: Vec<u8>| Value::read(&packed).unwrap().as_str().unwrap().to_owned();
        let given = packed(&format!("[({code})].inspect"), &record).map_or_else(|it| it, text);
        if given != *expected {
            differences.push(format!(
                "{code}\n  Ruby {expected:.300}\n  ours {given:.300}"
            ));
        }
    }
    let (all, raised) = (
        cases.len(),
        cases.iter().filter(|it| it.1 == "raises").count(),
    );
    println!(
        "{} of {all} agree; Ruby raises on {raised}",
        all - differences.len()
    );
    differences.sort_by_key(String::len);
    differences.truncate(60);
    assert!(
        differences.is_empty(),
        "the shortest:\n{}",
        differences.join("\n")
    );
}

#[test]
fn the_recorded_values_are_given() {
    if is_in_zone("the_recorded_values_are_given") {
        let cases: Vec<_> = include_str!("recorded.tsv")
            .lines()
            .map(|it| it.split_once('\t').unwrap())
            .collect();
        assert_eq!(cases.len(), RECORDED);
        compare(&cases);
    }
}

#[test]
fn spliced_expressions_are_run_or_refused_without_a_panic() {
    let record = packed(include_str!("record.rb"), &[]).unwrap();
    let (codes, mut random) = (generate::expressions(1000, 7), fastrand::Rng::with_seed(7));
    let mut refused = 0;
    for _ in 0..10_000 {
        let [first, second] = [(); 2].map(|()| &codes[random.usize(..codes.len())]);
        let [end, start] =
            [first, second].map(|it| it.floor_char_boundary(random.usize(..=it.len())));
        let code = first[..end].to_owned() + &second[start..];
        match Compiler::new(Place::Transformer, "host").code(&code) {
            Ok(_) => drop(packed(&format!("[({code})].inspect"), &record)),
            Err(error) => {
                assert!(code.get(error.span).is_some(), "{code}");
                refused += 1;
            }
        }
    }
    assert!((1000..9900).contains(&refused), "{refused}");
}

#[test]
#[ignore = "needs Ruby 3.4: run tests/ruby/run"]
fn a_real_ruby_agrees() {
    if !is_in_zone("a_real_ruby_agrees") {
        return;
    }
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let codes = generate::expressions(setting("COUNT", 10_000), setting("SEED", 1) as u64);
    let mut input = tempfile::tempfile().unwrap();
    writeln!(input, "{}", codes.join("\n")).unwrap();
    input.rewind().unwrap();
    let mut ruby = Command::new(std::env::var("RUBY").expect("RUBY names the program"));
    // These are the encodings that Fluentd runs with.
    ruby.args(["-Eascii-8bit:ascii-8bit", "oracle.rb"])
        .current_dir(FOLDER);
    let output = ruby.stdin(input).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let values = String::from_utf8_lossy(&output.stdout);
    let cases: Vec<_> = codes
        .iter()
        .map(String::as_str)
        .zip(values.lines())
        .collect();
    assert_eq!(cases.len(), codes.len());
    if std::env::var_os("RECORD").is_some() {
        let short = cases
            .iter()
            .filter(|it| it.0.len() + it.1.len() < 200)
            .take(RECORDED);
        let lines: String = short
            .map(|(code, value)| format!("{code}\t{value}\n"))
            .collect();
        std::fs::write(format!("{FOLDER}/recorded.tsv"), lines).unwrap();
    }
    compare(&cases);
}
