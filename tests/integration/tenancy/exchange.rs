//! Clusters that read, write, lose writes, restart and fall silent in any order.

use plimsoll::policy::tenancy::Amounts;
use plimsoll::policy::tenancy::Resource::CpuLimit;
use plimsoll::policy::tenancy::divvy::{Method, Totals, total_of};
use plimsoll::policy::tenancy::exchange::{Others, Record};
use proptest::collection::vec;
use proptest::prelude::*;

use super::claim;
use crate::properties::seeded;

const LIMIT: u64 = 9000;
const BOUGHT: Amounts = Amounts([Amounts::UNBOUNDED, LIMIT, Amounts::UNBOUNDED, Amounts::UNBOUNDED]);

fn of_limit(amount: u64) -> Amounts {
    Amounts([0, amount, 0, 0])
}

/// A cluster with one pod.
#[derive(Debug, Clone, Default)]
struct Site {
    demand: u32,
    limit: u64,
    budget: Amounts,
    own: Record,
    /// A write on its way to the hub.
    sending: Option<Record>,
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Want(u32),
    /// The clusters whose bits are set are taken to be silent.
    Review(u8),
    Arrive {
        is_acknowledged: bool,
    },
    Resize,
    Restart,
}

#[derive(Debug, Default)]
struct World {
    sites: [Site; 3],
    hub: [Option<Record>; 3],
}

impl World {
    fn others(&self, own: usize, silent: u8) -> Others {
        let mut others = Others::default();
        for (at, record) in self.hub.iter().enumerate().filter(|(at, _)| *at != own) {
            match record {
                None => others.has_gap = true,
                Some(record) if silent & (1 << at) != 0 => others.silent = others.silent + record.held,
                Some(record) => {
                    others.live.push(*record);
                    others.ahead += usize::from(at < own);
                }
            }
        }
        others
    }

    fn take(&mut self, at: usize, step: Step) {
        let others = self.others(at, if let Step::Review(silent) = step { silent } else { 0 });
        let site = &mut self.sites[at];
        match step {
            Step::Want(demand) => site.demand = demand,
            Step::Review(_) => {
                let (claims, terms) =
                    ([claim(1000, site.demand)], others.terms(Method::Bpx, &Record { bought: BOUGHT, ..site.own }));
                let (totals, ladder) = (Totals::of(&claims, &terms), total_of(&[terms.ladder(&claims[0])]));
                let own = Record { bought: BOUGHT, totals, ladder, ..site.own };
                site.budget = others.budget(&own, site.budget);
                let held = others.to_hold(&own, site.budget, of_limit(site.limit));
                (site.own, site.sending) = (Record { held: held.min(own.held), ..own }, Some(Record { held, ..own }));
            }
            Step::Arrive { is_acknowledged } => {
                let Some(record) = site.sending.take() else { return };
                self.hub[at] = Some(record);
                site.own = if is_acknowledged { record } else { site.own };
            }
            Step::Resize => site.limit = site.budget[CpuLimit],
            Step::Restart => *site = Site { budget: of_limit(site.limit), own: Record::default(), ..site.clone() },
        }
    }

    fn limits(&self) -> [u64; 3] {
        self.sites.each_ref().map(|site| site.limit)
    }

    fn settle(&mut self, awake: &[usize], silent: u8) {
        for at in awake.iter().cycle().take(12 * awake.len()) {
            [Step::Review(silent), Step::Arrive { is_acknowledged: true }, Step::Resize]
                .into_iter()
                .for_each(|step| self.take(*at, step));
        }
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => prop_oneof![Just(0), 0..20_000_u32].prop_map(Step::Want),
        5 => Just(Step::Review(0)),
        1 => (0..8_u8).prop_map(Step::Review),
        6 => proptest::bool::weighted(0.8).prop_map(|is_acknowledged| Step::Arrive { is_acknowledged }),
        4 => Just(Step::Resize),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_total_holds_at_every_step_and_capacity_then_follows_demand(steps in vec((0..3_usize, any_step()), 600)) {
        let mut world = World::default();
        for (at, step) in steps {
            world.take(at, step);
            prop_assert!(world.limits().iter().sum::<u64>() <= LIMIT, "{world:?}");
        }
        [20_000, 500, 20_000].into_iter().enumerate().for_each(|(at, demand)| world.take(at, Step::Want(demand)));
        world.settle(&[0, 1, 2], 0);
        // A cluster keeps up to 5% more than its part.
        let is_near = world.limits().iter().zip([4250, 500, 4250]).all(|(limit, part)| limit.abs_diff(part) <= 250);
        prop_assert!(is_near, "{:?}", world.limits());
    }
}

#[test]
fn a_silent_cluster_keeps_its_part_and_one_that_was_never_heard_from_stops_all_growth() {
    let mut world = World::default();
    (0..3).for_each(|at| world.take(at, Step::Want(20_000)));
    world.settle(&[0, 1], 0);
    assert_eq!(world.limits(), [0; 3]);
    world.settle(&[0, 1, 2], 0);
    let before = world.limits();
    assert!(before.iter().all(|limit| limit.abs_diff(3000) <= 320), "{before:?}");
    world.take(1, Step::Want(100));
    world.settle(&[0, 1], 0b100);
    assert_eq!(world.limits(), [LIMIT - before[2] - 100, 100, before[2]]);
}
