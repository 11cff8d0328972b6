//! Image names. Pods, Events and a node's status spell one image in different ways.

/// The registry of a name that gives none.
const USUAL_HOST: &str = "docker.io";
const MOST_BYTES: usize = 1024;

/// `host/path:tag` or `host/path@digest`, with nothing in it that has a meaning in a URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct ImageName {
    repository: String,
    /// With its `:` or `@`.
    version: String,
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl ImageName {
    /// Reads a name as a container runtime does; `None` if that would refuse it. A digest makes a tag irrelevant.
    pub fn parse(written: &str) -> Option<Self> {
        let (name, digest) = written.split_once('@').map_or((written, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let names_host = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
        let (host, path) = name.split_once('/').filter(names_host).unwrap_or((USUAL_HOST, name));
        let host = if host == "index.docker.io" { USUAL_HOST } else { host };
        let library = if host == USUAL_HOST && !path.contains('/') { "library/" } else { "" };
        let is_valid = written.len() <= MOST_BYTES
            && is_made_of(host, ".-:")
            && path.split('/').all(|part| is_made_of(part, "._-"))
            && is_made_of(tag, "._-")
            && digest.is_none_or(|digest| is_made_of(digest, ":") && digest.contains(':'));
        is_valid.then(|| Self {
            repository: format!("{}/{library}{path}", host.to_ascii_lowercase()),
            version: digest.map_or_else(|| format!(":{tag}"), |digest| format!("@{digest}")),
        })
    }

    /// The name without its tag or digest.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// Its registry, and the rest of its repository.
    pub fn host_and_path(&self) -> (&str, &str) {
        self.repository.split_once('/').unwrap_or_default()
    }

    /// Its tag or digest.
    pub fn reference(&self) -> &str {
        self.version.get(1..).unwrap_or_default()
    }

    /// Whether it always means the same contents.
    pub fn is_digest(&self) -> bool {
        self.version.starts_with('@')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_image_comes_to_one_name() {
        for (written, expected) in [
            ("nginx", Some("docker.io/library/nginx:latest")),
            ("index.docker.io/nginx:1.27", Some("docker.io/library/nginx:1.27")),
            ("team/app:v1", Some("docker.io/team/app:v1")),
            ("localhost/app", Some("localhost/app:latest")),
            ("Registry:5000/team/app", Some("registry:5000/team/app:latest")),
            ("ghcr.io/app:v1@sha256:ab", Some("ghcr.io/app@sha256:ab")),
            ("ghcr.io/app/../../admin", None),
            ("ghcr.io/app:v1?x=y", None),
            ("ghcr.io/app@../x", None),
            ("<none>@<none>", None),
            ("", None),
        ] {
            assert_eq!(
                ImageName::parse(written).map(|it| it.repository + &it.version).as_deref(),
                expected,
                "{written}"
            );
        }
    }
}
