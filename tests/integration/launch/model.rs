//! What the model makes of nodes, pods and pulls. Until it has learned, a pull takes 0.5 s, and 3 s for each 100 MB.

use std::time::Duration;

use plimsoll::api::images;
use plimsoll::engine::launch::{Fetch, Launches, Layer, Manifest, Method, Need, Needs, Pulled};
use plimsoll::engine::scaling::{Learned, Scaler};
use plimsoll::engine::{NodeId, PodId};
use plimsoll::policy::launch::ImageName;
use plimsoll::units::Timestamp;
use serde_json::json;
use slotmap::SlotMap;

const MB: u64 = 1_000_000;

fn name(written: &str) -> ImageName {
    ImageName::parse(written).unwrap()
}

fn needs(images: &[&str], fetch: Fetch) -> Needs {
    let images = images.iter().map(|it| Need { name: name(it), is_always_pulled: false, fetch }).collect();
    Needs { images, has_init_containers: false }
}

struct Fleet {
    launches: Launches,
    nodes: [NodeId; 3],
    pods: SlotMap<PodId, ()>,
    now: Timestamp,
}

impl Fleet {
    fn new() -> Self {
        let mut keys = SlotMap::with_key();
        let nodes = [(); 3].map(|()| keys.insert(()));
        let mut fleet =
            Self { launches: Launches::default(), nodes, pods: SlotMap::with_key(), now: Timestamp(1 << 40) };
        (0..3).for_each(|node| fleet.list(node, &[]));
        fleet
    }

    /// The last node is the only one with an Arm processor.
    fn list(&mut self, node: usize, images: &[(&str, u64)]) {
        let listed: Vec<_> =
            images.iter().map(|(names, size)| (names.split(' ').map(name).collect(), size * MB)).collect();
        self.launches.set_node(
            self.nodes[node],
            if node == 2 { "linux/arm64" } else { "linux/amd64" },
            &listed,
            self.now,
        );
    }

    fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn place(&mut self, node: usize, image: &str, fetch: Fetch) -> PodId {
        let pod = self.pods.insert(());
        self.launches.set_pod(pod, "web", &needs(&[image], fetch), Some(self.nodes[node]), self.now);
        pod
    }

    /// A whole pull, with its Event.
    fn pull(&mut self, node: usize, image: &str, size: u64, seconds: u64) {
        let pod = self.place(node, image, Fetch::Pending);
        self.pass(seconds);
        self.report(pod, image, size, [seconds; 2]);
        self.launches.remove_pod(pod, self.now);
    }

    fn report(&mut self, pod: PodId, image: &str, size: u64, [seconds, with_waiting]: [u64; 2]) {
        let pulled =
            Pulled { name: name(image), seconds: seconds as f32, with_waiting: with_waiting as f32, bytes: size * MB };
        self.launches.observe_pull(pod, &pulled, self.now);
    }

    fn publish(&mut self, image: &str, platforms: &[(&str, &[(&str, u64)])]) {
        let layers =
            |layers: &[(&str, u64)]| layers.iter().map(|(digest, size)| Layer::new(digest, size * MB)).collect();
        let manifest =
            platforms.iter().map(|(platform, own)| (Some(format!("linux/{platform}")), layers(own))).collect();
        self.launches.set_manifest(&name(image), Some(Manifest(manifest)), self.now);
    }

    fn waits_of(&mut self, needs: &Needs) -> Vec<f32> {
        self.launches.waits(needs, &self.nodes, self.now).iter().map(|wait| (10.0 * wait).round() / 10.0).collect()
    }

    fn waits(&mut self, image: &str) -> Vec<f32> {
        self.waits_of(&needs(&[image], Fetch::Pending))
    }
}

#[test]
fn a_listed_image_is_found_by_a_short_name_a_tag_or_a_digest_and_always_costs_a_check() {
    let mut fleet = Fleet::new();
    fleet.list(0, &[("docker.io/library/nginx:latest docker.io/library/nginx@sha256:ab", 100)]);
    for written in ["nginx", "docker.io/nginx:latest", "nginx:other@sha256:ab"] {
        assert_eq!(fleet.waits(written), [0.0, 3.5, 3.5], "{written}");
    }
    let container = |image, policy| json!({"name": image, "image": image, "imagePullPolicy": policy});
    fleet.list(1, &[("migrate", 200)]);
    let spec =
        json!({"initContainers": [container("migrate", "IfNotPresent")], "containers": [container("nginx", "Always")]});
    assert_eq!(
        fleet.waits_of(&images::needs(&serde_json::from_value(json!({"spec": spec})).unwrap())),
        [7.0, 3.5, 10.0]
    );
}

