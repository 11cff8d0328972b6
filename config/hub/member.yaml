# Apply this in the hub once for each cluster, with that cluster's name in place of CLUSTER.
# The cluster can then read every record, and write only its own.
apiVersion: v1
kind: Namespace
metadata: {name: CLUSTER}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: plimsoll-member, namespace: CLUSTER}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: plimsoll-member
  namespace: CLUSTER
  annotations: {kubernetes.io/service-account.name: plimsoll-member}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll-member, namespace: CLUSTER}
rules:
- {apiGroups: [plimsoll.dev], resources: [tenantrecords], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plimsoll-member, namespace: CLUSTER}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-member}
subjects: [{kind: ServiceAccount, name: plimsoll-member, namespace: CLUSTER}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: plimsoll-member}
rules:
- {apiGroups: [plimsoll.dev], resources: [tenantrecords], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plimsoll-member-CLUSTER}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-member}
subjects: [{kind: ServiceAccount, name: plimsoll-member, namespace: CLUSTER}]
