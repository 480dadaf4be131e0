# From the top of the checkout: docker build -f docker/Dockerfile -t logchute .
ARG BASE=debian:bookworm-slim

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
ENV MAKEFILES=/source/packaging/prefix.mk
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --package logchute --features kafka \
    && cp target/release/logchute /logchute \
    && packaging/notices >/THIRD-PARTY-NOTICES

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgssapi-krb5-2 lzop \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 24224 --user-group --home-dir /var/lib/logchute --shell /usr/sbin/nologin logchute \
    && install -d -o logchute -g logchute -m 750 /var/lib/logchute
COPY --from=build /logchute /usr/bin/logchute
COPY --from=build /THIRD-PARTY-NOTICES /usr/share/logchute/THIRD-PARTY-NOTICES
COPY docker/logchute.conf /etc/logchute/logchute.conf

# A number, so that Kubernetes can tell that it is not root.
USER 24224:24224
ENV STATE_DIRECTORY=/var/lib/logchute
VOLUME /var/lib/logchute
EXPOSE 24224 24224/udp 24220
HEALTHCHECK --interval=15s --timeout=12s --start-period=30s CMD ["logchute", "status", "--ready"]
ENTRYPOINT ["logchute"]
