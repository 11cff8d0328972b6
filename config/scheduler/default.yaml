# What the cluster's scheduler needs. `plimsoll scheduler-config --scheduler default --service` prints it with the
# capitals filled in. Without caData, kube-scheduler silently skips verification.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
extenders:
- urlPrefix: https://SERVICE_IP:8443
  enableHTTPS: true
  tlsConfig:
    serverName: extender.plimsoll.dev
    caData: AUTHORITY
    certData: CERTIFICATE
    keyData: KEY
  # Only pods that opt in carry this resource, so no other pod reaches the extender.
  managedResources:
  - {name: plimsoll.dev/packed, ignoredByScheduler: true}
  filterVerb: filter
  prioritizeVerb: prioritize
  preemptVerb: preempt
  bindVerb: bind
  weight: 2
  nodeCacheCapable: true
  ignorable: false
  httpTimeout: 1s
