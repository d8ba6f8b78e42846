package controllers

import (
	"testing"

	"github.com/drover-iot/drover/api/v1alpha1"
	"github.com/drover-iot/drover/internal/dataplane/health"
)

func TestTheWorkersWarningsBecomeConditions(t *testing.T) {
	f := readyPipeline(t, "")
	report := f.runWorker()
	lost := health.Warning{Type: health.WarningMessagesLost, Reason: health.LossRetentionPassed, Message: "300 are gone"}
	rejected := health.Warning{Type: health.WarningMessagesRejected, Reason: "RefusedByDatabase", Message: "2 are set aside"}
	conflict := health.Warning{Type: health.WarningRouteConflict, Reason: "TableDoesNotFit", Message: "the column cents is date"}
	report(health.Report{DatabaseLink: "not encrypted", Warnings: []health.Warning{lost, rejected, conflict}})
	f.awaitCondition(v1alpha1.ConditionRouteConflict, conflict.Reason, conflict.Message)
	f.awaitCondition(v1alpha1.ConditionMessagesLost, lost.Reason, lost.Message)
	f.awaitCondition(v1alpha1.ConditionMessagesRejected, rejected.Reason, rejected.Message)
	f.awaitEvent(lost.Message)
	f.awaitCondition(v1alpha1.ConditionReady, reasonSucceeded, "")

	// A new worker that has yet to read the database knows nothing.
	report(health.Report{Checks: []health.Check{{Stage: health.StageDatabase, Problem: "no route"}}})
	f.awaitState(v1alpha1.ConditionReconciling, reasonDatabaseUnavailable, "no route")
	f.awaitCondition(v1alpha1.ConditionMessagesLost, lost.Reason, lost.Message)

	report(health.Report{DatabaseLink: "not encrypted", Warnings: []health.Warning{lost}})
	f.awaitCondition(v1alpha1.ConditionMessagesRejected, "", "")
	f.awaitCondition(v1alpha1.ConditionMessagesLost, lost.Reason, lost.Message)
}
