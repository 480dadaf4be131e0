//! Each mode and each limit. Fluentd's own results are in `tests/compat`.

use logchute_core::testing;
use logchute_event::Time;

use super::{Fixture, check};

#[test]
fn n_lines_joins_per_stream_and_lays_the_first_record_over_the_last() {
    check(
        "n_lines 2\nstream_identity_key s",
        &[
            "{'s':1,'log':'a','n':1}",
            "{'s':2,'log':'x'}",
            "{'other':0}",
            "{'n':2,'log':'b','s':1,'z':0}",
        ],
        &["3 {'other':0}", r"4 {'n':1,'log':'a\nb','s':1,'z':0}"],
    );
}

#[test]
fn values_that_are_no_text_are_joined_as_ruby_joins_them() {
    check(
        "n_lines 4\nseparator ,\nuse_first_timestamp true",
        &[
            "{'log':1.5}",
            "{'log':null}",
            "{'log':[1,[[],'a'],true]}",
            "z",
        ],
        &["1 {'log':'1.5,,1,,a,true,z'}"],
    );
}

#[test]
fn a_first_line_ends_the_message_before_it() {
    let filter = check(
        "multiline_start_regexp /^S/\nseparator +",
        &[
            "stray",
            "S1",
            "a",
            "{'log':7}",
            "{'log':null}",
            "{'log':'S2','next':1}",
            "b",
        ],
        &[
            "1 {'log':'stray'}",
            "NotText 4 {'log':7}",
            "6 {'log':'S1+a+','next':1}",
        ],
    );
    assert_eq!(testing::warnings(&filter.context), "not_text 1");
    let before = Time::now().seconds;
    let timed_out = filter.time_out();
    let [outcome, time, record] = Vec::from_iter(timed_out[0].split(' '))[..] else {
        panic!("{timed_out:?}");
    };
    assert_eq!((outcome, record), ("TimedOut", "{'log':'S2+b','next':1}"));
    assert!(time.parse::<i64>().unwrap() >= before);
    assert!(filter.store.buffer.notes(b"").is_empty());
}

#[test]
fn a_last_line_ends_its_message() {
    let (end, lines) = (
        "multiline_end_regexp /E$/\nseparator +",
        ["a", "bE", "S", "SE", "cE"],
    );
    check(
        end,
        &lines,
        &["2 {'log':'a+bE'}", "4 {'log':'S+SE'}", "5 {'log':'cE'}"],
    );
    check(
        &format!("{end}\nmultiline_start_regexp /^S/"),
        &lines,
        &[
            "1 {'log':'a'}",
            "2 {'log':'bE'}",
            "4 {'log':'S'}",
            "4 {'log':'SE'}",
            "5 {'log':'cE'}",
        ],
    );
}

#[test]
fn a_line_that_does_not_continue_a_message_ends_it_and_passes() {
    check(
        "multiline_start_regexp /^S/\ncontinuous_line_regexp /^-/\nuse_first_timestamp true",
        &["S", "-a", "other", "-b"],
        &[r"1 {'log':'S\n-a'}", "1 {'log':'other'}", "4 {'log':'-b'}"],
    );
}

const PARTIAL: &str = "partial_key p\npartial_value y\nseparator +";

#[test]
fn a_partial_key_is_removed_or_has_the_last_value() {
    let pieces = ["{'p':'y','log':'a'}", "plain", "{'p':'n','log':'b'}"];
    check(PARTIAL, &pieces, &["2 {'log':'plain'}", "3 {'log':'a+b'}"]);
    let kept = format!("{PARTIAL}\nkeep_partial_key true");
    check(
        &kept,
        &pieces,
        &["2 {'log':'plain'}", "3 {'p':'n','log':'a+b'}"],
    );
}

