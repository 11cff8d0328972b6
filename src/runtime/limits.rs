//! How many calls an endpoint takes at once, and how long each may last.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

/// More than three API servers, or a scheduler in a burst, have in flight.
pub const CONTROL_PLANE: usize = 1024;
/// For posts to triggers.
pub const SENDERS: usize = 256;
/// For questions and metrics, which are answered one at a time.
pub const ASKERS: usize = 16;
/// No caller waits longer. It includes the time to send the body.
const LONGEST_CALL: Duration = Duration::from_secs(30);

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
