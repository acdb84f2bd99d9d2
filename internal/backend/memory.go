package backend

import (
	"fmt"
	"os"
	"strconv"
	"strings"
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

// hostMemory is the machine's memory, or the container's share of it.
var hostMemory = sync.OnceValue(func() int {
	total := int(memory.TotalMemory())
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max")
	if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return min(total, limit)
	}
	return total
})

// CheckHostMemory refuses what the host can never provide: a Go program does not survive a failed allocation.
func CheckHostMemory(bytes int) error {
	if bytes > hostMemory() {
		return &OutOfMemoryError{Device: "cpu", Needed: bytes, Available: hostMemory()}
	}
	return nil
}
