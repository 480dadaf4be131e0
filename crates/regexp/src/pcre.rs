//! The calls into PCRE2.
//!
//! The `pcre2` crate is not used, since it sets no limit on a match, has no callouts, and checks
//! the whole text for UTF-8 at every call, which makes finding all matches quadratic.
#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use pcre2_sys::*;

/// What a callout costs, as a number of bytes that could be scanned in that time.
pub(super) const STEPS_PER_CALLOUT: usize = 8;

/// Callout numbers are one byte, and a number names a group.
pub(super) const MAX_GROUPS: usize = 255;

/// The memory for backtracking that a thread keeps. Only what a match has touched is resident.
const KEPT_STACK_BYTES: usize = 1 << 20;

/// The most memory for backtracking that one match gets. It is freed afterwards.
const MAX_STACK_BYTES: usize = 256 << 20;

/// The start and the end of each group, or [`UNSET`] for one that took no part.
pub(super) type Offsets = [[usize; 2]];

pub(super) const UNSET: usize = usize::MAX;

/// A search ran out of steps or of memory.
pub(super) struct GaveUp;

/// A compiled pattern.
pub(super) struct Program {
    code: NonNull<pcre2_code_8>,
    groups: usize,
    is_machine_code: bool,
}

// SAFETY: PCRE2 never changes a pattern after it is compiled, so threads may share it.
unsafe impl Send for Program {}
// SAFETY: as above.
unsafe impl Sync for Program {}

impl Program {
    /// Compiles a pattern, to machine code where the process may make some.
    pub(super) fn compile(pattern: &str, is_anchored: bool) -> Option<Self> {
        let options = match is_anchored {
            true => PCRE2_ANCHORED,
            // PCRE2 10.46 wrongly makes `é*` possessive in `é*(?:aa)*+\S`. The anchored patterns have
            // no atomic group.
            false => PCRE2_NO_AUTO_POSSESS,
        };
        let options = options | PCRE2_UTF | PCRE2_MULTILINE;
        let (mut error, mut offset, mut groups) = (0, 0, 0_u32);
        // SAFETY: the pattern is passed with its length, `code` is used only if it is not null, and
        // the capture count is a `u32`.
        let program = unsafe {
            let (text, len, context) = (pattern.as_ptr(), pattern.len(), ptr::null_mut());
            let code = pcre2_compile_8(text, len, options, &mut error, &mut offset, context);
            let code = NonNull::new(code)?;
            let count = (&raw mut groups).cast();
            pcre2_pattern_info_8(code.as_ptr(), PCRE2_INFO_CAPTURECOUNT, count);
            Self {
                code,
                groups: groups as usize,
                is_machine_code: pcre2_jit_compile_8(code.as_ptr(), PCRE2_JIT_COMPLETE) == 0,
            }
        };
        (program.groups <= MAX_GROUPS).then_some(program)
    }

    /// False where the system forbids executable memory. PCRE2 then interprets the pattern.
    pub(super) fn is_machine_code(&self) -> bool {
        self.is_machine_code
    }

    /// Gives the first match at or after `start` to `read`.
    ///
    /// `steps` bounds the backtracking at each starting position, and in a pattern with callouts the
    /// work of the whole search.
    pub(super) fn search<T>(
        &self,
        (text, start): (&str, usize),
        steps: usize,
        read: impl Fn(&Offsets) -> T,
    ) -> Result<Option<T>, GaveUp> {
        thread_local! {
            static KEPT: RefCell<Option<Matcher>> = RefCell::new(Matcher::new(KEPT_STACK_BYTES));
        }
        if !text.is_char_boundary(start) {
            return Err(GaveUp);
        }
        let attempt = |matcher: Option<&mut Matcher>| {
            let matcher = matcher.ok_or(PCRE2_ERROR_NOMEMORY)?;
            matcher.run(self, text, start, steps).map(&read)
        };
        let found = match KEPT.with_borrow_mut(|kept| attempt(kept.as_mut())) {
            Err(PCRE2_ERROR_JIT_STACKLIMIT | PCRE2_ERROR_HEAPLIMIT) => {
                attempt(Matcher::new(MAX_STACK_BYTES).as_mut())
            }
            found => found,
        };
        match found {
            Ok(found) => Ok(Some(found)),
            Err(PCRE2_ERROR_NOMATCH) => Ok(None),
            Err(_) => Err(GaveUp),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the code is ours, and no search borrows it any more.
        unsafe { pcre2_code_free_8(self.code.as_ptr()) }
    }
}

/// The memory that one match at a time works in.
struct Matcher {
    data: *mut pcre2_match_data_8,
    context: *mut pcre2_match_context_8,
    /// Null where there is no JIT. The interpreter keeps its stack in `data`.
    stack: *mut pcre2_jit_stack_8,
}

impl Matcher {
    fn new(stack_bytes: usize) -> Option<Self> {
        // SAFETY: a null general context means `malloc`. The match context is used only if it is not
        // null, and the stack assigned to it lives as long as it does.
        unsafe {
            let matcher = Self {
                data: pcre2_match_data_create_8(MAX_GROUPS as u32 + 1, ptr::null_mut()),
                context: pcre2_match_context_create_8(ptr::null_mut()),
                stack: pcre2_jit_stack_create_8(32 << 10, stack_bytes, ptr::null_mut()),
            };
            if matcher.data.is_null() || matcher.context.is_null() {
                return None;
            }
            pcre2_jit_stack_assign_8(matcher.context, None, matcher.stack.cast());
            pcre2_set_heap_limit_8(matcher.context, (stack_bytes >> 10) as u32);
            pcre2_set_depth_limit_8(matcher.context, u32::MAX);
            Some(matcher)
        }
    }

