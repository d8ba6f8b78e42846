package controllers

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/operator/validate"
	"github.com/drover-iot/drover/test/must"
)

const (
	plainKafka = `kafka: {brokers: ["a:9092"], topic: t}`
	plainSQS   = `sqs: {region: eu-west-1, queue: q}`
)

func TestQueueRules(t *testing.T) {
	namespace := newNamespace(t)
	for queue, field := range map[string]string{
		plainKafka: "",
		plainSQS:   "",
		`kafka: {brokers: ["[::1]:9092"], topic: t, tls: {}}`:                     "",
		`rabbitmq: {url: "amqp://a:5672/%2F", queue: q, secretRef: {name: s}}`:    "",
		`rabbitmq: {url: "amqps://a", queue: q, tls: {certSecretRef: {name: s}}}`: "",
		``:                           "exactly one",
		"managed: {}, commands: {}":  "queue.commands",
		"managed: {}, " + plainKafka: "exactly one",
		`kafka: {brokers: ["a:1,b:2"], topic: t}`:                                   "kafka.brokers",
		`kafka: {brokers: ["SSL://a:1"], topic: t}`:                                 "kafka.brokers",
		`kafka: {brokers: ["a:1"], topic: "a/b"}`:                                   "kafka.topic",
		`kafka: {brokers: ["a:1"], topic: t, sasl: {}}`:                             "sasl.secretRef",
		`rabbitmq: {url: "amqp://u:p@a", queue: q, secretRef: {name: s}}`:           "rabbitmq.url",
		`rabbitmq: {url: "amqp://a?certfile=/x", queue: q, secretRef: {name: s}}`:   "rabbitmq.url",
		`rabbitmq: {url: "amqp://a", queue: q}`:                                     "rabbitmq.secretRef",
		`rabbitmq: {url: "amqp://a", queue: q, secretRef: {name: s}, tls: {}}`:      "rabbitmq.tls",
		`sqs: {region: eu-west-1, queue: q.fifo}`:                                   "sqs.queue",
		`sqs: {region: eu-west-1, queue: q, endpoint: "https://u:p@a.example.com"}`: "sqs.endpoint",
	} {
		pipeline := fromYAML(t, namespace, pipelineManifest("p", requiredPipelineFields+"queue: {"+queue+"}"))
		wantVerdict(t, queue, k8s.Create(t.Context(), pipeline, client.DryRunAll), field)
	}
}

// wantChanges holds the API server to a verdict on each change to a pipeline's spec.
func wantChanges(t *testing.T, spec string, changes map[string]string) {
	t.Helper()
	pipeline := fromYAML(t, newNamespace(t), pipelineManifest("p", spec))
	must.NoError(t, k8s.Create(t.Context(), pipeline))
	for change, field := range changes {
		patch, err := yaml.YAMLToJSON([]byte("spec: {" + change + "}"))
		must.NoError(t, err)
		wantVerdict(t, change, k8s.Patch(t.Context(), pipeline.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.DryRunAll), field)
	}
}

