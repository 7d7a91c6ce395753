# A node for a local cluster where kind cannot run. Kubernetes' own programs are mounted into /usr/local/bin.
ARG BASE=debian:trixie-slim
FROM $BASE
RUN apt-get -qq update \
    && apt-get -qq install --no-install-recommends containerd containernetworking-plugins iproute2 iptables mount \
    && rm -r /var/lib/apt/lists
COPY containerd.toml /etc/containerd/config.toml
COPY start-node start-control-plane /usr/local/sbin/
# containerd's overlays cannot be stacked on the container's own.
VOLUME /var
ENTRYPOINT ["start-node"]
