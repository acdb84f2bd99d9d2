package team

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func useProcessors(t *testing.T, count int) {
	before := runtime.GOMAXPROCS(count)
	t.Cleanup(func() {
		awaitIdle(t)
		runtime.GOMAXPROCS(before)
	})
}

func awaitIdle(t *testing.T) {
	for deadline := time.Now().Add(time.Minute); busy.Load() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d threads are still busy", busy.Load())
		}
	}
}

func TestEachTaskRunsOnce(t *testing.T) {
	useProcessors(t, 6)
	var callers sync.WaitGroup
	for size := range 4 {
		callers.Go(func() {
			runs, byMember := make([]int, 40), make([]int, size+1) // plain, so that the race detector judges the ordering
			team := New(size+1, func(member, task int) {
				runs[task]++
				byMember[member]++
			})
			team.Begin()
			defer team.End()
			for job := range 2000 {
				count := job * 7 % len(runs)
				clear(runs)
				err := team.Run(count)
				for task, n := range runs {
					if err != nil || n != min(max(count-task, 0), 1) {
						t.Errorf("task %d of %d ran %d times; error %v", task, count, n, err)
						return
					}
				}
			}
		})
	}
	callers.Wait()
}

func TestHelpersTakePartAndTheirPanicsAreErrors(t *testing.T) {
	useProcessors(t, 2)
	helped := make(chan bool)
	release := sync.OnceFunc(func() { close(helped) })
	team := New(2, func(member, _ int) {
		if member == 0 {
			<-helped
			return
		}
		release()
		panic("broken")
	})
	team.Begin()
	defer team.End()
	if err := team.Run(2); err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %v", err)
	}
}

func TestBusyCallersGetNoHelpers(t *testing.T) {
	useProcessors(t, 2)
	var helped atomic.Bool
	other, team := New(1, nil), New(8, func(member, _ int) { helped.CompareAndSwap(false, member > 0) })
	for _, caller := range []*Team{other, team} {
		caller.Begin()
		defer caller.End()
	}
	if err := team.Run(100_000); err != nil || helped.Load() || busy.Load() != 2 {
		t.Errorf("helped: %v, busy: %d, error: %v", helped.Load(), busy.Load(), err)
	}
}
