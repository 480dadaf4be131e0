//! The demo's table.

use std::io::{self, Write};
use std::path::Path;

/// Its folder in the embedded WebHDFS, as `demo.conf` has it.
pub const FOLDER: &str = "/warehouse/access";

/// Whether `path` is one of its finished files.
pub fn is_file(path: &str) -> bool {
    path.starts_with(FOLDER) && path.ends_with(".parquet")
}

/// Prints a query for the table, whose files are below the local folder `files`.
pub fn print_query(files: &Path) -> io::Result<()> {
    let folder = glob::Pattern::escape(&files.display().to_string());
    let pattern = format!("{folder}{FOLDER}/*/*.parquet").replace('\'', "''");
    writeln!(
        io::stdout(),
        "\nThe web.access events are also a Parquet table. Query it in DuckDB:\n  \
         SELECT dt, status, count(*) FROM '{pattern}' GROUP BY ALL;"
    )
}
