//! A pod's CPU, container by container, and how a class resizes it at admission.

use crate::units::Millicores;

/// What a container that states no request is taken to need, as in the scheduler's own scoring.
pub const UNSTATED_REQUEST: Millicores = Millicores(100);
/// The kernel enforces no smaller limit.
pub const SMALLEST_LIMIT: Millicores = Millicores(10);

/// The CPU of a container, or of a pod as a whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Cpu {
    /// The request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Millicores>,
    /// The limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Millicores>,
}

/// One container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Container {
    /// Whether it runs for the pod's life, as ordinary containers and sidecars do.
    pub lasting: bool,
    /// Whether the class leaves it alone.
    pub excluded: bool,
    /// Its CPU.
    pub cpu: Cpu,
}

/// The size that a class gives its pods. Excluded containers come on top of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClassSize {
    /// The request of a pod without history; `None` for each pod's own.
    pub baseline: Option<Millicores>,
    /// The limit; `None` for each pod's own.
    pub peak: Option<Millicores>,
    /// The least that a request is lowered to.
    pub min_request: Millicores,
}

/// What a namespace's LimitRanges allow a container or a pod.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Allowed {
    /// The least request.
    pub min: Option<Millicores>,
    /// The greatest limit.
    pub max: Option<Millicores>,
    /// The greatest limit as a multiple of the request, in thousandths.
    pub ratio: Option<u32>,
}

impl Allowed {
    /// What both allow.
    pub fn and(self, other: Self) -> Self {
        Self {
            min: self.min.max(other.min),
            max: self.max.into_iter().chain(other.max).min(),
            ratio: self.ratio.into_iter().chain(other.ratio).min(),
        }
    }

    pub(super) fn least_request(self, limit: Option<Millicores>) -> Millicores {
        let by_ratio = limit
            .zip(self.ratio)
            .map(|(limit, ratio)| Millicores((u64::from(limit.0) * 1000).div_ceil(ratio.max(1000).into()) as u32));
        self.min.max(by_ratio).unwrap_or_default().max(Millicores(1))
    }

    pub(super) fn held(self, limit: Millicores) -> Millicores {
        limit.max(SMALLEST_LIMIT).max(self.min.unwrap_or_default()).min(self.max.unwrap_or(Millicores::MAX))
    }

    fn admits(self, cpu: Cpu) -> bool {
        let enough = (self.min, self.ratio) == (None, None) || cpu.request >= Some(self.least_request(cpu.limit));
        enough && self.max.is_none_or(|max| cpu.limit.is_some_and(|limit| limit <= max))
    }
}

/// A namespace's LimitRanges.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LimitRanges {
    /// For each container.
    pub container: Allowed,
    /// For each pod.
    pub pod: Allowed,
}

/// What a namespace's ResourceQuotas count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Quota {
    /// CPU requests.
    pub requests: bool,
    /// CPU limits.
    pub limits: bool,
}

/// A pod's CPU.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct PodCpu {
    /// What is stated for the pod as a whole.
    pub whole: Cpu,
    /// Init containers in their order, then the others.
    pub containers: Vec<Container>,
    /// Whether its memory is such that equal CPU requests and limits would make it Guaranteed.
    pub memory_is_guaranteed: bool,
}

impl PodCpu {
    /// The request that the scheduler counts: the most that the pod needs at any stage of its life.
    pub fn request(&self) -> Millicores {
        self.whole.request.unwrap_or_else(|| self.greatest_stage(|cpu| cpu.request))
    }

    /// The most that the pod can use, if every container has a limit.
    pub fn limit(&self) -> Option<Millicores> {
        let all_limited = self.containers.iter().all(|container| !container.lasting || container.cpu.limit.is_some());
        self.whole.limit.or_else(|| all_limited.then(|| self.greatest_stage(|cpu| cpu.limit)))
    }

    /// The same once its init containers have ended.
    pub fn running_limit(&self) -> Option<Millicores> {
        self.whole.limit.or_else(|| self.containers.iter().filter(|it| it.lasting).map(|it| it.cpu.limit).sum())
    }

    /// The greatest of the init containers' limits, with those of the sidecars that run beside each.
    pub fn init_limit(&self) -> Millicores {
        let stages = self.containers.iter().rposition(|it| !it.lasting).map_or(0, |last| last + 1);
        let sidecars = self.containers[..stages].iter().filter(|it| it.lasting).filter_map(|it| it.cpu.limit);
        let greatest = self.containers.iter().filter(|it| !it.lasting).filter_map(|it| it.cpu.limit).max();
        greatest.unwrap_or_default() + sidecars.sum()
    }

    /// The same with its sidecars excluded, given how many ordinary containers it has.
    pub fn without_sidecars(&self, ordinary: usize) -> Self {
        let mut pod = self.clone();
        pod.containers.iter_mut().rev().skip(ordinary).for_each(|container| container.excluded |= container.lasting);
        pod
    }

