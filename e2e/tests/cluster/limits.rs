//! The limits of the operator's endpoints.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use plimsoll_e2e::eventually;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::lab::Lab;

#[tokio::test(flavor = "multi_thread")]
async fn calls_beyond_the_stated_size_or_number_are_refused() -> Result<()> {
    let lab = Lab::start("own", 0, "").await?;
    let (operator, url) = (&lab.operator, format!("http://{}/filter", lab.operator.extender));
    let status = async |call: reqwest::RequestBuilder| anyhow::Ok(call.send().await?.status().as_u16());
    assert_eq!(status(operator.http.post(&url).body(vec![b' '; (16 << 20) + 1])).await?, 413);
    assert!(matches!(status(operator.http.post(&url).header("padding", "a".repeat(1 << 18))).await, Ok(431) | Err(_)));

    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )?;
    let mut stalled = Vec::new();
    for _ in 0..1024 {
        let mut connection = TcpStream::connect(operator.extender).await?;
        connection.write_all(b"POST /filter HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n").await?;
        stalled.push(connection);
    }
    let answers = async |expected| {
        eventually(20, async || {
            ensure!(status(operator.http.post(&url)).await? == expected, "the status is not {expected}");
            Ok(())
        })
        .await
    };
    answers(429).await?;
    lab.await_webhook().await?;
    drop(stalled);
    answers(400).await?;

    let mut silent = Vec::new();
    while let mut connection = connect_from([127, 0, 0, 2], operator.metrics).await?
        && is_healthy(&mut connection).await
        && silent.len() < 3000
    {
        silent.push(connection);
    }
    assert_eq!(silent.len(), 2048);
    assert!(is_healthy(&mut connect_from([127, 0, 0, 3], operator.metrics).await?).await);
    drop(silent);
    eventually(20, async || {
        ensure!(is_healthy(&mut connect_from([127, 0, 0, 2], operator.metrics).await?).await, "it is still shut out");
        Ok(())
    })
    .await
}

async fn connect_from(caller: [u8; 4], to: SocketAddr) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((caller, 0).into())?;
    Ok(socket.connect(to).await?)
}

async fn is_healthy(connection: &mut TcpStream) -> bool {
    let mut status = [0; 12];
    connection.write_all(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n").await.is_ok()
        && connection.read_exact(&mut status).await.is_ok()
        && status == *b"HTTP/1.1 200"
}
