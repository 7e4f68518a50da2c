//! One virtual machine. All share a root disk, and each keeps its changes to itself.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::authority::{Authority, Subject};
use super::built;
use super::monitor::Monitor;
use super::network::{HOST, Port};
use crate::object::Object;
use crate::plane::{Plane, write_kubeconfig};
use crate::process::{Output, Process};
use crate::tools::{setting, tool};

/// A running virtual machine, which is one Node.
pub struct Machine {
    name: String,
    port: Port,
    dir: PathBuf,
    qemu: Process,
}

impl Machine {
    pub(super) fn start(
        number: u8,
        lab: &Path,
        plane: &Plane,
        authority: &Authority,
        kubelet: &Value,
    ) -> Self {
        let (name, port) = (format!("node-{number}"), Port::new(number));
        let dir = lab.join(&name);
        write_settings(
            &dir.join("settings"),
            &name,
            port,
            plane,
            authority,
            kubelet,
        );
        write_ssh_config(&dir, &name, port, authority);
        let mut mke2fs = Command::new(tool("mke2fs"));
        mke2fs.args("-q -t ext4 -O ^has_journal -d settings settings.img 512M".split(' '));
        Process::run(mke2fs.current_dir(&dir)).success();
        let qemu = Process::spawn(&mut qemu(&dir, &name, port));
        Self {
            name,
            port,
            dir,
            qemu,
        }
    }

    /// Its Node's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `node/<name>`, as [`Api`](crate::Api) takes it.
    pub fn id(&self) -> String {
        format!("node/{}", self.name)
    }

    /// Its address, which is also the one that Ceph sees.
    pub fn address(&self) -> Ipv4Addr {
        self.port.address()
    }

    /// The words that, followed by a shell command, run it on the machine as root.
    pub fn ssh_words(&self) -> [String; 4] {
        let config = self.dir.join("ssh_config").display().to_string();
        ["ssh".into(), "-F".into(), config, self.name.clone()]
    }

    /// Runs a shell command on the machine as root.
    #[track_caller]
    pub fn ssh(&self, command: &str) -> Output {
        let [program, arguments @ ..] = self.ssh_words();
        Process::run(Command::new(program).args(arguments).arg(command))
    }

    /// Copies a file to the machine, where it outlasts a power cycle.
    #[track_caller]
    pub(super) fn copy_in(&self, file: &Path, path: &str) {
        let mut scp = Command::new("scp");
        scp.arg("-F").arg(self.dir.join("ssh_config")).arg(file);
        Process::run(scp.arg(format!("{}:{path}", self.name))).success();
        self.ssh("sync").success();
    }

    /// Resets the machine, with no warning to its kernel.
    #[track_caller]
    pub fn power_cycle(&self) {
        let reset = self.monitor().call("system_reset", json!({}));
        reset.expect("reset the machine");
    }

    /// Freezes its CPU, as a hung kernel does. It keeps its disks and its power.
    #[track_caller]
    pub fn hang(&self) {
        self.monitor()
            .call("stop", json!({}))
            .expect("stop the machine");
    }

    /// The SMBIOS UUID that its firmware gives the kernel.
    pub fn uuid(&self) -> String {
        uuid(self.port)
    }

    pub(super) fn monitor(&self) -> Monitor {
        Monitor(self.dir.join("monitor"))
    }

    #[track_caller]
    pub(super) fn assert_running(&self) {
        assert!(self.qemu.exit_status().is_none(), "{}", self.qemu.tail(20));
    }

    /// The console and the end of the journal.
    pub(super) fn report(&self) -> String {
        let journal = self.ssh("journalctl --no-pager --lines=200");
        format!(
            "=== {name}'s console\n{}\n=== {name}'s journal\n{}{}\n",
            self.qemu.stdout(),
            journal.stdout,
            journal.stderr,
            name = self.name
        )
    }
}

