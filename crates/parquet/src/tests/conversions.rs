use logchute_event::Value;
use logchute_event::pack::{self, MapWriter};
use serde_json::{Value as Json, json};

use super::*;

/// The row with its extra column parsed, and the column that a value did not fit.
fn shown(schema: &Schema, time: Time, record: &[u8]) -> (Json, Option<String>) {
    let ((row, misfit), mut text) = (row(schema, time, record), Vec::new());
    crate::write_as_json(schema.layout(true).columns(), &row, &mut text);
    let mut row: Json = serde_json::from_slice(&text).unwrap();
    if let Some(extra) = row.get_mut("extra") {
        *extra = serde_json::from_str(extra.as_str().unwrap()).unwrap();
    }
    (row, misfit)
}

fn converted(columns: &str, record: impl AsRef<[u8]>) -> (Json, Option<String>) {
    shown(&schema(columns), Time::default(), &packed(record))
}

#[test]
fn a_value_that_plainly_is_its_type_is_converted() {
    let moment = r#""2024-05-17T10:00:00Z""#;
    for (kind, value, expected) in [
        ("boolean", r#""TRUE""#, "true"),
        ("tinyint", "-128", "-128"),
        ("int", r#"" 200 ""#, "200"),
        ("int", "200.0", "200"),
        ("int", r#""2.0e2""#, "200"),
        (
            "bigint",
            r#""-9223372036854775808""#,
            "-9223372036854775808",
        ),
        ("float", "0.1", "0.10000000149011612"),
        ("double", r#""1.5e300""#, "1.5e300"),
        ("double", "9007199254740992", "9007199254740992.0"),
        ("decimal(5,2)", "-0.05", r#""-0.05""#),
        ("decimal(5,2)", r#""999.990""#, r#""999.99""#),
        (
            "decimal(38,0)",
            r#""1e37""#,
            r#""10000000000000000000000000000000000000""#,
        ),
        ("string", "1.5", r#""1.5""#),
        ("string", r#"{"a":[1]}"#, r#""{\"a\":[1]}""#),
        ("varchar(2)", r#""東京""#, r#""東京""#),
        ("date", r#""1582-10-15""#, r#""1582-10-15""#),
        ("date", r#""9999-12-31""#, r#""9999-12-31""#),
        ("date", r#""2024/05/17""#, r#""2024-05-17""#),
        ("timestamp", "1715940000", moment),
        ("timestamp", r#""1715940000""#, moment),
        ("timestamp", r#""2024-05-17 19:00:00+09:00""#, moment),
        ("timestamp", r#""2024-05-17 10:00:00""#, moment),
        ("timestamp", r#""17/May/2024:03:00:00 -0700""#, moment),
        ("timestamp", "0", r#""1970-01-01T00:00:00Z""#),
        ("timestamp", "100000000", r#""1973-03-03T09:46:40Z""#),
        (
            "timestamp",
            r#""1970-01-01 00:33:44""#,
            r#""1970-01-01T00:33:44Z""#,
        ),
        ("timestamp", "-0.5", r#""1969-12-31T23:59:59.5Z""#),
        (
            "timestamp",
            r#""-0.000000001""#,
            r#""1969-12-31T23:59:59.999999999Z""#,
        ),
        ("array<int>", r#"[1,"2",null]"#, "[1,2,null]"),
        ("map<int,string>", r#"{"1":2}"#, r#"{"1":"2"}"#),
        ("struct<a:int,b:int>", r#"{"B":"1"}"#, r#"{"b":1}"#),
    ] {
        let expected: Json = serde_json::from_str(expected).unwrap();
        let found = converted(&format!("v:{kind}"), format!(r#"{{"v":{value}}}"#));
        assert_eq!(found, (json!({ "v": expected }), None), "{kind} {value}");
    }
}

#[test]
fn any_other_value_is_null_and_goes_into_the_extra_column() {
    for (kind, values) in [
        ("boolean", r#"[1, "yes", ""]"#),
        ("tinyint", "[128, -129]"),
        (
            "int",
            r#"["-", "", "1,000", "0x10", 1.5, 2147483648, true, [1], "1e999999999"]"#,
        ),
        ("bigint", "[9223372036854775808, 1e17, 9007199254740992.0]"),
        ("float", "[1e39, 1e-60, 16777217]"),
        (
            "double",
            r#"["nan", "1e999", "1e-999", 9007199254740993, "9007199254740993"]"#,
        ),
        ("decimal(5,2)", r#"[1000, 0.001, ".", "1.2.3", "--1"]"#),
        ("decimal(38,18)", "[1.1234567890123457]"),
        ("double", r#"["1234567890123456789012345678901234567890"]"#),
        ("varchar(2)", r#"["abc", 100]"#),
        ("binary", "[1]"),
        (
            "date",
            r#"["2024-02-30", "2024-05-17 10:00", "1582-10-14", "01-02-2024", 19860]"#,
        ),
        (
            "timestamp",
            r#"[1715940000000, "May 17 10:00:00", "1899-12-31T23:59:59Z", [1]]"#,
        ),
        (
            "timestamp",
            r#"["2262-04-12 00:00:00", "2024-05-17 10:00:00 XYZT", "2024-05-17 x"]"#,
        ),
        ("timestamp", r#"[2024, "2024", 2024.0, "202405", 20240517]"#),
        ("array<int>", r#"[1, {}]"#),
        ("struct<a:int>", r#"["a", []]"#),
    ] {
        for value in serde_json::from_str::<Vec<Json>>(values).unwrap() {
            let record = json!({ "v": value });
            let found = converted(&format!("v:{kind}"), record.to_string());
            assert_eq!(
                found,
                (json!({ "extra": record }), Some("v".to_owned())),
                "{kind}"
            );
        }
    }
}

#[test]
fn arrays_that_would_be_stored_as_millions_of_values_go_into_the_extra_column() {
    let members = Vec::from_iter((0..1000).map(|it| format!("m{it}:int"))).join(",");
    let items = json!(vec![json!({}); 1500]);
    let record = json!({ "v": [items, items, items] });
    let columns = format!("v:array<array<struct<{members}>>>");
    let row = json!({ "v": [items, items, null], "extra": record });
    let found = converted(&columns, record.to_string());
    assert!(found == (row, Some("v".to_owned())));
}

#[test]
fn the_extra_column_has_only_what_the_others_lack() {
    let columns = "pod:string=$.k.pod, s:struct<a:int,b:int>, first:int=$.l[0], n:array<int>";
    let record =
        r#"{"k":{"pod":"p","ns":"n"},"s":{"a":1,"b":"x","c":3},"l":[7,8],"n":[1,"x"],"extra":0}"#;
    let extra =
        json!({"k": {"ns": "n"}, "s": {"b": "x", "c": 3}, "l": [7, 8], "n": [1, "x"], "extra": 0});
    let row = json!({"extra": extra, "pod": "p", "s": {"a": 1}, "first": 7, "n": [1, null]});
    assert_eq!(converted(columns, record), (row, Some("s.b".to_owned())));
    assert_eq!(
        converted(columns, r#"{"k":{"pod":"p"},"s":null}"#),
        (json!({"pod": "p"}), None)
    );
    assert_eq!(
        converted(columns, r#"{"k":{}}"#).0,
        json!({"extra": {"k": {}}})
    );
}

#[test]
fn a_key_in_another_case_counts_unless_the_exact_one_is_there() {
    let row = |record| converted("user:int", record).0;
    assert_eq!(
        row(r#"{"User":1,"USER":2}"#),
        json!({"user": 1, "extra": {"USER": 2}})
    );
    assert_eq!(
        row(r#"{"User":1,"user":2}"#),
        json!({"user": 2, "extra": {"User": 1}})
    );
}

#[test]
fn bytes_that_are_not_utf8_are_replaced_in_a_string_and_kept_in_the_extra_column() {
    let found = converted(
        "v:string",
        b"{\"v\":\"caf\xe9\",\"\xff\":[NaN,{\"a\":\"\xfe\"}]}",
    );
    let extra =
        json!({"v": {"$base64": "Y2Fm6Q=="}, "$base64:/w==": ["NaN", {"a": {"$base64": "/g=="}}]});
    assert_eq!(
        found,
        (
            json!({"v": "caf\u{fffd}", "extra": extra}),
            Some("v".to_owned())
        )
    );
}

#[test]
fn a_map_has_no_null_key_and_none_twice() {
    let mut record = packed(r#"{"v":0}"#);
    record.pop();
    let mut map = MapWriter::new(&mut record);
    for key in [Value::Uint(1), Value::Str(b"1"), Value::Nil] {
        pack::int(map.key(key), 5);
    }
    drop(map);
    let (row, misfit) = row(&schema("v:map<string,int>"), Time::default(), &record);
    let Some((_, Value::Map(map))) = Record::new(&row).entries().next() else {
        panic!("the map comes first");
    };
    assert_eq!((map.entries().count(), misfit.as_deref()), (1, Some("v")));
}

#[test]
fn the_time_and_the_tag_come_first_and_a_time_out_of_range_is_kept() {
    let mut schema = schema("v:int");
    (schema.time_column, schema.tag_column) = (Some("ts".to_owned()), Some("tag".to_owned()));
    let layout = schema.layout(true);
    let names = Vec::from_iter(layout.columns().iter().map(|it| it.name.as_str()));
    assert_eq!(names, ["ts", "tag", "extra", "v"]);
    let at = |seconds| shown(&schema, Time::from_seconds(seconds), &packed("{}"));
    assert_eq!(
        at(-1),
        (json!({"ts": "1969-12-31T23:59:59Z", "tag": "a.b"}), None)
    );
    let far = json!({"tag": "a.b", "extra": {"$time": i64::MAX}});
    assert_eq!(at(i64::MAX), (far, Some("ts".to_owned())));
}
