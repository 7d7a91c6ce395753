name: test

on:
  push: {branches: [main]}
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  # The whole walk on real nodes, in clusters that kind makes. It builds the first release too, and so needs the history.
  real-nodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: helm/kind-action@v1
        with: {install_only: true}
      # Each node runs systemd, containerd and a kubelet, which all watch files.
      - run: sudo sysctl fs.inotify.max_user_instances=1024
      - run: tests/run --test real_nodes

  # The image and the chart with the fake provider, and the walk-through's groups and workload.
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
        with: {config: deploy/kind/cluster.yaml, cluster_name: plimsoll}
      - name: Install
        run: |
          docker build -f deploy/Dockerfile -t plimsoll:test .
          docker run --rm --entrypoint ./cluster-autoscaler plimsoll:test --version
          kind load docker-image --name plimsoll plimsoll:test
          helm install plimsoll deploy/helm/plimsoll --namespace kube-system --wait \
            --values deploy/helm/plimsoll/examples/kind.yaml --set image.tag=test
          kubectl apply -f deploy/kind/node-groups.yaml -f deploy/kind/workload.yaml
      - name: Scale up
        run: |
          kubectl scale deployment web --replicas=50
          kubectl rollout status deployment web --timeout=5m
          kubectl get nodegroups
      - name: Scale down
        run: |
          kubectl scale deployment web --replicas=0
          kubectl wait --for=delete node --selector=plimsoll.dev/node-group --timeout=10m
      - if: failure()
        run: kubectl --namespace kube-system logs deployment/plimsoll
