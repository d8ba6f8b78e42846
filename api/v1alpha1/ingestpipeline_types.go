package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LabelPipeline holds the name of the pipeline that an object belongs to. What
// outlives a pipeline has this label and no owner, and is adopted by it.
const LabelPipeline = "iot.drover.dev/pipeline"

// IngestPipeline carries messages from devices to a PostgreSQL table: MQTT
// brokers that admit connections at a bounded rate, a durable queue, and workers
// that write rows. Every acknowledged message becomes exactly one row.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.workers.replicas,statuspath=.status.workers,selectorpath=.status.workerSelector
// +kubebuilder:resource:categories=drover
// +kubebuilder:printcolumn:name="Endpoint",type=string,JSONPath=`.status.endpoint`
// +kubebuilder:printcolumn:name="Brokers",type=integer,JSONPath=`.status.readyBrokers`
// +kubebuilder:printcolumn:name="Workers",type=integer,JSONPath=`.status.readyWorkers`
// +kubebuilder:printcolumn:name="Online",type=integer,JSONPath=`.status.devices.online`
// +kubebuilder:printcolumn:name="Known",type=integer,JSONPath=`.status.devices.known`
// +kubebuilder:printcolumn:name="Provisioner",type=string,JSONPath=`.status.provisionerURL`,priority=1
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.policyRef.name`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 45",message="metadata.name must be at most 45 characters, to leave room in the names of its pods"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]*$')",message="metadata.name must start with a letter and hold no dot, because Services are named after it"
type IngestPipeline struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the pipeline that you want.
	// +required
	Spec IngestPipelineSpec `json:"spec"`

	// Status is what the operator last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status IngestPipelineStatus `json:"status,omitzero"`
}

// IngestPipelineSpec describes each stage from device to row.
// +kubebuilder:validation:XValidation:rule="!has(self.devices) || !has(self.devices.id) || !self.provisioner.enabled",fieldPath=".devices.id",message="needs provisioner.enabled to be false, since the provisioner puts the id in the common name"
// +kubebuilder:validation:XValidation:rule="size(oldSelf.?backends.orValue([])) + size(oldSelf.topics.?commands.orValue([])) == 0 || size(self.?backends.orValue([])) + size(self.topics.?commands.orValue([])) == 0 || has(self.queue.commands) == has(oldSelf.queue.commands) || (has(self.queue.commands) && !has(self.queue.commands.storageClassName) && quantity(string(self.queue.commands.storage)).compareTo(quantity('1Gi')) >= 0)",fieldPath=".queue.commands",message="cannot be removed while its server runs, or added with a class or under 1Gi"
// +kubebuilder:validation:XValidation:rule="has(self.source) || has(self.policyRef)",fieldPath=".policyRef",reason=FieldValueRequired,message="only a pipeline with a source needs none"
// +kubebuilder:validation:XValidation:rule="has(self.source) == has(oldSelf.source)",fieldPath=".source",message="cannot be added or removed; make a second pipeline, which may share the table"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || !has(self.source.awsIoTCore) || has(self.queue.sqs)",fieldPath=".source.awsIoTCore",message="needs queue.sqs, the queue that the IoT rule sends to"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || !has(self.source.azureIoTHub) || has(self.queue.kafka)",fieldPath=".source.azureIoTHub",message="needs queue.kafka, the event hub that the route sends to"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || !has(self.devices)",fieldPath=".devices",message="cannot be used with a source, since the cloud says who gets in"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || size(self.?backends.orValue([])) == 0",fieldPath=".backends",message="cannot be used with a source, whose devices reach no broker of Drover's"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || !has(self.queue.commands)",fieldPath=".queue.commands",message="cannot be used with a source, whose devices reach no broker of Drover's"
// +kubebuilder:validation:XValidation:rule="!has(self.source) || (size(self.topics.?commands.orValue([])) + size(self.topics.?subscribeOnly.orValue([])) + size(self.topics.?publishOnly.orValue([])) == 0 && !has(self.topics.enforcement) && self.topics.device == ['devices/{id}/#'] && self.topics.ingest == ['devices/+/telemetry/#'])",fieldPath=".topics",message="takes only idField, idProperty and dedupWindow with a source, since the cloud's rule or route says what is stored"
type IngestPipelineSpec struct {
	// Suspend stops the operator from changing or repairing anything, certificates
	// included. Pods keep running, and revocations still reach them.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Profiling has every pod serve Go's profiles under /debug/pprof/ on its admin port,
	// with no authentication. A change restarts only the servers of the managed queue.
	// +optional
	Profiling bool `json:"profiling,omitempty"`

	// PolicyRef names the ReconnectPolicy that the fleet follows, in the same namespace.
	// It is required unless there is a source.
	// +optional
	PolicyRef PolicyReference `json:"policyRef,omitzero"`

	// Source names a cloud whose broker the devices connect to. The pipeline then runs only
	// workers, and broker and provisioner have no effect. It cannot be added or removed.
	// +optional
	Source *SourceSpec `json:"source,omitempty"`

	// Broker describes the MQTT servers that devices connect to.
	// +optional
	// +kubebuilder:default={}
	Broker BrokerSpec `json:"broker,omitzero"`

	// Devices says which client certificates the brokers accept, and which devices are revoked.
	// +optional
	Devices DevicesSpec `json:"devices,omitzero"`

	// Provisioner exchanges a factory credential for a certificate, endpoints and the policy.
	// +optional
	// +kubebuilder:default={}
	Provisioner ProvisionerSpec `json:"provisioner,omitzero"`

	// Topics says what a device may use and what is stored.
	// +optional
	// +kubebuilder:default={}
	Topics TopicsSpec `json:"topics,omitzero"`

	// Routes send topics to tables with columns of their own. The first that matches takes a
	// message, and what none matches goes to database.table. A change restarts no pod.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Routes []Route `json:"routes,omitempty"`

	// Backends are programs that send commands or subscribe to messages. A change restarts no pod.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Backends []Backend `json:"backends,omitempty"`

	// Queue holds each message from its acknowledgement until its row is committed.
	// +optional
	// +kubebuilder:default={managed: {storage: "1Gi"}}
	Queue QueueSpec `json:"queue,omitzero"`

	// Workers move messages from the queue to the database.
	// +optional
	// +kubebuilder:default={}
	Workers WorkersSpec `json:"workers,omitzero"`

	// Database is your own PostgreSQL.
	// +required
	Database DatabaseSpec `json:"database"`

	// DeviceRecord keeps who is online, with their addresses, and why each left. A change restarts no pod.
	// +optional
	DeviceRecord DeviceRecordSpec `json:"deviceRecord,omitzero"`

	// NetworkPolicies limit who can reach the pods.
	// +optional
	// +kubebuilder:default={}
	NetworkPolicies NetworkPoliciesSpec `json:"networkPolicies,omitzero"`

	// Images overrides the operator's choice of images for this pipeline.
	// +optional
	Images ImagesSpec `json:"images,omitzero"`
}

// PolicyReference names a ReconnectPolicy.
type PolicyReference struct {
	// Name of the ReconnectPolicy.
	// +required
	Name ObjectName `json:"name"`
}

// Reference names an object in the pipeline's namespace.
type Reference struct {
	// Name of the object.
	// +required
	Name ObjectName `json:"name"`
}

// ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
type ObjectName string

// BrokerSpec describes the broker pods, each a gate in front of a Mosquitto.
// +kubebuilder:validation:XValidation:rule="has(self.storage) == has(oldSelf.storage)",fieldPath=".storage",message="cannot be added or removed"
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",fieldPath=".storageClassName",message="cannot be changed"
// +kubebuilder:validation:XValidation:rule="has(self.storage) || !has(self.storageClassName)",fieldPath=".storageClassName",message="needs storage to be set"
// +kubebuilder:validation:XValidation:rule="!has(self.drainDelay) || duration(self.drainDelay) + duration(self.drainDelay) <= duration(self.drainTimeout)",fieldPath=".drainDelay",message="must be at most half of drainTimeout, to leave time for the devices"
type BrokerSpec struct {
	// Replicas is the number of brokers. Sessions, subscriptions and retained
	// messages are not shared between them.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Replicas int32 `json:"replicas,omitempty"`

	// ConnectsPerSecond is the most new connections that each replica admits in a second.
	// The default is the policy's fleet.connectsPerSecond divided by the replicas,
	// or 100 if the policy has no fleet. A change restarts no pod.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	ConnectsPerSecond int32 `json:"connectsPerSecond,omitempty"`

	// Balance says which devices move to even out the brokers. Safe, the default, is those
	// that take turns and have no session or will. A change restarts no pod.
	// +optional
	// +kubebuilder:validation:Enum=Safe;All;None
	Balance string `json:"balance,omitempty"`

	// Hostnames are the DNS names or IP addresses by which devices reach the brokers.
	// The server certificate holds them, and the first is the pipeline's endpoint.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule="isIP(self) || self.matches('^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?[.])*[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",message="must be a lower-case DNS name or an IP address, with no scheme, port or wildcard"
	Hostnames []string `json:"hostnames,omitempty"`

	// AdvertisedPort is the port by which devices reach the brokers, for when something in front of
	// the Service maps another to service.port. The default, 8883, stands for service.port.
	// +optional
	// +kubebuilder:default=8883
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	AdvertisedPort int32 `json:"advertisedPort,omitempty"`

	// Service describes the Service <name>-mqtt, which devices connect to.
	// +optional
	// +kubebuilder:default={}
	Service ServiceSpec `json:"service,omitzero"`

	// ServerCertificateRef names a Secret with tls.crt, tls.key and, for a private CA,
	// ca.crt. By default the operator issues and renews a certificate. A change restarts no pod.
	// +optional
	ServerCertificateRef *Reference `json:"serverCertificateRef,omitempty"`

	// Storage is the size of a volume for each replica's sessions and retained
	// messages, from 16Mi to 64Ti. Without it they end with the pod. It can only grow.
	// +optional
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity('16Mi')) >= 0 && quantity(string(self)).compareTo(quantity('64Ti')) <= 0",message="must be a size from 16Mi to 64Ti"
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0",message="cannot shrink"
	Storage *resource.Quantity `json:"storage,omitempty"`

	// StorageClassName is the class of those volumes, by default the cluster's. It cannot be changed.
	// +optional
	StorageClassName ObjectName `json:"storageClassName,omitempty"`

	// TLS has settings for slow and old TLS stacks.
	// +optional
	TLS TLSSpec `json:"tls,omitzero"`

	// ProxyProtocol requires a PROXY header, of version 1 or 2, on every device connection,
	// so that logs show a device's own address. The load balancer must be set to send it.
	// +optional
	ProxyProtocol bool `json:"proxyProtocol,omitempty"`

	// WebSocketOrigins are the web pages, such as https://app.example.com, that may open a WebSocket
	// with a client certificate that the browser holds. A change restarts no pod.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=300
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[a-z][-+.a-z0-9]*://[^/*?#@A-Z ]*$') && !self.matches('^(https://.*:443|http://.*:80)$')",message="must be an origin as a browser sends it: in lower case, with no path, wildcard or default port"
	WebSocketOrigins []string `json:"webSocketOrigins,omitempty"`

	// MaxPacketSize is the largest MQTT packet that a device may send, from 1Ki to 4Mi.
	// +optional
	// +kubebuilder:default="256Ki"
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^[0-9.]{1,16}[kKMGT]?i?$') && quantity(string(self)).compareTo(quantity('1Ki')) >= 0 && quantity(string(self)).compareTo(quantity('4Mi')) <= 0",message="must be a size from 1Ki to 4Mi"
	MaxPacketSize *resource.Quantity `json:"maxPacketSize,omitempty"`

	// DeviceLimits bound what one device can make one broker hold.
	// +optional
	DeviceLimits DeviceLimitsSpec `json:"deviceLimits,omitzero"`

	// DrainTimeout is the longest that a stopping broker takes to finish its
	// acknowledgements and disconnect its devices, from 10s to 1h. It sets the pods'
	// grace period, so a change rolls them.
	// +optional
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(ns|us|µs|ms|s|m|h))+$') && duration(self) >= duration('10s') && duration(self) <= duration('1h')",message="must be a duration from 10s to 1h, such as 90s or 5m"
	DrainTimeout *metav1.Duration `json:"drainTimeout,omitempty"`

	// DrainDelay is how long a stopping broker still admits devices, so that a load balancer
	// has stopped sending it any before it disconnects its own. The default is 5s. A change rolls the pods.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^([0-9]{1,4}[smh])+$`
	DrainDelay *metav1.Duration `json:"drainDelay,omitempty"`

	// AutoUpgrade lets a new operator roll the brokers without waiting for approvedUpgrade.
	// +optional
	AutoUpgrade bool `json:"autoUpgrade,omitempty"`

	// ApprovedUpgrade lets the brokers roll to a new operator's pods: set it to status.pendingUpgrade.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ApprovedUpgrade string `json:"approvedUpgrade,omitempty"`

	// Pod says where and how the pods run. A change rolls them.
	// +optional
	Pod PodSpec `json:"pod,omitzero"`

	// MosquittoResources are those of the Mosquitto container; pod.resources are the gate's.
	// +optional
	MosquittoResources *Resources `json:"mosquittoResources,omitempty"`
}

