# The pods of every namespace labelled tenant=acme share 16 to 20 cores by demand, and 64Gi of memory.
apiVersion: plimsoll.dev/v1alpha1
kind: TenantCapacity
metadata:
  name: acme
spec:
  namespaceSelector:
    matchLabels: {tenant: acme}
  cpu: {reservation: "16", limit: "20"}
  memory: {reservation: 64Gi}
