package controllers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/operator/resources"
	"github.com/drover-iot/drover/test/must"
)

var (
	testImages  = resources.Images{Drover: "drover:test", Mosquitto: "mosquitto:test"}
	testClock   = clocktesting.NewFakePassiveClock(time.Now())
	testReports fakeReports
)

// fakeReports stands in for the pods' admin ports. A pod with no entry cannot be reached.
type fakeReports struct{ byPod sync.Map }

func (f *fakeReports) Report(_ context.Context, pod *corev1.Pod) (health.Report, error) {
	if report, found := f.byPod.Load(client.ObjectKeyFromObject(pod)); found {
		return report.(health.Report), nil
	}
	return health.Report{}, errors.New("unreachable")
}

// pipelineFixture is a namespace for one pipeline, named "sales".
type pipelineFixture struct {
	*testing.T
	namespace string
}

func newPipelineFixture(t *testing.T) pipelineFixture {
	return pipelineFixture{t, newNamespace(t)}
}

// readyPipeline starts from a pipeline with the given extra spec lines, rolled out.
func readyPipeline(t *testing.T, spec string) pipelineFixture {
	f := newPipelineFixture(t)
	f.createPolicy()
	f.createDatabaseSecret()
	f.createPipeline(spec)
	f.finishRollouts()
	return f
}

func pipelineManifest(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: iot.drover.dev/v1alpha1, kind: IngestPipeline, metadata: {name: %q}, spec: {%s}}`, name, spec)
}

const requiredPipelineFields = `policyRef: {name: fleet}, database: {secretRef: {name: db}}, `

func (f pipelineFixture) create(manifest string) {
	f.Helper()
	must.NoError(f.T, k8s.Create(f.Context(), fromYAML(f.T, f.namespace, manifest)))
}

func (f pipelineFixture) createPipeline(spec string) {
	f.create(pipelineManifest("sales", requiredPipelineFields+spec))
}

func (f pipelineFixture) createPolicy() {
	f.create(`{apiVersion: iot.drover.dev/v1alpha1, kind: ReconnectPolicy, metadata: {name: fleet}, spec: {fleet: {devices: 1000, connectsPerSecond: 200}}}`)
}

func (f pipelineFixture) createDatabaseSecret() {
	f.create(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {uri: "postgres://db/fleet"}}`)
}

// await returns the named object once it exists and every check passes.
func await[T any, P interface {
	*T
	client.Object
}](f pipelineFixture, name string, checks ...func(P) bool) P {
	f.Helper()
	var object P
	eventually(f.T, func() error {
		object = new(T)
		if err := k8s.Get(f.Context(), client.ObjectKey{Namespace: f.namespace, Name: name}, object); err != nil {
			return err
		}
		for _, check := range checks {
			if !check(object) {
				object.SetManagedFields(nil)
				return fmt.Errorf("%s is not as expected: %+v", name, object)
			}
		}
		return nil
	})
	return object
}

func (f pipelineFixture) patch(object client.Object, patch string) {
	f.Helper()
	must.NoError(f.T, k8s.Patch(f.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (f pipelineFixture) patchPipeline(patch string) {
	f.Helper()
	f.patch(await[v1alpha1.IngestPipeline](f, "sales"), patch)
}

// nudge causes a reconcile without changing the spec.
func (f pipelineFixture) nudge() {
	f.patchPipeline(fmt.Sprintf(`{"metadata": {"annotations": {"nudged": "%d"}}}`, time.Now().UnixNano()))
}

// report sets what a pod reports, and has the operator look.
func (f pipelineFixture) report(pod *corev1.Pod, r health.Report) {
	testReports.byPod.Store(client.ObjectKeyFromObject(pod), r)
	f.nudge()
}

// awaitState waits until the named condition is the only true one of kstatus's three, with this reason and text.
func (f pipelineFixture) awaitState(condition, reason, text string) *v1alpha1.IngestPipeline {
	f.Helper()
	return await(f, "sales", func(p *v1alpha1.IngestPipeline) bool {
		for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
			if meta.IsStatusConditionTrue(p.Status.Conditions, name) != (name == condition) {
				return false
			}
		}
		ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
		return p.Status.ObservedGeneration == p.Generation && meta.IsStatusConditionTrue(p.Status.Conditions, condition) &&
			ready.Reason == reason && strings.Contains(ready.Message, text)
	})
}

// finishRollouts plays the workload controllers, which envtest lacks, and waits for Ready.
func (f pipelineFixture) finishRollouts() *v1alpha1.IngestPipeline {
	f.Helper()
	var pipeline *v1alpha1.IngestPipeline
	eventually(f.T, func() error {
		f.rollOut(&appsv1.StatefulSetList{})
		f.rollOut(&appsv1.DeploymentList{})
		pipeline = await[v1alpha1.IngestPipeline](f, "sales")
		if pipeline.Status.ObservedGeneration != pipeline.Generation || !meta.IsStatusConditionTrue(pipeline.Status.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("not ready: %+v", pipeline.Status)
		}
		return nil
	})
	return pipeline
}

// rollOut reports each workload of a kind as rolled out.
func (f pipelineFixture) rollOut(workloads client.ObjectList) {
	f.Helper()
	must.NoError(f.T, k8s.List(f.Context(), workloads, client.InNamespace(f.namespace)))
	must.NoError(f.T, meta.EachListItem(workloads, func(item runtime.Object) error {
		switch workload := item.(type) {
		case *appsv1.StatefulSet:
			f.reportPods(workload, *workload.Spec.Replicas, *workload.Spec.Replicas)
		case *appsv1.Deployment:
			f.reportPods(workload, *workload.Spec.Replicas, *workload.Spec.Replicas)
		}
		return nil
	}))
}

func (f pipelineFixture) reportPods(workload client.Object, ready, updated int32) {
	f.Helper()
	status := fmt.Sprintf(`{"status": {"observedGeneration": %d, "replicas": %d, "readyReplicas": %[2]d, "updatedReplicas": %d}}`, workload.GetGeneration(), ready, updated)
	must.NoError(f.T, client.IgnoreNotFound(k8s.Status().Patch(f.Context(), workload, client.RawPatch(types.MergePatchType, []byte(status)))))
}

// awaitCondition waits for one of the pipeline's other conditions or, with no reason, for its absence.
func (f pipelineFixture) awaitCondition(name, reason, text string) {
	f.Helper()
	await(f, "sales", func(p *v1alpha1.IngestPipeline) bool {
		c := meta.FindStatusCondition(p.Status.Conditions, name)
		if c == nil {
			return reason == ""
		}
		return c.ObservedGeneration == p.Generation && c.Reason == reason && strings.Contains(c.Message, text)
	})
}

func (f pipelineFixture) awaitAbsent(name string, kind client.Object) {
	f.Helper()
	eventually(f.T, func() error {
		if err := k8s.Get(f.Context(), client.ObjectKey{Namespace: f.namespace, Name: name}, kind); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%T %s is still there (%w)", kind, name, err)
		}
		return nil
	})
}

// runPod makes a pod from a workload's template, with an address but no process.
func (f pipelineFixture) runPod(name string, template corev1.PodTemplateSpec) *corev1.Pod {
	f.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name, Labels: template.Labels}, Spec: template.Spec}
	must.NoError(f.T, k8s.Create(f.Context(), pod))
	pod.Status.PodIP = "127.0.0.1"
	must.NoError(f.T, k8s.Status().Update(f.Context(), pod))
	return pod
}
