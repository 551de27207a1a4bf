//! Who may do what in S3. A presigned URL can do no more than the role of the function that signed it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use futures_util::future::BoxFuture;
use s3s::{
    S3Request, S3Result,
    access::{S3Access, S3AccessContext},
    dto::PutObjectInput,
    path::S3Path,
    s3_error,
};

use super::{ARCHIVES_ACCESS_KEY, ARCHIVES_BUCKET, upload};
use crate::template::{Blueprint, Role};

pub(super) struct Access {
    root: PathBuf,
    /// By access key.
    roles: HashMap<String, Role>,
}

impl Access {
    pub(super) fn new(root: &Path, blueprint: &Blueprint) -> Self {
        let roles =
            blueprint.callers().map(|function| (function.name.clone(), function.role.clone()));
        Self { root: root.to_owned(), roles: roles.collect() }
    }

    fn permit(&self, context: &S3AccessContext<'_>) -> S3Result<()> {
        let access_key = &context.credentials().ok_or_else(|| s3_error!(AccessDenied))?.access_key;
        let (bucket, resource) = match context.s3_path() {
            S3Path::Root => return Err(s3_error!(AccessDenied)),
            S3Path::Bucket { bucket } => (bucket, format!("arn:aws:s3:::{bucket}")),
            // Keys are paths on disk here, so such a key could leave its bucket.
            S3Path::Object { key, .. }
                if key.starts_with('/') || key.split('/').any(|part| part == "..") =>
            {
                return Err(s3_error!(InvalidArgument, "the local stack cannot store this key"));
            }
            S3Path::Object { bucket, key } => (bucket, format!("arn:aws:s3:::{bucket}/{key}")),
        };
        let action = match context.s3_op().name() {
            "GetObject" | "HeadObject" => "s3:GetObject",
            "PutObject" | "CopyObject" => "s3:PutObject",
            "CreateMultipartUpload" | "UploadPart" | "CompleteMultipartUpload" => "s3:PutObject",
            "AbortMultipartUpload" => "s3:AbortMultipartUpload",
            "DeleteObject" => "s3:DeleteObject",
            "HeadBucket" | "ListObjects" | "ListObjectsV2" => "s3:ListBucket",
            "GetBucketLocation" => "s3:GetBucketLocation",
            _ => return Err(s3_error!(NotImplemented)),
        };
        let allowed = match self.roles.get(access_key) {
            Some(role) => role.allows(action, &resource),
            None => access_key == ARCHIVES_ACCESS_KEY && &**bucket == ARCHIVES_BUCKET,
        };
        if allowed { Ok(()) } else { Err(s3_error!(AccessDenied)) }
    }
}

// The signatures are those that `async_trait` gives the trait.
impl S3Access for Access {
    fn check<'this, 'borrow, 'request, 'future>(
        &'this self,
        context: &'borrow mut S3AccessContext<'request>,
    ) -> BoxFuture<'future, S3Result<()>>
    where
        'this: 'future,
        'borrow: 'future,
        'request: 'future,
        Self: 'future,
    {
        Box::pin(std::future::ready(self.permit(context)))
    }

    fn put_object<'this, 'borrow, 'future>(
        &'this self,
        request: &'borrow mut S3Request<PutObjectInput>,
    ) -> BoxFuture<'future, S3Result<()>>
    where
        'this: 'future,
        'borrow: 'future,
        Self: 'future,
    {
        Box::pin(upload::verify(&self.root, request))
    }
}
