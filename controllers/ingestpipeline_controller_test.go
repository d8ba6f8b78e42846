package controllers

import (
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/operator/resources"
	"github.com/drover-iot/drover/test/must"
)

// everyField makes the builders take each of their branches.
const everyField = `broker: {replicas: 2, storage: 1G, hostnames: [mqtt.example.com], advertisedPort: 443, drainDelay: 30s, pod: ` + everyPodField + `,
    mosquittoResources: {requests: {memory: 1Gi}},
    service: {type: LoadBalancer, annotations: {a: b}, externalTrafficPolicy: Local, loadBalancerSourceRanges: [192.0.2.0/24]}},
  provisioner: {replicas: 2, hostnames: [enrol.example.com], service: {type: LoadBalancer, loadBalancerClass: example.com/lb}, pod: ` + everyPodField + `},
  queue: {managed: {replicas: 3, storageClassName: fast, pod: ` + everyPodField + `}}, workers: {replicas: 2, pod: ` + everyPodField + `},
  networkPolicies: {adminNamespaces: [monitoring]}, images: {mosquitto: "own:1"}`

const everyPodField = `{labels: {team: iot, app.kubernetes.io/component: mine}, annotations: {a: b}, nodeSelector: {pool: iot},
  resources: {requests: {cpu: "0.5", memory: 1024Mi}, limits: {memory: 2Gi}}, tolerations: [{key: iot, operator: Exists}],
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {team: iot}}}]}},
  topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}],
  priorityClassName: system-cluster-critical, imagePullSecrets: [{name: registry}], serviceAccountName: iot}`

func (f pipelineFixture) awaitRate(perReplica float64) {
	f.Helper()
	f.awaitSettings(func(got settings.Pipeline) bool { return got.Gate.ConnectsPerSecond == perReplica })
}

func TestPipelineWaitsForItsInputsAndHeals(t *testing.T) {
	f := newPipelineFixture(t)
	f.createPipeline("")
	f.awaitState(v1alpha1.ConditionReconciling, reasonPolicyMissing, "Create the ReconnectPolicy fleet")
	f.createPolicy()
	f.awaitState(v1alpha1.ConditionReconciling, reasonSecretMissing, "Create the Secret db")
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: misnamed}}`)
	f.awaitState(v1alpha1.ConditionReconciling, reasonSecretMissing, `Secret db cannot be used: it needs a PostgreSQL URI under the key "uri"`)
	f.patchPipeline(`{"spec": {"database": {"secretRef": {"key": "url"}}}}`)

	status := f.finishRollouts().Status
	if status.Endpoint != "sales-mqtt."+f.namespace+".svc:8883" || status.ReadyBrokers != 1 || status.ReadyWorkers != 1 {
		t.Errorf("status is %+v", status)
	}
}

func TestSamplesBecomeReady(t *testing.T) {
	f := newPipelineFixture(t)
	for _, kind := range []string{"ingestpipeline", "reconnectpolicy"} {
		manifest, err := os.ReadFile("../config/samples/iot_v1alpha1_" + kind + ".yaml")
		must.NoError(t, err)
		f.create(string(manifest))
	}
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: fleet-db-app}, stringData: {uri: "postgres://db/fleet"}}`)
	f.finishRollouts()
}

