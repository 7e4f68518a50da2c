//! Plays the parts of a cluster that need machines: kubelets and a CSI driver.
//!
//! One thread keeps a copy of the kinds involved. After each batch of changes it makes one pass over
//! that copy, and writes whatever a kubelet or the driver would.

mod backend;
mod csi;
mod kubelet;
mod lease;
mod ledger;
mod machine;
mod mirror;
mod node;
mod pod_status;
mod stand_ins;

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use self::backend::{Backend, Failure, NoStorage};
pub use self::csi::{CsiCall, CsiDriver, Expansion, GrpcCode};
pub use self::kubelet::Kubelets;
pub use self::ledger::{Destroyed, Mount, StorageSystem};
pub use self::machine::Stage;
use self::mirror::Mirror;
pub use self::node::Node;
pub(crate) use self::pod_status::restarted as restarted_status;
pub use self::stand_ins::{CephCsi, CsiAddons, Snapshotter, StandIn};
use crate::api::{Api, Change, Watch};

/// How soon a pass is repeated if it asked for that.
const RETRY: Duration = Duration::from_millis(500);

enum Message {
    Changed(Change),
    /// A scenario changed a setting.
    Wake,
    Stop,
}

struct World {
    mirror: Mirror,
    kubelets: kubelet::Settings,
    csi: csi::Settings,
}

/// Lets a scenario change the simulation's settings.
#[derive(Clone)]
struct Controls {
    world: Arc<Mutex<World>>,
    inbox: mpsc::Sender<Message>,
}

impl Controls {
    /// Runs between two passes, so nothing is written under the old settings once this returns.
    fn change<T>(&self, edit: impl FnOnce(&mut World) -> T) -> T {
        let result = edit(&mut self.world.lock());
        let _ = self.inbox.send(Message::Wake);
        result
    }
}

pub(crate) struct Simulation {
    controls: Controls,
    thread: Option<JoinHandle<()>>,
    _watches: Vec<Watch>,
}

impl Simulation {
    pub(crate) fn start(api: &Api, backend: Arc<dyn Backend>) -> Self {
        let (inbox, messages) = mpsc::channel();
        let watch = |kind: &&str| {
            let inbox = inbox.clone();
            api.watch(kind, move |change| {
                drop(inbox.send(Message::Changed(change)));
            })
        };
        let watches = mirror::KINDS.iter().map(watch).collect();
        let world = World {
            mirror: Mirror::new(api),
            kubelets: kubelet::Settings::default(),
            csi: csi::Settings::new(backend),
        };
        let controls = Controls {
            world: Arc::new(Mutex::new(world)),
            inbox,
        };
        let world = controls.world.clone();
        Self {
            controls,
            thread: Some(thread::spawn(move || run(&world, &messages))),
            _watches: watches,
        }
    }

    /// The last write that the API server refused for another reason than a race.
    pub(crate) fn last_refusal(&self) -> Option<String> {
        self.controls.world.lock().mirror.last_refusal.clone()
    }

    /// Stops it, and says so if it had failed.
    pub(crate) fn finish(&mut self) -> Option<String> {
        let _ = self.controls.inbox.send(Message::Stop);
        self.thread
            .take()?
            .join()
            .err()
            .map(|_| "the simulation panicked".to_owned())
    }
}

fn run(world: &Mutex<World>, messages: &mpsc::Receiver<Message>) {
    let mut wake_at: Option<Instant> = None;
    loop {
        let first = if let Some(time) = wake_at {
            let pause = time.saturating_duration_since(Instant::now());
            messages.recv_timeout(pause).unwrap_or(Message::Wake)
        } else {
            messages.recv().unwrap_or(Message::Stop)
        };
        let mut guard = world.lock();
        let world = &mut *guard;
        for message in std::iter::once(first).chain(messages.try_iter()) {
            match message {
                Message::Changed(change) => world.mirror.note(change),
                Message::Wake => {}
                Message::Stop => return,
            }
        }
        csi::pass(&mut world.mirror, &world.csi);
        kubelet::pass(&mut world.mirror, &mut world.kubelets, &world.csi);
        let retry = std::mem::take(&mut world.mirror.wants_retry).then(|| Instant::now() + RETRY);
        wake_at = world.mirror.wake_at.take().into_iter().chain(retry).min();
        parking_lot::MutexGuard::unlock_fair(guard);
    }
}
