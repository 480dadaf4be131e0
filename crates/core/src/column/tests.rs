use super::*;

fn read(text: &str) -> Result<String, String> {
    let show = |it: &Declared| format!("{}={}", it.column, it.field);
    Ok(Vec::from_iter(parse_declared(text)?.iter().map(show)).join(" "))
}

#[test]
fn a_list_is_the_same_however_it_is_typed() {
    for text in [
        "user:string, sum:decimal(9,2)",
        "user : STRING ,sum:Decimal( 9, 2 ),",
        "`user` string, `sum` numeric(9,2)",
        "user:string\r\n  sum:decimal(9,2)\n",
        r#"["user:string", "sum:decimal(9,2)"]"#,
    ] {
        assert_eq!(read(text).unwrap(), "user:string=user sum:decimal(9,2)=sum");
    }
}

#[test]
fn a_column_reads_its_name_as_typed_or_the_field_after_it() {
    assert_eq!(
        read("userId:int, pod:string = $.k.pod, odd:int=$['a, b'],ua:string=user-agent").unwrap(),
        "userid:int=userId pod:string=$.k.pod odd:int=$['a, b'] ua:string=user-agent"
    );
    assert!(parse_columns("userId:int").is_ok() && parse_columns("a:int=b").is_err());
}

#[test]
fn every_type_is_read_back_from_its_spelling() {
    let text = "struct<a:boolean,b:tinyint,c:smallint,d:int,e:bigint,f:float,g:double,\
                h:decimal(38,38),i:varchar(9),j:char(2),k:binary,l:date,m:timestamp,\
                n:map<string,array<string>>>";
    let kind: ColumnType = text.parse().unwrap();
    assert_eq!((kind.to_string().as_str(), kind.leaves()), (text, 15));
}

#[test]
fn a_mistake_is_named_with_its_fix() {
    let deep = format!("a:{}int", "array<".repeat(100_000));
    let many = Vec::from_iter((0..=MAX_COLUMNS).map(|it| format!("c{it}:int"))).join(",");
    for (text, expected) in [
        ("", "no column is listed"),
        ("user, code", "write `user:string`"),
        ("a:text", "`text` is no type"),
        ("a:int; b:int", "expected `,` before `; b:int`"),
        ("a:int b:int", "expected `,` before `b:int`"),
        ("a:int=x b:int", "expected `,` before `b:int`"),
        ("user-agent:string", "write `user_agent:string=user-agent`"),
        ("$.k.pod:string", "write `k_pod:string=$.k.pod`"),
        ("a:int, A:int", "`a` is listed twice"),
        ("a:struct<b:int,B:int>", "`b` is listed twice"),
        ("a:decimal(39,2)", "from 1 to 38"),
        ("a:decimal(5,6)", "from 0 to 5"),
        ("a:varchar", "needs a length"),
        ("a:array", "needs what it holds"),
        ("a:array<int", "expected `>` at the end"),
        ("a:map<double,int>", "strings or integers"),
        ("a:int=", "a field must follow"),
        (&deep, "nested more than 16 deep"),
        (&many, "more than 2000"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
