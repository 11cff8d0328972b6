# The burstable VM sizes of Azure and AWS, as listed in Table 1 of the Audible paper (ASPLOS 2024).
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b1-nano}
spec:
  baseline: 50m
  peak: "1"
  credits: {bucket: 72, initial: 30}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b1-micro}
spec:
  baseline: 100m
  peak: "1"
  credits: {bucket: 144, initial: 30}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b1}
spec:
  baseline: 200m
  peak: "1"
  credits: {bucket: 288, initial: 30}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b2}
spec:
  baseline: 400m
  peak: "2"
  credits: {bucket: 576, initial: 60}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b2-large}
spec:
  baseline: 600m
  peak: "2"
  credits: {bucket: 864, initial: 60}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b4}
spec:
  baseline: 900m
  peak: "4"
  credits: {bucket: 1296, initial: 120}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b8}
spec:
  baseline: 1350m
  peak: "8"
  credits: {bucket: 1944, initial: 240}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b12}
spec:
  baseline: 2020m
  peak: "12"
  credits: {bucket: 2909, initial: 360}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b16}
spec:
  baseline: 2700m
  peak: "16"
  credits: {bucket: 3888, initial: 480}
---
apiVersion: plimsoll.dev/v1alpha1
kind: BurstablePodClass
metadata: {name: b20}
spec:
  baseline: 3370m
  peak: "20"
  credits: {bucket: 4860, initial: 600}
