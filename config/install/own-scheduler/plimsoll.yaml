---
# Source: plimsoll/templates/availability.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
preemptionPolicy: Never
description: Plimsoll's replicas are placed before other pods, and take the place of none.

---
# Source: plimsoll/templates/network-policy.yaml
# Egress is open, because the API server, the kubelets and the pods to probe have no labels in common.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: operator
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080, protocol: TCP}]
  - ports: [{port: 8443, protocol: TCP}]
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: plimsoll
          app.kubernetes.io/component: operator
  - ports: [{port: 9443, protocol: TCP}]

---
# Source: plimsoll/templates/availability.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: operator
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
---
# Source: plimsoll/templates/deployment.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
data:
  sources.yaml: "{}"
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    extenders:
    - bindVerb: bind
      filterVerb: filter
      httpTimeout: 1s
      ignorable: false
      nodeCacheCapable: true
      preemptVerb: preempt
      prioritizeVerb: prioritize
      urlPrefix: http://127.0.0.1:8888
      weight: 2
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: false
    profiles:
    - plugins:
        score:
          disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
      schedulerName: plimsoll
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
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
---
# Source: plimsoll/templates/rbac.yaml
# Anyone may ask. The operator then checks what they may see.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-asker
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [plimsoll.dev], resources: [usagereviews], verbs: [create]}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "plimsoll"}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: "plimsoll-system"}]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-scheduler
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: "plimsoll-system"}]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-volume-scheduler
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: "plimsoll-system"}]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-asker
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-asker}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
rules:
# Checkpoints have a new name each time.
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-webhook, plimsoll-extender], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll], verbs: [get, update]}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll}
subjects: [{kind: ServiceAccount, name: plimsoll, namespace: "plimsoll-system"}]
---
# Source: plimsoll/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/component: operator
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
  - {name: webhook, port: 443, targetPort: webhook}

---
# Source: plimsoll/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll
  namespace: "plimsoll-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    # Full nodes have no room for one more, so where there are two, one may go first.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: plimsoll
      annotations:
        checksum/config: 6db0207015515cc91d249880e1f124c36d76877c464faf852c39179c75f8a546
        kubectl.kubernetes.io/default-container: plimsoll
    spec:
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: plimsoll
      priorityClassName: "plimsoll"
      # Time for the last checkpoint.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - topologyKey: "kubernetes.io/hostname"
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: plimsoll
            app.kubernetes.io/component: operator
      # The scheduler's image is stock. It borrows the program that runs it only while this replica leads.
      initContainers:
      - name: lend
        image: "localhost/plimsoll:0.1.0"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args: [standby, --copy-to=/lent/plimsoll]
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        volumeMounts: [{name: lent, mountPath: /lent}]
      containers:
      - name: plimsoll
        image: "localhost/plimsoll:0.1.0"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args:
        - run
        - --scheduler=own
        - --namespace=plimsoll-system
        - --identity=$(POD_NAME)
        - --advertise-ip=$(POD_IP)
        - --webhook-address=[::]:9443
        - --sources=/etc/plimsoll/config/sources.yaml
        workingDir: /etc/plimsoll
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: RUST_LOG, value: "info"}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: extender, containerPort: 8443}
        - {name: webhook, containerPort: 9443}
        readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 3}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
        # Calls keep coming until every node has dropped this pod from the Service.
        lifecycle: {preStop: {sleep: {seconds: 3}}}
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        volumeMounts:
        - {name: config, mountPath: /etc/plimsoll/config, readOnly: true}
      - name: kube-scheduler
        image: "registry.k8s.io/kube-scheduler:v1.34.3"
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        command: [/lent/plimsoll, standby, --, kube-scheduler]
        args: [--config=/etc/plimsoll/config/scheduler.yaml, --secure-port=0]
        lifecycle: {preStop: {sleep: {seconds: 3}}}
        resources:
          requests:
            cpu: 50m
            memory: 64Mi
        volumeMounts:
        - {name: config, mountPath: /etc/plimsoll/config, readOnly: true}
        - {name: lent, mountPath: /lent, readOnly: true}
      volumes:
      - {name: config, configMap: {name: plimsoll}}
      - {name: lent, emptyDir: {}}

---
# Source: plimsoll/templates/webhook.yaml
# The selectors keep every other pod from ever waiting on Plimsoll. The operator fills in caBundle and the path,
# and adds an entry for each tenant.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
webhooks:
- name: pod-label.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: "plimsoll-system", port: 443}
  objectSelector:
    matchExpressions:
    - key: plimsoll.dev/class
      operator: Exists
    - key: plimsoll.dev/class
      operator: NotIn
      values:
      - none
      - ""
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - plimsoll-system
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
- name: namespace-label.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: "plimsoll-system", port: 443}
  objectSelector:
    matchExpressions:
    - key: plimsoll.dev/class
      operator: DoesNotExist
  namespaceSelector:
    matchExpressions:
    - key: plimsoll.dev/class
      operator: Exists
    - key: plimsoll.dev/class
      operator: NotIn
      values:
      - none
      - ""
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - plimsoll-system
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
- name: job-label.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: "plimsoll-system", port: 443}
  objectSelector:
    matchExpressions:
    - key: plimsoll.dev/job
      operator: Exists
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - plimsoll-system
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
# The questions of `plimsoll top` and `plimsoll explain`. A failure that was not ignored would show the asker the URL's token.
- name: review.plimsoll.dev
  clientConfig:
    service: {name: plimsoll, namespace: "plimsoll-system", port: 443}
  rules: [{operations: [CREATE], apiGroups: [plimsoll.dev], apiVersions: [v1alpha1], resources: [usagereviews], scope: Cluster}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
---
# Source: plimsoll/templates/rbac.yaml
# The operator makes a DeadlineJob's Job, so only someone who could make that Job may ask it to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-jobs
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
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
# Source: plimsoll/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-reviews
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [plimsoll.dev], apiVersions: ["*"], resources: [usagereviews]}]
  validations: [{expression: request.dryRun, message: A UsageReview is only ever a dry run}]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-jobs
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec: {policyName: plimsoll-jobs, validationActions: [Deny]}

---
# Source: plimsoll/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-reviews
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/version: "0.1.0"
spec: {policyName: plimsoll-reviews, validationActions: [Deny]}
