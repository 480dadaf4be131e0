//! The rules against the model. `tests/hadoop` runs them against real metastores.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::model::Model;
use crate::objects::{storage, table};
use crate::thrift::{Struct, Value};
use crate::*;

/// Runs a future that waits for nothing outside itself.
pub fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            return value;
        }
    }
}

/// A table with a string column for each letter.
pub fn definition(letters: &str) -> Definition {
    let column = |letter: char| Column::new(&letter.to_string(), "string");
    Definition {
        name: "Logs.`Access`".parse().unwrap(),
        columns: letters.chars().map(column).collect(),
        partition_keys: vec!["dt".to_owned()],
        storage: Storage::parquet(),
        folder: "/access".to_owned(),
        file_system: None,
        default_file_system: None,
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Model>>);

impl Shared {
    fn of(model: Model) -> Self {
        Self(Arc::new(Mutex::new(model)))
    }

    fn model(&self) -> Model {
        self.0.lock().unwrap().clone()
    }

    async fn keep(mut self, definition: &Definition, day: &str) -> Result<(), Error> {
        let table = definition.reconcile(&mut self, true).await?.table.unwrap();
        let (folder, values) = (format!("/access/dt={day}"), [day.to_owned()]);
        definition
            .register(&mut self, &table, &folder, &values)
            .await
    }
}

impl Session for Shared {
    /// Each call lets others move first.
    fn call(&mut self, method: &'static str, arguments: Struct) -> Pending<'_, Struct> {
        let mut has_waited = false;
        Box::pin(std::future::poll_fn(move |_| {
            match std::mem::replace(&mut has_waited, true) {
                true => Poll::Ready(Ok(self.0.lock().unwrap().answer(method, &arguments))),
                false => Poll::Pending,
            }
        }))
    }
}

/// The model with `definition`'s table, of which one field is replaced.
fn edited(definition: &Definition, id: i16, value: impl Into<Value>) -> Model {
    let mut model = Model::with_table(definition);
    model.table = model.table.map(|table| table.with(id, value));
    model
}

#[test]
fn a_table_is_created_only_for_a_folder_that_exists_and_only_once() {
    let (mut store, ours) = (Shared::default(), definition("ab"));
    assert!(
        finish(ours.reconcile(&mut store, false))
            .unwrap()
            .table
            .is_none()
    );
    assert_eq!(store.model().changes, 0);
    for _ in 0..2 {
        finish(store.clone().keep(&ours, "1")).unwrap();
        assert_eq!(store.model().changes, 2);
    }
    let location = "hdfs://model/access/dt=1".to_owned();
    assert_eq!(
        store.model().partitions(),
        [(vec!["1".to_owned()], location, ours.columns)]
    );
}

#[test]
fn a_new_table_is_on_the_named_file_system_or_its_databases() {
    let location = |database: &str, named: Option<&str>, default: Option<&str>| {
        let mut model = Model::default();
        model.database_location = database.to_owned();
        let ours = Definition {
            file_system: named.map(str::to_owned),
            default_file_system: default.map(str::to_owned),
            ..definition("a")
        };
        match finish(ours.inspect(&mut Shared::of(model))) {
            Ok(Finding::Missing(location)) => location,
            other => format!("{other:?}"),
        }
    };
    assert_eq!(
        location("hdfs://nn:8020/w", None, None),
        "hdfs://nn:8020/access"
    );
    assert_eq!(
        location("hdfs://nn/w", None, Some("hdfs://b")),
        "hdfs://b/access"
    );
    assert_eq!(
        location("file:/w", Some("viewfs://a"), Some("hdfs://b")),
        "viewfs://a/access"
    );
    for elsewhere in ["file:/w", "s3a://bucket/w", ""] {
        assert!(location(elsewhere, None, None).contains("set `file_system`"));
    }
}

#[test]
fn adding_a_column_changes_nothing_else() {
    let commented = Struct::default()
        .with(1, "A")
        .with(2, "STRING")
        .with(3, "a comment");
    let plain = Struct::default().with(1, "b").with(2, "string");
    let with_columns = |columns: Vec<Struct>| {
        let table = Model::with_table(&definition("")).table.unwrap();
        let descriptor = table.child(table::STORAGE).clone().with(77, true);
        let descriptor = descriptor.with(storage::COLUMNS, Value::structs(columns));
        table
            .with(table::STORAGE, descriptor)
            .with(99, "from a later Hive")
    };
    let mut model = Model::default();
    model.table = Some(with_columns(vec![commented.clone()]));
    let mut store = Shared::of(model);
    let done = finish(definition("ab").reconcile(&mut store, false)).unwrap();
    assert_eq!(done.added, definition("b").columns);
    assert_eq!(
        store.model().table,
        Some(with_columns(vec![commented, plain]))
    );
}

#[test]
fn a_table_that_conflicts_is_named_and_not_changed() {
    let (ours, old) = (definition("abc"), definition("a"));
    let other = |edit: &dyn Fn(&mut Definition)| {
        let mut theirs = old.clone();
        edit(&mut theirs);
        Model::with_table(&theirs)
    };
    let provider = Value::properties([("spark.sql.sources.provider", "parquet")]);
    for (model, expected) in [
        (
            Model::with_table(&definition("ac")),
            "`c:string` as column 2, and the conf has `b:string`",
        ),
        (
            other(&|it| it.columns[0].kind = "int".into()),
            "has `a:int` as column 1",
        ),
        (
            other(&|it| it.partition_keys.push("h".into())),
            "by (dt, h), and the path by (dt)",
        ),
        (
            other(&|it| it.folder = "/access2".into()),
            "the files are in \"/access\"",
        ),
        (other(&|it| it.storage = Storage::json()), "is read with"),
        (edited(&old, table::TYPE, "MANAGED_TABLE"), "not external"),
        (
            edited(&old, table::PARAMETERS, provider),
            "Spark's `ALTER TABLE`",
        ),
    ] {
        let store = Shared::of(model);
        let result = finish(store.clone().keep(&ours, "1"));
        assert!(
            matches!(&result, Err(Error::Conflict(why)) if why.contains(expected)),
            "{result:?}"
        );
        assert_eq!(store.model().changes, 0);
    }
}

#[test]
fn another_delimiter_is_a_conflict() {
    let with = |delimiter| Definition {
        storage: Storage::delimited(delimiter, "", false),
        ..definition("a")
    };
    let mut store = Shared::of(Model::with_table(&with(',')));
    assert!(finish(with(',').inspect(&mut store)).is_ok());
    assert!(matches!(
        finish(with('\t').inspect(&mut store)),
        Err(Error::Conflict(_))
    ));
}

#[test]
fn a_partition_that_is_in_another_folder_is_a_conflict() {
    let (mut store, ours) = (Shared::default(), definition("a"));
    finish(store.clone().keep(&ours, "1")).unwrap();
    let (table, values) = (store.model().table().unwrap(), ["1".to_owned()]);
    let result = finish(ours.register(&mut store, &table, "/access/DT=1", &values));
    assert!(matches!(result, Err(Error::Conflict(_))), "{result:?}");
}

#[test]
fn collectors_with_more_and_fewer_columns_agree_in_the_end() {
    let collectors = [definition("a"), definition("ab"), definition("abc")];
    let (newest, mut losses) = (&collectors[2], 0);
    for seed in 0..500 {
        let (mut random, mut store) = (fastrand::Rng::with_seed(seed), Shared::default());
        let start = |it| Box::pin(store.clone().keep(it, "1"));
        let mut runs = Vec::from_iter(collectors.iter().map(start));
        while !runs.is_empty() {
            let position = random.usize(..runs.len());
            let context = &mut Context::from_waker(Waker::noop());
            if let Poll::Ready(result) = runs[position].as_mut().poll(context) {
                result.unwrap();
                drop(runs.remove(position));
            }
        }
        losses += usize::from(store.model().table().unwrap().columns() != newest.columns);
        for collector in collectors.iter().rev() {
            finish(collector.reconcile(&mut store, false)).unwrap();
        }
        finish(store.clone().keep(newest, "1")).unwrap();
        assert_eq!(store.model().table().unwrap().columns(), newest.columns);
        assert_eq!(
            store.model().partitions()[0].2,
            newest.columns,
            "seed {seed}"
        );
    }
    assert!(losses > 0, "no alter was made from a stale read");
}
