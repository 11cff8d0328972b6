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
{{- end }}
