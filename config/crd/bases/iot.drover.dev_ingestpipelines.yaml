---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ingestpipelines.iot.drover.dev
spec:
  group: iot.drover.dev
  names:
    categories:
    - drover
    kind: IngestPipeline
    listKind: IngestPipelineList
    plural: ingestpipelines
    singular: ingestpipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.endpoint
      name: Endpoint
      type: string
    - jsonPath: .status.readyBrokers
      name: Brokers
      type: integer
    - jsonPath: .status.readyWorkers
      name: Workers
      type: integer
    - jsonPath: .status.devices.online
      name: Online
      type: integer
    - jsonPath: .status.devices.known
      name: Known
      type: integer
    - jsonPath: .status.provisionerURL
      name: Provisioner
      priority: 1
      type: string
    - jsonPath: .spec.policyRef.name
      name: Policy
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          IngestPipeline carries messages from devices to a PostgreSQL table: MQTT
          brokers that admit connections at a bounded rate, a durable queue, and workers
          that write rows. Every acknowledged message becomes exactly one row.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is the pipeline that you want.
            properties:
              backends:
                description: Backends are programs that send commands or subscribe
                  to messages. A change restarts no pod.
                items:
                  description: Backend is a program that connects to the Service <name>-backend,
                    and sees all the brokers as one.
                  properties:
                    name:
                      description: Name is the one in its certificate, which `drover
                        issue NAME --backend` makes.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9._:-]+$
                      type: string
                    publish:
                      description: |-
                        Publish lists the filters within which it may publish. A message on one of
                        topics.commands waits for its device; any other reaches the devices' sessions.
                      items:
                        description: TopicFilter is an MQTT topic filter.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^{}]*$
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be an MQTT topic filter: + and # each fill
                            a whole level, and # comes last'
                          rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                        - message: must not start with $, which is for the broker's
                            own topics
                          rule: '!self.startsWith(''$'')'
                        - message: must not hold control characters
                          rule: '!self.matches(''[[:cntrl:]]'')'
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    subscribe:
                      description: |-
                        Subscribe lists the filters within which it may subscribe. It gets messages
                        and wills from every broker.
                      items:
                        description: TopicFilter is an MQTT topic filter.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^{}]*$
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be an MQTT topic filter: + and # each fill
                            a whole level, and # comes last'
                          rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                        - message: must not start with $, which is for the broker's
                            own topics
                          rule: '!self.startsWith(''$'')'
                        - message: must not hold control characters
                          rule: '!self.matches(''[[:cntrl:]]'')'
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: needs publish or subscribe
                    rule: has(self.publish) || has(self.subscribe)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              broker:
                default: {}
                description: Broker describes the MQTT servers that devices connect
                  to.
                properties:
                  advertisedPort:
                    default: 8883
                    description: |-
                      AdvertisedPort is the port by which devices reach the brokers, for when something in front of
                      the Service maps another to service.port. The default, 8883, stands for service.port.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  approvedUpgrade:
                    description: 'ApprovedUpgrade lets the brokers roll to a new operator''s
                      pods: set it to status.pendingUpgrade.'
                    maxLength: 64
                    type: string
                  autoUpgrade:
                    description: AutoUpgrade lets a new operator roll the brokers
                      without waiting for approvedUpgrade.
                    type: boolean
                  balance:
                    description: |-
                      Balance says which devices move to even out the brokers. Safe, the default, is those
                      that take turns and have no session or will. A change restarts no pod.
                    enum:
                    - Safe
                    - All
                    - None
                    type: string
                  connectsPerSecond:
                    description: |-
                      ConnectsPerSecond is the most new connections that each replica admits in a second.
                      The default is the policy's fleet.connectsPerSecond divided by the replicas,
                      or 100 if the policy has no fleet. A change restarts no pod.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  deviceLimits:
                    description: DeviceLimits bound what one device can make one broker
                      hold.
                    properties:
                      connections:
                        description: Connections is how many a device may have at
                          once. One more closes its oldest. The default is 16.
                        format: int32
                        maximum: 10000
                        minimum: 1
                        type: integer
                      retainedSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: RetainedSize is how large those messages may
                          be together, from 1Ki to 1Gi. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 1Ki to 1Gi
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity('1Ki')) >= 0
                            && quantity(string(self)).compareTo(quantity('1Gi')) <=
                            0
                      retainedTopics:
                        description: RetainedTopics is how many topics a device may
                          retain a message on. The default is 5000.
                        format: int32
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      sessions:
                        description: |-
                          Sessions is how many persistent sessions a device may have. One more deletes
                          the one that has been away for longest. The default is the number of connections.
                        format: int32
                        maximum: 10000
                        minimum: 1
                        type: integer
                      subscriptions:
                        description: Subscriptions is how many filters one session
                          may have. The default is 2000.
                        format: int32
                        maximum: 100000
                        minimum: 1
                        type: integer
                      unreadSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          UnreadSize is how far a device may fall behind in reading before QoS 0 messages
                          for it are dropped, from 1Ki to 1Gi. The default is 16Mi.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 1Ki to 1Gi
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity('1Ki')) >= 0
                            && quantity(string(self)).compareTo(quantity('1Gi')) <=
                            0
                    type: object
                  drainDelay:
                    description: |-
                      DrainDelay is how long a stopping broker still admits devices, so that a load balancer
                      has stopped sending it any before it disconnects its own. The default is 5s. A change rolls the pods.
                    maxLength: 16
                    pattern: ^([0-9]{1,4}[smh])+$
                    type: string
                  drainTimeout:
                    default: 5m
                    description: |-
                      DrainTimeout is the longest that a stopping broker takes to finish its
                      acknowledgements and disconnect its devices, from 10s to 1h. It sets the pods'
                      grace period, so a change rolls them.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 10s to 1h, such as 90s or 5m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$')
                        && duration(self) >= duration('10s') && duration(self) <=
                        duration('1h')
                  hostnames:
                    description: |-
                      Hostnames are the DNS names or IP addresses by which devices reach the brokers.
                      The server certificate holds them, and the first is the pipeline's endpoint.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case DNS name or an IP address, with
                          no scheme, port or wildcard
                        rule: isIP(self) || self.matches('^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?[.])*[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  maxPacketSize:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 256Ki
                    description: MaxPacketSize is the largest MQTT packet that a device
                      may send, from 1Ki to 4Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size from 1Ki to 4Mi
                      rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity('1Ki'))
                        >= 0 && quantity(string(self)).compareTo(quantity('4Mi'))
                        <= 0
                  mosquittoResources:
                    description: MosquittoResources are those of the Mosquitto container;
                      pod.resources are the gate's.
                    properties:
                      limits:
                        description: Limits are the most that the container may use.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: CPU is in cores.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: EphemeralStorage is in bytes.
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: Memory is in bytes.
                            x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        description: Requests are what the scheduler reserves.
                        properties:
                          cpu:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: CPU is in cores.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: EphemeralStorage is in bytes.
                            x-kubernetes-int-or-string: true
                          memory:
                            allOf:
                            - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                            anyOf:
                            - type: integer
                            - type: string
                            description: Memory is in bytes.
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  pod:
                    description: Pod says where and how the pods run. A change rolls
                      them.
                    properties:
                      affinity:
                        description: Affinity is a pod's affinity. The operator checks
                          it, since its schema is too large to repeat here.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are added to the pods.
                        maxProperties: 64
                        type: object
                      imagePullSecrets:
                        description: ImagePullSecrets name Secrets with a registry's
                          credentials.
                        items:
                          description: Reference names an object in the pipeline's
                            namespace.
                          properties:
                            name:
                              description: Name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels are added to the pods. Drover's own cannot
                          be replaced.
                        maxProperties: 64
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: NodeSelector holds labels that a node must have.
                        maxProperties: 64
                        type: object
                      priorityClassName:
                        description: PriorityClassName names the pods' PriorityClass.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      resources:
                        description: Resources replace the default, which is small
                          requests and no limits.
                        properties:
                          limits:
                            description: Limits are the most that the container may
                              use.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            description: Requests are what the scheduler reserves.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      serviceAccountName:
                        description: ServiceAccountName names the pods' ServiceAccount.
                          Its API token is never mounted.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      tolerations:
                        description: Tolerations let the pods onto tainted nodes.
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict).
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      topologySpreadConstraints:
                        description: |-
                          TopologySpreadConstraints replace the default, which prefers different nodes. One
                          without a labelSelector counts these pods.
                        items:
                          description: TopologySpreadConstraint specifies how to spread
                            matching pods among the given topology.
                          properties:
                            labelSelector:
                              description: |-
                                LabelSelector is used to find matching pods.
                                Pods that match this label selector are counted to determine the number of pods
                                in their corresponding topology domain.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
                                        type: string
                                      operator:
                                        description: |-
                                          operator represents a key's relationship to a set of values.
                                          Valid operators are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: |-
                                          values is an array of string values. If the operator is In or NotIn,
                                          the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                          the values array must be empty. This array is replaced during a strategic
                                          merge patch.
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: |-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                    map is equivalent to an element of matchExpressions, whose key field is "key", the
                                    operator is "In", and the values array contains only "value". The requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            matchLabelKeys:
                              description: |-
                                MatchLabelKeys is a set of pod label keys to select the pods over which
                                spreading will be calculated.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            maxSkew:
                              description: |-
                                MaxSkew describes the degree to which pods may be unevenly distributed.
                                When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                                between the number of matching pods in the target topology and the global minimum.
                              format: int32
                              type: integer
                            minDomains:
                              description: |-
                                MinDomains indicates a minimum number of eligible domains.
                                When the number of eligible domains with matching topology keys is less than minDomains,
                                Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              description: |-
                                NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                                when calculating pod topology spread skew. Options are:
                                - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                                - Ignore: nodeAffinity/nodeSelector are ignored.
                              type: string
                            nodeTaintsPolicy:
                              description: |-
                                NodeTaintsPolicy indicates how we will treat node taints when calculating
                                pod topology spread skew. Options are:
                                - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                                has a toleration, are included.
                                - Ignore: node taints are ignored. All nodes are included.
                              type: string
                            topologyKey:
                              description: |-
                                TopologyKey is the key of node labels. Nodes that have a label with this key
                                and identical values are considered to be in the same topology.
                                We consider each <key, value> as a "bucket", and try to put balanced number
                                of pods into each bucket.
                              type: string
                            whenUnsatisfiable:
                              description: |-
                                WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                                the spread constraint.
                                - DoNotSchedule (default) tells the scheduler not to schedule it.
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  proxyProtocol:
                    description: |-
                      ProxyProtocol requires a PROXY header, of version 1 or 2, on every device connection,
                      so that logs show a device's own address. The load balancer must be set to send it.
                    type: boolean
                  replicas:
                    default: 1
                    description: |-
                      Replicas is the number of brokers. Sessions, subscriptions and retained
                      messages are not shared between them.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  serverCertificateRef:
                    description: |-
                      ServerCertificateRef names a Secret with tls.crt, tls.key and, for a private CA,
                      ca.crt. By default the operator issues and renews a certificate. A change restarts no pod.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  service:
                    default: {}
                    description: Service describes the Service <name>-mqtt, which
                      devices connect to.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are put on the Service, beside those
                          that others set.
                        maxProperties: 64
                        type: object
                      externalTrafficPolicy:
                        description: ExternalTrafficPolicy Local keeps devices' own
                          addresses, and their connections off other nodes.
                        enum:
                        - Cluster
                        - Local
                        type: string
                      loadBalancerClass:
                        description: LoadBalancerClass picks the load balancer's implementation.
                          Kubernetes lets it change only with the type.
                        maxLength: 317
                        type: string
                      loadBalancerSourceRanges:
                        description: LoadBalancerSourceRanges are the only networks
                          that the load balancer serves.
                        items:
                          maxLength: 49
                          type: string
                          x-kubernetes-validations:
                          - message: must be a network such as 192.0.2.0/24
                            rule: isCIDR(self)
                        maxItems: 256
                        type: array
                        x-kubernetes-list-type: atomic
                      nodePort:
                        description: NodePort is by default the cluster's choice.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      port:
                        description: |-
                          Port is the one that the Service and its load balancer listen on: by default 8883 for
                          the brokers, and 443 for the provisioner. A change restarts no pod.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      type:
                        default: ClusterIP
                        description: Type of the Service. ClusterIP can be reached
                          only from inside the cluster.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: loadBalancerClass and loadBalancerSourceRanges need
                        the type LoadBalancer
                      rule: self.type == 'LoadBalancer' || !has(self.loadBalancerClass)
                        && !has(self.loadBalancerSourceRanges)
                    - message: externalTrafficPolicy and nodePort need the type NodePort
                        or LoadBalancer
                      rule: self.type != 'ClusterIP' || !has(self.externalTrafficPolicy)
                        && !has(self.nodePort)
                  storage:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Storage is the size of a volume for each replica's sessions and retained
                      messages, from 16Mi to 64Ti. Without it they end with the pod. It can only grow.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity('16Mi'))
                        >= 0 && quantity(string(self)).compareTo(quantity('64Ti'))
                        <= 0
                    - message: cannot shrink
                      rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity(string(oldSelf)))
                        >= 0
                  storageClassName:
                    description: StorageClassName is the class of those volumes, by
                      default the cluster's. It cannot be changed.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  tls:
                    description: TLS has settings for slow and old TLS stacks.
                    properties:
                      allowExpiredCertificates:
                        description: AllowExpiredCertificates admits a device whose
                          certificate has expired but is otherwise valid.
                        type: boolean
                      cipherSuites:
                        description: CipherSuites are TLS 1.2 suites that the brokers
                          and the provisioner offer beside the default ones.
                        items:
                          description: CipherSuite is one that Go's TLS 1.2 has, by
                            its IANA name. RC4 is left out.
                          enum:
                          - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
                          - TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
                          - TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256
                          - TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA
                          - TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA
                          - TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256
                          - TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
                          - TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
                          - TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
                          - TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA
                          - TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA
                          - TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256
                          - TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA
                          - TLS_RSA_WITH_AES_128_GCM_SHA256
                          - TLS_RSA_WITH_AES_256_GCM_SHA384
                          - TLS_RSA_WITH_AES_128_CBC_SHA
                          - TLS_RSA_WITH_AES_256_CBC_SHA
                          - TLS_RSA_WITH_AES_128_CBC_SHA256
                          - TLS_RSA_WITH_3DES_EDE_CBC_SHA
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: set
                      handshakeTimeout:
                        description: HandshakeTimeout is how long a device has to
                          finish its handshake, from 1s to 10m. The default is 30s.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration from 1s to 10m, such as 90s
                          rule: self.matches('^([0-9]{1,4}[smh])+$') && duration(self)
                            >= duration('1s') && duration(self) <= duration('10m')
                    type: object
                  webSocketOrigins:
                    description: |-
                      WebSocketOrigins are the web pages, such as https://app.example.com, that may open a WebSocket
                      with a client certificate that the browser holds. A change restarts no pod.
                    items:
                      maxLength: 300
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be an origin as a browser sends it: in lower
                          case, with no path, wildcard or default port'
                        rule: self.matches('^[a-z][-+.a-z0-9]*://[^/*?#@A-Z ]*$')
                          && !self.matches('^(https://.*:443|http://.*:80)$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                type: object
                x-kubernetes-validations:
                - fieldPath: .storage
                  message: cannot be added or removed
                  rule: has(self.storage) == has(oldSelf.storage)
                - fieldPath: .storageClassName
                  message: cannot be changed
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                    && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
                - fieldPath: .storageClassName
                  message: needs storage to be set
                  rule: has(self.storage) || !has(self.storageClassName)
                - fieldPath: .drainDelay
                  message: must be at most half of drainTimeout, to leave time for
                    the devices
                  rule: '!has(self.drainDelay) || duration(self.drainDelay) + duration(self.drainDelay)
                    <= duration(self.drainTimeout)'
              database:
                description: Database is your own PostgreSQL.
                properties:
                  retention:
                    description: |-
                      Retention, if set, has workers delete rows once they are this old.
                      It is from 1h to 876000h; 90 days are 2160h. By default rows are kept.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be from 1h to 876000h, in hours: 30 days are
                        720h'
                      rule: self.matches('^[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?$')
                        && duration(self) >= duration('1h') && duration(self) <= duration('876000h')
                  secretRef:
                    description: |-
                      SecretRef names a Secret with a PostgreSQL connection URI, or with host, port, user,
                      password and dbname as separate keys. If it has ca.crt, the server is checked against
                      that. Workers follow a change to it without a restart.
                    properties:
                      key:
                        description: Key that holds the URI. The default is "uri",
                          as CloudNativePG writes it.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  table:
                    default: messages
                    description: |-
                      Table is "name" or "schema.name". Workers create it. After a change, rows go to
                      the new table and the old one is left as it is.
                    maxLength: 97
                    type: string
                    x-kubernetes-validations:
                    - message: must be name or schema.name, each up to 48 lower-case
                        letters, digits or underscores, and not starting with a digit
                      rule: self.matches('^([a-z_][a-z0-9_]{0,47}[.])?[a-z_][a-z0-9_]{0,47}$')
                required:
                - secretRef
                type: object
              deviceRecord:
                description: DeviceRecord keeps who is online, with their addresses,
                  and why each left. A change restarts no pod.
                properties:
                  enabled:
                    description: Enabled is true by default. Turning it off deletes
                      nothing.
                    type: boolean
                  retention:
                    description: Retention is how long an event is kept, from 1h.
                      The default is 720h, which is 30 days.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be from 1h to 876000h, in hours: 30 days are
                        720h'
                      rule: self.matches('^[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?$')
                        && duration(self) >= duration('1h') && duration(self) <= duration('876000h')
                type: object
              devices:
                description: Devices says which client certificates the brokers accept,
                  and which devices are revoked.
                properties:
                  authorityRef:
                    description: |-
                      AuthorityRef names a Secret with the CA that signs client certificates, in tls.crt and
                      tls.key; with the provisioner off, ca.crt alone will do. The default is <name>-ca, which the
                      operator generates. A CA that is replaced stays trusted until it expires or is distrusted.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  distrust:
                    description: |-
                      Distrust lists fingerprints, from status.trustedAuthorities, of CAs that the brokers must no longer trust.
                      Every certificate with the same key goes with it.
                    items:
                      pattern: ^[0-9a-f]{64}$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  id:
                    description: ID says where a certificate has its device's id.
                      The default is the common name, as it is.
                    properties:
                      from:
                        default: CommonName
                        description: From is the common name, a DNS or URI name, or
                          the serial number in the subject.
                        enum:
                        - CommonName
                        - DNSName
                        - URI
                        - SerialNumber
                        type: string
                      pattern:
                        description: |-
                          Pattern is a regular expression in RE2's syntax that must match the whole name. Its
                          one group, if it has one, is the id. Of several names, the first that matches counts.
                        maxLength: 256
                        type: string
                    type: object
                  passwordFileRefs:
                    description: |-
                      PasswordFileRefs admit devices that have a username and password and no certificate. The
                      username is the id. A change to this list, though not to the files, rolls the brokers.
                    items:
                      description: PasswordFileReference names a Secret and the key
                        with a file that mosquitto_passwd wrote.
                      properties:
                        key:
                          default: passwd
                          description: Key that holds the file.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: Name of the Secret.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  revokedRefs:
                    description: |-
                      RevokedRefs name ConfigMaps in which every key holds lines of "ID", "ID before=TIME" or "ID serial=HEX".
                      What they revoke is disconnected, and can neither connect nor enrol. At most 500,000 ids fit.
                    items:
                      description: Reference names an object in the pipeline's namespace.
                      properties:
                        name:
                          description: Name of the object.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  trustedAuthorityRefs:
                    description: |-
                      TrustedAuthorityRefs name Secrets with further CAs whose devices may connect: the
                      first certificate in tls.crt or, without that key, all those in ca.crt. A CA must have signed a
                      device's certificate itself, so list intermediates too. CRLs in ca.crt or ca.crl are honoured.
                    items:
                      description: Reference names an object in the pipeline's namespace.
                      properties:
                        name:
                          description: Name of the object.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              images:
                description: Images overrides the operator's choice of images for
                  this pipeline.
                properties:
                  drover:
                    description: Drover is the image of the gates, queue, workers
                      and provisioners. The default is the operator's own.
                    maxLength: 512
                    pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._:/@]*$
                    type: string
                  mosquitto:
                    description: Mosquitto is an image with Mosquitto 2.0, mosquitto_sub
                      and sh, such as eclipse-mosquitto.
                    maxLength: 512
                    pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._:/@]*$
                    type: string
                type: object
              networkPolicies:
                default: {}
                description: NetworkPolicies limit who can reach the pods.
                properties:
                  adminNamespaces:
                    description: |-
                      AdminNamespaces, if set, are the only namespaces that reach port 8080, which serves
                      status and metrics. Name the operator's and Prometheus's.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  enabled:
                    default: true
                    description: Enabled can be set to false, if you write your own.
                    type: boolean
                type: object
              policyRef:
                description: |-
                  PolicyRef names the ReconnectPolicy that the fleet follows, in the same namespace.
                  It is required unless there is a source.
                properties:
                  name:
                    description: Name of the ReconnectPolicy.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
              profiling:
                description: |-
                  Profiling has every pod serve Go's profiles under /debug/pprof/ on its admin port,
                  with no authentication. A change restarts only the servers of the managed queue.
                type: boolean
              provisioner:
                default: {}
                description: Provisioner exchanges a factory credential for a certificate,
                  endpoints and the policy.
                properties:
                  advertisedPort:
                    default: 443
                    description: |-
                      AdvertisedPort is the port by which devices reach the provisioner, for when something in front of
                      the Service maps another to service.port. The default, 443, stands for service.port.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  certificateLifetime:
                    default: 8760h
                    description: |-
                      CertificateLifetime is the longest that a device's certificate lasts, from 1h to 262800h
                      (30 years). Each is up to a fifth shorter, so that a batch does not expire together.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be from 1h to 262800h, in hours: 90 days are
                        2160h'
                      rule: self.matches('^[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?$')
                        && duration(self) >= duration('1h') && duration(self) <= duration('262800h')
                  connectsPerSecond:
                    default: 100
                    description: ConnectsPerSecond is how many new connections each
                      replica serves in a second. A change restarts no pod.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  enabled:
                    default: true
                    description: Enabled can be set to false, which removes the provisioner
                      and keeps its enrolment key.
                    type: boolean
                  factoryAuthorityRefs:
                    description: |-
                      FactoryAuthorityRefs name Secrets with the CAs of factory certificates: the first
                      certificate in tls.crt or, without that key, all those in ca.crt. A factory certificate
                      lets a device enrol, and the brokers never accept it.
                    items:
                      description: Reference names an object in the pipeline's namespace.
                      properties:
                        name:
                          description: Name of the object.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  hostnames:
                    description: |-
                      Hostnames are the DNS names or IP addresses by which devices reach the provisioner.
                      Its certificate holds them, and the first is in status.provisionerURL.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case DNS name or an IP address, with
                          no scheme, port or wildcard
                        rule: isIP(self) || self.matches('^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?[.])*[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  pod:
                    description: Pod says where and how the pods run. A change rolls
                      them.
                    properties:
                      affinity:
                        description: Affinity is a pod's affinity. The operator checks
                          it, since its schema is too large to repeat here.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are added to the pods.
                        maxProperties: 64
                        type: object
                      imagePullSecrets:
                        description: ImagePullSecrets name Secrets with a registry's
                          credentials.
                        items:
                          description: Reference names an object in the pipeline's
                            namespace.
                          properties:
                            name:
                              description: Name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels are added to the pods. Drover's own cannot
                          be replaced.
                        maxProperties: 64
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: NodeSelector holds labels that a node must have.
                        maxProperties: 64
                        type: object
                      priorityClassName:
                        description: PriorityClassName names the pods' PriorityClass.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      resources:
                        description: Resources replace the default, which is small
                          requests and no limits.
                        properties:
                          limits:
                            description: Limits are the most that the container may
                              use.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            description: Requests are what the scheduler reserves.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      serviceAccountName:
                        description: ServiceAccountName names the pods' ServiceAccount.
                          Its API token is never mounted.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      tolerations:
                        description: Tolerations let the pods onto tainted nodes.
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict).
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      topologySpreadConstraints:
                        description: |-
                          TopologySpreadConstraints replace the default, which prefers different nodes. One
                          without a labelSelector counts these pods.
                        items:
                          description: TopologySpreadConstraint specifies how to spread
                            matching pods among the given topology.
                          properties:
                            labelSelector:
                              description: |-
                                LabelSelector is used to find matching pods.
                                Pods that match this label selector are counted to determine the number of pods
                                in their corresponding topology domain.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
                                        type: string
                                      operator:
                                        description: |-
                                          operator represents a key's relationship to a set of values.
                                          Valid operators are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: |-
                                          values is an array of string values. If the operator is In or NotIn,
                                          the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                          the values array must be empty. This array is replaced during a strategic
                                          merge patch.
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: |-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                    map is equivalent to an element of matchExpressions, whose key field is "key", the
                                    operator is "In", and the values array contains only "value". The requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            matchLabelKeys:
                              description: |-
                                MatchLabelKeys is a set of pod label keys to select the pods over which
                                spreading will be calculated.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            maxSkew:
                              description: |-
                                MaxSkew describes the degree to which pods may be unevenly distributed.
                                When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                                between the number of matching pods in the target topology and the global minimum.
                              format: int32
                              type: integer
                            minDomains:
                              description: |-
                                MinDomains indicates a minimum number of eligible domains.
                                When the number of eligible domains with matching topology keys is less than minDomains,
                                Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              description: |-
                                NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                                when calculating pod topology spread skew. Options are:
                                - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                                - Ignore: nodeAffinity/nodeSelector are ignored.
                              type: string
                            nodeTaintsPolicy:
                              description: |-
                                NodeTaintsPolicy indicates how we will treat node taints when calculating
                                pod topology spread skew. Options are:
                                - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                                has a toleration, are included.
                                - Ignore: node taints are ignored. All nodes are included.
                              type: string
                            topologyKey:
                              description: |-
                                TopologyKey is the key of node labels. Nodes that have a label with this key
                                and identical values are considered to be in the same topology.
                                We consider each <key, value> as a "bucket", and try to put balanced number
                                of pods into each bucket.
                              type: string
                            whenUnsatisfiable:
                              description: |-
                                WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                                the spread constraint.
                                - DoNotSchedule (default) tells the scheduler not to schedule it.
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  renewalGrace:
                    default: 8760h
                    description: |-
                      RenewalGrace is how long after its end a certificate that Drover issued is still good for a new one,
                      as for a device that was switched off. It never opens the brokers. 0h allows none.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be from 0h to 262800h, in hours: 90 days are
                        2160h'
                      rule: self.matches('^(0s|[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?)$')
                        && duration(self) <= duration('262800h')
                  replicas:
                    default: 1
                    description: Replicas is the number of provisioners.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  serverCertificateRef:
                    description: |-
                      ServerCertificateRef names a Secret with tls.crt, tls.key and, for a private CA,
                      ca.crt. By default the operator issues and renews a certificate. A change restarts no pod.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  service:
                    default: {}
                    description: Service describes the Service <name>-provisioner.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are put on the Service, beside those
                          that others set.
                        maxProperties: 64
                        type: object
                      externalTrafficPolicy:
                        description: ExternalTrafficPolicy Local keeps devices' own
                          addresses, and their connections off other nodes.
                        enum:
                        - Cluster
                        - Local
                        type: string
                      loadBalancerClass:
                        description: LoadBalancerClass picks the load balancer's implementation.
                          Kubernetes lets it change only with the type.
                        maxLength: 317
                        type: string
                      loadBalancerSourceRanges:
                        description: LoadBalancerSourceRanges are the only networks
                          that the load balancer serves.
                        items:
                          maxLength: 49
                          type: string
                          x-kubernetes-validations:
                          - message: must be a network such as 192.0.2.0/24
                            rule: isCIDR(self)
                        maxItems: 256
                        type: array
                        x-kubernetes-list-type: atomic
                      nodePort:
                        description: NodePort is by default the cluster's choice.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      port:
                        description: |-
                          Port is the one that the Service and its load balancer listen on: by default 8883 for
                          the brokers, and 443 for the provisioner. A change restarts no pod.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      type:
                        default: ClusterIP
                        description: Type of the Service. ClusterIP can be reached
                          only from inside the cluster.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: loadBalancerClass and loadBalancerSourceRanges need
                        the type LoadBalancer
                      rule: self.type == 'LoadBalancer' || !has(self.loadBalancerClass)
                        && !has(self.loadBalancerSourceRanges)
                    - message: externalTrafficPolicy and nodePort need the type NodePort
                        or LoadBalancer
                      rule: self.type != 'ClusterIP' || !has(self.externalTrafficPolicy)
                        && !has(self.nodePort)
                type: object
              queue:
                default:
                  managed:
                    storage: 1Gi
                description: Queue holds each message from its acknowledgement until
                  its row is committed.
                properties:
                  commands:
                    description: |-
                      Commands describes the JetStream that runs beside a queue of your own, while the pipeline
                      has backends or topics.commands. The default is one server with 1Gi.
                    properties:
                      pod:
                        description: Pod says where and how the pods run. A change
                          rolls them.
                        properties:
                          affinity:
                            description: Affinity is a pod's affinity. The operator
                              checks it, since its schema is too large to repeat here.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations are added to the pods.
                            maxProperties: 64
                            type: object
                          imagePullSecrets:
                            description: ImagePullSecrets name Secrets with a registry's
                              credentials.
                            items:
                              description: Reference names an object in the pipeline's
                                namespace.
                              properties:
                                name:
                                  description: Name of the object.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels are added to the pods. Drover's own
                              cannot be replaced.
                            maxProperties: 64
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: NodeSelector holds labels that a node must
                              have.
                            maxProperties: 64
                            type: object
                          priorityClassName:
                            description: PriorityClassName names the pods' PriorityClass.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          resources:
                            description: Resources replace the default, which is small
                              requests and no limits.
                            properties:
                              limits:
                                description: Limits are the most that the container
                                  may use.
                                properties:
                                  cpu:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: CPU is in cores.
                                    x-kubernetes-int-or-string: true
                                  ephemeral-storage:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: EphemeralStorage is in bytes.
                                    x-kubernetes-int-or-string: true
                                  memory:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Memory is in bytes.
                                    x-kubernetes-int-or-string: true
                                type: object
                              requests:
                                description: Requests are what the scheduler reserves.
                                properties:
                                  cpu:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: CPU is in cores.
                                    x-kubernetes-int-or-string: true
                                  ephemeral-storage:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: EphemeralStorage is in bytes.
                                    x-kubernetes-int-or-string: true
                                  memory:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Memory is in bytes.
                                    x-kubernetes-int-or-string: true
                                type: object
                            type: object
                          serviceAccountName:
                            description: ServiceAccountName names the pods' ServiceAccount.
                              Its API token is never mounted.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          tolerations:
                            description: Tolerations let the pods onto tainted nodes.
                            items:
                              description: |-
                                The pod this Toleration is attached to tolerates any taint that matches
                                the triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: |-
                                    Effect indicates the taint effect to match. Empty means match all taint effects.
                                    When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: |-
                                    Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                    If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                  type: string
                                operator:
                                  description: |-
                                    Operator represents a key's relationship to the value.
                                    Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                    Exists is equivalent to wildcard for value, so that a pod can
                                    tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: |-
                                    TolerationSeconds represents the period of time the toleration (which must be
                                    of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                    it is not set, which means tolerate the taint forever (do not evict).
                                  format: int64
                                  type: integer
                                value:
                                  description: |-
                                    Value is the taint value the toleration matches to.
                                    If the operator is Exists, the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          topologySpreadConstraints:
                            description: |-
                              TopologySpreadConstraints replace the default, which prefers different nodes. One
                              without a labelSelector counts these pods.
                            items:
                              description: TopologySpreadConstraint specifies how
                                to spread matching pods among the given topology.
                              properties:
                                labelSelector:
                                  description: |-
                                    LabelSelector is used to find matching pods.
                                    Pods that match this label selector are counted to determine the number of pods
                                    in their corresponding topology domain.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                matchLabelKeys:
                                  description: |-
                                    MatchLabelKeys is a set of pod label keys to select the pods over which
                                    spreading will be calculated.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                maxSkew:
                                  description: |-
                                    MaxSkew describes the degree to which pods may be unevenly distributed.
                                    When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                                    between the number of matching pods in the target topology and the global minimum.
                                  format: int32
                                  type: integer
                                minDomains:
                                  description: |-
                                    MinDomains indicates a minimum number of eligible domains.
                                    When the number of eligible domains with matching topology keys is less than minDomains,
                                    Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                                  format: int32
                                  type: integer
                                nodeAffinityPolicy:
                                  description: |-
                                    NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                                    when calculating pod topology spread skew. Options are:
                                    - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                                    - Ignore: nodeAffinity/nodeSelector are ignored.
                                  type: string
                                nodeTaintsPolicy:
                                  description: |-
                                    NodeTaintsPolicy indicates how we will treat node taints when calculating
                                    pod topology spread skew. Options are:
                                    - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                                    has a toleration, are included.
                                    - Ignore: node taints are ignored. All nodes are included.
                                  type: string
                                topologyKey:
                                  description: |-
                                    TopologyKey is the key of node labels. Nodes that have a label with this key
                                    and identical values are considered to be in the same topology.
                                    We consider each <key, value> as a "bucket", and try to put balanced number
                                    of pods into each bucket.
                                  type: string
                                whenUnsatisfiable:
                                  description: |-
                                    WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                                    the spread constraint.
                                    - DoNotSchedule (default) tells the scheduler not to schedule it.
                                  type: string
                              required:
                              - maxSkew
                              - topologyKey
                              - whenUnsatisfiable
                              type: object
                            maxItems: 8
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      replicas:
                        description: |-
                          Replicas is 1 or 3. Three keep accepting messages while one is down, and outlive the loss of a volume.
                          Unset, it is as many as the queue has volumes, or else three for managed and one for commands.
                          It can go from 1 to 3 with nothing lost, but not back.
                        enum:
                        - 1
                        - 3
                        format: int32
                        type: integer
                        x-kubernetes-validations:
                        - message: cannot go from 3 to 1
                          rule: self >= oldSelf
                      storage:
                        anyOf:
                        - type: integer
                        - type: string
                        default: 1Gi
                        description: |-
                          Storage is the size of each replica's volume, from 64Mi to 64Ti. When the database
                          is away for long enough to fill it, acknowledgements wait. It can only grow.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 64Mi to 64Ti
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity('64Mi')) >=
                            0 && quantity(string(self)).compareTo(quantity('64Ti'))
                            <= 0
                        - message: cannot shrink
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity(string(oldSelf)))
                            >= 0
                      storageClassName:
                        description: StorageClassName is the class of those volumes,
                          by default the cluster's. It cannot be changed.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .storageClassName
                      message: cannot be changed
                      rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                        && (!has(self.storageClassName) || self.storageClassName ==
                        oldSelf.storageClassName)
                  kafka:
                    description: Kafka is a topic on your own Kafka.
                    properties:
                      brokers:
                        description: Brokers are the bootstrap servers, as host:port.
                        items:
                          maxLength: 260
                          type: string
                          x-kubernetes-validations:
                          - message: must be host:port, with no scheme, and one server
                              to an item
                            rule: self.matches('^([-a-zA-Z0-9._]+|\\[[0-9a-fA-F:.]+\\]):[0-9]{1,5}$')
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      consumerGroup:
                        description: |-
                          ConsumerGroup is the workers' group, by default drover.<namespace>.<name>.
                          A new group reads the topic from its start.
                        maxLength: 249
                        pattern: ^[-a-zA-Z0-9._$]+$
                        type: string
                      partitions:
                        default: 12
                        description: Partitions is for a topic that Drover creates.
                          No more workers than this have work.
                        format: int32
                        maximum: 1000
                        minimum: 1
                        type: integer
                      replicationFactor:
                        description: |-
                          ReplicationFactor is for a topic that Drover creates. Unset, it is three, or as many brokers as a
                          smaller cluster has. An existing topic with fewer replicas than it names is reported in QueueAtRisk.
                        format: int32
                        maximum: 9
                        minimum: 1
                        type: integer
                      sasl:
                        description: SASL logs in with a username and password.
                        properties:
                          mechanism:
                            default: SCRAM-SHA-512
                            description: Mechanism is the SASL mechanism. PLAIN sends
                              the password as it is, so use it with TLS.
                            enum:
                            - PLAIN
                            - SCRAM-SHA-256
                            - SCRAM-SHA-512
                            type: string
                          secretRef:
                            description: SecretRef names a Secret with the key "password",
                              as Strimzi writes one for a KafkaUser.
                            properties:
                              name:
                                description: Name of the object.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                          username:
                            description: Username is by default the Secret's key "username"
                              or, as with Strimzi, the Secret's name.
                            maxLength: 256
                            type: string
                        required:
                        - secretRef
                        type: object
                      tls:
                        description: TLS, even if empty, turns TLS on.
                        properties:
                          caSecretRef:
                            description: CASecretRef names a Secret with the servers'
                              CAs under "ca.crt". The default is the public CAs.
                            properties:
                              name:
                                description: Name of the object.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                          certSecretRef:
                            description: |-
                              CertSecretRef names a Secret with a client certificate, under "tls.crt" and "tls.key"
                              or, as Strimzi writes it, "user.crt" and "user.key".
                            properties:
                              name:
                                description: Name of the object.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                      topic:
                        description: Topic is created if it is missing and Kafka allows
                          it. It cannot be changed.
                        maxLength: 249
                        type: string
                        x-kubernetes-validations:
                        - message: must be made of letters, digits, dots, hyphens
                            and underscores
                          rule: self.matches('^[-a-zA-Z0-9._]+$') && self != '.' &&
                            self != '..'
                        - message: cannot be changed
                          rule: self == oldSelf
                    required:
                    - brokers
                    - topic
                    type: object
                  managed:
                    description: Managed is a NATS JetStream that the operator runs,
                      which syncs every write to disk.
                    properties:
                      pod:
                        description: Pod says where and how the pods run. A change
                          rolls them.
                        properties:
                          affinity:
                            description: Affinity is a pod's affinity. The operator
                              checks it, since its schema is too large to repeat here.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations are added to the pods.
                            maxProperties: 64
                            type: object
                          imagePullSecrets:
                            description: ImagePullSecrets name Secrets with a registry's
                              credentials.
                            items:
                              description: Reference names an object in the pipeline's
                                namespace.
                              properties:
                                name:
                                  description: Name of the object.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels are added to the pods. Drover's own
                              cannot be replaced.
                            maxProperties: 64
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: NodeSelector holds labels that a node must
                              have.
                            maxProperties: 64
                            type: object
                          priorityClassName:
                            description: PriorityClassName names the pods' PriorityClass.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          resources:
                            description: Resources replace the default, which is small
                              requests and no limits.
                            properties:
                              limits:
                                description: Limits are the most that the container
                                  may use.
                                properties:
                                  cpu:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: CPU is in cores.
                                    x-kubernetes-int-or-string: true
                                  ephemeral-storage:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: EphemeralStorage is in bytes.
                                    x-kubernetes-int-or-string: true
                                  memory:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Memory is in bytes.
                                    x-kubernetes-int-or-string: true
                                type: object
                              requests:
                                description: Requests are what the scheduler reserves.
                                properties:
                                  cpu:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: CPU is in cores.
                                    x-kubernetes-int-or-string: true
                                  ephemeral-storage:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: EphemeralStorage is in bytes.
                                    x-kubernetes-int-or-string: true
                                  memory:
                                    allOf:
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Memory is in bytes.
                                    x-kubernetes-int-or-string: true
                                type: object
                            type: object
                          serviceAccountName:
                            description: ServiceAccountName names the pods' ServiceAccount.
                              Its API token is never mounted.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          tolerations:
                            description: Tolerations let the pods onto tainted nodes.
                            items:
                              description: |-
                                The pod this Toleration is attached to tolerates any taint that matches
                                the triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: |-
                                    Effect indicates the taint effect to match. Empty means match all taint effects.
                                    When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: |-
                                    Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                    If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                  type: string
                                operator:
                                  description: |-
                                    Operator represents a key's relationship to the value.
                                    Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                    Exists is equivalent to wildcard for value, so that a pod can
                                    tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: |-
                                    TolerationSeconds represents the period of time the toleration (which must be
                                    of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                    it is not set, which means tolerate the taint forever (do not evict).
                                  format: int64
                                  type: integer
                                value:
                                  description: |-
                                    Value is the taint value the toleration matches to.
                                    If the operator is Exists, the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          topologySpreadConstraints:
                            description: |-
                              TopologySpreadConstraints replace the default, which prefers different nodes. One
                              without a labelSelector counts these pods.
                            items:
                              description: TopologySpreadConstraint specifies how
                                to spread matching pods among the given topology.
                              properties:
                                labelSelector:
                                  description: |-
                                    LabelSelector is used to find matching pods.
                                    Pods that match this label selector are counted to determine the number of pods
                                    in their corresponding topology domain.
                                  properties:
                                    matchExpressions:
                                      description: matchExpressions is a list of label
                                        selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: |-
                                          A label selector requirement is a selector that contains values, a key, and an operator that
                                          relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that
                                              the selector applies to.
                                            type: string
                                          operator:
                                            description: |-
                                              operator represents a key's relationship to a set of values.
                                              Valid operators are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: |-
                                              values is an array of string values. If the operator is In or NotIn,
                                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                              the values array must be empty. This array is replaced during a strategic
                                              merge patch.
                                            items:
                                              type: string
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: |-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                                      type: object
                                  type: object
                                  x-kubernetes-map-type: atomic
                                matchLabelKeys:
                                  description: |-
                                    MatchLabelKeys is a set of pod label keys to select the pods over which
                                    spreading will be calculated.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                maxSkew:
                                  description: |-
                                    MaxSkew describes the degree to which pods may be unevenly distributed.
                                    When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                                    between the number of matching pods in the target topology and the global minimum.
                                  format: int32
                                  type: integer
                                minDomains:
                                  description: |-
                                    MinDomains indicates a minimum number of eligible domains.
                                    When the number of eligible domains with matching topology keys is less than minDomains,
                                    Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                                  format: int32
                                  type: integer
                                nodeAffinityPolicy:
                                  description: |-
                                    NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                                    when calculating pod topology spread skew. Options are:
                                    - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                                    - Ignore: nodeAffinity/nodeSelector are ignored.
                                  type: string
                                nodeTaintsPolicy:
                                  description: |-
                                    NodeTaintsPolicy indicates how we will treat node taints when calculating
                                    pod topology spread skew. Options are:
                                    - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                                    has a toleration, are included.
                                    - Ignore: node taints are ignored. All nodes are included.
                                  type: string
                                topologyKey:
                                  description: |-
                                    TopologyKey is the key of node labels. Nodes that have a label with this key
                                    and identical values are considered to be in the same topology.
                                    We consider each <key, value> as a "bucket", and try to put balanced number
                                    of pods into each bucket.
                                  type: string
                                whenUnsatisfiable:
                                  description: |-
                                    WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                                    the spread constraint.
                                    - DoNotSchedule (default) tells the scheduler not to schedule it.
                                  type: string
                              required:
                              - maxSkew
                              - topologyKey
                              - whenUnsatisfiable
                              type: object
                            maxItems: 8
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      replicas:
                        description: |-
                          Replicas is 1 or 3. Three keep accepting messages while one is down, and outlive the loss of a volume.
                          Unset, it is as many as the queue has volumes, or else three for managed and one for commands.
                          It can go from 1 to 3 with nothing lost, but not back.
                        enum:
                        - 1
                        - 3
                        format: int32
                        type: integer
                        x-kubernetes-validations:
                        - message: cannot go from 3 to 1
                          rule: self >= oldSelf
                      storage:
                        anyOf:
                        - type: integer
                        - type: string
                        default: 1Gi
                        description: |-
                          Storage is the size of each replica's volume, from 64Mi to 64Ti. When the database
                          is away for long enough to fill it, acknowledgements wait. It can only grow.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a size from 64Mi to 64Ti
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity('64Mi')) >=
                            0 && quantity(string(self)).compareTo(quantity('64Ti'))
                            <= 0
                        - message: cannot shrink
                          rule: string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') &&
                            quantity(string(self)).compareTo(quantity(string(oldSelf)))
                            >= 0
                      storageClassName:
                        description: StorageClassName is the class of those volumes,
                          by default the cluster's. It cannot be changed.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .storageClassName
                      message: cannot be changed
                      rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                        && (!has(self.storageClassName) || self.storageClassName ==
                        oldSelf.storageClassName)
                  rabbitmq:
                    description: RabbitMQ is a quorum queue on your own RabbitMQ.
                    properties:
                      queue:
                        description: Queue is created if it is missing and the user
                          may. It cannot be changed.
                        maxLength: 80
                        type: string
                        x-kubernetes-validations:
                        - message: must be made of letters, digits, dots, colons,
                            hyphens and underscores, and not start with amq.
                          rule: self.matches('^[-a-zA-Z0-9._:]+$') && !self.startsWith('amq.')
                        - message: cannot be changed
                          rule: self == oldSelf
                      secretRef:
                        description: SecretRef names a Secret with the keys "username"
                          and "password", as RabbitMQ's operators write it.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - name
                        type: object
                      tls:
                        description: TLS holds certificates for an amqps URL.
                        properties:
                          caSecretRef:
                            description: CASecretRef names a Secret with the servers'
                              CAs under "ca.crt". The default is the public CAs.
                            properties:
                              name:
                                description: Name of the object.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                          certSecretRef:
                            description: |-
                              CertSecretRef names a Secret with a client certificate, under "tls.crt" and "tls.key"
                              or, as Strimzi writes it, "user.crt" and "user.key".
                            properties:
                              name:
                                description: Name of the object.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                      url:
                        description: URL is amqp://host[:port][/vhost], or amqps://
                          for TLS. Its vhost cannot be changed.
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must be amqp://host[:port][/vhost] or amqps://,
                            with the credentials in secretRef
                          rule: self.matches('^amqps?://([-a-zA-Z0-9._]+|\\[[0-9a-fA-F:.]+\\])(:[0-9]{1,5})?(/([-a-zA-Z0-9._~]|%[0-9a-fA-F]{2})*)?$')
                        - message: its vhost cannot be changed
                          rule: (self + '///').split('/')[3] == (oldSelf + '///').split('/')[3]
                            || (self.matches('//[^/]+(/|/%2[fF])?$') && oldSelf.matches('//[^/]+(/|/%2[fF])?$'))
                    required:
                    - queue
                    - url
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .tls
                      message: needs a url that starts with amqps://
                      rule: '!has(self.tls) || self.url.startsWith(''amqps:'')'
                    - fieldPath: .secretRef
                      message: is required, unless tls.certSecretRef logs in with
                        a certificate
                      rule: has(self.secretRef) || (has(self.tls) && has(self.tls.certSecretRef))
                  sqs:
                    description: SQS is a standard queue on Amazon SQS.
                    properties:
                      accountID:
                        description: AccountID is the queue's owner, if that is another
                          account. Drover then never creates it. It cannot be changed.
                        maxLength: 12
                        pattern: ^[0-9]{12}$
                        type: string
                      endpoint:
                        description: Endpoint replaces AWS's own, such as for a VPC
                          endpoint or an emulator.
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http or https URL with no credentials
                          rule: self.matches('^https?://[^@?# /]+(/[^?# ]*)?$')
                      queue:
                        description: Queue is the queue's name. It is created if it
                          is missing and AWS allows it. It cannot be changed.
                        maxLength: 80
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a standard queue, not a URL,
                            an ARN or a FIFO queue
                          rule: self.matches('^[-a-zA-Z0-9_]+$')
                        - message: cannot be changed
                          rule: self == oldSelf
                      region:
                        description: Region is the queue's AWS region. It cannot be
                          changed.
                        maxLength: 32
                        pattern: ^[a-z][-a-z0-9]*$
                        type: string
                        x-kubernetes-validations:
                        - message: cannot be changed
                          rule: self == oldSelf
                      secretRef:
                        description: |-
                          SecretRef names a Secret with the keys AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if
                          need be, AWS_SESSION_TOKEN. Without it the pods use their workload identity.
                        properties:
                          name:
                            description: Name of the object.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - queue
                    - region
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .accountID
                      message: cannot be changed
                      rule: has(self.accountID) == has(oldSelf.accountID) && (!has(self.accountID)
                        || self.accountID == oldSelf.accountID)
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of managed, kafka, rabbitmq and sqs
                  rule: '[has(self.managed), has(self.kafka), has(self.rabbitmq),
                    has(self.sqs)].exists_one(set, set)'
                - message: cannot change its kind; let the queue drain, then delete
                    the pipeline and apply it again
                  rule: has(self.kafka) == has(oldSelf.kafka) && has(self.rabbitmq)
                    == has(oldSelf.rabbitmq) && has(self.sqs) == has(oldSelf.sqs)
                - fieldPath: .commands
                  message: 'is for kafka, rabbitmq and sqs: a managed queue holds
                    the commands itself'
                  rule: '!has(self.commands) || !has(self.managed)'
              routes:
                description: |-
                  Routes send topics to tables with columns of their own. The first that matches takes a
                  message, and what none matches goes to database.table. A change restarts no pod.
                items:
                  description: Route sends the messages on some topics to a table
                    of their own.
                  properties:
                    columns:
                      description: |-
                        Columns come beside device_id and received_at. With none, the payload is stored whole.
                        Workers add a new one to the table, and never drop or retype one.
                      items:
                        description: Column takes one value from a message. A value
                          that its type would change rejects the message.
                        properties:
                          contentType:
                            description: ContentType takes the MQTT 5 content type.
                            type: boolean
                          encoding:
                            description: Encoding says how a string spells a bytea.
                              Without it, the string's own bytes are stored.
                            enum:
                            - Base64
                            - Hex
                            type: string
                          from:
                            description: From points into the payload or, with each,
                              into the element. "" is the whole of it.
                            maxLength: 256
                            pattern: ^(/([^/~]|~[01])*)*$
                            type: string
                          fromMessage:
                            description: FromMessage points into the whole payload,
                              even with each.
                            maxLength: 256
                            pattern: ^(/([^/~]|~[01])*)*$
                            type: string
                          name:
                            description: Name is up to 63 lower-case letters, digits
                              or underscores.
                            maxLength: 63
                            pattern: ^[a-z_][a-z0-9_]*$
                            type: string
                          property:
                            description: Property takes the MQTT 5 user property of
                              this name.
                            maxLength: 256
                            minLength: 1
                            type: string
                          required:
                            description: Required rejects a message in which the value
                              is missing or null. Otherwise the column is NULL.
                            type: boolean
                          timeZone:
                            description: TimeZone, such as UTC or Europe/Berlin, is
                              for times with no offset. Without it, they are rejected.
                            maxLength: 64
                            type: string
                          topicLevel:
                            description: TopicLevel takes one level of the topic,
                              counted from 1.
                            format: int32
                            maximum: 200
                            minimum: 1
                            type: integer
                          truncate:
                            description: Truncate drops the part of a time that is
                              finer than a microsecond. Without it, such a time is
                              rejected.
                            type: boolean
                          type:
                            description: Type is the column's type in PostgreSQL.
                            enum:
                            - text
                            - boolean
                            - bigint
                            - double
                            - numeric
                            - timestamptz
                            - uuid
                            - jsonb
                            - bytea
                            type: string
                          unit:
                            description: Unit says what a number counts since 1970,
                              for a timestamptz. Without it, a number is rejected.
                            enum:
                            - Seconds
                            - Milliseconds
                            - Microseconds
                            - Nanoseconds
                            type: string
                        required:
                        - name
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: needs exactly one of from, fromMessage, topicLevel,
                            property and contentType
                          rule: '(has(self.from) ? 1 : 0) + (has(self.fromMessage)
                            ? 1 : 0) + (has(self.topicLevel) ? 1 : 0) + (has(self.property)
                            ? 1 : 0) + (self.?contentType.orValue(false) ? 1 : 0)
                            == 1'
                      maxItems: 128
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    each:
                      description: Each points to an array, and makes a row for each
                        of its elements. "" is the whole payload.
                      maxLength: 256
                      pattern: ^(/([^/~]|~[01])*)*$
                      type: string
                    format:
                      description: Format is how payloads are encoded. The default
                        is JSON.
                      enum:
                      - JSON
                      - Text
                      - Bytes
                      - CBOR
                      - Protobuf
                      type: string
                    idField:
                      description: IDField points to a device's own id in the payload,
                        in place of topics.idField.
                      maxLength: 256
                      pattern: ^(/([^/~]|~[01])*)*$
                      type: string
                    name:
                      description: Name identifies the route in conditions and errors.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    protobuf:
                      description: Protobuf describes the payloads, for that format.
                      properties:
                        descriptorSetRef:
                          description: DescriptorSetRef names a ConfigMap with the
                            output of protoc --include_imports --descriptor_set_out.
                          properties:
                            key:
                              description: Key that holds the descriptor set. It may
                                be left out if the ConfigMap has only one.
                              maxLength: 253
                              type: string
                            name:
                              description: Name of the ConfigMap.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        message:
                          description: Message is the type's full name, such as vending.v1.Sale.
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - descriptorSetRef
                      - message
                      type: object
                    retention:
                      description: |-
                        Retention is how long rows are kept, from 1h to 876000h. The default is database.retention
                        for a table that Drover created, and for ever for any other.
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be from 1h to 876000h, in hours: 30 days are
                          720h'
                        rule: self.matches('^[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?$')
                          && duration(self) >= duration('1h') && duration(self) <=
                          duration('876000h')
                    table:
                      description: |-
                        Table is "name" or "schema.name", each up to 48 lower-case letters, digits or underscores.
                        Workers create it, or use the one that is there.
                      maxLength: 97
                      pattern: ^([a-z_][a-z0-9_]{0,47}[.])?[a-z_][a-z0-9_]{0,47}$
                      type: string
                    topics:
                      description: Topics lists the filters whose messages the route
                        takes, among those that topics.ingest stores.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - table
                  - topics
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .protobuf
                    message: goes with format Protobuf, and with no other
                    rule: has(self.protobuf) == (self.?format.orValue('JSON') == 'Protobuf')
                  - fieldPath: .each
                    message: needs columns
                    rule: '!has(self.each) || has(self.columns)'
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              source:
                description: |-
                  Source names a cloud whose broker the devices connect to. The pipeline then runs only
                  workers, and broker and provisioner have no effect. It cannot be added or removed.
                properties:
                  awsIoTCore:
                    description: AWSIoTCore is an IoT rule that sends to queue.sqs.
                    properties:
                      deviceID:
                        default: Principal
                        description: |-
                          DeviceID says what becomes device_id. Principal is the id of the device's certificate. A device
                          chooses its own ClientID, so use that only if every IoT policy pins it to the thing's name.
                        enum:
                        - Principal
                        - ClientID
                        type: string
                    type: object
                  azureIoTHub:
                    description: AzureIoTHub is a hub's route to an event hub, whose
                      Kafka endpoint is queue.kafka.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must have exactly one of awsIoTCore and azureIoTHub
                  rule: has(self.awsIoTCore) != has(self.azureIoTHub)
              suspend:
                description: |-
                  Suspend stops the operator from changing or repairing anything, certificates
                  included. Pods keep running, and revocations still reach them.
                type: boolean
              topics:
                default: {}
                description: Topics says what a device may use and what is stored.
                properties:
                  commands:
                    description: |-
                      Commands lists the filters on which backends' messages wait for the device that {id}
                      names. That device may read them, and no device may write them.
                    items:
                      description: TopicFilter is an MQTT topic filter.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must hold {id} once
                        rule: self.matches('^[^{}]*[{]id[}][^{}]*$')
                      - message: 'must be an MQTT topic filter: + and # each fill
                          a whole level, and # comes last'
                        rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                      - message: must not start with $, which is for the broker's
                          own topics
                        rule: '!self.startsWith(''$'')'
                      - message: must not hold control characters
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  commandsExpireAfter:
                    description: CommandsExpireAfter is how long a command waits for
                      its device. The default is 24h.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 2160h, such as 24h
                      rule: self.matches('^([0-9]{1,6}[smh])+$') && duration(self)
                        >= duration('1s') && duration(self) <= duration('2160h')
                  dedupWindow:
                    description: |-
                      DedupWindow limits how long a message id is remembered, for devices whose counter restarts
                      at each boot. Workers then write one batch at a time. By default, 90 days or more.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 8760h, such as 10m
                      rule: self.matches('^([0-9]{1,6}[smh])+$') && duration(self)
                        >= duration('1s') && duration(self) <= duration('8760h')
                  device:
                    default:
                    - devices/{id}/#
                    description: |-
                      Device lists the filters within which a device may publish, subscribe and
                      leave a will. {id} stands for its id; a filter without it is shared by all devices.
                    items:
                      description: TopicFilter is an MQTT topic filter.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: the only placeholder is {id}
                        rule: self.matches('^([^{}]|[{]id[}])*$')
                      - message: 'must be an MQTT topic filter: + and # each fill
                          a whole level, and # comes last'
                        rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                      - message: must not start with $, which is for the broker's
                          own topics
                        rule: '!self.startsWith(''$'')'
                      - message: must not hold control characters
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  enforcement:
                    description: |-
                      Enforcement can be set to Audit for the length of a migration. That counts and logs what
                      device would refuse, and lets it through. The default is Enforce.
                    enum:
                    - Enforce
                    - Audit
                    type: string
                  idField:
                    description: |-
                      IDField is a JSON pointer, such as /seq, to a device's own id for a message.
                      A resend with the same id, topic and payload then makes no second row.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be a JSON pointer such as /seq or /meta/id
                      rule: self.matches('^(/([^/~]|~[01])*)*$')
                  idProperty:
                    description: |-
                      IDProperty names an MQTT 5 user property that holds a device's own id for a message, in any
                      form. It comes before idField. Without it, the property "id" drops a resend only if it has
                      the form that Drover's agent and firmware give it.
                    maxLength: 256
                    type: string
                  ingest:
                    default:
                    - devices/+/telemetry/#
                    description: |-
                      Ingest lists the filters whose messages become rows. Messages on other
                      topics pass through Mosquitto and are not stored.
                    items:
                      description: TopicFilter is an MQTT topic filter.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'takes no placeholder: use + for any device'
                        rule: self.matches('^[^{}]*$')
                      - message: 'must be an MQTT topic filter: + and # each fill
                          a whole level, and # comes last'
                        rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                      - message: must not start with $, which is for the broker's
                          own topics
                        rule: '!self.startsWith(''$'')'
                      - message: must not hold control characters
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  publishOnly:
                    description: |-
                      PublishOnly lists filters within which a device may publish and leave a will, and receives nothing.
                      One that lies within a filter of device or subscribeOnly is an exception to it.
                    items:
                      description: TopicFilter is an MQTT topic filter.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: the only placeholder is {id}
                        rule: self.matches('^([^{}]|[{]id[}])*$')
                      - message: 'must be an MQTT topic filter: + and # each fill
                          a whole level, and # comes last'
                        rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                      - message: must not start with $, which is for the broker's
                          own topics
                        rule: '!self.startsWith(''$'')'
                      - message: must not hold control characters
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  subscribeOnly:
                    description: |-
                      SubscribeOnly lists filters within which a device may subscribe, and not publish. One that lies
                      within a filter of device or publishOnly is an exception to it.
                    items:
                      description: TopicFilter is an MQTT topic filter.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: the only placeholder is {id}
                        rule: self.matches('^([^{}]|[{]id[}])*$')
                      - message: 'must be an MQTT topic filter: + and # each fill
                          a whole level, and # comes last'
                        rule: self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')
                      - message: must not start with $, which is for the broker's
                          own topics
                        rule: '!self.startsWith(''$'')'
                      - message: must not hold control characters
                        rule: '!self.matches(''[[:cntrl:]]'')'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              workers:
                default: {}
                description: Workers move messages from the queue to the database.
                properties:
                  maxRowsPerSecond:
                    description: |-
                      MaxRowsPerSecond holds all workers together to a steady pace, however deep the
                      backlog. The default is no limit. A change restarts no pod.
                    format: int32
                    maximum: 10000000
                    minimum: 1
                    type: integer
                  pod:
                    description: Pod says where and how the pods run. A change rolls
                      them.
                    properties:
                      affinity:
                        description: Affinity is a pod's affinity. The operator checks
                          it, since its schema is too large to repeat here.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are added to the pods.
                        maxProperties: 64
                        type: object
                      imagePullSecrets:
                        description: ImagePullSecrets name Secrets with a registry's
                          credentials.
                        items:
                          description: Reference names an object in the pipeline's
                            namespace.
                          properties:
                            name:
                              description: Name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels are added to the pods. Drover's own cannot
                          be replaced.
                        maxProperties: 64
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: NodeSelector holds labels that a node must have.
                        maxProperties: 64
                        type: object
                      priorityClassName:
                        description: PriorityClassName names the pods' PriorityClass.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      resources:
                        description: Resources replace the default, which is small
                          requests and no limits.
                        properties:
                          limits:
                            description: Limits are the most that the container may
                              use.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            description: Requests are what the scheduler reserves.
                            properties:
                              cpu:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: CPU is in cores.
                                x-kubernetes-int-or-string: true
                              ephemeral-storage:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: EphemeralStorage is in bytes.
                                x-kubernetes-int-or-string: true
                              memory:
                                allOf:
                                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                - pattern: ^[0-9]{0,16}([0-9]|[.][0-9]{1,9})(m|[kMGT]|[KMGT]i)?$
                                anyOf:
                                - type: integer
                                - type: string
                                description: Memory is in bytes.
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      serviceAccountName:
                        description: ServiceAccountName names the pods' ServiceAccount.
                          Its API token is never mounted.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      tolerations:
                        description: Tolerations let the pods onto tainted nodes.
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict).
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      topologySpreadConstraints:
                        description: |-
                          TopologySpreadConstraints replace the default, which prefers different nodes. One
                          without a labelSelector counts these pods.
                        items:
                          description: TopologySpreadConstraint specifies how to spread
                            matching pods among the given topology.
                          properties:
                            labelSelector:
                              description: |-
                                LabelSelector is used to find matching pods.
                                Pods that match this label selector are counted to determine the number of pods
                                in their corresponding topology domain.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
                                        type: string
                                      operator:
                                        description: |-
                                          operator represents a key's relationship to a set of values.
                                          Valid operators are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: |-
                                          values is an array of string values. If the operator is In or NotIn,
                                          the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                          the values array must be empty. This array is replaced during a strategic
                                          merge patch.
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: |-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                    map is equivalent to an element of matchExpressions, whose key field is "key", the
                                    operator is "In", and the values array contains only "value". The requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            matchLabelKeys:
                              description: |-
                                MatchLabelKeys is a set of pod label keys to select the pods over which
                                spreading will be calculated.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            maxSkew:
                              description: |-
                                MaxSkew describes the degree to which pods may be unevenly distributed.
                                When `whenUnsatisfiable=DoNotSchedule`, it is the maximum permitted difference
                                between the number of matching pods in the target topology and the global minimum.
                              format: int32
                              type: integer
                            minDomains:
                              description: |-
                                MinDomains indicates a minimum number of eligible domains.
                                When the number of eligible domains with matching topology keys is less than minDomains,
                                Pod Topology Spread treats "global minimum" as 0, and then the calculation of Skew is performed.
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              description: |-
                                NodeAffinityPolicy indicates how we will treat Pod's nodeAffinity/nodeSelector
                                when calculating pod topology spread skew. Options are:
                                - Honor: only nodes matching nodeAffinity/nodeSelector are included in the calculations.
                                - Ignore: nodeAffinity/nodeSelector are ignored.
                              type: string
                            nodeTaintsPolicy:
                              description: |-
                                NodeTaintsPolicy indicates how we will treat node taints when calculating
                                pod topology spread skew. Options are:
                                - Honor: nodes without taints, along with tainted nodes for which the incoming pod
                                has a toleration, are included.
                                - Ignore: node taints are ignored. All nodes are included.
                              type: string
                            topologyKey:
                              description: |-
                                TopologyKey is the key of node labels. Nodes that have a label with this key
                                and identical values are considered to be in the same topology.
                                We consider each <key, value> as a "bucket", and try to put balanced number
                                of pods into each bucket.
                              type: string
                            whenUnsatisfiable:
                              description: |-
                                WhenUnsatisfiable indicates how to deal with a pod if it doesn't satisfy
                                the spread constraint.
                                - DoNotSchedule (default) tells the scheduler not to schedule it.
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  replicas:
                    default: 1
                    description: Replicas is the number of workers, and what the scale
                      subresource sets. Leave it out if an autoscaler does.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
            required:
            - database
            type: object
            x-kubernetes-validations:
            - fieldPath: .devices.id
              message: needs provisioner.enabled to be false, since the provisioner
                puts the id in the common name
              rule: '!has(self.devices) || !has(self.devices.id) || !self.provisioner.enabled'
            - fieldPath: .queue.commands
              message: cannot be removed while its server runs, or added with a class
                or under 1Gi
              rule: size(oldSelf.?backends.orValue([])) + size(oldSelf.topics.?commands.orValue([]))
                == 0 || size(self.?backends.orValue([])) + size(self.topics.?commands.orValue([]))
                == 0 || has(self.queue.commands) == has(oldSelf.queue.commands) ||
                (has(self.queue.commands) && !has(self.queue.commands.storageClassName)
                && quantity(string(self.queue.commands.storage)).compareTo(quantity('1Gi'))
                >= 0)
            - fieldPath: .policyRef
              message: only a pipeline with a source needs none
              reason: FieldValueRequired
              rule: has(self.source) || has(self.policyRef)
            - fieldPath: .source
              message: cannot be added or removed; make a second pipeline, which may
                share the table
              rule: has(self.source) == has(oldSelf.source)
            - fieldPath: .source.awsIoTCore
              message: needs queue.sqs, the queue that the IoT rule sends to
              rule: '!has(self.source) || !has(self.source.awsIoTCore) || has(self.queue.sqs)'
            - fieldPath: .source.azureIoTHub
              message: needs queue.kafka, the event hub that the route sends to
              rule: '!has(self.source) || !has(self.source.azureIoTHub) || has(self.queue.kafka)'
            - fieldPath: .devices
              message: cannot be used with a source, since the cloud says who gets
                in
              rule: '!has(self.source) || !has(self.devices)'
            - fieldPath: .backends
              message: cannot be used with a source, whose devices reach no broker
                of Drover's
              rule: '!has(self.source) || size(self.?backends.orValue([])) == 0'
            - fieldPath: .queue.commands
              message: cannot be used with a source, whose devices reach no broker
                of Drover's
              rule: '!has(self.source) || !has(self.queue.commands)'
            - fieldPath: .topics
              message: takes only idField, idProperty and dedupWindow with a source,
                since the cloud's rule or route says what is stored
              rule: '!has(self.source) || (size(self.topics.?commands.orValue([]))
                + size(self.topics.?subscribeOnly.orValue([])) + size(self.topics.?publishOnly.orValue([]))
                == 0 && !has(self.topics.enforcement) && self.topics.device == [''devices/{id}/#'']
                && self.topics.ingest == [''devices/+/telemetry/#''])'
          status:
            default:
              observedGeneration: -1
            description: Status is what the operator last saw.
            properties:
              conditions:
                description: |-
                  Conditions are Ready, which means that a message sent now would be stored,
                  RevocationsApplied, and, only while they are true, Reconciling, Stalled and warnings
                  such as MessagesRejected. The reference page for IngestPipeline lists them all.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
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
              declaredConnectsPerSecond:
                description: DeclaredConnectsPerSecond is the most that the ready
                  brokers admit together.
                format: int64
                type: integer
              deviceAuthority:
                description: DeviceAuthority is the SHA-256 fingerprint of the CA
                  that signs client certificates.
                type: string
              devices:
                description: Devices is absent without a device record.
                properties:
                  changedAt:
                    description: ChangedAt is when these were counted.
                    format: date-time
                    type: string
                  known:
                    description: Known devices are in the record.
                    format: int64
                    type: integer
                  noHelloPercent:
                    description: NoHelloPercent of those seen in seven days say no
                      hello, and so take no turns.
                    format: int32
                    type: integer
                  online:
                    description: Online devices are connected.
                    format: int64
                    type: integer
                  peak:
                    description: Peak is the most online in seven days.
                    format: int64
                    type: integer
                required:
                - changedAt
                - known
                - online
                - peak
                type: object
              endpoint:
                description: Endpoint is the host and port that devices connect to.
                type: string
              measuredConnectsPerSecond:
                description: MeasuredConnectsPerSecond is how much of that they sustain,
                  to within a twentieth.
                format: int64
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pendingUpgrade:
                description: PendingUpgrade names the brokers' upgrade that waits
                  for spec.broker.approvedUpgrade.
                type: string
              provisionerURL:
                description: ProvisionerURL is where devices enrol, unless the provisioner
                  is turned off.
                type: string
              readyBrokers:
                default: 0
                description: ReadyBrokers is the number of brokers that take connections.
                format: int32
                type: integer
              readyProvisioners:
                default: 0
                description: ReadyProvisioners is the number of provisioners that
                  take requests.
                format: int32
                type: integer
              readyWorkers:
                default: 0
                description: ReadyWorkers is the number of workers that reach both
                  queue and database.
                format: int32
                type: integer
              revocationDigest:
                description: RevocationDigest names the compiled revocations. Each
                  pod reports the digest of those that it has.
                type: string
              revokedByCRL:
                description: RevokedByCRL is the number of certificates that CRLs
                  revoke.
                format: int32
                type: integer
              revokedDevices:
                description: RevokedDevices is the number of ids in the revocation
                  lists.
                format: int32
                type: integer
              trustedAuthorities:
                description: TrustedAuthorities are the CAs whose client certificates
                  the brokers accept.
                items:
                  description: TrustedAuthority describes a CA certificate.
                  properties:
                    fingerprint:
                      description: Fingerprint is the certificate's SHA-256, as spec.devices.distrust
                        takes it.
                      type: string
                    notAfter:
                      description: NotAfter is when it expires.
                      format: date-time
                      type: string
                    subject:
                      description: Subject is the CA's name.
                      type: string
                  required:
                  - fingerprint
                  - notAfter
                  - subject
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              workerSelector:
                description: WorkerSelector finds the workers' pods, for the scale
                  subresource.
                type: string
              workers:
                default: 0
                description: Workers is the number of workers, ready or not, for the
                  scale subresource.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 45 characters, to leave room in the
            names of its pods
          rule: size(self.metadata.name) <= 45
        - message: metadata.name must start with a letter and hold no dot, because
            Services are named after it
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]*$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.workerSelector
        specReplicasPath: .spec.workers.replicas
        statusReplicasPath: .status.workers
      status: {}
