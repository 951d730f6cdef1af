//! From OpenAPI 3.0, 3.1 or Swagger 2 to a preset. Schemas say nothing about access, so they are never read.

mod auth;
pub mod convert;
mod description;
pub mod load;
mod network;
pub mod options;
mod path;
mod rules;
mod servers;
