//! Getting a call answered by the provider: budgets, retries, and whom to blame for an error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trialrun_core::{Error, Model, Usage};

use super::attempt::{Outlet, Received, Trouble};
use super::{Exchange, Outcome, reached};
use crate::budget::{Hold, Purse};
use crate::conversation::smallest_request;
use crate::request::Ask;
use crate::session::{Live, Stage};
use crate::trouble::Kind;
use crate::upstream::Upstream;
use crate::usage::Tokens;
use crate::{Exceeded, Price, lock};

/// On the low side, so that estimates err high.
const BYTES_PER_TOKEN: u64 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely mistyped than briefly down.
const PATIENCE_WITH_A_STRANGER: Duration = Duration::from_secs(3);
/// After this many server errors in a row, the request itself comes under suspicion.
const ERRORS_BEFORE_CONTROL: u32 = 6;

/// Why a call has no answer.
enum Halt {
    /// The caller hung up or the session closed.
    Abandoned,
    OverBudget(Exceeded),
    Trouble(Trouble),
}

struct Target<'a> {
    live: &'a Live,
    upstream: &'a Arc<Upstream>,
    price: Option<&'a Price>,
    model: Model,
    /// What the call may come to.
    estimate: Tokens,
}

impl Target<'_> {
    /// What these tokens take from each of [`Live::purses`].
    fn amounts(&self, tokens: &Tokens) -> [f64; 4] {
        let cost = self.price.map_or(0.0, |price| price.cost(tokens));
        [1.0, (tokens.input + tokens.output) as f64, cost, cost]
    }

    /// A call that the provider did not count is charged by its size, so that caps still bind.
    fn settle(&self, holds: Vec<Hold>, received: &Received) -> Usage {
        let (tokens, complete) = (received.meter.tokens(), received.meter.complete);
        let output = (received.text.len() as u64 / BYTES_PER_TOKEN).min(self.estimate.output);
        let guess = Tokens { output, ..self.estimate.clone() };
        let amounts = self.amounts(if complete { &tokens } else { &guess });
        holds.into_iter().zip(amounts).for_each(|(hold, amount)| hold.settle(amount));
        tokens.usage(complete, self.price.map(|price| price.cost(&tokens)))
    }

    fn blame(&self, trouble: &Trouble) -> Error {
        let key = self.upstream.route.provider.key_variable();
        let hint = match trouble.kind {
            Kind::Busy => "lower -n or raise TRIALRUN_PROVIDER_PATIENCE_SEC, then resume".into(),
            Kind::Unreachable => "check the base URL, the network and any proxy".into(),
            Kind::Unpaid => "check the account's balance and quota".into(),
            Kind::Denied => format!("check {key}, the model's name and the base URL"),
            Kind::Failing | Kind::Rejected => "resume the run when the provider is back".into(),
        };
        let mut error =
            trouble.error.clone().during(format!("the provider of {} failed", self.model));
        error.hint.get_or_insert(hint);
        error
    }
}

impl Exchange {
    /// `None` if nothing was sent and nobody is waiting.
    pub(super) async fn ask_provider(&mut self, live: &Live) -> Option<Outcome> {
        let (upstream, price) = &live.targets[self.request.model];
        let model = self.state.models[self.request.model].clone();
        let input = self.request.ask.body.len() as u64 / BYTES_PER_TOKEN;
        let estimate = Tokens { input, output: self.request.output_estimate, ..Tokens::default() };
        let target = Target { live, upstream, price: price.as_ref(), model, estimate };
        let protocol = self.protocol();
        if !upstream.route.provider.protocols().contains(&protocol) {
            let why = format!("{} cannot be reached by the {protocol} protocol", target.model);
            let outcome = Outcome::own(protocol, 404, &why);
            lock(&self.state.tally).report(why);
            return Some(outcome);
        }
        if lock(&self.state.tally).failure.is_some() {
            return Some(Outcome::own(protocol, 502, "the provider has failed"));
        }
        match self.persist(&target).await {
            Ok(outcome) => Some(outcome),
            Err(Halt::Abandoned) => None,
            Err(Halt::OverBudget(whose)) => {
                let name = if whose == Exceeded::Run { "run" } else { "trial" };
                let outcome = Outcome::own(protocol, 402, &format!("the {name}'s budget is spent"));
                Some(Outcome { over_budget: Some(whose), ..outcome })
            }
            Err(Halt::Trouble(trouble)) => Some(match trouble.answer {
                Some((status, answer)) => Outcome { status, answer, ..Outcome::default() },
                None => Outcome::own(protocol, 502, &trouble.error.message),
            }),
        }
    }

