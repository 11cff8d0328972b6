//! Sensors, senders and schedules.

use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_e2e::{SENDER_TOKEN, eventually};
use serde_json::{Value, json};

use super::{Scene, simple_target, target};

const DOOR: &str = "zigbee2mqtt/door";

fn occupancy(is_occupied: bool) -> Value {
    json!({"battery": 100, "linkquality": 87, "occupancy": is_occupied})
}

impl Scene {
    async fn say(&self, topic: &str, message: Value, retain: bool) -> Result<()> {
        self.servers.publish(topic, &[message.to_string()], retain).await
    }

    async fn await_messages(&self, outcome: &str, count: f64) -> Result<()> {
        eventually(30, async || {
            let seen = self.messages(outcome).await?;
            ensure!(seen >= count, "{seen} messages are {outcome}");
            Ok(())
        })
        .await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_door_event_raises_replicas_before_the_load_arrives() -> Result<()> {
    let scene = Scene::start(4).await?;
    scene.lab.nodes.set_startup("node", Duration::from_secs(1));
    scene.service.set_rate(28.0);
    let (_prometheus, broker) = (scene.start_prometheus().await?, scene.servers.start_broker().await?);
    scene.say(DOOR, occupancy(true), true).await?;
    let door = json!({"name": "door", "mqtt": {"source": "building", "topic": DOOR, "field": "occupancy"}});
    let noisy = json!({"name": "noisy", "mqtt": {"source": "building", "topic": "meter"}});
    scene.apply(target(json!({"minReplicas": 4, "triggers": [door, noisy]}))).await?;
    scene.await_condition("web", &["TriggersHeard=True"]).await?;
    scene.await_learning(32).await?;

    // Neither the retained message, nor a repeated state, nor a stale change, nor one while offline is an arrival.
    scene.say(DOOR, occupancy(true), false).await?;
    scene.say(DOOR, occupancy(false), false).await?;
    scene.say(DOOR, json!({"occupancy": true, "last_seen": "2020-01-01T00:00:00Z"}), false).await?;
    scene.say(DOOR, occupancy(false), true).await?;
    scene.say("zigbee2mqtt/door/availability", json!({"state": "offline"}), false).await?;
    scene.await_condition("web", &["TriggersHeard=False", "The trigger door is offline"]).await?;
    scene.say(DOOR, occupancy(true), false).await?;
    scene.await_messages("NoArrival", 6.0).await?;
    scene.stays(2, 4..=4).await?;

    // The broker goes and comes back. Another sensor then floods it, and sends far too much at once.
    drop(broker);
    scene.await_condition("web", &["The trigger door has no connection"]).await?;
    let _broker = scene.servers.start_broker().await?;
    scene.await_condition("web", &["TriggersHeard=True"]).await?;
    scene.servers.publish("meter", &vec!["7".to_owned(); 3000], false).await?;
    scene.servers.publish("meter", &["7".repeat(500_000)], true).await?;
    scene.await_condition("web", &["The trigger noisy has no connection"]).await?;
    assert!(scene.messages("TooFast").await? > 1000.0);
    assert_eq!((scene.messages("Arrival").await?, scene.replicas().await?), (0.0, 4));

    scene.say(DOOR, occupancy(false), false).await?;
    scene.say(DOOR, occupancy(true), false).await?;
    let ready = scene.lab.nodes.ready();
    eventually(10, async || (ready.of("web") >= 6).then_some(()).ok_or(anyhow::anyhow!("too few are ready"))).await?;
    // Four replicas could not have served this at all.
    scene.service.set_rate(42.0);
    for _ in 0..100 {
        assert!(scene.service.latency() <= 0.5, "{:?}", scene.status("web").await?);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    scene.await_event("Arrivals at the trigger door announce").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workload_sleeps_at_zero_and_each_kind_of_trigger_wakes_it() -> Result<()> {
    let scene = Scene::start(2).await?;
    let prometheus = scene.start_prometheus().await?;
    let sleeping = |trigger: Value| target(json!({"minReplicas": 0, "idle": {"after": "1s"}, "triggers": [trigger]}));
    scene.apply(sleeping(json!({"name": "bell", "push": {"source": "lobby"}, "replicas": 3, "hold": "2s"}))).await?;
    // Latency is NaN, as there are no requests.
    scene.await_replicas(0..=0).await?;
    scene.await_event("There has been no load for 1s").await?;

    let authority = reqwest::Certificate::from_pem(scene.lab.plane.authority.certificate().as_bytes())?;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?;
    let post = async |trigger: &str, token: &str, body: String| {
        let url = format!("https://{}/triggers/default/web/{trigger}", scene.servers.push);
        anyhow::Ok(client.post(url).bearer_auth(token).body(body).send().await?.status().as_u16())
    };
    for (trigger, token, body, status) in [
        ("bell", "a token of the cellar", String::new(), 401),
        ("gong", SENDER_TOKEN, String::new(), 401),
        ("bell", SENDER_TOKEN, "1".repeat(17_000), 413),
        ("bell", SENDER_TOKEN, r#"{"arrivals":0}"#.to_owned(), 202),
    ] {
        assert_eq!(post(trigger, token, body).await?, status, "{trigger}");
    }
    scene.stays(1, 0..=0).await?;
    assert_eq!(post("bell", SENDER_TOKEN, r#"{"arrivals":-2}"#.to_owned()).await?, 400);
    assert_eq!(post("bell", SENDER_TOKEN, String::new()).await?, 202);
    scene.await_replicas(3..=3).await?;
    let flood = futures::future::try_join_all((0..400).map(|_| post("bell", SENDER_TOKEN, String::new()))).await?;
    assert!(flood.contains(&429));
    scene.await_replicas(0..=0).await?;

    let in_tokyo = |seconds| {
        Ok::<_, jiff::Error>(format!(
            "{:.0}",
            (jiff::Timestamp::now() + Duration::from_secs(seconds)).in_tz("Asia/Tokyo")?.time()
        ))
    };
    let (starts, schedule) = (
        std::time::Instant::now() + Duration::from_secs(7),
        json!({"timeZone": "Asia/Tokyo", "start": in_tokyo(6)?, "end": in_tokyo(9)?}),
    );
    scene.apply(sleeping(json!({"name": "lecture", "schedule": schedule, "replicas": 5}))).await?;
    scene.stays(1, 0..=0).await?;
    scene.await_replicas(5..=5).await?;
    assert!(starts.elapsed() < Duration::from_secs(2));
    scene.await_replicas(0..=0).await?;

    let query = json!({"source": "main", "query": "count(latency_seconds == 0.25) or vector(0)"});
    scene.apply(sleeping(json!({"name": "queue", "prometheus": query, "replicas": 2, "hold": "0s"}))).await?;
    scene.stays(1, 0..=0).await?;
    scene.service.set(plimsoll_e2e::Conditions { latency: Some(0.25), ..Default::default() });
    scene.await_replicas(2..=2).await?;
    scene.service.set_rate(0.0);
    scene.await_replicas(0..=0).await?;

    // Load wakes it too. So does being unpaused with no source, since then nothing else could.
    scene.apply(simple_target(json!({"minReplicas": 0, "idle": {"after": "1s"}}))).await?;
    scene.service.set_rate(0.5);
    scene.await_replicas(1..).await?;
    scene.apply(simple_target(json!({"minReplicas": 0, "paused": true}))).await?;
    scene.await_condition("web", &["Ready=True Paused"]).await?;
    drop(prometheus);
    scene.lab.kubectl("scale deployment web --replicas=0").await?;
    scene.stays(2, 0..=0).await?;
    scene.apply(simple_target(json!({"minReplicas": 0}))).await?;
    scene.await_replicas(1..=1).await.map(drop)
}