// TopicsSpec holds MQTT topic filters. A change restarts no pod.
type TopicsSpec struct {
	// Device lists the filters within which a device may publish, subscribe and
	// leave a will. {id} stands for its id; a filter without it is shared by all devices.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"devices/{id}/#"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([^{}]|[{]id[}])*$')",message="the only placeholder is {id}"
	Device []TopicFilter `json:"device,omitempty"`

	// SubscribeOnly lists filters within which a device may subscribe, and not publish. One that lies
	// within a filter of device or publishOnly is an exception to it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([^{}]|[{]id[}])*$')",message="the only placeholder is {id}"
	SubscribeOnly []TopicFilter `json:"subscribeOnly,omitempty"`

	// PublishOnly lists filters within which a device may publish and leave a will, and receives nothing.
	// One that lies within a filter of device or subscribeOnly is an exception to it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([^{}]|[{]id[}])*$')",message="the only placeholder is {id}"
	PublishOnly []TopicFilter `json:"publishOnly,omitempty"`

	// Ingest lists the filters whose messages become rows. Messages on other
	// topics pass through Mosquitto and are not stored.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"devices/+/telemetry/#"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[^{}]*$')",message="takes no placeholder: use + for any device"
	Ingest []TopicFilter `json:"ingest,omitempty"`

	// IDField is a JSON pointer, such as /seq, to a device's own id for a message.
	// A resend with the same id, topic and payload then makes no second row.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/([^/~]|~[01])*)*$')",message="must be a JSON pointer such as /seq or /meta/id"
	IDField string `json:"idField,omitempty"`

	// IDProperty names an MQTT 5 user property that holds a device's own id for a message, in any
	// form. It comes before idField. Without it, the property "id" drops a resend only if it has
	// the form that Drover's agent and firmware give it.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	IDProperty string `json:"idProperty,omitempty"`

	// DedupWindow limits how long a message id is remembered, for devices whose counter restarts
	// at each boot. Workers then write one batch at a time. By default, 90 days or more.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}[smh])+$') && duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 10m"
	DedupWindow *metav1.Duration `json:"dedupWindow,omitempty"`

	// Commands lists the filters on which backends' messages wait for the device that {id}
	// names. That device may read them, and no device may write them.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[^{}]*[{]id[}][^{}]*$')",message="must hold {id} once"
	Commands []TopicFilter `json:"commands,omitempty"`

	// CommandsExpireAfter is how long a command waits for its device. The default is 24h.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}[smh])+$') && duration(self) >= duration('1s') && duration(self) <= duration('2160h')",message="must be a duration from 1s to 2160h, such as 24h"
	CommandsExpireAfter *metav1.Duration `json:"commandsExpireAfter,omitempty"`

	// Enforcement can be set to Audit for the length of a migration. That counts and logs what
	// device would refuse, and lets it through. The default is Enforce.
	// +optional
	// +kubebuilder:validation:Enum=Enforce;Audit
	Enforcement string `json:"enforcement,omitempty"`
}

