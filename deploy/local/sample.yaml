# A web server that answers with its pod's name. Try `kubectl scale deployment sample --replicas=8`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sample
  namespace: default
spec:
  replicas: 1
  selector:
    matchLabels: {app: sample}
  template:
    metadata:
      labels: {app: sample}
    spec:
      # kind lets pods onto the control plane while it is the only node.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
      containers:
        - name: web
          image: plimsoll-sample:local
          imagePullPolicy: Never
          command: [sh, -c, 'mkdir -p /www && hostname >/www/index.html && httpd -p 8080 -h /www; trap exit TERM; sleep inf & wait']
          resources:
            requests: {cpu: 200m, memory: 32Mi}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 2
          # It serves until every node has taken it out of the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: sample
  namespace: default
spec:
  type: NodePort
  selector: {app: sample}
  ports:
    - {port: 80, targetPort: 8080}
