//! What a collector tells about itself.

mod tail;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Output;

use logchute_simhdfs::{Fault, Hop, Rule};
use serde_json::{Value, json};

use crate::support::{
    Collector, PATIENCE, Setup, TIME, free_port, logchute, poll, source, wait_until,
};

const NULL: &str = "<match **>\n@type null\n@id out\n</match>\n";

/// A collector with a monitoring port.
struct Watched {
    collector: Collector,
    setup: Setup,
    port: u16,
}

fn webhdfs(buffer: &str) -> String {
    format!(
        "<match **>\n@type webhdfs\n@id out\nnamenode $NAMENODE\npath /${{tag}}/a.log\n\
         <buffer tag>\nretry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n</buffer>\n</match>\n"
    )
}

impl Watched {
    /// `monitor` is the inside of the monitoring `<source>`, without its address.
    fn start(monitor: &str, rest: &str) -> Self {
        let port = free_port();
        let monitor = format!("<source>\n{monitor}\nbind 127.0.0.1\nport {port}\n</source>\n");
        let setup = Setup::new(&(source("@id in") + &monitor + rest));
        let collector = setup.start();
        Self {
            collector,
            setup,
            port,
        }
    }

    fn agent(rest: &str) -> Self {
        Self::start("@type monitor_agent", rest)
    }

    fn send(&self, tag: &str, count: u64) {
        let events = (0..count).map(|n| (TIME, json!({ "n": n })));
        self.collector.connect().try_send(tag, events).unwrap();
    }

    fn exchange(&self, request: &str) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).unwrap();
        reply
    }

    fn request(&self, method: &str, path: &str) -> (u16, String) {
        let reply = self.exchange(&format!("{method} {path} HTTP/1.0\r\n\r\n"));
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.into())
    }

    fn get(&self, path: &str) -> String {
        let (status, body) = self.request("GET", path);
        assert_eq!(status, 200, "{body}");
        body
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    fn plugins(&self, query: &str) -> Vec<Value> {
        let answer = self.json(&format!("/api/plugins.json?{query}"));
        answer["plugins"].as_array().unwrap().clone()
    }

    /// The sum of the samples that begin with `prefix`.
    fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.get("/metrics");
        let samples = metrics.lines().filter(|line| line.starts_with(prefix));
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        let sum = values.reduce(|a, b| a + b);
        sum.unwrap_or_else(|| panic!("no {prefix} in {metrics}"))
    }

    #[track_caller]
    fn wait_for_metric(&self, prefix: &str, value: f64) {
        poll(|| (self.metric(prefix) == value).then_some(()));
        assert_eq!(self.metric(prefix), value, "{prefix}");
    }

    fn status(&self, arguments: &[&str]) -> Output {
        let address = format!("127.0.0.1:{}", self.port);
        let mut command = logchute();
        command.args(["status", &address]).args(arguments);
        command.output().unwrap()
    }
}

#[test]
fn fluentds_routes_and_the_metrics_agree_with_what_was_sent_and_written() {
    let watched = Watched::agent(&webhdfs("flush_interval 1h"));
    watched.send("a", 37);

    let output = &watched.plugins("@id=out")[0];
    assert_eq!(output["emit_records"], 37);
    assert_eq!(output["type"], "webhdfs");
    assert_eq!(output["output_plugin"], true);
    assert_eq!(output["buffer_stage_length"], 1);
    assert_eq!(output["buffer_queue_length"], 0);
    assert_eq!(watched.metric("logchute_buffer_waiting_events{"), 37.0);
    watched.wait_for_metric("logchute_input_events_total{input=\"in\"", 37.0);

    watched.collector.flush();
    watched.wait_for_metric("logchute_output_written_events_total{", 37.0);
    watched.wait_for_metric("logchute_buffer_waiting_events{", 0.0);
    let size = watched.setup.hdfs.read("/a/a.log").unwrap().len();
    assert_eq!(output["buffer_total_queued_size"], size);
}

