//! From an agent to an aggregator exactly once: kills, lost acks and failover.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::support::{Collector, Fate, Proxy, Setup, TIME, free_port, source, wait_until, webhdfs};

/// `servers` are a port each. Those after the first are standbys.
fn agent_conf(lines: &str, buffer: &str, servers: &[u16]) -> String {
    let server = |(index, port)| {
        format!(
            "<server>\nhost 127.0.0.1\nport {port}\nstandby {}\n</server>\n",
            index > 0
        )
    };
    format!(
        "{}<match **>\n@type forward\n{lines}\n{}<buffer tag>\npath buffer\nflush_mode immediate\n\
         retry_wait 0.05\nretry_max_interval 0.2\n{buffer}\n</buffer>\n</match>",
        source(""),
        String::from_iter(servers.iter().enumerate().map(server))
    )
}

fn agent(lines: &str, servers: &[u16]) -> Setup {
    Setup::new(&agent_conf(lines, "", servers))
}

/// It has a store for each name, and no receipts, so that only positions prevent a double.
pub fn aggregator_conf(stores: &[&str]) -> String {
    let store = |name: &&str| {
        webhdfs("store", &format!("/{name}\n@id {name}"))
            .replace("</buffer>", "detect_resends false\n</buffer>")
    };
    let stores = String::from_iter(stores.iter().map(store));
    format!("{}<match **>\n@type copy\n{stores}</match>", source(""))
}

fn aggregator() -> Setup {
    Setup::new(&aggregator_conf(&["a"]))
}

fn send(agent: &Collector, n: usize) {
    agent.connect().send("t", json!({ "n": n }));
}

/// The numbers in a file, once `last` is among them.
#[track_caller]
fn numbers(setup: &Setup, path: &str, last: usize) -> Vec<usize> {
    let read = || -> Vec<usize> {
        let number = |line: String| {
            line.strip_prefix("{\"n\":")?
                .strip_suffix('}')?
                .parse()
                .ok()
        };
        setup.lines(path).into_iter().filter_map(number).collect()
    };
    wait_until(&format!("{path} has {last}"), || read().contains(&last));
    read()
}

/// An agent whose first server has stored event 1, has not acknowledged it, and is now away.
struct InDoubt {
    agent: Setup,
    main: Setup,
    standby: Setup,
    /// Where the agent looks for `main`.
    port: u16,
    _aggregators: [Collector; 2],
}

impl InDoubt {
    /// Also gives the agent's process. `conf` gets the ports of the two servers.
    fn new(conf: impl Fn(&[u16]) -> String) -> (Self, Collector) {
        let (main, standby, port) = (aggregator(), aggregator(), free_port());
        let (agent, _aggregators) = (
            Setup::new(&conf(&[port, standby.port])),
            [main.start(), standby.start()],
        );
        let proxy = Proxy::start(port, main.port, |_| Fate::HoldAck);
        let process = agent.start();
        send(&process, 1);
        proxy.wait_for_frames(1);
        drop((process, proxy));
        let process = agent.start();
        let setups = Self {
            agent,
            main,
            standby,
            port,
            _aggregators,
        };
        (setups, process)
    }

    /// Brings the first server back, and waits until the agent has repeated its batch.
    fn settle(&self, agent: Collector) -> Vec<usize> {
        let proxy = Proxy::start(self.port, self.main.port, |_| Fate::Pass);
        proxy.wait_for_frames(1);
        agent.wait_for_log("works again");
        send(&agent, 9);
        numbers(&self.main, "/a", 9)
    }
}

#[test]
fn lost_acks_double_nothing_and_keep_the_order() {
    let (far, port) = (aggregator(), free_port());
    let lose_most = |frame| {
        if frame % 3 == 0 {
            Fate::Pass
        } else {
            Fate::LoseAck
        }
    };
    let _proxy = Proxy::start(port, far.port, lose_most);
    let near = Setup::new(&agent_conf("", "chunk_limit_records 2", &[port]));
    let (_far, agent) = (far.start(), near.start());
    (1..=10).for_each(|n| send(&agent, n));
    assert_eq!(numbers(&far, "/a", 10), Vec::from_iter(1..=10));
}