func TestChangesThatWouldStrandMessagesAreRefused(t *testing.T) {
	wantChanges(t, requiredPipelineFields+"queue: {"+plainKafka+"}", map[string]string{
		`queue: {kafka: {brokers: ["b:9093"], tls: {}}}`: "",
		`queue: {commands: {replicas: 3}}`:               "",
		`queue: {kafka: {topic: other}}`:                 "kafka.topic",
		`queue: {kafka: null, ` + plainSQS + `}`:         "cannot change its kind",
		`queue: null`:                                    "cannot change its kind",
	})
	rabbitMQ := func(url string) string {
		return `queue: {rabbitmq: {url: "` + url + `", queue: q, secretRef: {name: s}}}`
	}
	wantChanges(t, requiredPipelineFields+rabbitMQ("amqp://a"), map[string]string{
		rabbitMQ("amqps://b:5671/"): "", rabbitMQ("amqp://a/%2f"): "", rabbitMQ("amqp://a/fleet"): "vhost cannot",
	})
	wantChanges(t, requiredPipelineFields+rabbitMQ("amqp://a/fleet"), map[string]string{
		rabbitMQ("amqps://b:5671/fleet"): "", rabbitMQ("amqp://fleet"): "vhost cannot", rabbitMQ("amqp://a/other"): "vhost cannot",
	})
	const account = `queue: {sqs: {region: eu-west-1, queue: q, accountID: "111111111111"}}`
	wantChanges(t, requiredPipelineFields+"queue: {"+plainSQS+"}", map[string]string{account: "sqs.accountID"})
	wantChanges(t, requiredPipelineFields+account, map[string]string{
		`queue: {sqs: {endpoint: "https://vpc"}}`:   "",
		`queue: {sqs: {accountID: "222222222222"}}`: "sqs.accountID",
		`queue: {sqs: {accountID: null}}`:           "sqs.accountID",
	})

	const commands = requiredPipelineFields + `topics: {commands: ["to/{id}"]}, `
	wantChanges(t, commands+"queue: {"+plainSQS+"}", map[string]string{
		`queue: {commands: {storage: 2Gi, pod: {priorityClassName: high}}}`: "",
		`queue: {commands: {replicas: 3}}`:                                  "",
		`queue: {commands: {storage: 64Mi}}`:                                "queue.commands",
		`queue: {commands: {storageClassName: fast}}`:                       "queue.commands",
	})
	wantChanges(t, commands+"queue: {"+plainSQS+", commands: {replicas: 3}}", map[string]string{
		`queue: {commands: null}, topics: {commands: null}`: "",
		`queue: {commands: null}`:                           "queue.commands",
		`queue: {commands: {replicas: 1}}`:                  "commands.replicas",
	})
}

func TestQueueSamplesAreValid(t *testing.T) {
	for _, name := range []string{"kafka", "rabbitmq", "sqs"} {
		if objects, err := validate.Load(filepath.Join("..", "config", "samples", "queues", name+".yaml"), nil); err != nil || len(objects) != 1 {
			t.Errorf("%s: %d objects, %v", name, len(objects), err)
		}
	}
}

func TestOwnQueueGetsItsSecretsAndNoJetStream(t *testing.T) {
	f := newPipelineFixture(t)
	f.createPolicy()
	f.createDatabaseSecret()
	f.createPipeline(`queue: {kafka: {brokers: ["a:9093"], topic: t, tls: {caSecretRef: {name: ca}, certSecretRef: {name: user}}}}`)
	f.awaitState(v1alpha1.ConditionReconciling, reasonSecretMissing, "Create the Secret ca")
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: ca}, stringData: {ca.crt: x}}`)
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: user}, stringData: {ca.crt: clients, user.crt: x}}`)
	f.awaitState(v1alpha1.ConditionReconciling, reasonSecretMissing, "must hold tls.crt and tls.key, or user.crt and user.key")
	f.patch(await[corev1.Secret](f, "user"), `{"stringData": {"user.key": "x"}}`)
	f.finishRollouts()

	f.awaitAbsent("sales-queue", &appsv1.StatefulSet{})
	f.awaitAbsent("sales-queue", &corev1.Service{})
	f.awaitAbsent("sales-queue", &policyv1.PodDisruptionBudget{})
	if got, want := await[corev1.ConfigMap](f, "sales-config").Data[settings.File], fmt.Sprintf(`"group": "drover.%s.sales"`, f.namespace); !strings.Contains(got, want) {
		t.Errorf("the settings lack %s: %s", want, got)
	}
	want := map[string]string{"external/ca.crt": "ca", "external/tls.crt": "user", "external/tls.key": "user", "external/user.crt": "user", "external/user.key": "user"}
	for _, pod := range []corev1.PodSpec{await[appsv1.StatefulSet](f, "sales-broker").Spec.Template.Spec, await[appsv1.Deployment](f, "sales-worker").Spec.Template.Spec} {
		got := map[string]string{}
		for _, volume := range pod.Volumes {
			if volume.Name != "queue-auth" {
				continue
			}
			for _, source := range volume.Projected.Sources {
				for _, item := range source.Secret.Items {
					got[item.Path] = source.Secret.Name
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("the pod mounts %v", got)
		}
	}
}

func TestQueueRisksAreAWarning(t *testing.T) {
	f := readyPipeline(t, "queue: {"+plainSQS+"}")
	report := f.runWorker()
	report(health.Report{Risks: []health.Risk{{Reason: health.RiskShortRetention, Message: "too short"}, {Reason: health.RiskOneReplica, Message: "too few"}}})
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, health.RiskShortRetention, "too short. Also, too few")
	f.awaitEvent("too short")
	f.awaitCondition(v1alpha1.ConditionReady, reasonSucceeded, "")

	report(health.Report{Checks: []health.Check{{Stage: health.StageQueue, Problem: "no route"}}})
	f.awaitState(v1alpha1.ConditionReconciling, reasonQueueUnavailable, "no route")
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, health.RiskShortRetention, "")

	report(health.Report{})
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, "", "")
}

