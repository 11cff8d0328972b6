//! The CPU that a job starts with, and what it gets when it falls behind.

use plimsoll::policy::deadlines::admission::{Admission, Applicant, Prospect, Room, book};
use plimsoll::policy::deadlines::pace::Runner;
use plimsoll::policy::deadlines::{Gauge, Predictor, Timing};
use plimsoll::units::Millicores;

use super::{measured, profile, sized};

/// A job of 1,000 core-seconds that has been seen to use two cores, out of these.
fn timing(offered: f64) -> Timing {
    let runs = [8.0, 12.0, 9.0, 11.0, 10.0].map(|size| measured(2.0, offered, size, 50.0 * size));
    Timing::of(&profile(Predictor::Plimsoll, runs), Predictor::Plimsoll, &sized(10.0)).unwrap()
}

fn room(free: u32, held: &[(f64, u32)]) -> Room {
    Room { free: Millicores(free), held: held.iter().map(|(seconds, cpu)| (*seconds, Millicores(*cpu))).collect() }
}

fn admit(timing: &Timing, left: f64, pods: u32, rooms: &[Room], tenant: Option<Room>) -> Admission {
    applicant(timing, left, pods).admit(rooms, tenant.as_ref())
}

fn applicant(timing: &Timing, left: f64, pods: u32) -> Applicant<'_> {
    let (ceiling, written, aside) = (Millicores::MAX, Millicores(1000), Millicores::ZERO);
    Applicant { timing, left, launch: 30.0, ceiling, written, aside, can_grow: true, pods }
}

#[test]
fn a_job_gets_the_least_cpu_whose_bound_meets_its_deadline_after_its_launch() {
    let timing = timing(8.0);
    let Admission { prospect, wait, cpu, earliest } = admit(&timing, 2040.0, 1, &[room(8000, &[])], None);
    assert_eq!((prospect, wait, earliest.map(f64::round)), (Prospect::Safe, 0.0, Some(530.0)));
    assert!((520..620).contains(&cpu.0), "{cpu}");
    assert!(timing.at(cpu).bound <= 2000.0 && timing.at(cpu - Millicores(1)).bound > 2000.0);
}

#[test]
fn a_deadline_is_infeasible_in_what_services_and_the_tenant_leave() {
    let (two_threads, unknown, roomy) = (timing(8.0), timing(2.0), [room(8000, &[])]);
    let gist = |it: Admission| (it.prospect, it.cpu.0.div_ceil(100), it.earliest.map(|it| (it / 100.0).round()));
    assert_eq!(gist(admit(&two_threads, 400.0, 1, &roomy, None)), (Prospect::Infeasible, 20, Some(5.0)));
    // More than two cores may help this one, but that has never been seen.
    assert_eq!(admit(&unknown, 400.0, 1, &roomy, None).prospect, Prospect::AtRisk);
    let starved = (Prospect::Infeasible, 5, Some(21.0));
    assert_eq!(gist(admit(&two_threads, 1500.0, 1, &[room(500, &[])], None)), starved);
    assert_eq!(gist(admit(&two_threads, 1500.0, 1, &roomy, Some(room(500, &[])))), starved);
    assert_eq!(gist(admit(&two_threads, 1500.0, 16, &roomy, None)), starved);
    assert_eq!(gist(admit(&two_threads, 1500.0, 2, &[room(8000, &[]), room(500, &[])], None)).0, Prospect::Safe);
    // With no node at all it asks for what it needs.
    assert_eq!(gist(admit(&two_threads, 2040.0, 1, &[], None)), (Prospect::Infeasible, 6, None));
    assert_eq!(gist(admit(&unknown, 60.0, 1, &[], None)), (Prospect::Infeasible, 10, None));
}

#[test]
fn a_job_waits_for_others_only_where_that_helps() {
    let timing = timing(8.0);
    let gist =
        |rooms: &[Room], tenant| Some(admit(&timing, 1500.0, 1, rooms, tenant)).map(|it| (it.prospect, it.wait > 0.0));
    assert_eq!(gist(&[room(1000, &[(300.0, 4000)])], None), Some((Prospect::Safe, false)));
    assert_eq!(gist(&[room(100, &[(300.0, 4000)])], None), Some((Prospect::Safe, true)));
    assert_eq!(gist(&[room(100, &[(1200.0, 4000)])], None), Some((Prospect::Infeasible, false)));
    assert_eq!(gist(&[room(8000, &[])], Some(room(0, &[(300.0, 2000)]))), Some((Prospect::Safe, true)));
}

#[test]
fn a_late_job_that_cannot_grow_takes_no_narrow_opening_and_a_queued_one_keeps_its_own() {
    let (timing, mut rooms) = (timing(8.0), [room(100, &[(300.0, 4000)])]);
    let fixed = Applicant { can_grow: false, ..applicant(&timing, 400.0, 1) }.admit(&rooms, None);
    assert!(fixed.prospect == Prospect::Infeasible && fixed.cpu.0 > 1900, "{fixed:?}");
    book(rooms.iter_mut(), Millicores(4050), 300.0..900.0);
    assert_eq!(rooms, [room(50, &[(300.0, 0), (900.0, 4050)])]);
}

#[test]
fn a_run_is_grown_only_once_it_is_behind() {
    let timing = timing(8.0);
    let pace = |elapsed: f64, used: Option<f64>| {
        let mut gauge = Gauge::default();
        used.into_iter().for_each(|used| gauge.read(elapsed, used, |_| 0.6));
        let (request, ceiling) = (Millicores(600), Millicores(4000));
        Runner { timing: &timing, gauge, elapsed, left: 2000.0 - elapsed, request, ceiling }.pace()
    };
    for on_time in [pace(1000.0, Some(600.0)), pace(1000.0, None)] {
        assert!(on_time.need.0 == 600 && (600.0..720.0).contains(&on_time.remaining), "{on_time:?}");
    }
    assert!((1000..1250).contains(&pace(1000.0, Some(100.0)).need.0));
    // It has done more work than was predicted, and has not finished.
    assert!((1400..2050).contains(&pace(1850.0, Some(1100.0)).need.0));
    // Nothing will do, and more than two cores do not help. Growth adds a tenth.
    assert!((2000..2250).contains(&pace(1900.0, Some(100.0)).need.0));
}
