package controllers

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
)

// runWorker returns a function that sets what the worker's pod reports.
func (f pipelineFixture) runWorker() func(health.Report) {
	pod := f.runPod("worker", await[appsv1.Deployment](f, "sales-worker").Spec.Template)
	return func(r health.Report) { f.report(pod, r) }
}

func TestStatusCountsDevicesWithoutAWriteForEveryChange(t *testing.T) {
	f := readyPipeline(t, "")
	report := f.runWorker()
	awaitCounts := func(online, known int64) {
		t.Helper()
		await(f, "sales", func(p *v1alpha1.IngestPipeline) bool {
			return p.Status.Devices != nil && p.Status.Devices.Online == online && p.Status.Devices.Known == known
		})
	}
	report(health.Report{Fleet: &health.Fleet{Online: 25, Offline: 70, Unknown: 5}})
	awaitCounts(25, 100)

	// The warning shows that the new count has been seen.
	filling := health.Warning{Type: health.WarningQueueFilling, Reason: "DatabaseUnavailable", Message: "in about 2h"}
	report(health.Report{Fleet: &health.Fleet{Online: 26, Offline: 74}, Warnings: []health.Warning{filling}})
	f.awaitCondition(v1alpha1.ConditionQueueFilling, filling.Reason, filling.Message)
	awaitCounts(25, 100)

	testClock.SetTime(testClock.Now().Add(countInterval))
	f.nudge()
	awaitCounts(26, 100)

	f.patchPipeline(`{"spec": {"deviceRecord": {"enabled": false}}}`)
	await(f, "sales", func(p *v1alpha1.IngestPipeline) bool { return p.Status.Devices == nil })
}

func TestAPolicyIsJudgedOnTheDevicesThatAreReallyThere(t *testing.T) {
	f := readyPipeline(t, "")
	f.patch(await[v1alpha1.ReconnectPolicy](f, "fleet"), `{"spec": {"fleet": {"recoverWithin": "2m"}}}`)
	before := awaitHerdSafe(f, metav1.ConditionTrue, reasonMeetsObjective, "2m")

	f.runWorker()(health.Report{Fleet: &health.Fleet{Online: 3, Offline: 500_000, Peak: 98_765}})
	await(f, "fleet", func(p *v1alpha1.ReconnectPolicy) bool { return p.Status.Forecast.Devices == 99_000 })
	p := awaitHerdSafe(f, metav1.ConditionFalse, reasonMissesObjective, "99,000 devices that are really there")
	c := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionFleetUndercounted)
	if c == nil || !strings.Contains(c.Message, "is 1,000, and up to 99,000") || p.Status.Revision != before.Status.Revision {
		t.Errorf("the status is %+v", p.Status)
	}

	f.patch(p, `{"spec": {"fleet": {"devices": 99000, "connectsPerSecond": 10000}}}`)
	p = awaitHerdSafe(f, metav1.ConditionTrue, reasonMeetsObjective, "2m")
	if c := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionFleetUndercounted); c != nil {
		t.Errorf("it still says %+v", c)
	}
}

func TestAPolicyIsNotSafeByTurnsThatItsDevicesDoNotTake(t *testing.T) {
	f := readyPipeline(t, "")
	f.patch(await[v1alpha1.ReconnectPolicy](f, "fleet"), `{"spec": {"fleet": {"devices": 20000, "connectsPerSecond": 10, "recoverWithin": "40m"}}}`)
	awaitHerdSafe(f, metav1.ConditionTrue, reasonMeetsObjective, "40m")

	f.runWorker()(health.Report{Fleet: &health.Fleet{Online: 20_000, Peak: 20_000, NoHelloPercent: 100}})
	await(f, "fleet", func(p *v1alpha1.ReconnectPolicy) bool { return p.Status.Forecast.UndeclaredLegacy == 20_000 })
	p := awaitHerdSafe(f, metav1.ConditionFalse, reasonMissesObjective, "100% of the devices take no turns")
	if len(p.Spec.Fleet.Legacy) > 0 {
		t.Errorf("the spec now has %+v", p.Spec.Fleet.Legacy)
	}
}
