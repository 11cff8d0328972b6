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
                  A budget for running above the baseline. This version checks it but does not enforce it: pods may burst
                  at any time, and are placed on that assumption.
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
                description: Ready, UsageFresh and, for a class with credits, CreditsEnforced.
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
