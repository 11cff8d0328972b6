//! The manual's commands and YAML, on a real cluster.

use anyhow::{Context, Result, ensure};
use plimsoll_e2e::{binary, eventually, in_repository};

use crate::lab::Lab;

fn page(name: &str) -> Result<String> {
    Ok(std::fs::read_to_string(in_repository(name))?)
}

fn pages() -> Result<Vec<String>> {
    let files =
        std::fs::read_dir(in_repository("docs"))?.map(|file| Ok(file?.file_name().to_string_lossy().into_owned()));
    let names = files.collect::<Result<Vec<_>>>()?.into_iter().filter(|name| name.ends_with(".md"));
    names.map(|name| format!("docs/{name}")).chain(["README.md".to_owned()]).map(|name| page(&name)).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn commands(page: &str) -> impl Iterator<Item = &str> {
    blocks(page, "sh").flat_map(str::lines).filter_map(|line| line.split(" #").next()).map(str::trim)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_page_can_be_followed_and_every_object_is_accepted() -> Result<()> {
    let mut lab = Lab::start("own", 2, "").await?;
    lab.start_scheduler()?;
    for line in commands(&page("docs/getting-started.md")?) {
        eventually(30, async || lab.plane.run(line).await).await?;
    }
    let (pages, mut accepted) = (pages()?, 0);
    for objects in
        pages.iter().flat_map(|page| blocks(page, "yaml")).filter(|yaml| yaml.contains("apiVersion: plimsoll.dev"))
    {
        for namespace in
            objects.split("namespace: ").skip(1).filter_map(|rest| rest.split([',', '}', '\n', ' ']).next())
        {
            lab.kubectl(&format!("create namespace {namespace}")).await.ok();
        }
        lab.plane.kubectl(&["apply", "--dry-run=server", "--filename=-"], objects).await.context(objects.to_owned())?;
        accepted += 1;
    }
    ensure!(accepted > 0, "the manual has no object");
    Ok(())
}

#[test]
fn every_command_s_flags_exist_and_every_alert_has_a_remedy() -> Result<()> {
    let pages = pages()?;
    for line in pages
        .iter()
        .flat_map(|page| commands(page))
        .filter_map(|line| line.split_once("plimsoll ").filter(|it| it.0.is_empty()))
    {
        let own = line.1.split(" | ").next().unwrap_or_default();
        let command = own.split_whitespace().take_while(|word| !word.starts_with(['-', '[', '>']));
        let output = std::process::Command::new(binary()?).env_clear().args(command).arg("--help").output()?;
        let help = String::from_utf8(output.stdout)?;
        let mut flags = own.split([' ', '[', ']', '=', '|']).filter(|word| word.starts_with("--"));
        ensure!(output.status.success() && flags.all(|flag| help.contains(flag)), "{own}: {help}");
    }
    let (alerts, remedies) = (page("charts/plimsoll/files/alerts.yaml")?, page("docs/operations.md")?);
    for alert in alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        ensure!(remedies.contains(&format!("# {alert}\n")), "{alert} has no section");
    }
    Ok(())
}
