package cuda

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyUnusedEntriesLeaveTheCache(t *testing.T) {
	dir := t.TempDir()
	earlier, later := newDiskCache(dir, "gpu"), newDiskCache(dir, "gpu")
	earlier.put(cachedKernels, "used", []byte("a"))
	earlier.put(cachedKernels, "unused", []byte("b"))
	foreign, longAgo := filepath.Join(dir, cachedKernels, "notes.txt"), time.Now().Add(-2*staleAfter)
	err := os.WriteFile(foreign, nil, 0o600)
	for _, path := range []string{earlier.path(cachedKernels, "used"), earlier.path(cachedKernels, "unused"), foreign} {
		err = errors.Join(err, os.Chtimes(path, longAgo, longAgo))
	}
	if err != nil {
		t.Fatal(err)
	}
	later.get(cachedKernels, "used")
	later.put(cachedTimings, "new", []byte("c"))
	_, used := later.get(cachedKernels, "used")
	_, unused := later.get(cachedKernels, "unused")
	if _, err := os.Stat(foreign); !used || unused || err != nil {
		t.Errorf("the used entry is there: %v; the unused one: %v; the other file: %v", used, unused, err)
	}
}
