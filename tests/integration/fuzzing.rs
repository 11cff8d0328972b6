//! Every parser of outside text, on seeded mutations of valid input. `make fuzz` tries many more.

use plimsoll::api::{images, parse_duration, parse_selector};
use plimsoll::policy::launch::ImageName;
use plimsoll::policy::tenancy::Shares;
use plimsoll::replay::scaling::{Input, Trace};
use plimsoll::sources::kubelet::{Counters, Throttling};
use plimsoll::sources::prometheus::newest_sample_query;
use plimsoll::sources::{Catalogue, message};
use plimsoll::units::{Millicores, Risk, Timestamp, parse_number, parse_thousandths};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[rustfmt::skip]
const PIECES: [&str; 34] = [
    "", "0", "-", "+", ".", "e", "e400", "e-400", "1e30", "9223372036854775807", "-9223372036854775808", "18446744073709551616",
    "253402300799999", "NaN", "+Inf", "é", "𝟙", "\0", " ", "\n", "\"", "\\", "(", ")", "{", "}", "[", ",", "=", "/", ":", "@", "%", "Ei",
];

fn mutated(valid: &str, random: &mut ChaCha8Rng) -> String {
    let mut text = valid.to_owned();
    for _ in 0..random.random_range(1..=3) {
        let start = text.floor_char_boundary(random.random_range(0..=text.len()));
        let token = text[start..].find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len() - start);
        let end = text.floor_char_boundary(start + [0, 1, token, token, 40].choose(random).unwrap());
        let piece = if random.random_bool(0.9) {
            PIECES.choose(random).unwrap().to_string()
        } else {
            text[start..end].repeat(3)
        };
        text.replace_range(start..end, &piece);
    }
    text
}

/// `parse` says whether it took the text, and asserts whatever must then hold. A costly one gets a share of the cases.
fn fuzz(share: usize, valid: &[&str], parse: impl Fn(&str) -> bool + std::panic::RefUnwindSafe) {
    let cases = std::env::var("FUZZ_CASES").map_or(5000, |cases| cases.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(1);
    assert!(valid.iter().all(|text| parse(text)), "{valid:?}");
    for text in valid.iter().cycle().take(cases / share).map(|valid| mutated(valid, &mut random)) {
        assert!(std::panic::catch_unwind(|| parse(&text)).is_ok(), "{text:?}");
    }
}

#[test]
fn quantities_and_names() {
    fuzz(1, &["250m", "1.5", "2e3", "64Gi"], |text| parse_thousandths(text).is_ok());
    fuzz(1, &["500m", "1.5", "0e3"], |text| parse_number(text).inspect(|number| assert!(number.is_finite())).is_ok());
    fuzz(1, &["250m", "1.5"], |text| {
        text.parse::<Millicores>().inspect(|cpu| assert_eq!(cpu.to_string().parse(), Ok(*cpu))).is_ok()
    });
    fuzz(1, &["1%", "0.25%"], |text| {
        text.parse::<Risk>().inspect(|risk| assert!((0.0..=1.0).contains(&risk.share()))).is_ok()
    });
    fuzz(1, &["high", "1500"], |text| text.parse::<Shares>().is_ok());
    fuzz(1, &["7d", "1h30m", "250ms"], |text| parse_duration(text).is_ok());
    fuzz(1, &["app=web,tier in (a,b),!canary,x!=y"], |text| parse_selector(text).is_some());
    fuzz(1, &["nginx", "example.com:5000/a/b:1.2", &format!("a/b:1@sha256:{}", "0f".repeat(32))], |text| {
        ImageName::parse(text)
            .inspect(|name| assert!(!name.host_and_path().0.is_empty() && !name.repository().is_empty()))
            .is_some()
    });
}

#[test]
fn what_kubelets_say() {
    let pulled = r#"Successfully pulled image "app:1" in 1.25s (1m2.5s including waiting). Image size: 2207 bytes."#;
    fuzz(1, &[pulled], |text| {
        images::pulled(text).inspect(|it| assert!(it.seconds.is_finite() && it.seconds >= 0.0)).is_some()
    });
    let page = |used: u32, millis: u32| {
        let labels = r#"{container="c",id="/a",namespace="n",pod="p"}"#;
        let names = ["pod_cpu_usage_seconds", "container_cpu_usage_seconds", "container_cpu_cfs_throttled_periods"];
        let lines = names.map(|name| format!("{name}_total{labels} {used} {millis}\n"));
        format!("node_cpu_usage_seconds_total {used} {millis}\n{}", lines.concat())
    };
    let is_usage = |rate: f32| assert!(rate >= 0.0);
    fuzz(5, &[&page(60, 20_000)], |text| {
        let (mut counters, mut throttling, mut has_usage) = (Counters::default(), Throttling::default(), false);
        for (page, now) in
            [&page(50, 10_000), text, &page(70, 30_000)].into_iter().zip([0, 10_000, 20_000].map(Timestamp))
        {
            throttling.read(page, now, |_| true).values().for_each(|pod| is_usage(pod.usage));
            let usage = counters.read(page, now).ok().flatten();
            usage.iter().flat_map(|it| it.pods.iter().map(|(_, rate)| *rate).chain([it.node])).for_each(is_usage);
            has_usage |= usage.is_some() && counters.meters().count() > 0;
        }
        has_usage
    });
}

#[test]
fn queries_and_messages() {
    fuzz(100, &[r#"sum by (a) (rate(b{c="d"}[1m] offset 5m)) / max(e)"#], |text| newest_sample_query(text).is_some());
    fuzz(1, &["online", r#"{"state":"offline"}"#], |text| message::is_online(text.as_bytes()).is_some());
    let payloads = [serde_json::json!({}), serde_json::json!({"field": "occupancy"})]
        .map(|it| serde_json::from_value(it).unwrap());
    fuzz(1, &[r#"{"arrivals":2}"#, r#"{"occupancy":true,"last_seen":"1970-01-01T00:00:01Z"}"#], |text| {
        payloads.iter().any(|payload| message::read(payload, "door", text.as_bytes(), false, Timestamp(1000)).is_ok())
    });
}

#[test]
fn files() {
    let read = |text: &str, read: &dyn Fn(&std::path::Path) -> bool| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path())
    };
    fuzz(20, &["prometheus:\n  main: {url: 'http://127.0.0.1:9090', maxAge: 2s}\n"], |text| {
        read(text, &|path| Catalogue::read(path).is_ok())
    });
    let loads = [
        "seconds,requests\n0,10\n60,12.5\n120,9\n",
        "time;requests\n2024-01-01T00:00:00Z;10\n2024-01-01T00:01:00Z;12\n",
    ];
    fuzz(20, &loads, |text| read(text, &|path| Trace::read(&Input { path: path.into(), column: None }, None).is_ok()));
}

#[test]
fn what_fuzzing_has_found() {
    assert!(parse_number("0e400").is_err());
    assert_eq!(newest_sample_query("a offset 1e30"), None);
}
