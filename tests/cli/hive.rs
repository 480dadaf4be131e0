//! `<hive>`, against a model of the metastore. `tests/hadoop` has real ones.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use logchute_metastore::model::Model;
use logchute_metastore::thrift::{Message, REPLY};
use logchute_metastore::{Column, Definition, Storage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::support::{Setup, free_port, source, wait_until};

const PATH: &str = "/access/service=${service}/${hostname}.log";
const JSON: &str = "<format>\n@type json\n</format>";

#[derive(Default)]
struct State {
    model: Model,
    /// It takes calls and answers none.
    hangs: bool,
}

pub struct Metastore {
    state: Arc<Mutex<State>>,
    pub port: u16,
    _runtime: Runtime,
}

impl Metastore {
    pub fn start() -> Self {
        let (state, runtime) = (Arc::<Mutex<State>>::default(), Runtime::new().unwrap());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), state.clone());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, state) = (BufReader::new(socket), shared.clone());
                tokio::spawn(async move {
                    while let Ok(mut message) = Message::read(&mut socket).await {
                        if !state.lock().hangs {
                            message.body =
                                state.lock().model.answer(&message.method, &message.body);
                            message.kind = REPLY;
                            let _ = socket.write_all(&message.encode()).await;
                        }
                    }
                });
            }
        });
        Self {
            state,
            port,
            _runtime: runtime,
        }
    }

    fn section(&self, columns: &str) -> String {
        let port = self.port;
        format!(
            "<hive>\nmetastore thrift://127.0.0.1:{port}\ntable logs.access\ncolumns {columns}\n</hive>"
        )
    }

    /// The first value and the location of each partition, once there are `count`.
    pub fn wait_for_partitions(&self, count: usize) -> Vec<(String, String)> {
        let all = || self.state.lock().model.partitions();
        wait_until("the partitions are there", || all().len() >= count);
        Vec::from_iter(
            all()
                .into_iter()
                .map(|(values, at, _)| (values[0].clone(), at)),
        )
    }
}

fn output(pattern: &str, path: &str, lines: &str) -> String {
    format!(
        "<match {pattern}>\n@type webhdfs\nnamenode $NAMENODE\nhostname h\npath {path}\n{lines}\n\
         <buffer []>\nflush_mode immediate\nretry_wait 0.05\nretry_max_interval 0.2\n</buffer>\n</match>\n"
    )
}

fn conf(lines: &str) -> String {
    source("") + &output("**", PATH, &format!("{JSON}\n{lines}"))
}

/// Whether the command succeeded, and all that it printed.
fn run(setup: &Setup, arguments: &[&str]) -> (bool, String) {
    let done = setup.command().args(arguments).output().unwrap();
    let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
    (done.status.success(), printed)
}

fn table_with(columns: &[(&str, &str)]) -> Model {
    Model::with_table(&Definition {
        name: "logs.access".parse().unwrap(),
        columns: Vec::from_iter(columns.iter().map(|(name, kind)| Column::new(name, kind))),
        partition_keys: vec!["service".to_owned()],
        storage: Storage::json(),
        folder: "/access".to_owned(),
        file_system: None,
        default_file_system: None,
    })
}

#[test]
fn each_folder_is_registered_with_its_true_value_if_the_metastore_can_hold_that() {
    let metastore = Metastore::start();
    let roll = "<roll>\nidle_timeout 0.2\n</roll>\n";
    let setup = Setup::new(&conf(&(roll.to_owned() + &metastore.section("n:int"))));
    let collector = setup.start();
    let (long, too_long) = ("東".repeat(100), "z".repeat(300));
    for service in ["", "a/b 5%", &long, &too_long] {
        collector.connect().send("t", json!({ "service": service }));
    }
    let found = metastore.wait_for_partitions(4);
    let folders = found
        .iter()
        .map(|(_, at)| at.strip_prefix("hdfs://model").unwrap());
    let files = Vec::from_iter(folders.map(|it| format!("{it}/h.0.log")));
    assert!(
        files.iter().all(|it| setup.lines(it).len() == 1),
        "{files:?}"
    );
    assert_eq!(found[0].0, "__HIVE_DEFAULT_PARTITION__");
    assert_eq!(
        (&*found[1].0, &*files[1]),
        ("a/b 5%", "/access/service=a~2fb 5~25/h.0.log")
    );
    assert_eq!(files[2], format!("/access/service={}/h.0.log", found[2].0));
    assert!(files[3].contains("~x") && found[3].0 == long, "{found:?}");
}

#[test]
fn without_a_table_an_empty_value_keeps_its_name() {
    let setup = Setup::new(&conf(""));
    let collector = setup.start();
    collector.connect().send("t", json!({}));
    setup.wait_for_lines("/access/service=/h.log", 1);
}

