//! Relays one call to the provider, and charges it before the agent sees its end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::header::{CONTENT_ENCODING, LOCATION};
use hyper::{Method, Response, StatusCode};
use memchr::memmem;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::reader::Reader;
use super::tab::{Rank, Tab};
use super::trouble::Trouble;
use super::{Body, end_to_end, refusal};

/// For an answer that gives no usage. Text has about four bytes a token, so this errs high.
const BYTES_PER_TOKEN: u64 = 3;

/// How often what a stream has used so far is put on disk, at most.
const NOTE_EVERY: Duration = Duration::from_secs(1);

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
    request_bytes: u64,
    /// The tokens that the tab has as under way for it.
    noted: u64,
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
            request_bytes: body.len() as u64,
            noted: 0,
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
        let status = answer.status();
        *response.status_mut() = status;
        *response.headers_mut() = end_to_end(answer.headers().clone());
        if status.is_redirection() {
            // An agent that followed it would call the model past the meter.
            response.headers_mut().remove(LOCATION);
        }
        self.status = Some(status);
        let encoding = answer.headers().get(CONTENT_ENCODING);
        if encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) {
            self.reader = Reader::gzipped();
        }
        // An agent may act on the status alone, and never read the rest.
        if !status.is_success() {
            self.judge(Trouble::in_answer(status, &self.reader));
        }
        let _ = head.send(response);

        let end = tokio::select! {
            end = self.pass(&mut answer, &chunks) => end,
            () = chunks.closed() => End::CutOff,
            () = cut.cancelled() => End::CutOff,
        };
        match &end {
            End::CutOff => {}
            End::Broken(why) if status.is_success() && self.reader.error.is_none() => {
                let why = format!("the provider's answer broke off: {why}");
                self.judge(Some(Trouble::Outage(why)));
            }
            _ => self.judge(Trouble::in_answer(status, &self.reader)),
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
        let (mut left, mut next_note) = (answer.content_length(), Instant::now());
        loop {
            let next = tokio::select! {
                next = answer.chunk() => next,
                () = sleep_until(next_note), if self.has_news() => {
                    next_note = self.note().await;
                    continue;
                }
            };
            let chunk = match next {
                Ok(Some(chunk)) => chunk,
                Ok(None) => {
                    self.reader.finish();
                    return End::Whole(None);
                }
                Err(error) => return End::Broken(causes(error)),
            };
            self.tab.tally.send_modify(|_| ());
            let had_usage = self.reader.tokens() > 0;
            self.reader.read(&chunk);
            left = left.map(|left| left.saturating_sub(chunk.len() as u64));
            if self.reader.has_ended || left == Some(0) {
                self.reader.finish();
                return End::Whole(Some(chunk));
            }
            // The first usage holds the input, which is most of the cost.
            let is_first_usage = !had_usage && self.reader.tokens() > 0;
            if (is_first_usage || Instant::now() >= next_note) && self.has_news() {
                next_note = self.note().await;
            }
            if chunks.send(Ok(Frame::data(chunk))).await.is_err() {
                return End::CutOff;
            }
        }
    }

    /// What the call has used so far.
    fn tokens(&self) -> u64 {
        let accepted = self.status.is_some_and(|status| status.is_success());
        let answered = self.reader.error.is_none() || self.reader.has_output();
        match self.reader.tokens() {
            _ if !self.costs => 0,
            0 if accepted && answered => (self.request_bytes + self.reader.output_bytes())
                .div_ceil(BYTES_PER_TOKEN)
                .max(1),
            tokens => tokens,
        }
    }

    fn has_news(&self) -> bool {
        self.reader.has_begun() && self.tokens() != self.noted
    }

    /// Returns from when the next note may be made.
    async fn note(&mut self) -> Instant {
        let now = self.tokens();
        self.tab
            .note(std::mem::replace(&mut self.noted, now), now)
            .await;
        Instant::now() + NOTE_EVERY
    }

    async fn charge(&mut self) {
        self.reader.finish();
        self.tab.charge(self.tokens(), self.noted).await;
    }

    fn judge(&self, trouble: Option<Trouble>) {
        if let Some(rank) = self.rank {
            self.tab.judge(rank, trouble);
        }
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