    /// `start` must be a character boundary of `text`.
    fn run(
        &mut self,
        program: &Program,
        text: &str,
        start: usize,
        steps: usize,
    ) -> Result<&Offsets, c_int> {
        let mut budget = Budget {
            steps,
            position: start,
        };
        // SAFETY: a `str` is valid UTF-8 and `start` is a boundary in it, so PCRE2 need not check.
        // `budget` outlives the one match that can call back with it. `data` has room for
        // `MAX_GROUPS` groups, and a match sets the offsets of every group of its pattern.
        unsafe {
            pcre2_set_match_limit_8(self.context, steps.try_into().unwrap_or(u32::MAX));
            pcre2_set_callout_8(self.context, count_steps, (&raw mut budget).cast());
            // An empty `str` may have a dangling pointer, which vector code would read from.
            let subject = if text.is_empty() {
                c"".as_ptr().cast()
            } else {
                text.as_ptr()
            };
            let (code, data, options) = (program.code.as_ptr(), self.data, PCRE2_NO_UTF_CHECK);
            match pcre2_match_8(
                code,
                subject,
                text.len(),
                start,
                options,
                data,
                self.context,
            ) {
                error @ ..=0 => Err(error),
                _ => {
                    let offsets = pcre2_get_ovector_pointer_8(data).cast();
                    Ok(std::slice::from_raw_parts(offsets, program.groups + 1))
                }
            }
        }
    }
}

impl Drop for Matcher {
    fn drop(&mut self) {
        // SAFETY: each pointer is ours or null, which these functions ignore.
        unsafe {
            pcre2_match_data_free_8(self.data);
            pcre2_match_context_free_8(self.context);
            pcre2_jit_stack_free_8(self.stack);
        }
    }
}

/// What is left of a search's steps. PCRE2's own limit starts again at each position in the text
/// and leaves out scanning, so it does not stop a quadratic search.
struct Budget {
    steps: usize,
    /// Where in the text the last callout was.
    position: usize,
}

/// The first fields of `pcre2_callout_block`, which `pcre2-sys` does not declare.
#[repr(C)]
struct Callout {
    version: u32,
    number: u32,
    capture_top: u32,
    capture_last: u32,
    offsets: *const [usize; 2],
    mark: *const u8,
    subject: *const u8,
    subject_len: usize,
    match_start: usize,
    position: usize,
}

unsafe extern "C" {
    fn pcre2_set_callout_8(
        context: *mut pcre2_match_context_8,
        callout: unsafe extern "C" fn(*const Callout, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

/// Charges for the text passed since the last callout. A callout whose number is not 0 precedes a
/// back-reference to that group, and also charges for comparing the group.
unsafe extern "C" fn count_steps(callout: *const Callout, budget: *mut c_void) -> c_int {
    // SAFETY: PCRE2 passes a valid block, and the pointer that `Matcher::run` gave it.
    let (callout, budget) = unsafe { (&*callout, &mut *budget.cast::<Budget>()) };
    let mut steps = STEPS_PER_CALLOUT + callout.position.saturating_sub(budget.position);
    if (1..callout.capture_top).contains(&callout.number) {
        // SAFETY: the block has the offsets of the groups below `capture_top`.
        let [start, end] = unsafe { *callout.offsets.add(callout.number as usize) };
        steps += end.saturating_sub(start);
    }
    budget.position = callout.position;
    let Some(left) = budget.steps.checked_sub(steps) else {
        return PCRE2_ERROR_MATCHLIMIT;
    };
    budget.steps = left;
    0
}