    /// How far the excluded containers' limits lie above their requests.
    pub fn excluded_headroom(&self) -> Millicores {
        self.excluded_limit() - self.excluded_request()
    }

    /// Holds the init containers, which cannot be resized, to `most`. One without a limit gets the pod's request:
    /// with more, pods that wait in theirs for another pod could leave no room for that one.
    pub fn limit_init_containers(&mut self, most: Millicores, ranges: LimitRanges) {
        let (request, pod_level) = (self.request(), self.has_pod_level());
        for cpu in self.containers.iter_mut().filter(|it| !it.lasting && !pod_level).map(|it| &mut it.cpu) {
            let limit = ranges.container.held(cpu.limit.unwrap_or(request).min(most.max(request)));
            // Without a request of its own, it would be given its limit as one.
            let request = cpu.request.unwrap_or(ranges.container.least_request(Some(limit)));
            *cpu = Cpu { request: Some(request), limit: Some(limit) };
        }
    }

    /// The sum of whatever limits there are, which is what a LimitRange or a quota counts.
    fn stated_limits(&self) -> Option<Millicores> {
        self.whole.limit.or(Some(self.greatest_stage(|cpu| cpu.limit)).filter(|limits| limits.0 > 0))
    }

    /// A class's size, held so that the pod takes no more of a quota than its author allowed for.
    pub fn within(&self, quota: Quota, class: ClassSize) -> ClassSize {
        let own_request = self.own_request().filter(|_| quota.requests);
        let own_limit =
            self.whole.limit.map_or(self.sum_of(false, |cpu| cpu.limit), |whole| whole - self.excluded_limit());
        let own_limit = Some(own_limit).filter(|own| quota.limits && own.0 > 0);
        let held = |size: Option<Millicores>, own: Option<Millicores>| size.map(|size| size.min(own.unwrap_or(size)));
        ClassSize { baseline: held(class.baseline, own_request), peak: held(class.peak, own_limit), ..class }
    }

    fn greatest_stage(&self, amount: impl Fn(Cpu) -> Option<Millicores>) -> Millicores {
        let (mut lasting, mut greatest) = (Millicores::ZERO, Millicores::ZERO);
        for container in &self.containers {
            let with_this = lasting + amount(container.cpu).unwrap_or_default();
            greatest = greatest.max(with_this);
            lasting = if container.lasting { with_this } else { lasting };
        }
        greatest
    }

    /// Whether the pod is in the Guaranteed class.
    pub fn is_guaranteed(&self) -> bool {
        let fixed = |cpu: Cpu| cpu.request == cpu.limit && cpu.limit > Some(Millicores::ZERO);
        let cpu_is_fixed = match self.has_pod_level() {
            true => fixed(self.whole),
            false => self.containers.iter().all(|container| fixed(container.cpu)),
        };
        cpu_is_fixed && self.memory_is_guaranteed
    }

    fn has_pod_level(&self) -> bool {
        self.whole != Cpu::default()
    }

    fn sum_of(&self, excluded: bool, amount: impl Fn(Cpu) -> Option<Millicores>) -> Millicores {
        self.containers.iter().filter(|c| c.lasting && c.excluded == excluded).filter_map(|c| amount(c.cpu)).sum()
    }

    /// What the excluded containers request.
    pub fn excluded_request(&self) -> Millicores {
        self.sum_of(true, |cpu| cpu.request)
    }

    fn excluded_limit(&self) -> Millicores {
        self.sum_of(true, |cpu| cpu.limit.or(cpu.request))
    }

    /// What the author requests for the containers that are not excluded.
    fn own_request(&self) -> Option<Millicores> {
        let own = self.whole.request.map(|whole| whole - self.excluded_request());
        Some(own.unwrap_or_else(|| self.sum_of(false, |cpu| cpu.request))).filter(|own| own.0 > 0)
    }

    /// What the class or the author states for those containers.
    fn stated_baseline(&self, class: ClassSize) -> Option<Millicores> {
        class.baseline.or(self.own_request()).map(|baseline| baseline.min(class.peak.unwrap_or(Millicores::MAX)))
    }

    /// What the whole pod is promised under a class.
    pub fn baseline(&self, class: ClassSize) -> Millicores {
        self.stated_baseline(class).unwrap_or(UNSTATED_REQUEST) + self.excluded_request()
    }

