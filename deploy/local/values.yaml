# The chart's values for the local cluster. `up` adds the image and the provider's address.
cloudProvider: externalgrpc
image: {pullPolicy: Never}
consolidation: true
podScalers: true
# One replica runs on the control plane, since at first there is no other node.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
extraArgs:
  scale-down-unneeded-time: 30s
  scale-down-delay-after-add: 30s
