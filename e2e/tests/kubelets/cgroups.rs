//! Pods that work on demand, and what their own cgroups say of them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::site::Site;

/// Two busy loops for as long as the file exists.
pub const WORK: &str =
    "for _ in 1 2; do (while true; do while [ -e /busy ]; do :; done; usleep 200000; done) & done; wait";
/// Microseconds of CPU, and the quota for each 100,000 of them, from cgroup v2 or v1.
const METER: &str = "cd /sys/fs/cgroup; if [ -e cpu.max ]; then echo $(awk '/usage_usec/ {print $2}' cpu.stat) $(cut -d' ' -f1 cpu.max); \
    else echo $(($(cat cpuacct/cpuacct.usage) / 1000)) $(cat cpu/cpu.cfs_quota_us); fi";

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub at: Instant,
    core_seconds: f64,
    pub limit: Option<f64>,
}

impl Reading {
    pub fn cores_since(self, earlier: Self) -> f64 {
        (self.core_seconds - earlier.core_seconds) / (self.at - earlier.at).as_secs_f64()
    }
}

pub async fn shell(site: &Site, pod: &str, script: &str) -> Result<String> {
    site.cluster.plane.kubectl(&["exec", pod, "--", "sh", "-c", script], "").await
}

pub async fn set_busy(site: &Site, pod: &str) -> Result<()> {
    shell(site, pod, "touch /busy; usleep 300000").await.map(drop)
}

pub async fn read(site: &Site, pod: &str) -> Result<Reading> {
    let text = shell(site, pod, METER).await?;
    let (used, quota) = text.trim().split_once(' ').context("no reading")?;
    let limit = quota.parse::<f64>().ok().filter(|quota| *quota > 0.0).map(|quota| quota / 1e5);
    Ok(Reading { at: Instant::now(), core_seconds: used.parse::<f64>()? / 1e6, limit })
}

pub async fn cores_over(site: &Site, pod: &str, seconds: u64) -> Result<f64> {
    let first = read(site, pod).await?;
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    Ok(read(site, pod).await?.cores_since(first))
}
