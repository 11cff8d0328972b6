# The first run has the template's two cores. Later ones, under other names, get the least that meets the deadline.
apiVersion: plimsoll.dev/v1alpha1
kind: DeadlineJob
metadata:
  name: checksum-1
spec:
  deadline: 10m
  profile: checksum
  inputs: {size: 8Gi}
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: work
            image: busybox:1
            command: [sh, -c, "dd if=/dev/zero bs=1M count=8192 | sha256sum"]
            resources:
              requests: {cpu: "2", memory: 64Mi}
              limits: {memory: 64Mi}
