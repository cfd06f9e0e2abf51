//! One module for each question.

pub(crate) mod churn;
pub(crate) mod cold;
pub(crate) mod creates;
pub(crate) mod redirects;
pub(crate) mod scale;
