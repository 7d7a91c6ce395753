# From the repository's root, on amd64 or arm64: docker build -f deploy/Dockerfile -t plimsoll:0.1.0 .
ARG BUILDER=rust:1.95-bookworm
ARG BASE=gcr.io/distroless/cc-debian13:nonroot

FROM $BUILDER AS build
# A binary in the build context, to be taken instead of building one.
ARG BINARY=
WORKDIR /source
COPY . .
RUN test "$BINARY" || { cargo build --release --locked && strip target/release/plimsoll; }
# The link lets a Deployment of Cluster Autoscaler keep its command.
RUN install -D "${BINARY:-target/release/plimsoll}" /image/plimsoll && ln -s plimsoll /image/cluster-autoscaler

FROM $BASE
COPY --from=build /image/ /
WORKDIR /
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/plimsoll"]