#[test]
fn a_metastore_that_hangs_delays_no_file_and_its_partitions_outlive_a_kill() {
    let metastore = Metastore::start();
    metastore.state.lock().hangs = true;
    let timeouts = "open_timeout 1h\nread_timeout 1h\n";
    let setup = Setup::new(&conf(&(timeouts.to_owned() + &metastore.section("n:int"))));
    let mut collector = setup.start();
    for service in ["a", "b"] {
        collector.connect().send("t", json!({ "service": service }));
        setup.wait_for_lines(&format!("/access/service={service}/h.log"), 1);
        collector.reload();
    }
    drop(collector);
    metastore.state.lock().hangs = false;
    let _collector = setup.start();
    assert_eq!(metastore.wait_for_partitions(2).len(), 2);
}

#[test]
fn a_drain_fails_until_the_partitions_are_registered() {
    let metastore = Metastore::start();
    metastore.state.lock().hangs = true;
    let setup = Setup::new(&conf(&metastore.section("n:int")));
    let collector = setup.start();
    collector.connect().send("t", json!({ "service": "a" }));
    setup.wait_for_lines("/access/service=a/h.log", 1);
    collector.stop();
    let (has_passed, printed) = run(&setup, &["drain", "--timeout", "1s"]);
    assert!(
        !has_passed && printed.contains("1 partition that the metastore may lack"),
        "{printed}"
    );
    metastore.state.lock().hangs = false;
    let (has_passed, printed) = run(&setup, &["drain", "--timeout", "1m"]);
    assert!(has_passed, "{printed}");
    assert_eq!(metastore.state.lock().model.partitions().len(), 1);
}

#[test]
fn a_backlog_that_another_output_drains_is_registered_too() {
    let metastore = Metastore::start();
    let lines = format!("{JSON}\n{}", metastore.section("n:int"));
    let conf =
        |pattern| source("") + &output("other", "/other.h", JSON) + &output(pattern, PATH, &lines);
    let setup = Setup::new(&conf("t"));
    setup.hdfs.go_away();
    setup.start().connect().send("t", json!({ "service": "a" }));
    setup.hdfs.come_back();
    setup.write_conf(&conf("t u"));
    let collector = setup.start();
    collector.wait_for_log("the unclaimed buffer is drained");
    assert_eq!(metastore.state.lock().model.partitions().len(), 1);
}

#[test]
fn a_late_path_outside_the_table_is_no_partition() {
    let metastore = Metastore::start();
    let late = "<late>\nmax_age 1d\npath /late/service=${service}/h.log\n</late>\n";
    let setup = Setup::new(&conf(&(late.to_owned() + &metastore.section("n:int"))));
    let collector = setup.start();
    collector.connect().try_send("t", [(1, json!({}))]).unwrap();
    setup.wait_for_lines("/late/service=__HIVE_DEFAULT_PARTITION__/h.log", 1);
    let on_time = (crate::support::now(), json!({ "service": "a" }));
    collector.connect().try_send("t", [on_time]).unwrap();
    let found = metastore.wait_for_partitions(1);
    assert_eq!(
        found,
        [("a".to_owned(), "hdfs://model/access/service=a".to_owned())]
    );
}

