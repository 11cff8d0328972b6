//! The one place where the bounds on a running pod's CPU are combined, and spread over its containers.

use super::containers::{Cpu, LimitRanges, PodCpu, UNSTATED_REQUEST};
use crate::units::Millicores;

/// What each part of Plimsoll says of a pod.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bounds {
    /// Its limit as admission left it.
    pub peak: Option<Millicores>,
    /// Its baseline, while it has no credit.
    pub credit_limit: Option<Millicores>,
    /// What it is held to on an overloaded node.
    pub hold: Option<Millicores>,
    /// Its part of its tenant's limit.
    pub allocation: Option<Millicores>,
    /// Its part of its tenant's reservation.
    pub reservation: Option<Millicores>,
    /// Its part of its node's busy level, or its weight on an overloaded node; `None` until either is known.
    pub part: Option<Millicores>,
    /// What its deadline needs.
    pub need: Option<Millicores>,
    /// That, and its part of its node's spare CPU.
    pub loan: Option<Millicores>,
    /// Its class's least request.
    pub least_request: Millicores,
    /// The request that a quota or a queue admitted it with.
    pub most_request: Option<Millicores>,
}

/// The size that a pod should have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Goal {
    /// `None` to keep its request.
    pub request: Option<Millicores>,
    /// `None` for the limits that admission gave it.
    pub limit: Option<Millicores>,
}

impl Bounds {
    /// The limit is the least of the limits, and the request the greatest of the needs within that.
    pub fn goal(self) -> Goal {
        let least = |bounds: &[Option<Millicores>]| bounds.iter().flatten().min().copied();
        let limit = least(&[self.credit_limit, self.hold, self.allocation, self.loan])
            .filter(|limit| self.peak.is_none_or(|peak| *limit < peak));
        let ceiling = least(&[self.peak, limit, self.most_request]).unwrap_or(Millicores::MAX);
        Goal {
            request: self
                .part
                .max(self.reservation)
                .max(self.need)
                .map(|need| need.max(self.least_request).min(ceiling)),
            limit,
        }
    }
}

impl PodCpu {
    /// This running pod at a goal. Its containers share that as `admitted` does, and the excluded ones are left out.
    ///
    /// A limit that was added cannot be removed, so it is lifted to `no_limit`.
    pub fn at(&self, goal: Goal, admitted: &Self, no_limit: Millicores, ranges: LimitRanges) -> Self {
        let mut shares = admitted.clone();
        if let Some(limit) = goal.limit {
            let by_limits = admitted.containers.iter().all(|it| !it.lasting || it.excluded || it.cpu.limit.is_some());
            let weight = |cpu: Cpu| Some(if by_limits { cpu.limit } else { cpu.request }.unwrap_or(UNSTATED_REQUEST));
            let held = |cpu: &mut Cpu, share| {
                cpu.limit = Some(ranges.container.held(share).min(cpu.limit.unwrap_or(Millicores::MAX)))
            };
            shares.spread(limit - admitted.excluded_request(), weight, held);
            shares.even_out(limit - admitted.excluded_request(), admitted, ranges);
        }
        if let Some(request) = goal.request.map(|it| it.max(ranges.pod.least_request(admitted.limit()))) {
            shares.spread(
                request - admitted.excluded_request(),
                |cpu| cpu.request,
                |cpu, share| cpu.request = Some(share),
            );
        }
        let mut pod = self.clone();
        for (own, share) in pod.containers.iter_mut().zip(&shares.containers) {
            own.excluded = share.excluded;
            if own.lasting && !own.excluded {
                let limit = share.cpu.limit.or(own.cpu.limit.map(|_| ranges.container.held(no_limit)));
                let request = if goal.request.is_some() { share.cpu.request } else { None }.or(own.cpu.request);
                // Adding a limit to a container without a request would make the two equal.
                let request = request.or(limit.map(|_| Millicores::ZERO));
                let least = ranges.container.least_request(limit);
                own.cpu = Cpu { request: request.map(|it| it.max(least).min(limit.unwrap_or(Millicores::MAX))), limit };
            }
        }
        pod.leave_guaranteed(ranges);
        pod.containers.iter_mut().for_each(|container| container.excluded = false);
        pod
    }

