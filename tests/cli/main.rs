//! Tests of the real program, each in a scratch folder with its own ports and WebHDFS.

mod bad_senders;
mod buffer;
mod check;
mod clusters;
mod command_line;
mod compat;
mod delivery;
mod demo;
mod filters;
mod forward_output;
mod layout;
mod lost_data;
mod monitoring;
mod peers;
mod pressure;
mod relay;
mod reload;
mod rolling;
mod routing;
mod send;
mod send_resume;
mod stored_buffer;
mod support;
mod surprises;
mod unacknowledged;
mod wire;
