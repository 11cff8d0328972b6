//! What every division must satisfy. Parts are whole millicores, so two that are equal may be rounded one apart.

use plimsoll::policy::tenancy::damping::{Standing, damp};
use plimsoll::policy::tenancy::divvy::{Bought, Claim, Method, apportion, ladders};
use plimsoll::units::Millicores;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{divided, divided_among};
use crate::properties::seeded;

const METHODS: [Method; 6] =
    [Method::Plimsoll, Method::Bpx, Method::ShareBpx, Method::BasicBpx, Method::Idd, Method::Static];
const BY_DEMAND: [Method; 5] = [Method::Plimsoll, Method::Bpx, Method::ShareBpx, Method::BasicBpx, Method::Idd];

fn any_claim() -> impl Strategy<Value = Claim> {
    let shares = prop_oneof![1 => Just(0), 5 => 1..4000_u32, 1 => Just(1_000_000)];
    (0..500_u32, 0..8000_u32, shares, 0..6000_u32, [0..9000_u32, 0..9000]).prop_map(
        |(least, room, shares, demand, wishes)| {
            let [reservation, limit, demand] = [least, least + room, demand].map(Millicores);
            Claim { reservation, limit, shares, demand, wishes: wishes.map(Millicores) }
        },
    )
}

fn any_tenant() -> impl Strategy<Value = (Bought, Vec<Claim>)> {
    (vec(any_claim(), 1..40), 0..4000_u64, 0..=100_u64).prop_map(|(claims, each, percent)| {
        let limit = each * claims.len() as u64;
        (Bought { reservation: limit * percent / 100, limit }, claims)
    })
}

fn demand(claim: &Claim) -> u64 {
    claim.demand.clamp(claim.reservation, claim.limit).0.into()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_part_is_within_its_bounds(method in select(&METHODS), (bought, claims) in any_tenant()) {
        let ladders = ladders(method, bought, &claims);
        let (requests, limits) = (apportion(bought.reservation, &ladders), apportion(bought.limit, &ladders));
        for ((claim, request), limit) in claims.iter().zip(requests).zip(limits) {
            prop_assert!(request >= claim.reservation.0.into() && limit <= claim.limit.0.into() && request <= limit + 1);
        }
    }

    #[test]
    fn the_parts_add_up_to_the_capacity_exactly(method in select(&BY_DEMAND), (bought, claims) in any_tenant()) {
        let most = |it: &Claim| u64::from(if it.shares == 0 { it.reservation } else { it.limit }.0);
        let possible = bought.limit.clamp(claims.iter().map(|it| u64::from(it.reservation.0)).sum(), claims.iter().map(most).sum());
        prop_assert_eq!(divided(method, bought, &claims).iter().sum::<u64>(), possible);
    }

    #[test]
    fn nobody_gets_more_than_its_demand_while_another_lacks(method in select(&BY_DEMAND), (bought, claims) in any_tenant()) {
        let parts = divided(method, bought, &claims);
        let sharing = || claims.iter().zip(&parts).filter(|(claim, _)| claim.shares > 0);
        prop_assert!(sharing().all(|(it, part)| *part <= demand(it)) || sharing().all(|(it, part)| *part >= demand(it)));
    }

    #[test]
    fn more_demand_or_more_shares_never_mean_less(
        method in select(&METHODS), (bought, mut claims) in any_tenant(), more in 0..3000_u32,
    ) {
        let first = Claim { shares: claims[0].shares.max(1), ..claims[0] };
        claims.extend([first, Claim { demand: first.demand + Millicores(more), ..first }, Claim { shares: first.shares + more, ..first }]);
        let [plain, hungrier, weightier] = *divided(method, bought, &claims).last_chunk().unwrap();
        prop_assert!(hungrier + 1 >= plain && weightier + 1 >= plain, "{plain}, {hungrier}, {weightier}");
    }

    #[test]
    fn the_split_among_clusters_changes_nothing_but_the_rounding(
        method in select(&METHODS), (bought, claims) in any_tenant(), homes in vec(0..5_usize, 40),
    ) {
        let in_cluster = |own| (0..claims.len()).filter(|at| homes[*at] == own).collect::<Vec<_>>();
        let positions: Vec<Vec<usize>> = (0..5).map(in_cluster).collect();
        let clusters: Vec<Vec<Claim>> = positions.iter().map(|own| own.iter().map(|at| claims[*at]).collect()).collect();
        let (terms, parts) = divided_among(method, bought, &clusters);
        let (central_terms, central) = divided_among(method, bought, std::slice::from_ref(&claims));
        prop_assert_eq!(terms, central_terms);
        prop_assert_eq!(parts.concat().iter().sum::<u64>(), central[0].iter().sum::<u64>());
        for (at, part) in positions.concat().into_iter().zip(parts.concat()) {
            prop_assert!(part.abs_diff(central[0][at]) <= 1, "{part} against {}", central[0][at]);
        }
    }

    #[test]
    fn damping_stays_within_the_capacity_and_then_rests(pods in vec([0..3000_u64, 0..3000, 0..3000], 1..30), spare in 0..500_u64) {
        let pods: Vec<Standing> = pods.into_iter().map(|[now, target, need]| Standing { now, target, need }).collect();
        let capacity = spare + pods.iter().map(|it| it.target).sum::<u64>();
        let amounts = damp(capacity, &pods);
        prop_assert!(amounts.iter().sum::<u64>() <= capacity);
        prop_assert!(pods.iter().zip(&amounts).all(|(pod, amount)| 100 * amount >= 96 * pod.need.min(pod.target)));
        let after: Vec<Standing> = pods.iter().zip(&amounts).map(|(pod, now)| Standing { now: *now, ..*pod }).collect();
        prop_assert_eq!(damp(capacity, &after), amounts);
    }
}