    /// Moves the limits that were just spread so that each covers its request if it can, and they add up to `total`.
    fn even_out(&mut self, total: Millicores, admitted: &Self, ranges: LimitRanges) {
        let sized = self.containers.iter_mut().zip(&admitted.containers).filter(|(it, _)| it.lasting && !it.excluded);
        let mut sized: Vec<_> =
            sized.filter_map(|(it, admitted)| Some((it.cpu.limit.as_mut()?, admitted.cpu))).collect();
        let covers_requests = sized.iter().filter_map(|(_, cpu)| cpu.request).sum::<Millicores>() <= total;
        let bounds = |cpu: &Cpu| {
            let most = ranges.container.held(Millicores::MAX).min(cpu.limit.unwrap_or(Millicores::MAX));
            (ranges.container.held(cpu.request.filter(|_| covers_requests).unwrap_or_default()).min(most), most)
        };
        sized.iter_mut().for_each(|(limit, cpu)| **limit = (**limit).max(bounds(cpu).0));
        sized.sort_by_key(|(limit, _)| std::cmp::Reverse(**limit));
        let mut sum: Millicores = sized.iter().map(|(limit, _)| **limit).sum();
        for (limit, cpu) in sized {
            let ((least, most), others) = (bounds(&cpu), sum - *limit);
            *limit = (total - others).clamp(least, most);
            sum = others + *limit;
        }
    }

    /// As far towards a goal whose requests are no lower as `growth` allows.
    pub fn grown(&self, goal: &Self, mut growth: Millicores) -> Self {
        let mut pod = self.clone();
        for (own, goal) in pod.containers.iter_mut().zip(&goal.containers).filter(|(own, goal)| own.cpu != goal.cpu) {
            let [request, wanted] = [own.cpu.request, goal.cpu.request].map(Option::unwrap_or_default);
            let step = (wanted - request).min(growth);
            own.cpu.limit = if step == wanted - request { goal.cpu.limit } else { own.cpu.limit };
            (own.cpu.request, growth) = ((step.0 > 0).then(|| request + step).or(own.cpu.request), growth - step);
        }
        pod
    }

    /// This waiting pod with a greater request, and a limit that allows it without making it Guaranteed.
    ///
    /// A request cannot be removed again, so only a container that has one is raised.
    pub fn raised_to(&self, request: Millicores) -> Option<Self> {
        let growth = request - self.containers.iter().filter(|it| it.lasting).filter_map(|it| it.cpu.request).sum();
        let mut pod = self.clone();
        let cpu =
            &mut pod.containers.iter_mut().rfind(|it| it.lasting && !it.excluded && it.cpu.request.is_some())?.cpu;
        let request = cpu.request? + growth;
        *cpu = Cpu { request: Some(request), limit: cpu.limit.map(|limit| limit.max(request + Millicores(1))) };
        pod.containers.iter_mut().for_each(|container| container.excluded = false);
        Some(pod)
    }

