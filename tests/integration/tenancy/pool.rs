//! The pool's books, and what it does about pods that cannot be moved or fed.

use std::time::Duration;

use plimsoll::engine::tenancy::{Member, Pool, Reach, Settings, Wait};
use plimsoll::policy::tenancy::divvy::Method;
use plimsoll::policy::tenancy::{Amounts, Reading, Resource};
use plimsoll::units::{Millicores, Timestamp};

fn second(number: u64) -> Timestamp {
    Timestamp(1_000_000 + 1000 * number)
}

/// Four cores and 1,000 bytes.
fn pool() -> Pool {
    let settings = Settings { method: Method::Plimsoll, is_enforced: true, stale_after: Duration::from_secs(90) };
    Pool::new(settings, Amounts([3000, 4000, 1000, Amounts::UNBOUNDED]))
}

fn waiting(reservation: u64, memory: u64) -> Member {
    Member {
        least: Amounts([reservation, reservation, memory, memory]),
        ceiling: Some(Millicores(8000)),
        ..Member::default()
    }
}

fn running(limit: u32) -> Member {
    Member { limit: Some(Millicores(limit)), is_placed: true, started: Some(Timestamp(0)), ..waiting(100, 100) }
}

fn run(pool: &mut Pool, uid: &str, limit: u32, usage: u32, at: u64) {
    pool.set_member(uid, running(limit));
    pool.observe(uid, Reading { usage: usage as f32, is_throttled: usage >= limit }, second(at));
}

fn plan<const N: usize>(pool: &mut Pool, uids: [&str; N], at: u64, reach: impl Fn(&str) -> Reach) -> [u32; N] {
    pool.plan(&pool.reaches(reach), second(at), |_| ());
    uids.map(|uid| pool.grant(uid).unwrap().limit.unwrap().0)
}

#[test]
fn a_limit_grows_only_into_room_that_has_been_seen_to_be_free() {
    let mut pool = pool();
    run(&mut pool, "idle", 2000, 0, 0);
    run(&mut pool, "busy", 2000, 2000, 0);
    assert_eq!(plan(&mut pool, ["idle", "busy"], 0, |_| Reach::ANY), [100, 3900]);
    assert!(!pool.claim("busy", Millicores(3900), second(0)));
    pool.set_member("idle", running(100));
    assert!(pool.claim("busy", Millicores(3900), second(1)));
    assert!(!pool.claim("idle", Millicores(101), second(1)), "the claim counts before any watch shows it");
}

#[test]
fn a_pod_that_will_not_shrink_is_counted_as_it_is_and_the_others_share_the_rest() {
    let mut pool = pool();
    for (at, expected) in [(0, [100, 1950, 1950]), (1, [100, 1950, 1950]), (32, [100, 500, 500])] {
        [("deaf", 3000, 0), ("a", 900, 900), ("b", 100, 100)]
            .into_iter()
            .for_each(|(uid, limit, usage)| run(&mut pool, uid, limit, usage, at));
        pool.observe("b", Reading { usage: 900.0, is_throttled: true }, second(at));
        pool.set_member("a", running(500));
        assert_eq!(plan(&mut pool, ["deaf", "a", "b"], at, |_| Reach::ANY), expected, "second {at}");
    }
}

#[test]
fn what_a_full_node_or_an_empty_bucket_cannot_deliver_goes_to_others() {
    for (reach, expected) in [
        (Reach::ANY, [2000, 2000]),
        (Reach { idle: Some(0.0), ..Reach::ANY }, [1280, 2720]),
        (Reach { limit: Millicores(400), ..Reach::ANY }, [400, 3600]),
    ] {
        let mut pool = pool();
        run(&mut pool, "bounded", 1000, 1000, 0);
        run(&mut pool, "free", 3000, 3000, 0);
        assert_eq!(
            plan(&mut pool, ["bounded", "free"], 0, |uid| if uid == "free" { Reach::ANY } else { reach }),
            expected
        );
    }
}

#[test]
fn a_pod_without_fresh_data_is_not_taken_for_idle() {
    let mut pool = pool();
    run(&mut pool, "unread", 1500, 0, 0);
    run(&mut pool, "busy", 2500, 2500, 100);
    assert_eq!(plan(&mut pool, ["unread", "busy"], 100, |_| Reach::ANY), [1500, 2500]);
    assert_eq!(pool.report(second(100)).unread, 1);
}

#[test]
fn waiting_pods_go_by_priority_and_one_that_is_too_large_blocks_nobody() {
    let mut pool = pool();
    pool.set_member("old", Member { least: Amounts([100, 100, 900, 900]), ..running(1000) });
    for (uid, reservation, memory, priority) in [("vast", 3500, 0, 9), ("early", 100, 600, 0), ("urgent", 100, 600, 5)]
    {
        pool.set_member(uid, Member { priority, ..waiting(reservation, memory) });
        let lacking = if memory > 0 { Resource::MemoryReservation } else { Resource::CpuReservation };
        assert_eq!(pool.admit(uid, second(0)), Err(Wait::Lacks(lacking)));
    }
    pool.remove_member("old");
    pool.release(second(1));
    assert_eq!(["vast", "early", "urgent"].map(|uid| pool.is_queued(uid)), [true, true, false]);
    // The urgent pod finds no node, and its admission lapses.
    pool.plan(&pool.reaches(|_| Reach::ANY), second(40), |_| ());
    pool.release(second(40));
    assert!(!pool.is_queued("early") && pool.committed()[Resource::MemoryReservation] == 600);
}

#[test]
fn a_new_pod_waits_for_the_others_to_make_room_for_its_first_limit() {
    let mut pool = pool();
    run(&mut pool, "busy", 4000, 4000, 0);
    pool.set_member("new", waiting(300, 0));
    assert_eq!(pool.admit("new", second(0)), Err(Wait::Room));
    assert_eq!(plan(&mut pool, ["busy"], 0, |_| Reach::ANY), [3250]);
    pool.set_member("busy", running(3250));
    assert_eq!(pool.admit("new", second(1)), Ok(Millicores(750)), "its reservation, and an eighth of what is left");
}

#[test]
fn what_a_pod_is_granted_and_never_takes_goes_to_others_and_so_does_a_dead_pod_s_part() {
    let mut pool = pool();
    pool.set_member(
        "dead",
        Member { ceiling: None, least: Amounts([0, 1000, 0, 0]), ends: Some(second(100)), ..running(1000) },
    );
    for (at, expected) in [(0, [1500, 1500]), (1, [1500, 1500]), (95, [500, 2500]), (140, [500, 3500])] {
        run(&mut pool, "refused", 500, 500, at);
        let granted = pool.grant("free").and_then(|it| it.limit).map_or(1500, |it| it.0);
        run(&mut pool, "free", granted, granted, at);
        pool.forget_ended(second(at));
        assert_eq!(plan(&mut pool, ["refused", "free"], at, |_| Reach::ANY), expected, "second {at}");
    }
}