#[test]
fn a_conflict_is_shown_while_files_go_on_and_ends_when_the_table_is_mended() {
    let (metastore, port) = (Metastore::start(), free_port());
    metastore.state.lock().model = table_with(&[("n", "string")]);
    let monitor =
        format!("<source>\n@type monitor_agent\nbind 127.0.0.1\nport {port}\n</source>\n");
    let setup = Setup::new(&(monitor + &conf(&metastore.section("n:int"))));
    let collector = setup.start();
    collector.connect().send("t", json!({ "service": "a" }));
    setup.wait_for_lines("/access/service=a/h.log", 1);
    let conflict = "has `n:string` as column 1, and the conf has `n:int`";
    collector.wait_for_log(conflict);
    let get = |route: &str| {
        let (mut socket, mut answer) = (
            TcpStream::connect(("127.0.0.1", port)).unwrap(),
            String::new(),
        );
        write!(socket, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    let table = || {
        serde_json::from_str::<Value>(&get("/status.json")).unwrap()["outputs"][0]["table"].take()
    };
    wait_until("the partition is pending", || {
        table()["pending_partitions"] == 1
    });
    assert!(table()["conflict"].as_str().unwrap().contains(conflict));
    for name in [
        "logchute_table_pending_partitions{",
        "logchute_table_conflict{",
    ] {
        assert!(
            get("/metrics")
                .lines()
                .any(|it| it.starts_with(name) && it.ends_with(" 1")),
            "{name}"
        );
    }
    let (_, status) = run(&setup, &["status", &format!("127.0.0.1:{port}")]);
    assert!(
        status.contains(conflict) && status.contains("1 partition pending"),
        "{status}"
    );
    let (has_passed, checked) = run(&setup, &["check"]);
    assert!(!has_passed && checked.contains(conflict), "{checked}");
    assert_eq!(metastore.state.lock().model.changes, 0);

    metastore.state.lock().model = table_with(&[("n", "int")]);
    wait_until("it is registered", || table()["pending_partitions"] == 0);
    assert_eq!(
        (&table()["conflict"], &table()["registrations"]),
        (&Value::Null, &json!(1))
    );
}

#[test]
fn check_says_what_will_become_of_the_table_and_changes_nothing() {
    let metastore = Metastore::start();
    let dead = format!("thrift://127.0.0.1:{}", free_port());
    let section = metastore
        .section("n:int, m:date")
        .replace("metastore ", &format!("metastore {dead}, "));
    let setup = Setup::new(&conf(&section));
    for (model, expected) in [
        (
            Model::default(),
            "will be created with the first file, at hdfs://model/access",
        ),
        (table_with(&[("n", "int")]), "will gain m:date"),
        (
            table_with(&[("n", "int"), ("m", "date"), ("x", "int")]),
            "fits, and has 1 column after",
        ),
    ] {
        metastore.state.lock().model = model;
        let (has_passed, printed) = run(&setup, &["check"]);
        assert!(has_passed && printed.contains(expected), "{printed}");
        assert!(printed.contains("warning metastore"), "{printed}");
        assert_eq!(metastore.state.lock().model.changes, 0);
    }
}

/// No test that uses it connects.
fn idle_section(lines: &str) -> String {
    format!(
        "<hive>\nmetastore 127.0.0.1:{}\ntable logs.t\n{lines}\n</hive>",
        free_port()
    )
}

#[test]
fn what_hive_cannot_read_is_refused_with_advice() {
    let setup = Setup::new("");
    for (path, format, other, hive, advice) in [
        (PATH, "@type ltsv", "", "", "no SerDe for this format"),
        (PATH, "@type json", "", "", "JSON lines need `columns`"),
        (
            PATH,
            "@type json",
            "",
            "columns service:int",
            "two columns `service`",
        ),
        (
            PATH,
            "@type tsv\nkeys a,b",
            "",
            "columns a:int",
            "one for each of a, b",
        ),
        (
            PATH,
            "@type tsv\nkeys a,b\ndelimiter ::",
            "",
            "",
            "one ASCII character",
        ),
        (
            PATH,
            "@type csv\nfields a",
            "",
            "columns a:int",
            "every CSV column as a string",
        ),
        (
            PATH,
            "@type parquet\ncolumns a:int",
            "",
            "columns a:int",
            "those in <format>",
        ),
        (PATH, "", "compress snappy", "", "use hadoop_snappy"),
        (
            PATH,
            "",
            "compress gzip\nextension .log",
            "",
            "by the extension `.gz`",
        ),
        (
            PATH,
            "",
            "<roll>\nin_use_prefix x\n</roll>",
            "",
            "would read unfinished files",
        ),
        (PATH, "", "", "file_system /logs", "fs.defaultFS"),
        ("/t/${tag}/h.log", "", "", "", "all `name=value`"),
        (
            "/t/a-b=${tag}/h.log",
            "",
            "",
            "",
            "`a-b` cannot name a partition",
        ),
        ("/t/_h.log", "", "", "", "Hive skips a file"),
    ] {
        let lines = format!(
            "<format>\n{format}\n</format>\n{other}\n{}",
            idle_section(hive)
        );
        setup.write_conf(&output("**", path, &lines));
        let (has_passed, printed) = run(&setup, &["--dry-run"]);
        assert!(
            !has_passed && printed.contains(advice),
            "{advice}: {printed}"
        );
    }
}

#[test]
fn schema_prints_the_statement_of_each_table() {
    let parquet = "<format>\n@type parquet\ncolumns user:string\n</format>";
    let text = idle_section("file_system HDFS://logs/");
    let local = format!(
        "<match c>\n@type file\npath /data/local/tag=${{tag}}/h\n{parquet}\n<buffer tag>\n</buffer>\n</match>\n"
    );
    let setup = Setup::new(
        &[
            output("a", "/t/h.log", &text),
            output("b", "/w/Web-Logs/service=${service}/h.parquet", parquet),
            local,
            output("d", "/w/${tag}/h.parquet", parquet),
            output("e", "/plain/h.log", JSON),
        ]
        .concat(),
    );
    let (has_passed, printed) = run(&setup, &["schema", "-c", "td-agent.conf"]);
    assert!(has_passed && !printed.contains("/plain"), "{printed}");
    for expected in [
        "CREATE EXTERNAL TABLE `logs`.`t` (\n  `time` string,\n  `tag` string,\n  `record` string\n)\n",
        "'field.delim' = '\\t'",
        "LOCATION 'hdfs://logs/t';",
        "CREATE EXTERNAL TABLE `default`.`web_logs` (",
        "PARTITIONED BY (`service` string)\nSTORED AS PARQUET\nLOCATION '/w/Web-Logs';",
        "LOCATION 'file:///data/local';",
        "-- These files make no table:",
    ] {
        assert!(printed.contains(expected), "{expected}: {printed}");
    }
}