#[test]
fn after_faults_the_counters_add_up_to_what_is_in_hdfs() {
    let watched = Watched::agent(&webhdfs("flush_mode immediate"));
    let hdfs = &watched.setup.hdfs;
    let written = "logchute_output_written_events_total{";
    let faults = [
        Fault::CutBody { keep: 70 },
        Fault::FalseSuccess { keep: 0 },
        Fault::LostReply,
        Fault::LostRequest,
    ];
    watched.send("a", 10);
    watched.wait_for_metric(written, 10.0);
    for (round, fault) in (2..).zip(faults) {
        hdfs.inject("APPEND", Hop::DataNode, fault);
        watched.send("a", 10);
        watched.wait_for_metric(written, f64::from(round * 10));
    }
    let frame = crate::support::pack(&json!(["a", [[TIME, {}]], { "chunk": "twice" }]));
    for _ in 0..2 {
        watched
            .collector
            .connect()
            .exchange(&frame, "twice")
            .unwrap();
    }
    watched.wait_for_metric(written, 51.0);
    watched.wait_for_metric("logchute_buffer_waiting_events{", 0.0);

    let paths = hdfs.paths();
    let lines: usize = paths
        .iter()
        .map(|path| watched.setup.lines(path).len())
        .sum();
    let bytes: usize = paths
        .iter()
        .map(|path| hdfs.read(path).unwrap().len())
        .sum();
    let total = |name: &str| watched.metric(&format!("logchute_output_{name}_total{{"));
    assert_eq!(lines, 51);
    assert_eq!(total("received_events"), 52.0);
    assert_eq!(total("resent_events"), 1.0);
    assert_eq!(total("written_bytes"), bytes as f64);
    assert!(total("repairs") >= 1.0 && total("fences") >= 1.0);
}