func TestPipelinePodsAreRestricted(t *testing.T) {
	f := readyPipeline(t, everyField)
	f.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	templates := map[string]corev1.PodTemplateSpec{
		"worker":      await[appsv1.Deployment](f, "sales-worker").Spec.Template,
		"provisioner": await[appsv1.Deployment](f, "sales-provisioner").Spec.Template,
	}
	for _, name := range []string{"broker", "queue"} {
		template := await[appsv1.StatefulSet](f, "sales-"+name).Spec.Template
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: "data"})
		templates[name] = template
	}
	for name, template := range templates {
		pod := f.runPod(name, template)
		if spec := pod.Spec; pod.Labels["team"] != "iot" || pod.Labels[resources.LabelComponent] != name || spec.NodeSelector["pool"] != "iot" ||
			spec.Tolerations[0].Key != "iot" || spec.Affinity.PodAntiAffinity == nil || spec.ServiceAccountName != "iot" || *spec.Priority == 0 ||
			spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels[resources.LabelComponent] != name ||
			spec.ImagePullSecrets[0].Name != "registry" || spec.Containers[0].Resources.Limits.Memory().String() != "2Gi" {
			t.Errorf("pod %s lacks some of what the spec asks for: %+v", name, pod)
		}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			wantImage := map[bool]string{true: "own:1", false: testImages.Drover}[c.Name == "mosquitto"]
			if c.Image != wantImage || c.LivenessProbe == nil || c.Resources.Requests.Memory().IsZero() {
				t.Errorf("container %s needs the image %s, a probe and requests: %+v", c.Name, wantImage, c)
			}
		}
	}
}

func TestPipelineIsReadyOnlyWhileMessagesWouldBeStored(t *testing.T) {
	f := readyPipeline(t, "")
	worker := f.runPod("sales-worker-x", await[appsv1.Deployment](f, "sales-worker").Spec.Template)
	for stage, reason := range map[string]string{
		health.StageDatabase: reasonDatabaseUnavailable, health.StageQueue: reasonQueueUnavailable, health.StageBroker: reasonBrokerUnavailable,
	} {
		problem := "password authentication failed" + strings.Repeat("é", 40000)
		f.report(worker, health.Report{Checks: []health.Check{{Stage: stage, Problem: problem}}})
		f.awaitState(v1alpha1.ConditionReconciling, reason, "password authentication failed")
	}
	// Nothing but the poll can notice this, and a pod that does not answer counts by its readiness.
	testReports.byPod.Delete(client.ObjectKeyFromObject(worker))
	f.awaitState(v1alpha1.ConditionReady, reasonSucceeded, "")

	f.patchPipeline(`{"spec": {"images": {"drover": "absent:1"}}}`)
	queue := f.runPod("sales-queue-0", await[appsv1.Deployment](f, "sales-worker").Spec.Template)
	f.patch(queue, `{"metadata": {"labels": {"app.kubernetes.io/component": "queue"}}}`)
	queue.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "worker", State: corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "absent:1"},
	}}}
	must.NoError(t, k8s.Status().Update(t.Context(), queue))
	f.awaitState(v1alpha1.ConditionReconciling, reasonProgressing, "pod sales-queue-0: ImagePullBackOff")
}

func TestPipelineThatCouldStoreNothingStalls(t *testing.T) {
	f := readyPipeline(t, "")
	f.patchPipeline(`{"spec": {"topics": {"device": ["meters/{id}/#"]}}}`)
	f.awaitState(v1alpha1.ConditionStalled, reasonNothingToIngest, "spec.topics.ingest")
	f.patchPipeline(`{"spec": {"topics": {"ingest": ["meters/#"]}}}`)
	f.awaitState(v1alpha1.ConditionReady, reasonSucceeded, "")
}

func TestPipelineSettingsRestartNoPod(t *testing.T) {
	f := readyPipeline(t, "")
	before := await[appsv1.StatefulSet](f, "sales-broker").Spec.Template
	f.awaitRate(200)
	f.patch(await[v1alpha1.ReconnectPolicy](f, "fleet"), `{"spec": {"fleet": {"connectsPerSecond": 50}}}`)
	f.awaitRate(50)
	f.patchPipeline(`{"spec": {"broker": {"replicas": 4, "hostnames": ["a.example.com"], "maxPacketSize": "1Mi"}, "topics": {"idField": "/n"}}}`)
	f.awaitRate(12.5)

	after := await(f, "sales-broker", func(s *appsv1.StatefulSet) bool { return *s.Spec.Replicas == 4 }).Spec.Template
	if before.String() != after.String() {
		t.Errorf("the pod template changed from %v to %v", before, after)
	}
	f.awaitState(v1alpha1.ConditionReconciling, reasonProgressing, "sales-broker")
}
