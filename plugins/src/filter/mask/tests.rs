use std::sync::Arc;

use logchute_core::api::{Filter, Filtered};
use logchute_core::testing::{self, TIME, packed};
use logchute_event::pack::{self, MapWriter};
use logchute_event::{Event, Record, Value, json, value_len};

const ALL: &str = "detect email,card,ip,bearer,url_secret";
const KEY: &str = "0123456789abcdef0123456789abcdef";

/// A mask with these lines and rules, in which `;` ends a line, or the conf's report.
fn configured(lines: &str, rules: &[&str]) -> Result<Arc<dyn Filter>, String> {
    let rules = String::from_iter(rules.iter().map(|it| format!("<rule>;{it};</rule>;")));
    let conf = format!("<filter>;@type mask;{lines};{rules}</filter>").replace(';', "\n");
    let (section, context) = testing::section(&conf);
    super::configure(&section, &context).map_err(|_| testing::report(&section))
}

fn apply(mask: &dyn Filter, bytes: &[u8]) -> Result<Vec<u8>, Filtered> {
    let (record, mut rebuilt) = (Record::new(bytes), b"earlier".to_vec());
    let verdict = mask.apply("a", Event { time: TIME, record }, &mut rebuilt);
    let rebuilt = rebuilt.strip_prefix(b"earlier").unwrap().to_vec();
    if verdict != Filtered::Replace(TIME) {
        assert!(rebuilt.is_empty());
        return Err(verdict);
    }
    assert_eq!(value_len(&rebuilt), Some(rebuilt.len()));
    Ok(rebuilt)
}

/// JSON with `'` for `"`, before and after.
fn through(mask: &dyn Filter, record: &str) -> String {
    let Ok(rebuilt) = apply(mask, &packed(&record.replace('\'', "\""))) else {
        return "unchanged".into();
    };
    let mut text = Vec::new();
    json::write(&rebuilt, json::Style::Generate, &mut text);
    String::from_utf8(text).unwrap().replace('"', "'")
}

fn masked(rules: &[&str], record: &str) -> String {
    through(&*configured("", rules).unwrap(), record)
}

