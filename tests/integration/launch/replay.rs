//! `plimsoll replay launch` and `plimsoll replay pulls`.

use clap::ValueEnum;
use plimsoll::engine::launch::Pulled;
use plimsoll::policy::launch::ImageName;
use plimsoll::replay::launch::{Policy, Score, Settings, Trace, TracedImage, TracedPod, pulls, replay};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::commands::{folder, plimsoll};

/// Forty workloads on five base images, each with eight releases of a few replicas.
fn generated() -> Trace {
    let (mut random, mut trace) = (ChaCha8Rng::seed_from_u64(5), Trace::default());
    for workload in 0..40 {
        let below = [(workload % 5, 150_000_000), (10 + workload, random.random_range(1..400) * 1_000_000)];
        let mut start = f64::from(random.random_range(0..5000));
        for release in 0..8 {
            let (image, end) = (trace.images.len(), start + f64::from(random.random_range(2000..9000)));
            let name = ImageName::parse(&format!("app-{workload}:{release}")).unwrap();
            trace.images.push(TracedImage { name, layers: [&below[..], &[(100 + image, 20_000_000)]].concat() });
            for _ in 0..random.random_range(1..10) {
                let (name, start) =
                    (format!("pod-{}", trace.pods.len()), start + f64::from(random.random_range(0..600)));
                trace.pods.push(TracedPod { name, workload, image, start, end });
            }
            start = end;
        }
    }
    trace
}

fn play(trace: &Trace, policy: Policy) -> (Vec<usize>, Score) {
    replay(trace, Settings { policy, nodes: 30, registry_delay: 1.0 }, || ()).unwrap()
}

#[test]
fn layers_beat_repositories_which_beat_whole_images_which_beat_the_stock_scheduler() {
    let scores = [Policy::Plimsoll, Policy::NoRegistry, Policy::Oabf, Policy::Stock].map(|it| play(&generated(), it).1);
    assert!(scores.is_sorted_by_key(|it| it.mean_wait), "{scores:?}");
    let [ours, .., stock] = scores;
    assert!(
        2.5 * ours.mean_wait < stock.mean_wait && ours.p99_wait <= stock.p99_wait && ours.gigabytes < stock.gigabytes,
        "{scores:?}"
    );
}

#[test]
fn no_policy_sees_the_future_and_no_release_ends_up_on_one_node() {
    let (trace, cut) = (generated(), 20_000.0);
    let mut other = trace.clone();
    for pod in other.pods.iter_mut().filter(|pod| pod.end > cut) {
        (pod.end, pod.image) = (pod.end + 777.0, if pod.start > cut { 0 } else { pod.image });
    }
    let early = |nodes: Vec<usize>| {
        nodes.into_iter().zip(&trace.pods).filter(|(_, pod)| pod.start <= cut).map(|it| it.0).collect::<Vec<_>>()
    };
    for &policy in Policy::value_variants() {
        assert_eq!(early(play(&trace, policy).0), early(play(&other, policy).0), "{policy:?}");
    }
    let placed: Vec<_> = trace.pods.iter().map(|pod| pod.image).zip(play(&trace, Policy::Plimsoll).0).collect();
    for release in placed.chunk_by(|a, b| a.0 == b.0) {
        let most = release.iter().map(|own| release.iter().filter(|other| other.1 == own.1).count()).max().unwrap();
        assert!(most <= release.len().div_ceil(2), "{release:?}");
    }
}

#[test]
fn noisy_pulls_are_predicted_better_than_by_the_last_one() {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let pull = |turn: u64| {
        let (node, image) = (turn / 20, turn % 20);
        let seconds =
            (1.0 + (image * image) as f32 / 10.0) * (1.0 + (node % 3) as f32 / 2.0) * random.random_range(0.8..1.2);
        let name = ImageName::parse(&format!("app-{image}")).unwrap();
        (node.to_string(), Pulled { name, seconds, with_waiting: seconds, bytes: (1 + image) * 40_000_000 })
    };
    let [ours, naive] = pulls::replay(&(0..600).map(pull).collect::<Vec<_>>());
    assert!(
        ours.mean_error.unwrap() < 0.7 * naive.mean_error.unwrap() && ours.mase < naive.mase,
        "{ours:?} against {naive:?}"
    );
}

const LAYERS: &str =
    "image,layer,bytes\napp:1,base,52000000\napp:1,one,26000000\napp:2,base,52000000\napp:2,two,26000000\n";
const PODS: &str = "pod,workload,image,start,end\n=a,web,app:1,0,50\nb,web,docker.io/library/app:2,100,100\n";

#[test]
fn the_commands_print_their_figures_and_write_their_decisions() {
    let pulls = "Node,Image,image_bytes,pull_seconds\na,app,1000000,2\nb,app,1000000,3\nb,other,2000000,6\n";
    let folder = folder(&[("layers.csv", LAYERS), ("pods.csv", PODS), ("pulls.csv", pulls)]);
    let (code, output, errors) = plimsoll(&folder, "replay launch . --nodes 5 --json --decisions nodes.csv");
    let score: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(
        (code, errors.as_str(), score["mean_wait"].as_f64(), score["gigabytes"].as_f64()),
        (0, "", Some(3.0), Some(0.104))
    );
    let nodes = std::fs::read_to_string(folder.path().join("nodes.csv")).unwrap();
    assert!((0..5).any(|node| nodes == format!("pod,node\n'=a,{node}\nb,{node}\n")), "{nodes}");
    let output = plimsoll(&folder, "replay pulls pulls.csv --json").1;
    assert!(
        output.ends_with("{\"predictor\":\"last-pull\",\"pulls\":2,\"mean_error\":1.0,\"mase\":0.33333334}\n"),
        "{output}"
    );
}

#[test]
fn bad_input_gets_its_cause() {
    let crowd = (0..9).fold(PODS.to_owned(), |pods, number| pods + &format!("{number},web,app:1,200,300\n"));
    for (layers, pods, cause) in [
        (
            LAYERS.replace("app:2", "app:3"),
            PODS.to_owned(),
            "line 3: \"docker.io/library/app:2\" in column \"image\" is not in layers.csv",
        ),
        (
            LAYERS.replace("two", "one") + "app:3,one,1\n",
            PODS.to_owned(),
            "is not the size that an earlier row gave the layer",
        ),
        (LAYERS.replace("app:1,one", "my app,one"), PODS.to_owned(), "is not an image's name"),
        (LAYERS.to_owned(), PODS.replace("100,100", "100,99"), "is before the pod's start"),
        (LAYERS.to_owned(), "pod,workload,image,start,end\n".to_owned(), "has no rows"),
        (LAYERS.to_owned(), crowd, "no node can take \"8\""),
    ] {
        let outcome = plimsoll(&folder(&[("layers.csv", &layers), ("pods.csv", &pods)]), "replay launch . --nodes 1");
        assert!(outcome.0 == 1 && outcome.2.contains(cause), "{outcome:?}");
    }
}
