# From the top of the tree: docker build -f packaging/Dockerfile -t ramjet .
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/deps scripts/
RUN scripts/deps deb
COPY . .
RUN autoreconf --install && ./configure && make deb

FROM debian:12-slim
# The user comes first, so that it has the same number in every image and volumes outlive them.
RUN --mount=from=build,source=/source/deb,target=/deb \
    groupadd --gid 10911 ramjet && \
    useradd --uid 10911 --gid ramjet --home-dir /var/lib/ramjet --shell /usr/sbin/nologin ramjet && \
    apt-get update && \
    apt-get install --yes --no-install-recommends ca-certificates /deb/ramjet_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER 10911:10911
ENV HOME=/var/lib/ramjet RAMJET_BIND_ADDRESS=0.0.0.0
VOLUME /var/lib/ramjet
# The name server; clients, on two ports; slaves; HTTP.
EXPOSE 9876 10909 10911 10912 10913
CMD ["ramjet-broker", "-c", "/etc/ramjet/broker.conf"]
