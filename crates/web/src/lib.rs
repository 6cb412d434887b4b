//! The workbench in a browser, and the single-file report that shares its tables and charts.
//!
//! One function answers each of [`routes`], with a page or, under `/api`, with the same values as
//! JSON. It shows what `analysis` gives, and works nothing out.

mod figures;
mod http;
mod jobs;
mod openapi;
mod pages;
mod project;
mod routes;
mod ui;
mod workbench;

pub use figures::report_page;
pub use http::Server;
#[cfg(feature = "fuzzing")]
pub use http::fuzz;
pub use workbench::Options;
