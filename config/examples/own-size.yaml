# The class to start with: each pod keeps its own limit, and its own request is its baseline.
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: own-size}
spec:
  overloadRisk: 1%
  minRequest: 25m
  excludeContainers: [istio-proxy, linkerd-proxy]
