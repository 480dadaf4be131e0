use logchute_event::json::{self, Style};
use logchute_event::{Event, Record, Time};

use super::*;

/// The JSON of what a program gives for a record, or what it raises.
fn run(program: &Program, record: &str) -> String {
    let mut packed = Vec::new();
    json::to_msgpack(record.as_bytes(), usize::MAX, &mut packed).unwrap();
    let (time, record) = (Time::from_seconds(9), Record::new(&packed));
    let mut scope = Scope::new("a.b", Event { time, record });
    if program.changes_containers() {
        scope.unpack().unwrap();
    }
    let (mut value, mut text) = (Vec::new(), Vec::new());
    match scope
        .run(program)
        .and_then(|it| scope.write(&it, &mut value))
    {
        Ok(()) => json::write(&value, Style::Generate, &mut text),
        Err(cause) => return format!("raises {cause}"),
    }
    String::from_utf8(text).unwrap()
}

fn compiler() -> Compiler {
    Compiler::new(Place::Transformer, "host")
}

fn value(code: &str, record: &str) -> String {
    run(&compiler().code(code).unwrap(), record)
}

#[test]
fn what_is_not_run_is_underlined_and_gets_a_form_that_works() {
    for (code, blamed, advice) in [
        ("record['a'].map { |x| x }", "map", "no blocks"),
        ("record['a'].gsub(/a/) { |x| x }", "{", "text.gsub("),
        ("record['a'].map(&:to_i)", "map", "no blocks"),
        ("DateTime.parse('x')", "DateTime", "Time.parse(text)"),
        ("record['a'].strip rescue nil", "rescue", "&.strip"),
        ("record['a'].gsub!(/a/, '')", "gsub!", "= record['a'].gsub"),
        ("record['a'].upcse", "upcse", "did you mean `upcase`"),
        ("level + 1", "level", "record[\"level\"]"),
        ("File.read('/etc/passwd')", "File", "ENV['NAME']"),
        ("`id`", "`", "runs no command"),
        ("@count = 1", "@count", "prepare_value"),
        ("require 'net/http'", "'net/http'", "built in"),
        ("Time.gm(2024)", "gm", "Time.at"),
        ("'a'.split(1, 2, 3)", "split", "0 to 2"),
        (
            "tag.force_encoding('EUC-JP')",
            "force_encoding('EUC-JP')",
            "char_encoding",
        ),
        ("format('%e', 1)", "format('%e', 1)", "%f"),
        ("1 + /(/", "/(/", "cannot be used"),
        ("while true do end", "while", "no blocks or loops"),
    ] {
        let error = compiler().code(code).unwrap_err();
        assert_eq!(&code[error.span], blamed, "{code}");
        assert!(error.message.contains(advice), "{code}: {}", error.message);
    }
}

#[test]
fn an_exception_quotes_nothing_of_the_event() {
    let record = r#"{"s":"4111(secret","n":4111,"h":{"4111":1}}"#;
    for code in [
        "record['s'] + 1",
        "record['n'].strip",
        "record['s'] > 1",
        "Integer(record['s'])",
        "Float(record['s'])",
        "JSON.parse(record['s'])",
        "Time.parse(record['s'])",
        "record.fetch(record['s'])",
        "ENV.fetch(record['s'])",
        "tag.match(record['s'])",
        "record.dig('s', 'a')",
        "Base64.strict_decode64(record['s'])",
        "record['h'] + 1",
        "tag.force_encoding(record['s'])",
        "time.localtime(record['s'])",
        "[1].fetch(record['n'])",
        "tag.match(/a/)[record['s']]",
        "OpenSSL::HMAC.hexdigest(record['s'], '', '')",
    ] {
        let reason = value(code, record);
        assert!(
            reason.starts_with("raises") && !reason.contains("4111"),
            "{code}: {reason}"
        );
    }
}

#[test]
fn code_past_a_limit_is_refused() {
    for (piece, cause) in [
        ("(", "nested"),
        ("[", "nested"),
        ("!", "nested"),
        ("-", "nested"),
        ("\"#{", "nested"),
        ("if ", "nested"),
        ("not ", "nested"),
        ("a = ", "nested"),
        ("2 ** ", "nested"),
        ("{a: ", "nested"),
        ("1 + ", "chains"),
        ("1;", "64 KiB"),
    ] {
        let error = compiler().code(&piece.repeat(100_000)).unwrap_err();
        assert!(error.message.contains(cause), "{piece}: {error}");
    }
    let longest = format!(
        "{}'A'{}{}",
        "(".repeat(38),
        ".downcase".repeat(127),
        ")".repeat(38)
    );
    assert_eq!(value(&longest, "{}"), "\"a\"");
}

