# One object of every kind, using most of the fields that are read. SECRET marks what a snapshot must not hold.
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata:
  name: general
  annotations:
    plimsoll.dev/max-size: 10
    plimsoll.dev/price: 0.190
    kubectl.kubernetes.io/last-applied-configuration: SECRET
spec:
  template:
    labels: {topology.kubernetes.io/zone: a, release: 1.10}
    taints: [{key: spot, effect: PreferNoSchedule}]
    allocatable: {cpu: 3920m, memory: 14Gi}
    attachLimits: {ebs.csi.aws.com: 25}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  uid: n1
  creationTimestamp: 2026-01-01T00:00:00Z
  labels: {kubernetes.io/hostname: node-1, plimsoll.dev/node-group: general}
  annotations: {example.com/token: SECRET, delay-deletion.cluster-autoscaler.kubernetes.io/logs: ""}
spec:
  providerID: fake://general/node-1
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
  allocatable: {cpu: 3920m, memory: 14Gi, pods: 110}
  conditions:
    - {type: Ready, status: "True", lastHeartbeatTime: 2026-01-02T00:00:00Z, lastTransitionTime: 2026-01-01T00:01:00Z}
  addresses: [{type: Hostname, address: SECRET}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-abc
  namespace: shop
  uid: p1
  resourceVersion: "7"
  labels: {app: web}
  annotations: {karpenter.sh/do-not-disrupt: 30m, example.com/token: SECRET}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, controller: true}]
