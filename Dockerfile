ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=unsnag org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /source/target/release/unsnag /usr/local/bin/unsnag
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/unsnag"]
CMD ["run", "--listen=:8080"]