    /// Tries until there is an answer, or someone to blame.
    async fn persist(&mut self, target: &Target<'_>) -> Result<Outcome, Halt> {
        let (state, upstream) = (self.state.clone(), target.upstream);
        if !self.request.ask.endpoint.is_metered() {
            return self.try_once(target, Vec::new()).await;
        }
        let mut patience = target.live.patience;
        let mut troubled_since = None;
        let (mut tries, mut errors_in_a_row, mut control_passed) = (0, 0, false);
        if upstream.paused_until() > Instant::now() {
            troubled_since = Some(Instant::now());
            let busy = Trouble::without_answer(Kind::Busy, Error::new("it asks all calls to wait"));
            self.pause(Instant::now(), upstream.paused_until(), Some(target.blame(&busy))).await?;
        }
        loop {
            let holds = self.admit(target).await?;
            let tried = Instant::now();
            let trouble = match self.try_once(target, holds).await {
                Err(Halt::Trouble(trouble)) if trouble.kind != Kind::Rejected => trouble,
                other => return other,
            };
            // An error that comes after the agent has gone changed nothing for it.
            if !self.is_wanted() {
                return Err(Halt::Abandoned);
            }
            tries += 1;
            let suspect = matches!(trouble.kind, Kind::Failing | Kind::Denied);
            errors_in_a_row = if suspect { errors_in_a_row + 1 } else { 0 };
            if suspect && control_passed {
                state.waits.forfeit(self.number);
                let why =
                    format!("the provider answers others but not this request: {}", trouble.error);
                lock(&state.tally).report(why);
                return Err(Halt::Trouble(trouble));
            }
            if trouble.kind == Kind::Unreachable && !upstream.has_answered() {
                patience = patience.min(PATIENCE_WITH_A_STRANGER);
            }
            let give_up = *troubled_since.get_or_insert_with(Instant::now) + patience;
            let is_last =
                matches!(trouble.kind, Kind::Denied | Kind::Unpaid) || Instant::now() >= give_up;
            let _waiting = state.waits.begin(self.number, tried);
            control_passed = suspect
                && (is_last || errors_in_a_row == ERRORS_BEFORE_CONTROL)
                && self.control(target, &trouble).await?;
            if control_passed {
                continue;
            }
            if is_last {
                lock(&state.tally).failure.get_or_insert(target.blame(&trouble));
                return Err(Halt::Trouble(trouble));
            }
            let backoff =
                (FIRST_DELAY * (1 << (tries - 1).min(8))).min(LONGEST_DELAY).min(patience / 8);
            let delay = trouble.retry_after.map_or(backoff, |asked| asked.max(backoff / 4));
            let mut until = (Instant::now() + delay.min(patience)).min(give_up);
            if trouble.kind == Kind::Busy {
                upstream.pause_until(until);
                until = upstream.paused_until().min(give_up);
            }
            let is_providers = !suspect || errors_in_a_row >= ERRORS_BEFORE_CONTROL;
            self.pause(tried, until, is_providers.then(|| target.blame(&trouble))).await?;
        }
    }

    async fn try_once(&mut self, target: &Target<'_>, holds: Vec<Hold>) -> Result<Outcome, Halt> {
        if !self.is_wanted() {
            return Err(Halt::Abandoned);
        }
        let ask = &self.request.ask;
        let mut received = Received::new(ask);
        let outlet = Outlet { caller: &mut self.caller, hide_usage: self.request.added_usage };
        let fetched = tokio::select! {
            result = received.fetch(target.upstream, ask, &target.model.name, outlet) => Some(result),
            () = reached(&mut self.stage, Stage::Closed) => None,
        };
        if let Some(Err(trouble)) = fetched {
            if received.meter.complete {
                lock(&self.state.tally).usage += target.settle(holds, &received);
            }
            return Err(Halt::Trouble(trouble));
        }
        let mut usage = Usage::default();
        if ask.endpoint.is_metered() {
            usage = target.settle(holds, &received);
            match received.broken.as_ref().filter(|trouble| trouble.kind != Kind::Rejected) {
                Some(trouble) => self.leave_unanswered(target.blame(trouble)),
                None if fetched.is_some() => {
                    let mut tally = lock(&self.state.tally);
                    tally.last_success = Some((Instant::now(), self.protocol()));
                    tally.unanswered = None;
                }
                None => {}
            }
        }
        let Received { text: answer, headers, streamed, .. } = received;
        if fetched.is_none() && answer.is_empty() {
            let outcome =
                Outcome::own(self.protocol(), 504, "the trial ended before the answer came");
            return Ok(Outcome { usage, ..outcome });
        }
        Ok(Outcome { status: 200, headers, answer, streamed, usage, over_budget: None })
    }

