//! The device's and the account's choices.

use std::time::Duration;

use crate::{
    Client,
    convert::{addresses, same_variants, strings},
    error::Result,
};

/// How long a mailbox keeps mail that has not been collected.
#[derive(uniffi::Enum)]
pub enum MailboxRetention {
    Hour,
    Day,
    Week,
    Month,
}

/// Where a push service reaches this installation of the app.
#[derive(uniffi::Enum)]
pub enum WakeToken {
    /// Apple's: the device token in hex, the app's bundle id, and whether it is a development build.
    Apns { token: String, topic: String, sandbox: bool },
    /// Firebase Cloud Messaging.
    Fcm { token: String },
    /// Web Push or UnifiedPush. The subscription's two keys are in base64url; UnifiedPush needs them.
    WebPush { endpoint: String, p256dh: Option<String>, auth: Option<String> },
}

/// The account's settings. They hold on all of its devices, and outlast a recovery.
#[derive(uniffi::Record)]
pub struct DeviceSettings {
    /// How long new mailboxes keep mail that this device has not collected.
    pub mailbox_retention: MailboxRetention,
    /// Gives the relay no wake token, and uses the identified route only with consent.
    #[uniffi(default = false)]
    pub lockdown: bool,
    /// Lets contacts see when the account has a device connected.
    #[uniffi(default = false)]
    pub presence: bool,
    /// Sends cover traffic while connected.
    #[uniffi(default = false)]
    pub cover: bool,
    /// Deletes messages from the account's devices once they are this old.
    #[uniffi(default = None)]
    pub history_retention: Option<Duration>,
    /// Has this account's relay forward what is for other relays, which then see no IP address.
    #[uniffi(default = false)]
    pub via_home_relay: bool,
    /// Accepted contacts whose invitations are accepted without asking.
    #[uniffi(default = [])]
    pub join_groups_of: Vec<String>,
    /// Tells nobody when the user is typing. Lockdown never does.
    #[uniffi(default = false)]
    pub hide_typing: bool,
}

/// Whom this account tells that it has read their messages.
#[derive(uniffi::Record)]
pub struct ReadReceiptPolicy {
    #[uniffi(default = true)]
    pub enabled: bool,
    /// Those who are never told.
    #[uniffi(default = [])]
    pub disabled_for: Vec<String>,
}

same_variants!(restante::Retention => MailboxRetention {
    Hour, Day, Week, Month
} else Month);
same_variants!(MailboxRetention => restante::Retention {
    Hour, Day, Week, Month
});

impl From<WakeToken> for restante::WakeToken {
    fn from(token: WakeToken) -> Self {
        match token {
            WakeToken::Apns { token, topic, sandbox } => Self::Apns { token, topic, sandbox },
            WakeToken::Fcm { token } => Self::Fcm { token },
            WakeToken::WebPush { endpoint, p256dh, auth } => {
                Self::WebPush { endpoint, p256dh, auth }
            }
        }
    }
}

#[uniffi::export]
impl Client {
    /// The account's settings.
    pub async fn settings(&self) -> Result<DeviceSettings> {
        let settings = self.run(|sdk| async move { sdk.settings() }).await?;
        Ok(DeviceSettings {
            lockdown: settings.lockdown,
            presence: settings.presence,
            cover: settings.cover,
            hide_typing: settings.hide_typing,
            mailbox_retention: settings.mailbox_retention.into(),
            history_retention: settings.history_retention,
            via_home_relay: settings.via_home_relay,
            join_groups_of: strings(settings.join_groups_of),
        })
    }

    /// Replaces the settings on all of the account's devices, and tells the relay what it needs to know.
    /// To change one, start from the current ones.
    pub async fn set_settings(&self, settings: DeviceSettings) -> Result<()> {
        self.run(move |sdk| async move {
            let join_groups_of = addresses(&sdk, &settings.join_groups_of)?;
            let change = |stored: &mut restante::Settings| {
                stored.lockdown = settings.lockdown;
                stored.presence = settings.presence;
                stored.cover = settings.cover;
                stored.hide_typing = settings.hide_typing;
                stored.mailbox_retention = settings.mailbox_retention.into();
                stored.history_retention = settings.history_retention;
                stored.via_home_relay = settings.via_home_relay;
                stored.join_groups_of = join_groups_of;
            };
            sdk.configure(change).await.map(drop)
        })
        .await
    }

    /// Says how to wake this device when mail comes and it is not connected, or not to.
    pub async fn set_wake_token(&self, token: Option<WakeToken>) -> Result<()> {
        let token = token.map(restante::WakeToken::from);
        let change = |stored: &mut restante::Settings| stored.wake_token = token;
        self.run(|sdk| async move { sdk.configure(change).await.map(drop) }).await
    }

    /// The account's read-receipt policy.
    pub async fn read_receipt_policy(&self) -> Result<ReadReceiptPolicy> {
        let policy = self.run(|sdk| async move { sdk.read_receipt_policy() }).await?;
        Ok(ReadReceiptPolicy {
            enabled: policy.enabled,
            disabled_for: strings(policy.disabled_for),
        })
    }

    /// Sets the read-receipt policy on every device of the account.
    pub async fn set_read_receipt_policy(&self, policy: ReadReceiptPolicy) -> Result<()> {
        self.run(move |sdk| async move {
            let mut wanted = restante::ReadReceiptPolicy::default();
            (wanted.enabled, wanted.disabled_for) =
                (policy.enabled, addresses(&sdk, &policy.disabled_for)?);
            sdk.set_read_receipt_policy(&wanted).await
        })
        .await
    }

    /// Sends one piece of cover traffic.
    pub async fn send_cover(&self) -> Result<()> {
        self.run(|sdk| async move { sdk.send_cover().await }).await
    }
}
