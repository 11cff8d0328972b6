//! The images in the cluster's registry, built without Docker.

use std::path::Path;

use anyhow::Context;

use super::{REGISTRY, tools};
use crate::{ControlPlane, in_repository};

/// Makes `ROOT` into the image `NAME`, with the remaining arguments as its configuration.
const PUSH: &str = r#"
    root=$1 image=$2 && shift 2
    tar -C "$root" --owner=0 --group=0 -cf layer.tar .
    crane append --insecure --oci-empty-base --new_layer layer.tar --new_tag "$image"
    crane mutate --insecure --set-platform "linux/$(dpkg --print-architecture)" "$@" "$image"
"#;
/// The stand-in for the examples' nginx serves files too.
const ROOTS: &str = r#"
    mkdir -p busybox/bin scheduler/usr/local/bin
    cp -L "$(command -v busybox)" busybox/bin
    for program in $(busybox --list | grep -vx busybox); do ln -s busybox "busybox/bin/$program"; done
    cp -L "$(command -v kube-scheduler)" scheduler/usr/local/bin
    # conda-forge's build asks for the dynamic loader, though for no library.
    cp -L --parents /lib*/ld-linux*.so.* scheduler
"#;
const IDLE: &str = "sh,-c,trap exit TERM; sleep 999999999 & wait";

async fn shell(plane: &ControlPlane, script: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = plane.command(Path::new("/bin/bash"));
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", tools()?.display())).current_dir(plane.folder());
    crate::process::output_of(command.args(["-euc", script, "images"]).args(arguments), "").await
}

async fn push(plane: &ControlPlane, root: &str, name: &str, configuration: &[&str]) -> anyhow::Result<()> {
    shell(plane, PUSH, &[&[root, &format!("{REGISTRY}/{name}")], configuration].concat()).await.map(drop)
}

pub async fn push_layer(plane: &ControlPlane, base: &str, name: &str, bytes: usize) -> anyhow::Result<()> {
    let script = r#"head -c "$3" /dev/urandom >filler && tar -cf layer.tar filler
        crane append --insecure --base "$1" --new_layer layer.tar --new_tag "$2""#;
    shell(plane, script, &[&format!("{REGISTRY}/{base}"), &format!("{REGISTRY}/{name}"), &bytes.to_string()])
        .await
        .map(drop)
}

pub async fn push_all(plane: &ControlPlane) -> anyhow::Result<()> {
    shell(plane, ROOTS, &[]).await?;
    let version = plane.client.apiserver_version().await?.git_version;
    push(plane, "scheduler", &format!("kube-scheduler:{version}"), &["--env=PATH=/usr/local/bin"]).await?;
    for (name, command) in [("pause:3.10", IDLE), ("library/busybox:1", IDLE), ("library/nginx:1.27", "httpd,-f")] {
        push(plane, "busybox", name, &["--env=PATH=/bin", &format!("--cmd={command}")]).await?;
    }

    let dockerfile = std::fs::read_to_string(in_repository("Dockerfile"))?;
    let setting = |instruction| dockerfile.lines().find_map(|line| line.strip_prefix(instruction)).context(instruction);
    let entrypoint: Vec<String> = serde_json::from_str(setting("ENTRYPOINT ")?)?;
    let configuration = ["--env", setting("ENV ")?, "--user", setting("USER ")?, "--entrypoint", &entrypoint.join(",")];
    let root = in_repository(".tools/image").display().to_string();
    push(plane, &root, &format!("plimsoll:{}", plimsoll::api::RELEASE), &configuration).await
}
