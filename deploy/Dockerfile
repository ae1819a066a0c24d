# From the repository's root: docker build -f deploy/Dockerfile -t tsgate .
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /tsgate ./cmd/tsgate

# Alpine has the root certificates, and a wget with which a probe can reach the relay on loopback.
FROM alpine:3.22
RUN mkdir /var/lib/tsgate && chown 65532:65532 /var/lib/tsgate
COPY --from=build /tsgate /usr/local/bin/tsgate
USER 65532:65532
# This puts the default spool in /var/lib/tsgate.
ENV XDG_STATE_HOME=/var/lib
ENTRYPOINT ["tsgate"]
CMD ["serve"]
