//! S3 takes orders in headers and in the query, so only known headers and parameters pass.

use crate::support::{Checks, HTTP, preset, request};

const S3: &str = "name = 's3'\nrules = ['PUT /.+']\nauth = { type = 'aws_sigv4', region = 'us-east-1', service = 's3', \
    access_key_id = 'id', secret_access_key = 'key' }";

#[test]
fn an_unknown_header_is_refused_with_the_command_that_allows_it() {
    let s3 = preset(&[HTTP, S3]);
    for (name, value) in [
        ("x-amz-acl", "public-read"),
        ("x-goog-copy-source", "b/k"),
        ("x-amz-rename-source", "k"),
        ("x-amz-grant-read", "id=1"),
        ("x-amz-object-lock-mode", "COMPLIANCE"),
        ("x-amz-trailer", "x-amz-acl"),
        ("x-amz-meta-snowball-auto-extract", "true"),
        ("x-invented-later", "1"),
    ] {
        s3.assert_refuses_with(request("PUT", "/a").header(name, value), &format!("preset allow --header={name} s3"));
    }
}

#[test]
fn an_unknown_parameter_is_refused() {
    let s3 = preset(&[HTTP, S3]);
    for query in [
        "renameObject",
        "retention",
        "acl",
        "tagging",
        "%6Cegal-hold",
        "partNumber=1&x-amz-acl=public-read",
        "uploads;acl",
        "UploadId=1",
    ] {
        s3.assert_refuses_with(request("PUT", &format!("/a?{query}")), "`allowed_parameters`");
    }
}

#[test]
fn what_is_known_or_allowed_passes() {
    let s3 = preset(&[HTTP, S3, "allowed_parameters = ['tagging']"]);
    let part = request("PUT", "/a?partNumber=1&uploadId=2");
    s3.assert_allows(part.header("x-amz-meta-team", "shop").header("x-amz-acl", "private").by_program());
    s3.assert_allows(request("PUT", "/a?tagging"));
    s3.assert_refuses(request("PUT", "/a?acl"));
}
