//! `<security>`, against the transcripts of real clients and against our own.

use crate::forward::{Chunk, Client, Endpoint, Login};
use logchute_event::{Array, Record};

use super::*;

fn unhex(text: &serde_json::Value) -> Vec<u8> {
    let pairs = text.as_str().unwrap().as_bytes().chunks(2);
    pairs
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
        .collect()
}

fn security(lines: &str) -> String {
    format!(
        "<security>\nself_hostname collector.example\nshared_key example-shared-key\n{lines}\n</security>"
    )
}

#[test]
fn real_clients_get_the_recorded_answers_and_only_the_right_key_gets_events_in() {
    for path in captures("handshake-", ".json") {
        let transcript: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let server = &transcript["server"];
        let user = server["username"].as_str().map(|name| {
            format!(
                "user_auth true\n<user>\nusername {name}\npassword {}\n</user>",
                server["password"]
            )
        });
        let mut bench = Bench::new(&security(&user.unwrap_or_default()));
        let salts = [unhex(&server["nonce_hex"]), unhex(&server["auth_salt_hex"])];
        bench.salts = salts
            .into_iter()
            .filter_map(|salt| salt.try_into().ok())
            .collect();
        let bytes = [
            unhex(&transcript["ping_hex"]),
            unhex(&transcript["after_hex"]),
            msgpack(r#"["t",1,{}]"#),
        ]
        .concat();
        let outcome = bench.play(&bytes);
        assert_eq!(outcome, bench.play_cut(&bytes, &[1]), "{path:?}");
        assert_eq!(
            outcome.replies[0],
            unhex(&transcript["helo_hex"]),
            "{path:?}"
        );
        if transcript["pong"]["ok"] == false {
            assert_eq!(
                Array::new(&outcome.replies[1]).get(1),
                Some(Value::Bool(false))
            );
            assert_eq!(
                (outcome.events.len(), outcome.fault.as_str()),
                (0, "the handshake failed: shared_key mismatch")
            );
            continue;
        }
        assert_eq!(
            outcome.replies[1],
            unhex(&transcript["pong_hex"]),
            "{path:?}"
        );
        let acks = outcome.replies[2..]
            .iter()
            .map(|ack| Record::new(ack).get("ack").unwrap().as_str());
        assert_eq!(
            serde_json::json!(acks.collect::<Vec<_>>()),
            transcript["acks"],
            "{path:?}"
        );
        let expected = transcript["events"].as_array().unwrap();
        assert_eq!(outcome.events.len(), expected.len() + 1, "{path:?}");
        for ((tag, time, record), expected) in outcome.events.iter().zip(expected) {
            let record: serde_json::Value = serde_json::from_str(record).unwrap();
            assert_eq!(
                serde_json::json!({"tag": tag, "sec": time.seconds, "nsec": time.nanos, "record": record}),
                *expected
            );
        }
    }
}

#[test]
fn nothing_but_a_small_ping_is_taken_from_a_stranger() {
    let huge = b"\x96\xa4PING\xc6\x00\x10\x00\x00".to_vec();
    for bytes in [
        msgpack(r#"["t",1,{}]"#),
        br#"["t",1,{}]"#.to_vec(),
        huge,
        vec![0xc0],
    ] {
        let outcome = Bench::new(&security("")).play(&bytes);
        assert_eq!(
            (outcome.events.len(), outcome.fault.as_str()),
            (0, "the handshake failed: invalid ping message")
        );
    }
}

#[tokio::test]
async fn keys_users_and_networks_decide_who_gets_in() {
    let users = "user_auth true\n<user>\nusername ann\npassword a\n</user>\n<user>\nusername bob\npassword b\n</user>";
    let own = format!(
        "{users}\n<client>\nnetwork 127.0.0.0/255.0.0.0\nshared_key own\nusers ann\n</client>"
    );
    let elsewhere = "allow_anonymous_source false\n<client>\nnetwork 192.0.2.0/24\n</client>";
    let common = "example-shared-key";
    let cases = [
        ("", [common, "", ""], ""),
        ("", ["wrong", "", ""], "shared_key mismatch"),
        (users, [common, "bob", "b"], ""),
        (users, [common, "bob", "a"], "username/password mismatch"),
        (users, [common, "", ""], "username/password mismatch"),
        (&own, ["own", "ann", "a"], ""),
        (&own, ["own", "bob", "b"], "username/password mismatch"),
        (&own, [common, "ann", "a"], "shared_key mismatch"),
        (elsewhere, [common, "", ""], "anonymous source"),
        (
            "allow_anonymous_source false\n<client>\nhost 127.0.0.1\n</client>",
            [common, "", ""],
            "",
        ),
    ];
    for (lines, secrets, cause) in cases {
        let source = start(&security(lines)).await;
        let [shared_key, username, password] = secrets.map(String::from);
        let mut endpoint = Endpoint::new("127.0.0.1", source.address.port());
        endpoint.login = Some(Login {
            hostname: "client.example".into(),
            shared_key,
            username,
            password,
        });
        match Client::connect(&endpoint).await {
            Ok(mut client) => client
                .send(&Chunk::acked("t", &msgpack("[1,{}]"), 1).unwrap())
                .await
                .unwrap(),
            Err(error) => assert!(
                !cause.is_empty() && error.to_string().contains(cause),
                "{error}"
            ),
        }
        assert_eq!(
            source.recorder.events().len(),
            usize::from(cause.is_empty()),
            "{lines} {secrets:?}"
        );
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    let cases = [
        (security("user_auth true"), "<user>"),
        (security("allow_anonymous_source false"), "<client>"),
        (security("<client>\nnetwork ten\n</client>"), "no network"),
        (
            security("<client>\n</client>"),
            "either `host` or `network`",
        ),
        (
            "source_hostname_key h\nresolve_hostname false".into(),
            "needs this to be true",
        ),
        ("tag \"\"".into(), "must not be empty"),
        ("<transport udp>\n</transport>".into(), "tcp or tls"),
    ];
    for (lines, cause) in cases {
        let report = configure(&lines).err().unwrap();
        assert!(
            report.contains(cause) && !report.contains("example-shared-key"),
            "{report}"
        );
    }
}
