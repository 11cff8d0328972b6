{{- if ne .Values.scheduler.mode "none" }}
{{- $labelled := list (dict "key" "plimsoll.dev/class" "operator" "Exists") (dict "key" "plimsoll.dev/class" "operator" "NotIn" "values" (list "none" "")) }}
{{- $unlabelled := list (dict "key" "plimsoll.dev/class" "operator" "DoesNotExist") }}
{{- $jobs := list (dict "key" "plimsoll.dev/job" "operator" "Exists") }}
{{- $ordinary := list (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" .Release.Namespace | uniq)) -}}
# The selectors keep every other pod from ever waiting on Plimsoll. The operator fills in caBundle and the path,
# and adds an entry for each tenant.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: plimsoll
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
{{- range list (list "pod" $labelled $ordinary) (list "namespace" $unlabelled (concat $labelled $ordinary)) (list "job" $jobs $ordinary) }}
- name: {{ index . 0 }}-label.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: {{ $.Release.Namespace | quote }}, port: 443}
  objectSelector:
    matchExpressions: {{- index . 1 | toYaml | nindent 4 }}
  namespaceSelector:
    matchExpressions: {{- index . 2 | toYaml | nindent 4 }}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
{{- end }}
# The questions of `plimsoll top` and `plimsoll explain`. A failure that was not ignored would show the asker the URL's token.
- name: review.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: {{ .Release.Namespace | quote }}, port: 443}
  rules: [{operations: [CREATE], apiGroups: [plimsoll.dev], apiVersions: [v1alpha1], resources: [usagereviews], scope: Cluster}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-reviews
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [plimsoll.dev], apiVersions: ["*"], resources: [usagereviews]}]
  validations: [{expression: request.dryRun, message: A UsageReview is only ever a dry run}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-reviews
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec: {policyName: plimsoll-reviews, validationActions: [Deny]}
{{- end }}
