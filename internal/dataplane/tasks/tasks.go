// Package tasks runs functions as the go statement does, but on goroutines that it uses again.
// A new goroutine has to be scheduled, and to grow its stack on the way through TLS.
package tasks

import (
	"runtime"
	"sync"
)

// pool keeps one rule: while a task waits, a worker with no task is about to run. So a task
// that blocks holds up no other, and tasks that do not block share a few workers.
type pool struct {
	mu      sync.Mutex
	waiting []func()
	// summoned is true from when a worker is started or woken until it runs.
	summoned bool
	idle     int
	wake     sync.Cond
}

var shared = newPool()

func newPool() *pool {
	p := &pool{}
	p.wake.L = &p.mu
	return p
}

// Go runs task, which may block, on another goroutine. It may be called under any lock.
func Go(task func()) { shared.run(task) }

func (p *pool) run(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, task)
	p.summon()
}

func (p *pool) summon() {
	switch {
	case p.summoned || len(p.waiting) == 0:
		return
	case p.idle > 0:
		p.idle--
		p.wake.Signal()
	default:
		go p.work()
	}
	p.summoned = true
}

func (p *pool) work() {
	maxIdle := 2 * runtime.GOMAXPROCS(0)
	p.mu.Lock()
	for {
		p.summoned = false
		for len(p.waiting) > 0 {
			task := p.waiting[0]
			p.waiting[0], p.waiting = nil, p.waiting[1:]
			p.summon()
			p.mu.Unlock()
			task()
			p.mu.Lock()
		}
		if p.idle >= maxIdle {
			p.mu.Unlock()
			return
		}
		p.idle++
		p.wake.Wait()
	}
}
