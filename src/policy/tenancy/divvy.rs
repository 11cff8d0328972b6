//! Dividing capacity among claims: BPX in its three forms, IDD and static shares.
//!
//! Each method gives a claim a [`Ladder`] of rising amounts. Capacity is spent one rung at a time, and the rung on
//! which it runs out is shared in proportion, which is basicBPX. A ladder depends only on its claim and on the
//! [`Terms`], and those only on [`Totals`]. So clusters exchange sums, and nothing about single pods.

use std::iter::Sum;

use crate::units::Millicores;

/// How capacity is divided.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// The full BPX, with what is left over going first to headroom and recent peaks.
    #[default]
    Plimsoll,
    /// BPX with reservations, limits and shares.
    Bpx,
    /// A fair share up to the demand, and the rest in proportion to unmet demand.
    ShareBpx,
    /// The reservation, and the rest in proportion to unmet demand.
    BasicBpx,
    /// The same amount for each share up to the demand, found by bisection.
    Idd,
    /// The same amount for each share, whatever the demand.
    Static,
}

/// What a pod is owed, and what it wants.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Claim {
    /// The least that it gets.
    pub reservation: Millicores,
    /// The most, unless that is below the reservation.
    pub limit: Millicores,
    /// Its weight. Without any, it gets its reservation, which is then not there to be shared.
    pub shares: u32,
    /// What it needs now.
    pub demand: Millicores,
    /// What would give it headroom, and what would cover its recent peak. Only [`Method::Plimsoll`] reads these.
    pub wishes: [Millicores; 2],
}

impl Claim {
    /// A claim to exactly this much.
    pub fn fixed(amount: Millicores) -> Self {
        Self { reservation: amount, limit: amount, ..Self::default() }
    }

    fn within_bounds(&self, amount: u32) -> u32 {
        amount.min(self.limit.0).max(self.reservation.0)
    }

    fn at(&self, per_share: f64) -> u32 {
        (per_share * f64::from(self.shares)) as u32
    }
}

/// What the tenant has bought, in millicores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bought {
    /// The paper's R.
    pub reservation: u64,
    /// Its L.
    pub limit: u64,
}

/// Sums over some claims, under some terms.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// Their shares.
    pub shares: u64,
    /// What goes to those without any.
    pub fixed: u64,
    /// What the modest ones leave of their fair shares: the paper's sigma.
    pub spare: u64,
    /// The shares of the others.
    pub wanting_shares: u64,
    /// What they would get of their demand at their fair shares.
    pub entitled: u64,
}

impl Totals {
    /// Adds up claims.
    pub fn of(claims: &[Claim], terms: &Terms) -> Self {
        let of_one = |claim: &Claim| {
            let (fair, demand) = (claim.at(terms.fair), claim.within_bounds(claim.demand.0));
            Self {
                shares: claim.shares.into(),
                fixed: if claim.shares == 0 { claim.reservation.0.into() } else { 0 },
                spare: fair.saturating_sub(demand).into(),
                wanting_shares: if fair < demand { claim.shares.into() } else { 0 },
                entitled: claim.within_bounds(fair.min(demand)).into(),
            }
        };
        claims.iter().map(of_one).sum()
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |sum, next| Self {
            shares: sum.shares + next.shares,
            fixed: sum.fixed + next.fixed,
            spare: sum.spare + next.spare,
            wanting_shares: sum.wanting_shares + next.wanting_shares,
            entitled: sum.entitled + next.entitled,
        })
    }
}

/// How many rungs the longest ladder has.
pub const RUNGS: usize = 8;
/// The rung that covers all demand, unless the method ignores that.
pub const DEMAND_RUNG: usize = 4;
/// The rung that covers recent peaks. Above it there is only the limit.
pub const PEAK_RUNG: usize = 6;

/// Amounts that never fall from one to the next.
pub type Ladder = [u64; RUNGS];

/// The sum of some ladders, rung by rung.
pub fn total_of(ladders: &[Ladder]) -> Ladder {
    ladders.iter().fold([0; RUNGS], |sum, ladder| std::array::from_fn(|rung| sum[rung] + ladder[rung]))
}

/// What every cluster must agree on: some amounts of millicores for each share.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Terms {
    method: Method,
    /// Of the reservation. For IDD, the lower end of its interval.
    reserved: f64,
    /// Of the limit. For IDD, the upper end.
    fair: f64,
    /// Of what the modest leave.
    extra: f64,
}

impl Terms {
    /// The terms that follow from the totals of all clusters. Two rounds of this settle them, except for IDD.
    pub fn after(method: Method, bought: Bought, totals: Totals) -> Self {
        let per_share = |amount: u64| amount.saturating_sub(totals.fixed) as f64 / totals.shares.max(1) as f64;
        Self {
            method,
            reserved: per_share(bought.reservation.min(bought.limit)),
            fair: per_share(bought.limit),
            extra: totals.spare as f64 / totals.wanting_shares.max(1) as f64,
        }
    }

