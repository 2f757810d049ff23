//! Cougar's HTTP routes, dashboard and client.