    /// The pod as a class sizes it, given what its history says that it will use.
    ///
    /// The request is never above a stated baseline, unless a LimitRange demands that. `None` means that no size
    /// suits both the class and the LimitRanges.
    pub fn sized(&self, class: ClassSize, expected: Option<Millicores>, ranges: LimitRanges) -> Option<Self> {
        let mut pod = self.clone();
        if let Some(peak) = class.peak {
            pod.set_limits(peak, ranges);
        }
        let (stated, excluded) = (self.stated_baseline(class), self.excluded_request());
        let wanted = match expected {
            Some(expected) => (expected - excluded).max(class.min_request).min(stated.unwrap_or(Millicores::MAX)),
            None => stated.unwrap_or(UNSTATED_REQUEST),
        };
        let every_container = class.baseline.is_some() || class.peak.is_some() || stated.is_none();
        pod.set_requests(wanted.max(ranges.pod.least_request(pod.stated_limits()) - excluded), every_container, ranges);
        pod.leave_guaranteed(ranges);

        let total = Cpu { request: Some(pod.request()), limit: pod.stated_limits() };
        let changed = pod.containers.iter().zip(&self.containers).filter(|(new, old)| new != old);
        let contained = pod.whole.request.is_none_or(|whole| pod.greatest_stage(|cpu| cpu.request) <= whole);
        let admitted = ranges.pod.admits(total) && changed.into_iter().all(|(new, _)| ranges.container.admits(new.cpu));
        (contained && admitted).then_some(pod)
    }

    fn set_limits(&mut self, peak: Millicores, ranges: LimitRanges) {
        let excluded = self.excluded_limit();
        let peak = peak.min(ranges.pod.max.map_or(Millicores::MAX, |max| max - excluded)).max(SMALLEST_LIMIT);
        let pod_level = self.has_pod_level();
        if pod_level {
            self.whole.limit = Some(peak + excluded);
        } else {
            // Limits and requests are not comparable: beside a sidecar's large limit, a request would get nothing.
            let by_limits = self.containers.iter().all(|c| !c.lasting || c.excluded || c.cpu.limit.is_some());
            let weight = |cpu: Cpu| {
                Some(
                    if by_limits { cpu.limit } else { cpu.request }.filter(|own| own.0 > 0).unwrap_or(UNSTATED_REQUEST),
                )
            };
            self.spread(peak, weight, |cpu, share| cpu.limit = Some(ranges.container.held(share)));
        }
        for container in self.containers.iter_mut().filter(|c| !c.excluded && (pod_level || !c.lasting)) {
            let own = container.cpu.limit.or((!pod_level).then_some(peak));
            container.cpu.limit = own.map(|own| ranges.container.held(own.min(peak)));
        }
    }

    fn set_requests(&mut self, total: Millicores, every_container: bool, ranges: LimitRanges) {
        let set = |cpu: &mut Cpu, wanted: Millicores| {
            let request = wanted.max(ranges.container.least_request(cpu.limit));
            cpu.request = Some(request.min(cpu.limit.unwrap_or(Millicores::MAX)));
        };
        let pod_level = self.has_pod_level();
        let unstated = (every_container && !pod_level).then_some(UNSTATED_REQUEST);
        let of_containers = if pod_level { total.min(self.sum_of(false, |cpu| cpu.request)) } else { total };
        self.spread(of_containers, |cpu| cpu.request.filter(|own| own.0 > 0).or(unstated), set);
        // The scheduler counts an init container's request for as long as the pod lives.
        for init in self.containers.iter_mut().filter(|container| !container.lasting && !container.excluded) {
            if let Some(own) = init.cpu.request.or(init.cpu.limit) {
                set(&mut init.cpu, own.min(total));
            }
        }
        if pod_level {
            let request = (total + self.excluded_request()).max(self.greatest_stage(|cpu| cpu.request));
            self.whole.request = Some(request.min(self.whole.limit.unwrap_or(Millicores::MAX)));
        }
    }

    /// Shares an amount exactly among the lasting containers that are not excluded and have a weight.
    pub(super) fn spread(
        &mut self,
        total: Millicores,
        weight: impl Fn(Cpu) -> Option<Millicores>,
        set: impl Fn(&mut Cpu, Millicores),
    ) {
        let (mut left, mut weight_left) = (u64::from(total.0), u64::from(self.sum_of(false, &weight).0));
        for container in self.containers.iter_mut().filter(|container| container.lasting && !container.excluded) {
            if let Some(own) = weight(container.cpu).map(|own| u64::from(own.0).min(weight_left)) {
                let share = left * own / weight_left.max(1);
                (left, weight_left) = (left - share, weight_left - own);
                set(&mut container.cpu, Millicores(share as u32));
            }
        }
    }

    /// A running pod cannot change its QoS class, so one that began as Guaranteed could never be resized.
    pub(super) fn leave_guaranteed(&mut self, ranges: LimitRanges) {
        if !self.is_guaranteed() || self.request() <= ranges.pod.least_request(self.stated_limits()) {
            return;
        }
        let lower = |cpu: &mut Cpu| cpu.request = cpu.request.map(|request| request - Millicores(1));
        let can_go_lower = |cpu: &&mut Cpu| cpu.request > Some(ranges.container.least_request(cpu.limit));
        let sized = self.containers.iter_mut().filter(|c| c.lasting && !c.excluded).map(|c| &mut c.cpu);
        sized.filter(can_go_lower).take(1).for_each(lower);
        if self.whole.request > Some(self.greatest_stage(|cpu| cpu.request)) {
            lower(&mut self.whole);
        }
    }
}
