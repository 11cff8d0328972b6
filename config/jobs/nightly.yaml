# Each of the CronJob's runs is sized to finish within two hours.
apiVersion: plimsoll.dev/v1alpha1
kind: DeadlineJob
metadata:
  name: nightly
spec:
  deadline: 2h
  cronJobName: nightly
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {plimsoll.dev/job: nightly}
        spec:
          restartPolicy: Never
          containers:
          - name: work
            image: busybox:1
            command: [sh, -c, "dd if=/dev/zero bs=1M count=8192 | sha256sum"]
            resources:
              requests: {cpu: "2", memory: 64Mi}
