//! DynamoDB's own JSON, without the SDK or the store's adapter.

use serde_json::Value;

use crate::harness::{request, variable};

/// Calls the moto of `testbed/stores`, which reads the region from a signature and checks none.
#[track_caller]
pub(crate) fn dynamodb(operation: &str, input: &Value) -> Value {
    let scope = format!("test/20250101/{}/dynamodb/aws4_request", variable("AWS_REGION"));
    let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
    let headers = [
        ("Authorization", &*signature),
        ("Content-Type", "application/x-amz-json-1.0"),
        ("X-Amz-Target", &format!("DynamoDB_20120810.{operation}")),
    ];
    let url = variable("TESTBED_DYNAMODB") + "/none";
    request("POST", url, &headers, input.to_string()).unwrap().expect(200)
}
