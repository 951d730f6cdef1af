//! A frame that decodes encodes again to the same message, and can be measured without a panic.
#![no_main]

use protocol::frame::{self, HEADER_BYTES};
use protocol::message::ToVault;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = data.first_chunk().map(|header| frame::body_length::<ToVault>(*header));
    // The second reaches inside a call, which chance alone seldom does.
    let call = [br#"{"Call":{"id":1,"client":"","operation":"#, data, b"}}"].concat();
    for message in [data, &call].into_iter().filter_map(|body| frame::decode::<ToVault>(body).ok()) {
        if let ToVault::Call(call) = &message {
            let _ = call.operation.check_size();
        }
        let encoded = frame::encode(&message).unwrap();
        assert_eq!(frame::encode(&frame::decode::<ToVault>(&encoded[HEADER_BYTES..]).unwrap()).unwrap(), encoded);
    }
});
