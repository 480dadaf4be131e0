//! Each scanner against the pattern that defines it.

use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::LazyLock;

use fancy_regex::Regex;
use proptest::prelude::*;

use super::{ALL, Detector, Detectors};

const NUMBER_START: &str = r"(?:(?<![0-9])|(?<=%[0-9][0-9]))";
const OCTET: &str = "(?:25[0-5]|2[0-4][0-9]|[01][0-9][0-9]|[0-9][0-9]?)";

/// Group 1 is what is masked. DEL stands for any byte beyond ASCII.
macro_rules! patterns {
    ($($name:ident = $pattern:expr;)*) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new(&$pattern).unwrap());
    )*};
}

patterns! {
    EMAIL = r"([\w.%+\x7f-][\w.%+\x7f'-]*?(?:@|%40)(?:[a-zA-Z0-9\x7f-]+\.)+[a-zA-Z\x7f]{2,})";
    IPV4 = format!(r"{NUMBER_START}({OCTET}(?:\.{OCTET}){{3}})(?![0-9])");
    BEARER = r"(?i)bearer(?:[ \t]+|\+|%20)([\w.~+/=%-]{8,})";
    WEB_TOKEN = r"(eyJ[\w-]{10,}\.[\w-]*\.[\w-]*(?:\.[\w-]+){0,2})";
    USER = r#"://([^\x00- "<>/?]+)@"#;
    PARAMETER = concat!(
        r"(?i)(?:\A|[?&;#\\])[\w.\[\]-]*(?:auth|authorization|credentials?|jwt|key|pass|passwd|",
        r#"password|pwd|secret|session(?:_?id)?|sig|signature|token)\]?=([^\x00- "<>&]+)"#
    );
    CARD = concat!(
        r"\A[2-6](?:\d{12,18}|\d{3}(?:(?:[ .+-]\d{4}){2}[ .+-](?:\d{1,4}|\d{4}[ .+-]\d{3})",
        r"|[ .+-]\d{6}[ .+-]\d{4,5}))\z"
    );
    NUMBER = format!(r"{NUMBER_START}(?=[0-9])");
    DIGEST = "([0-9a-fA-F]{32,})";
}

fn groups(pattern: &Regex, text: &str) -> Vec<Range<usize>> {
    let all = pattern.captures_iter(text);
    Vec::from_iter(all.map(|it| it.unwrap().get(1).unwrap().range()))
}

fn cards(text: &str) -> Vec<Range<usize>> {
    let luhn = |number: &str| {
        let digits = number.chars().rev().filter_map(|it| it.to_digit(10));
        let weighed = digits.zip([1, 2].into_iter().cycle()).map(|(a, b)| a * b);
        weighed.map(|it| it / 10 + it % 10).sum::<u32>() % 10 == 0
    };
    let is_digit = |it: char| it.is_ascii_digit();
    let is_card = |range: &Range<usize>| {
        let (number, before) = (&text[range.clone()], &text[..range.start]);
        let is_inner = before
            .strip_suffix('.')
            .is_some_and(|it| it.ends_with(is_digit))
            || (groups(&DIGEST, text).iter()).any(|it| it.contains(&range.start));
        !text[range.end..].starts_with(is_digit)
            && CARD.is_match(number).unwrap()
            && luhn(number)
            && !(is_inner && number.chars().all(is_digit))
    };
    let longest = |start| {
        (start..=text.len())
            .rev()
            .map(|end| start..end)
            .find(is_card)
    };
    let starts = NUMBER.find_iter(text).map(|it| it.unwrap().start());
    starts.filter_map(longest).collect()
}

/// Which bytes are masked.
fn covered(len: usize, ranges: Vec<Range<usize>>) -> String {
    let mark = |at| [' ', '^'][usize::from(ranges.iter().any(|it| it.contains(&at)))];
    (0..len).map(mark).collect()
}

fn scan(detector: Detector, text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for detector in Detectors::possible_in(text).among([detector].into_iter().collect()) {
        detector.find(text, &mut |range| found.push(range));
    }
    found
}

