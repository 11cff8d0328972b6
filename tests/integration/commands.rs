//! The binary as users call it, and what it says to bad flags and files.

use std::io::Write;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const CPU: &str = "seconds,a,b\n0,100,900\n300,200,800\n600,300,700\n900,400,600\n";
const PODS: &str = "pod,workload,series,scale,start,end,request,limit\n\
                    web-1,web,a,2,0,1200,1000,1000\ndb-1,db,b,,300,1200,1000,\n";

/// The exit code, the output and the errors.
pub fn plimsoll(folder: &TempDir, line: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    let output =
        command.args(line.split(' ')).current_dir(folder).env_clear().env("HOME", folder.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    folder
}

fn trace(cpu: impl AsRef<[u8]>, pods: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("cpu.csv"), cpu).unwrap();
    std::fs::write(folder.path().join("pods.csv"), pods).unwrap();
    folder
}

fn figures(folder: &TempDir) -> Value {
    let (code, output, errors) = plimsoll(folder, "replay packing . --node-cpu 4 --json");
    assert_eq!((code, errors.as_str()), (0, ""));
    serde_json::from_str(&output).unwrap()
}

#[test]
fn a_replay_prints_its_figures_and_writes_its_decisions() {
    let folder = trace(CPU, PODS);
    // In the second half the pods use 600 + 700 and 800 + 600 of 4000.
    assert_eq!(
        (figures(&folder)["utilisation"].as_f64(), figures(&folder)["nodes"].as_f64()),
        (Some(0.3375), Some(1.0))
    );
    let (_, table, _) = plimsoll(&folder, "replay packing . --node-cpu 4 --policy requests,koordinator");
    assert!(table.lines().count() == 3 && table.contains("koordinator") && table.contains("33.8%"), "{table}");

    plimsoll(&folder, "replay packing . --node-cpu 4 --decisions placed.csv --requests requests.csv");
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read("placed.csv"), "pod,node\nweb-1,node-0\ndb-1,node-0\n");
    assert_eq!(read("requests.csv"), "seconds,pod,request\n0,web-1,1000\n300,db-1,1000\n");
}

#[test]
fn results_come_as_json_or_yaml_and_a_report_overwrites_no_input() {
    let folder = trace(CPU, PODS);
    let printed = |format: &str| plimsoll(&folder, &format!("replay packing . --node-cpu 4 -o {format}")).1;
    assert_eq!(serde_json::from_str::<Value>(&printed("json")).unwrap()[0], figures(&folder));
    assert!(printed("yaml").contains("utilisation: 0.3375") && printed("wide").contains("LIMIT"));
    assert!(plimsoll(&folder, "replay packing . --report pods.csv").2.contains("would overwrite"));
    assert!(plimsoll(&folder, "completion bash").1.contains("--all-namespaces"));
}

#[test]
fn a_name_cannot_become_a_formula() {
    let folder = trace(CPU, &PODS.replace("web-1", "=1+1"));
    plimsoll(&folder, "replay packing . --decisions placed.csv");
    assert!(std::fs::read_to_string(folder.path().join("placed.csv")).unwrap().contains("\n'=1+1,"));
}

