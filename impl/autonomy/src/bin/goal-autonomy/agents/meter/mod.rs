//! The meter: a relay on loopback between one agent and its model's API.
//!
//! It lets a call through only while a turn may proceed, and charges what the call used. It keeps neither requests
//! nor answers.

mod call;
mod reader;
mod tab;
mod trouble;
mod usage;

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use reqwest::{Certificate, Client, Url, redirect};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::call::Call;
pub use self::tab::{Tab, Tally};
pub use self::trouble::Trouble;
use super::{link, random_hex};

/// More than any of the three APIs takes.
const MAX_REQUEST_BYTES: usize = 128 << 20;
const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

/// For an agent that shows its API's address to other users: it gets the bare origin, and sends the address in this.
const ADDRESS_HEADER: &str = "goal-autonomy-meter";

type Body = BoxBody<Bytes, io::Error>;

pub struct Meter {
    relay: Arc<Relay>,
    /// The tokens of this agent's earlier turns.
    earlier_tokens: AtomicU64,
    _listening: AbortOnDropHandle<()>,
}

struct Relay {
    /// The origin and the prefix.
    url: String,
    /// The start of every path that is served: a slash and the secret.
    prefix: String,
    upstream: Url,
    client: Client,
    tab: watch::Sender<Option<Arc<Tab>>>,
}

impl Meter {
    pub async fn start(upstream: Url) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("the meter cannot listen on loopback")?;
        let prefix = format!("/{}", random_hex()?);
        let relay = Arc::new(Relay {
            url: format!("http://{}{prefix}", listener.local_addr()?),
            prefix,
            client: client(&upstream).context("the meter cannot make connections")?,
            upstream,
            tab: watch::Sender::new(None),
        });
        Ok(Self {
            earlier_tokens: AtomicU64::new(0),
            _listening: AbortOnDropHandle::new(tokio::spawn(listen(listener, relay.clone()))),
            relay,
        })
    }

    pub fn url(&self) -> &str {
        &self.relay.url
    }

    /// Puts calls on this tab from now on, until it is closed.
    pub fn open(&self, tab: &Arc<Tab>) {
        if let Some(earlier) = self.relay.tab.send_replace(Some(tab.clone())) {
            self.earlier_tokens
                .fetch_add(earlier.tally.borrow().tokens, Relaxed);
        }
    }

    pub fn earlier_tokens(&self) -> u64 {
        self.earlier_tokens.load(Relaxed)
    }

    /// The text without the secret, which an agent may quote in an error.
    pub fn redact(&self, text: &str) -> String {
        text.replace(&self.relay.prefix, "/…")
    }
}

/// It follows no redirect, so it reaches no other host. It takes its proxy from the environment.
fn client(upstream: &Url) -> Result<Client> {
    // This fails if an earlier meter has done it.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
    };
    // Agents on Node get a company's own certificate authority in this way.
    let extra = std::env::var_os("NODE_EXTRA_CA_CERTS").and_then(|path| std::fs::read(path).ok());
    let extra = Certificate::from_pem_bundle(&extra.unwrap_or_default()).unwrap_or_default();
    Ok(match builder().tls_certs_merge(extra).build() {
        // A machine without certificates can still reach a local model.
        Err(_) if upstream.scheme() == "http" => builder().tls_certs_only([]).build()?,
        built => built?,
    })
}

async fn listen(listener: TcpListener, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(link::RETRY_EVERY).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let relay = relay.clone();
        let service = service_fn(move |request| {
            let relay = relay.clone();
            async move { Ok::<_, Infallible>(relay.answer(request).await) }
        });
        while connections.try_join_next().is_some() {}
        connections.spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(None)
                .auto_date_header(false)
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

impl Relay {
    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (mut parts, body) = request.into_parts();
        let address = parts.headers.remove(ADDRESS_HEADER);
        let Some(url) = self.target(&parts.uri, address) else {
            return refusal(StatusCode::NOT_FOUND, "there is nothing at this address");
        };
        // What passed through a WebSocket could not be counted. Codex takes this answer to mean plain HTTP.
        if parts
            .headers
            .get(header::UPGRADE)
            .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
        {
            return refusal(
                StatusCode::UPGRADE_REQUIRED,
                "the meter relays only plain HTTP",
            );
        }
        let body = match Limited::new(body, MAX_REQUEST_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "the request is larger than 128 MiB",
                );
            }
            Err(_) => return refusal(StatusCode::BAD_REQUEST, "the request broke off"),
        };
        let tab = self.tab.borrow().clone();
        let tab = match tab {
            Some(tab) if !tab.calls.is_closed() && tab.admit().await => tab,
            // Agents retry a 429, and sign in again after a 401 or 403.
            _ => {
                return refusal(
                    StatusCode::BAD_REQUEST,
                    "no turn is running that may call the model",
                );
            }
        };

        let mut headers = end_to_end(parts.headers);
        headers.remove(header::HOST);
        headers.remove(header::EXPECT);
        // The agent may accept encodings in which the usage could not be read.
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        let pending = tab.calls.token();
        let call = Call::new(tab, &parts.method, url.path(), &body);
        let request = self
            .client
            .request(parts.method, url)
            .headers(headers)
            .body(body);
        // A task of its own, so that the call is charged even if the agent leaves.
        let (head, answer) = oneshot::channel();
        tokio::spawn(call.relay(request, head, pending));
        (answer.await)
            .unwrap_or_else(|_| refusal(StatusCode::BAD_REQUEST, "the turn was cut short"))
    }

    /// Where a request goes, if it has the secret and its path stays below the upstream's.
    fn target(&self, uri: &Uri, address: Option<HeaderValue>) -> Option<Url> {
        let rest = match uri.path().split_at_checked(self.prefix.len()) {
            Some((prefix, rest)) if is_same(prefix.as_bytes(), &self.prefix) => rest,
            _ if is_same(address?.as_bytes(), &self.url) => uri.path(),
            _ => return None,
        };
        if !(rest.is_empty() || rest.starts_with('/')) {
            return None;
        }
        let (mut url, base) = (
            self.upstream.clone(),
            self.upstream.path().trim_end_matches('/'),
        );
        url.set_path(&format!("{base}{rest}"));
        let queries = Vec::from_iter(self.upstream.query().into_iter().chain(uri.query()));
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        let below = url.path().strip_prefix(base)?;
        (below.is_empty() || below.starts_with('/')).then_some(url)
    }
}

/// Every byte is compared, so that the time taken gives no part of the secret away.
fn is_same(given: &[u8], secret: &str) -> bool {
    let pairs = given.iter().zip(secret.bytes());
    given.len() == secret.len() && pairs.fold(0, |all, (a, b)| all | (a ^ b)) == 0
}

/// The headers without those that are about one connection.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let listed = Vec::from_iter(listed).join(",");
    let always = "connection,keep-alive,proxy-authorization,proxy-connection,te,trailer,transfer-encoding,upgrade";
    for name in listed.split(',').chain(always.split(',')) {
        headers.remove(name.trim());
    }
    headers
}

/// An error in a shape that the clients of all three APIs read.
fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    let kind = if status.is_server_error() {
        "api_error"
    } else {
        "invalid_request_error"
    };
    let error = json!({"type": "error", "error": {"type": kind, "message": format!("goal-autonomy: {why}")}});
    let mut response = Response::new(
        Full::from(error.to_string())
            .map_err(|never| match never {})
            .boxed(),
    );
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}
