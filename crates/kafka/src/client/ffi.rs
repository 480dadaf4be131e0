//! The calls of librdkafka that the `rdkafka` crate lacks.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::slice;
use std::time::Duration;

use logchute_event::Value;
use logchute_event::pack::MapWriter;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::observer::Observer;

/// A message's headers as a MessagePack map. The crate panics on a name that is not UTF-8.
pub fn headers(message: &BorrowedMessage<'_>) -> Option<Vec<u8>> {
    let (mut headers, mut packed) = (null_mut(), Vec::new());
    // SAFETY: the message is live, and keeps the headers that this points to.
    if unsafe { sys::rd_kafka_message_headers(message.ptr(), &mut headers) } != NO_ERROR {
        return None;
    }
    let mut map = MapWriter::new(&mut packed);
    for index in 0.. {
        let (mut name, mut value, mut size) = (null(), null(), 0);
        // SAFETY: after a success, `name` is a C string and `value` is null or has `size` bytes.
        // Both last as long as the message.
        let (name, value) = unsafe {
            if sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size)
                != NO_ERROR
            {
                break;
            }
            let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), size));
            (CStr::from_ptr(name), value)
        };
        map.field(name.to_bytes(), value.map_or(Value::Nil, Value::Str));
    }
    drop(map);
    Some(packed)
}

/// An object of librdkafka's or null, with the function that destroys it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the object came from the library, and is destroyed once.
            unsafe { (self.1)(self.0) };
        }
    }
}

/// Whether the login may do this ACL operation on `topic`, if the brokers say.
pub fn may(
    client: &Client<Observer>,
    topic: &str,
    operation: u32,
    timeout: Duration,
) -> Option<bool> {
    let (client, topic) = (client.native_ptr(), CString::new(topic).ok()?);
    // SAFETY: the client is live, and the request copies its arguments. The answer's parts belong
    // to the event, which outlives their use, and each is read only if it is not null. Operations
    // are read as numbers, since a later broker may have some that the enum lacks.
    unsafe {
        let kind = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let queue = Owned(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy);
        let options = Owned(
            sys::rd_kafka_AdminOptions_new(client, kind),
            sys::rd_kafka_AdminOptions_destroy,
        );
        let _error = Owned(
            sys::rd_kafka_AdminOptions_set_include_authorized_operations(options.0, 1),
            sys::rd_kafka_error_destroy,
        );
        let topics = Owned(
            sys::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1),
            sys::rd_kafka_TopicCollection_destroy,
        );
        sys::rd_kafka_DescribeTopics(client, topics.0, options.0, queue.0);
        let event = Owned(
            sys::rd_kafka_queue_poll(queue.0, timeout.as_millis() as i32),
            sys::rd_kafka_event_destroy,
        );
        if event.0.is_null() || sys::rd_kafka_event_error(event.0) != NO_ERROR {
            return None;
        }
        let mut count = 0;
        let answer = sys::rd_kafka_event_DescribeTopics_result(event.0).as_ref()?;
        let descriptions = sys::rd_kafka_DescribeTopics_result_topics(answer, &mut count);
        let description = (count > 0).then(|| *descriptions)?;
        let operations =
            sys::rd_kafka_TopicDescription_authorized_operations(description, &mut count);
        (!operations.is_null())
            .then(|| slice::from_raw_parts(operations.cast::<u32>(), count).contains(&operation))
    }
}
