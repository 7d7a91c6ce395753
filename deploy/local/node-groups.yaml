# A node's allocatable is its template, which must fit the machine that Docker runs on.
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata:
  name: small
  annotations:
    plimsoll.dev/max-size: "8"
    plimsoll.dev/price: "0.05"
spec:
  template:
    allocatable: {cpu: 500m, memory: 768Mi, pods: "16"}
---
apiVersion: plimsoll.dev/v1alpha1
kind: NodeGroup
metadata:
  name: large
  annotations:
    plimsoll.dev/max-size: "4"
    plimsoll.dev/price: "0.12"
spec:
  template:
    allocatable: {cpu: 1500m, memory: 1536Mi, pods: "32"}
