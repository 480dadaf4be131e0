//! The Ruby in `"#{...}"`, which runs as the conf is read.

use logchute_ruby::Exception;

use super::cursor::Cursor;
use super::literal::Literal;
use crate::report::Invalid;

/// Evaluates the code after a `#{`, and moves past its `}`.
pub(super) fn embedded(cursor: &mut Cursor<'_>) -> Result<Literal, Invalid> {
    let (start, code_start) = (cursor.offset - "#{".len(), cursor.offset);
    let embedded = match logchute_ruby::embedded(cursor.rest()) {
        Ok(embedded) => embedded,
        Err(error) => {
            let unclosed = |cursor: &Cursor<'_>| cursor.error(start, "this `#{` is never closed");
            skip_code(cursor).ok_or_else(|| unclosed(cursor))?;
            let span = code_start + error.span.start..code_start + error.span.end;
            // A stray character is the likelier cause.
            let stray = cursor.refuse_strays(span.clone()).err();
            let invalid = stray.unwrap_or_else(|| cursor.report(span, error.message));
            return Ok(Literal::Refused(invalid));
        }
    };
    cursor.offset += embedded.len;
    if embedded.has_guessed_number {
        let message = "`.to_i` is given a text that is no whole number, and takes the digits \
                       that it begins with, or 0; Integer(...) would refuse it";
        cursor.warn(start, message);
    }
    Ok(match embedded.value {
        Ok(text) => Literal::Text(text),
        Err(Exception::UseNil) => Literal::Nil,
        Err(Exception::UseDefault) => Literal::Default,
        Err(cause) => Literal::Refused(cursor.error(start, cause)),
    })
}

fn skip_code(cursor: &mut Cursor<'_>) -> Option<()> {
    let mut depth = 1_usize;
    while depth > 0 {
        match cursor.advance()? {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
    }
    Some(())
}