#[test]
fn each_overflow_method_counts_what_it_drops() {
    let pieces = ["a", "b", "c", "d"].map(|it| format!("{{'p':'y','log':'{it}'}}"));
    let pieces = [
        &pieces.each_ref().map(String::as_str)[..],
        &["{'p':'n','log':'e'}"],
    ]
    .concat();
    for (method, expected, dropped) in [
        ("ignore", &["5 {'log':'a+b+c+d+e'}"][..], 0),
        ("truncate", &["3 {'log':'a+b'}", "5 {'log':'d+e'}"], 1),
        ("drop", &["5 {'log':'d+e'}"], 3),
        (
            "new",
            &["3 {'log':'a+b'}", "5 {'log':'c+d'}", "5 {'log':'e'}"],
            0,
        ),
    ] {
        let conf = format!("{PARTIAL}\nbuffer_limit_size 12\nbuffer_overflow_method {method}");
        assert_eq!(
            check(&conf, &pieces, expected).counters.dropped.get(),
            dropped
        );
    }
    let conf = format!("{PARTIAL}\nbuffer_limit_size 1\nbuffer_overflow_method truncate");
    check(&conf, &pieces[..1], &["Overflowed 1 {'p':'y','log':'a'}"]);
}

#[test]
fn dockers_pieces_are_joined_by_id_in_the_order_of_their_ordinals() {
    for (format, prefix) in [
        ("docker-fluentd", "partial"),
        ("docker-journald", "CONTAINER_PARTIAL"),
        ("docker-journald-lowercase", "container_partial"),
    ] {
        let piece = |(id, ordinal, is_last): (&str, u8, bool)| {
            let fields = format!(
                "'{prefix}_message':'#','{prefix}_id':'{id}','{prefix}_ordinal':'{ordinal}','{prefix}_last':"
            );
            let fields = if prefix.starts_with('C') {
                fields.to_uppercase()
            } else {
                fields
            };
            format!("{{{fields}'{is_last}','log':'{id}{ordinal}'}}")
        };
        let pieces = [
            ("a", 10, false),
            ("b", 1, false),
            ("a", 9, false),
            ("a", 11, true),
        ]
        .map(piece);
        let conf =
            format!("use_partial_metadata true\npartial_metadata_format {format}\nseparator +");
        let pieces = pieces.each_ref().map(String::as_str);
        check(&conf, &pieces, &["4 {'log':'a9+a10+a11'}"]);
        let kept = format!("4 {}", pieces[0].replace("a10", "a9+a10+a11"));
        check(
            &format!("{conf}\nkeep_partial_metadata true"),
            &pieces,
            &[&kept],
        );
    }
}

#[test]
fn stdout_and_stderr_of_a_cri_log_are_not_mixed() {
    check(
        "use_partial_cri_logtag true\npartial_cri_logtag_key t\nseparator ''",
        &[
            "{'stream':'stdout','t':'P','log':'a'}",
            "{'stream':'stderr','t':'F','log':'x'}",
            "{'stream':'stdout','t':'F:more','log':'b'}",
        ],
        &["2 {'log':'x'}", "3 {'log':'ab'}"],
    );
}

#[test]
fn past_a_limit_a_message_is_passed_on_and_counted() {
    let conf =
        |limit| format!("multiline_end_regexp /E/\nseparator +\nstream_identity_key s\n{limit}");
    for limit in ["max_message_pieces 2", "max_message_size 14"] {
        let expected = ["1 {'log':'a+b'}", "4 {'log':'c+E'}"];
        let filter = check(&conf(limit), &["a", "b", "c", "E"], &expected);
        assert_eq!(testing::warnings(&filter.context), "passed_early 1");
    }
    for limit in ["max_held_messages 2", "max_held_size 20"] {
        let mut filter = Fixture::new(&conf(limit));
        let passed = [1, 2, 3].map(|it| filter.send(&[&format!("{{'s':{it},'log':'a'}}")]));
        assert_eq!(passed.concat(), ["1 {'s':1,'log':'a'}"]);
        let many = [4, 5, 6, 7].map(|it| format!("{{'s':{it},'log':'a'}}"));
        assert_eq!(filter.send(&many.each_ref().map(String::as_str)).len(), 4);
        assert_eq!(testing::warnings(&filter.context), "passed_early 5");
    }
}
