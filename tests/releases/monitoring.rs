//! Every route, JSON field, metric and label of a running collector.

use std::io::{Read, Write};
use std::net::TcpStream;

use logchute_simhdfs::Rule;
use serde_json::{Value, json};

use crate::support::{PATIENCE, Setup, free_port, logchute, source, wait_until};
use crate::surface::Surface;

const COMMON_ROUTES: [&str; 5] = ["/", "/status.json", "/metrics", "/healthz", "/readyz"];
const AGENT_ROUTES: [&str; 4] = [
    "/api/plugins.json",
    "/api/plugins",
    "/api/config.json",
    "/api/config",
];
const PROMETHEUS_ROUTES: [&str; 1] = ["/aggregated_metrics"];

/// Turns on everything that adds a field or a metric.
fn conf(agent: u16, prometheus: u16) -> String {
    source("")
        + &format!(
            "<system>\nroot_dir state\n</system>
            <source>\n@type monitor_agent\nbind 127.0.0.1\nport {agent}
              include_config true\ninclude_retry true\n</source>
            <source>\n@type prometheus\nbind 127.0.0.1\nport {prometheus}\n</source>
            <source>\n@type prometheus_monitor\n</source>
            <source>\n@type prometheus_output_monitor\n</source>
            <filter **>\n@type grep\n</filter>
            <match **>\n@type webhdfs\nnamenode $NAMENODE\npath /${{tag}}/%Y.log
              <buffer>\nflush_mode immediate\nretry_wait 1h\n</buffer>\n</match>\n"
        )
}

/// The media type and the body, if the answer is 200.
fn get(port: u16, route: &str) -> Option<(String, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    let head = head.to_ascii_lowercase();
    let mut headers = head.lines();
    let media_type = headers.find_map(|line| line.strip_prefix("content-type: "))?;
    let media_type = media_type.split(';').next().unwrap();
    (&head[9..12] == "200").then(|| (media_type.into(), body.into()))
}

fn add_json(surface: &mut Surface, path: &str, value: &Value) {
    let kind = match value {
        Value::Null => None,
        Value::Bool(_) => Some("bool"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(items) => {
            for item in items {
                add_json(surface, &format!("{path}[]"), item);
            }
            Some("array")
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                add_json(surface, &format!("{path}.{name}"), field);
            }
            Some("object")
        }
    };
    surface.add(path.into(), kind.map(Into::into));
}

fn add_metrics(surface: &mut Surface, text: &str) {
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            let (name, kind) = declaration.split_once(' ').unwrap();
            surface.add(format!("metric {name}"), [kind.into()]);
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#'))
        {
            let labels = labels.split(',').filter_map(|it| it.split_once("=\""));
            let labels = labels.map(|(label, _)| format!("label {label}"));
            surface.add(format!("metric {name}"), labels);
        }
    }
}

fn add_routes(surface: &mut Surface, input: &str, port: u16, own_routes: &[&str]) {
    for route in COMMON_ROUTES.iter().chain(own_routes) {
        let Some((media_type, body)) = get(port, route) else {
            continue;
        };
        surface.add(format!("route {input} {route}"), [media_type]);
        if route.ends_with(".json") {
            let value = serde_json::from_str(&body).unwrap();
            add_json(surface, &format!("field {route} $"), &value);
        } else if route.ends_with("metrics") {
            add_metrics(surface, &body);
        } else if route.starts_with("/api/") {
            let fields = body.split(['\t', '\n']).filter_map(|it| it.split_once(':'));
            fields.for_each(|(name, _)| surface.add(format!("field {route} {name}"), []));
        }
    }
}

#[test]
fn every_released_route_field_and_metric_is_served() {
    let (agent, prometheus) = (free_port(), free_port());
    let setup = Setup::new(&conf(agent, prometheus));
    setup.hdfs.restrict("/denied", Some(Rule::Denied));
    let collector = setup.start();
    for tag in ["written", "denied"] {
        collector.connect().send(tag, json!({}));
    }
    wait_until("one file is written and one has failed", || {
        let status: Value = serde_json::from_str(&get(agent, "/status.json").unwrap().1).unwrap();
        let output = &status["outputs"][0];
        output["events"]["written"] == 1 && output["buffer"]["files"][0]["failure"].is_object()
    });

    let mut surface = Surface::default();
    add_routes(&mut surface, "monitor_agent", agent, &AGENT_ROUTES);
    add_routes(&mut surface, "prometheus", prometheus, &PROMETHEUS_ROUTES);
    let address = format!("127.0.0.1:{agent}");
    let status = logchute().args(["status", "--json", &address]).output();
    let status = serde_json::from_slice(&status.unwrap().stdout).unwrap();
    add_json(&mut surface, "field status --json $", &status);
    surface.assert_keeps_releases("monitoring.txt");
}
