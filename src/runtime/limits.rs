//! How many connections and calls an endpoint takes at once, and how long each call may last.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};

/// More than three API servers, or a scheduler in a burst, have in flight.
pub const CONTROL_PLANE: usize = 1024;
/// For posts to triggers.
pub const SENDERS: usize = 256;
/// For questions and metrics, which are answered one at a time.
pub const ASKERS: usize = 16;
/// No caller waits longer. It includes the time to send the body.
const LONGEST_CALL: Duration = Duration::from_secs(30);

/// From one address to one port. One limit for all would let any caller shut out the API server, or the probes.
const CONNECTIONS: usize = 2 * CONTROL_PLANE;

/// The addresses that are connected to a port.
#[derive(Default)]
pub struct Callers(HashMap<IpAddr, Weak<Semaphore>>);

impl Callers {
    /// A place for one more connection, which is free again once it is dropped.
    pub fn admit(&mut self, caller: IpAddr) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        let places = self.0.get(&caller).and_then(Weak::upgrade).unwrap_or_else(|| {
            let places = Arc::new(Semaphore::new(CONNECTIONS));
            self.0.retain(|_, places| places.strong_count() > 0);
            self.0.insert(caller, Arc::downgrade(&places));
            places
        });
        places.try_acquire_owned()
    }
}

/// These routes, refusing at once any call beyond the most.
pub fn limited<S: Clone + Send + Sync + 'static>(routes: Router<S>, most: usize) -> Router<S> {
    routes.route_layer(from_fn_with_state((Arc::new(Semaphore::new(most)), most), admit))
}

async fn admit(State((places, most)): State<(Arc<Semaphore>, usize)>, call: Request, next: Next) -> Response {
    let Ok(_place) = places.try_acquire() else {
        let refusal = format!("at most {most} calls are taken at once\n");
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], refusal).into_response();
    };
    tokio::time::timeout(LONGEST_CALL, next.run(call))
        .await
        .unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}
