//! A network link that can be slow, or be cut.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::Instant;

/// It passes connections on until it is dropped, which cuts them all.
pub struct Link(#[expect(dead_code, reason = "its task runs until it is dropped")] JoinSet<()>);

impl Link {
    /// Listens at one address for a server at another. Each connection's replies are held to a speed.
    pub async fn open(from: SocketAddr, to: SocketAddr, bytes_per_second: f64) -> anyhow::Result<Self> {
        let (listener, mut task) = (TcpListener::bind(from).await?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, to, bytes_per_second));
            }
        });
        Ok(Self(task))
    }
}

async fn relay(mut client: TcpStream, to: SocketAddr, bytes_per_second: f64) -> std::io::Result<()> {
    let mut server = TcpStream::connect(to).await?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (client.split(), server.split());
    let reply = async {
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = replies.read(&mut chunk).await? {
            let due = Instant::now() + Duration::from_secs_f64(length as f64 / bytes_per_second);
            to_client.write_all(&chunk[..length]).await?;
            tokio::time::sleep_until(due).await;
        }
        Ok(())
    };
    tokio::select! { ended = reply => ended, ended = tokio::io::copy(&mut requests, &mut to_server) => ended.map(drop) }
}
