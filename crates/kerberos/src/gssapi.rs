//! The few calls of MIT's GSSAPI library that a client needs (RFC 2744), loaded at run time so
//! that neither building nor a cluster without Kerberos needs it.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

const LIBRARY: &str = "libgssapi_krb5.so.2";

/// 1.2.840.113554.1.2.2. Hadoop's own client sends this mechanism's token under `Negotiate` too.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// A name such as `user@REALM`.
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
/// A name such as `HTTP@host`.
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

const INITIATE_ONLY: c_int = 1;
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;
/// Mutual authentication, replay and sequence detection, confidentiality and integrity.
const PROTECTED: u32 = 2 | 4 | 8 | 16 | 32;
/// The bit of a major status that asks for another token.
const CONTINUE_NEEDED: u32 = 1;
/// The bits of a major status that mean failure.
const FAILED: u32 = 0xffff_0000;

type Handle = *mut c_void;
type Release = unsafe extern "C" fn(*mut u32, *mut Handle) -> u32;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

impl Buffer {
    /// It must not outlive `bytes`.
    fn of(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            value: bytes.as_ptr(),
        }
    }
}

/// The shape of an OID, a set of OIDs and a credential store alike.
#[repr(C)]
struct Counted<N, T> {
    count: N,
    elements: *const T,
}

type Oid = Counted<u32, u8>;
type OidSet = Counted<usize, Oid>;
type Store = Counted<u32, [*const c_char; 2]>;

fn oid(bytes: &'static [u8]) -> Oid {
    Counted {
        count: bytes.len() as u32,
        elements: bytes.as_ptr(),
    }
}

/// A keytab, and the cache that its tickets go to.
pub(super) struct Keys {
    pub keytab: CString,
    pub cache: CString,
}

/// The server's side of a context.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Service {
    name: String,
    form: &'static [u8],
}

impl Service {
    /// `service/host`, in the realm that the library finds for that host.
    pub fn on_host(service: &str, host: &str) -> Self {
        Self {
            name: format!("{service}@{host}"),
            form: SERVICE_NAME,
        }
    }

    /// A whole name, such as `hive/host@REALM`.
    pub fn principal(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            form: PRINCIPAL_NAME,
        }
    }

    /// Its first part, such as `HTTP`.
    pub(super) fn kind(&self) -> &str {
        self.name.split(['@', '/']).next().unwrap_or_default()
    }
}

/// Declares each function once: as a field, and as the symbol that fills it.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Gssapi {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        fn open() -> Result<Gssapi, libloading::Error> {
            // SAFETY: the library's initialisers have no preconditions, the types below are those
            // of its headers, and it stays loaded for as long as the pointers exist.
            unsafe {
                let library = Library::new(LIBRARY)?;
                Ok(Gssapi {
                    $($name: *library.get(stringify!($name).as_bytes())?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    gss_import_name(*mut u32, *const Buffer, *const Oid, *mut Handle) -> u32;
    gss_acquire_cred_from(
        *mut u32, Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut Handle, *mut u32
    ) -> u32;
    gss_init_sec_context(
        *mut u32, Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer,
        *mut Handle, *mut Buffer, *mut u32, *mut u32
    ) -> u32;
    gss_wrap(*mut u32, Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer) -> u32;
    gss_unwrap(*mut u32, Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32) -> u32;
    gss_inquire_cred(*mut u32, Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle) -> u32;
    gss_display_name(*mut u32, Handle, *mut Buffer, *mut Handle) -> u32;
    gss_display_status(*mut u32, u32, c_int, *const Oid, *mut u32, *mut Buffer) -> u32;
    gss_delete_sec_context(*mut u32, *mut Handle, *mut Buffer) -> u32;
    gss_release_buffer(*mut u32, *mut Buffer) -> u32;
    gss_release_cred(*mut u32, *mut Handle) -> u32;
    gss_release_name(*mut u32, *mut Handle) -> u32;
    krb5_init_context(*mut Handle) -> i32;
    krb5_cc_resolve(Handle, *const c_char, *mut Handle) -> i32;
    krb5_cc_destroy(Handle, Handle) -> i32;
    krb5_free_context(Handle);
}

/// A name or a credential, or null.
struct Owned(Handle, Release);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the handle came from the library, with the function that releases it.
            unsafe { (self.1)(&mut 0, &mut self.0) };
        }
    }
}