/// Texts made of these pieces, which are parted by `|`.
fn texts(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = proptest::sample::select(Vec::from_iter(pieces.split('|')));
    proptest::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

fn agree(detector: Detector, text: &str, expected: Vec<Range<usize>>) {
    let bytes = Vec::from_iter(text.bytes().map(|it| if it == 0x7f { 0xe9 } else { it }));
    let found = covered(text.len(), scan(detector, &bytes));
    assert_eq!(found, covered(text.len(), expected), "in {text:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn addresses_are_those_of_the_pattern(
        text in texts("a|bob|x.com|.|.de|@|@|@b.cc|%40|%|'| |1|-|+|_|\x7f|<|:"),
    ) {
        agree(Detector::Email, &text, groups(&EMAIL, &text));
    }

    #[test]
    fn cards_are_those_of_the_pattern(
        text in texts(
            "4111111111111111|378282246310005|4111 1111 1111 |3782-822463-|10005|4111 |1111|4242 |\
             4242|424|3056 930902 5904| |-|.|1|2|%20|%|abcdefabcdefabcd|x|5555555555|554444"
        ),
    ) {
        agree(Detector::Card, &text, cards(&text));
    }

    #[test]
    fn ipv4_addresses_are_those_of_the_pattern(
        text in texts("1|25|255|256|007|.|.|1.|10.0.|1.2.3|9.9.9.9|%20|%| |x|/"),
    ) {
        agree(Detector::Ip, &text, groups(&IPV4, &text));
    }

    #[test]
    fn a_word_is_an_ipv6_address_if_the_standard_library_reads_it(
        word in texts("1:|db8:|2001:|1:2:3:|F:|:|::|::|1|abcd|12345|1.2.3.4"),
    ) {
        let is_address = word.parse::<Ipv6Addr>().is_ok() && word.contains(char::is_numeric);
        let found = scan(Detector::Ip, format!("[{word}]").as_bytes());
        let is_whole = found.first() == Some(&(1..word.len() + 1));
        prop_assert_eq!(is_whole && word.contains(':'), is_address, "{}", word);
    }

    #[test]
    fn every_ipv6_address_is_found_in_each_form_and_place(
        groups in proptest::array::uniform8(prop_oneof![Just(0_u16), any::<u16>()]),
        before in proptest::sample::select(&["", "from ", "src:", "ip=", "[", "\\n", "1.2.3.4,"][..]),
        after in proptest::sample::select(&["", ".", ": x", "]:80", "%eth0", "/64"][..]),
    ) {
        let mut groups = groups;
        groups[0] = 0x2001;
        let short = Ipv6Addr::from(groups).to_string();
        for address in [short, groups.map(|it| format!("{it:04X}")).join(":")] {
            let found = scan(Detector::Ip, [before, &address, after].concat().as_bytes());
            let expected = before.len()..before.len() + address.len();
            prop_assert_eq!(found.last(), Some(&expected), "{}", address);
        }
    }

    #[test]
    fn tokens_are_those_of_the_patterns(
        text in texts("Bearer |bearer|BEARER%20x| |\t|abcd|0123456789|eyJhbGciOiJI|eyJ|ey|.|.|.x|=|\"|b"),
    ) {
        // The patterns are tried at each place, since a token may end in the word `bearer`.
        let from = |at: usize| BEARER.captures_from_pos(&text, at).unwrap();
        let tokens = (0..text.len()).filter_map(from).map(|it| it.get(1).unwrap().range());
        agree(Detector::Bearer, &text, tokens.chain(groups(&WEB_TOKEN, &text)).collect());
    }

    #[test]
    fn secrets_in_urls_are_those_of_the_patterns(
        text in texts("http://|u:p|@|/|?|&|;|=|token=|?api_KEY=|&a[pwd]=|sig|page|x1| |\"|:|\x7f"),
    ) {
        let expected = [groups(&USER, &text), groups(&PARAMETER, &text)].concat();
        agree(Detector::UrlSecret, &text, expected);
    }

    #[test]
    fn the_prefilter_hides_no_match_and_no_bytes_cause_a_panic(
        text in proptest::collection::vec(
            prop_oneof![any::<u8>(), proptest::sample::select(&b"014:::...@%=/aeyJ"[..])],
            0..300,
        ),
    ) {
        for detector in ALL {
            let mut found = Vec::new();
            detector.find(&text, &mut |range| found.push(range));
            prop_assert!(found.iter().all(|it| it.start < it.end && it.end <= text.len()));
            prop_assert_eq!(scan(detector, &text), found);
        }
    }
}

#[test]
fn a_percent_sign_before_a_dot_is_no_escape() {
    assert_eq!(scan(Detector::Ip, b"%.10.0.10.0.").first(), Some(&(2..11)));
}

#[test]
fn every_name_of_a_secret_counts_in_either_case() {
    for name in super::secret::SECRET_ENDINGS {
        for url in [format!("?{name}=x"), format!("?a[{name}]=x").to_uppercase()] {
            assert_eq!(scan(Detector::UrlSecret, url.as_bytes()).len(), 1, "{url}");
        }
    }
}

#[test]
fn what_only_looks_like_personal_data_is_left_alone() {
    let text = "12:34:56 std::vector Face::add 00:1a:2b:3c:4d:5e left-pad@1.3.0 v1.2.3 \
                1715938867123 0.4111111111111111 4111111111111112 /a?page=2&keyword=x \
                abcdefab4111111111111111abcdefab";
    for detector in ALL {
        assert!(scan(detector, text.as_bytes()).is_empty(), "{detector}");
    }
}