    /// Notes that the agent was left with a provider's error, unless it has had an answer since.
    fn leave_unanswered(&self, error: Error) {
        let mut tally = lock(&self.state.tally);
        if tally.last_success.is_none_or(|(time, _)| time < self.began) {
            tally.unanswered = Some(error);
        }
    }

    /// Whether the provider answers a request of the harness's own making. If so, an error that
    /// the agent's request keeps getting is that request's fault.
    async fn control(&mut self, target: &Target<'_>, trouble: &Trouble) -> Result<bool, Halt> {
        let proven = lock(&self.state.tally).last_success.map(|(_, protocol)| protocol);
        let spoken = target.upstream.route.provider.protocols();
        let protocol = match (proven.filter(|proven| spoken.contains(proven)), &trouble.answer) {
            (Some(proven), _) => proven,
            (None, Some((404 | 405, _))) => spoken[0],
            (None, _) => self.protocol(),
        };
        let ask = Ask::own(protocol, &target.model, smallest_request(protocol));
        let holds = self.admit(target).await?;
        let mut received = Received::new(&ask);
        let outlet = Outlet { caller: &mut None, hide_usage: false };
        let fetched = tokio::select! {
            result = received.fetch(target.upstream, &ask, &target.model.name, outlet) => result,
            () = reached(&mut self.stage, Stage::Closed) => return Err(Halt::Abandoned),
        };
        if fetched.is_ok() {
            lock(&self.state.tally).usage += target.settle(holds, &received);
        }
        Ok(fetched.err().is_none_or(|trouble| trouble.kind == Kind::Rejected))
    }

    async fn admit(&mut self, target: &Target<'_>) -> Result<Vec<Hold>, Halt> {
        let [own @ .., run] = &target.live.purses;
        let amounts = target.amounts(&target.estimate);
        let mut holds = Vec::new();
        for (purse, amount) in own.iter().zip(amounts) {
            holds.push(self.hold(purse, amount, Exceeded::Trial).await?);
        }
        holds.push(self.hold(run, amounts[3], Exceeded::Run).await?);
        Ok(holds)
    }

    async fn hold(
        &mut self,
        purse: &Arc<Purse>,
        amount: f64,
        whose: Exceeded,
    ) -> Result<Hold, Halt> {
        if let Some(hold) = purse.try_hold(amount) {
            return Ok(hold);
        }
        let state = self.state.clone();
        // Waiting for other trials' calls is not this agent's doing.
        let _waiting =
            (whose == Exceeded::Run).then(|| state.waits.begin(self.number, Instant::now()));
        self.unless_abandoned(purse.hold(amount)).await?.ok_or(Halt::OverBudget(whose))
    }

    /// Waits a little past `until`, so that paused trials do not all come back at once. If the
    /// agent gives up meanwhile, `cause` is why.
    async fn pause(
        &mut self,
        since: Instant,
        until: Instant,
        cause: Option<Error>,
    ) -> Result<(), Halt> {
        let state = self.state.clone();
        let _waiting = state.waits.begin(self.number, since);
        let delay = until.saturating_duration_since(Instant::now());
        let chance = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        let slept =
            self.unless_abandoned(tokio::time::sleep(delay.mul_f64(1.0 + chance / 8.0))).await;
        if let (Err(_), Some(cause)) = (&slept, cause) {
            self.leave_unanswered(cause);
        }
        slept
    }

    fn is_wanted(&self) -> bool {
        let is_awaited = self.caller.as_ref().is_some_and(|caller| !caller.is_closed());
        is_awaited && *self.stage.borrow() == Stage::Open
    }

    async fn unless_abandoned<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let caller = self.caller.as_mut().ok_or(Halt::Abandoned)?;
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = caller.closed() => Err(Halt::Abandoned),
            () = reached(&mut self.stage, Stage::Settling) => Err(Halt::Abandoned),
        }
    }
}