    /// Settles the terms. Each call of `totals` is one round, in which every cluster adds up its claims.
    pub fn agreed(method: Method, bought: Bought, mut totals: impl FnMut(&Self) -> Totals) -> Self {
        let first = totals(&Self::default());
        let terms = Self::after(method, bought, first);
        match method {
            Method::Plimsoll | Method::Bpx => Self::after(method, bought, totals(&terms)),
            Method::ShareBpx | Method::BasicBpx | Method::Static => terms,
            Method::Idd => {
                let mut fits = |fair| totals(&Self { fair, ..terms }).entitled <= bought.limit;
                let (mut low, mut high) = (0.0, terms.fair.max(1.0));
                while high < f64::from(u32::MAX) && fits(high) {
                    (low, high) = (high, 16.0 * high);
                }
                // It ends once no claim could gain a millicore, or the interval cannot be halved.
                while (high - low) * first.shares as f64 >= 1.0 && high - low > 1e-12 * high {
                    let middle = f64::midpoint(low, high);
                    *if fits(middle) { &mut low } else { &mut high } = middle;
                }
                Self { reserved: low, fair: high, ..terms }
            }
        }
    }

    /// The fair amount for one share.
    pub fn per_share(&self) -> f32 {
        self.fair as f32
    }

    /// A claim's ladder.
    pub fn ladder(&self, claim: &Claim) -> Ladder {
        let (least, most) = (claim.reservation.0, claim.within_bounds(u32::MAX));
        let demand = claim.within_bounds(claim.demand.0);
        let entitled = |per_share| claim.at(per_share).min(demand).max(least);
        let (of_reservation, of_limit) = (entitled(self.reserved), entitled(self.fair));
        let with_extra = of_limit.saturating_add(claim.at(self.extra)).min(demand);
        let rungs = match self.method {
            _ if claim.shares == 0 => [least; RUNGS],
            Method::Plimsoll => {
                let headroom = claim.within_bounds(claim.wishes[0].0).max(demand);
                let peak = claim.within_bounds(claim.wishes[1].0).max(headroom);
                [least, of_reservation, of_limit, with_extra, demand, headroom, peak, most]
            }
            Method::Bpx => [least, of_reservation, of_limit, with_extra, demand, demand, demand, most],
            Method::ShareBpx => [least, least, of_limit, of_limit, demand, demand, demand, most],
            Method::BasicBpx => [least, least, least, least, demand, demand, demand, most],
            Method::Idd => [least, of_reservation, of_limit, of_limit, demand, demand, demand, most],
            Method::Static => {
                let fair = claim.at(self.fair);
                let [down, up] = [fair, fair.saturating_add(1)].map(|it| claim.within_bounds(it));
                [least, down, up, up, up, up, up, up]
            }
        };
        rungs.map(u64::from)
    }
}

/// Each claim's ladder, when they are all in one place.
pub fn ladders(method: Method, bought: Bought, claims: &[Claim]) -> Vec<Ladder> {
    let terms = Terms::agreed(method, bought, |terms| Totals::of(claims, terms));
    claims.iter().map(|claim| terms.ladder(claim)).collect()
}

/// basicBPX, on the two rungs between which the capacity lies. The ladders may be those of pods or of clusters.
///
/// The parts add up to the capacity exactly, unless it is below the first rungs or above the last. What rounding
/// leaves goes to the largest remainders.
pub fn apportion(capacity: u64, ladders: &[Ladder]) -> Vec<u64> {
    let total = total_of(ladders);
    let upper = total.partition_point(|sum| *sum < capacity);
    if upper == 0 || upper == RUNGS {
        return ladders.iter().map(|ladder| ladder[upper.min(RUNGS - 1)]).collect();
    }
    let lower = upper - 1;
    let (excess, unmet) = (u128::from(capacity - total[lower]), u128::from(total[upper] - total[lower]));
    let blend = |(at, ladder): (usize, &Ladder)| {
        let scaled = u128::from(ladder[upper] - ladder[lower]) * excess;
        let part = scaled / unmet;
        (ladder[lower] + part as u64, (std::cmp::Reverse((scaled - part * unmet) as u64), at))
    };
    let (mut parts, mut remainders): (Vec<_>, Vec<_>) = ladders.iter().enumerate().map(blend).unzip();
    let left = (capacity - parts.iter().sum::<u64>()) as usize;
    let (largest, ..) = remainders.select_nth_unstable(left);
    largest.iter().for_each(|(_, at)| parts[*at] += 1);
    parts
}
