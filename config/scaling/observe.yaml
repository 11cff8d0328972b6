# It reports the count that it would set, and changes nothing.
apiVersion: plimsoll.dev/v1alpha1
kind: ScalingTarget
metadata: {name: web}
spec:
  mode: Observe
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 50
  objectives:
  - {name: cpu, cpu: {}, atMost: 80%}
