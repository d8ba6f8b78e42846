package v1alpha1

// Backend is a program that connects to the Service <name>-backend, and sees all the brokers as one.
// +kubebuilder:validation:XValidation:rule="has(self.publish) || has(self.subscribe)",message="needs publish or subscribe"
type Backend struct {
	// Name is the one in its certificate, which `drover issue NAME --backend` makes.
	// +required
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9._:-]+$`
	Name string `json:"name"`

	// Publish lists the filters within which it may publish. A message on one of
	// topics.commands waits for its device; any other reaches the devices' sessions.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`^[^{}]*$`
	Publish []TopicFilter `json:"publish,omitempty"`

	// Subscribe lists the filters within which it may subscribe. It gets messages
	// and wills from every broker.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`^[^{}]*$`
	Subscribe []TopicFilter `json:"subscribe,omitempty"`
}
