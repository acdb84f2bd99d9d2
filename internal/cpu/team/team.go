// Package team spreads short jobs over the processors. Helpers are goroutines
// that spin between the jobs of a run, so that a job starts within a cache miss,
// and end soon after the last, so that an idle process has none. All teams
// together keep no more threads busy than GOMAXPROCS.
package team

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/octane/octane/internal/panics"
)

// The limits follow from the fields of a job.
const (
	MaxSize  = 1<<10 - 1
	MaxTasks = 1<<22 - 1
)

// linger is how long a helper waits for another job. Starting one takes about as long.
const linger = 200 * time.Microsecond

// busy counts the callers and helpers of all teams.
var busy atomic.Int32

// job is a serial number, a number of members and a number of tasks, in one word that is published at once.
type job uint64

func (j job) serial() uint64 { return uint64(j >> 32) }
func (j job) members() int   { return int(j >> 22 & MaxSize) }
func (j job) tasks() int     { return int(j & MaxTasks) }

// member owns a run of each job's tasks, so that it meets the same data from one job to the next.
type member struct {
	claimed atomic.Uint64 // a job's serial number, and how many of the run's tasks are taken
	present atomic.Bool
	help    func()
	_       [2]cpu.CacheLinePad
}

// Team runs the jobs of one caller.
type Team struct {
	work    func(member, task int)
	members []member
	limit   atomic.Int32
	helpers atomic.Int32
	failure atomic.Pointer[error]
	_       cpu.CacheLinePad
	current atomic.Uint64
	_       cpu.CacheLinePad
	done    atomic.Int64 // the tasks of all jobs so far
	_       cpu.CacheLinePad
	begun   int64
	_       cpu.CacheLinePad
}

// New returns a team of at most size members, of which the caller is number 0. No two calls of work overlap for one member.
func New(size int, work func(member, task int)) *Team {
	t := &Team{work: work, members: make([]member, size)}
	for i := range t.members {
		t.members[i].help = func() { t.help(i) }
	}
	return t
}

// Begin counts the caller as busy until End. Jobs run between the two.
func (t *Team) Begin() {
	busy.Add(1)
	t.limit.Store(0)
}

// End undoes Begin.
func (t *Team) End() { busy.Add(-1) }

// Run does tasks 0 to count-1, at most MaxTasks. It returns a helper's panic as an error.
func (t *Team) Run(count int) error {
	members := 1
	if count > 1 && len(t.members) > 1 {
		members = t.recruit(min(count, len(t.members)))
	}
	if members == 1 {
		for task := range count {
			t.work(0, task)
		}
		return nil
	}
	next := job((job(t.current.Load()).serial()+1)<<32 | uint64(members)<<22 | uint64(count))
	t.begun += int64(count)
	t.current.Store(uint64(next))
	t.join(next, 0)
	for spins := 1; t.done.Load() < t.begun; spins++ {
		if relax(); spins%4096 == 0 {
			runtime.Gosched() // the helper that is awaited may have been preempted
		}
	}
	if t.failure.Load() != nil {
		return *t.failure.Swap(nil)
	}
	return nil
}

// recruit starts helpers while there are idle processors, and returns how many members should share a job.
func (t *Team) recruit(wanted int) int {
	if t.limit.Load() == 0 {
		t.limit.Store(int32(runtime.GOMAXPROCS(0)))
	}
	if int(t.helpers.Load()) == len(t.members)-1 {
		return wanted
	}
	for i := 1; i < wanted; i++ {
		m := &t.members[i]
		if m.present.Load() {
			continue
		}
		if now := busy.Load(); now >= t.limit.Load() || !busy.CompareAndSwap(now, now+1) {
			return i
		}
		m.present.Store(true)
		t.helpers.Add(1)
		go m.help()
	}
	return wanted
}

func (t *Team) help(self int) {
	var last job
	for idle, spins := time.Now(), 1; ; spins++ {
		if j := job(t.current.Load()); j != last && self < j.members() {
			t.join(j, self)
			last, spins = j, 0
			idle = time.Now()
		}
		if relax(); spins%64 == 0 && (time.Since(idle) > linger || t.crowded()) {
			break
		}
	}
	t.helpers.Add(-1)
	t.members[self].present.Store(false)
	busy.Add(-1)
}

func (t *Team) crowded() bool {
	limit := t.limit.Load()
	return limit > 0 && busy.Load() > limit
}

// join does a member's own tasks, and then those that others have not reached.
func (t *Team) join(j job, self int) {
	for i := range j.members() {
		owner, finished := (self+i)%j.members(), 0
		for task, ok := t.claim(j, owner); ok; task, ok = t.claim(j, owner) {
			if err := t.attempt(self, task); err != nil {
				t.fail(err)
			}
			finished++
		}
		if finished > 0 {
			t.done.Add(int64(finished))
		}
	}
}

func (t *Team) attempt(self, task int) (err error) {
	defer panics.Catch(&err)
	t.work(self, task)
	return nil
}

func (t *Team) fail(err error) { t.failure.Store(&err) }

// claim takes the next task of owner's run. It fails for a job that is over.
func (t *Team) claim(j job, owner int) (task int, ok bool) {
	first, end := owner*j.tasks()/j.members(), (owner+1)*j.tasks()/j.members()
	for claimed := &t.members[owner].claimed; ; {
		old := claimed.Load()
		taken := int(uint32(old))
		if old>>32 != j.serial() {
			if job(t.current.Load()) != j {
				return 0, false
			}
			taken = 0
		}
		if first+taken >= end {
			return 0, false
		}
		if claimed.CompareAndSwap(old, j.serial()<<32|uint64(taken+1)) {
			return first + taken, true
		}
	}
}
