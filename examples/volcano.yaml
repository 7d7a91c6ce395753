# Two Volcano Jobs in a queue that allows 12 GPUs. Volcano makes their pods only once the cluster has room for them.
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata:
  name: gpu
  annotations: {plimsoll.dev/price: "5.672"}
spec:
  template:
    taints: [{key: training, effect: NoSchedule}]
    allocatable: {cpu: "47", memory: 180Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  capability: {nvidia.com/gpu: 12}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: llama}
spec:
  schedulerName: volcano
  queue: research
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          tolerations: [{key: training, operator: Exists}]
          containers:
            - {name: train, image: train, resources: {requests: {cpu: "8", memory: 32Gi}, limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: whisper}
spec:
  schedulerName: volcano
  queue: research
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          tolerations: [{key: training, operator: Exists}]
          containers:
            - {name: train, image: train, resources: {requests: {cpu: "8", memory: 32Gi}, limits: {nvidia.com/gpu: 1}}}
