package resources

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
)

const (
	// annotationAllowed is the digest of the last pod template that was allowed to roll out.
	annotationAllowed = "iot.drover.dev/allowed-template"
	// noPods is a partition above every ordinal, so that no pod is rolled. config/admission names it too.
	noPods = 1000
	// brokenAfter tells a pod that cannot start from one that is starting.
	brokenAfter = time.Minute
)

// Observed is a StatefulSet and its pods at one time. Set is nil at first.
type Observed struct {
	Set  *appsv1.StatefulSet
	Pods []corev1.Pod
	Now  time.Time
}

// Step is the next state of a StatefulSet on the way to its spec.
type Step struct {
	StatefulSet *appsv1ac.StatefulSetApplyConfiguration
	// Broken is an outdated pod that cannot start. Once it is deleted, it comes back with the new template.
	Broken *corev1.Pod
	// Awaited names a pod that is down or draining, for which a rollout waits.
	Awaited string
}

// Hold keeps every pod as it is for now.
func (s *Step) Hold() {
	s.StatefulSet.Spec.WithUpdateStrategy(rollFrom(noPods))
	s.Broken, s.Awaited = nil, ""
}

func rollFrom(partition int32) *appsv1ac.StatefulSetUpdateStrategyApplyConfiguration {
	return appsv1ac.StatefulSetUpdateStrategy().
		WithType(appsv1.RollingUpdateStatefulSetStrategyType).
		WithRollingUpdate(appsv1ac.RollingUpdateStatefulSetStrategy().WithPartition(partition))
}

// nextStep rolls out the template that set's annotation allows, and stops no working pod while another is down.
// Kubernetes rolls from the highest ordinal, and looks only at the pods above the one that it stops.
func nextStep(set *appsv1ac.StatefulSetApplyConfiguration, o Observed) Step {
	step, live := Step{StatefulSet: set}, o.Set
	set.Spec.WithUpdateStrategy(rollFrom(0))
	if live == nil {
		return step
	}
	strategy := live.Spec.UpdateStrategy
	onDelete := strategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	held := onDelete || strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil && *strategy.RollingUpdate.Partition > 0
	changes := set.Annotations[annotationAllowed] != live.Annotations[annotationAllowed]
	observed := live.Status.ObservedGeneration >= live.Generation
	// At rest any pod may be next, since kubectl rollout restart does not ask the operator.
	atRest := live.Status.CurrentRevision == live.Status.UpdateRevision
	anyMayStop := changes || atRest || held && !observed

	var partition, brokenOrdinal int32
	var down string
	var broken *corev1.Pod
	for ordinal := range *set.Spec.Replicas {
		name := fmt.Sprintf("%s-%d", live.Name, ordinal)
		pod := o.pod(name)
		outdated := pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != live.Status.UpdateRevision
		switch working := pod != nil && pod.DeletionTimestamp == nil && hasCondition(pod, corev1.PodReady); {
		case working && down != "" && (outdated || anyMayStop):
			partition = ordinal + 1
		case !working && down == "":
			down = name
		}
		if outdated && broken == nil && cannotStart(pod, o.Now) {
			broken, brokenOrdinal = pod, ordinal
		}
	}
	set.Spec.WithUpdateStrategy(rollFrom(partition))
	if partition > 0 && (changes || !atRest) {
		step.Awaited = down
	}

	// Below the partition, a pod would come back with its old template. OnDelete has to follow a
	// partition of the operator's, because an apply removes no field that the API server has filled in.
	belowPartition := broken != nil && brokenOrdinal < partition
	if partition > 0 && (onDelete || held && belowPartition) {
		set.Spec.WithUpdateStrategy(appsv1ac.StatefulSetUpdateStrategy().WithType(appsv1.OnDeleteStatefulSetStrategyType))
	}
	if observed && !changes && (onDelete || !held && !belowPartition) {
		step.Broken = broken
	}
	return step
}

func (o Observed) pod(name string) *corev1.Pod {
	if i := slices.IndexFunc(o.Pods, func(pod corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return &o.Pods[i]
	}
	return nil
}

// cannotStart is false for a pod that runs and is not ready, which may have devices or be waiting for its peers.
func cannotStart(pod *corev1.Pod, now time.Time) bool {
	since := pod.CreationTimestamp
	if ready := condition(pod, corev1.PodReady); ready.Status != "" {
		since = ready.LastTransitionTime
	}
	own := pod.Spec.Containers[0].Name
	runs := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == own && c.State.Running != nil })
	return !runs && pod.DeletionTimestamp == nil && !hasCondition(pod, corev1.PodReady) && now.Sub(since.Time) >= brokenAfter
}

// condition is zero if the pod has none of the type.
func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return condition(pod, kind).Status == corev1.ConditionTrue
}
