apiVersion: kubescheduler.config.k8s.io/v1
extenders:
- bindVerb: bind
  filterVerb: filter
  httpTimeout: 1s
  ignorable: false
  nodeCacheCapable: true
  preemptVerb: preempt
  prioritizeVerb: prioritize
  urlPrefix: http://127.0.0.1:8888
  weight: 2
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
profiles:
- plugins:
    score:
      disabled:
      - name: NodeResourcesFit
      - name: NodeResourcesBalancedAllocation
      - name: ImageLocality
  schedulerName: plimsoll
