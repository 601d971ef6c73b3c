# The images of `make images`, for those who build with Docker:
#   docker build -t pi-harness:dev .
#   docker build -t pi-harness-executor:dev --target executor [--build-arg EXECUTOR_BASE=golang:1.26] .
# For other makers' agents, name a base with Node 22 or later and their npm packages:
#   --build-arg EXECUTOR_BASE=node:24 --build-arg AGENTS="@agentclientprotocol/claude-agent-acp @qwen-code/qwen-code"
ARG EXECUTOR_BASE=base

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOWORK=off CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /out/ ./services/*/cmd/*

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git openssh-client patch procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --home-dir /tmp nonroot

FROM $EXECUTOR_BASE AS executor
ARG AGENTS
RUN if [ -n "$AGENTS" ]; then npm install --global $AGENTS && npm cache clean --force; fi
COPY --from=build /out/pi-harness-executor /usr/local/bin/
USER 65532:65532

FROM base
COPY --from=build /out/pi-harness-gateway /out/pi-harness-orchestrator /out/pi-harness-checkpoint /usr/local/bin/
USER 65532:65532
