//! The BPX paper's own figures. A megahertz there is a millicore here.

use plimsoll::policy::tenancy::divvy::{Claim, Method};
use plimsoll::units::Millicores;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{all_of, claim, divided, divided_among};

#[test]
fn table_2_comes_out_exactly() {
    let claims = [claim(400, 1000), claim(400, 8000), claim(100, 1000), claim(100, 3000)];
    let row = |method| divided(method, all_of(10_000), &claims);
    assert_eq!(row(Method::Static), [4000, 4000, 1000, 1000], "SAP");
    assert_eq!(row(Method::Idd), [1000, 6400, 1000, 1600], "DDAP1");
    assert_eq!(row(Method::ShareBpx), [1000, 6000, 1000, 2000], "DDAP2");
    assert_eq!(row(Method::Bpx), row(Method::Idd), "the full form's extra entitlement closes the gap");
    assert_eq!(row(Method::BasicBpx), [769, 6154, 769, 2308], "ten thirteenths of each demand");
}

const CAPACITY: u64 = 160_000;

/// Six sets of 50 machines: two each with high, medium and low shares.
fn machines(is_busy: [bool; 2], random: &mut ChaCha8Rng) -> Vec<Claim> {
    let machine = |number: usize| {
        let demand =
            if is_busy[number / 50 % 2] { random.random_range(3000..4000) } else { random.random_range(0..400) };
        Claim { limit: Millicores(4000), ..claim(2000 >> (number / 100), demand) }
    };
    (0..300).map(machine).collect()
}

/// Each machine's allocation, with a third of them in each of three clusters.
fn across_clusters(claims: &[Claim]) -> Vec<u64> {
    let clusters: Vec<Vec<Claim>> = (0..3).map(|own| claims.iter().skip(own).step_by(3).copied().collect()).collect();
    let (_, parts) = divided_among(Method::Bpx, all_of(CAPACITY), &clusters);
    (0..claims.len()).map(|number| parts[number % 3][number / 3]).collect()
}

fn by_set(parts: &[u64]) -> Vec<f64> {
    parts.chunks(50).map(|set| set.iter().sum::<u64>() as f64).collect()
}

#[test]
fn three_hundred_machines_get_4_to_2_to_1_when_all_are_busy_and_the_same_when_none_is() {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let busy = by_set(&across_clusters(&machines([true, true], &mut random)));
    for (set, weight) in busy.iter().zip([4.0, 4.0, 2.0, 2.0, 1.0, 1.0]) {
        assert!((set / (CAPACITY as f64 * weight / 14.0) - 1.0).abs() < 0.005, "{busy:?}");
    }
    let idle = machines([false, false], &mut random);
    let parts = across_clusters(&idle);
    assert!(idle.iter().zip(&parts).all(|(claim, part)| *part > claim.demand.0.into()));
    assert!(by_set(&parts).iter().all(|set| (set / (CAPACITY as f64 / 6.0) - 1.0).abs() < 0.1), "{:?}", by_set(&parts));
}

#[test]
fn the_busy_half_gets_what_the_idle_half_leaves_in_the_order_of_its_shares() {
    let claims = machines([true, false], &mut ChaCha8Rng::seed_from_u64(7));
    let [sets, fair] =
        [across_clusters(&claims), divided(Method::Static, all_of(CAPACITY), &claims)].map(|it| by_set(&it));
    assert!(sets[0] > sets[2] && sets[2] > sets[4] && [1, 3, 5].iter().all(|idle| sets[4] > sets[*idle]), "{sets:?}");
    assert!([0, 2, 4].iter().all(|busy| sets[*busy] > 1.5 * fair[*busy]), "{sets:?} against {fair:?}");
    // shareBPX hands out the excess by unmet demand, so the ratio is flatter than that of the shares.
    let flatter = by_set(&divided(Method::ShareBpx, all_of(CAPACITY), &claims));
    assert!((1.5..3.0).contains(&(flatter[0] / flatter[4])), "{flatter:?}");
}

#[test]
fn bpx_meets_as_much_demand_as_a_central_division_and_more_than_fixed_partitions() {
    // The busy machines are all in the first two of three clusters.
    let mut claims = machines([true, false], &mut ChaCha8Rng::seed_from_u64(7));
    claims.sort_by_key(|claim| claim.demand.0 < 3000);
    let clusters: Vec<Vec<Claim>> = claims.chunks(100).map(<[Claim]>::to_vec).collect();
    let met = |parts: Vec<u64>| claims.iter().zip(parts).map(|(it, part)| part.min(it.demand.0.into())).sum::<u64>();
    let shares = |claims: &[Claim]| claims.iter().map(|it| u64::from(it.shares)).sum::<u64>();
    let partition = |own: &Vec<Claim>| divided(Method::Idd, all_of(CAPACITY * shares(own) / shares(&claims)), own);
    let partitioned = met(clusters.iter().flat_map(partition).collect());
    let bpx = met(divided_among(Method::Bpx, all_of(CAPACITY), &clusters).1.concat());
    assert_eq!([bpx, met(divided(Method::Idd, all_of(CAPACITY), &claims))], [CAPACITY; 2]);
    assert!(partitioned < CAPACITY * 95 / 100, "{partitioned}");
}
