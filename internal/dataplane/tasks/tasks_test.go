package tasks

import (
	"sync"
	"testing"
)

func TestTasksThatBlockHoldUpNoOther(t *testing.T) {
	p := newPool()
	// Later rounds meet idle workers.
	for range 20 {
		const tasks = 500
		var begun, ended sync.WaitGroup
		begun.Add(tasks)
		ended.Add(tasks)
		for range tasks {
			p.run(func() {
				begun.Done()
				begun.Wait()
				ended.Done()
			})
		}
		ended.Wait()
	}
}

func TestEachTaskRunsOnce(t *testing.T) {
	p := newPool()
	var runs [8][2000]int
	var all sync.WaitGroup
	for sender := range runs {
		all.Add(len(runs[sender]))
		p.run(func() {
			for i := range runs[sender] {
				p.run(func() {
					runs[sender][i]++
					all.Done()
				})
			}
		})
	}
	all.Wait()
	for sender := range runs {
		for i, n := range runs[sender] {
			if n != 1 {
				t.Fatalf("task %d of sender %d ran %d times", i, sender, n)
			}
		}
	}
}