#[test]
fn detectors_reach_keys_nested_values_and_numbers_and_are_counted_by_rule() {
    let mask = configured("", &["name mail;detect email", "detect card,ip"]).unwrap();
    let record = "{'a@b.cc':1,'c@d.ee':[{'m':'to e@f.gg, 10.0.0.1'}],\
                  'n':[4111111111111111,-4111111111111111,4111111111111111.0,7,null]}";
    let expected = "{'[email]':1,'[email]~2':[{'m':'to [email], [ip]'}],\
                    'n':['[card]','-[card]','[card]',7,null]}";
    assert_eq!(through(&*mask, record), expected);
    assert_eq!(mask.mask().unwrap().matches(), [("mail", 3), ("2", 4)]);
    let clean = packed(r#"{"a":["b",{"c":1.5}]}"#);
    assert_eq!(apply(&*mask, &clean), Err(Filtered::Keep));
}

#[test]
fn binary_and_invalid_text_is_masked_and_keeps_its_other_bytes() {
    let record = |text: &[u8]| {
        let mut bytes = Vec::new();
        let values = [Value::Str(text), Value::Bin(text), Value::Ext(7, text)];
        pack::entries(&mut bytes, (0..).map(Value::Uint).zip(values));
        bytes
    };
    let mask = configured("", &[ALL, r"pattern /id-\d+/"]).unwrap();
    let before = record(b"\xff\xe2\x82 id-17 \xc3 jos\xe9@x.com\0 10.0.0.1\xff");
    let after = record(b"\xff\xe2\x82 [masked] \xc3 [email]\0 [ip]\xff");
    assert_eq!(apply(&*mask, &before), Ok(after));
}

#[test]
fn keys_choose_fields_by_name_path_and_wildcard() {
    let record = "{'id':1,'User':{'ID':2,'x_token':3},'list':[{'id':4},5],'a.b':6,'a':{'b':7}}";
    for (keys, expected) in [
        ("id", "124"),
        ("$.id", "1"),
        ("$.user.id", "2"),
        ("$.*.id", "24"),
        ("$.list.id", "4"),
        ("$.list[*].id", "4"),
        ("$.list[-1]", "5"),
        ("$..id", "124"),
        ("$.**.b", "7"),
        ("*_token, $['a.b']", "36"),
        ("*t*k*", "3"),
        ("a.b", "67"),
        ("user", "23"),
        ("*;except user, $.list[0]", "1567"),
        ("idx", ""),
    ] {
        let after = masked(&[&format!("keys {keys}")], record);
        let is_gone = |digit: &char| after != "unchanged" && !after.contains(*digit);
        let gone = String::from_iter("1234567".chars().filter(is_gone));
        assert_eq!(gone, expected, "{keys}");
    }
    let rules = ["keys a, b;except $.b.c;detect ip"];
    assert_eq!(
        masked(
            &rules,
            "{'a':'1.2.3.4','b':{'c':'1.2.3.4','d':'::1'},'e':'::1'}"
        ),
        "{'a':'[ip]','b':{'c':'1.2.3.4','d':'[ip]'},'e':'::1'}"
    );
}

#[test]
fn removing_corrects_the_length_of_containers_of_every_size() {
    let mask = configured("", &["keys x, $.list[0];action remove", ALL]).unwrap();
    for len in [1, 15, 16, 65_536] {
        let (all, rest) = (vec!["0"; len].join(","), vec!["0"; len - 1].join(","));
        let record = format!("{{'m':'::1','x':{{'a':1}},'list':[{all}],'y':{{'x':1,'x':2}}}}");
        let expected = format!("{{'m':'[ip]','list':[{rest}],'y':{{}}}}");
        assert!(through(&*mask, &record) == expected, "{len}");
    }
}

#[test]
fn each_action_gives_what_the_manual_says() {
    for (rule, before, after) in [
        ("detect email;action remove", "'<a@b.cc>'", "'<>'"),
        ("keys v;replacement x", "{'a':1}", "'x'"),
        (
            "detect card;action keep_last",
            "'4111-1111-1111-1111'",
            "'****1111'",
        ),
        (
            "keys v;action keep_last",
            "['añoñ',1,null]",
            "['****oñ','****',null]",
        ),
        (
            "detect ip;action network",
            "'10.1.2.3 2001:db8:1:2::3 ::ffff:10.1.2.3'",
            "'10.1.2.0 2001:db8:1:: ::ffff:10.1.2.0'",
        ),
        (
            "keys v;action network;ipv4_prefix 0;ipv6_prefix 128",
            "['10.1.2.3:80','::1','host']",
            "['0.0.0.0','::1','[masked]']",
        ),
        (
            "pattern /(?<=id=)\\w*/",
            "'id=é id=7'",
            "'id=é id=[masked]'",
        ),
    ] {
        let record = format!("{{'v':{before}}}");
        assert_eq!(masked(&[rule], &record), format!("{{'v':{after}}}"));
    }
}

#[test]
fn where_rules_overlap_none_keeps_what_another_hides() {
    let rules = [
        "detect ip,card;action keep_last",
        "detect url_secret,bearer",
    ];
    let record =
        "{'v':['?token=10.1.2.3','Bearer a-4111111111111111-b','?key=4111 1111 1111 1111']}";
    let expected = "{'v':['?token=[url_secret]','Bearer [bearer]','?key=[masked]']}";
    assert_eq!(masked(&rules, record), expected);
    let rules = ["keys v;action keep_last", "keys v;action remove"];
    assert_eq!(masked(&rules, record), "{}");
}

#[test]
fn a_hash_is_the_same_for_a_field_a_match_and_a_number_however_the_key_was_saved() {
    for saved in [KEY.into(), format!("\u{feff}{KEY}\r\n")] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, saved).unwrap();
        let lines = format!("hash_key_file {}", file.path().display());
        let mask = configured(&lines, &["keys a;action hash", "pattern /42/;action hash"]);
        // printf 42 | openssl dgst -sha256 -hmac KEY
        let expected = "{'a':['H','H'],'b':'x H'}".replace('H', "3b12d0412db185c98ff58825ed4c81cf");
        assert_eq!(
            through(&*mask.unwrap(), "{'a':[42,'42'],'b':'x 42'}"),
            expected
        );
    }
}

#[test]
fn an_event_that_cannot_be_searched_is_dropped() {
    let mask = configured("", &[ALL, r"pattern /(x+)+\1y(?=z)/"]).unwrap();
    let mut slow = Vec::new();
    let mut map = MapWriter::new(&mut slow);
    map.field("a", Value::Str(b"a@b.cc"));
    map.field("b", Value::Str(&[&[b'x'; 100][..], b"-yz"].concat()));
    drop(map);
    for record in [&slow[..], b"\x81\x91\xa6a@b.cc\x01", b"\x82\xa1a\xa6a@b.cc"] {
        assert_eq!(apply(&*mask, record), Err(Filtered::Drop));
    }
}

#[test]
fn no_depth_overflows_the_stack() {
    let nested = |inner: &[u8]| [&b"\x81\xa1a".repeat(100_000), inner].concat();
    let mask = configured("", &[ALL, "keys $.**.a.**.b"]).unwrap();
    assert!(apply(&*mask, &nested(b"\xa3::1")) == Ok(nested(b"\xa4[ip]")));
}

#[test]
fn a_rule_that_would_mask_nothing_is_refused_and_no_key_is_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "tooshort\n").unwrap();
    let short = format!("hash_key_file {}", file.path().display());
    for (lines, rule, said) in [
        ("", "kyes a", "needs `keys`, `detect` or `pattern`"),
        ("", "detect emial", "did you mean `email`"),
        ("", "keys", "nothing is masked"),
        ("", "keys a b", "put commas between names"),
        ("", "keys a;action network;ipv4_prefix 33", "32 bits"),
        ("", "keys a;action hash", "needs `hash_key_file`"),
        (&short, "keys a", "shorter than 16 bytes"),
        (&format!("hash_key {KEY}"), "keys a", "out of the conf"),
        (&format!("hash_key_env {KEY}"), "keys a", "not the key"),
    ] {
        let report = configured(lines, &[rule]).err().expect(rule);
        assert!(report.contains(said), "{report}");
        assert!(
            !report.contains(KEY) && !report.contains("tooshort"),
            "{report}"
        );
    }
}