#[test]
fn a_failing_file_is_named_with_its_reason_and_the_collector_stays_ready() {
    let monitor = "@type monitor_agent\ninclude_retry true";
    let watched = Watched::start(monitor, &webhdfs("flush_mode immediate"));
    watched.setup.hdfs.restrict("/denied", Some(Rule::Denied));
    watched.send("denied", 3);
    watched.wait_for_metric("logchute_buffer_failing_files{", 1.0);

    let report: Value = serde_json::from_slice(&watched.status(&["--json"]).stdout).unwrap();
    assert_eq!(report["state"], "failing");
    assert_eq!(
        report["outputs"][0]["active_namenode"],
        watched.setup.hdfs.namenode()
    );
    let text = String::from_utf8(watched.status(&[]).stdout).unwrap();
    for expected in ["writes are failing", "/denied/a.log", "Permission denied"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(watched.plugins("@id=out")[0]["retry"]["next_time"].is_string());
    assert_eq!(watched.get("/readyz"), "ok\n");
    assert!(watched.status(&["--ready"]).status.success());

    watched.setup.hdfs.restrict("/denied", None);
    wait_until("it is healthy", || {
        watched.json("/status.json")["state"] == "ok"
    });
}

#[test]
fn a_full_buffer_makes_the_collector_unready_but_not_dead() {
    let watched = Watched::agent(&webhdfs(
        "flush_mode immediate\ntotal_limit_size 64k\nchunk_limit_size 16k",
    ));
    watched.setup.hdfs.go_away();
    let mut sender = watched.collector.connect();
    let sending = std::thread::spawn(move || {
        for _ in 0..200 {
            let noise: String = (0..4000).map(|_| fastrand::alphanumeric()).collect();
            sender.send("a", json!({ "noise": noise }));
        }
    });
    wait_until("it is unready", || {
        watched.request("GET", "/readyz").0 == 503
    });
    assert_eq!(watched.get("/healthz"), "ok\n");
    wait_until("`status --ready` says why", || {
        let answer = watched.status(&["--ready"]);
        !answer.status.success()
            && String::from_utf8_lossy(&answer.stderr).contains("takes no events")
    });

    watched.setup.hdfs.come_back();
    sending.join().unwrap();
    watched.wait_for_metric("logchute_ready", 1.0);
}

#[test]
fn counters_go_on_over_a_reload() {
    let filter = "<filter **>\n@type grep\n@id keep\n</filter>\n";
    let mut watched = Watched::agent(&(filter.to_owned() + &webhdfs("flush_mode immediate")));
    let creates =
        r#"logchute_hdfs_calls_total{output="out",type="webhdfs",op="CREATE",outcome="ok"}"#;
    for (round, tag) in (1..).zip(["a", "b", "c"]) {
        watched.send(tag, 5);
        let events = f64::from(round * 5);
        watched.wait_for_metric("logchute_output_written_events_total{", events);
        watched.collector.reload();
        watched.wait_for_metric("logchute_reloads_total", round.into());
        assert_eq!(watched.metric("logchute_input_events_total{"), events);
        assert_eq!(
            watched.metric("logchute_output_received_events_total{"),
            events
        );
        assert_eq!(
            watched.metric("logchute_output_recovered_events_total{"),
            0.0
        );
        assert_eq!(watched.metric(creates), f64::from(round));
        assert_eq!(watched.plugins("@id=keep")[0]["emit_records"], round * 5);
    }
}

#[test]
fn plugins_are_found_by_tag_id_and_type_and_stores_are_listed() {
    let copy =
        "<match a.*>\n@type copy\n@id both\n<store>\n@type null\n@id first\n</store>\n</match>\n";
    let watched = Watched::agent(&(copy.to_owned() + NULL));
    let ids = |query| {
        Vec::from_iter(
            watched
                .plugins(query)
                .iter()
                .map(|p| p["plugin_id"].clone()),
        )
    };
    assert_eq!(ids(""), ["in", "monitor_agent", "both", "first", "out"]);
    assert_eq!(ids("tag=a.b"), ["both"]);
    assert_eq!(ids("tag=b&type=copy"), ["out"]);
    assert_eq!(ids("%40type=null"), ["first", "out"]);
    assert_eq!(ids("id=in"), ["in"]);
    assert!(ids("id=nobody").is_empty());
    assert_eq!(
        watched.get("/api/plugins?id=in"),
        "plugin_id:in\tplugin_category:input\ttype:forward\toutput_plugin:false\tretry_count:\t\
         emit_records:0\temit_size:0\n"
    );
    assert_eq!(
        watched.json("/api/config.json")["pid"],
        watched.collector.pid()
    );
    assert_eq!(watched.request("GET", "/api/nothing").0, 404);
    assert_eq!(watched.request("POST", "/api/plugins").0, 405);
}

#[test]
fn what_the_secondary_takes_is_counted_on_both_sides() {
    let secondary =
        "<secondary>\n@type secondary_file\n@id spare\ndirectory spare\n</secondary>\n</match>";
    let output = webhdfs("flush_mode immediate\nretry_max_times 1").replace("</match>", secondary);
    let watched = Watched::agent(&output);
    watched.setup.hdfs.restrict("/a", Some(Rule::Denied));
    watched.send("a", 7);
    watched.wait_for_metric("logchute_output_diverted_events_total{output=\"out\"", 7.0);
    watched.wait_for_metric("logchute_output_written_events_total{output=\"spare\"", 7.0);
    assert_eq!(watched.plugins("id=out")[0]["output_plugin"], true);
    watched.wait_for_metric("logchute_notices{kind=\"diverted\"", 1.0);
    assert_eq!(watched.metric("logchute_notices{"), 1.0);
}

#[test]
fn a_sender_of_datagrams_is_listed_and_what_it_loses_is_a_notice() {
    let port = free_port();
    let udp = format!(
        "<source>\n@type udp\ntag a\nbind 127.0.0.1\nport {port}\n<parse>\n@type none\n</parse>\n</source>\n"
    );
    let limits = "flush_mode immediate\nmax_waiting_files 1";
    let watched = Watched::agent(&(udp + &webhdfs(limits)));
    watched.setup.hdfs.restrict("/other", Some(Rule::Denied));
    watched.send("other", 1);
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(b"line", ("127.0.0.1", port)).unwrap();

    watched.wait_for_metric("logchute_notices{kind=\"events_lost\"", 1.0);
    let sender = &watched.json("/status.json")["inputs"][1]["senders"][0];
    assert_eq!(sender["address"], "127.0.0.1");
    assert_eq!(sender["acks"], "unavailable");
    assert_eq!(
        (&sender["tags"], &sender["events"]),
        (&json!(["a"]), &json!(1))
    );
}

#[test]
fn parameters_are_shown_only_if_the_conf_says_so_and_never_a_secret() {
    let output = "<match **>\n@type null\n@id out\npassword hunter2\n</match>\n";
    let reserved = Watched::agent(output);
    assert_eq!(
        reserved.plugins("id=out&with_config=yes")[0].get("config"),
        None
    );

    let open = Watched::start("@type monitor_agent\ninclude_config true", output);
    assert_eq!(open.plugins("id=out")[0]["config"]["@type"], "null");
    assert!(!open.get("/api/plugins.json").contains("hunter2"));
}

#[test]
fn with_a_tag_the_counters_are_emitted_as_events() {
    let monitor = "@type monitor_agent\ntag own\nemit_interval 0.05";
    let watched = Watched::start(monitor, "<match own>\n@type stdout\n</match>\n");
    let record = r#"own: {"plugin_id":"in","plugin_category":"input","type":"forward""#;
    watched.collector.wait_for_log(record);
}

#[test]
fn fluentds_metric_names_are_served_with_the_confs_labels() {
    let monitors = "<source>\n@type prometheus_monitor\n</source>\n\
        <source>\n@type prometheus_output_monitor\ngauge_all false\n\
        <labels>\nworker w\"${worker_id}\n</labels>\n</source>\n";
    let monitor = "@type prometheus\nmetrics_path /m\ncontent_encoding gzip";
    let watched = Watched::start(monitor, &(monitors.to_owned() + NULL));
    watched.send("a", 37);

    let reply = watched.exchange("GET /m HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n");
    let body = reply.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4;
    let unzipped = std::io::read_to_string(flate2::read::GzDecoder::new(&reply[body..])).unwrap();
    for metrics in [
        unzipped,
        watched.get("/m"),
        watched.get("/aggregated_metrics"),
    ] {
        for line in [
            "# TYPE fluentd_output_status_emit_records counter",
            r#"fluentd_output_status_emit_records{worker="w\"0",plugin_id="out",type="null"} 37"#,
            r#"fluentd_status_retry_count{plugin_id="out",type="null",plugin_category="output"} 0"#,
        ] {
            assert!(metrics.lines().any(|found| found == line), "{metrics}");
        }
    }
}

#[test]
fn a_port_that_the_conf_wants_encrypted_is_not_opened_in_the_clear() {
    let conf = "<source>\n@type prometheus\nbind 127.0.0.1\nport 0\n<ssl>\nenable true\n</ssl>\n</source>\n";
    assert!(Setup::new(conf).refusal().contains("write <transport tls>"));
}

#[test]
fn status_says_what_to_do_when_nobody_answers() {
    let address = format!("127.0.0.1:{}", free_port());
    let output = logchute().args(["status", &address]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("refused") && said.contains("@type monitor_agent"),
        "{said}"
    );
}

#[test]
fn every_metric_is_in_the_manual_and_every_alert_uses_real_ones() {
    let watched = Watched::agent(&(tail::SOURCE.to_owned() + &webhdfs("flush_mode immediate")));
    tail::make_gap(&watched, "a.log");
    watched.wait_for_metric("logchute_output_written_events_total{", 2.0);
    let metrics = watched.get("/metrics");

    let manual = include_str!("../../../docs/monitoring.md");
    for line in metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "))
    {
        let name = line.split(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{name}`")),
            "the manual lacks {name}"
        );
    }
    let notices = metrics.split("logchute_notices{kind=\"").skip(1);
    for kind in notices.filter_map(|rest| rest.split('"').next()) {
        assert!(
            manual.contains(&format!("| `{kind}` |")),
            "the manual lacks {kind}"
        );
    }
    let words =
        include_str!("../../../conf/alerts.yml").split(|c: char| !c.is_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("logchute_")) {
        let is_served = |line: &str| line.split([' ', '{']).any(|word| word == name);
        // These need a broker, so the tests with a real one look for all that the manual lists.
        let is_kafkas = name.contains("_kafka_") && manual.contains(&format!("`{name}`"));
        assert!(
            is_kafkas || metrics.lines().any(is_served),
            "an alert uses {name}"
        );
    }
}
