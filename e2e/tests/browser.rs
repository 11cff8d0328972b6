//! Every report in Chromium, at a desktop's width and a phone's. `SHOTS=folder` keeps pictures of them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use plimsoll::replay::packing::Trace;
use plimsoll::sources::plain_http_client;
use plimsoll::sources::prometheus::past::LeftOut;
use plimsoll_e2e::{Process, binary, eventually, output_of, write_trace};
use serde_json::{Value, json};
use tempfile::TempDir;

const MARKUP: &str = r#"</pre></td><img src="http://127.0.0.1:9/x" onerror="document.title='run'"><b id=injected>"#;

struct Browser {
    session: String,
    _driver: Process,
}

async fn post(url: &str, body: Value) -> Result<Value> {
    let reply = plain_http_client()?.post(url).json(&body).send().await?;
    let (status, mut reply) = (reply.status(), reply.json::<Value>().await?);
    ensure!(status.is_success(), "{reply}");
    Ok(reply["value"].take())
}

impl Browser {
    async fn start(folder: &Path) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let program = std::env::split_paths(&path).map(|it| it.join("chromedriver")).find(|it| it.is_file());
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let driver =
            Process::start("chromedriver", &program.context("no chromedriver")?, &[format!("--port={port}")], folder)?;
        let mut flags =
            vec!["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"performance": "ALL", "browser": "ALL"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let session =
            eventually(30, async || post(&url, json!({"capabilities": {"alwaysMatch": wanted}})).await).await?;
        Ok(Self { session: format!("{url}/{}", session["sessionId"].as_str().context("no session")?), _driver: driver })
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        post(&format!("{}/{path}", self.session), body).await
    }

    async fn value(&self, script: &str) -> Result<Value> {
        self.call("execute/sync", json!({"script": format!("return {script}"), "args": []})).await
    }

    /// Opens a report at both widths, and checks that it fits them and asks for nothing.
    async fn open(&self, report: &Path) -> Result<()> {
        for width in [1200, 375] {
            let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
            self.call("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size})).await?;
            self.call("se/log", json!({"type": "performance"})).await?;
            let url = format!("file://{}", report.display());
            self.call("url", json!({"url": url})).await?;
            let events: Vec<Value> =
                serde_json::from_value(self.call("se/log", json!({"type": "performance"})).await?)?;
            let events = events.iter().filter_map(|it| serde_json::from_str::<Value>(it["message"].as_str()?).ok());
            let requested =
                events.filter_map(|it| Some(it["message"]["params"]["request"]["url"].as_str()?.to_owned()));
            assert_eq!(Vec::from_iter(requested.filter(|it| !it.starts_with("data:"))), [url]);
            // A request that the page's own policy blocked would show here.
            assert_eq!(self.call("se/log", json!({"type": "browser"})).await?, json!([]));
            ensure!(
                self.value("document.documentElement.scrollWidth <= innerWidth").await? == true,
                "{report:?} is wider than {width}"
            );
            ensure!(
                self.value("/NaN|\\binf\\b/.test(document.body.innerHTML)").await? == false,
                "{report:?} has a bad figure"
            );
            if let Ok(shots) = std::env::var("SHOTS") {
                let height = self.value("document.documentElement.scrollHeight").await?;
                let params = json!({"captureBeyondViewport": true, "clip": {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}});
                let shot =
                    self.call("goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": params})).await?;
                let picture = base64::prelude::BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default())?;
                std::fs::write(
                    Path::new(&shots).join(format!("{}-{width}.png", report.file_stem().unwrap_or_default().display())),
                    picture,
                )?;
            }
        }
        Ok(())
    }
}

fn write_inputs(folder: &Path) -> Result<()> {
    let mut trace = Trace::synthetic(2, 150, 14);
    for pod in &mut trace.pods {
        pod.arrival.workload =
            format!("{}/Deployment/{}", ["shop", "search", "billing"][pod.series % 3], pod.arrival.workload);
        pod.arrival.left_out =
            [(4, LeftOut::Hpa), (37, LeftOut::Vpa)].into_iter().find(|it| pod.series % it.0 == 3).map(|it| it.1);
        pod.arrival.memory = 512;
    }
    write_trace(&trace, &folder.join("cluster"))?;
    let mut small = Trace::synthetic(2, 12, 2);
    small
        .pods
        .iter_mut()
        .filter(|pod| pod.series == 0)
        .for_each(|pod| pod.arrival.workload = format!("shop/Deployment/{MARKUP}"));
    write_trace(&small, &folder.join("marked"))?;
    small.pods.iter_mut().for_each(|pod| pod.arrival.memory = 8192);
    write_trace(&small, &folder.join("memory"))?;

    let table = |name: &str, header: &str, rows: usize, row: &dyn Fn(usize) -> String| {
        std::fs::write(folder.join(name), format!("{header}\n{}\n", Vec::from_iter((0..rows).map(row)).join("\n")))
    };
    table("load.csv", "seconds,requests", 3000, &|at| {
        format!("{},{:.0}", 60 * at, 600.0 + 400.0 * (at as f64 / 50.0).sin())
    })?;
    table("pulls.csv", "node,image,image_bytes,pull_seconds", 60, &|at| {
        format!("n{},app{},{}000000,{}", at % 4, at % 7, 50 + at % 7 * 40, 2 + at % 7 + at % 3)
    })?;
    table("runs.csv", "job,cpu,input_mb,runtime_seconds", 60, &|at| {
        format!("etl,{},{},{}", 1 + at % 4, 100 + at * 37 % 90, at % 5 + (1000 + at * 37 % 90 * 10) / (1 + at % 4))
    })?;
    table("layers.csv", "image,layer,bytes", 20, &|at| {
        format!(
            "app{}:1,layer{},{}000000",
            at / 2,
            if at % 2 == 0 { 100 } else { at },
            if at % 2 == 0 { 200 } else { 30 }
        )
    })?;
    Ok(table("pods.csv", "pod,workload,image,start,end", 200, &|at| {
        format!("p{at},w{0},app{0}:1,{1},{2}", at % 10, 30 * at, 30 * at + 400)
    })?)
}

