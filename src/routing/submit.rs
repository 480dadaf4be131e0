//! Queues a frame in every output or in none.

use futures_util::future::try_join_all;
use logchute_core::api::{Durable, Readiness, Receipt, Refusal, Staging};

/// While it waits for one output, it holds no room in another.
pub(super) async fn submit_all(
    stagings: Vec<Box<dyn Staging>>,
    receipt: Option<Receipt>,
) -> Result<Durable, Refusal> {
    let mut stagings = match <[_; 1]>::try_from(stagings) {
        Ok([only]) => return only.submit(receipt).await,
        Err(stagings) => stagings,
    };
    loop {
        let answers = stagings.iter_mut().map(|it| it.check(receipt.as_ref()));
        let Readiness::After(wait) = Readiness::of_all(answers)? else {
            break;
        };
        wait.await;
    }
    // Joined, so that every output queues the frame before any waits for a sync.
    let queued = try_join_all(stagings.into_iter().map(|it| it.submit(receipt.clone()))).await?;
    Ok(Box::pin(async {
        for durable in queued {
            durable.await?;
        }
        Ok(())
    }))
}
