//! A TLS connection that is kept from one reading to the next, without the buffers and the task of an HTTP pool.

use std::pin::pin;

use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

pub type Connector = HttpsConnector<HttpConnector>;

pub struct Connection(Box<MaybeHttpsStream<TokioIo<TcpStream>>>);

impl Connection {
    pub async fn open(connector: Connector, address: &str) -> Result<Self, BoxError> {
        Ok(Self(connector.oneshot(Uri::try_from(format!("https://{address}"))?).await?.into()))
    }

    /// Gives the connection back with the whole answer, if it is fit for another request.
    pub async fn ask(
        mut self,
        request: Request<Body>,
        most_bytes: usize,
    ) -> Result<(Response<Bytes>, Option<Self>), BoxError> {
        let (response, is_open) = {
            let (mut sender, traffic) = http1::Builder::new().max_buf_size(16 << 10).handshake(&mut *self.0).await?;
            let mut exchange = pin!(async {
                let (head, body) = sender.send_request(request).await?.into_parts();
                let response = Response::from_parts(head, Limited::new(body, most_bytes).collect().await?.to_bytes());
                Ok::<_, BoxError>((response, sender.ready().await.is_ok()))
            });
            // Traffic that ends first has left the answer, or the reason for none, with the exchange.
            tokio::select! {
                outcome = &mut exchange => outcome?,
                _ = traffic => (exchange.await?.0, false),
            }
        };
        Ok((response, is_open.then_some(self)))
    }
}