// EnforcementAudit is the value of TopicsSpec.Enforcement that refuses nothing.
const EnforcementAudit = "Audit"

// TopicFilter is an MQTT topic filter.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=256
// +kubebuilder:validation:XValidation:rule="self.matches('^(([+]|[^/+#]*)/)*([+#]|[^/+#]*)$')",message="must be an MQTT topic filter: + and # each fill a whole level, and # comes last"
// +kubebuilder:validation:XValidation:rule="!self.startsWith('$')",message="must not start with $, which is for the broker's own topics"
// +kubebuilder:validation:XValidation:rule="!self.matches('[[:cntrl:]]')",message="must not hold control characters"
type TopicFilter string

// DatabaseSpec says where rows go.
type DatabaseSpec struct {
	// SecretRef names a Secret with a PostgreSQL connection URI, or with host, port, user,
	// password and dbname as separate keys. If it has ca.crt, the server is checked against
	// that. Workers follow a change to it without a restart.
	// +required
	SecretRef DatabaseSecretReference `json:"secretRef"`

	// Table is "name" or "schema.name". Workers create it. After a change, rows go to
	// the new table and the old one is left as it is.
	// +optional
	// +kubebuilder:default=messages
	// +kubebuilder:validation:MaxLength=97
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z_][a-z0-9_]{0,47}[.])?[a-z_][a-z0-9_]{0,47}$')",message="must be name or schema.name, each up to 48 lower-case letters, digits or underscores, and not starting with a digit"
	Table string `json:"table,omitempty"`

	// Retention, if set, has workers delete rows once they are this old.
	// It is from 1h to 876000h; 90 days are 2160h. By default rows are kept.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{1,6}h([0-9]{1,2}m)?([0-9]{1,2}s)?$') && duration(self) >= duration('1h') && duration(self) <= duration('876000h')",message="must be from 1h to 876000h, in hours: 30 days are 720h"
	Retention *metav1.Duration `json:"retention,omitempty"`
}

// DatabaseSecretReference names a Secret and one of its keys.
type DatabaseSecretReference struct {
	// Name of the Secret.
	// +required
	Name ObjectName `json:"name"`

	// Key that holds the URI. The default is "uri", as CloudNativePG writes it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// ImagesSpec names container images.
type ImagesSpec struct {
	// Drover is the image of the gates, queue, workers and provisioners. The default is the operator's own.
	// +optional
	Drover ImageReference `json:"drover,omitempty"`

	// Mosquitto is an image with Mosquitto 2.0, mosquitto_sub and sh, such as eclipse-mosquitto.
	// +optional
	Mosquitto ImageReference `json:"mosquitto,omitempty"`
}

// ImageReference is a container image's name, with a tag or digest.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][-a-zA-Z0-9._:/@]*$`
type ImageReference string

// IngestPipelineList is a list of IngestPipelines.
// +kubebuilder:object:root=true
type IngestPipelineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []IngestPipeline `json:"items"`
}

func init() { register(&IngestPipeline{}, &IngestPipelineList{}) }
