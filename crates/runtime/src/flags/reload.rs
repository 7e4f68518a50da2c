//! Applies each change to the ConfigMap.

use std::sync::Arc;

use holdkeeper_api::{AnyFlag, Event, Flags, Key, Labels};
use tokio::sync::Notify;
use tracing::info;

use super::{FlagSource, LOG_LEVEL, LoadedFlags, reason_of};
use crate::events::LastEvents;
use crate::logging::Logging;
use crate::shared::SharedState;

/// Publishes nothing until the ConfigMap has been read or found absent: with the defaults, a
/// controller would act although the ConfigMap may ask for a dry run.
pub(crate) async fn reload(
    shared: SharedState,
    known: Vec<&'static dyn AnyFlag>,
    logging: Logging,
) {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let _watch = shared
        .cache
        .subscribe::<FlagSource>(move |_| notify.notify_one());
    let namespace = shared.transport.own_namespace.clone();
    let key = Key::new(namespace.clone(), FlagSource::NAME);
    let mut warnings = LastEvents::default();
    let mut elected = false;
    loop {
        tokio::select! {
            () = changed.notified() => {}
            () = shared.leadership.acquired(), if !elected => elected = true,
        }
        let Ok(source) = shared.cache.get::<FlagSource>(&key) else {
            continue;
        };
        let last = shared.flags();
        let (flags, problems) = match (&last, &source) {
            (Some(last), Some(source)) => last.update(&known, &source.data),
            (None, Some(source)) => Flags::read(&namespace, &known, &source.data),
            (None, None) => Flags::read(&namespace, &known, &Labels::default()),
            // The last flags stay, so that deleting the ConfigMap does not end a dry run.
            (Some(_), None) => continue,
        };

        if let Some(source) = source.filter(|_| elected) {
            let notices = problems
                .iter()
                .map(|problem| Event::warning(&*source, reason_of(problem), problem.to_string()));
            warnings.record_new(&shared.events, notices.collect());
        }
        if last.as_deref() != Some(&flags) {
            if let Ok(filter) = flags.get(&LOG_LEVEL) {
                logging.set(filter);
            }
            let set = known
                .iter()
                .map(|flag| (flag, flags.text(*flag)))
                .filter(|(flag, text)| *text != flag.default());
            info!(set = ?set.map(|(flag, text)| format!("{}={text}", flag.key())).collect::<Vec<_>>(), "flags applied");
        }
        shared.loaded_flags.send_replace(Some(LoadedFlags {
            flags: Arc::new(flags),
            problems,
        }));
    }
}
