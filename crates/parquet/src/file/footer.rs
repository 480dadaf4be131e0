//! Changes the one thing in the `parquet` crate's footer that old readers fail on.
//!
//! The crate declares IEEE 754's total order for the statistics of a float column, and has no
//! option for it. Hive 3 then fails on the whole file, with "does not contain requested field". The
//! same statistics are valid in the older order, whose readers ignore a NaN and the sign of a zero.

use std::io::{self, Write};

/// The order of one column in Thrift's compact protocol: a union whose member is an empty struct.
type Order = [u8; 3];
const TYPE_DEFINED: Order = [0x1c, 0, 0];
const TOTAL: Order = [0x2c, 0, 0];
const INT96: Order = [0x3c, 0, 0];
/// After the list of orders come the end of the footer, its length, and `PAR1`.
const AFTER_ORDERS: usize = 1 + 4 + 4;

/// Passes a file on, but for its end.
pub struct Output<W> {
    inner: W,
    footer: Option<Vec<u8>>,
}

impl<W: Write> Output<W> {
    pub fn new(inner: W) -> Self {
        let footer = None;
        Self { inner, footer }
    }

    /// Holds back all that is written from now on.
    pub fn begin_footer(&mut self) {
        self.footer = Some(Vec::new());
    }

    /// Passes on what was held back, with the older order for each float among its `columns`.
    pub fn end_footer(&mut self, columns: usize) -> io::Result<()> {
        let unknown = || io::Error::other("the Parquet footer does not end in its columns' orders");
        let mut footer = self.footer.take().unwrap_or_default();
        let bytes = columns * size_of::<Order>();
        let start = footer
            .len()
            .checked_sub(bytes + AFTER_ORDERS)
            .ok_or_else(unknown)?;
        for order in footer[start..start + bytes].as_chunks_mut().0 {
            match *order {
                TOTAL => *order = TYPE_DEFINED,
                TYPE_DEFINED | INT96 => {}
                _ => return Err(unknown()),
            }
        }
        self.inner.write_all(&footer)
    }
}

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.footer {
            Some(footer) => footer.write(bytes),
            None => self.inner.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
