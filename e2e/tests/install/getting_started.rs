//! Runs the `sh` blocks of `docs/getting-started.md`, in a folder that has only a release's files.
//!
//! Simulated pods run no containers. So the scenario starts the installed binary in place of the
//! Deployment's pods, plays `kubectl exec` on the simulated storage, and pushes no image.
//!
//! With `HOLDKEEPER_DIST` the files are those of `make release`. Otherwise they are the checkout's
//! chart and the binary under test.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use holdkeeper_e2e::{
    Cluster, Object, Process, eventually, fixtures, holdkeeper_binary, json, tool,
};

use crate::install::deployed::{run_as_deployed, two_nodes};
use crate::install::support::{CHART, dist, read};

const CLAIM: &str = "data-db-0";

/// The language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').expect("a language"))
}

/// Runs a block in `folder`, with the variables that earlier blocks exported.
#[track_caller]
fn run(cluster: &Cluster, folder: &Path, block: &str) -> String {
    let tools = ["kubectl", "helm"].map(|name| tool(name).parent().unwrap().to_owned());
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(tools.into_iter().chain(env::split_paths(&inherited)));
    let script = format!("touch ~/exports; . ~/exports; set -x\n{block}\nexport -p >~/exports");
    let mut shell = cluster.command("bash");
    shell
        .args(["-euo", "pipefail", "-c", &script])
        .current_dir(folder)
        .env("HOME", cluster.dir())
        .env("PATH", path.unwrap());
    Process::run(&mut shell).success()
}

fn download(cluster: &Cluster) -> PathBuf {
    let folder = cluster.dir().join("download");
    fs::create_dir(&folder).unwrap();
    if let Some(dist) = dist() {
        for file in fs::read_dir(dist).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
    } else {
        let binary = format!("holdkeeper-{}-linux-amd64", env!("CARGO_PKG_VERSION"));
        symlink(holdkeeper_binary(), folder.join(binary)).unwrap();
        let package = ["package", CHART, "--destination", folder.to_str().unwrap()];
        cluster.helm(&package).success();
        run(cluster, &folder, "sha256sum *.tgz >SHA256SUMS");
    }
    folder
}

/// Plays a command that writes the pod's file, or prints it.
fn exec(cluster: &Cluster, command: &str) -> String {
    let storage = cluster.storage().within("demo");
    if let Some((_, rest)) = command.split_once("echo ") {
        storage.write(CLAIM, rest.split_once(" > /data/note").unwrap().0);
        String::new()
    } else {
        assert!(command.ends_with("cat /data/note\n"), "{command}");
        storage.read(CLAIM)
    }
}

/// The page shows `...` for what it leaves out, and for what differs from one cluster to the next.
#[track_caller]
fn assert_shows(shown: &str, output: &str) {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let squeezed = squeeze(output);
    let mut rest = squeezed.as_str();
    for part in shown.split("...").map(squeeze) {
        let found = rest.split_once(&part);
        rest = found
            .unwrap_or_else(|| panic!("{part:?} is missing from:\n{output}"))
            .1;
    }
}

#[test]
fn the_commands_of_the_page_work_and_print_what_it_shows() {
    let cluster = two_nodes();
    let default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    cluster.apply(fixtures::storage_class().with(json!({"metadata": {"annotations": default}})));
    cluster.simulate_snapshots();
    let folder = download(&cluster);

    let (mut holdkeeper, mut output) = (None, String::new());
    for (language, block) in blocks(&read("docs/getting-started.md")) {
        match language {
            "text" => assert_shows(block, &output),
            "sh" if block.starts_with("skopeo ") => {}
            "sh" if block.contains(" exec ") => output = exec(&cluster, block),
            "sh" if block.starts_with("helm install ") => {
                output = run(&cluster, &folder, block);
                let installed = cluster.dir().join(".local/bin/holdkeeper");
                holdkeeper = Some(run_as_deployed(&cluster, &installed));
            }
            "sh" if block.starts_with("helm uninstall ") => {
                assert!(holdkeeper.take().unwrap().terminate().success());
                output = run(&cluster, &folder, block);
            }
            "sh" => output = run(&cluster, &folder, block),
            _ => panic!("a block in {language:?} would not be tested"),
        }
    }

    let crds = cluster.names("crd");
    assert!(!crds.iter().any(|name| name.ends_with(".holdkeeper.dev")));
    let storage = cluster.storage();
    eventually("no volume or snapshot is left", || {
        storage.volumes().is_empty() && storage.snapshots().is_empty()
    });
}
