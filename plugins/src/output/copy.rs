//! `@type copy`: gives every event to each `<store>`.
//!
//! A frame is staged in every store, fallbacks too, since its events are gone by the time that one
//! refuses it. A store and the fallbacks behind it form a *chain*, of which one store gets the
//! frame. No store gets it until every chain has a store that is ready, or has only refusals that
//! are to be ignored.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{join_all, try_join_all};
use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Output, OutputCounters, OutputStatus, Position, Readiness,
    Receipt, Refusal, Staging, StartError,
};
use logchute_core::{Context, Plugin};
use logchute_delivery::ignoring_errors;
use logchute_event::Event;

use super::{missing, unbuffered};

/// The `copy` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "copy",
    summary: "Gives every event to the output in each `<store>`, and acknowledges it once all have \
        stored it. A refusal by a `<store ignore_error>` is logged and does not keep the ack back, \
        and the buffer of such a store refuses when it is full unless `overflow_action` is set. \
        A `<store ignore_if_prev_success>` with a buffer is used only when the store before it \
        has refused; one without, such as `stdout`, gets every event. Ahead of such a fallback, a \
        connection is read on only once its last frame is on disk, which slows senders without acks.",
    parameters: &[Settings::DECLARATION],
    configure,
};

choices! {
    /// How Fluentd keeps one store's changes from the next.
    enum CopyMode { NoCopy = "no_copy", Shallow = "shallow", Deep = "deep", Marshal = "marshal" }
}

parameters! {
    /// No store can change what another sees, so these have no effect.
    struct Settings {
        /// Accepted for Fluentd's sake.
        _copy_mode as "copy_mode": Option<CopyMode>,
        /// Accepted for Fluentd's sake.
        _deep_copy as "deep_copy": Option<bool>,
    }
}

#[derive(Clone)]
struct Store {
    output: Arc<dyn Output>,
    /// Kept here, since an output's status costs as much as it has waiting files.
    id: Arc<str>,
    ignore_error: bool,
    is_fallback: bool,
}

struct Copy {
    status: OutputStatus,
    stores: Vec<Store>,
}

fn configure(section: &Section, context: &Context) -> Result<Arc<dyn Output>, Invalid> {
    let settings = Settings::read(section);
    let sections = section.sections("store");
    let stores: Vec<_> = sections.iter().map(|inner| store(inner, context)).collect();
    let stores: Vec<Store> = stores.into_iter().collect::<Result<_, _>>()?;
    settings?;
    match stores.first() {
        None => {
            let message = "a copy needs a <store>; to discard events, use `@type null`";
            return Err(section.error("", message));
        }
        Some(first) if first.is_fallback => {
            return Err(sections[0].error("", "the first <store> has no store before it"));
        }
        Some(_) => {}
    }
    let status = unbuffered::status(PLUGIN.name, context);
    Ok(Arc::new(Copy { status, stores }))
}

fn store(section: &Section, context: &Context) -> Result<Store, Invalid> {
    let (mut ignore_error, mut is_fallback) = (false, false);
    for word in section
        .argument()
        .split([' ', ','])
        .filter(|word| !word.is_empty())
    {
        match word {
            "ignore_error" => ignore_error = true,
            "ignore_if_prev_success" => is_fallback = true,
            _ => section.warn(
                "",
                format!("`{word}` is not `ignore_error` or `ignore_if_prev_success`"),
            ),
        }
    }
    let configure = || missing::output_or_stand_in(section, context);
    let output = match ignore_error {
        true => ignoring_errors(context, configure),
        false => configure(),
    };
    let output = output?.plugin;
    let store = Store {
        id: output.status().id.into(),
        output,
        ignore_error,
        is_fallback,
    };
    if ignore_error && matches!(store.output.status().kind, "relabel" | "rewrite_tag_filter") {
        let message = "`ignore_error` does not cover the outputs that this store routes events \
                       to, so a full buffer there stops all stores; make that output a store here";
        section.warn("", message);
    }
    if store.is_fallback && acts_at_once(&store.output) {
        let message = "this store has no buffer to hold events in until the one before it has \
                       answered, so it gets all of them; use an output with a buffer";
        section.warn("", message);
    }
    Ok(store)
}

/// Whether it, or a store in it, deals with events when they are staged.
fn acts_at_once(output: &Arc<dyn Output>) -> bool {
    let stores = output.stores();
    output.status().buffer.is_none() && (stores.is_empty() || stores.iter().any(acts_at_once))
}

impl Copy {
    fn outputs(&self) -> impl Iterator<Item = &Arc<dyn Output>> {
        self.stores.iter().map(|store| &store.output)
    }
}

