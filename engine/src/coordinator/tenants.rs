//! What a tenant is told beside its rows. Rules, nodes and stores have names that are not its to see.

use std::sync::Arc;

use cougar_aggregator::query::Parameters;
use cougar_aggregator::scan::Cancellation;
use cougar_aggregator::tenant::Tenant;

use super::Host;
use super::statements::check_upgraded;
use crate::{Error, ErrorKind, Service, StoredFormat, ViewReport};

const MAY_BE_SHORT: &str = "some events may be missing from this answer";

/// In place of warnings about rules and partitions.
pub(super) fn reword(warnings: &mut Vec<String>) {
    if !warnings.is_empty() {
        *warnings = vec![MAY_BE_SHORT.into()];
    }
}

/// Does `work`, for `tenant` if there is one.
pub(super) fn guarded<T>(
    host: &dyn Host,
    tenant: Option<&Tenant>,
    work: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    if tenant.is_none() {
        return work();
    }
    check_upgraded(host, StoredFormat::TENANTS_1, "signed tokens are answered")?;
    work().map_err(|error| match error.kind {
        ErrorKind::Unavailable => {
            Error::unavailable("this cannot be answered at present; try again")
        }
        kind @ (ErrorKind::Damaged | ErrorKind::Fatal) => {
            tracing::error!(%error, "a tenant's query failed");
            kind.because("this cannot be answered; the node's log says why")
        }
        _ => error,
    })
}

/// Its views, with the range of its own rows, and no definitions or sizes.
pub(super) fn views(
    host: &impl Host,
    tenant: &Arc<Tenant>,
    cancellation: &Cancellation,
) -> Result<Vec<ViewReport>, Error> {
    let open = host.known_catalog().open_to(tenant);
    let no_measures = Parameters::parse([("select", "time")])?.asked_by(Some(tenant.clone()));
    let all = guarded(host, Some(tenant), || host.views())?;
    let reports = all.into_iter().filter(|it| open.view(&it.name).is_some()).map(|report| {
        let answer = host.query_until(&report.name, &no_measures, cancellation)?;
        // Field by field, so that one which is added later is not shown unasked.
        Ok(ViewReport {
            name: report.name,
            bucket_seconds: report.bucket_seconds,
            retention_seconds: report.retention_seconds,
            downsampled: report.downsampled,
            keys: report.keys,
            unnest_key: report.unnest_key,
            measures: report.measures,
            complete_from: report.complete_from,
            data_from: answer.from,
            data_to: answer.to,
            ..ViewReport::default()
        })
    });
    reports.collect()
}
