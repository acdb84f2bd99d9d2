//go:build !race

package driver

import (
	"testing"

	"github.com/ebitengine/purego"
)

// The C library's sched_yield, which returns zero, stands in for every function of the driver.
func TestRunningAnEngineAllocatesNothing(t *testing.T) {
	library, err := purego.Dlopen("libc.so.6", purego.RTLD_NOW)
	if err != nil {
		t.Skip("no GNU C library: ", err)
	}
	succeed, err := purego.Dlsym(library, "sched_yield")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		defer func(address uintptr) { e.address = address }(e.address)
		e.address = succeed
	}
	var d Device = new(gpu)
	host := make([]byte, 16)
	allocations := testing.AllocsPerRun(100, func() {
		for _, err := range [...]error{d.Upload(1, host, 1), d.Replay(1, 1), d.Download(host, 1, 1), d.Record(1, 1), d.Synchronize(1)} {
			if err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations a run", allocations)
	}
}
