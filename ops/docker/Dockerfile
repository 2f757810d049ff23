# From the root of the repository: docker build -f ops/docker/Dockerfile -t cougar .

FROM rust:1.95-bookworm AS build
# Debian drops a package's old version at each security update, so a pinned one would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends cmake dpkg-dev jq libssl-dev pkg-config zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    ops/package --out /packages

# For compose.yaml only: a standalone HBase, as ops/services runs it.
FROM debian:bookworm-slim AS hbase
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends iproute2 maven openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --create-home --home-dir /hbase --uid 9090 hbase
COPY ops /ops
USER 9090
ENTRYPOINT ["/ops/docker/run-hbase"]

FROM debian:bookworm-slim
# The user comes first, so that it has the same number in every image. The slim image would leave
# out the manual, and with it the licences.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/packages,target=/packages \
    groupadd --gid 7878 cougar \
    && useradd --no-log-init --uid 7878 --gid cougar --home-dir /var/lib/cougar cougar \
    && install -d -o cougar -g cougar -m 700 /var/lib/cougar \
    && echo 'path-include /usr/share/doc/cougar/*' >/etc/dpkg/dpkg.cfg.d/zz-cougar \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /packages/cougar_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 7878:7878
# The node will not start on this address without COUGAR_TOKEN_FILE or COUGAR_NO_AUTH=true.
ENV COUGAR_DATA=/var/lib/cougar COUGAR_LISTEN=0.0.0.0:7878
VOLUME /var/lib/cougar
EXPOSE 7878
ENTRYPOINT ["cougar"]
CMD ["serve"]
