# What Plimsoll's own kube-scheduler may do: whatever the cluster's may, under a Lease of its own.
apiVersion: v1
kind: ServiceAccount
metadata: {name: plimsoll-scheduler, namespace: plimsoll-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plimsoll-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: plimsoll-scheduler, namespace: plimsoll-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plimsoll-volume-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: plimsoll-scheduler, namespace: plimsoll-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: plimsoll-scheduler, namespace: plimsoll-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll-scheduler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: plimsoll-scheduler, namespace: plimsoll-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: plimsoll-scheduler}
subjects: [{kind: ServiceAccount, name: plimsoll-scheduler, namespace: plimsoll-system}]
