package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestBinaryIsUnder30MB(t *testing.T) {
	if testing.Short() {
		t.Skip("it links the command")
	}
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), "octane")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if size := must(os.Stat(path)).Size(); size >= 30e6 {
		t.Errorf("it has %d bytes; look first for text/template, which keeps the linker from dropping methods", size)
	}
}