#[test]
fn kills_of_either_side_leave_every_event_once_in_both_outputs() {
    const ROUND: usize = 200;
    // A file's name may change after a kill, so these are local files.
    let store = |name| {
        format!(
            "<store>\n@type file\npath {name}\nappend true\n<format>\n@type json\n</format>\n\
             <buffer []>\nflush_mode immediate\ndetect_resends false\n</buffer>\n</store>\n"
        )
    };
    let far = Setup::new(&format!(
        "{}<match **>\n@type copy\n{}{}</match>",
        source(""),
        store("a"),
        store("b")
    ));
    let port = free_port();
    let near = Setup::new(&agent_conf("", "chunk_limit_records 20", &[port]));
    let (mut aggregator, mut agent) = (far.start(), near.start());
    for round in 0..6 {
        // Every other kill falls between the aggregator's sync and the agent's release.
        let fate = move |frame| match (round % 2, frame) {
            (0, 3) => Fate::HoldAck,
            _ => Fate::Pass,
        };
        let proxy = Proxy::start(port, far.port, fate);
        let events = (1..=ROUND).map(|n| (TIME, json!({ "n": round * ROUND + n })));
        agent.connect().try_send("t", events).unwrap();
        proxy.wait_for_frames(3);
        if round % 3 != 0 {
            drop(aggregator);
            aggregator = far.start();
        }
        if round % 2 == 0 || round == 3 {
            drop(agent);
            agent = near.start();
        }
    }
    let _proxy = Proxy::start(port, far.port, |_| Fate::Pass);
    let expected = String::from_iter((1..=6 * ROUND).map(|n| format!("{{\"n\":{n}}}\n")));
    for name in ["a.log", "b.log"] {
        let read = || fs::read_to_string(far.path(name)).unwrap_or_default();
        wait_until("the last event", || read().ends_with(":1200}\n"));
        assert!(
            read() == expected,
            "{name} has {} lines",
            read().lines().count()
        );
    }
}

#[test]
fn an_output_that_lacks_the_batch_in_doubt_gets_it_and_the_other_passes_over_it() {
    let (far, port) = (aggregator(), free_port());
    let (near, aggregator) = (agent("", &[port]), far.start());
    let (proxy, agent) = (
        Proxy::start(port, far.port, |_| Fate::LoseAck),
        near.start(),
    );
    send(&agent, 1);
    proxy.wait_for_frames(1);
    drop(proxy);
    aggregator.stop();
    far.write_conf(&aggregator_conf(&["a", "b"]));
    let (_aggregator, _proxy) = (far.start(), Proxy::start(port, far.port, |_| Fate::Pass));
    send(&agent, 2);
    assert_eq!(numbers(&far, "/a", 2), [1, 2]);
    assert_eq!(numbers(&far, "/b", 2), [1, 2]);
}

#[test]
fn a_batch_in_doubt_waits_for_its_server_across_a_kill_while_later_ones_fail_over() {
    let (doubt, agent) = InDoubt::new(|ports| agent_conf("", "", ports));
    send(&agent, 2);
    assert_eq!(numbers(&doubt.standby, "/a", 2), [2]);
    agent.wait_for_log("a batch in doubt waits for its own server");
    assert!(agent.stop().contains("events stay for the next start"));
    let agent = doubt.agent.start();
    send(&agent, 3);
    assert_eq!(numbers(&doubt.standby, "/a", 3), [2, 3]);
    drop(agent);
    let agent = doubt.agent.start();
    agent.wait_for_log("a write is waiting");
    assert_eq!(doubt.settle(agent), [1, 9]);
    assert_eq!(numbers(&doubt.standby, "/a", 3), [2, 3]);
}

#[test]
fn a_parked_batch_that_never_arrived_is_delivered() {
    let (main, standby, port) = (aggregator(), aggregator(), free_port());
    let near = agent(
        "ack_response_timeout 0.2\nrecover_wait 0",
        &[port, standby.port],
    );
    let hung = Proxy::start(port, main.port, |_| Fate::Delay);
    let (_main, _standby, agent) = (main.start(), standby.start(), near.start());
    send(&agent, 1);
    agent.wait_for_log("a batch in doubt waits for its own server");
    // The server that hangs gets no further batch.
    send(&agent, 2);
    assert_eq!(numbers(&standby, "/a", 2), [2]);
    drop(hung);
    let _proxy = Proxy::start(port, main.port, |_| Fate::Pass);
    assert_eq!(numbers(&main, "/a", 1), [1]);
}

#[test]
fn after_the_time_limit_a_batch_in_doubt_goes_to_another_server_and_is_counted() {
    let (doubt, agent) = InDoubt::new(|ports| agent_conf("in_doubt_timeout 2s", "", ports));
    agent.wait_for_log("a batch in doubt waits for its own server");
    assert_eq!(numbers(&doubt.standby, "/a", 1), [1]);
    agent.wait_for_log("kind=\"maybe_doubled\" count=1");
    assert_eq!(numbers(&doubt.main, "/a", 1), [1]);
}

#[test]
fn a_batch_in_doubt_does_not_wait_for_a_server_that_has_left_the_conf() {
    let (doubt, mut agent) = InDoubt::new(|ports| agent_conf("", "", ports));
    agent.wait_for_log("a batch in doubt waits for its own server");
    (doubt.agent).write_conf(&agent_conf("", "", &[doubt.standby.port]));
    agent.reload();
    assert_eq!(numbers(&doubt.standby, "/a", 1), [1]);
    agent.wait_for_log("maybe_doubled");
}

