//! The job that reconciles a table and registers its pending partitions.

use std::io;
use std::mem::discriminant;
use std::sync::Arc;

use logchute_buffer::{Buffer, Change};
use logchute_delivery::Failure;
use logchute_metastore::{Error, Reconciled};
use parking_lot::Mutex;

use super::Table;
use super::partitions::pending_note;
use super::queue::Queue;

/// The most partitions in one job, which removes their notes in one commit.
const ROUND_PARTITIONS: usize = 100;

/// Registers the partitions that one buffer has written in one table.
pub struct Registrar {
    pub table: Arc<Table>,
    pub queue: Arc<Mutex<Queue>>,
    output: String,
}

impl Registrar {
    pub fn new(output: &str, table: Arc<Table>, is_own_table: bool) -> Self {
        let queue = Arc::new(Mutex::new(Queue::new(is_own_table)));
        table.watch(&queue);
        Self {
            table,
            queue,
            output: output.to_owned(),
        }
    }

    pub async fn run(&self, buffer: &Buffer, now_millis: i64) -> Result<(), Failure> {
        let mut registered = Vec::new();
        let result = self.round(now_millis, &mut registered).await;
        self.report(result.as_ref().err());
        self.forget(buffer, registered)?;
        result.map_err(Failure::file)
    }

    async fn round(
        &self,
        now_millis: i64,
        registered: &mut Vec<(String, Vec<String>)>,
    ) -> Result<(), Error> {
        let due = self
            .queue
            .lock()
            .due_partitions(now_millis, ROUND_PARTITIONS);
        let definition = &self.table.definition;
        let mut session = self.table.metastore.connect().await?;
        let reconciled = definition.reconcile(&mut *session, !due.is_empty()).await?;
        self.note_reconciled(&reconciled, now_millis);
        let Some(table) = reconciled.table else {
            return Ok(());
        };
        for (folder, values) in due {
            let Err(error) = definition
                .register(&mut *session, &table, &folder, &values)
                .await
            else {
                registered.push((folder, values));
                continue;
            };
            // Also after a lost answer the others go first, in case this partition is the cause.
            let is_first = (self.queue.lock()).note_refused(&folder, error.clone(), now_millis);
            let (output, reason) = (&self.output, error.to_string());
            match error {
                Error::Unavailable(_) => return Err(error),
                _ if !is_first => {}
                // Two collectors that add one partition at the same moment cause this.
                Error::Refused(_) => {
                    tracing::warn!(output, folder, reason, "a partition will be tried again");
                }
                Error::Conflict(_) => {
                    tracing::error!(output, folder, reason, "a partition cannot be registered");
                }
            }
        }
        Ok(())
    }

    fn note_reconciled(&self, reconciled: &Reconciled, now_millis: i64) {
        let (output, table) = (&self.output, self.table.definition.name.to_string());
        let has_new_columns = !reconciled.added.is_empty();
        if let Some(created) = reconciled.table.as_ref().filter(|_| reconciled.was_created) {
            let location = created.location();
            tracing::info!(output, table, location, "the table is created");
        }
        if has_new_columns {
            let columns = Vec::from_iter(reconciled.added.iter().map(ToString::to_string));
            tracing::info!(
                output,
                table,
                columns = columns.join(", "),
                "columns are added"
            );
        }
        let has_changed = reconciled.was_created || has_new_columns;
        self.queue.lock().note_reconciled(now_millis, has_changed);
    }

    /// Logs an error when its kind changes, since its words may differ each time.
    fn report(&self, error: Option<&Error>) {
        let last = std::mem::replace(&mut self.queue.lock().error, error.cloned());
        if last.as_ref().map(discriminant) == error.map(discriminant) {
            return;
        }
        let (output, table) = (&self.output, self.table.definition.name.to_string());
        match error {
            None => tracing::info!(output, table, "the table is kept up to date again"),
            Some(Error::Conflict(reason)) => tracing::error!(
                output,
                table,
                reason,
                "the table conflicts with the conf and is left alone; files are still written"
            ),
            Some(Error::Unavailable(reason) | Error::Refused(reason)) => tracing::warn!(
                output,
                table,
                reason,
                "the metastore fails; files are still written, and their partitions wait"
            ),
        }
    }

    /// The queue forgets them first. A file that comes meanwhile then never has a note without an
    /// entry.
    fn forget(&self, buffer: &Buffer, registered: Vec<(String, Vec<String>)>) -> io::Result<()> {
        if registered.is_empty() {
            return Ok(());
        }
        let mut changes = Vec::new();
        for (folder, _) in &registered {
            self.queue.lock().note_registered(folder);
            changes.push(Change::Delete(pending_note(folder)));
        }
        self.table.registrations.0.add(registered.len() as u64);
        buffer.commit(changes).inspect_err(|_| {
            let mut queue = self.queue.lock();
            (registered.into_iter()).for_each(|(folder, values)| queue.add(folder, values));
        })
    }
}
