//! Each peer's verdict on one node: `None` to refuse it, else a cost of which the least wins.

use super::{Node, Pod};
use crate::replay::packing::{Policy, Settings};

pub(super) fn cost<'a>(
    settings: Settings,
    node: &Node,
    residents: impl Iterator<Item = &'a Pod>,
    newcomer: &'a Pod,
) -> Option<f32> {
    let capacity = settings.node.cpu.usage();
    let usage = node.recent.front().copied().unwrap_or(0.0);
    let pods = residents.chain([newcomer]);
    match settings.policy {
        Policy::ResourceCentral => (pods.map(p95_bucket).sum::<f32>() <= capacity).then_some(usage),
        Policy::Clt => {
            let (mean, variance) =
                pods.fold((0.0, 0.0), |(m, v), pod| (m + pod.moments.mean, v + pod.moments.variance));
            (normal_tail(mean, variance, capacity) < settings.risk.share()).then_some(usage)
        }
        Policy::Koordinator => {
            let estimate = usage + unmeasured(pods, |pod| 0.85 * pod.limit.unwrap_or(pod.request).usage());
            ((100.0 * estimate / capacity).round() <= 65.0).then_some(estimate)
        }
        Policy::Trimaran => {
            let mean = node.recent.iter().sum::<f32>() / node.recent.len().max(1) as f32;
            let estimate = mean + unmeasured(pods, |pod| pod.limit.map_or(1.5 * pod.request.usage(), |l| l.usage()));
            Some(-target_load_score(100.0 * estimate / capacity))
        }
        _ => Some(pods.map(|pod| pod.request.usage()).sum()),
    }
}

fn unmeasured<'a>(pods: impl Iterator<Item = &'a Pod>, estimate: impl Fn(&Pod) -> f32) -> f32 {
    pods.filter(|pod| pod.usage.is_none()).map(estimate).sum()
}

/// The top of the bucket that holds a pod's 95th percentile: four buckets up to its request, four from there to
/// its limit. Audible's authors gave this rule an oracle; here it has the workload's past week.
fn p95_bucket(pod: &Pod) -> f32 {
    let request = pod.request.usage();
    let peak = pod.limit.map_or(request.max(pod.p95.unwrap_or(0.0)), |limit| limit.usage());
    let quarters = |from: f32, to: f32| (1..=4_u8).map(move |quarter| from + (to - from) * f32::from(quarter) / 4.0);
    quarters(0.0, request).chain(quarters(request, peak)).find(|top| *top >= pod.p95.unwrap_or(peak)).unwrap_or(peak)
}

fn normal_tail(mean: f32, variance: f32, level: f32) -> f32 {
    if variance > 0.0 { 0.5 * libm::erfcf((level - mean) / (2.0 * variance).sqrt()) } else { f32::from(mean > level) }
}

/// Rises to 100 at the target of 40%, then drops to 40 and falls to 0.
fn target_load_score(percent: f32) -> f32 {
    const TARGET: f32 = 40.0;
    if percent <= TARGET {
        TARGET + (100.0 - TARGET) * percent / TARGET
    } else {
        (TARGET * (100.0 - percent) / (100.0 - TARGET)).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Moments;
    use super::*;
    use crate::units::Millicores;

    fn pod(request: u32, limit: u32, p95: Option<f32>) -> Pod {
        let (request, limit, moments) =
            (Millicores(request), Some(Millicores(limit)), Moments { mean: 0.0, variance: 0.0 });
        Pod { workload: 0, request, limit, usage: None, p95, early_usage: Vec::new(), moments }
    }

    #[test]
    fn koordinator_adds_85_percent_of_the_limit_and_stops_at_65() {
        let settings = Settings::new(Policy::Koordinator, Millicores(10_000));
        let at = |usage: f32| {
            cost(settings, &Node { pods: Vec::new(), recent: [usage].into() }, [].iter(), &pod(100, 2000, None))
        };
        assert_eq!((at(4800.0), at(4900.0)), (Some(6500.0), None));
    }

    #[test]
    fn resource_central_rounds_up_to_its_eight_buckets() {
        let buckets = [Some(90.0), Some(400.0), Some(401.0), None].map(|p95| p95_bucket(&pod(400, 2000, p95)));
        assert_eq!(buckets, [100.0, 400.0, 800.0, 2000.0]);
    }

    #[test]
    fn the_normal_tail_matches_the_tables() {
        assert!((normal_tail(100.0, 4.0, 100.0 + 2.0 * 2.3263) - 0.01).abs() < 1e-5);
    }

    #[test]
    fn trimaran_prefers_its_target() {
        assert_eq!([0.0, 40.0, 70.0, 120.0].map(target_load_score), [40.0, 100.0, 20.0, 0.0]);
    }
}
