//! Frames that do not fit the disk, or that race with their re-send.

use std::sync::Arc;
use std::time::Duration;

use logchute_buffer::disk::FaultyDisk;
use logchute_buffer::{Buffer, Key, Options};
use logchute_core::api::{Connection, Readiness, Receipt, Refusal};

use super::BufferWriter;
use super::Untimely;
use crate::plan::Plan;
use crate::testing;

const RECORD_BYTES: usize = 1 << 10;
const LARGE_RECORDS: u64 = 64;
/// Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

struct SmallDisk {
    disk: FaultyDisk,
    writer: Arc<BufferWriter>,
    plan: Arc<Plan>,
}

impl SmallDisk {
    fn new() -> Self {
        let plan = testing::plan("");
        let disk = FaultyDisk::new(0);
        let options = Options {
            held_bytes: 4 * RECORD_BYTES,
            reserve_bytes: RECORD_BYTES as u64,
            ..Options::default()
        };
        let writer =
            BufferWriter::open(Buffer::open(Arc::new(disk.clone()), options).unwrap()).unwrap();
        Self { disk, writer, plan }
    }

    /// Submits records that do not compress. Once they are spooled, half as much is left free.
    async fn store(&self, records: u64) -> Result<(), Refusal> {
        let mut random = fastrand::Rng::with_seed(records);
        let mut transaction = self.writer.buffer().transaction();
        let lane = transaction.lane(&Key::from(&b"key"[..])).unwrap();
        for _ in 0..records {
            let noise = (0..RECORD_BYTES).map(|_| random.u8(..));
            transaction.push(lane, 0, |out| out.extend(noise)).unwrap();
        }
        let sealed = transaction.seal(0).unwrap();
        if sealed.is_spooled() {
            self.disk
                .set_capacity(Some(self.disk.used_bytes() + sealed.bytes() / 2));
        }
        let stored = async {
            self.writer
                .open_frame()
                .submit(&self.plan, sealed, None, Untimely::default())
                .await?
                .await
        };
        tokio::time::timeout(PATIENCE, stored)
            .await
            .expect("the output stalls")
    }

    fn stored_and_refused(&self) -> (u64, u64) {
        (
            self.writer.buffer().usage().records,
            self.writer.counters().refused.get(),
        )
    }
}

#[tokio::test]
async fn a_frame_that_can_never_fit_is_refused_and_the_next_is_taken() {
    let small = SmallDisk::new();
    let refusal = small.store(LARGE_RECORDS).await.unwrap_err();
    assert!(refusal.0.contains("too large"), "{refusal}");
    assert_eq!(small.stored_and_refused(), (0, LARGE_RECORDS));

    small.store(1).await.unwrap();
    assert_eq!(small.stored_and_refused(), (1, LARGE_RECORDS));
    assert_eq!(small.writer.blockage(), None);
    small.writer.close_if_unused();
}

#[tokio::test]
async fn a_frame_that_may_fit_once_the_backlog_has_drained_waits_for_room() {
    let small = SmallDisk::new();
    small.store(1).await.unwrap();
    let make_room = async {
        while small.writer.blockage().is_none() {
            small.writer.changed.notified().await;
        }
        small.disk.set_capacity(None);
        std::future::pending().await
    };
    tokio::select! {
        stored = small.store(LARGE_RECORDS) => stored.unwrap(),
        () = make_room => {}
    }
    assert_eq!(small.stored_and_refused(), (1 + LARGE_RECORDS, 0));
    small.writer.close_if_unused();
}

#[test]
fn a_full_buffer_delays_markers_as_long_again_and_at_most_for_timekey_wait() {
    const WAIT_MILLIS: i64 = 600_000;
    for (full_millis, delay_millis) in [(0, 0), (2000, 2000), (900_000, WAIT_MILLIS)] {
        let buffer = Buffer::open(
            Arc::<logchute_buffer::disk::MemoryDisk>::default(),
            Default::default(),
        );
        let writer = BufferWriter::open(buffer.unwrap()).unwrap();
        let markers_at = |now| writer.taking_since_millis(now, WAIT_MILLIS) + WAIT_MILLIS;
        let filled = markers_at(0) + WAIT_MILLIS;
        let freed = filled + full_millis;
        writer.queue.lock().fullness = Some("full".to_owned());
        assert_eq!(markers_at(filled), filled);
        assert_eq!(markers_at(freed), freed + delay_millis);
        writer.queue.lock().fullness = None;
        assert_eq!(markers_at(freed + 1000), freed + delay_millis);
        writer.close_if_unused();
    }
}

#[tokio::test]
async fn a_frame_and_its_resend_that_are_both_found_ready_are_stored_once() {
    let SmallDisk { writer, plan, .. } = SmallDisk::new();
    let connections = [Connection::open(), Connection::open()];
    let [original, resend] = connections.each_ref().map(|connection| {
        let mut transaction = writer.buffer().transaction();
        let lane = transaction.lane(&Key::from(&b"key"[..])).unwrap();
        transaction.push(lane, 0, |out| out.push(1)).unwrap();
        let (sealed, mut frame) = (transaction.seal(0).unwrap(), writer.open_frame());
        let receipt = Receipt {
            fingerprint: 7,
            connection: connection.clone(),
            frame: connection.next_frame(),
        };
        let readiness = frame.check(&plan, &sealed, Some(&receipt));
        assert!(matches!(readiness, Ok(Readiness::Ready)));
        frame.submit(&plan, sealed, Some(receipt), Untimely::default())
    });
    original.await.unwrap().await.unwrap();
    let (resent, ()) = tokio::join!(biased; resend, async { connections[0].end() });
    resent.unwrap().await.unwrap();
    assert_eq!(writer.buffer().usage().records, 1);
    writer.close_if_unused();
}
