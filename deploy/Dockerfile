# From the repository's root:  docker build -f deploy/Dockerfile -t octane .
FROM golang:1.27 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /octane ./cmd/octane

# NVIDIA's container runtime mounts the driver, which needs the C library.
FROM debian:stable-slim
COPY --from=build /octane /usr/local/bin/octane
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility OCTANE_CACHE=/tmp/octane
USER 65532
EXPOSE 8000 8001
ENTRYPOINT ["octane"]
CMD ["serve", "/models", "--http=:8000", "--grpc=:8001"]