#[test]
fn images_beyond_the_fifty_that_are_listed_are_known_until_garbage_is_collected() {
    let mut fleet = Fleet::new();
    let names: Vec<String> = (0..80).map(|number| format!("app-{number}")).collect();
    let all: Vec<(&str, u64)> = names.iter().zip((100..180).rev()).map(|(name, size)| (name.as_str(), size)).collect();
    fleet.list(1, &all[50..]);
    let pods: Vec<PodId> = names.iter().map(|image| fleet.place(0, image, Fetch::Done)).collect();
    pods[..79].iter().for_each(|pod| fleet.launches.remove_pod(*pod, fleet.now));
    fleet.pass(3600);
    fleet.list(0, &all[..50]);
    assert!(names.iter().all(|image| fleet.waits(image)[0] == 0.0));
    // A large one has gone, so every small one that was idle as long may have, but not one that is in use.
    fleet.pass(100);
    fleet.list(0, &all[1..51]);
    assert_eq!([0, 1, 50, 60, 79].map(|at| fleet.waits(&names[at])[0] == 0.0), [false, true, true, false, true]);
}

#[test]
fn only_the_layers_that_a_node_lacks_on_its_own_platform_count() {
    let mut fleet = Fleet::new();
    fleet.publish("python", &[("amd64", &[("base", 100)]), ("arm64", &[("arm base", 200)])]);
    fleet.publish(
        "app:1",
        &[("amd64", &[("base", 100), ("one", 10)]), ("arm64", &[("arm base", 200), ("arm one", 20)])],
    );
    fleet.list(0, &[("python", 100)]);
    assert_eq!(fleet.waits("app:1"), [0.8, 3.8, 7.1]);
    assert_eq!(fleet.waits("app:2"), [0.8, 3.8, 7.1], "a release without a manifest is like the one before");
    assert_eq!(
        fleet.waits_of(&needs(&["python", "app:1"], Fetch::Pending)),
        [0.8, 4.3, 7.6],
        "a shared layer is pulled once"
    );
    fleet.publish("app:2", &[("amd64", &[("new base", 100), ("two", 10)])]);
    assert_eq!(fleet.waits("app:2")[..2], [3.8, 3.8]);
}

#[test]
fn without_a_registry_a_repository_s_pulls_teach_how_much_a_release_changes() {
    let mut fleet = Fleet::new();
    fleet.pull(0, "app:1", 1000, 40);
    let (guessed, speed) = (fleet.waits("app:2"), fleet.launches.trainer().speed());
    assert!((19.0..22.0).contains(&guessed[0]) && (39.0..41.0).contains(&guessed[1]), "{guessed:?}");
    fleet.pull(0, "app:2", 1000, 4);
    assert!((3.5..4.5).contains(&fleet.waits("app:3")[0]), "{:?}", fleet.waits("app:3"));
    // Neither that pull nor one that only checked an image says anything of bandwidth.
    fleet.pull(0, "app:2", 1000, 1);
    assert_eq!(fleet.launches.trainer().speed(), speed);
}

#[test]
fn a_slow_node_is_learned_and_an_event_about_another_image_is_not() {
    let mut fleet = Fleet::new();
    for image in (0..12).map(|number| format!("app-{number}")) {
        [(0, 10), (1, 10), (2, 40)].into_iter().for_each(|(node, seconds)| fleet.pull(node, &image, 200, seconds));
    }
    let waits = fleet.waits("new");
    assert!((8.0..13.0).contains(&waits[0]) && waits[2] > 2.5 * waits[0], "{waits:?}");
    let pod = fleet.place(0, "app-0", Fetch::Done);
    fleet.report(pod, "new", 1, [900; 2]);
    assert_eq!(fleet.waits("new"), waits);
    fleet.pull(0, "forged", 1 << 40, 1 << 20);
    assert_eq!(fleet.waits("new"), waits, "nor are figures that no pull has");
}

#[test]
fn a_pull_holds_up_others_until_any_report_ends_it() {
    let endings: [fn(&mut Fleet, PodId); 5] = [
        |fleet, pod| fleet.report(pod, "large", 1000, [30; 2]),
        |fleet, pod| {
            _ = fleet.launches.set_pod(pod, "web", &needs(&["large"], Fetch::Done), Some(fleet.nodes[0]), fleet.now)
        },
        |fleet, pod| {
            _ = fleet.launches.set_pod(pod, "web", &needs(&["large"], Fetch::Failed), Some(fleet.nodes[0]), fleet.now)
        },
        |fleet, _| fleet.list(0, &[("large", 1000)]),
        |fleet, pod| fleet.launches.remove_pod(pod, fleet.now),
    ];
    for end in endings {
        let mut fleet = Fleet::new();
        fleet.list(2, &[("large", 1000), ("small", 100)]);
        let pod = fleet.place(0, "large", Fetch::Pending);
        fleet.pass(10);
        assert_eq!([fleet.waits("large"), fleet.waits("small")], [[20.5, 30.5, 0.0], [24.0, 3.5, 0.0]]);
        end(&mut fleet, pod);
        assert!(fleet.waits("small")[0] < 4.0);
    }
}

