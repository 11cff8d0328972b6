//! Asking the operator, as whoever runs the command.

use anyhow::Context;
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;

use crate::api::review::{UsageReview, UsageReviewSpec};
use crate::cluster::promptly;

const NOT_PACKING: &str = "Plimsoll is not installed here, or is installed without a scheduler";

/// The operator's answer to a question.
pub async fn ask<T: DeserializeOwned>(client: &kube::Client, question: UsageReviewSpec) -> anyhow::Result<T> {
    let (api, dry_run) = (Api::all(client.clone()), PostParams { dry_run: true, field_manager: None });
    let review = async { Ok(api.create(&dry_run, &UsageReview::new("question", question)).await) };
    let answer = match promptly(review).await? {
        Ok(review) => review.spec.answer.context("the operator does not answer: run `plimsoll doctor`")?,
        Err(kube::Error::Api(status)) => match status.message.split_once("denied the request: ") {
            Some((_, reason)) => anyhow::bail!("{reason}"),
            None if [403, 404].contains(&status.code) => anyhow::bail!("{NOT_PACKING}: {}", status.message),
            None => anyhow::bail!("{}", status.message),
        },
        Err(error) => return Err(error).context("the cluster cannot be reached"),
    };
    serde_json::from_str(&answer).context("the answer cannot be read: use the plimsoll of the installed release")
}