impl Gssapi {
    pub fn load() -> Result<&'static Self, String> {
        static LOADED: OnceLock<Gssapi> = OnceLock::new();
        if let Some(gssapi) = LOADED.get() {
            return Ok(gssapi);
        }
        let gssapi = open().map_err(|error| {
            format!(
                "Kerberos needs {LIBRARY} ({error}); install libgssapi-krb5-2 on Debian \
                 and Ubuntu, or krb5-libs on RHEL"
            )
        })?;
        Ok(LOADED.get_or_init(|| gssapi))
    }

    /// A context with `service`, and the token that opens it. It may block on the KDC.
    pub fn initiate(
        &'static self,
        principal: Option<&CStr>,
        keys: Option<&Keys>,
        service: &Service,
        is_protected: bool,
    ) -> Result<(Context, Vec<u8>), String> {
        let mut context = Context {
            gssapi: self,
            credential: self.credential(principal, keys)?,
            service: self.name(service.name.as_bytes(), service.form)?,
            flags: if is_protected { PROTECTED } else { 0 },
            handle: null_mut(),
            is_established: false,
        };
        let token = context.step(&[])?;
        Ok((context, token))
    }

    /// Logs in to the process's default cache, unless that has a fresh ticket. It may block on the KDC.
    pub fn fill_default_cache(&self, principal: &CStr, keytab: &CStr) -> Result<(), String> {
        let store = [[c"client_keytab".as_ptr(), keytab.as_ptr()]];
        self.credential_from(Some(principal), &store).map(drop)
    }

    /// Frees a cache in memory, which otherwise lasts as long as the process.
    pub fn destroy_cache(&self, name: &CStr) {
        let (mut context, mut cache) = (null_mut(), null_mut());
        // SAFETY: each handle is used only after the call that makes it succeeded, and freed once.
        unsafe {
            if (self.krb5_init_context)(&mut context) == 0 {
                if (self.krb5_cc_resolve)(context, name.as_ptr(), &mut cache) == 0 {
                    (self.krb5_cc_destroy)(context, cache);
                }
                (self.krb5_free_context)(context);
            }
        }
    }

    fn credential(&self, principal: Option<&CStr>, keys: Option<&Keys>) -> Result<Owned, String> {
        let store = keys.map(|keys| {
            [
                [c"client_keytab".as_ptr(), keys.keytab.as_ptr()],
                [c"ccache".as_ptr(), keys.cache.as_ptr()],
            ]
        });
        self.credential_from(principal, store.as_ref().map_or(&[], |it| it))
    }

    /// `entries` point to the names and values of the store, and none mean the default one.
    fn credential_from(
        &self,
        principal: Option<&CStr>,
        entries: &[[*const c_char; 2]],
    ) -> Result<Owned, String> {
        let name = principal.map(|name| self.name(name.to_bytes(), PRINCIPAL_NAME));
        let name = name.transpose()?;
        let store = (!entries.is_empty()).then_some(Store {
            count: entries.len() as u32,
            elements: entries.as_ptr(),
        });
        let mechanism = oid(KERBEROS);
        let mechanisms = OidSet {
            count: 1,
            elements: &mechanism,
        };
        let (mut minor, mut credential) = (0, Owned(null_mut(), self.gss_release_cred));
        // SAFETY: every pointer is to a value that outlives the call, or null for "the default".
        let major = unsafe {
            (self.gss_acquire_cred_from)(
                &mut minor,
                name.as_ref().map_or(null_mut(), |name| name.0),
                0,
                &mechanisms,
                INITIATE_ONLY,
                store.as_ref().map_or(null(), std::ptr::from_ref),
                &mut credential.0,
                null_mut(),
                null_mut(),
            )
        };
        self.check(major, minor).map(|()| credential)
    }

    fn name(&self, text: &[u8], form: &'static [u8]) -> Result<Owned, String> {
        let text = Buffer::of(text);
        let (mut minor, mut name) = (0, Owned(null_mut(), self.gss_release_name));
        // SAFETY: every pointer is to a value that outlives the call, which copies the text.
        let major = unsafe { (self.gss_import_name)(&mut minor, &text, &oid(form), &mut name.0) };
        self.check(major, minor).map(|()| name)
    }

    /// The library's words for a failure. They are kept per thread, until its next call.
    fn check(&self, major: u32, minor: u32) -> Result<(), String> {
        let (code, table) = match (major & FAILED, minor) {
            (0, _) => return Ok(()),
            (_, 0) => (major, MAJOR_CODE),
            _ => (minor, MINOR_CODE),
        };
        // SAFETY: every pointer is to a local, or null for the default mechanism.
        let (_, words) = self.output(|words| unsafe {
            (self.gss_display_status)(&mut 0, code, table, null(), &mut 0, words)
        });
        Err(String::from_utf8_lossy(&words).into_owned())
    }

    /// Copies and releases the buffer that `call` has the library fill.
    fn output(&self, call: impl FnOnce(*mut Buffer) -> u32) -> (u32, Vec<u8>) {
        let mut buffer = Buffer {
            length: 0,
            value: null(),
        };
        let major = call(&mut buffer);
        if buffer.value.is_null() {
            return (major, Vec::new());
        }
        // SAFETY: the library made `value` point to `length` bytes, which are ours to release.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            (major, bytes)
        }
    }
}