spec:
  nodeName: node-1
  priority: 10
  terminationGracePeriodSeconds: 45
  initContainers:
    - {name: proxy, image: SECRET, restartPolicy: Always, resources: {requests: {cpu: 100m}}}
  containers:
    - name: main
      image: SECRET
      command: [SECRET]
      args: [SECRET]
      env: [{name: PASSWORD, value: SECRET}]
      ports: [{containerPort: 80, hostPort: 8080}]
      resources: {requests: {cpu: 0.5, memory: 1Gi}, limits: {memory: 2Gi}}
  tolerations: [{key: dedicated, value: web}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, preference: {matchExpressions: [{key: generation, operator: Gt, values: ["5"]}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}, namespaceSelector: {}}
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}
  volumes:
    - {name: token, secret: {secretName: SECRET}}
    - {name: logs, hostPath: {path: /SECRET}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
status:
  phase: Running
  startTime: 2026-01-01T01:00:00Z
  conditions: [{type: Ready, status: "True", message: SECRET}]
  containerStatuses: [{name: main, image: SECRET, resources: {requests: {cpu: 700m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: shop}
spec:
  runtimeClassName: sandbox
  containers: [{name: main, image: SECRET}]
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {team: sales}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop, generation: 2}
spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}, unhealthyPodEvictionPolicy: AlwaysAllow}
status: {observedGeneration: 2, disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}, annotations: {checksum/secret: SECRET}}
    spec:
      hostNetwork: true
      containers: [{name: main, ports: [{containerPort: 9100}], resources: {limits: {cpu: 100m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, annotations: {plimsoll.dev/surge: "true"}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec: {containers: [{name: main, env: [{name: PASSWORD, value: SECRET}]}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web-1
  namespace: shop
  ownerReferences: [{kind: Deployment, name: web, controller: true}]
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  selector: {matchExpressions: [{key: app, operator: In, values: [db]}]}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 4
  completions: 2
  template: {spec: {containers: [{name: main}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec:
  template: {metadata: {labels: {app: old}}, spec: {containers: [{name: main}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {volumeName: pv-1, storageClassName: "", accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-1, labels: {topology.kubernetes.io/zone: a}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce, ReadWriteOncePod]
  claimRef: {name: data, namespace: shop}
  awsElasticBlockStore: {volumeID: aws://a/vol-1}
  mountOptions: [password=SECRET]
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/aws-ebs
parameters: {key: SECRET}
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, b]}]}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-1}
spec: {drivers: [{name: efs.csi.aws.com, nodeID: SECRET}, {name: ebs.csi.aws.com, allocatable: {count: 25}}]}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: csi-1}
spec: {attacher: ebs.csi.aws.com, nodeName: node-1, source: {persistentVolumeName: pv-1}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: shop}
spec:
  limits:
    - {type: Container, max: {cpu: 2}, min: {memory: 64Mi}, maxLimitRequestRatio: {memory: 2.5}}
    - {type: Pod, max: {cpu: 8}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: usual}
value: 100
globalDefault: true
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {sandbox: "true"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-priority-expander, namespace: kube-system}
data:
  note: SECRET
  priorities: |-
    50: [".*spot.*"]
    10:
      - .*
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, annotations: {plimsoll.dev/paused: all}}
data: {priorities: SECRET}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: cores, namespace: quotas}
spec:
  hard: {requests.cpu: "8"}
---
apiVersion: plimsoll.dev/v1alpha1
kind: InstanceType
metadata: {name: m6i.xlarge}
spec:
  allocatable: {cpu: 3920m, memory: 14162Mi}
  offerings:
    - {zone: a, capacityType: spot, price: 0.071, interruptionsPerMonth: 0.15}
    - {zone: b, capacityType: reserved, price: 0, available: 4}
---
apiVersion: plimsoll.dev/v1alpha1
kind: Commitment
metadata: {name: savings-plan}
spec:
  requirements: [{key: plimsoll.dev/instance-cpu, operator: Gte, values: ["4"]}]
  discount: 28%
  spendPerHour: 12.5
---
apiVersion: v1
kind: PodTemplate
metadata: {name: worker, namespace: shop, generation: 2}
template:
  spec:
    containers: [{name: main, image: SECRET, resources: {requests: {cpu: 2}}}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: ProvisioningRequest
metadata: {name: train, namespace: shop}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  parameters: {topologyKey: topology.kubernetes.io/zone, ValidUntilSeconds: "3600", token: SECRET}
  podSets: [{podTemplateRef: {name: worker}, count: 4}]
status:
  conditions: [{type: Accepted, status: "True", reason: Accepted, message: seen, lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: spare, namespace: shop}
spec: {podTemplateRef: {name: worker}, replicas: 3, limits: {cpu: 4}}
---
apiVersion: autoscaling.x-k8s.io/v1alpha1
kind: CapacityQuota
metadata: {name: team}
spec: {selector: {matchLabels: {team: shop}}, limits: {resources: {cpu: 64, nodes: 10}}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train, namespace: shop, annotations: {plimsoll.dev/topology-key: rack}}
spec: {minMember: 2}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: train, namespace: shop}
spec: {minMember: 3, queue: default, minResources: {cpu: 3, requests.cpu: 3, count/pods: 3}}
status: {phase: Inqueue}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: default}
spec: {parent: root, capability: {cpu: 8}}
status: {state: Open, allocated: {cpu: 500m}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train, namespace: shop, uid: v}
spec:
  minAvailable: 3
  tasks:
    - name: worker
      replicas: 4
      template: {spec: {containers: [{name: main, args: [SECRET], resources: {requests: {cpu: 1}}}]}}
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: train, namespace: shop}
spec: {schedulingPolicy: {gang: {minCount: 4}}, schedulingConstraints: {topology: [{key: rack}]}}
---
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: train, namespace: shop}
spec: {podGroups: [{name: driver, policy: {basic: {}}}, {name: workers, policy: {gang: {minCount: 5}}}]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
  extendedResourceName: example.com/gpu
  config: [{opaque: {driver: gpu.example.com, parameters: {key: SECRET}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpus}
spec:
  driver: gpu.example.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 3, resourceSliceCount: 1}
  sharedCounters: [{name: card, counters: {memory: {value: 80Gi}}}]
  devices:
    - name: half
      attributes: {index: {int: 0}, fast: {bool: false}, model: {string: ""}, cuda: {version: 9.0.0}}
      capacity: {memory: {value: 40Gi, requestPolicy: {default: 1Gi, validRange: {min: 1Gi, step: 1Gi}}}}
      allowMultipleAllocations: true
      consumesCounters: [{counterSet: card, counters: {memory: {value: 40Gi}}}]
      taints: [{key: hot, effect: NoSchedule}, {key: note, effect: None}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: train-gpu-x1
  namespace: shop
  annotations: {resource.kubernetes.io/pod-claim-name: gpu}
  ownerReferences: [{apiVersion: v1, kind: Pod, name: train, uid: u1, controller: true}]
spec:
  devices:
    requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com, capacity: {requests: {memory: 2Gi}}}}]
    config: [{opaque: {driver: gpu.example.com, parameters: {key: SECRET}}}]
status:
  reservedFor: [{resource: pods, name: train, uid: u1}]
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.example.com, pool: gpu-1, device: half, shareID: s, consumedCapacity: {memory: 2Gi}}]
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [gpu-1]}]}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpus, namespace: shop}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable:
            - {name: every, deviceClassName: gpu.example.com, allocationMode: All, tolerations: [{operator: Exists}]}
            - {name: two, deviceClassName: gpu.example.com, count: 2, selectors: [{cel: {expression: "true"}}]}
      constraints: [{requests: [gpu/two], distinctAttribute: gpu.example.com/index}]
---
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: every-device}
spec: {deviceSelector: {}, taint: {key: upgrade, effect: NoExecute}}
