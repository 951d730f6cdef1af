//! Tables of what the templates allow, and of what an OpenAPI description becomes.

mod openapi;
mod support;
mod templates;
