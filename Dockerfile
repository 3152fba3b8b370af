FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package ondelete

# The binary is static and has its time zones built in. It needs only the public roots, for HTTPS.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/ondelete /source/LICENSE /
USER 65532:65532
ENTRYPOINT ["/ondelete"]
CMD ["run"]
