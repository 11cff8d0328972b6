apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: burstablepodclasses.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: BurstablePodClass
    plural: burstablepodclasses
    shortNames:
    - bpc
    singular: burstablepodclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.baseline
      name: Baseline
      type: string
    - jsonPath: .spec.peak
      name: Peak
      type: string
    - jsonPath: .spec.overloadRisk
      name: Risk
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.writtenCPU
      name: Written
      type: string
    - jsonPath: .status.requestedCPU
      name: Requested
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A kind of pod that is packed by measured overload risk. A pod or a namespace
          joins it with the label plimsoll.dev/class.
        properties:
          spec:
            description: The size of the class's pods, the risk that they accept, and who may use it.
            properties:
              baseline:
                description: |-
                  The CPU that a pod is promised, such as 400m. It is the request of a workload with under an hour of
                  history, and the most that admission gives. Leave it out for each pod's own request.
                maxLength: 32
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of CPU from 1m to 4096, such as 400m or 2
                  rule: >-
                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1m'))
                    && !quantity(string(self)).isGreaterThan(quantity('4096'))
              credits:
                description: |-
                  A budget for running above the baseline. A pod earns at its baseline and spends what it uses, and is held
                  to its baseline while it has nothing left. Leave it out to let pods burst at any time.
                nullable: true
                properties:
                  bucket:
                    description: The most that a pod can save up, in core-minutes.
                    format: int64
                    maximum: 1000000000.0
                    minimum: 1.0
                    type: integer
                  initial:
                    default: 0
                    description: What a new pod starts with, in core-minutes.
                    format: int64
                    minimum: 0.0
                    type: integer
                required:
                - bucket
                type: object
                x-kubernetes-validations:
                - message: initial must not be above bucket
                  rule: self.initial <= self.bucket
              evictWhenHot:
                description: |-
                  Lets Plimsoll evict a bursting pod from a node that has been overloaded for five minutes, if another node
                  can safely take it. Disruption budgets are respected.
                type: boolean
              excludeContainers:
                description: Containers that keep their own resources, on top of the class's size.
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                type: array
              minRequest:
                description: The least that a pod's request is lowered to. The default is 10m.
                maxLength: 32
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of CPU from 1m to 4096, such as 400m or 2
                  rule: >-
                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1m'))
                    && !quantity(string(self)).isGreaterThan(quantity('4096'))
              mode:
                default: Enforce
                description: >-
                  Enforce sizes and places the class's pods. Observe only reports, in the status,
                  what they would request.
                enum:
                - Enforce
                - Observe
                type: string
              namespaceSelector:
                description: The namespaces whose pods may use the class. The default is all of them.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              nodeSelector:
                description: The nodes on which the class's pods may run. The default is all of them.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              overloadRisk:
                default: 1%
                description: |-
                  The share of time for which a node with these pods may be overloaded, such as 1%. A node keeps the
                  strictest figure among its pods.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: must be a percentage above 0% and at most 50%, such as 1%
                  rule: >-
                    self.matches('^[0-9]*[.]?[0-9]+%$') && double(self.replace('%', '')) > 0.0 &&
                    double(self.replace('%', '')) <= 50.0
              peak:
                description: >-
                  The CPU limit of a pod, such as 2. Leave it out for each pod's own limit, or
                  none.
                maxLength: 32
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of CPU from 1m to 4096, such as 400m or 2
                  rule: >-
                    isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1m'))
                    && !quantity(string(self)).isGreaterThan(quantity('4096'))
            type: object
            x-kubernetes-validations:
            - fieldPath: .baseline
              message: must not be above peak
              rule: "!has(self.baseline) || !has(self.peak) || !isQuantity(string(self.baseline)) || !isQuantity(string(self.peak)) || !quantity(string(self.baseline)).isGreaterThan(quantity(string(self.peak)))"
            - fieldPath: .minRequest
              message: must not be above baseline
              rule: "!has(self.minRequest) || !has(self.baseline) || !isQuantity(string(self.minRequest)) || !isQuantity(string(self.baseline)) || !quantity(string(self.minRequest)).isGreaterThan(quantity(string(self.baseline)))"
            - fieldPath: .minRequest
              message: must not be above peak
              rule: "!has(self.minRequest) || !has(self.peak) || !isQuantity(string(self.minRequest)) || !isQuantity(string(self.peak)) || !quantity(string(self.minRequest)).isGreaterThan(quantity(string(self.peak)))"
          status:
            description: What the class's pods request, and whether anything stands in its way.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready, UsageFresh and AutoscalersCompatible.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              pods:
                default: 0
                description: The pods that the class has sized or, in Observe mode, would size.
                format: int64
                type: integer
              requestedCPU:
                default: ""
                description: The CPU that those pods request or, in Observe mode, would request.
                type: string
              skippedPods:
                default: 0
                description: The pods that name the class but run as their authors wrote them.
                format: int64
                type: integer
              writtenCPU:
                default: ""
                description: The CPU that the authors of the sized pods requested.
                type: string
            type: object
        required:
        - spec
        title: BurstablePodClass
        type: object
        x-kubernetes-validations:
        - message: "metadata.name is used as a label value: it has at most 63 characters, and 'none' is reserved for opting out"
          rule: self.metadata.name != 'none' && self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingtargets.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: ScalingTarget
    plural: scalingtargets
    shortNames:
    - sct
    singular: scalingtarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .spec.minReplicas
      name: Min
      type: integer
    - jsonPath: .spec.maxReplicas
      name: Max
      type: integer
    - jsonPath: .status.currentReplicas
      name: Current
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.record.missed
      name: Missed
      type: string
    - jsonPath: .status.load
      name: Load
      priority: 1
      type: string
    - jsonPath: .status.forecast.load
      name: Forecast
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Scales a workload ahead of its load, so that it misses its objectives no more
          often than a budget allows.
        properties:
          spec:
            description: A workload, its objectives, and how often they may be missed.
            properties:
              behavior:
                description: Limits on change, as for an HPA.
                nullable: true
                properties:
                  scaleDown:
                    description: By default the window is 60 seconds, and the rate has no limit.
                    nullable: true
                    properties:
                      policies:
                        description: Limits on the rate of change.
                        items:
                          properties:
                            periodSeconds:
                              description: Within how many seconds.
                              format: int32
                              maximum: 1800.0
                              minimum: 1.0
                              type: integer
                            type:
                              description: Pods, or Percent of the count at the period's start.
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              description: How many.
                              format: int32
                              maximum: 1000000.0
                              minimum: 1.0
                              type: integer
                          required:
                          - periodSeconds
                          - type
                          - value
                          type: object
                        maxItems: 8
                        type: array
                      selectPolicy:
                        description: |-
                          Max applies the policy that allows the most change, Min the one that allows the least, and Disabled allows
                          none. The default is Max.
                        enum:
                        - Max
                        - Min
                        - Disabled
                        - null
                        nullable: true
                        type: string
                      stabilizationWindowSeconds:
                        description: The count moves only as far as every recommendation of this many seconds agrees.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      tolerance:
                        description: >-
                          A change of up to this share of the count is not made, such as 5% or 50m. The
                          default is 0.
                        maxLength: 32
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a figure such as 100, '0.5', 500m, 200ms or 80%
                          rule: string(self).matches('^[0-9]*[.]?[0-9]+([numkMGT]|[KMGT]i|m?s|%)?$')
                    type: object
                  scaleUp:
                    description: >-
                      By default there is no window, and the count may double or gain 4 every 15
                      seconds.
                    nullable: true
                    properties:
                      policies:
                        description: Limits on the rate of change.
                        items:
                          properties:
                            periodSeconds:
                              description: Within how many seconds.
                              format: int32
                              maximum: 1800.0
                              minimum: 1.0
                              type: integer
                            type:
                              description: Pods, or Percent of the count at the period's start.
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              description: How many.
                              format: int32
                              maximum: 1000000.0
                              minimum: 1.0
                              type: integer
                          required:
                          - periodSeconds
                          - type
                          - value
                          type: object
                        maxItems: 8
                        type: array
                      selectPolicy:
                        description: |-
                          Max applies the policy that allows the most change, Min the one that allows the least, and Disabled allows
                          none. The default is Max.
                        enum:
                        - Max
                        - Min
                        - Disabled
                        - null
                        nullable: true
                        type: string
                      stabilizationWindowSeconds:
                        description: The count moves only as far as every recommendation of this many seconds agrees.
                        format: int32
                        maximum: 3600.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      tolerance:
                        description: >-
                          A change of up to this share of the count is not made, such as 5% or 50m. The
                          default is 0.
                        maxLength: 32
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a figure such as 100, '0.5', 500m, 200ms or 80%
                          rule: string(self).matches('^[0-9]*[.]?[0-9]+([numkMGT]|[KMGT]i|m?s|%)?$')
                    type: object
                type: object
              idle:
                description: When a workload with a minReplicas of 0 goes to zero.
                nullable: true
                properties:
                  after:
                    description: How long that has to last. The default is 5m.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a length of time such as 90s, 5m or 1h30m
                      rule: self.matches('^([0-9]+(ms|s|m|h|d))+$')
                  atMost:
                    description: The most load that counts as none. The default is 0, or 10m for CPU.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a figure such as 100, '0.5', 500m, 200ms or 80%
                      rule: string(self).matches('^[0-9]*[.]?[0-9]+([numkMGT]|[KMGT]i|m?s|%)?$')
                type: object
              load:
                description: >-
                  The load on all replicas together, which is what is forecast. The default is
                  their CPU.
                nullable: true
                properties:
                  cpu:
                    description: The cores that the pods use, from their kubelets.
                    nullable: true
                    type: object
                  prometheus:
                    description: >-
                      A total that does not depend on the number of replicas, such as requests per
                      second.
                    nullable: true
                    properties:
                      query:
                        description: A query that gives one number of zero or more.
                        maxLength: 2048
                        minLength: 1
                        type: string
                      source:
                        description: The name that the administrator gave a Prometheus server.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - query
                    - source
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs exactly one of prometheus, cpu
                  rule: "(has(self.prometheus) ? 1 : 0) + (has(self.cpu) ? 1 : 0) == 1"
              maxReplicas:
                description: The most replicas.
                format: int32
                maximum: 100000.0
                minimum: 1.0
                type: integer
              minReplicas:
                default: 1
                description: The fewest replicas. With 0, see idle.
                format: int32
                maximum: 100000.0
                minimum: 0.0
                type: integer
              missBudget:
                default: 0.5%
                description: >-
                  The share of time in which an objective may be missed, such as 0.5%. A smaller
                  one buys more spare replicas.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: must be a percentage above 0% and at most 50%, such as 0.5%
                  rule: >-
                    self.matches('^[0-9]*[.]?[0-9]+%$') && double(self.replace('%', '')) > 0.0 &&
                    double(self.replace('%', '')) <= 50.0
              mode:
                default: Enforce
                description: |-
                  Enforce owns the replica count, and refuses a workload that something else scales. Assist only raises the
                  minReplicas of the workload's HPA. Observe reports what it would have done, and changes nothing.
                enum:
                - Enforce
                - Assist
                - Observe
                type: string
              objectives:
                description: What must hold. The default is a CPU use of at most 80% of the pods' request.
                items:
                  description: A measure that more replicas improve, and its limit.
                  properties:
                    atLeast:
                      description: The least that meets it.
                      maxLength: 32
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a figure such as 100, '0.5', 500m, 200ms or 80%
                        rule: string(self).matches('^[0-9]*[.]?[0-9]+([numkMGT]|[KMGT]i|m?s|%)?$')
                    atMost:
                      description: The most that meets it, such as 100, 500m, 200ms or 80%.
                      maxLength: 32
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a figure such as 100, '0.5', 500m, 200ms or 80%
                        rule: string(self).matches('^[0-9]*[.]?[0-9]+([numkMGT]|[KMGT]i|m?s|%)?$')
                    cpu:
                      description: >-
                        The mean CPU of the ready pods. Its limit is in cores, or a percentage of the
                        request as written.
                      nullable: true
                      type: object
                    loadPerReplica:
                      description: The load over the ready replicas, like an HPA's AverageValue.
                      nullable: true
                      type: object
                    name:
                      description: Its name in the status and in Events.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    probe:
                      description: The seconds that the pods take to answer an HTTP GET.
                      nullable: true
                      properties:
                        path:
                          default: /
                          description: A path that does a typical request's work.
                          maxLength: 1024
                          pattern: ^/[!-~]*$
                          type: string
                        port:
                          description: The port's number, or its name in the pod.
                          maxLength: 15
                          x-kubernetes-int-or-string: true
                      required:
                      - port
                      type: object
                    prometheus:
                      description: A query, such as a latency percentile.
                      nullable: true
                      properties:
                        query:
                          description: A query that gives one number of zero or more.
                          maxLength: 2048
                          minLength: 1
                          type: string
                        source:
                          description: The name that the administrator gave a Prometheus server.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - query
                      - source
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of prometheus, cpu, probe, loadPerReplica
                    rule: "(has(self.prometheus) ? 1 : 0) + (has(self.cpu) ? 1 : 0) + (has(self.probe) ? 1 : 0) + (has(self.loadPerReplica) ? 1 : 0) == 1"
                  - message: needs exactly one of atMost, atLeast
                    rule: "(has(self.atMost) ? 1 : 0) + (has(self.atLeast) ? 1 : 0) == 1"
                  - message: only a prometheus objective can have atLeast
                    rule: has(self.prometheus) || !has(self.atLeast)
                  - message: the limit must be above 0
                    rule: "(has(self.atMost) ? string(self.atMost).matches('[1-9]') : true) && (has(self.atLeast) ? string(self.atLeast).matches('[1-9]') : true)"
                  - message: only a cpu or prometheus objective can have a percentage
                    rule: >-
                      has(self.cpu) || has(self.prometheus) || !has(self.atMost) ||
                      !string(self.atMost).endsWith('%')
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              paused:
                description: Stops every change. Learning and the status go on.
                type: boolean
              policy:
                description: |-
                  Plimsoll, which is the default, or Jingle as published: Jingle learns with its tree and JingleSVR with support
                  vector regression. Jingle ignores missBudget, and oscillates on a latency that rises steeply.
                enum:
                - Plimsoll
                - Jingle
                - JingleSVR
                - null
                nullable: true
                type: string
              scaleTargetRef:
                description: "The workload: anything in this namespace that has a scale subresource."
                properties:
                  apiVersion:
                    default: apps/v1
                    description: Its API version.
                    maxLength: 320
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*$
                    type: string
                  kind:
                    description: Its kind.
                    maxLength: 63
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              triggers:
                description: Signs that load is about to come.
                items:
                  description: >-
                    A sign that load is about to come. How much load follows it, and how soon, is
                    learned.
                  properties:
                    hold:
                      description: >-
                        For how long an arrival keeps those replicas. The default is 5m, or nothing for
                        a schedule.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be a length of time such as 90s, 5m or 1h30m
                        rule: self.matches('^([0-9]+(ms|s|m|h|d))+$')
                    mqtt:
                      description: Messages on an MQTT topic.
                      nullable: true
                      properties:
                        availabilityTopics:
                          description: "Topics that say online or offline. The default is Zigbee2MQTT's two: TOPIC/availability and BASE/bridge/state."
                          items:
                            maxLength: 256
                            pattern: ^[^+#\x00]+$
                            type: string
                          maxItems: 4
                          nullable: true
                          type: array
                        field:
                          description: |-
                            The field of a JSON message, with dots between nested names. The default is the first that the message has of
                            people, count, occupancy, presence, contact, arrivals, action, state and value.
                          maxLength: 128
                          minLength: 1
                          nullable: true
                          type: string
                        inverted:
                          description: >-
                            Whether false means present or open. The default is so only for the field
                            contact.
                          nullable: true
                          type: boolean
                        reads:
                          description: |-
                            Level is who is present, Total counts all who have passed, and with Events each message is an arrival or a
                            number of them. The default is Level, or Events for the fields arrivals and action.
                          enum:
                          - Level
                          - Total
                          - Events
                          - null
                          nullable: true
                          type: string
                        source:
                          description: The name that the administrator gave a broker.
                          maxLength: 63
                          minLength: 1
                          type: string
                        topic:
                          description: "One device's topic, without + or #."
                          maxLength: 256
                          pattern: ^[^+#\x00]+$
                          type: string
                      required:
                      - source
                      - topic
                      type: object
                    name:
                      description: Its name in the status and in Events.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    prometheus:
                      description: A query that counts who is present.
                      nullable: true
                      properties:
                        query:
                          description: A query that gives one number of zero or more.
                          maxLength: 2048
                          minLength: 1
                          type: string
                        source:
                          description: The name that the administrator gave a Prometheus server.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - query
                      - source
                      type: object
                    push:
                      description: Messages posted to /triggers/NAMESPACE/TARGET/TRIGGER.
                      nullable: true
                      properties:
                        field:
                          description: |-
                            The field of a JSON message, with dots between nested names. The default is the first that the message has of
                            people, count, occupancy, presence, contact, arrivals, action, state and value.
                          maxLength: 128
                          minLength: 1
                          nullable: true
                          type: string
                        inverted:
                          description: >-
                            Whether false means present or open. The default is so only for the field
                            contact.
                          nullable: true
                          type: boolean
                        reads:
                          description: |-
                            Level is who is present, Total counts all who have passed, and with Events each message is an arrival or a
                            number of them. The default is Level, or Events for the fields arrivals and action.
                          enum:
                          - Level
                          - Total
                          - Events
                          - null
                          nullable: true
                          type: string
                        source:
                          description: The name that the administrator gave a sender's token.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - source
                      type: object
                    replicas:
                      description: >-
                        The fewest replicas while anyone is present or has lately arrived. The default
                        is 1.
                      format: int32
                      maximum: 100000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    schedule:
                      description: Times of the week. Replicas are asked for early enough to be ready at the start.
                      nullable: true
                      properties:
                        days:
                          description: The days on which it starts. The default is all.
                          items:
                            description: A day of the week.
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          type: array
                        end:
                          description: >-
                            The local time at which it ends. One that is not after the start is on the next
                            day.
                          maxLength: 8
                          pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$
                          type: string
                        start:
                          description: The local time at which it starts, such as "08:00".
                          maxLength: 8
                          pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$
                          type: string
                        timeZone:
                          description: An IANA time zone, such as Europe/Berlin.
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - end
                      - start
                      - timeZone
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of mqtt, push, prometheus, schedule
                    rule: "(has(self.mqtt) ? 1 : 0) + (has(self.push) ? 1 : 0) + (has(self.prometheus) ? 1 : 0) + (has(self.schedule) ? 1 : 0) == 1"
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - maxReplicas
            - scaleTargetRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .minReplicas
              message: must not be above maxReplicas
              rule: self.minReplicas <= self.maxReplicas
            - fieldPath: .minReplicas
              message: >-
                a workload without pods uses no CPU, so 0 needs a Prometheus load or a trigger
                to wake it
              rule: >-
                self.minReplicas > 0 || (has(self.load) && has(self.load.prometheus)) ||
                (has(self.triggers) && self.triggers.size() > 0)
          status:
            description: The latest decision, its grounds, and how earlier ones have turned out.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  Ready, DataFresh, WithinBudget, ScalingLimited and, with triggers,
                  TriggersHeard.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentReplicas:
                description: The replicas that the workload asks for.
                format: int32
                nullable: true
                type: integer
              desiredReplicas:
                description: "Plimsoll's count: the one that it sets, the HPA's minimum, or the one that it would have set."
                format: int32
                nullable: true
                type: integer
              forecast:
                description: The forecast, and how well it does.
                nullable: true
                properties:
                  error:
                    description: The mean absolute error, over about a day.
                    nullable: true
                    type: string
                  horizon:
                    default: ""
                    description: The time until a replica that is asked for now would serve.
                    type: string
                  load:
                    default: ""
                    description: The load that is expected one horizon from now.
                    type: string
                  naiveError:
                    description: The same, of expecting load to stay as it is.
                    nullable: true
                    type: string
                  samples:
                    default: 0
                    description: How many readings it has learned from.
                    format: int64
                    type: integer
                type: object
              lastScaleTime:
                description: When Plimsoll's count last changed.
                format: date-time
                nullable: true
                type: string
              load:
                description: The latest load.
                nullable: true
                type: string
              message:
                description: Why, with the figures.
                nullable: true
                type: string
              objectives:
                default: []
                description: Each objective.
                items:
                  description: One objective.
                  properties:
                    name:
                      default: ""
                      description: Its name.
                      type: string
                    pressure:
                      description: Its measure as a share of its limit. Above 100% it is missed.
                      nullable: true
                      type: string
                    state:
                      default: ""
                      description: Met, Missed or Unknown.
                      type: string
                  type: object
                type: array
              readyReplicas:
                description: The replicas that are ready.
                format: int32
                nullable: true
                type: integer
              reason:
                description: Why, in a word.
                nullable: true
                type: string
              record:
                description: >-
                  What has happened over about a week, beside what Plimsoll's counts alone would
                  have led to.
                nullable: true
                properties:
                  missed:
                    description: The share of time in which an objective was missed.
                    nullable: true
                    type: string
                  replicas:
                    description: The ready replicas.
                    nullable: true
                    type: string
                  wouldHaveMissed:
                    description: >-
                      The share of time in which load passed what Plimsoll's count could take. It is
                      an estimate.
                    nullable: true
                    type: string
                  wouldHaveRun:
                    description: Plimsoll's count.
                    nullable: true
                    type: string
                type: object
              replicaCapacity:
                description: The load that one replica can take within the objectives.
                nullable: true
                type: string
              triggers:
                default: []
                description: Each trigger.
                items:
                  description: One trigger.
                  properties:
                    crowdFactor:
                      description: >-
                        By how much its typical arrivals multiply the forecast. It starts at 1.5, and
                        ends at 1 if no load follows.
                      nullable: true
                      type: string
                    lastArrival:
                      description: When anyone last arrived.
                      format: date-time
                      nullable: true
                      type: string
                    loadPerArrival:
                      description: The load that follows each arrival, once that is beyond chance.
                      nullable: true
                      type: string
                    name:
                      default: ""
                      description: Its name.
                      type: string
                    state:
                      default: ""
                      description: Active, Quiet or Unheard.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ScalingTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantcapacities.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: TenantCapacity
    plural: tenantcapacities
    shortNames:
    - tenant
    - tenants
    singular: tenantcapacity
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.cpu.reservation
      name: Reservation
      type: string
    - jsonPath: .spec.cpu.limit
      name: Limit
      type: string
    - jsonPath: .status.cpu.demanded
      name: Demanded
      type: string
    - jsonPath: .status.cpu.unmet
      name: Unmet
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.waitingPods
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Capacity that the pods of some namespaces share by demand. A pod gives its
          weight with the label or annotation plimsoll.dev/shares.
        properties:
          spec:
            description: What a tenant has bought, and whose it is.
            properties:
              clusters:
                description: |-
                  The clusters that share the capacity, this one included, by the names of their namespaces in the hub. Each
                  needs the same object. Leave it out for a tenant of this cluster alone.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              cpu:
                description: The CPU that was bought.
                nullable: true
                properties:
                  limit:
                    description: >-
                      What is divided into the pods' limits. Leave it out to let pods keep their own
                      limits, or have none.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be an amount of CPU from 10m to 1000000, such as 16 or 500m
                      rule: >-
                        isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('10m'))
                        && !quantity(string(self)).isGreaterThan(quantity('1000000'))
                  reservation:
                    description: >-
                      What is divided into the pods' requests. A pod waits while this cannot cover
                      its own request.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be an amount of CPU from 10m to 1000000, such as 16 or 500m
                      rule: >-
                        isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('10m'))
                        && !quantity(string(self)).isGreaterThan(quantity('1000000'))
                type: object
                x-kubernetes-validations:
                - fieldPath: .reservation
                  message: must not be above limit
                  rule: "!has(self.reservation) || !has(self.limit) || !isQuantity(string(self.reservation)) || !isQuantity(string(self.limit)) || !quantity(string(self.reservation)).isGreaterThan(quantity(string(self.limit)))"
                - message: needs a reservation, a limit or both
                  rule: has(self.reservation) || has(self.limit)
              memory:
                description: The memory that was bought. It is shared only by making new pods wait.
                nullable: true
                properties:
                  limit:
                    description: >-
                      The most that their memory limits may add up to. A container without one counts
                      at its request.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be an amount of memory from 1Mi to 1Pi, such as 64Gi
                      rule: >-
                        isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                        && !quantity(string(self)).isGreaterThan(quantity('1Pi'))
                    - message: needs a unit, as in 64Gi
                      rule: type(self) == string || self <= 2147483647
                  reservation:
                    description: The most that the pods' memory requests may add up to.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be an amount of memory from 1Mi to 1Pi, such as 64Gi
                      rule: >-
                        isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Mi'))
                        && !quantity(string(self)).isGreaterThan(quantity('1Pi'))
                    - message: needs a unit, as in 64Gi
                      rule: type(self) == string || self <= 2147483647
                type: object
                x-kubernetes-validations:
                - fieldPath: .reservation
                  message: must not be above limit
                  rule: "!has(self.reservation) || !has(self.limit) || !isQuantity(string(self.reservation)) || !isQuantity(string(self.limit)) || !quantity(string(self.reservation)).isGreaterThan(quantity(string(self.limit)))"
                - message: needs a reservation, a limit or both
                  rule: has(self.reservation) || has(self.limit)
              method:
                default: Plimsoll
                description: >-
                  How CPU is divided. Plimsoll is BPX with what is left going to recent peaks.
                  The others are the paper's.
                enum:
                - Plimsoll
                - BPX
                - ShareBPX
                - BasicBPX
                - IDD
                - Static
                type: string
              mode:
                default: Enforce
                description: >-
                  Enforce holds pods back and resizes them. Observe only reports, in the status,
                  what they would get.
                enum:
                - Enforce
                - Observe
                type: string
              namespaceSelector:
                description: >-
                  The tenant's namespaces. One that several tenants select belongs to the oldest
                  that enforces.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
            required:
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - message: needs cpu, memory or both
              rule: has(self.cpu) || has(self.memory)
          status:
            description: What the tenant's pods in this cluster want and get.
            nullable: true
            properties:
              clusters:
                description: >-
                  The same for each cluster that shares the tenant, as its record in the hub has
                  it.
                items:
                  description: One cluster.
                  properties:
                    bought:
                      description: Its part of the bought limit or, without one, of the reservation.
                      type: string
                    coreHours:
                      description: Its totals.
                      properties:
                        allocated:
                          description: By the pods' limits.
                          format: double
                          type: number
                        reserved:
                          description: By their parts of the reservation.
                          format: double
                          type: number
                        used:
                          description: By their usage.
                          format: double
                          type: number
                      required:
                      - allocated
                      - reserved
                      - used
                      type: object
                    cpu:
                      description: Its pods' CPU.
                      properties:
                        allocated:
                          description: Their limits or, in Observe mode, the limits that they would have.
                          type: string
                        demanded:
                          description: What the pods need. For a throttled pod that is an estimate.
                          type: string
                        reserved:
                          description: Their parts of the reservation.
                          type: string
                        unmet:
                          description: What they need beyond their limits.
                          type: string
                        used:
                          description: What they use.
                          type: string
                      required:
                      - allocated
                      - demanded
                      - reserved
                      - unmet
                      - used
                      type: object
                    name:
                      description: Its name.
                      type: string
                    silent:
                      description: Whether its record has stopped changing. It keeps its part.
                      type: boolean
                  required:
                  - bought
                  - coreHours
                  - cpu
                  - name
                  - silent
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              conditions:
                description: Ready, Exclusive, WithinCapacity, UsageFresh and, with clusters, InTouch.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              coreHours:
                description: The totals since the tenant was made.
                properties:
                  allocated:
                    description: By the pods' limits.
                    format: double
                    type: number
                  reserved:
                    description: By their parts of the reservation.
                    format: double
                    type: number
                  used:
                    description: By their usage.
                    format: double
                    type: number
                required:
                - allocated
                - reserved
                - used
                type: object
              cpu:
                description: Their CPU.
                properties:
                  allocated:
                    description: Their limits or, in Observe mode, the limits that they would have.
                    type: string
                  demanded:
                    description: What the pods need. For a throttled pod that is an estimate.
                    type: string
                  reserved:
                    description: Their parts of the reservation.
                    type: string
                  unmet:
                    description: What they need beyond their limits.
                    type: string
                  used:
                    description: What they use.
                    type: string
                required:
                - allocated
                - demanded
                - reserved
                - unmet
                - used
                type: object
              fixedPods:
                description: Those that cannot be resized at present. They count at their own size.
                format: int64
                type: integer
              memory:
                description: The memory that they request.
                type: string
              namespaces:
                description: The same for each namespace that the tenant has or had, up to 1,000.
                items:
                  description: One namespace.
                  properties:
                    coreHours:
                      description: Its totals.
                      properties:
                        allocated:
                          description: By the pods' limits.
                          format: double
                          type: number
                        reserved:
                          description: By their parts of the reservation.
                          format: double
                          type: number
                        used:
                          description: By their usage.
                          format: double
                          type: number
                      required:
                      - allocated
                      - reserved
                      - used
                      type: object
                    cpu:
                      description: Its pods' CPU.
                      properties:
                        allocated:
                          description: Their limits or, in Observe mode, the limits that they would have.
                          type: string
                        demanded:
                          description: What the pods need. For a throttled pod that is an estimate.
                          type: string
                        reserved:
                          description: Their parts of the reservation.
                          type: string
                        unmet:
                          description: What they need beyond their limits.
                          type: string
                        used:
                          description: What they use.
                          type: string
                      required:
                      - allocated
                      - demanded
                      - reserved
                      - unmet
                      - used
                      type: object
                    name:
                      description: Its name.
                      type: string
                  required:
                  - coreHours
                  - cpu
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pods:
                description: The pods on nodes.
                format: int64
                type: integer
              waitingPods:
                description: The pods that are held back.
                format: int64
                type: integer
            required:
            - clusters
            - conditions
            - coreHours
            - cpu
            - fixedPods
            - memory
            - namespaces
            - pods
            - waitingPods
            type: object
        required:
        - spec
        title: TenantCapacity
        type: object
        x-kubernetes-validations:
        - message: metadata.name has at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantrecords.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: TenantRecord
    plural: tenantrecords
    singular: tenantrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.held[0]
      name: Reservation (m)
      type: integer
    - jsonPath: .spec.held[1]
      name: Limit (m)
      type: number
    - jsonPath: .spec.hasLeft
      name: Left
      type: boolean
    - jsonPath: .spec.renewed
      name: Renewed
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What one cluster holds of a tenant's capacity. Plimsoll writes it, in that
          cluster's namespace of the hub.
        properties:
          spec:
            description: |-
              The cluster's totals. Lists of four are the CPU reservation and limit in millicores, and then those of memory
              in bytes.
            properties:
              bought:
                description: What the cluster's copy of the tenant has bought. 2^53 stands for no bound.
                items:
                  format: int64
                  type: integer
                maxItems: 4
                minItems: 4
                type: array
              clusters:
                description: The clusters that its copy of the tenant names, in order.
                items:
                  type: string
                type: array
              committed:
                description: The least that its admitted pods can do with.
                items:
                  format: int64
                  type: integer
                maxItems: 4
                minItems: 4
                type: array
              coreHours:
                description: Their totals over time.
                properties:
                  allocated:
                    description: By the pods' limits.
                    format: double
                    type: number
                  reserved:
                    description: By their parts of the reservation.
                    format: double
                    type: number
                  used:
                    description: By their usage.
                    format: double
                    type: number
                required:
                - allocated
                - reserved
                - used
                type: object
              figures:
                description: The millicores that they demand, are allocated, have reserved, use and lack.
                items:
                  format: int64
                  type: integer
                maxItems: 5
                minItems: 5
                type: array
              hasLeft:
                description: Whether the cluster has given the tenant up.
                type: boolean
              held:
                description: What the cluster may be using.
                items:
                  format: int64
                  type: integer
                maxItems: 4
                minItems: 4
                type: array
              isFrozen:
                description: Whether it can neither take nor give at present, so that it counts as silent.
                type: boolean
              ladder:
                description: >-
                  The CPU that its pods would have at each rung from their reservations up to
                  their limits.
                items:
                  format: int64
                  type: integer
                maxItems: 8
                minItems: 8
                type: array
              renewed:
                description: "When it was written. Only people read this: no cluster trusts another's clock."
                type: string
              totals:
                description: |-
                  Its pods' shares, the CPU of those that cannot be resized, what the modest ones leave of their fair shares,
                  the shares of the others, and what all are entitled to.
                items:
                  format: int64
                  type: integer
                maxItems: 5
                minItems: 5
                type: array
              wanted:
                description: The same with the waiting pods that the tenant has room for.
                items:
                  format: int64
                  type: integer
                maxItems: 4
                minItems: 4
                type: array
            required:
            - bought
            - clusters
            - committed
            - coreHours
            - figures
            - hasLeft
            - held
            - isFrozen
            - ladder
            - renewed
            - totals
            - wanted
            type: object
        required:
        - spec
        title: TenantRecord
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deadlinejobs.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: DeadlineJob
    plural: deadlinejobs
    shortNames:
    - djob
    - djobs
    singular: deadlinejob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.deadline
      name: Deadline
      type: string
    - jsonPath: .status.conditions[?(@.type=='Feasible')].status
      name: Feasible
      type: string
    - jsonPath: .status.plan.cpu
      name: CPU
      type: string
    - jsonPath: .status.plan.runtime
      name: Predicted
      type: string
    - jsonPath: .status.runs[0].runtime
      name: Took
      type: string
    - jsonPath: .status.runs[0].outcome
      name: Outcome
      type: string
    - jsonPath: .status.runs[0].expectedFinish
      name: Expected
      priority: 1
      type: string
    - jsonPath: .status.recommendedMemory
      name: Memory
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Job that gets the least CPU which meets its deadline, as earlier runs predict.
        properties:
          spec:
            description: What to run, and by when.
            properties:
              cronJobName:
                description: >-
                  A CronJob whose runs are sized instead. Its pods need the label
                  plimsoll.dev/job with this object's name.
                maxLength: 52
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              deadline:
                description: >-
                  A length of time from this object's creation, such as 2h or 1h30m, or a moment,
                  such as 2030-01-31T06:00:00Z.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a length of time in d, h, m and s, such as 2h, or a moment with its
                    zone, such as 2030-01-31T06:00:00Z
                  rule: >-
                    self.matches('^(([0-9]+([.][0-9]+)?[dhms])+|[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(Z|[-+][0-9]{2}:[0-9]{2}))$')
              inputs:
                additionalProperties:
                  maxLength: 63
                  x-kubernetes-int-or-string: true
                description: "What its time depends on: quantities, such as 40Gi or \"0.5\", and names. Time is first taken to grow with size."
                maxProperties: 16
                type: object
              jobTemplate:
                description: >-
                  The metadata and spec of the Job, as in a CronJob. A CPU limit there is the
                  most that it gets.
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
              lowerMemory:
                default: false
                description: >-
                  Whether it may get the recommended memory even if that is less than its
                  template's.
                type: boolean
              memoryRetries:
                default: 2
                description: >-
                  How often a run that is killed for memory is started again, each time with
                  twice as much.
                format: uint8
                maximum: 5.0
                minimum: 0.0
                type: integer
              mode:
                default: Enforce
                description: >-
                  Enforce sizes the Job. Observe runs it as written, learns, and reports what it
                  would have got.
                enum:
                - Enforce
                - Observe
                type: string
              onInfeasible:
                default: Run
                description: "What to do if the deadline cannot be met: Run it as fast as can be, or Refuse to."
                enum:
                - Run
                - Refuse
                type: string
              predictor:
                default: Plimsoll
                description: >-
                  Plimsoll is a scaling law with trees. The others are the paper's, each with
                  Analytical until it does better.
                enum:
                - Plimsoll
                - Analytical
                - LinearRegression
                - M5P
                - REPTree
                - BaggedM5P
                - BaggedREPTree
                type: string
              profile:
                description: >-
                  The JobProfile in this namespace from which it learns, and to which it adds.
                  The default is its own name.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              value:
                default: 1
                description: What finishing on time is worth. Only the queue policies hv, hd and hru read it.
                format: uint32
                maximum: 1000000.0
                minimum: 0.0
                type: integer
            required:
            - deadline
            type: object
            x-kubernetes-validations:
            - message: needs exactly one of jobTemplate, cronJobName
              rule: "(has(self.jobTemplate) ? 1 : 0) + (has(self.cronJobName) ? 1 : 0) == 1"
            - message: cannot change between jobTemplate and cronJobName
              rule: has(self.cronJobName) == has(oldSelf.cronJobName)
            - fieldPath: .deadline
              message: must be a length of time, which each of the CronJob's runs gets
              rule: "!has(self.cronJobName) || !self.deadline.contains('T')"
            - message: a CronJob's runs cannot be refused, and keep their memory
              rule: "!has(self.cronJobName) || (self.onInfeasible == 'Run' && !self.lowerMemory)"
          status:
            description: What was decided, and what came of it.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready, Feasible, OnTime and Complete.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                default: Pending
                description: >-
                  Pending, Queued, Running, Succeeded, Failed or Refused. For a CronJob it is
                  Recurring.
                enum:
                - Pending
                - Queued
                - Running
                - Succeeded
                - Failed
                - Refused
                - Recurring
                type: string
              plan:
                description: What earlier runs predict for this one, or for a CronJob's next.
                nullable: true
                properties:
                  cpu:
                    description: The CPU that each pod should request.
                    type: string
                  earliestFinish:
                    description: When it could have finished with all the CPU that services leave.
                    format: date-time
                    nullable: true
                    type: string
                  runsLearned:
                    description: How many runs this was learned from.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  runtime:
                    description: The time that it would take with only that.
                    type: string
                  runtimeBound:
                    description: The time that 95% of runs stay within.
                    type: string
                required:
                - cpu
                - runsLearned
                - runtime
                - runtimeBound
                type: object
              recommendedMemory:
                description: The memory that should be enough for each pod.
                nullable: true
                type: string
              runs:
                default: []
                description: "Its Jobs, newest first: each attempt, or a CronJob's latest runs."
                items:
                  description: One Job.
                  properties:
                    cpu:
                      description: The CPU that each pod started with. It is absent if they run as written.
                      nullable: true
                      type: string
                    createdAt:
                      description: When it was made.
                      format: date-time
                      nullable: true
                      type: string
                    deadline:
                      description: When it is due.
                      format: date-time
                      nullable: true
                      type: string
                    expectedFinish:
                      description: When it is expected to finish.
                      format: date-time
                      nullable: true
                      type: string
                    failures:
                      default: 0
                      description: How many of its pods have failed. The readings are of the others.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    finishedAt:
                      description: When it ended.
                      format: date-time
                      nullable: true
                      type: string
                    inputs:
                      additionalProperties:
                        maxLength: 63
                        x-kubernetes-int-or-string: true
                      description: Its inputs.
                      maxProperties: 16
                      type: object
                    job:
                      default: ""
                      description: Its name.
                      type: string
                    killedForMemory:
                      description: The container that was killed for memory, if one was.
                      nullable: true
                      type: string
                    memory:
                      additionalProperties:
                        type: string
                      description: The memory of each container that does not have its template's.
                      type: object
                    neededCpu:
                      description: The CPU that they need since they fell behind.
                      nullable: true
                      type: string
                    outcome:
                      description: Met, Missed, Failed, OutOfMemory or Deleted.
                      enum:
                      - Met
                      - Missed
                      - Failed
                      - OutOfMemory
                      - Deleted
                      - null
                      nullable: true
                      type: string
                    predictedRuntime:
                      description: The time that was predicted for it.
                      nullable: true
                      type: string
                    readings:
                      default:
                        coreSeconds: 0.0
                        cores: 0.0
                        offeredCoreSeconds: 0.0
                        peakCores: 0.0
                        seconds: 0.0
                      description: What kubelets have shown of it.
                      properties:
                        coreSeconds:
                          default: 0.0
                          description: The CPU time that it used.
                          format: double
                          type: number
                        cores:
                          default: 0.0
                          description: The cores that it used lately.
                          format: double
                          type: number
                        offeredCoreSeconds:
                          default: 0.0
                          description: The CPU time that it could have used.
                          format: double
                          type: number
                        peakCores:
                          default: 0.0
                          description: The most that it used between two readings.
                          format: double
                          type: number
                        peakMemoryMiB:
                          description: The most memory that it was seen to use.
                          format: double
                          nullable: true
                          type: number
                        seconds:
                          default: 0.0
                          description: The time from its start that they cover.
                          format: double
                          type: number
                      type: object
                    runtime:
                      description: The time that it took.
                      nullable: true
                      type: string
                    startedAt:
                      description: When its first container started.
                      format: date-time
                      nullable: true
                      type: string
                    uid:
                      description: Its UID, once it has been made.
                      nullable: true
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: DeadlineJob
        type: object
        x-kubernetes-validations:
        - message: metadata.name has at most 56 characters
          rule: self.metadata.name.size() <= 56
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobprofiles.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    categories:
    - plimsoll
    kind: JobProfile
    plural: jobprofiles
    singular: jobprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runs[0].job
      name: Last job
      type: string
    - jsonPath: .spec.runs[0].finishedAt
      name: Last finished
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The finished runs from which a namespace's DeadlineJobs learn. Plimsoll writes
          it. Delete it to start afresh.
        properties:
          spec:
            description: The runs.
            properties:
              runs:
                default: []
                description: The latest, newest first.
                items:
                  description: One run.
                  properties:
                    coreSeconds:
                      description: The CPU time that each pod used.
                      format: double
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      nullable: true
                      type: number
                    cores:
                      description: The cores that each pod had, up to the most that it used.
                      format: double
                      maximum: 100000.0
                      minimum: 0.001
                      type: number
                    finishedAt:
                      description: When it finished.
                      format: date-time
                      nullable: true
                      type: string
                    hadSpareCpu:
                      description: Whether it could have had clearly more.
                      type: boolean
                    inputs:
                      additionalProperties:
                        maxLength: 63
                        x-kubernetes-int-or-string: true
                      description: Its inputs.
                      maxProperties: 16
                      type: object
                    job:
                      description: Its Job's name.
                      nullable: true
                      type: string
                    memoryMiss:
                      description: How well its memory was.
                      nullable: true
                      properties:
                        doubt:
                          description: The size of error that was to be expected.
                          format: double
                          minimum: 0.001
                          type: number
                        errors:
                          additionalProperties:
                            format: double
                            type: number
                          description: For each model, the logarithm of the actual value over the predicted one.
                          type: object
                      required:
                      - doubt
                      - errors
                      type: object
                    peakMemoryMiB:
                      description: The most memory that a pod was seen to use.
                      format: double
                      maximum: 1000000000000.0
                      minimum: 0.0
                      nullable: true
                      type: number
                    seconds:
                      description: How long it took.
                      format: double
                      maximum: 1000000000.0
                      minimum: 0.001
                      type: number
                    timeMiss:
                      description: How well its time was predicted.
                      nullable: true
                      properties:
                        doubt:
                          description: The size of error that was to be expected.
                          format: double
                          minimum: 0.001
                          type: number
                        errors:
                          additionalProperties:
                            format: double
                            type: number
                          description: For each model, the logarithm of the actual value over the predicted one.
                          type: object
                      required:
                      - doubt
                      - errors
                      type: object
                    uid:
                      description: Its Job's UID, by which it is learned only once.
                      nullable: true
                      type: string
                  required:
                  - cores
                  - seconds
                  type: object
                maxItems: 256
                type: array
            type: object
        required:
        - spec
        title: JobProfile
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagereviews.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: UsageReview
    plural: usagereviews
    singular: usagereview
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How `plimsoll top` and `plimsoll explain` ask the operator. It is only ever a
          dry run, and is never stored.
        properties:
          spec:
            description: A question, and then its answer.
            properties:
              about:
                description: What is asked about.
                enum:
                - Nodes
                - Workloads
                - Node
                - Pod
                type: string
              answer:
                description: The operator's answer, in JSON.
                nullable: true
                type: string
              name:
                description: The name of the pod or the node.
                nullable: true
                type: string
              namespace:
                description: The namespace of the pod or the workloads. Leave it out for all workloads.
                nullable: true
                type: string
              pods:
                description: The UIDs of the only pods that count towards workloads.
                items:
                  type: string
                nullable: true
                type: array
            required:
            - about
            type: object
        required:
        - spec
        title: UsageReview
        type: object
    served: true
    storage: true