#[test]
fn files_as_people_save_them_give_the_same_figures() {
    let clean = figures(&trace(CPU, PODS));
    let spreadsheet = |text: &str| format!("\u{feff}{},,,\r\n", text.replace('\n', ",\r\n\r\n"));
    let reordered = "Limit, Request, End, Start, Scale, Series, Workload, Pod, note\n\
                     1000, 1000, 1200, 0, 2.0, a, web, web-1, first\n, 1000, 1200, 300, 1, b, db, db-1,\n";
    let later = (
        CPU.replace("\n0,", "\n1800000000,").replace("\n300,", "\n1800000300,"),
        PODS.replace(",1200,", ",1800001200,"),
    );
    let later_cpu = later.0.replace("\n600,", "\n1800000600,").replace("\n900,", "\n1800000900,");
    let later_pods = later.1.replace("2,0,", "2,1800000000,").replace(",,300,", ",,1800000300,");
    for (cpu, pods) in
        [(spreadsheet(CPU), spreadsheet(PODS)), (CPU.to_owned(), reordered.to_owned()), (later_cpu, later_pods)]
    {
        assert_eq!(figures(&trace(&cpu, &pods)), clean, "{cpu}{pods}");
    }

    let dated = |text: &str| {
        let date = |minutes: u32| format!("2030-01-31 06:{minutes:02}:00");
        [0, 5, 10, 15, 20].into_iter().fold(text.to_owned(), |text, minutes| {
            let [seconds, date] = [format!("{}", 60 * minutes), date(minutes)];
            let in_first_column = text.replace(&format!("\n{seconds},"), &format!("\n{date},"));
            if text.starts_with("pod") {
                text.replace(&format!(",{seconds},"), &format!(",{date},"))
            } else {
                in_first_column
            }
        })
    };
    let grafana = format!("sep=,\r\n{}", dated(CPU).replace("seconds,a,b", r#""Time","A","b""#));
    let titled = |text: &str, separator| format!("CPU by pod\n\n{}", text.replace(',', separator));
    let unicode_text =
        |text: String| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(figures(&trace(grafana, &dated(PODS))), clean);
    assert_eq!(figures(&trace(unicode_text(titled(CPU, "\t")), &titled(PODS, ";"))), clean);

    let folder = trace(CPU, PODS);
    std::fs::remove_file(folder.path().join("cpu.csv")).unwrap();
    let file = std::fs::File::create(folder.path().join("cpu.csv.gz")).unwrap();
    flate2::write::GzEncoder::new(file, Default::default()).write_all(CPU.as_bytes()).unwrap();
    assert_eq!(figures(&folder), clean);
    let packed = std::fs::read(folder.path().join("cpu.csv.gz")).unwrap();
    std::fs::write(folder.path().join("cpu.csv.gz"), &packed[..packed.len() - 12]).unwrap();
    assert!(plimsoll(&folder, "replay packing .").2.contains("cpu.csv.gz: cannot be read"));
}

#[test]
fn a_missing_sample_is_not_zero() {
    let with_gap = figures(&trace(CPU.replace("900,400,600", "900,,null"), PODS));
    assert_eq!(with_gap["utilisation"].as_f64(), Some(0.325));
}

#[test]
fn a_bad_trace_is_told_its_line_and_column() {
    let in_cpu = |from, to| trace(CPU.replace(from, to), PODS);
    let in_pods = |from, to| trace(CPU, &PODS.replace(from, to));
    for (folder, message) in [
        (trace("seconds,a,b\n0,0.1,0.9\n600,0.2,0.8\n", PODS), "cpu.csv seems to be in cores"),
        (trace(CPU.replace(',', ";").replace("800", "0,8"), PODS), "line 3: \"0,8\" in column \"b\" is not a plain"),
        (trace(CPU.replace(',', ";").replace("800", "1.800"), PODS), "may have a thousands separator"),
        (in_pods("db-1", "Total"), "line 3: the row is a spreadsheet's total"),
        (in_cpu("200,800", "200,1 k"), "cpu.csv, line 3: \"1 k\" in column \"b\" is not a plain number"),
        (in_cpu("200,800", "-200,800"), "cpu.csv, line 3: \"-200\" in column \"a\""),
        (in_cpu("200,800", "200"), "cpu.csv, line 3: the row has 2 cells, but the header has 3"),
        (in_cpu("\n900,", "\n1200,"), "cpu.csv, line 5: \"1200\" in column \"seconds\" should be 900"),
        (in_cpu("\n300,", "\n0,"), "cpu.csv, line 3: \"0\" in column \"seconds\" must be 1 to 86400 seconds after"),
        (in_cpu("a,b", "a,a"), "cpu.csv, line 1: two columns are named \"a\""),
        (
            in_cpu("seconds", "Usage, by pod\nseconds"),
            "cpu.csv, line 1: no column is named \"seconds\". The first row with several cells must name the columns",
        ),
        (trace("", PODS), "cpu.csv: is empty"),
        (trace("seconds,a,b\n0,1,1\n", PODS), "cpu.csv: needs at least two rows"),
        (trace(b"seconds,caf\xe9\n", PODS), "cpu.csv, line 1: is not UTF-8 text"),
        (in_pods(",limit", ",max"), "pods.csv, line 1: no column is named \"limit\""),
        (in_pods("db,b", "db,c"), "pods.csv, line 3: \"c\" in column \"series\" is not a column of cpu.csv"),
        (in_pods("db-1", "web-1"), "pods.csv, line 3: \"web-1\" in column \"pod\" names an earlier pod too"),
        (in_pods("300,1200", "300,0"), "pods.csv, line 3: \"0\" in column \"end\" is before the start"),
        (in_pods("300,1200", "9000,9300"), "pods.csv, line 3: \"9000\" in column \"start\" puts it outside cpu.csv"),
        (
            in_pods("1000,1000", "0.5,1000"),
            "pods.csv, line 2: \"0.5\" in column \"request\" is not a whole number of millicores",
        ),
        (
            in_pods("1000,1000", "2000,1000"),
            "pods.csv, line 2: \"2000\" in column \"request\" is above the pod's limit",
        ),
        (in_pods("1000,\n", "64000,\n"), "the pod \"db-1\" does not fit a node of 48000 millicores"),
        (TempDir::new().unwrap(), "is not a folder with cpu.csv or cpu.csv.gz"),
    ] {
        let (code, _, errors) = plimsoll(&folder, "replay packing .");
        assert!(code == 1 && errors.contains(message), "{message}: {errors}");
    }
}

#[test]
fn a_bad_flag_is_named_and_loses_nothing() {
    let folder = trace(CPU, PODS);
    for (line, message) in [
        ("replay packing . --node-cpu 0", "'--node-cpu <CORES>': a node has 0.1 to 4096 cores"),
        ("replay packing . --node-cpu -4", "'--node-cpu <CORES>'"),
        ("replay packing . --risk 1", "'--risk <RISK>': \"1\" is not a risk above 0% and at most 50%"),
        ("replay packing . --ratio NaN", "'--ratio <RATIO>'"),
        ("replay packing . --policy best", "'--policy <POLICY>'"),
        ("replay packing . --decisions pods.csv", "--decisions pods.csv would overwrite"),
        ("replay packing . --decisions out.csv --requests ./out.csv", "--requests ./out.csv would overwrite"),
        ("replay packing . --decisions nowhere/out.csv", "--decisions nowhere/out.csv: No such file"),
        ("replay packing . --policy clt,audible --requests out.csv", "--requests holds one policy's decisions"),
        ("run --slot soon", "'--slot <DURATION>': write it like"),
        ("run --window 0s", "'--window <DURATION>'"),
        ("run --window 10m", "--window and --slot: the window must hold 7 to 20160 slots"),
        ("run --scrape-interval 10m", "--scrape-interval must not be longer than --slot"),
        ("run --stale-after 1s", "--stale-after must be at least twice"),
        ("run --extender-address 0.0.0.0:8888", "listens on loopback only"),
        ("run --kubeconfig absent", "--kubeconfig absent"),
        ("scheduler-config --namespace Bad_Name", "'--namespace <NAMESPACE>'"),
    ] {
        let (code, _, errors) = plimsoll(&folder, line);
        assert!([1, 2].contains(&code) && errors.contains(message), "{line}: {errors}");
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("pods.csv")).unwrap(), PODS);
}
