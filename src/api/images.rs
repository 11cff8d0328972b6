//! What pods, nodes and Events say of images.

use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod};

use super::named_containers;
use crate::engine::launch::{Fetch, Need, Needs, Pulled};
use crate::policy::launch::ImageName;

/// The field selector for the Events that [`pulled`] reads.
pub const PULL_EVENTS: &str = "reason=Pulled,involvedObject.kind=Pod";

/// A pod's images, and how far its kubelet is with each.
pub fn needs(pod: &Pod) -> Needs {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    let (statuses, mut needs) = (lists.flatten().flatten(), Needs::default());
    for (container, is_lasting) in pod.spec.iter().flat_map(named_containers) {
        let Some(name) = container.image.as_deref().and_then(ImageName::parse) else { continue };
        let policy = container.image_pull_policy.as_deref();
        let fetch = match statuses.clone().find(|status| status.name == container.name).map_or(Fetch::Pending, fetch_of)
        {
            Fetch::Pending if policy == Some("Never") => Fetch::Failed,
            fetch => fetch,
        };
        needs.has_init_containers |= !is_lasting;
        if needs.images.iter().all(|earlier| earlier.name != name) {
            needs.images.push(Need { name, is_always_pulled: policy == Some("Always"), fetch });
        }
    }
    needs
}

fn fetch_of(status: &ContainerStatus) -> Fetch {
    let state = status.state.as_ref();
    match state.and_then(|state| state.waiting.as_ref()?.reason.as_deref()) {
        Some(
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" | "RegistryUnavailable",
        ) => Fetch::Failed,
        // The kubelet comes to these only once it has the image.
        Some("CreateContainerConfigError" | "CreateContainerError") => Fetch::Done,
        _ if !status.image_id.is_empty() || state.is_some_and(|state| state.running.is_some()) => Fetch::Done,
        _ => Fetch::Pending,
    }
}

/// A node's platform, and the names and size of each image that it lists.
pub fn listed(node: &Node) -> (String, Vec<(Vec<ImageName>, u64)>) {
    let status = node.status.as_ref();
    let info = status.and_then(|status| status.node_info.as_ref());
    let images = status.iter().flat_map(|status| &status.images).flatten().map(|image| {
        let names = image.names.iter().flatten().filter_map(|name| ImageName::parse(name));
        (names.collect(), image.size_bytes.unwrap_or(0).try_into().unwrap_or(0))
    });
    (info.map(|it| format!("{}/{}", it.operating_system, it.architecture)).unwrap_or_default(), images.collect())
}

/// The pull that an Event's message tells of, even one that was merged with others. It is log text, and may change.
pub fn pulled(message: &str) -> Option<Pulled> {
    let (name, rest) = message.split_once("Successfully pulled image \"")?.1.split_once("\" in ")?;
    let (own, rest) = rest.split_once(" (")?;
    let (with_waiting, rest) = rest.split_once(" including waiting)")?;
    let seconds =
        |text: &str| text.parse::<jiff::SignedDuration>().ok().map(|it| it.as_secs_f32()).filter(|it| *it >= 0.0);
    let bytes = rest.split_once("Image size: ").and_then(|(_, size)| size.split(' ').next()?.parse().ok());
    Some(Pulled {
        name: ImageName::parse(name)?,
        seconds: seconds(own)?,
        with_waiting: seconds(with_waiting)?,
        bytes: bytes.unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_a_pull_s_message_is_read_and_a_cache_hit_is_none() {
        let figures = |times: &str| {
            let message = format!("(combined from similar events): Successfully pulled image \"app:1\" in {times}");
            pulled(&message).map(|it| (it.seconds, it.with_waiting, it.bytes))
        };
        assert_eq!(figures("250ms (1m2.5s including waiting). Image size: 2207 bytes."), Some((0.25, 62.5, 2207)));
        assert_eq!(figures("1h0m1s (1h0m1s including waiting)"), Some((3601.0, 3601.0, 0)));
        assert_eq!(figures("500µs (0s including waiting). Image size: 0 bytes."), Some((0.0005, 0.0, 0)));
        assert_eq!(figures("soon (later including waiting)"), None);
        assert_eq!(pulled("Container image \"app:1\" already present on machine"), None);
    }
}
