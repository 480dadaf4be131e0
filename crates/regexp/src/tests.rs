use proptest::prelude::*;

use super::*;

/// A pattern, a text, and the bytes at which Ruby 3.4 finds the one in the other.
#[rustfmt::skip]
const AS_IN_RUBY: &[(&str, &str, Option<Range<usize>>)] = &[
    (r"^b$", "a\nb\nc", Some(2..3)),
    (r"^$", "a\n", None),
    (r"\n^", "a\n", None),
    (r"^$", "", Some(0..0)),
    (r"a$", "a\n", Some(0..1)),
    (r"a\z", "a\n", None),
    (r"a\Z", "a\n", Some(0..1)),
    (r"a\Z", "a\n\n", None),
    (r"\Ab", "a\nb", None),
    (r"a.b", "a\nb", None),
    (r"(?m)a.b", "a\nb", Some(0..3)),
    (r"(?m:.).", "\n\n\nx", Some(2..4)),
    (r"\d+", "٣12", Some(2..4)),
    (r"\w+", "éab_1", Some(2..6)),
    (r"\s", "\u{a0}\u{b}", Some(2..3)),
    (r"\h+", "xfF0g", Some(1..4)),
    (r"[\W\d]+", "aé1-b", Some(1..5)),
    (r"[^\S\n]", "\n\u{9}", Some(1..2)),
    (r"\bb", "éb b", Some(4..5)),
    (r"[[:alpha:]]+", "1éa2", Some(1..4)),
    (r"[[:^digit:][:punct:]]+", "1a$2", Some(1..3)),
    (r"[[:punct:]]+", "a$+!~b", Some(1..5)),
    (r"\p{Hiragana}\p{^Alnum}", "あaい-", Some(4..8)),
    (r"[a-z&&[^aeiou]]+", "abcde", Some(1..4)),
    (r"[]a]+", "x]a", Some(1..3)),
    (r"[a\-z]+", "b-az", Some(1..4)),
    (r"[+--]+", "a+,-", Some(1..4)),
    (r"[~~&]+", "a~&", Some(1..3)),
    (r"[\b]", "a\u{8}", Some(1..2)),
    (r"a{,2}", "aaa", Some(0..2)),
    (r"a{,}", "a{,}", Some(0..4)),
    (r"a{x}{", "a{x}{", Some(0..5)),
    (r"a{2}?b", "ab", Some(1..2)),
    (r"a{1,2}+", "aaaaa", Some(0..5)),
    (r"a{1,3}?", "aaa", Some(0..1)),
    (r"a++a", "aaa", None),
    (r"é*(?:aa)*+\S", "é ", Some(0..2)),
    (r"a**", "aa", Some(0..2)),
    (r"\<a\>", "<a>", Some(0..3)),
    (r#"\/\"\y\e"#, "/\"y\u{1b}", Some(0..4)),
    (r"\x41\101\u0041\u{41}\cA\0", "AAAA\u{1}\u{0}", Some(0..6)),
    (r"\xE3\x81\x82", "あ", Some(0..3)),
    (r"a(?i)b|c", "c aC", Some(2..4)),
    (r"(a(?i)b)c", "aBC aBc", Some(4..7)),
    (r"(?i)a(?-i:b)", "AB Ab", Some(3..5)),
    ("(?x) a b # c\n [ ]\\ d", "ab  d", Some(0..5)),
    (r"a(?#note)+", "aa", Some(0..2)),
    (r"(a)(b)\2\1", "abba", Some(0..4)),
    (r"(x)?(?<n>a)\k<n>", "aa", Some(0..2)),
    (r#"(?'q'['"]).*?\k'q'"#, "'a\"b'", Some(0..5)),
    (r"(?<!a)b(?=c)", "abc bd bc", Some(7..8)),
    (r"(?>a*)a", "aaa", None),
    (r"a\Kb", "ab", Some(1..2)),
    (r"a\Rb", "a\u{d}\nb", Some(0..4)),
    (r"(|a)b", "ab", Some(0..2)),
    (r"^*a", "a", Some(0..1)),
    (r"\b+a", "a", Some(0..1)),
];

fn regexp(text: &str) -> Regexp {
    Regexp::from_str(text).unwrap()
}

#[test]
fn patterns_mean_what_they_mean_in_ruby() {
    for (source, text, expected) in AS_IN_RUBY {
        let regexp = Regexp::new(source, Flags::default()).unwrap();
        assert_eq!(regexp.find_at(text, 0).as_ref(), Ok(expected), "{source}");
        assert_eq!(regexp.is_match(text), Ok(expected.is_some()), "{source}");
    }
}

#[test]
fn a_conf_gives_options_after_the_last_slash() {
    assert_eq!(regexp("/a/b.c/im").is_match("A/B\nC"), Ok(true));
    assert_eq!(regexp("a/i").is_match("a"), Ok(false));
}

#[test]
fn a_pattern_that_lacks_its_closing_slash_is_refused() {
    for text in ["/var/log", "/v1", "/"] {
        let error = Regexp::from_str(text).unwrap_err();
        assert!(error.contains("must end with one"), "{error}");
    }
    assert_eq!(regexp("//").is_match("a"), Ok(true));
}

#[test]
fn only_named_groups_capture_once_any_has_a_name() {
    let regexp = regexp("(x)(?:(?<a.b>1)|(?<a.b>2))(?<c>3)?");
    assert_eq!(
        regexp.names(),
        [("a.b".into(), vec![1, 2]), ("c".into(), vec![3])]
    );
    let captures = regexp.captures("x1").unwrap().unwrap();
    assert_eq!(
        (captures.last_of(&[1, 2]), captures.get(3)),
        (Some(1..2), None)
    );
}

#[test]
fn what_cannot_be_kept_is_refused_by_name() {
    for (source, reason) in [
        ("(a", "`(` is not closed"),
        ("a)", "`)` closes nothing"),
        ("[a", "`[` is not closed"),
        ("*a", "nothing to repeat"),
        ("(?~a)", "`(?~` is not supported"),
        (r"(a)\g<1>", r"`\g` is not supported"),
        (r"\k<x>", "no group is named `x`"),
        (r"\xff", "not UTF-8"),
    ] {
        let error = Regexp::from_str(source).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn no_pattern_hangs() {
    let text = "a".repeat(100_000) + "!";
    assert_eq!(regexp("^(a+)+$").is_match(&text), Ok(false));
    assert!(regexp("^(?:(?=.*!)a)*!").is_match(&text).is_err());
    assert_eq!(regexp("^(?=.*!)a*!").is_match(&text), Ok(true));
    for len in [60, text.len()] {
        let outcome = regexp(r"^(a|aa)+\1$").is_match(&text[text.len() - len..]);
        assert!(outcome.unwrap_err().to_string().contains("too many steps"));
    }
}

#[test]
fn a_pattern_that_needs_one_pass_works_at_any_length() {
    let text = "\tat com.example.Cart.add(Cart.java:7)\n".repeat(30_000) + "request=4711 4711\n";
    for (pattern, found) in [
        (r"(?<=request=)(?<id>\d+)", Some("4711")),
        (r"\d+(?= \d)", Some("4711")),
        (r"\b(\d{4}) \1\b", Some("4711 4711")),
        (r"(\w)\1{2,}", None),
        (r"(?>\d+) \d+\Z", Some("4711 4711")),
        (r"/\A(?:(?!secret).)*\z/m", Some(&text)),
        (r"/^.*/m", Some(&text)),
        (r"^$", None),
    ] {
        let regexp = regexp(pattern);
        let whole = regexp.captures(&text).unwrap().and_then(|it| it.get(0));
        assert!(whole.map(|range| &text[range]) == found, "{pattern}");
        assert_eq!(regexp.is_match(&text), Ok(found.is_some()), "{pattern}");
    }
}

#[test]
fn look_aheads_that_scan_a_line_are_tried_once_for_each_line() {
    let text = "word ".repeat(30_000) + "END\nan ERROR at the END";
    let second_line = text.len() - 19;
    for (pattern, found) in [
        ("(?=.*ERROR)(?=.*END)", Some(second_line)),
        ("(?=.*END)(?=.+?ERROR)(?<all>.*)", Some(second_line)),
        ("(?=.*END)(?=.*FATAL)", None),
    ] {
        let start = regexp(pattern).search_counted((&text, 0), |offsets| offsets[0][0]);
        assert_eq!(start.ok(), Some(found), "{pattern}");
    }
    for (pattern, from, start) in [
        ("(?=.*c)", 1, 1),
        ("(?=.*c)b", 0, 1),
        ("(?=.*c)(?!.*a)", 0, 1),
        (r"(?=(.*)c).*c\1", 0, 1),
    ] {
        let found = regexp(pattern).find_at("abcb", from).unwrap();
        assert_eq!(found.map(|it| it.start), Some(start), "{pattern}");
    }
}

#[test]
fn steps_are_counted_across_starting_positions_and_inside_back_references() {
    let text = "a".repeat(100_000) + "!b";
    for pattern in [r"(?<=a)a*+[bc]", r"\A(a*?)\1[bc]"] {
        let outcome = regexp(pattern).search_counted((&text, 0), |_| ());
        assert!(outcome.is_err(), "{pattern}");
    }
}

#[test]
fn a_quadratic_search_of_a_long_text_is_not_begun_again_with_the_usual_limit() {
    let (regexp, text) = (regexp("(?!.*END).*id"), "word ".repeat(26_000) + "id END");
    assert!(regexp.is_match(&text).is_err());
    let was_used = regexp.0.programs.each_ref().map(|it| it[0].get().is_some());
    assert_eq!(was_used, [true, false, false, false, true]);
}

#[test]
fn a_pattern_that_pcre2_does_not_take_still_runs() {
    assert_eq!(regexp("(?<=a+)b").find_at("baab", 0), Ok(Some(3..4)));
}

#[test]
fn both_engines_see_a_word_in_the_same_characters() {
    let text: String = ('\0'..='\u{3400}').flat_map(|c| [' ', c]).collect();
    let (regexp, mut at) = (regexp(r"\b."), 0);
    for expected in Regex::new(r"\b.").unwrap().find_iter(&text) {
        let found = regexp.search_counted((&text, at), |offsets| offsets[0]);
        at = expected.as_ref().unwrap().end();
        assert_eq!(found.ok(), Some(Some([expected.unwrap().start(), at])));
    }
}

/// The patterns of `nginx`, `apache2` and `syslog`, each with a line.
const LOGS: [(&str, &str); 3] = [
    (
        r#"^(?<remote>[^ ]*) (?<host>[^ ]*) (?<user>[^ ]*) \[(?<time>[^\]]*)\] "(?<method>\S+)(?: +(?<path>[^"]*?)(?: +\S*)?)?" (?<code>[^ ]*) (?<size>[^ ]*)(?: "(?<referer>[^"]*)" "(?<agent>[^"]*)"(?:\s+"?(?<http_x_forwarded_for>[^"]*)"?)?)?$"#,
        r#"::1 web - [28/Feb/2013:12:00:00 +0900] "GET /é x HTTP/1.1" 200 7 "-" "Opera 12" "::2""#,
    ),
    (
        r#"^(?<host>[^ ]*) [^ ]* (?<user>[^ ]*) \[(?<time>[^\]]*)\] "(?<method>\S+)(?: +(?<path>(?:[^"]|\\")*?)(?: +\S*)?)?" (?<code>[^ ]*) (?<size>[^ ]*)(?: "(?<referer>(?:[^"]|\\")*)" "(?<agent>(?:[^"]|\\")*)")?$"#,
        r#"::1 - - [28/Feb/2013:12:00:00 +0900] "GET /\"é HTTP/1.1" 200 7 "-" "an \"agent\"""#,
    ),
    (
        r"^(?<time>[^ ]* {1,2}[^ ]* [^ ]*) (?<host>[^ ]*) (?<ident>[^ :\[]*)(?:\[(?<pid>[0-9]+)\])?(?:[^\:]*\:)? *(?<message>.*)$",
        "Feb  8 12:00:00 web sshd[11]: café: closed",
    ),
];

fn by_fancy(regexp: &Regexp, text: &str) -> Result<Option<Captures>, TooSlow> {
    let capture = |regex: &Regex| Ok(regex.captures(text)?.map(Captures::of_fancy));
    regexp.run(text, regexp.may_differ_at_end(text), capture)
}

#[test]
fn the_scanner_reads_the_usual_logs_by_itself() {
    for (pattern, line) in LOGS {
        let regexp = regexp(pattern);
        let found = regexp.scanner().unwrap().captures(line).ok().flatten();
        assert!(found.is_some(), "{line}");
        assert_eq!(Ok(found.map(Captures)), by_fancy(&regexp, line));
    }
}

#[test]
fn the_scanner_gives_up_where_it_would_backtrack_much() {
    let (regexp, text) = (regexp("^(.*) (.*) (.*)!"), "a ".repeat(50_000));
    assert!(regexp.scanner().unwrap().captures(&text).is_err());
}

/// Patterns of the kind that the scanner takes.
fn field_patterns() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let atoms = prop::sample::select(&[
        "a", "b", "é", " ", ".", "(?m:.)", r"\S", r"\w", "[^a]", "[^ab]", "(?i:a)", "(?:ab|a)",
        "(?:[^a]|ba)", "(?:a|[^ ]b|é)", "(?:a b?)", r"\n", "^", "$", r"\z",
    ]);
    let counts = &["", "", "*", "*?", "+", "+?", "?", "??", "{1,3}", "{0,2}?"];
    let repeated = (atoms, prop::sample::select(counts));
    let repeated = repeated.prop_map(|(atom, count)| format!("(?:{atom}){count}"));
    repeated.prop_recursive(3, 12, 3, |inner| {
        let wrapper = prop::sample::select(&["_", "(_)", "(_)?", "(_)??", "(?:(_)|(.))"]);
        (wrapper, prop::collection::vec(inner, 1..4))
            .prop_map(|(outer, parts)| outer.replace('_', &parts.concat()))
    })
}

fn patterns() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let atoms = prop::sample::select(&[
        "a", "b", "k", "é", " ", r"\n", ".", r"\w", r"\S", "[^a]", "[a-z&&[^b]]", "[[:upper:]]",
        "^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", r"\R", r"\1", "(?<=a)", "(?<!a|bb)", "",
    ]);
    #[rustfmt::skip]
    let wrappers = &[
        "(_)", "(_)", "(?i:_)", "(?m:_)", "(?=_)", "(?=.*_)", "(?!_)", "(?>_)",
        "(?:_)*", "(?:_)+", "(?:_)?", "(?:_)*?", "(?:_)+?", "(?:_)??", "(?:_)*+", "(?:_){1,2}",
    ];
    atoms
        .prop_map(String::from)
        .prop_recursive(5, 24, 3, move |inner| {
            let wrapper = prop::sample::select(wrappers);
            prop_oneof![
                3 => (wrapper, inner.clone()).prop_map(|(outer, inner)| outer.replace('_', &inner)),
                3 => prop::collection::vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
                1 => (inner.clone(), inner).prop_map(|(left, right)| format!("(?:{left}|{right})")),
            ]
        })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn both_engines_find_the_same_groups(
        pattern in patterns(),
        texts in prop::collection::vec("[aaabbAéÉ\u{212a} \n\r]{0,8}", 30),
    ) {
        let Ok(regexp) = Regexp::new(&pattern, Flags::default()) else { return Ok(()) };
        for text in &texts {
            prop_assert_eq!(regexp.captures(text), by_fancy(&regexp, text), "{:?}", text);
        }
    }

    #[test]
    fn the_scanner_finds_the_groups_that_the_automata_find(
        pattern in field_patterns(),
        texts in prop::collection::vec("[aaabbAé  \n]{0,10}", 60),
    ) {
        let regexp = Regexp::new(&pattern, Flags::default()).unwrap();
        let Some(scanner) = regexp.scanner() else { return Ok(()) };
        for text in &texts {
            let Ok(found) = scanner.captures(text) else { continue };
            let expected = by_fancy(&regexp, text).unwrap().filter(|it| it.0[0][0] == 0);
            prop_assert_eq!(found.map(Captures), expected, "{:?}", text);
        }
    }

    #[test]
    fn damaged_log_lines_give_the_groups_that_the_automata_find(
        edits in prop::collection::vec((0..90_usize, 0..3_usize, r#"[ "\\\[\]:é\n]{0,2}"#), 1..12),
    ) {
        static COMPILED: OnceLock<[Regexp; 3]> = OnceLock::new();
        let compiled = COMPILED.get_or_init(|| LOGS.map(|(pattern, _)| regexp(pattern)));
        for (regexp, (_, line)) in compiled.iter().zip(LOGS) {
            let mut line = line.to_owned();
            for (at, len, new) in &edits {
                let [start, end] = [*at, at + len].map(|it| line.floor_char_boundary(it));
                line.replace_range(start..end, new);
                prop_assert_eq!(regexp.captures(&line), by_fancy(regexp, &line), "{:?}", line);
            }
        }
    }
}

#[test]
fn each_invalid_sequence_is_matched_as_one_question_mark() {
    assert_eq!(scrub(b"a\xff\xe3\x81b\xc3\xa9"), "a??bé");
}