    /// The same with each limit no higher than a LimitRange's ratio allows beside its request.
    pub fn within_ratio(mut self, ranges: LimitRanges) -> Self {
        let Some(ratio) = ranges.container.ratio.into_iter().chain(ranges.pod.ratio).min() else { return self };
        for cpu in self.containers.iter_mut().filter(|it| it.lasting).map(|it| &mut it.cpu) {
            let most = cpu.request.map(|request| u64::from(request.0) * u64::from(ratio) / 1000);
            cpu.limit = cpu.limit.map(|limit| Millicores(most.map_or(limit.0, |most| most.min(limit.0.into()) as u32)));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::super::containers::Container;
    use super::*;

    /// Zero stands for no value. The first container is excluded if `excluded`.
    fn pod(sizes: [(u32, u32); 3], excluded: bool) -> PodCpu {
        let stated = |amount| Some(Millicores(amount)).filter(|amount| amount.0 > 0);
        let container = |(at, (request, limit))| Container {
            lasting: true,
            excluded: excluded && at == 0,
            cpu: Cpu { request: stated(request), limit: stated(limit) },
        };
        PodCpu {
            containers: sizes.into_iter().enumerate().map(container).collect(),
            memory_is_guaranteed: true,
            ..PodCpu::default()
        }
    }

    #[test]
    fn the_least_limit_wins_and_holds_the_request() {
        let m = |amount| Some(Millicores(amount));
        let free = Bounds { peak: m(2000), part: m(900), least_request: Millicores(25), ..Bounds::default() };
        for (bounds, request, limit) in [
            (free, m(900), None),
            (Bounds { credit_limit: m(400), hold: m(600), ..free }, m(400), m(400)),
            (Bounds { hold: m(2500), part: m(3000), ..free }, m(2000), None),
            (Bounds { allocation: m(700), reservation: m(300), ..free }, m(700), m(700)),
            (Bounds { allocation: m(1500), reservation: m(1200), hold: m(1400), ..free }, m(1200), m(1400)),
            (Bounds { need: m(1200), loan: m(1900), allocation: m(1100), ..free }, m(1100), m(1100)),
            (Bounds { part: m(1), ..free }, m(25), None),
            (Bounds { most_request: m(500), ..free }, m(500), None),
            (Bounds { part: None, peak: None, credit_limit: m(400), ..free }, None, m(400)),
        ] {
            assert_eq!(bounds.goal(), Goal { request, limit }, "{bounds:?}");
        }
    }

    #[test]
    fn a_goal_is_shared_without_changing_an_excluded_container_or_the_qos_class() {
        let (proxy, m) = ((100, 100), |amount| Some(Millicores(amount)));
        let (limited, unlimited) = ([proxy, (30, 1500), (10, 500)], [proxy, (30, 0), (10, 0)]);
        let (lopsided, mixed) = ([proxy, (30, 4000), (50, 100)], [proxy, (50, 0), (50, 50)]);
        for (name, admitted, now, request, limit, expected) in [
            ("grown", limited, limited, m(500), None, [proxy, (300, 1500), (100, 500)]),
            ("throttled", limited, limited, None, m(500), [proxy, (30, 300), (10, 100)]),
            ("not Guaranteed", limited, limited, m(500), m(500), [proxy, (299, 300), (100, 100)]),
            ("released", limited, [proxy, (299, 300), (100, 100)], None, None, [proxy, (299, 1500), (100, 500)]),
            ("with a small sidecar", lopsided, lopsided, None, m(500), [proxy, (30, 350), (50, 50)]),
            ("whose limit is reached", mixed, mixed, None, m(2100), [proxy, (50, 1950), (50, 50)]),
            ("given a limit", unlimited, unlimited, None, m(500), [proxy, (30, 300), (10, 100)]),
            ("which is lifted", unlimited, [proxy, (30, 300), (10, 100)], None, None, [proxy, (30, 8000), (10, 8000)]),
        ] {
            let resized = pod(now, false).at(
                Goal { request, limit },
                &pod(admitted, true),
                Millicores(8000),
                LimitRanges::default(),
            );
            assert_eq!(resized, pod(expected, false), "{name}");
        }
    }

    #[test]
    fn growth_is_taken_in_steps_and_a_waiting_pod_is_raised_in_one_container() {
        let (now, goal) = (pod([(10, 0), (10, 500), (10, 500)], false), pod([(10, 0), (110, 500), (110, 500)], false));
        assert_eq!(now.grown(&goal, Millicores(150)), pod([(10, 0), (110, 500), (60, 500)], false));
        assert_eq!(now.grown(&goal, Millicores(900)), goal);
        assert_eq!(now.raised_to(Millicores(900)), Some(pod([(10, 0), (10, 500), (880, 881)], false)));
        let unstated = pod([(10, 0), (10, 0), (0, 0)], true);
        assert_eq!(unstated.raised_to(Millicores(900)), Some(pod([(10, 0), (890, 0), (0, 0)], false)));
    }
}
