{{- if and .Values.kubelets.ca .Values.kubelets.insecureSkipVerify }}
{{- fail "set kubelets.ca or kubelets.insecureSkipVerify, not both" }}
{{- end }}
{{- $own := eq .Values.scheduler.mode "own" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
data:
  {{- include "plimsoll.files" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # Full nodes have no room for one more, so where there are two, one may go first.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ gt (int .Values.replicas) 1 | ternary 1 0 }}}
  selector:
    matchLabels:
      {{- include "plimsoll.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "plimsoll.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $notes := dict "checksum/config" (include "plimsoll.files" . | sha256sum) "kubectl.kubernetes.io/default-container" "plimsoll" }}
        {{- merge $notes .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "plimsoll.pod" . | nindent 6 }}
      serviceAccountName: plimsoll
      priorityClassName: {{ .Values.priorityClassName | default "plimsoll" | quote }}
      # Time for the last checkpoint.
      terminationGracePeriodSeconds: 60
      {{- with .Values.spreadBy }}
      topologySpreadConstraints:
      {{- range . }}
      - topologyKey: {{ quote . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "plimsoll.selector" $ | nindent 12 }}
      {{- end }}
      {{- end }}
      {{- if $own }}
      # The scheduler's image is stock. It borrows the program that runs it only while this replica leads.
      initContainers:
      - name: lend
        {{- include "plimsoll.container" . | nindent 8 }}
        args: [standby, --copy-to=/lent/plimsoll]
        resources: {{- toYaml .Values.resources | nindent 10 }}
        volumeMounts: [{name: lent, mountPath: /lent}]
      {{- end }}
      containers:
      - name: plimsoll
        {{- include "plimsoll.container" . | nindent 8 }}
        args:
        - run
        - --scheduler={{ .Values.scheduler.mode }}
        - --namespace={{ .Release.Namespace }}
        - --identity=$(POD_NAME)
        - --advertise-ip=$(POD_IP)
        - --webhook-address=[::]:{{ .Values.webhook.port }}
        - --sources=/etc/plimsoll/config/sources.yaml
        {{- if .Values.kubelets.ca }}
        - --kubelet-ca=/etc/plimsoll/config/kubelet-ca.crt
        {{- else if .Values.kubelets.insecureSkipVerify }}
        - --kubelet-insecure-tls
        {{- end }}
        {{- with .Values.hub.secret }}
        - --hub-kubeconfig=/etc/plimsoll/hub/kubeconfig
        - --cluster-name={{ required "hub.secret needs hub.clusterName" $.Values.hub.clusterName }}
        {{- end }}
        {{- range $flag, $value := .Values.flags }}
        - --{{ $flag }}={{ $value }}
        {{- end }}
        workingDir: /etc/plimsoll
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: RUST_LOG, value: {{ quote .Values.logLevel }}}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: extender, containerPort: 8443}
        {{- if ne .Values.scheduler.mode "none" }}
        - {name: webhook, containerPort: {{ .Values.webhook.port }}}
        {{- end }}
        {{- if .Values.sources.push }}
        - {name: push, containerPort: 9444}
        {{- end }}
        readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 3}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
        # Calls keep coming until every node has dropped this pod from the Service.
        lifecycle: {preStop: {sleep: {seconds: 3}}}
        resources: {{- toYaml .Values.resources | nindent 10 }}
        volumeMounts:
        - {name: config, mountPath: /etc/plimsoll/config, readOnly: true}
        {{- if .Values.hub.secret }}
        - {name: hub, mountPath: /etc/plimsoll/hub, readOnly: true}
        {{- end }}
        {{- range $number, $name := .Values.sourceSecrets }}
        - {name: secret-{{ $number }}, mountPath: {{ printf "/etc/plimsoll/secrets/%s" $name | quote }}, readOnly: true}
        {{- end }}
      {{- if $own }}
      - name: kube-scheduler
        image: {{ printf "%s:%s" .Values.scheduler.image.repository (include "plimsoll.schedulerTag" .) | quote }}
        {{- include "plimsoll.confined" . | nindent 8 }}
        command: [/lent/plimsoll, standby, --, kube-scheduler]
        args: [--config=/etc/plimsoll/config/scheduler.yaml, --secure-port=0]
        lifecycle: {preStop: {sleep: {seconds: 3}}}
        resources: {{- toYaml .Values.scheduler.resources | nindent 10 }}
        volumeMounts:
        - {name: config, mountPath: /etc/plimsoll/config, readOnly: true}
        - {name: lent, mountPath: /lent, readOnly: true}
      {{- end }}
      volumes:
      - {name: config, configMap: {name: plimsoll}}
      {{- if $own }}
      - {name: lent, emptyDir: {}}
      {{- end }}
      {{- with .Values.hub.secret }}
      - {name: hub, secret: {secretName: {{ quote . }}}}
      {{- end }}
      {{- range $number, $name := .Values.sourceSecrets }}
      - {name: secret-{{ $number }}, secret: {secretName: {{ quote $name }}}}
      {{- end }}