func TestRiskOfAQueueServersVolumeLastsUntilAllServersDenyIt(t *testing.T) {
	f := readyPipeline(t, "")
	var pod *corev1.Pod
	for _, name := range []string{"queue-0", "queue-1", "queue-2"} {
		pod = f.runSetPod(name, await[appsv1.StatefulSet](f, "sales-queue"))
		f.report(pod, health.Report{Ready: true})
	}
	f.report(pod, health.Report{Ready: true, Risks: []health.Risk{{Reason: health.RiskUnsyncedVolume, Message: "cannot sync"}}})
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, health.RiskUnsyncedVolume, "cannot sync")

	f.report(pod, health.Report{Checks: []health.Check{{Stage: health.StageQueue, Problem: "checking the files"}}})
	f.awaitState(v1alpha1.ConditionReconciling, reasonQueueUnavailable, "checking the files")
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, health.RiskUnsyncedVolume, "")

	f.report(pod, health.Report{Ready: true})
	f.awaitCondition(v1alpha1.ConditionQueueAtRisk, "", "")
}

func TestAnAutoscalerOwnsTheNumberOfWorkers(t *testing.T) {
	f := readyPipeline(t, "")
	before := await[appsv1.Deployment](f, "sales-worker")
	pipeline := await[v1alpha1.IngestPipeline](f, "sales")
	must.NoError(t, k8s.SubResource("scale").Patch(t.Context(), pipeline, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 4}}`)),
		client.WithSubResourceBody(&autoscalingv1.Scale{})))
	f.patchPipeline(`{"spec": {"workers": {"maxRowsPerSecond": 500}}}`)
	await(f, "sales-config", func(c *corev1.ConfigMap) bool {
		return strings.Contains(c.Data[settings.File], `"maxRowsPerSecond": 500`)
	})
	after := await(f, "sales-worker", func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 4 })
	if before.Spec.Template.String() != after.Spec.Template.String() {
		t.Error("the workers were rolled")
	}
	f.finishRollouts()

	var scale autoscalingv1.Scale
	must.NoError(t, k8s.SubResource("scale").Get(t.Context(), pipeline, &scale))
	selector, err := labels.Parse(scale.Status.Selector)
	must.NoError(t, err)
	brokers := await[appsv1.StatefulSet](f, "sales-broker")
	if scale.Spec.Replicas != 4 || scale.Status.Replicas != 4 ||
		!selector.Matches(labels.Set(after.Spec.Template.Labels)) || selector.Matches(labels.Set(brokers.Spec.Template.Labels)) {
		t.Errorf("the scale is %+v, %+v", scale.Spec, scale.Status)
	}
}
