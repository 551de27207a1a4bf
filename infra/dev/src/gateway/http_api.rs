//! The HTTP API.

use std::{net::IpAddr, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use restante_protocol::Clock;
use s3s::Body;
use serde_json::Value;

use super::{event::Head, routing};
use crate::{
    Service, Traced,
    cloud::Cloud,
    faults::{self, Outcome},
    fields, lambda,
    reply::{Reply, refusal},
    text,
};

const GATEWAY_BYTES: usize = 10 * 1024 * 1024;
/// For a whole event or reply, as JSON.
const LAMBDA_BYTES: usize = 6 * 1024 * 1024;
const BILLED_BYTES: usize = 512 * 1024;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Gives nothing if the connection is to be closed without an answer.
pub(super) async fn answer(
    cloud: Arc<Cloud>,
    request: Request<Incoming>,
    peer: IpAddr,
) -> Option<Reply> {
    cloud.meter().http_requests += 1;
    let (parts, body) = request.into_parts();
    let head = Head::new(&parts, peer, cloud.clock.now());
    let body = match read(body).await {
        Ok(body) => body,
        Err(status) => return Some(refusal(status)),
    };
    cloud.meter().http_requests += (body.len().saturating_sub(1) / BILLED_BYTES) as u64;
    let Some((route, parameters)) =
        routing::select(&cloud.blueprint.http_routes, &head.method, &head.path)
    else {
        return Some(refusal(404));
    };
    let event = head.http_event(&route.key, &parameters, &body);
    if event.to_string().len() > LAMBDA_BYTES {
        return Some(refusal(413));
    }
    let traced = Traced {
        function: route.function.clone(),
        route: route.key.clone(),
        path: head.path,
        connection: None,
        headers: head.headers,
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    match integrate(&cloud, traced, event).await {
        Ok(reply) => {
            cloud.meter().bytes_out += text(&reply["body"]).len() as u64;
            Some(render(&reply).unwrap_or_else(|| refusal(500)))
        }
        Err(status) => status.map(refusal),
    }
}

/// Reads on past the limit: a client that is cut off while it sends never sees the 413.
async fn read(mut body: Incoming) -> Result<Vec<u8>, u16> {
    let (mut kept, mut length) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| 400_u16)?.into_data().unwrap_or_default();
        length += data.len();
        if length <= GATEWAY_BYTES {
            kept.extend_from_slice(&data);
        } else if length > 10 * GATEWAY_BYTES {
            break;
        }
    }
    if length > GATEWAY_BYTES { Err(413) } else { Ok(kept) }
}

/// Invokes a request's function. The error is the gateway's own status, or none for no answer at all.
pub(super) async fn integrate(
    cloud: &Arc<Cloud>,
    traced: Traced,
    event: Value,
) -> Result<Value, Option<u16>> {
    let fault = cloud.faults.ask(&traced.function, Service::Http, &traced.route, &traced.body);
    let (shared, busy) = (Arc::clone(cloud), cloud.busy_unless_held(fault.as_ref()));
    let outcome = cloud.tasks.run(async move {
        let _busy = busy;
        let invoke = || {
            shared.trace.record(traced.clone());
            lambda::invoke(&shared, &traced.function, event.clone())
        };
        let outcome = faults::apply(fault, invoke).await;
        if let Outcome::Done(Some(reply)) = &outcome {
            shared.trace.note_answer(&traced, text(&reply["body"]));
        }
        outcome
    });
    match tokio::time::timeout(TIMEOUT, outcome).await {
        Ok(Ok(Outcome::Done(Some(reply)))) => Ok(reply),
        Ok(Ok(Outcome::Done(None) | Outcome::Crashed)) => Err(Some(500)),
        Ok(Ok(Outcome::Refused { status, .. })) => Err(Some(status)),
        Ok(Ok(Outcome::Lost) | Err(_)) => Err(None),
        Err(_) => Err(Some(503)),
    }
}

/// Gives nothing if the reply is malformed or too large.
fn render(reply: &Value) -> Option<Reply> {
    if serde_json::to_vec(reply).ok()?.len() > LAMBDA_BYTES {
        return None;
    }
    let mut response =
        Response::builder().status(u16::try_from(reply["statusCode"].as_u64()?).ok()?);
    for (name, value) in fields(&reply["headers"]) {
        response = response.header(name.as_str(), text(value));
    }
    let body = text(&reply["body"]);
    let body = if reply["isBase64Encoded"] == true {
        STANDARD.decode(body).ok()?
    } else {
        body.as_bytes().to_vec()
    };
    response.body(Body::from(body)).ok()
}
