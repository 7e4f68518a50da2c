//! Relays a watch event by event, so that it can be stopped between any two.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::serve::{Body, status, watch_event};
use super::{Request, Shared};
use crate::transport::{Error, Lines};

/// What a watch is to do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Flow,
    Freeze,
    Hang,
    Cut,
    Expire,
}

type Client = mpsc::UnboundedSender<Result<Frame<Bytes>, Error>>;

pub(super) fn relay(shared: Arc<Shared>, request: Request, upstream: Incoming) -> Body {
    let mut traffic = shared.traffic.lock();
    let first = if traffic.frozen.contains(&request.resource) {
        Order::Freeze
    } else {
        Order::Flow
    };
    let (commander, orders) = watch::channel(first);
    traffic.watches.retain(|(_, orders)| !orders.is_closed());
    traffic.watches.push((request.resource.clone(), commander));
    drop(traffic);

    let (client, mut frames) = mpsc::unbounded_channel();
    tokio::spawn(pump(shared, request, upstream, orders, client));
    StreamBody::new(futures::stream::poll_fn(move |context| {
        frames.poll_recv(context)
    }))
    .boxed_unsync()
}

async fn pump(
    shared: Arc<Shared>,
    request: Request,
    mut upstream: Incoming,
    mut orders: watch::Receiver<Order>,
    client: Client,
) {
    let send = |frame: Result<Bytes, Error>| drop(client.send(frame.map(Frame::data)));
    let mut lines = Lines::default();
    loop {
        let order = *orders.borrow_and_update();
        match order {
            Order::Flow | Order::Freeze => {}
            Order::Hang => return client.closed().await,
            Order::Cut => return send(Err("the watch is cut".into())),
            Order::Expire => return send(Ok(watch_event(&json!("ERROR"), &status(410)))),
        }
        tokio::select! {
            biased;
            () = client.closed() => return,
            Ok(()) = orders.changed() => {}
            frame = upstream.frame(), if order == Order::Flow => match frame {
                Some(Ok(frame)) => {
                    for line in lines.push(&frame.into_data().unwrap_or_default()) {
                        shared.count_bytes(&request, &line);
                        send(Ok(shared.rewrite(&request, line.into())));
                    }
                }
                Some(Err(error)) => return send(Err(error.into())),
                None => return,
            },
        }
    }
}
