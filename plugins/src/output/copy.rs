//! `@type copy`: gives every event to each `<store>`.
//!
//! A frame is staged in every store, fallbacks too, since its events are gone by the time that one
//! refuses it. A fallback's share is submitted only once the store before it has refused.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use logchute_conf::{Invalid, Parameters, Section, choices, parameters};
use logchute_core::api::{
    BoxFuture, Durable, Emitter, Output, OutputCounters, OutputStatus, Receipt, Refusal, Staging,
    StartError,
};
use logchute_core::{Context, Plugin};
use logchute_event::Event;

use super::unbuffered;

/// The `copy` output.
pub const PLUGIN: Plugin<dyn Output> = Plugin {
    name: "copy",
    summary: "Gives every event to the output in each `<store>`, and acknowledges it once all have \
        stored it. A refusal by a `<store ignore_error>` is logged and does not keep the ack back. \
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
    let mut store = Store {
        output: context.output(section, None)?,
        ignore_error: false,
        is_fallback: false,
    };
    for word in section
        .argument()
        .split([' ', ','])
        .filter(|word| !word.is_empty())
    {
        match word {
            "ignore_error" => store.ignore_error = true,
            "ignore_if_prev_success" => store.is_fallback = true,
            _ => section.warn(
                "",
                format!("`{word}` is not `ignore_error` or `ignore_if_prev_success`"),
            ),
        }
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
            staging: Some(store.output.stage()),
            store: store.clone(),
        };
        Box::new(Shares {
            shares: self.stores.iter().map(share).collect(),
            counters: self.status.counters.clone(),
            events: 0,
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
    fn excuse(&self, refusal: Refusal) -> Result<(), Refusal> {
        if !self.ignore_error {
            return Err(refusal);
        }
        let store = self.output.status().id;
        tracing::error!(store, reason = %refusal, "a <store ignore_error> refused events");
        Ok(())
    }
}

/// One store's share of a frame.
struct Share {
    store: Store,
    /// `None` once the store has refused.
    staging: Option<Box<dyn Staging>>,
}

struct Shares {
    shares: Vec<Share>,
    counters: Arc<OutputCounters>,
    events: u64,
}

impl Staging for Shares {
    fn push(
        &mut self,
        tag: &str,
        events: &[Event<'_>],
        emitter: &mut dyn Emitter,
    ) -> Result<(), Refusal> {
        self.events += events.len() as u64;
        for share in &mut self.shares {
            let pushed = share
                .staging
                .as_mut()
                .map(|it| it.push(tag, events, emitter));
            if let Some(Err(refusal)) = pushed {
                share.staging = None;
                share.store.excuse(refusal)?;
            }
        }
        Ok(())
    }

    fn submit(
        self: Box<Self>,
        receipt: Option<Receipt>,
    ) -> BoxFuture<'static, Result<Durable, Refusal>> {
        Box::pin(async move {
            let mut pending = Vec::new();
            let mut was_taken = false;
            let mut shares = self.shares.into_iter().peekable();
            while let Some(Share { store, staging }) = shares.next() {
                if store.is_fallback && was_taken {
                    continue;
                }
                was_taken = false;
                let Some(staging) = staging else { continue };
                let has_fallback = shares.peek().is_some_and(|next| next.store.is_fallback);
                let taken = match staging.submit(receipt.clone()).await {
                    // A store may still refuse what it has queued, and its fallback must hear of that.
                    Ok(durable) if has_fallback && store.ignore_error => durable.await,
                    queued => queued.map(|durable| pending.push((store.clone(), durable))),
                };
                was_taken = taken.is_ok();
                taken.or_else(|refusal| store.excuse(refusal))?;
            }
            unbuffered::count_frame(&self.counters, self.events);
            Ok(Box::pin(async move {
                for (store, durable) in pending {
                    durable.await.or_else(|refusal| store.excuse(refusal))?;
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
                    ignore_error: !is_fallback,
                    is_fallback,
                },
                staging: Some(Box::new(staging)),
            };
            let fallback = Arc::<OutputCounters>::default();
            let shares = vec![
                share(false, Answering(answer, Arc::default())),
                share(true, Answering(Ok(()), fallback.clone())),
            ];
            let frame = Box::new(Shares {
                shares,
                counters: Arc::default(),
                events: 1,
            });
            assert!(frame.submit(None).await.unwrap().await.is_ok());
            assert_eq!(fallback.frames.get(), expected);
        }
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
