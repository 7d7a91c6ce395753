{{/* The rights of each feature. A dry run gets only those that read. */}}

{{- define "plimsoll.clusterRules" -}}
{{- $hpa := include "plimsoll.hpa" . }}
{{- $vpa := include "plimsoll.vpa" . }}
{{- $acts := not .Values.dryRun }}
{{- $read := "[get, list, watch]" -}}
# What plans are made from
- apiGroups: [""]
  resources: [nodes, pods, namespaces, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges, resourcequotas, podtemplates]
  verbs: {{ $read }}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: {{ $read }}}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $read }}}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $read }}}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: {{ $read }}}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: {{ $read }}}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: {{ $read }}}
- {apiGroups: [plimsoll.dev], resources: [commitments, instancetypes, nodegroups, podscalers], verbs: {{ $read }}}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: {{ $read }}}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: {{ $read }}}
# Devices, gangs, and requests for capacity
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
  verbs: {{ $read }}
- {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: {{ $read }}}
- {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: {{ $read }}}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: {{ $read }}}
- {apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: {{ $read }}}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests, capacitybuffers, capacityquotas], verbs: {{ $read }}}
# Noticing a live Cluster Autoscaler
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
{{- if or (ne $hpa "off") (ne $vpa "off") .Values.podScalers }}
# Pods' metrics and their workloads' sizes
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}
- {apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
{{- end }}
{{- if ne $vpa "off" }}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers, verticalpodautoscalercheckpoints], verbs: {{ $read }}}
{{- end }}
{{- if $acts }}
# Scaling nodes
- {apiGroups: [""], resources: [nodes, pods/status], verbs: [update]}
- {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
- {apiGroups: [plimsoll.dev], resources: [nodegroups/status, podscalers/status], verbs: [patch]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status, capacitybuffers/status, capacityquotas/status], verbs: [patch]}
{{- if has .Values.cloudProvider (list "fake" "kind") }}
# Playing the fake nodes' kubelet
- {apiGroups: [""], resources: [nodes], verbs: [create, patch, delete]}
- {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [pods.metrics.k8s.io], verbs: [get]}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list, create, update, delete]}
{{- else }}
- {apiGroups: [plimsoll.dev], resources: [nodegroups], verbs: [create]}
{{- end }}
{{- if .Values.surge }}
# Stand-ins before a drain
- {apiGroups: [apps], resources: [deployments], verbs: [update]}
{{- end }}
{{- if or (eq $hpa "own") .Values.podScalers }}
# Scaling workloads
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [update, patch]}
{{- end }}
{{- if eq $hpa "own" }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers/status], verbs: [patch]}
{{- end }}
{{- if or .Values.attrition .Values.podDeletionCost .Values.podScalers }}
# Deletion costs
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if ne $vpa "off" }}
# Recommending sizes
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [create, patch, delete]}
{{- end }}
{{- if or (eq $vpa "apply") .Values.podScalers }}
# Resizing pods in place
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
{{- end }}
{{- if include "plimsoll.webhook" . }}
# The webhook
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [plimsoll], verbs: [get, patch]}
{{- end }}
{{- end }}
{{- with .Values.rbac.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "plimsoll.namespaceRules" -}}
{{- $status := get .Values.extraArgs "status-config-map-name" | default "cluster-autoscaler-status" | quote }}
{{- $lease := get .Values.extraArgs "leader-elect-resource-name" | default "cluster-autoscaler" | quote -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ $status }}, cluster-autoscaler-priority-expander, plimsoll-forecasts]
  verbs: [get, list, watch]
{{- if not .Values.dryRun }}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $status }}, plimsoll-forecasts], verbs: [update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $lease }}], verbs: [get, update]}
{{- end }}
{{- if include "plimsoll.webhook" . }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-webhook], verbs: [get, update]}
{{- end }}
{{- end -}}

{{/* For a cluster that is its own management cluster. */}}
{{- define "plimsoll.clusterApiRules" -}}
{{- $group := get .Values.env "CAPI_GROUP" | default "cluster.x-k8s.io" | quote -}}
- {apiGroups: [{{ $group }}], resources: [machinedeployments, machinesets, machinepools, machines], verbs: [list]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get]}
{{- if not .Values.dryRun }}
- {apiGroups: [{{ $group }}], resources: [machinedeployments/scale, machinesets/scale, machinepools/scale, machines], verbs: [get, update]}
{{- end }}
{{- end -}}
