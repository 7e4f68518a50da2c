//! The TLS sessions that a client can resume. That spares it the two signatures of a full
//! handshake, which can cost more than the rest of a poll.
//!
//! rustls' own store has a fixed number of servers and eight tickets for each. It also lets each
//! ticket lead to the next without end, so that a certificate would never be checked again.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_rustls::rustls::NamedGroup;
use tokio_rustls::rustls::client::{
    ClientSessionStore, Tls12ClientSessionValue, Tls13ClientSessionValue,
};
use tokio_rustls::rustls::pki_types::ServerName;

/// How long after its certificate was checked a server may resume.
pub(super) const LIFETIME: Duration = Duration::from_hours(1);

/// One TLS 1.3 ticket for each server. TLS 1.2 is not resumed.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<ServerName<'static>, Session>>);

struct Session {
    expires: Instant,
    group: Option<NamedGroup>,
    ticket: Option<Tls13ClientSessionValue>,
}

impl Sessions {
    /// Changes only an entry that exists, so that a resumed handshake never starts a new lifetime.
    fn edit(&self, server: &ServerName<'static>, edit: impl FnOnce(&mut Session)) {
        if let Some(session) = self.0.lock().get_mut(server) {
            edit(session);
        }
    }
}

impl ClientSessionStore for Sessions {
    fn set_kx_hint(&self, server: ServerName<'static>, group: NamedGroup) {
        self.edit(&server, |session| session.group = Some(group));
    }

    fn kx_hint(&self, server: &ServerName<'_>) -> Option<NamedGroup> {
        self.0.lock().get(&server.to_owned())?.group
    }

    fn insert_tls13_ticket(&self, server: ServerName<'static>, ticket: Tls13ClientSessionValue) {
        self.edit(&server, |session| session.ticket = Some(ticket));
    }

    fn take_tls13_ticket(&self, server: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        let (mut sessions, now) = (self.0.lock(), Instant::now());
        if let Some(session) = sessions.get_mut(server).filter(|it| now < it.expires) {
            return session.ticket.take();
        }
        // Servers that have gone make room before the table grows.
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, session| now < session.expires);
        }
        // A full handshake follows, and the lifetime counts from it.
        let session = Session {
            expires: now + LIFETIME,
            group: None,
            ticket: None,
        };
        sessions.insert(server.clone(), session);
        None
    }

    fn set_tls12_session(&self, _: ServerName<'static>, _: Tls12ClientSessionValue) {}

    fn tls12_session(&self, _: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        None
    }

    fn remove_tls12_session(&self, _: &ServerName<'static>) {}
}

/// Leaves out the tickets, which hold secrets.
impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").finish_non_exhaustive()
    }
}
