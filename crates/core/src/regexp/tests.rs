use logchute_conf::Value;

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
    Regexp::parse(text).unwrap()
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
        let error = Regexp::parse(text).unwrap_err();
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
        let error = Regexp::parse(source).unwrap_err();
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
fn each_invalid_sequence_is_matched_as_one_question_mark() {
    assert_eq!(scrub(b"a\xff\xe3\x81b\xc3\xa9"), "a??bé");
}