/// A security context with one service. Its calls ask no KDC, so they do not block.
pub struct Context {
    gssapi: &'static Gssapi,
    credential: Owned,
    service: Owned,
    flags: u32,
    handle: Handle,
    is_established: bool,
}

// SAFETY: the library ties no handle to a thread, and `&mut self` keeps two from using one at once.
unsafe impl Send for Context {}

impl Context {
    /// Whether the exchange of tokens is over.
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// The principal that we have logged in as.
    pub fn principal(&self) -> Result<String, String> {
        let (gssapi, mut minor, credential) = (self.gssapi, 0, self.credential.0);
        let mut name = Owned(null_mut(), gssapi.gss_release_name);
        // SAFETY: the credential is live, and the other pointers are to locals or may be null.
        let major = unsafe {
            (gssapi.gss_inquire_cred)(
                &mut minor,
                credential,
                &mut name.0,
                null_mut(),
                null_mut(),
                null_mut(),
            )
        };
        gssapi.check(major, minor)?;
        // SAFETY: the library checks the name, and the other pointers are to locals or may be null.
        let (major, text) = gssapi.output(|text| unsafe {
            (gssapi.gss_display_name)(&mut minor, name.0, text, null_mut())
        });
        gssapi.check(major, minor)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// Takes the server's token, and gives the one to send back, which may be empty.
    pub fn step(&mut self, received: &[u8]) -> Result<Vec<u8>, String> {
        let (gssapi, mut minor) = (self.gssapi, 0);
        // SAFETY: the handles are live, and the other pointers are to values that outlive the call,
        // or null where the interface allows that.
        let (major, token) = gssapi.output(|token| unsafe {
            (gssapi.gss_init_sec_context)(
                &mut minor,
                self.credential.0,
                &mut self.handle,
                self.service.0,
                &oid(KERBEROS),
                self.flags,
                0,
                null_mut(),
                &Buffer::of(received),
                null_mut(),
                token,
                null_mut(),
                null_mut(),
            )
        });
        gssapi.check(major, minor)?;
        self.is_established = major & CONTINUE_NEEDED == 0;
        Ok(token)
    }

    /// Signs a message, and with `encrypts` encrypts it too.
    pub fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, String> {
        let (gssapi, mut minor, message) = (self.gssapi, 0, Buffer::of(message));
        let (handle, encrypts) = (self.handle, c_int::from(encrypts));
        // SAFETY: the library checks the handle, and the pointers are to locals or may be null.
        let (major, token) = gssapi.output(|token| unsafe {
            (gssapi.gss_wrap)(&mut minor, handle, encrypts, 0, &message, null_mut(), token)
        });
        gssapi.check(major, minor).map(|()| token)
    }

    /// The message in one of the server's tokens.
    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, String> {
        let (gssapi, mut minor, token) = (self.gssapi, 0, Buffer::of(token));
        let handle = self.handle;
        // SAFETY: the library checks the handle, and the pointers are to locals or may be null.
        let (major, message) = gssapi.output(|message| unsafe {
            (gssapi.gss_unwrap)(&mut minor, handle, &token, message, null_mut(), null_mut())
        });
        gssapi.check(major, minor)?;
        match major {
            0 => Ok(message),
            _ => Err("a message was repeated or came out of order".to_owned()),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle came from the library, and is deleted once.
            unsafe { (self.gssapi.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