#[test]
fn overlapping_pulls_show_a_parallel_node_where_oabf_waits_only_if_that_costs_nothing() {
    let mut fleet = Fleet::new();
    fleet.launches.method = Method::Oabf;
    fleet.list(2, &[("large", 1000), ("larger", 2000), ("small", 100)]);
    let pods = ["a", "b"].map(|image| (fleet.place(0, image, Fetch::Pending), image));
    fleet.pass(12);
    pods.into_iter().for_each(|(pod, image)| fleet.report(pod, image, 400, [12; 2]));
    fleet.place(0, "large", Fetch::Pending);
    let [small, large] = ["small", "large"].map(|image| fleet.waits(image));
    assert!((small[0] / small[1] - 2.0).abs() < 0.1, "{small:?}");
    let mut planned =
        |image| fleet.launches.planned_wait(&needs(&[image], Fetch::Pending), &fleet.nodes[..1], fleet.now);
    assert_eq!([planned("small"), planned("large")], [None; 2]);
    assert!((planned("larger").unwrap().as_secs_f32() - large[0].min(30.0)).abs() < 0.1);
}

#[test]
fn a_launch_is_reported_once_and_a_target_looks_ahead_by_the_pull_that_its_next_replica_needs() {
    let mut fleet = Fleet::new();
    fleet.list(0, &[("app", 4000)]);
    let pod = fleet.place(0, "app", Fetch::Pending);
    fleet.pass(3);
    let started = [(); 2]
        .map(|()| fleet.launches.set_pod(pod, "web", &needs(&["app"], Fetch::Done), Some(fleet.nodes[0]), fleet.now));
    assert_eq!(started.map(|it| it.map(|it| (it.predicted, it.actual))), [Some((1.0, 3.0)), None]);

    let mut scaler =
        Scaler::new(crate::scaler::terms("objectives: [{name: a, probe: {port: 80}, atMost: 1}]"), Learned::default());
    scaler.observe_launches([(fleet.now, fleet.now + Duration::from_secs(10))]);
    assert_eq!(scaler.horizon().as_secs(), 30);
    // Two nodes in three would take two minutes.
    scaler.expect_pulling(fleet.launches.wait_of_a_replica(pod, fleet.now));
    assert_eq!(scaler.horizon().as_secs(), 120);
}

#[test]
fn manifests_are_asked_for_only_once_a_pod_has_asked_for_a_node_and_only_of_their_own_registry() {
    let mut fleet = Fleet::new();
    fleet.list(0, &[("ours.test/base ours.test/base@sha256:ab", 100), ("other.test/base", 100)]);
    let next = |fleet: &mut Fleet| {
        let next = fleet.launches.next_manifest("ours.test", fleet.now)?;
        fleet.launches.set_manifest(&next, Some(Manifest(vec![(None, Vec::new())])), fleet.now);
        Some(next)
    };
    assert_eq!(next(&mut fleet), None);
    fleet.waits("ours.test/app");
    assert_eq!([(); 3].map(|()| next(&mut fleet)), [Some(name("ours.test/app")), Some(name("ours.test/base")), None]);
    // A tag may have moved by the time that it is used again.
    fleet.pass(1000);
    assert_eq!(next(&mut fleet), None);
    fleet.waits("ours.test/app");
    assert_eq!(next(&mut fleet), Some(name("ours.test/app")));
}

#[test]
fn a_checkpoint_of_version_1_gives_the_waits_that_were_learned() {
    let mut fleet = Fleet::new();
    // An image of 90 and 10 MB took 20 s on the first node, and 60 s on the second.
    let lessons = plimsoll::cluster::checkpoint::unpack(include_bytes!("../fixtures/launches-1.gz")).unwrap();
    fleet.launches.recall(lessons, |name| Some(fleet.nodes[name.parse::<usize>().ok()?]), fleet.now);
    let cold = fleet.waits("app:2");
    fleet.list(0, &[("app:1", 100)]);
    assert!(
        (20.0..60.0).contains(&cold[0]) && cold[1] > 1.2 * cold[0] && fleet.waits("app:2")[0] < cold[0] / 4.0,
        "{cold:?}"
    );
}
