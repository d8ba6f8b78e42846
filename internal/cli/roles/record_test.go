package roles

import (
	"context"
	"errors"
	"testing"

	"github.com/drover-iot/drover/internal/dataplane/health"
)

type fakeRole struct {
	health.Role
	checks []health.Check
}

func (r fakeRole) Report(context.Context) health.Report { return health.Report{Checks: r.checks} }

func TestTheRecordIsNotBlamedWhileTheDatabaseIsDown(t *testing.T) {
	down := errors.New("connection refused")
	for name, c := range map[string]struct {
		queue, database error
		warnings        int
	}{
		"only the record fails": {nil, nil, 1},
		"the queue is down":     {down, nil, 1},
		"the database is down":  {nil, down, 0},
		"both are down":         {down, down, 0},
	} {
		role := warned{
			Role:    fakeRole{checks: []health.Check{health.NewCheck(health.StageQueue, c.queue), health.NewCheck(health.StageDatabase, c.database)}},
			warning: func() *health.Warning { return recordWarning("RefusedByDatabase", "No record", down) },
		}
		if got := role.Report(t.Context()).Warnings; len(got) != c.warnings {
			t.Errorf("%s: got the warnings %v, want %d", name, got, c.warnings)
		}
	}
}
