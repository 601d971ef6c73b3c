# The Pi worker's image. From the top of the checkout:
#   docker build -t pi-harness-pi:dev -f clients/pi/Dockerfile .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN GOWORK=off CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /out/ ./cmd/pi-harness

FROM node:22-bookworm-slim
COPY clients/pi/package.json clients/pi/package-lock.json /opt/pi/
RUN npm ci --prefix /opt/pi --omit=dev --ignore-scripts
COPY --from=build /out/pi-harness /usr/local/bin/
ENV PI_HARNESS_PI=/opt/pi/node_modules/.bin/pi
USER 65532:65532
