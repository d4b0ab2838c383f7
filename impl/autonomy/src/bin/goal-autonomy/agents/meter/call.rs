//! Relays one call to the provider, and charges it before the agent sees its end.

use std::io;
use std::sync::Arc;

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::{Method, Response, StatusCode};
use memchr::memmem;
use tokio::sync::{mpsc, oneshot};

use super::tab::{Rank, Tab, Trouble};
use super::usage::Reader;
use super::{Body, end_to_end, refusal};

/// For an answer that gives no usage. Text has about four bytes a token, so this errs high.
const BYTES_PER_TOKEN: u64 = 3;

type Chunks = mpsc::Sender<io::Result<Frame<Bytes>>>;

/// How the provider's answer ended.
enum End {
    /// With the last chunk, if the agent is yet to get it.
    Whole(Option<Bytes>),
    Broken(String),
    /// The agent left, or the turn was cut short.
    CutOff,
}

pub(super) struct Call {
    tab: Arc<Tab>,
    /// Whether it may cost tokens. Listing models and counting tokens do not.
    costs: bool,
    /// Only a call of one of the three APIs has a say in the turn's outcome.
    rank: Option<Rank>,
    bytes: u64,
    status: Option<StatusCode>,
    reader: Reader,
}

impl Call {
    pub fn new(tab: Arc<Tab>, method: &Method, path: &str, body: &[u8]) -> Self {
        let is = |endings: &[&str]| {
            endings
                .iter()
                .any(|end| path.trim_end_matches('/').ends_with(end))
        };
        let costs = method == Method::POST && !is(&["/count_tokens", "/input_tokens"]);
        let known = is(&["/messages", "/responses", "/completions"]);
        let rank = costs.then(|| tab.begin_call(is_of_main_loop(body)));
        Self {
            tab,
            costs,
            rank: if known { rank } else { None },
            bytes: body.len() as u64,
            status: None,
            reader: Reader::default(),
        }
    }

    /// `head` gets the answer as soon as its headers are in. `pending` is dropped once the call is charged.
    pub async fn relay(
        mut self,
        request: reqwest::RequestBuilder,
        mut head: oneshot::Sender<Response<Body>>,
        pending: impl Send,
    ) {
        let cut = self.tab.cut.clone();
        let sent = tokio::select! {
            sent = request.send() => sent,
            () = head.closed() => return,
            () = cut.cancelled() => return,
        };
        let mut answer = match sent {
            Ok(answer) => answer,
            Err(error) => {
                let why = format!("the provider cannot be reached: {}", causes(error));
                self.judge(Some(Trouble::Outage(why.clone())));
                let _ = head.send(refusal(StatusCode::BAD_GATEWAY, &why));
                return;
            }
        };
        let (chunks, mut receiver) = mpsc::channel(1);
        let body = StreamBody::new(stream::poll_fn(move |context| receiver.poll_recv(context)));
        let mut response = Response::new(body.boxed());
        *response.status_mut() = answer.status();
        *response.headers_mut() = end_to_end(answer.headers().clone());
        self.status = Some(answer.status());
        // An agent may act on the status alone, and never read the rest.
        if !answer.status().is_success() {
            self.judge(self.trouble(&End::Whole(None)));
        }
        let _ = head.send(response);

        let end = tokio::select! {
            end = self.pass(&mut answer, &chunks) => end,
            () = chunks.closed() => End::CutOff,
            () = cut.cancelled() => End::CutOff,
        };
        let succeeded = answer.status().is_success();
        if succeeded && !matches!(end, End::CutOff) {
            self.judge(self.trouble(&end));
        }
        let End::Whole(mut chunk) = end else {
            // The provider stops working when the connection closes.
            drop(answer);
            self.charge().await;
            drop(pending);
            let _ = chunks
                .send(Err(io::ErrorKind::ConnectionAborted.into()))
                .await;
            return;
        };
        self.charge().await;
        drop(pending);
        while let Some(bytes) = chunk
            && chunks.send(Ok(Frame::data(bytes))).await.is_ok()
        {
            chunk = tokio::select! {
                next = answer.chunk() => next.unwrap_or_default(),
                () = chunks.closed() => None,
            };
        }
    }

    /// Passes each chunk on as it comes, up to the one that completes the answer.
    async fn pass(&mut self, answer: &mut reqwest::Response, chunks: &Chunks) -> End {
        let mut left = answer.content_length();
        loop {
            let chunk = match answer.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => {
                    self.reader.finish();
                    return End::Whole(None);
                }
                Err(error) => return End::Broken(causes(error)),
            };
            self.tab.tally.send_modify(|_| ());
            self.bytes += chunk.len() as u64;
            self.reader.read(&chunk);
            left = left.map(|left| left.saturating_sub(chunk.len() as u64));
            if self.reader.has_ended || left == Some(0) {
                self.reader.finish();
                return End::Whole(Some(chunk));
            }
            if chunks.send(Ok(Frame::data(chunk))).await.is_err() {
                return End::CutOff;
            }
        }
    }

    async fn charge(&mut self) {
        self.reader.finish();
        let succeeded =
            self.status.is_some_and(|status| status.is_success()) && self.reader.error.is_none();
        let tokens = match self.reader.tokens() {
            _ if !self.costs => 0,
            0 if succeeded => self.bytes.div_ceil(BYTES_PER_TOKEN).max(1),
            tokens => tokens,
        };
        self.tab.charge(tokens).await;
    }

    fn judge(&self, trouble: Option<Trouble>) {
        if let Some(rank) = self.rank {
            self.tab.judge(rank, trouble);
        }
    }

    fn trouble(&self, end: &End) -> Option<Trouble> {
        let status = self.status?;
        let answered = format!("the provider answered {status}");
        Some(match (status.as_u16(), &self.reader.error, end) {
            (401..=403, ..) => Trouble::SignIn(answered),
            (407..=409 | 425 | 429 | 500.., ..) => Trouble::Outage(answered),
            (400.., ..) => Trouble::Rejected(answered),
            (_, Some(name), _) => {
                let reported = format!("the provider reported {name}");
                if name.contains("authentication") || name.contains("api_key") {
                    Trouble::SignIn(reported)
                } else if name.contains("invalid") || name.contains("context_length") {
                    Trouble::Rejected(reported)
                } else {
                    Trouble::Outage(reported)
                }
            }
            (.., End::Broken(why)) => {
                Trouble::Outage(format!("the provider's answer broke off: {why}"))
            }
            _ if self.reader.broke_off() => {
                Trouble::Outage("the provider's answer broke off".into())
            }
            _ => return None,
        })
    }
}

/// Whether the request offers tools, and asks for no fixed form of answer, as one for a title does.
///
/// These words cannot be part of a prompt, since their quotes would be escaped there.
fn is_of_main_loop(body: &[u8]) -> bool {
    const TOOLS: &[u8] = b"\"tools\"";
    let offers_tools = memmem::find_iter(body, TOOLS).any(|at| {
        let after = body.iter().skip(at + TOOLS.len());
        after
            .filter(|byte| !byte.is_ascii_whitespace())
            .take(3)
            .eq(b":[{")
    });
    offers_tools && memmem::find(body, b"\"json_schema\"").is_none()
}

/// The error with its causes, but not the address, which may hold a key.
fn causes(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}
