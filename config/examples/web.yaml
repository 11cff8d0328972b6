# A workload that opts in by its pods' label. To opt in a whole namespace, put the same label on that.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, plimsoll.dev/class: b2}
    spec:
      containers:
      - name: web
        image: nginx:1.27
        resources:
          requests: {cpu: "1", memory: 128Mi}
          limits: {memory: 128Mi}
