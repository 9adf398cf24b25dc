# Build from the repository's root, with "make image".
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN sh deploy/package/build.sh "$VERSION" /out/usr/bin/postern
RUN install -d -m 1777 /out/tmp \
 && install -d /out/var/lib \
 && install -d -m 0700 -o 65532 -g 65532 /out/var/lib/postern \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /out/ /
# No VOLUME: a runtime would make one up, and the outbox would be lost with it.
ENV POSTERN_DATA_DIR=/var/lib/postern
USER 65532:65532
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["/usr/bin/postern", "healthcheck"]
ENTRYPOINT ["/usr/bin/postern"]
CMD ["serve"]