/// Fills the folder that the machine sees as `/etc/node`.
fn write_settings(
    dir: &Path,
    name: &str,
    port: Port,
    plane: &Plane,
    authority: &Authority,
    kubelet_patch: &Value,
) {
    fs::create_dir_all(dir.join("cni")).expect("create a folder");
    for (source, file) in [
        (authority.certificate(), "ca.crt"),
        (authority.ssh_key().with_extension("pub"), "authorized_keys"),
        (plane.certificate(), "api-server.crt"),
        (built("csi-node"), "csi-node"),
        (built("holdkeeper.tar"), "holdkeeper.tar"),
    ] {
        fs::copy(source, dir.join(file)).expect("copy a file");
    }

    let kubelet = Subject {
        user: &format!("system:node:{name}"),
        group: Some("system:nodes"),
        hosts: vec![name.to_owned(), port.address().to_string()],
    };
    let proxy = Subject {
        user: "system:kube-proxy",
        group: None,
        hosts: Vec::new(),
    };
    let cluster = json!({"server": plane.url(), "certificate-authority": "api-server.crt"});
    for (program, subject) in [("kubelet", kubelet), ("kube-proxy", proxy)] {
        let path = dir.join(program);
        authority.issue(&path, subject);
        let user = json!({"client-certificate": format!("{program}.crt"), "client-key": format!("{program}.key")});
        write_kubeconfig(&path.with_extension("kubeconfig"), &cluster, &user, "");
    }

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "ca.crt"}},
        "tlsCertFile": "kubelet.crt",
        "tlsPrivateKeyFile": "kubelet.key",
        "cgroupDriver": "systemd",
        // No DNS runs. Without an address, each pod would get a warning.
        "clusterDNS": ["10.96.0.10"],
    })
    .with(kubelet_patch);
    let addresses =
        json!({"type": "host-local", "subnet": port.pod_range(), "dataDir": "/run/cni"});
    let bridge = json!({"type": "bridge", "isDefaultGateway": true, "ipam": addresses});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    for (file, content) in [("kubelet.json", kubelet), ("cni/pods.conflist", network)] {
        fs::write(dir.join(file), content.to_string()).expect("write a file");
    }
}

fn write_ssh_config(dir: &Path, name: &str, port: Port, authority: &Authority) {
    // The default key exchange takes seconds on an emulated CPU.
    let config = format!(
        "Host {name}
          HostName {}
          User root
          IdentityFile {}
          UserKnownHostsFile {}
          StrictHostKeyChecking accept-new
          KexAlgorithms curve25519-sha256
          BatchMode yes
          ConnectTimeout 60
          ServerAliveInterval 20
          LogLevel ERROR\n",
        port.address(),
        authority.ssh_key().display(),
        dir.join("known_hosts").display(),
    );
    fs::write(dir.join("ssh_config"), config).expect("write a file");
}

fn uuid(port: Port) -> String {
    format!(
        "1ab00000-0001-4000-8000-{}",
        port.hardware_address().replace(':', "")
    )
}

/// The machine's console goes to standard output.
fn qemu(dir: &Path, name: &str, port: Port) -> Command {
    // Only on request, since a `/dev/kvm` that exists need not work. Emulating a CPU without AVX is faster.
    let cpu = match setting("HOLDKEEPER_LAB_KVM") {
        Some(1_u8) => "-accel kvm -cpu host",
        _ => "-accel tcg -cpu Westmere",
    };
    let boot = format!(
        "root=/dev/vda rw console=ttyS0 quiet mitigations=off no_timer_check net.ifnames=0 \
         systemd.hostname={name} ip={}::{HOST}:255.255.255.0:{name}:eth0:off",
        port.address()
    );
    let root = built("root.img").display().to_string().replace(',', ",,");
    let nic = format!(
        "tap,ifname={},mac={},model=virtio-net-pci,script=no,downscript=no",
        port.tap(),
        port.hardware_address()
    );
    let mut qemu = Command::new(tool("qemu-system-x86_64"));
    qemu.current_dir(dir)
        // Where `snapshot=on` keeps the changes to the root disk.
        .env("TMPDIR", dir)
        .args(cpu.split(' '))
        .args("-m 1536 -nodefaults -display none -serial stdio".split(' '))
        .args("-device virtio-scsi-pci -device virtio-rng-pci".split(' '))
        .args(["-qmp", "unix:monitor,server=on,wait=off", "-nic", &nic])
        .args([
            "-drive",
            &format!("if=virtio,format=raw,snapshot=on,file={root}"),
        ])
        .args([
            "-drive",
            "if=virtio,format=raw,readonly=on,file=settings.img",
        ])
        .args(["-append", &boot, "-uuid", &uuid(port)])
        .arg("-kernel")
        .arg(built("kernel"))
        .arg("-initrd")
        .arg(built("initrd"));
    qemu
}
