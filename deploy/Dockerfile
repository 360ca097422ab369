# From the repository's top: docker build -f deploy/Dockerfile -t cordon .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /out/ ./cmd/...

FROM debian:bookworm-slim
# A worker's programs are all that commands have. Add yours here.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git python3 tini \
 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 7400 --user-group --home-dir /var/lib/cordon cordon \
 && install -d -o cordon -g cordon -m 700 /var/lib/cordon
COPY --from=build /out/ /usr/local/bin/
USER 7400:7400
ENV CORDON_HOME=/var/lib/cordon/state
VOLUME /var/lib/cordon
EXPOSE 7400
# tini reaps orphans, and passes SIGTERM to Cordon alone.
ENTRYPOINT ["tini", "--", "cordon"]
CMD ["serve", "--listen", ":7400", "--cert", "/etc/cordon/tls/tls.crt", "--key", "/etc/cordon/tls/tls.key", "--drain", "130s"]
