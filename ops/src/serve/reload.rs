//! What SIGHUP reads again.

use anyhow::anyhow;
use cougar_api::Server;
use cougar_engine::Authorities;
use cougar_sql::expr::function::load_geoip;

use super::NodeArgs;

/// Each file stands alone, and one that is bad leaves the old one in force.
pub(super) fn reload(args: &NodeArgs, server: &Server, authorities: &Authorities) {
    let outcomes = [
        args.tokens().map(|new| new.into_iter().for_each(|tokens| server.set_tokens(tokens))),
        args.key().map(|new| new.into_iter().for_each(|key| server.set_jwt_key(key))),
        args.tls().map(|new| new.iter().for_each(|tls| server.set_certificate(tls))),
        args.webhook_authorities().map(|new| authorities.replace_with(&new)),
        load_geoip(&args.geoip).map_err(|cause| anyhow!(cause)),
    ];
    for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        tracing::error!("{error:#}; the old one stays in force");
    }
    let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    tracing::info!(failed, "reloaded tokens, keys, certificates and GeoIP files");
}