#[test]
fn a_batch_does_not_wait_for_a_server_that_keeps_no_positions() {
    let (main, standby, port) = (aggregator(), aggregator(), free_port());
    let near = agent("", &[port, standby.port]);
    let fate = |frame| {
        if frame == 1 {
            Fate::PlainAck
        } else {
            Fate::HoldAck
        }
    };
    let proxy = Proxy::start(port, main.port, fate);
    let (_main, _standby, agent) = (main.start(), standby.start(), near.start());
    send(&agent, 1);
    agent.wait_for_log("keeps no positions");
    send(&agent, 2);
    proxy.wait_for_frames(2);
    drop((agent, proxy));
    let _agent = near.start();
    assert_eq!(numbers(&standby, "/a", 2), [2]);
}

#[test]
fn when_retries_run_out_only_the_events_behind_a_batch_in_doubt_go_to_the_secondary() {
    let secondary = "<secondary>\n@type secondary_file\ndirectory dump\n</secondary>";
    let (doubt, agent) =
        InDoubt::new(|ports| agent_conf(secondary, "retry_max_times 2", &ports[..1]));
    agent.wait_for_log("a batch in doubt waits for its own server");
    send(&agent, 2);
    let dump = || fs::read(doubt.agent.path("dump/dump.bin.0")).unwrap_or_default();
    wait_until("the dump", || dump().ends_with(b"\x81\xa1n\x02"));
    assert!(!dump().windows(2).any(|it| it == b"n\x01"));
    assert_eq!(doubt.settle(agent), [1, 9]);
}

#[test]
fn only_so_many_batches_are_parked_and_the_others_wait_in_their_queues() {
    let (far, port) = (aggregator(), free_port());
    let near = Setup::new(&agent_conf("", "retry_max_times 0", &[port]));
    let works = Arc::new(AtomicBool::new(false));
    let own = works.clone();
    let fate = move |_| {
        if own.load(SeqCst) {
            Fate::Pass
        } else {
            Fate::LoseAck
        }
    };
    let (_far, proxy, agent) = (
        far.start(),
        Proxy::start(port, far.port, fate),
        near.start(),
    );
    let mut sender = agent.connect();
    (1..=130).for_each(|n| sender.send(&format!("t{n}"), json!({ "n": n })));
    let bodies = || {
        let files = fs::read_dir(near.path("buffer/logchute"))
            .unwrap()
            .flatten();
        files
            .filter(|it| it.file_name().to_string_lossy().starts_with("body-"))
            .count()
    };
    far.wait_for_lines("/a", 130);
    wait_until("the batches are parked", || bodies() >= 128);
    // Every tag is tried again after this, and would be parked if it could.
    proxy.wait_for_frames(3 * 130);
    assert_eq!(bodies(), 128);
    works.store(true, SeqCst);
    wait_until("they are delivered", || bodies() == 0);
    send(&agent, 131);
    let mut found = numbers(&far, "/a", 131);
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(1..=131));
    assert!(!agent.log().contains("maybe_doubled"));
}

fn copy_buffer(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

#[test]
fn a_buffer_restored_from_a_copy_goes_on_past_a_batch_that_the_original_delivered() {
    let (far, port) = (aggregator(), free_port());
    let near = agent("", &[port]);
    let (buffer, copy) = (near.path("buffer/logchute"), near.path("copy"));
    let (_far, proxy) = (far.start(), Proxy::start(port, far.port, |_| Fate::LoseAck));
    let agent = near.start();
    send(&agent, 1);
    proxy.wait_for_frames(1);
    drop(proxy);
    copy_buffer(&buffer, &copy);
    let _proxy = Proxy::start(port, far.port, |_| Fate::Pass);
    send(&agent, 2);
    numbers(&far, "/a", 2);
    drop(agent);
    copy_buffer(&copy, &buffer);
    send(&near.start(), 3);
    let _agent = near.start();
    assert_eq!(numbers(&far, "/a", 3), [1, 2, 3]);
}

/// In each sample, events 1 and 2 were sent to a server without an ack, and 3 waits behind 2.
/// In that of format 4, event 1 is parked. The samples are never changed.
#[test]
fn the_notes_of_every_format_drain() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/forward-buffers");
    for sample in ["d766c68", "4"] {
        let far = aggregator();
        let near = agent("", &[far.port]);
        copy_buffer(&samples.join(sample), &near.path("buffer/logchute"));
        let (_far, _near) = (far.start(), near.start());
        numbers(&far, "/a", 1);
        let mut found = numbers(&far, "/a", 3);
        found.sort_unstable();
        assert_eq!(found, [1, 2, 3], "{sample}");
    }
}
