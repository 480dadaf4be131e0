//! The kernel's side of a UDP port: its receive buffer, and what overflows it.

use std::io;
use std::net::UdpSocket;

use logchute_conf::Size;
use socket2::SockRef;
use tracing::warn;

/// What is asked for unless the conf says otherwise. The usual default holds some 200 datagrams.
const DEFAULT_BUFFER_BYTES: usize = 4 << 20;

/// Sets the size of the receive buffer, as far as the kernel allows.
pub fn size_buffer(socket: &UdpSocket, wanted: Option<Size>) -> io::Result<()> {
    let socket = SockRef::from(socket);
    let Some(Size(bytes)) = wanted else {
        if socket.recv_buffer_size()? < DEFAULT_BUFFER_BYTES {
            // Some systems refuse what is over their limit, and their default will do.
            let _ = socket.set_recv_buffer_size(DEFAULT_BUFFER_BYTES);
        }
        return Ok(());
    };
    let bytes = bytes.min(i32::MAX as u64 / 2) as usize;
    socket.set_recv_buffer_size(bytes)?;
    // Linux reports twice what it has granted.
    let granted = socket.recv_buffer_size()? / if cfg!(target_os = "linux") { 2 } else { 1 };
    if granted < bytes {
        warn!(
            granted,
            "the kernel grants less than `receive_buffer_size`; raise net.core.rmem_max"
        );
    }
    Ok(())
}

/// How many datagrams the kernel has dropped for this socket. The count wraps around.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no crate in use wraps SO_MEMINFO")]
pub fn drops(socket: &UdpSocket) -> Option<u32> {
    use nix::libc::{SK_MEMINFO_DROPS, SO_MEMINFO, SOL_SOCKET, getsockopt, socklen_t};
    use std::os::fd::AsRawFd;

    let mut counts = [0_u32; SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&counts) as socklen_t;
    let (descriptor, place) = (socket.as_raw_fd(), counts.as_mut_ptr().cast());
    // SAFETY: The socket is open, and the kernel writes at most `len` bytes, which `counts` has.
    let status = unsafe { getsockopt(descriptor, SOL_SOCKET, SO_MEMINFO, place, &raw mut len) };
    let is_whole = status == 0 && len as usize == size_of_val(&counts);
    is_whole.then_some(counts[SK_MEMINFO_DROPS as usize])
}

/// Only Linux counts for each socket.
#[cfg(not(target_os = "linux"))]
pub fn drops(_: &UdpSocket) -> Option<u32> {
    None
}
