package controllers

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/operator/podstatus"
	"github.com/drover-iot/drover/internal/operator/resources"
)

// checkQueueSecrets comes after the workloads, which start without these Secrets and pick them up later.
func (r *pipelineRun) checkQueueSecrets(ctx context.Context) error {
	for _, secret := range resources.QueueSecrets(r.pipeline) {
		data, err := r.usersSecret(ctx, secret.Name, secret.Needs()+" for the queue")
		if err != nil {
			return err
		}
		if !secret.Accepts(data) {
			return waiting(reasonSecretMissing, "Secret %s must hold %s for the queue", secret.Name, secret.Needs())
		}
	}
	return nil
}

func queueSecretNames(pipeline *v1alpha1.IngestPipeline) (names []string) {
	for _, secret := range resources.QueueSecrets(pipeline) {
		names = append(names, secret.Name)
	}
	return names
}

// noteQueueRisks leaves the condition as it is while the pods cannot see the queue's settings.
func (r *pipelineRun) noteQueueRisks(pods []podstatus.Pod) {
	// A managed queue has no settings that only the brokers and workers can see.
	managed := resources.HasManagedQueue(r.pipeline)
	var risks []health.Risk
	if managed {
		risks = managedQueueRisks(r.queueSize)
	}
	answered, serving := false, int32(0)
	for _, pod := range pods {
		if pod.Report == nil {
			continue
		}
		answered = answered || pod.Part == resources.Broker || pod.Part == resources.Worker
		if pod.Part == resources.Queue && pod.Report.Ready {
			serving++
		}
		for _, risk := range pod.Report.Risks {
			if !slices.Contains(risks, risk) {
				risks = append(risks, risk)
			}
		}
	}
	if len(risks) == 0 {
		// Only a server that runs can speak for its volume.
		was := meta.FindStatusCondition(r.pipeline.Status.Conditions, v1alpha1.ConditionQueueAtRisk)
		if was != nil && was.Reason == health.RiskUnsyncedVolume && serving < r.queueSize.Servers {
			return
		}
		if managed || answered && reportedProblem(pods, health.StageQueue, reasonQueueUnavailable) == nil {
			r.clearWarning(v1alpha1.ConditionQueueAtRisk)
		}
		return
	}
	messages := make([]string, len(risks))
	for i, risk := range risks {
		messages[i] = risk.Message
	}
	r.warn(v1alpha1.ConditionQueueAtRisk, risks[0].Reason, "A promise may not hold: %s", strings.Join(messages, ". Also, "))
}

func managedQueueRisks(size resources.QueueSize) []health.Risk {
	const risk = "the queue has one server, so the loss of its volume loses the messages that wait; "
	switch {
	case size.Servers == 1:
		return []health.Risk{{Reason: health.RiskOneReplica, Message: risk + "set spec.queue.managed.replicas to 3"}}
	case size.Holding == 1:
		return []health.Risk{{Reason: health.RiskOneReplica, Message: risk + "it carries them over once the two new servers are ready"}}
	}
	return nil
}
