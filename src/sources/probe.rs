//! How long a target's own pods take to answer.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::security::{Tls, http_client};
use super::{Signal, root_cause};
use crate::api::Replica;
use crate::api::target::Probe;
use crate::policy::scaling::Sample;

/// How many pods are asked in one step.
const MOST_PODS: usize = 5;
/// With these a server says that it has too much to do.
const OVERLOADED: [StatusCode; 3] =
    [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT];

/// The client for all probes.
pub struct Prober {
    client: reqwest::Client,
    timeout: Duration,
}

/// No pod has a link-local address, but a cloud's metadata service does.
fn address_of(pod: &Replica, port: &IntOrString) -> Result<SocketAddr, String> {
    let is_link_local = |address: &IpAddr| match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let address = pod.address.filter(|address| !is_link_local(address) && !address.is_unspecified());
    let port = match port {
        IntOrString::Int(number) => u16::try_from(*number).ok(),
        IntOrString::String(name) => pod.ports.iter().find(|(known, _)| known == name).map(|(_, number)| *number),
    };
    let address = address.ok_or("finds a pod with no address of its own")?;
    Ok(SocketAddr::new(address, port.ok_or("finds a pod without that port")?))
}

impl Prober {
    /// A prober that waits this long for an answer.
    pub fn new(timeout: Duration) -> anyhow::Result<Self> {
        // A connection that cannot be made may be a network policy's doing, so it must not look like a slow answer.
        let client = http_client(Tls::default().client(false)?).connect_timeout(timeout / 2).timeout(timeout);
        Ok(Self { client: client.pool_max_idle_per_host(0).build()?, timeout })
    }

    /// The median of the seconds that a few ready pods take. Each `turn` asks the next few.
    ///
    /// A pod that is overloaded, or does not answer in time, counts as taking `too_slow`.
    pub async fn read(&self, probe: &Probe, ready: &[&Replica], turn: usize, too_slow: f64) -> Signal {
        let chosen = ready.iter().cycle().skip(turn * MOST_PODS % ready.len().max(1)).take(ready.len().min(MOST_PODS));
        let outcomes = futures::future::join_all(chosen.map(|pod| self.time(probe, pod, too_slow))).await;
        let mut times: Vec<f64> = outcomes.iter().flatten().copied().collect();
        times.sort_by(f64::total_cmp);
        match (times.get(times.len() / 2), outcomes.iter().find_map(|outcome| outcome.clone().err())) {
            (Some(median), Some(trouble)) if 2 * times.len() <= outcomes.len() => Signal::doubtful(*median, trouble),
            (Some(median), _) => Signal::of(Sample::Sound(*median)),
            (None, trouble) => Signal::missing(trouble.unwrap_or("finds no ready pod".to_owned())),
        }
    }

    async fn time(&self, probe: &Probe, pod: &Replica, too_slow: f64) -> Result<f64, String> {
        let (address, started) = (address_of(pod, &probe.port)?, Instant::now());
        let path = probe.path.strip_prefix('/').unwrap_or(&probe.path);
        match self.client.get(format!("http://{address}/{path}")).send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() || status.is_redirection() => Ok(started.elapsed().as_secs_f64()),
            Ok(status) if OVERLOADED.contains(&status) => Ok(too_slow),
            Ok(status) => Err(format!("is answered with {status}")),
            Err(error) if error.is_timeout() && !error.is_connect() => Ok(too_slow.max(self.timeout.as_secs_f64())),
            Err(error) => Err(format!("cannot reach a pod: {}", root_cause(&error))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_s_own_address_is_ever_probed() {
        let at = |address: Option<&str>, port: IntOrString| {
            let (address, ports) = (address.map(|text| text.parse().unwrap()), vec![("http".into(), 8080)]);
            address_of(&Replica { address, ports: ports.into(), ..Replica::default() }, &port)
                .ok()
                .map(|found| found.to_string())
        };
        assert_eq!(at(Some("fd00::7"), IntOrString::String("http".into())), Some("[fd00::7]:8080".to_owned()));
        assert_eq!(at(Some("10.0.0.7"), IntOrString::String("other".into())), None);
        assert_eq!(at(Some("10.0.0.7"), IntOrString::Int(70_000)), None);
        for address in [None, Some("169.254.0.1"), Some("::ffff:169.254.0.1"), Some("fe80::1"), Some("0.0.0.0")] {
            assert_eq!(at(address, IntOrString::Int(80)), None, "{address:?}");
        }
    }
}
