package backend

import (
	"fmt"
	"sync"

	"github.com/pbnjay/memory"
)

// OutOfMemoryError says that a device could not provide memory. Nothing is harmed: a smaller call may succeed.
type OutOfMemoryError struct {
	Device            string
	Needed, Available int // in bytes
}

func (e *OutOfMemoryError) Error() string {
	return fmt.Sprintf("%s is out of memory: %d bytes are needed and %d are available; use a smaller batch or close what is no longer used",
		e.Device, e.Needed, e.Available)
}

var hostMemory = sync.OnceValue(func() int { return int(memory.TotalMemory()) })

// CheckHostMemory refuses what the host can never provide: a Go program does not survive a failed allocation.
func CheckHostMemory(bytes int) error {
	if bytes > hostMemory() {
		return &OutOfMemoryError{Device: "cpu", Needed: bytes, Available: hostMemory()}
	}
	return nil
}
