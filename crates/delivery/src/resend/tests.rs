use super::*;

fn receipt(connection: &Arc<Connection>) -> Receipt {
    Receipt {
        fingerprint: 7,
        connection: connection.clone(),
        frame: connection.next_frame(),
    }
}

#[test]
fn after_an_orderly_close_only_the_last_frame_has_a_twin() {
    let (first, second, now) = (Connection::open(), Connection::open(), Instant::now());
    let mut resends = Resends::default();
    let original = receipt(&first);
    resends.note(&original, None, now);
    assert!(matches!(resends.judge(&original), Verdict::New));
    assert!(matches!(
        resends.judge(&receipt(&second)),
        Verdict::Unless(_)
    ));
    first.end();
    assert!(matches!(resends.judge(&receipt(&second)), Verdict::Resent(id) if id == first.id()));
    first.next_frame();
    assert!(matches!(resends.judge(&receipt(&second)), Verdict::New));
}

#[test]
fn an_entry_answers_for_one_resend_and_lasts_an_hour() {
    let now = Instant::now();
    let mut resends = Resends::recover(BTreeMap::from([(1, 7u128.to_le_bytes())]), now);
    let connection = Connection::open();
    assert!(matches!(
        resends.judge(&receipt(&connection)),
        Verdict::Resent(1)
    ));
    resends.note(&receipt(&connection), Some(1), now);
    assert!(matches!(resends.judge(&receipt(&connection)), Verdict::New));
    assert!(resends.expire(now + LIFETIME).is_empty());
    assert_eq!(resends.expire(now + 2 * LIFETIME), [connection.id()]);
}

/// Sends frames with these fingerprints as admission would, and returns those that are stored.
fn send(
    resends: &mut Resends,
    connection: &Arc<Connection>,
    fingerprints: impl IntoIterator<Item = u128>,
) -> Vec<u128> {
    let is_stored = |&fingerprint: &u128| {
        let receipt = Receipt {
            fingerprint,
            ..receipt(connection)
        };
        if let Verdict::Unless(other) = resends.judge(&receipt) {
            resends.end_wait(&receipt, &other, true);
        }
        let moved_from = match resends.judge(&receipt) {
            Verdict::Overtaken => return false,
            Verdict::Resent(id) => Some(id),
            Verdict::New | Verdict::Unless(_) => None,
        };
        resends.note(&receipt, moved_from, Instant::now());
        if resends.is_overfull() {
            resends.expire(Instant::now());
        }
        moved_from.is_none()
    };
    fingerprints.into_iter().filter(is_stored).collect()
}

fn pipelined() -> Arc<Connection> {
    let connection = Connection::open();
    connection.mark_pipelined();
    connection
}

#[test]
fn earlier_frames_are_recognised_if_their_acks_may_be_unread() {
    let orderly: fn(&Connection) = |_| {};
    for (mark, stored_again) in [
        (orderly, &[1, 2][..]),
        (Connection::mark_cut, &[]),
        (Connection::mark_pipelined, &[]),
    ] {
        let (mut resends, first) = (Resends::default(), Connection::open());
        send(&mut resends, &first, 1..=3);
        mark(&first);
        first.end();
        resends.expire(Instant::now());
        assert_eq!(send(&mut resends, &Connection::open(), 1..=3), stored_again);
    }
}

#[test]
fn equal_frames_are_stored_as_often_as_one_connection_sent_them() {
    let mut resends = Resends::default();
    for (sent, stored) in [
        (&[1, 1, 2][..], &[1, 1, 2][..]),
        (&[1, 1, 2, 1], &[1]),
        (&[2, 1, 1, 1, 2], &[2]),
    ] {
        let connection = pipelined();
        assert_eq!(send(&mut resends, &connection, sent.to_vec()), stored);
        connection.end();
    }
}

#[test]
fn a_sender_that_waits_for_acks_and_repeats_itself_resends_only_its_last_frame() {
    let (mut resends, first) = (Resends::default(), Connection::open());
    send(&mut resends, &first, [1, 1, 1]);
    first.mark_cut();
    first.end();
    assert_eq!(send(&mut resends, &Connection::open(), [1, 1, 1]), [1, 1]);
}

#[test]
fn frames_read_late_from_the_old_connection_are_not_stored_again() {
    for has_second_ended in [false, true] {
        let (mut resends, first, second) = (Resends::default(), pipelined(), Connection::open());
        send(&mut resends, &first, [1]);
        first.end();
        assert_eq!(send(&mut resends, &second, 1..=4), [2, 3, 4]);
        if has_second_ended {
            second.end();
        }
        assert_eq!(send(&mut resends, &first, 2..=5), [5]);
    }
}

#[test]
fn only_a_pipelined_connection_is_taken_to_be_cut_while_it_is_open() {
    for (first, stored_again) in [(pipelined(), &[][..]), (Connection::open(), &[1, 2, 3])] {
        let mut resends = Resends::default();
        send(&mut resends, &first, 1..=3);
        assert_eq!(send(&mut resends, &Connection::open(), 1..=3), stored_again);
    }
}

#[test]
fn a_resend_of_a_silent_connections_frames_is_recognised_even_if_it_is_cut_too() {
    let (mut resends, first, second) = (Resends::default(), pipelined(), pipelined());
    send(&mut resends, &first, 1..=3);
    second.end();
    assert_eq!(send(&mut resends, &second, 1..=4), [4]);
    assert_eq!(send(&mut resends, &pipelined(), 1..=5), [5]);
}

#[test]
fn busy_connections_are_bounded_and_push_out_no_frame_of_a_cut_one() {
    let (mut resends, cut) = (Resends::default(), pipelined());
    let window = PIPELINED_WINDOW as u128;
    send(&mut resends, &cut, 0..=window);
    cut.end();
    let busy = [(); 3].map(|()| pipelined());
    for (number, connection) in (2..).zip(&busy) {
        send(
            &mut resends,
            connection,
            number * window..(number + 1) * window,
        );
    }
    let most = PIPELINED_WINDOW + CAPACITIES[Group::Open as usize] + busy.len() + SLACK;
    assert!(resends.entries.len() <= most);
    assert_eq!(send(&mut resends, &pipelined(), 0..=window), [0]);
    busy.iter().for_each(|connection| connection.end());
    resends.expire(Instant::now() + 2 * LIFETIME);
    assert_eq!((resends.twins.len(), resends.windows.len()), (0, 1));
}

#[test]
fn frames_that_were_not_stored_after_all_give_their_twins_back() {
    let (mut resends, now) = (Resends::default(), Instant::now());
    let stored = vec![(1, 7u128.to_le_bytes())];
    resends.reset_to(stored.clone(), now);
    let first = pipelined();
    assert_eq!(send(&mut resends, &first, [7, 8]), [8]);
    first.end();
    resends.reset_to(stored, now);
    assert_eq!(send(&mut resends, &pipelined(), [7, 8]), [8]);
}

#[test]
fn an_original_that_is_read_after_its_resend_waits_to_see_its_connection_cut() {
    let (mut resends, first, second) = (Resends::default(), Connection::open(), Connection::open());
    send(&mut resends, &second, [7, 8]);
    second.end();
    let original = receipt(&first);
    assert!(matches!(resends.judge(&original), Verdict::Unless(it) if it.id() == first.id()));
    first.mark_cut();
    first.end();
    assert!(matches!(resends.judge(&original), Verdict::Overtaken));
}
