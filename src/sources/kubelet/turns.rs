//! A bound on the calls that begin together. Thousands of handshakes at once would delay the Lease's renewal.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;

const AT_ONCE: usize = 16;
/// A call that takes longer is waiting for its kubelet, and goes on without keeping others back.
const TURN: Duration = Duration::from_millis(100);

pub struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl Turns {
    pub async fn take<T>(&self, call: impl Future<Output = T>) -> T {
        let (mut call, turn) = (pin!(call), self.0.acquire().await);
        let early = tokio::time::timeout(TURN, &mut call).await;
        drop(turn);
        match early {
            Ok(outcome) => outcome,
            Err(_) => call.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;
    use tokio::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn few_calls_begin_together_and_those_that_hang_keep_none_back() {
        let (turns, begun, all) = (Turns::default(), Cell::new(0), Barrier::new(AT_ONCE + 5));
        let hang_until_all_have_begun = async || {
            begun.set(begun.get() + 1);
            all.wait().await;
        };
        let mut calls = pin!(join_all((0..AT_ONCE + 5).map(|_| turns.take(hang_until_all_have_begun()))));
        assert!(futures::poll!(&mut calls).is_pending());
        assert_eq!(begun.get(), AT_ONCE);
        tokio::time::timeout(Duration::from_secs(60), calls).await.unwrap();
    }
}