impl Output for Copy {
    fn start(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async {
            for store in &self.stores {
                store.output.start().await?;
            }
            Ok(())
        })
    }

    fn stage(&self) -> Box<dyn Staging> {
        let share = |store: &Store| Share {
            staging: store.output.stage(),
            store: store.clone(),
        };
        let chains = self.stores.chunk_by(|_, next| next.is_fallback);
        let chains = chains.map(|stores| Chain(stores.iter().map(share).collect()));
        Box::new(Shares {
            chains: chains.collect(),
            counters: self.status.counters.clone(),
            events: 0,
            is_ready: false,
        })
    }

    fn flush(&self) {
        self.outputs().for_each(|output| output.flush());
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        all(self.outputs().map(|output| output.drained()))
    }

    fn stop(&self, deadline: Instant) -> BoxFuture<'_, ()> {
        all(self.outputs().map(|output| output.stop(deadline)))
    }

    fn status(&self) -> OutputStatus {
        self.status.clone()
    }

    fn stores(&self) -> Vec<Arc<dyn Output>> {
        self.outputs().cloned().collect()
    }

    fn as_any(&self) -> &dyn std::any::Any {
        self
    }
}

fn all<'a>(futures: impl Iterator<Item = BoxFuture<'a, ()>>) -> BoxFuture<'a, ()> {
    let joined = join_all(futures);
    Box::pin(async {
        joined.await;
    })
}

impl Store {
    /// Passes a refusal on, unless this store's refusals are to be ignored.
    fn pass_on(&self, refusal: Refusal) -> Result<(), Refusal> {
        if !self.ignore_error {
            return Err(refusal);
        }
        let store = &*self.id;
        tracing::error!(store, reason = %refusal, "a <store ignore_error> refused events");
        Ok(())
    }
}

/// One store's share of a frame.
struct Share {
    store: Store,
    staging: Box<dyn Staging>,
}

/// The shares of a store and its fallbacks, without those that have refused.
struct Chain(VecDeque<Share>);

impl Chain {
    /// Takes out the share at `index`, which has refused.
    fn remove_refused(&mut self, index: usize, refusal: Refusal) -> Result<(), Refusal> {
        let share = self.0.remove(index);
        share.map_or(Ok(()), |share| share.store.pass_on(refusal))
    }

    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        let mut index = 0;
        while let Some(share) = self.0.get_mut(index) {
            match share.staging.push(tag, events, emitter) {
                Ok(()) => index += 1,
                Err(refusal) => self.remove_refused(index, refusal)?,
            }
        }
        Ok(())
    }

    /// The share of the store that has this frame from before.
    fn stored_in(&self, receipt: Option<&Receipt>) -> Option<usize> {
        self.0.iter().position(|Share { staging, .. }| {
            staging.has_position() || receipt.is_some_and(|it| staging.has_stored(it))
        })
    }

    /// Brings the share that is to be submitted to the front, and says whether it is ready.
    fn check(&mut self, receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        // A re-send goes to the fallback that took the original, even if an earlier store has room.
        if self.0.len() > 1
            && let Some(index) = self.stored_in(receipt)
        {
            self.0.drain(..index);
        }
        while let Some(share) = self.0.front_mut() {
            match share.staging.check(receipt) {
                Err(refusal) => self.remove_refused(0, refusal)?,
                readiness => return readiness,
            }
        }
        Ok(Readiness::Ready)
    }

    /// Returns the store that has queued the frame, unless it has synced it too or none took it.
    async fn submit(
        mut self,
        receipt: Option<Receipt>,
    ) -> Result<Option<(Store, Durable)>, Refusal> {
        while let Some(Share { store, staging }) = self.0.pop_front() {
            let refusal = match staging.submit(receipt.clone()).await {
                Ok(durable) if self.0.is_empty() || !store.ignore_error => {
                    return Ok(Some((store, durable)));
                }
                // A store may still refuse what it has queued, and its fallback must hear of that.
                Ok(durable) => match durable.await {
                    Ok(()) => return Ok(None),
                    Err(refusal) => refusal,
                },
                Err(refusal) => refusal,
            };
            store.pass_on(refusal)?;
        }
        Ok(None)
    }
}

struct Shares {
    chains: Vec<Chain>,
    counters: Arc<OutputCounters>,
    events: u64,
    /// The last check found every chain ready.
    is_ready: bool,
}