#[test]
fn a_run_past_a_limit_raises() {
    let doubled = format!("a = [1]; {} a.to_s", "a = [a, a]; ".repeat(60));
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(5000), "]".repeat(5000));
    for (code, record, cause) in [
        ("'x' * record['n']", r#"{"n":1e15}"#, "16 MiB"),
        ("tag.ljust(record['n'])", r#"{"n":1e15}"#, "16 MiB"),
        ("(0..record['n']).to_a", r#"{"n":1000000000000}"#, "16 MiB"),
        (
            "a = []; a[record['n']] = 1",
            r#"{"n":1000000000000}"#,
            "16 MiB",
        ),
        ("a = 'x' * 10000; a.gsub('x', a)", "{}", "16 MiB"),
        (&doubled, "{}", "16 MiB"),
        ("time.strftime('%999999Y' * 99)", "{}", "16 MiB"),
        ("9 ** 9 ** 9", "{}", "4096 bits"),
        ("('9' * 1000000).to_i", "{}", "4096 bits"),
        ("2 ** 64", "{}", "64 bits"),
        ("record['a'].flatten", &deep, "levels deep"),
        ("record['a'] == record['a']", &deep, "levels deep"),
        ("record.to_json", &deep, "levels deep"),
        ("record['a'] = [record]", "{}", "inside itself"),
    ] {
        let outcome = value(code, record);
        assert!(
            outcome.starts_with("raises") && outcome.contains(cause),
            "{code}: {outcome:.100}"
        );
    }
    assert_eq!(value("record.delete('b'); record", &deep), deep);
}

/// Reading the whole text again at each comma would read 400 GB.
#[test]
fn binary_data_is_searched_in_one_pass() {
    let text = "(('a' * 39 + ',') * 100_000).b";
    assert_eq!(value(&format!("{text}.split(',').size"), "{}"), "100000");
    let replaced = format!("{text}.gsub(',', '').size");
    assert_eq!(value(&replaced, "{}"), "3900000");
}

#[test]
fn a_template_keeps_the_type_of_one_whole_expression() {
    let of = |text, keeps_type| {
        run(
            &compiler().template(text, keeps_type).unwrap(),
            r#"{"n":1}"#,
        )
    };
    assert_eq!(of("${ {'a' => record['n']} }", true), r#"{"a":1}"#);
    assert_eq!(of("${record['n']}", false), r#""1""#);
    assert_eq!(of("${record['a']['b']}", true), "null");
    assert_eq!(of("é${'é'.b}", true), r#""éé""#);
    assert_eq!(of("${1} {x}", true), r#""1 {x}""#);
    assert_eq!(of("]\"${tag}\\t#{2}${}#@a", true), r##""]\"a.b\t2${}#@a""##);
}

#[test]
fn prepared_values_are_read_and_never_changed() {
    let mut compiler = Compiler::new(Place::Modifier, "host");
    compiler
        .prepare("n = 2; @names = {n => 'two'}; @rules = {mail: /@.*/}")
        .unwrap();
    let of = |code| run(&compiler.code(code).unwrap(), "{}");
    assert_eq!(
        of("[@names[2], 'a@b'.sub(@rules[:mail], ''), time + 1]"),
        r#"["two","a",10]"#
    );
    assert!(
        compiler
            .code("@names[3] = 1")
            .unwrap_err()
            .message
            .contains("cannot be changed")
    );
    assert!(of("a = @names; a[3] = 1").contains("cannot be changed"));
    assert!(
        compiler
            .prepare("@a = 1 / 0")
            .unwrap_err()
            .message
            .contains("divided by 0")
    );
}

#[test]
fn the_clock_and_random_text_have_their_forms() {
    assert_eq!(
        value("(Time.now - time).between?(1.7e9, 1e10)", "{}"),
        "true"
    );
    let uuid = r"SecureRandom.uuid.match?(/\A\h{8}-\h{4}-4\h{3}-[89ab]\h{3}-\h{12}\z/)";
    assert_eq!(value(uuid, "{}"), "true");
    assert_eq!(value("SecureRandom.hex == SecureRandom.hex", "{}"), "false");
}

#[test]
fn a_ceiling_keeps_the_error_of_scaling_as_in_ruby() {
    assert_eq!(value("[4.9.ceil(2), 4.9.floor(2)]", "{}"), "[4.91,4.9]");
}

#[test]
fn rare_values_are_those_of_ruby() {
    for (code, expected) in [
        ("CGI.escape('*~')", r#""%2A~""#),
        ("URI.encode_www_form_component('*~')", r#""*%7E""#),
        (
            "(4.611686018427392e19 ** 2).to_s",
            r#""2.1267647932558693e+39""#,
        ),
    ] {
        assert_eq!(value(code, "{}"), expected, "{code}");
    }
}

#[test]
fn tr_raises_on_broken_text_even_with_nothing_to_replace() {
    let broken = "Base64.decode64('/w==').force_encoding('UTF-8')";
    assert_eq!(value(&format!("{broken}.bytesize"), "{}"), "1");
    assert!(value(&format!("{broken}.tr('', '*').size"), "{}").starts_with("raises"));
}
