# Change both addresses to where the API server can reach the operator, or name a service in their place.
# The operator issues a certificate for that host, and fills in caBundle and the path.
#
# The selectors keep every other pod from ever waiting on Plimsoll.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: plimsoll}
webhooks:
- name: pod-label.plimsoll.dev
  clientConfig: {url: "https://127.0.0.1:9443"}
  objectSelector:
    matchExpressions:
    - {key: plimsoll.dev/class, operator: Exists}
    - {key: plimsoll.dev/class, operator: NotIn, values: [none, ""]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, plimsoll-system]}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
- name: namespace-label.plimsoll.dev
  clientConfig: {url: "https://127.0.0.1:9443"}
  objectSelector:
    matchExpressions:
    - {key: plimsoll.dev/class, operator: DoesNotExist}
  namespaceSelector:
    matchExpressions:
    - {key: plimsoll.dev/class, operator: Exists}
    - {key: plimsoll.dev/class, operator: NotIn, values: [none, ""]}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, plimsoll-system]}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
