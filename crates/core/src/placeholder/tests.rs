use super::*;

fn resolve(path: &str, tag: &str, values: &[&[u8]]) -> String {
    let template = PathTemplate::parse(path, "host-1").unwrap();
    template.resolve(tag, 1_715_936_400, &Zone::utc(), values)
}

#[test]
fn placeholders_resolve_and_values_stay_text() {
    let path = "/l//%Y%m%d/${tag[-1]}-${tag[5]}-%{tag}.__HOSTNAME__";
    assert_eq!(
        resolve(path, "a.%Y", &[]),
        "/l/20240517/~25Y--a.~25Y.host-1"
    );
    assert_eq!(
        resolve("/${a}/${$.b[0]}/x", "", &[b"..", b"${tag}"]),
        "/~2e./${tag}/x"
    );
    assert_eq!(
        resolve("/${index}.%{index}", "", &[b"v"]),
        format!("/v.{INDEX}")
    );
}

#[test]
fn a_path_tells_the_tag_and_values_that_it_came_from() {
    let path = "/l+/%Y/${k}/${tag}.${tag[0]}.${hostname}.log";
    let template = PathTemplate::parse(path, "host-1").unwrap();
    let origin = |path: &str| template.origin(path, 1_715_936_400, &Zone::utc());
    for value in [&b"../a~b"[..], b"", b"\xff", "東京".as_bytes()] {
        let resolved = resolve(path, "_a.b", &[value]);
        for found in [
            origin(&resolved),
            origin(&resolved.replace(".log", &format!(".{INDEX}.log"))),
        ] {
            assert_eq!(
                (found.tag(), found.values(template.fields())),
                ("_a.b", vec![value])
            );
        }
    }
    assert_eq!(origin("/from/an/older/conf").tag(), "unknown");
}

#[test]
fn an_empty_value_before_a_dot_does_not_hide_the_other_values() {
    let path = "/${tag}/${k}.log";
    let template = PathTemplate::parse(path, "h").unwrap();
    let found = template.origin(&resolve(path, "a", &[b""]), 0, &Zone::utc());
    assert_eq!(
        (found.tag(), found.values(template.fields())),
        ("a", vec![&b""[..]])
    );
}

#[test]
fn a_value_after_a_dot_cannot_lead_out_of_its_folder() {
    assert_eq!(resolve("/a/.${tag}/x", ".", &[]), "/a/~2e./x");
    assert_eq!(resolve("/a/.${tag}/x", "", &[]), "/a/~2e/x");
    assert_eq!(resolve("/a/.${tag}/x", "b", &[]), "/a/.b/x");
    assert_eq!(resolve("../${tag}", "b", &[]), "../b");
}

#[test]
fn unknown_placeholders_are_refused() {
    for path in [
        "/${uuid:hostname}",
        "/__UUID_TIMESTAMP__",
        "/${tag_parts[0]}",
        "/${}",
    ] {
        assert!(
            PathTemplate::parse(path, "h")
                .unwrap_err()
                .contains("no placeholder")
        );
    }
}

#[test]
fn only_a_dated_path_has_a_period() {
    let period = |path| PathTemplate::parse(path, "h").unwrap().period_seconds();
    assert_eq!(period("/%Y/%-m/%d/%H"), Some(7200));
    assert_eq!(period("/%Y%m"), Some(31 * DAY_SECONDS + 3600));
    assert_eq!(period("/%H/100%%Y"), None);
}

#[test]
fn ranges_of_a_tag_are_rubys() {
    for (range, expected) in [
        ("1..-1", "bb.c"),
        ("0...2", "a.bb"),
        ("0..9", "a.bb.c"),
        ("-2..-2", "bb"),
        ("0...-1", "a.bb"),
        ("1...1", ""),
        ("2..1", ""),
        ("3..4", ""),
        ("-4..1", ""),
        ("0..-9", ""),
        ("0..9223372036854775807", "a.bb.c"),
    ] {
        let range = TagRange::parse(range).unwrap();
        assert_eq!(range.of("a.bb.c."), expected, "{range}");
        assert_eq!(range.of(""), "");
    }
}

#[test]
fn an_escaped_tag_stays_text_also_where_it_makes_folders() {
    let resolve = |path, tag| {
        let template = PathTemplate::parse(path, "h").unwrap();
        template.resolve(tag, 0, &Zone::utc(), &[])
    };
    assert_eq!(resolve("/${escaped_tag:_}", ".a.b/c"), "/~5fa_b~2fc");
    assert_eq!(resolve("/x${escaped_tag:/}.log", "a.b"), "/xa/b.log");
    assert_eq!(resolve("/${escaped_tag:/}", "../_a"), "/~/~/~2f_a");
    let deep = "a.".repeat(500);
    let deep = resolve("/${escaped_tag:/}", &deep);
    assert_eq!(deep.matches('/').count(), MAX_TAG_COMPONENTS);
}