impl Staging for Shares {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        self.events += events.len() as u64;
        let mut chains = self.chains.iter_mut();
        chains.try_for_each(|chain| chain.push(tag, events, emitter))
    }

    fn check(&mut self, receipt: Option<&Receipt>) -> Result<Readiness, Refusal> {
        let readiness = Readiness::of_all(self.chains.iter_mut().map(|it| it.check(receipt)))?;
        self.is_ready = matches!(readiness, Readiness::Ready);
        Ok(readiness)
    }

    fn has_stored(&self, receipt: &Receipt) -> bool {
        self.chains
            .iter()
            .any(|it| it.stored_in(Some(receipt)).is_some())
    }

    fn set_position(&mut self, position: Position) {
        for share in self.chains.iter_mut().flat_map(|chain| &mut chain.0) {
            share.staging.set_position(position);
        }
    }

    fn has_position(&self) -> bool {
        self.chains.iter().any(|it| it.stored_in(None).is_some())
    }

    fn submit(
        mut self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async move {
            while !self.is_ready {
                if let Readiness::After(wait) = self.check(receipt.as_ref())? {
                    wait.await;
                }
            }
            // Joined, so that every chain queues the frame before any waits for a sync.
            let chains = self.chains.into_iter();
            let queued = try_join_all(chains.map(|chain| chain.submit(receipt.clone()))).await?;
            unbuffered::count_frame(&self.counters, self.events);
            Ok(Box::pin(async move {
                for (store, durable) in queued.into_iter().flatten() {
                    durable.await.or_else(|refusal| store.pass_on(refusal))?;
                }
                Ok(())
            }) as Durable)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use logchute_core::testing;

    /// Queues every frame, and then gives this answer.
    struct Answering(Result<(), Refusal>, Arc<OutputCounters>);

    impl Staging for Answering {
        fn push(&mut self, _: &str, _: &[Event<'_>], _: &mut dyn Emitter) -> Result<(), Refusal> {
            Ok(())
        }

        fn submit(
            self: Box<Self>,
            _: Option<Receipt>,
        ) -> BoxFuture<'static, Result<Durable, Refusal>> {
            let Self(answer, counters) = *self;
            counters.frames.add(1);
            Box::pin(async { Ok(Box::pin(async { answer }) as Durable) })
        }
    }

    #[tokio::test]
    async fn a_fallback_gets_a_frame_that_was_refused_after_it_was_queued() {
        let (section, context) = testing::section("<store>\n@type null\n</store>");
        let output = context.output(&section, None).unwrap();
        for (answer, expected) in [(Ok(()), 0), (Err(Refusal("no room".into())), 1)] {
            let share = |is_fallback: bool, staging: Answering| Share {
                store: Store {
                    output: output.clone(),
                    id: "store".into(),
                    ignore_error: !is_fallback,
                    is_fallback,
                },
                staging: Box::new(staging),
            };
            let fallback = Arc::<OutputCounters>::default();
            let shares = vec![
                share(false, Answering(answer, Arc::default())),
                share(true, Answering(Ok(()), fallback.clone())),
            ];
            let frame = Box::new(Shares {
                chains: vec![Chain(shares.into())],
                counters: Arc::default(),
                events: 1,
                is_ready: false,
            });
            assert!(frame.submit(None).await.unwrap().await.is_ok());
            assert_eq!(fallback.frames.get(), expected);
        }
    }

    /// Its status, which a real output works out from all its waiting files, must not be asked for.
    struct WithoutStatus;

    impl Output for WithoutStatus {
        fn stage(&self) -> Box<dyn Staging> {
            Box::new(Answering(Err(Refusal("no room".into())), Arc::default()))
        }

        fn status(&self) -> OutputStatus {
            panic!("a frame has asked for the status")
        }

        fn as_any(&self) -> &dyn std::any::Any {
            self
        }
    }

    #[tokio::test]
    async fn an_ignored_refusal_does_not_ask_for_the_stores_status() {
        let stores = vec![Store {
            output: Arc::new(WithoutStatus),
            id: "store".into(),
            ignore_error: true,
            is_fallback: false,
        }];
        let status = OutputStatus::default();
        let durable = Copy { status, stores }.stage().submit(None).await;
        assert_eq!(durable.unwrap().await, Ok(()));
    }

    #[test]
    fn a_fallback_that_would_get_every_event_is_warned_about() {
        for (fallback, is_warned) in [("stdout", true), ("webhdfs\nhost a\npath /a", false)] {
            let (section, context) = testing::section(&format!(
                "<match>\n<store ignore_error>\n@type null\n</store>\n\
                 <store ignore_if_prev_success>\n@type {fallback}\n</store>\n</match>"
            ));
            assert!(configure(&section, &context).is_ok());
            assert_eq!(
                testing::report(&section).contains("gets all of them"),
                is_warned
            );
        }
    }
}