/// Some of a table's columns, each with the JSON pointer to the same figure.
type Columns = &'static [(usize, &'static str)];

/// Each report's name and command.
#[rustfmt::skip]
const REPORTS: [(&str, &str, Columns); 9] = [
    ("scaling", "scaling load.csv --policy plimsoll,hpa", &[(1, "/replicas"), (2, "/missed"), (5, "/pod_starts")]),
    ("tenant", "tenant marked --capacity 100 --policy plimsoll,bpx", &[(1, "/demand_met"), (3, "/owed_met_p5")]),
    ("launch", "launch . --nodes 10 --policy plimsoll,oabf", &[(1, "/mean_wait"), (2, "/p99_wait"), (3, "/gigabytes")]),
    ("pulls", "pulls pulls.csv", &[(2, "/mean_error"), (3, "/mase")]),
    ("jobs", "jobs runs.csv --policy plimsoll,analytical", &[(2, "/runtime_seconds/error"), (3, "/runtime_seconds/within_bound")]),
    ("queue", "queue --jobs 500", &[(2, "/met"), (6, "/wasted")]),
    ("memory", "packing memory --node-cpu 16 --node-memory 32Gi", &[(1, "/nodes")]),
    ("packing", "packing cluster --node-cpu 16 --node-memory 64Gi --policy plimsoll,audible,requests", &[(1, "/nodes"), (2, "/utilisation"), (3, "/overload")]),
    ("marked", "packing marked --node-cpu 8", &[(1, "/nodes")]),
];

/// Whether a cell shows a figure, as far as its decimals go.
fn shows(cell: &str, figure: &Value) -> Option<bool> {
    let number = cell.split([' ', '%']).next()?;
    let half_digit = 0.501 / 10_f64.powi(number.split_once('.').map_or(0, |it| it.1.len()) as i32);
    Some(
        (number.parse::<f64>().ok()? - figure.as_f64()? * if cell.ends_with('%') { 100.0 } else { 1.0 }).abs()
            <= half_digit,
    )
}

#[tokio::test]
async fn reports_match_the_json_fetch_nothing_fit_a_phone_and_keep_names_as_text() -> Result<()> {
    let folder = TempDir::new()?;
    write_inputs(folder.path())?;
    let browser = Browser::start(folder.path()).await?;
    for (name, line, columns) in REPORTS {
        let (report, mut command) =
            (folder.path().join(format!("{name}.html")), tokio::process::Command::new(binary()?));
        command.current_dir(&folder).arg("replay").args(line.split(' ')).arg("--json");
        let printed = output_of(&mut command, "").await?;
        assert_eq!(output_of(command.arg("--report").arg(&report), "").await?, printed);
        browser.open(&report).await?;
        let rows = browser.value(
            "[...document.querySelectorAll('#scores tbody tr')].map(row => [...row.cells].map(it => it.innerText))",
        );
        let rows: Vec<Vec<String>> = serde_json::from_value(rows.await?)?;
        let scores: Vec<Value> = printed.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        ensure!(!scores.is_empty() && rows.len() >= scores.len(), "{name}");
        for ((row, score), (column, pointer)) in
            rows.iter().zip(&scores).flat_map(|pair| columns.iter().map(move |it| (pair, it)))
        {
            ensure!(
                score.pointer(pointer).and_then(|figure| shows(&row[*column], figure)) == Some(true),
                "{name}: {row:?} and {score}"
            );
        }
        for (tile, score) in [("after", 0), ("today", 2)].into_iter().filter(|_| name == "packing") {
            let text = browser.value(&format!("document.querySelector('#{tile} b').innerText")).await?;
            assert_eq!(shows(text.as_str().unwrap_or_default(), &scores[score]["nodes"]), Some(true));
        }
    }
    ensure!(
        browser
            .value("document.getElementById('workloads').textContent")
            .await?
            .as_str()
            .is_some_and(|it| it.contains(MARKUP))
    );
    assert_eq!(browser.value("document.querySelectorAll('img, #injected').length").await?, 0);
    plain_http_client()?.delete(&browser.session).send().await?;
    Ok(())
}
