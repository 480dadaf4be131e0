//! What the driver does with real sockets.

use std::io::ErrorKind;
use std::sync::Arc;

use logchute_core::api::Input;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::*;
use crate::testing::until;

fn acked(tag: &str, id: &str) -> Vec<u8> {
    msgpack(&format!(r#"["{tag}",1,{{"n":1}},{{"chunk":"{id}"}}]"#))
}

fn large(bytes: usize) -> Vec<u8> {
    msgpack(&format!(
        r#"["t",1,{{"pad":"{}"}},{{"chunk":"large"}}]"#,
        "x".repeat(bytes)
    ))
}

async fn send(source: &Source, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(source.address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

async fn expect_ack(stream: &mut TcpStream, id: &str) {
    let expected = msgpack(&format!(r#"{{"ack":"{id}"}}"#));
    let mut reply = vec![0; expected.len()];
    stream.read_exact(&mut reply).await.unwrap();
    assert_eq!(reply, expected);
}

async fn expect_reset(stream: &mut TcpStream) {
    let read = stream.read(&mut [0]).await.map_err(|error| error.kind());
    assert_eq!(read, Err(ErrorKind::ConnectionReset));
}

fn is_silent(stream: &TcpStream) -> bool {
    let peeked = socket2::SockRef::from(stream).peek(&mut [std::mem::MaybeUninit::uninit()]);
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[tokio::test]
async fn acks_follow_the_sync_while_reading_goes_on_and_reach_a_half_closed_sender() {
    let source = start("").await;
    source.recorder.syncs.send_replace(false);
    let mut stream = send(&source, &[acked("t", "a"), acked("t", "b")].concat()).await;
    stream.shutdown().await.unwrap();
    until("both are submitted", || source.recorder.events().len() == 2).await;
    until("the end is seen", || {
        source.recorder.receipts.lock()[1].connection.has_ended()
    })
    .await;
    assert!(is_silent(&stream));
    assert_eq!(source.input.counters().events.get(), 0);
    source.recorder.syncs.send_replace(true);
    expect_ack(&mut stream, "a").await;
    expect_ack(&mut stream, "b").await;
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(source.input.counters().events.get(), 2);
}

#[tokio::test]
async fn reading_pauses_while_too_many_submissions_wait_for_their_sync() {
    let source = start("").await;
    source.recorder.syncs.send_replace(false);
    let _stream = send(&source, &acked("t", "a").repeat(1000)).await;
    until("the window is full", || {
        source.recorder.events().len() >= 256
    })
    .await;
    assert_eq!(source.recorder.events().len(), 256);
    source.recorder.syncs.send_replace(true);
    until("all are in", || source.recorder.events().len() == 1000).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_sender_that_leaves_during_a_short_wait_for_room_is_noticed_and_its_frames_are_stored() {
    for resets in [false, true] {
        let source = start("").await;
        source.recorder.has_room.send_replace(false);
        let mut stream = send(&source, &[acked("t", "a"), acked("t", "b")].concat()).await;
        until("it waits for room", || {
            source.recorder.receipts.lock().len() == 1
        })
        .await;
        let connection = Arc::clone(&source.recorder.receipts.lock()[0].connection);
        stream.write_all(&acked("t", "unread")).await.unwrap();
        assert!(!connection.has_ended());
        if resets {
            socket2::SockRef::from(&stream)
                .set_linger(Some(std::time::Duration::ZERO))
                .unwrap();
        }
        drop(stream);
        until("the end is seen", || connection.has_ended()).await;
        source.recorder.has_room.send_replace(true);
        until("all are stored", || source.recorder.events().len() == 3).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_long_wait_frees_the_sockets_of_senders_that_left_and_keeps_what_will_not_come_again() {
    let source = start("").await;
    source.recorder.has_room.send_replace(false);
    let plain = |tag: &str| msgpack(&format!(r#"["{tag}",1,{{"n":1}}]"#));
    drop(send(&source, &acked("left", "a")).await);
    drop(send(&source, &plain("kept").repeat(6000)).await);
    drop(send(&source, &[acked("left", "b"), plain("kept")].concat()).await);
    let mut half_closed = send(&source, &acked("waited", "c")).await;
    half_closed.shutdown().await.unwrap();
    let mut mixed = send(&source, &[plain("waited"), acked("waited", "d")].concat()).await;
    mixed.shutdown().await.unwrap();
    let counters = source.input.counters();
    until("three are closed", || {
        counters.connections_closed.get() == 3
    })
    .await;
    until("the half-closed one is probed", || !is_silent(&half_closed)).await;
    assert_eq!(counters.refused_frames.get(), 2);

    source.recorder.has_room.send_replace(true);
    expect_ack(&mut half_closed, "c").await;
    expect_ack(&mut mixed, "d").await;
    source.input.stop().await;
    let count = |tag| {
        source
            .recorder
            .events()
            .iter()
            .filter(|it| it.0 == tag)
            .count()
    };
    assert_eq!(["left", "kept", "waited"].map(count), [0, 6001, 3]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stuck_sync_frees_the_socket_of_a_sender_that_left() {
    let source = start("").await;
    source.recorder.syncs.send_replace(false);
    drop(send(&source, &acked("t", "a")).await);
    let counters = source.input.counters();
    until("it is closed", || counters.connections_closed.get() == 1).await;
    source.recorder.syncs.send_replace(true);
    until("it is counted", || counters.events.get() == 1).await;
}

#[tokio::test]
async fn senders_that_stall_in_large_frames_time_out_together() {
    let source = start("frame_memory_limit 0\nframe_timeout 1").await;
    let (frame, mut stalled) = (large(300_000), Vec::new());
    for _ in 0..12 {
        stalled.push(send(&source, &frame[..70_000]).await);
    }
    let counters = source.input.counters();
    until("all queue", || counters.bytes.get() >= 12 * 65_536).await;
    // The last in the queue keeps its time, since nobody waits for it.
    let (started, last) = (std::time::Instant::now(), stalled.len() as u64);
    until("all are reset", || counters.refused_frames.get() == last).await;
    assert!(started.elapsed().as_secs() < last - 1);
    expect_ack(&mut send(&source, &frame).await, "large").await;
}

#[tokio::test]
async fn a_refused_frame_gets_a_reset_after_the_acks_of_the_good_ones() {
    for bad in [
        acked("refused", "b"),
        acked("unsynced", "b"),
        b"GET /".to_vec(),
    ] {
        let source = start("").await;
        let mut stream = send(&source, &[acked("t", "a"), bad].concat()).await;
        expect_ack(&mut stream, "a").await;
        expect_reset(&mut stream).await;
        let counters = source.input.counters();
        assert_eq!(
            (counters.events.get(), counters.refused_frames.get()),
            (1, 1)
        );
    }
}

#[tokio::test]
async fn large_frames_take_turns_and_small_senders_do_not_wait_for_them() {
    let source = start("frame_memory_limit 0").await;
    let frame = large(300_000);
    let mut first = send(&source, &frame[..200_000]).await;
    until("the first is being read", || {
        source.input.counters().bytes.get() == 200_000
    })
    .await;
    let mut second = TcpStream::connect(source.address).await.unwrap();
    let whole = frame.clone();
    let second = tokio::spawn(async move {
        second.write_all(&whole).await.unwrap();
        expect_ack(&mut second, "large").await;
    });
    until("the second has begun", || {
        source.input.counters().bytes.get() >= 200_000 + 65_536
    })
    .await;
    expect_ack(&mut send(&source, &acked("t", "small")).await, "small").await;
    assert_eq!(source.recorder.events().len(), 1);
    first.write_all(&frame[200_000..]).await.unwrap();
    expect_ack(&mut first, "large").await;
    second.await.unwrap();
}

#[tokio::test]
async fn a_sender_that_stalls_while_others_may_wait_for_it_is_reset() {
    let source = start("frame_timeout 0.05").await;
    let small = acked("t", "a");
    let mut harmless = send(&source, &small[..5]).await;
    expect_reset(&mut send(&source, &large(300_000)[..200_000]).await).await;
    harmless.write_all(&small[5..]).await.unwrap();
    expect_ack(&mut harmless, "a").await;
}

#[tokio::test]
async fn connections_beyond_the_limit_are_reset_until_one_ends() {
    let source = start("connection_limit 1").await;
    let mut first = send(&source, &acked("t", "a")).await;
    expect_ack(&mut first, "a").await;
    if let Ok(mut second) = TcpStream::connect(source.address).await {
        expect_reset(&mut second).await;
    }
    drop(first);
    until("the first has ended", || {
        source.input.counters().connections_closed.get() == 1
    })
    .await;
    expect_ack(&mut send(&source, &acked("t", "b")).await, "b").await;
}

#[tokio::test]
async fn stopping_stores_what_has_arrived_even_on_a_connection_not_yet_accepted() {
    let source = start("").await;
    let mut idle = send(&source, &acked("t", "a")).await;
    expect_ack(&mut idle, "a").await;
    let mut hasty = std::net::TcpStream::connect(source.address).unwrap();
    hasty
        .write_all(&msgpack(r#"["t",1,{}]"#).repeat(100))
        .unwrap();
    drop(hasty);
    source.input.stop().await;
    assert_eq!(source.recorder.events().len(), 101);
    assert_eq!(idle.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_reload_keeps_connections_even_in_mid_frame_and_frees_the_old_router() {
    let source = start("").await;
    let frame = acked("t", "b");
    let mut stream = send(&source, &[&acked("t", "a"), &frame[..6]].concat()).await;
    expect_ack(&mut stream, "a").await;
    let (reloaded, recorder) = (configure("add_tag_prefix new").unwrap(), Recorder::new());
    let elsewhere = configure("port 1").unwrap();
    assert!(!elsewhere.take_over(&*source.input, Arc::new(recorder.clone())));
    assert!(reloaded.take_over(&*source.input, Arc::new(recorder.clone())));
    source.input.stop().await;
    assert_eq!(Arc::strong_count(&source.recorder.frames), 1);
    stream.write_all(&frame[6..]).await.unwrap();
    expect_ack(&mut stream, "b").await;
    assert_eq!(recorder.lines(), [r#"new.t {"n":1}"#]);
    assert_eq!(reloaded.counters().events.get(), 2);
}

#[tokio::test]
async fn the_senders_name_is_looked_up() {
    let source = start("source_hostname_key host").await;
    expect_ack(&mut send(&source, &acked("t", "a")).await, "a").await;
    let name = dns_lookup::lookup_addr(&source.address.ip()).unwrap_or("127.0.0.1".into());
    assert_eq!(
        source.recorder.lines(),
        [format!(r#"t {{"n":1,"host":"{name}"}}"#)]
    );
}

#[tokio::test]
async fn a_udp_heartbeat_is_answered() {
    let source = start("").await;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket.send_to(&[0], source.address).await.unwrap();
    let mut reply = [9; 4];
    assert_eq!((socket.recv(&mut reply).await.unwrap(), reply[0]), (1, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn connections_are_as_old_as_their_place_in_the_backlog() {
    const COUNT: usize = 8;
    let source = start("").await;
    let address = source.address;
    // The only worker is busy with this, so it then accepts them all before it serves any.
    let connect_all = tokio::spawn(async move {
        [(); COUNT].map(|()| std::net::TcpStream::connect(address).unwrap())
    });
    let mut streams = connect_all.await.unwrap();
    for (number, stream) in streams.iter_mut().enumerate() {
        std::io::Write::write_all(stream, &acked("t", "a")).unwrap();
        until("it is read", || {
            source.recorder.receipts.lock().len() > number
        })
        .await;
    }
    let receipts = source.recorder.receipts.lock();
    assert!(receipts.is_sorted_by(|a, b| a.connection.is_older_than(&b.connection)));
}
