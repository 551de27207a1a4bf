//! Publishing a device's prekeys.

use restante_protocol::{
    Code, Problem,
    api::account::{PrekeyStock, PublishPrekeys},
    limits,
};
use restante_runtime::http::Request;

use crate::{Directory, devices::check_prekeys};

impl Directory {
    pub(crate) async fn publish_prekeys(
        &self,
        request: &Request,
        call: PublishPrekeys,
    ) -> Result<PrekeyStock, Problem> {
        let caller = self.context.authenticate(request).await?;
        let store = &self.context.store;
        if let Some(batch) = &call.one_time {
            if batch.keys.len() as u64 != limits::PREKEY_BATCH {
                return Err(Problem::bad_request(format!(
                    "a batch holds exactly {} keys",
                    limits::PREKEY_BATCH
                )));
            }
            if batch.keys.iter().any(|key| key.verify(&caller.signing_key).is_err()) {
                return Err(Problem::new(
                    Code::InvalidSignature,
                    "a one-time key is not signed by its device",
                ));
            }
        }
        if let Some(signed) = &call.signed {
            check_prekeys(signed, &caller.signing_key)?;
            let now = self.context.now();
            let current =
                store.replace_signed_prekeys(caller.address(), caller.device, signed, now).await?;
            if current > signed.serial.into() {
                let problem = Problem::new(
                    Code::StaleGeneration,
                    "the relay holds newer prekeys of this device",
                );
                return Err(Problem { current: Some(current), ..problem });
            }
        }
        Ok(match &call.one_time {
            Some(batch) => store.add_prekeys(caller.inbox(), batch).await?,
            None => store.prekey_stock(caller.inbox()).await?,
        })
    }
}
