{{- $packs := ne .Values.scheduler.mode "none" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
# The Events are those of image pulls.
- {apiGroups: [""], resources: [pods, nodes, events, namespaces, limitranges, resourcequotas], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
- {apiGroups: [apps], resources: [replicasets, deployments, statefulsets], verbs: [list, watch]}
# A DeadlineJob makes a Job. The patch ends one that was killed for memory, or gives a finished one its time to live.
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
# A ScalingTarget can name any kind. The patch of an HPA is its minReplicas, in Assist mode.
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, patch]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
- {apiGroups: [plimsoll.dev], resources: [burstablepodclasses, scalingtargets, tenantcapacities], verbs: [list, watch]}
- {apiGroups: [plimsoll.dev], resources: [burstablepodclasses/status, scalingtargets/status, tenantcapacities/status], verbs: [patch]}
- {apiGroups: [plimsoll.dev], resources: [deadlinejobs], verbs: [get, list, watch]}
- {apiGroups: [plimsoll.dev], resources: [deadlinejobs/status], verbs: [patch]}
- {apiGroups: [plimsoll.dev], resources: [jobprofiles], verbs: [get, create, update]}
{{- if $packs }}
# The patch is the annotation that wakes a waiting pod, or records one that a tenant takes over.
- {apiGroups: [""], resources: [pods], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
# Only a class with evictWhenHot has its pods evicted.
- {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
# `plimsoll top` and `plimsoll explain` show only what the asker may read.
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [plimsoll]
  verbs: [get, patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
rules:
# Checkpoints have a new name each time.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-webhook, plimsoll-extender], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: {{ .Release.Namespace | quote }}}]
{{- $roles := dict "plimsoll" "plimsoll" }}
{{- if eq .Values.scheduler.mode "own" }}
{{- /* The cluster keeps these two up to date with what its version's scheduler reads. */}}
{{- $_ := set $roles "plimsoll-scheduler" "system:kube-scheduler" }}
{{- $_ := set $roles "plimsoll-volume-scheduler" "system:volume-scheduler" }}
{{- end }}
{{- range $name, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "plimsoll.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
{{- if $packs }}
---
# Anyone may ask. The operator then checks what they may see.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-asker
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
rules:
- {apiGroups: [plimsoll.dev], resources: [usagereviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-asker
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-asker}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
{{- end }}
---
# The operator makes a DeadlineJob's Job, so only someone who could make that Job may ask it to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-jobs
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
    - {operations: [CREATE, UPDATE], apiGroups: [plimsoll.dev], apiVersions: ["*"], resources: [deadlinejobs]}
  validations:
  - expression: >-
      (oldObject != null && object.spec == oldObject.spec) ||
      authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
    message: Only someone who may create Jobs in a namespace may write a DeadlineJob there
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-jobs
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec: {policyName: plimsoll-jobs, validationActions: [Deny]}
