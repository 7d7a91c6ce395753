# Pods that claim GPUs through Dynamic Resource Allocation, and two empty groups that declare their devices.
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata: {name: l4, annotations: {plimsoll.dev/price: "0.8"}}
spec:
  template:
    allocatable: {cpu: 4, memory: 16Gi}
    devices: [{driver: gpu.nvidia.com, attributes: {type: gpu}, capacity: {memory: 22Gi}}]
---
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata: {name: a100, annotations: {plimsoll.dev/price: "14"}}
spec:
  template:
    allocatable: {cpu: 48, memory: 340Gi}
    devices: [{driver: gpu.nvidia.com, count: 4, attributes: {type: gpu}, capacity: {memory: 40Gi}}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any-gpu}
spec: {spec: {devices: {requests: [{name: card, exactly: {deviceClassName: gpu.nvidia.com}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
        - name: card
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('32Gi'))"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 3
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: any-gpu}]
      containers: [{name: main, image: example.com/serve, resources: {requests: {cpu: 2}, claims: [{name: gpu}]}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: finetune}
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: large-gpu}]
      containers: [{name: main, image: example.com/finetune, resources: {requests: {cpu: 3}, claims: [{name: gpu}]}}]
